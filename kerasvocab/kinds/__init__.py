"""Token models: how words become tokens, and tokens text. A new kind is one file, listed here."""

from kerasvocab.kinds.base import TokenModel
from kerasvocab.kinds.bpe import BytePairs
from kerasvocab.kinds.characters import Characters
from kerasvocab.kinds.wordpiece import WordPiece
from kerasvocab.kinds.words import Words
from kerasvocab.rules import TextRules

_MODELS: dict[str, TokenModel] = {
    "word": Words(),
    "char": Characters(),
    "bpe": BytePairs(),
    "wordpiece": WordPiece(),
}


def model_for(rules: TextRules) -> TokenModel:
    return _MODELS[rules.kind]
