"""Rules for a source that records none, and the check that its words can occur under them."""

import re
from collections.abc import Callable, Iterable, Mapping

from kerasvocab.errors import VocabError
from kerasvocab.rules import TextRules

_MARKER = re.compile(r"<[^<>]+>|\[[^\[\]]+\]|_{1,2}[A-Za-z]+_{0,2}|PAD|UNK|OOV|PADDING|UNKNOWN")
_MANY_CHARACTERS = 20


def assumed_rules(ids: Mapping[object, int]) -> TextRules:
    """The Tokenizer's defaults, or its `char_level` ones for an index of characters."""
    tokens = [token for token in ids if isinstance(token, str) and not _MARKER.fullmatch(token)]
    is_alphabet = " " in ids or len(tokens) >= _MANY_CHARACTERS
    if is_alphabet and all(len(token) <= 1 for token in tokens):
        is_lowercased = all(token == token.lower() for token in tokens)
        return TextRules(normalize=None, lowercase=is_lowercased, split="characters")
    rules = TextRules.keras()
    require_possible(tokens, rules.filters + " ", "the Tokenizer's", str.lower)
    return rules


def require_possible(
    tokens: Iterable[str], removed: str, whose: str, lower: Callable[[str], str]
) -> None:
    """Refuse default rules that lowercase, or that remove a character, where a token shows not."""
    has_removed = re.compile(f"[{re.escape(removed)}]").search
    odd = [
        token
        for token in tokens
        if (has_removed(token) or lower(token) != token) and not _MARKER.fullmatch(token)
    ]
    if odd:
        case = ", lowercase=False" * any(lower(token) != token for token in odd)
        raise VocabError(
            f"This vocabulary records no text rules, and under {whose} defaults no text could "
            f"yield {', '.join(map(repr, odd[:3])):.100}. Say how the old code split its text, "
            f'with `rules=TextRules(split="spaces", normalize=None{case})` for str.split().'
        )
