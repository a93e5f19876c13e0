"""Each common character is a token."""

import numpy as np

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.encoder import DROP, WordEncoder
from kerasvocab.kinds.words import Words
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import Lexicon


class Characters(Words):
    def word_encoder(self, lexicon: Lexicon) -> WordEncoder:
        return _PointTable(lexicon)

    def joiner(self, rules: TextRules) -> bytes:
        return b""


class _PointTable(WordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        unknown = DROP if lexicon.unk_id is None else lexicon.unk_id
        super().__init__({}, unknown, drops=unknown == DROP)
        ids = {ord(token): id for token, id in lexicon.ids.items() if len(token) == 1}
        self._table = arrays.hash_table(
            np.array(list(ids), np.int32), np.array(list(ids.values()), np.int32), unknown
        )

    def __call__(self, words: Rows) -> Rows:
        return Rows(self._table.lookup(words.values), words.splits)
