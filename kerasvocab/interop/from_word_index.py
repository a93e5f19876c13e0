"""A word-to-id dict, however it was edited, as a Vocab."""

from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.interop.containers import Fields, WordIndex
from kerasvocab.interop.matching import assumed_rules
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import MAX_TOKENS, PAD, UNK, Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.vocab import Vocab

_SPECIAL_NAMES = {
    "pad_id": ("pad", "padding"),
    "unk_id": ("unk", "oov", "unknown"),
    "start_id": ("start", "bos", "sos", "cls", "s"),
    "end_id": ("end", "eos", "sep", "/s"),
}


def is_word_index(value: object) -> bool:
    if not isinstance(value, Mapping) or not value:
        return False
    are_ids = all(
        issubclass(kind, Integral) and kind is not bool for kind in set(map(type, value.values()))
    )
    return are_ids and any(isinstance(word, str | bytes) for word in value)


def special_ids(ids: WordIndex) -> dict[str, int]:
    """Special tokens known by their usual names, such as <pad>, [UNK] or _PAD_."""
    found = {}
    for field, names in _SPECIAL_NAMES.items():
        cased = [case for name in names for case in (name.upper(), name)]
        spellings = [
            form.format(name) for name in cased for form in ("<{}>", "[{}]", "_{}_", "__{}__")
        ]
        spellings += [name.upper() for name in names if field in ("pad_id", "unk_id")]
        if spelled := next((spelling for spelling in spellings if spelling in ids), None):
            found[field] = ids[spelled]
    return found


def require_whole_ids(ids: WordIndex) -> None:
    if not all(issubclass(kind, Integral) for kind in set(map(type, ids.values()))):
        raise VocabError("The word index has an id that is not a whole number.")


def lay_out(ids: WordIndex, size: int = 0) -> tuple[list[str | None], list[tuple[str, int]]]:
    """Each id's token, and the further words of ids that several share. Only strings are words."""
    require_whole_ids(ids)
    if ids and not 0 <= min(ids.values()) <= max(ids.values()) < MAX_TOKENS:
        raise VocabError(
            f"The word index has an id outside the limits of 0 and {MAX_TOKENS - 1:,}."
        )
    tokens: list[str | None] = [None] * max(size, int(max(ids.values(), default=0)) + 1)
    aliases = []
    for word, id in ids.items():
        if not isinstance(word, str):
            continue
        if tokens[id] is None:
            tokens[id] = str(word)
        else:
            aliases.append((str(word), int(id)))
    return tokens, aliases


def vocab_from(
    ids: WordIndex,
    rules: TextRules,
    *,
    unk_id: int | None,
    pad_id: int | None = 0,
    size: int = 0,
    unk_name: str = UNK,
    counts: Fields | None = None,
    **markers: int,
) -> Vocab:
    """Special ids that no word has get a name. A `pad_id` of None is added at the end."""
    if unk_id is not None and not (isinstance(unk_id, Integral) and 0 <= unk_id < MAX_TOKENS):
        raise VocabError("The unknown token's id is out of range.")
    unk_id = None if unk_id is None else int(unk_id)
    tokens, aliases = lay_out(ids, max(size, (unk_id or 0) + 1))
    if pad_id is None:
        pad_id = len(tokens)
        tokens.append(None)
    reserved = {}
    for id, name in [(pad_id, PAD), (unk_id, unk_name)]:
        if id is not None and tokens[id] is None:
            tokens[id] = reserved[id] = name
    lexicon = Lexicon(
        rules=rules,
        tokens=tuple(tokens),
        pad_id=pad_id,
        unk_id=unk_id,
        reserved_ids=tuple(sorted(reserved)),
        aliases=tuple(aliases),
        **markers,  # type: ignore[arg-type]
    )
    if not counts or not set(map(type, counts.values())) <= {int}:
        return Vocab(lexicon)
    left_out = dict(counts)
    kept = [left_out.pop(token, 0) for token in tokens]
    return Vocab(lexicon, Frequencies.of(kept, left_out.values()))


def as_word(word: object) -> object:
    return word.decode("utf-8", "surrogateescape") if isinstance(word, bytes) else word


def from_bare_index(index: WordIndex, rules: TextRules | None) -> Vocab:
    """A dict holds no rules. Without any, it is taken to be a Tokenizer's `word_index`."""
    ids = {as_word(word): id for word, id in index.items()}
    sharing = [words for words in Counter(ids.values()).values() if words > 1]
    if len(sharing) > 1 and sum(sharing) > len(ids) / 2 and rules is None:
        raise VocabError(
            "Most words of this dict share their number with others, so it seems to hold counts. "
            "If they are ids, say how text was split with `rules`."
        )
    specials: dict[str, Any] = {field: int(id) for field, id in special_ids(ids).items()}
    pad_id = specials.pop("pad_id", None if 0 in ids.values() else 0)
    unk_id = specials.pop("unk_id", None)
    rules = rules or assumed_rules(ids)
    if rules.kind not in ("word", "char"):
        raise VocabError(
            "A bare dict makes a word or character vocabulary. For BPE, put merges.txt beside it."
        )
    return vocab_from(ids, rules, unk_id=unk_id, pad_id=pad_id, **specials)
