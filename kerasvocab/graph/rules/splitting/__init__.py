"""From texts to a stream of words: one class for each value of `TextRules.split`."""

import functools

from kerasvocab.graph.rules.splitting.base import Splitter
from kerasvocab.graph.rules.splitting.bert import Bert
from kerasvocab.graph.rules.splitting.gpt2 import Gpt2
from kerasvocab.graph.rules.splitting.metaspace import Metaspace, SentencePiece
from kerasvocab.graph.rules.splitting.simple import Characters, Separator, Spaces, Whole
from kerasvocab.graph.rules.splitting.unicode_words import UnicodeWords
from kerasvocab.rules import TextRules

_SPLITTERS: dict[str, type[Splitter]] = {
    "words": UnicodeWords,
    "spaces": Spaces,
    "separator": Separator,
    "whole": Whole,
    "characters": Characters,
    "gpt2": Gpt2,
    "bert": Bert,
    "metaspace": Metaspace,
    "sentencepiece": SentencePiece,
}


@functools.lru_cache(maxsize=32)
def splitter_for(rules: TextRules) -> Splitter:
    """One for all vocabularies with these rules, so that its graphs are traced once."""
    return _SPLITTERS[rules.split](rules)
