"""Token models: how words become tokens, and tokens text. A new kind is one file, listed here."""

import dataclasses

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.kinds.base import TokenModel
from kerasvocab.kinds.bpe import BytePairs
from kerasvocab.kinds.characters import Characters
from kerasvocab.kinds.unigram import Unigram
from kerasvocab.kinds.wordpiece import WordPiece
from kerasvocab.kinds.words import Words
from kerasvocab.rules import Kind, TextRules

MODELS: dict[Kind, TokenModel] = {
    "word": Words(),
    "char": Characters(),
    "bpe": BytePairs(),
    "wordpiece": WordPiece(),
    "unigram": Unigram(),
}


def model_for(rules: TextRules) -> TokenModel:
    model = _named(rules.kind)
    if rules.split not in model.splits:
        raise VocabError(f"kind={rules.kind!r} cannot use split={rules.split!r}. Leave one out.")
    return model


def rules_for(kind: Kind | None, rules: TextRules | None) -> TextRules:
    """The rules to build a `kind` of vocabulary with: its defaults, or `rules` with its split."""
    if rules is not None and not isinstance(rules, TextRules):
        raise VocabError(f"rules must be a TextRules, not {type(rules).__name__}.")
    if kind is None:
        kind = rules.kind if rules else "word"
    model = _named(kind)
    rules = rules or model.default_rules
    if rules.split == "words" and "words" not in model.splits:
        rules = dataclasses.replace(
            rules, split=model.splits[0], keep_punctuation=False, clitics=()
        )
    rules = dataclasses.replace(rules, token_model=kind)
    model_for(rules)
    return rules


def _named(kind: Kind) -> TokenModel:
    require_choice("kind", kind, tuple(MODELS))
    return MODELS[kind]
