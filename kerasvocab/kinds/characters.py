"""Each common character is a token."""

import numpy as np

from kerasvocab.graph import tables
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.word_encoders import DROP, WordEncoder
from kerasvocab.kinds.words import Words
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes


class Characters(Words):
    splits = ("characters",)
    default_rules = TextRules(normalize=None, lowercase=False)
    takes_stems = False

    def word_encoder(self, lexicon: Lexicon) -> WordEncoder:
        return _PointTable(lexicon)

    def joiner(self, rules: TextRules) -> bytes:
        return b""


class _PointTable(WordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        unknown = DROP if lexicon.unk_id is None else lexicon.unk_id
        ids = {token: id for token, id in lexicon.ids.items() if len(token) == 1}
        known = {token_bytes.to_bytes(token): id for token, id in ids.items()}
        super().__init__(known, unknown, drops=unknown == DROP)
        self._table = tables.int_table(
            {ord(token): id for token, id in ids.items()}, unknown, np.int32
        )

    def __call__(self, words: Rows) -> Rows:
        return Rows(self._table.lookup(words.values), words.splits)
