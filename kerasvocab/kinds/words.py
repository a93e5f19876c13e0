"""Each common word is a token."""

import dataclasses
from collections.abc import Mapping

from kerasvocab.graph import arrays, stop_words
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.encoder import DROP, WordEncoder
from kerasvocab.kinds.base import TokenModel, Trained, ranked
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.unicode import token_bytes


class Words(TokenModel):
    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        tokens, totals = list(lexicon.tokens), [0] * len(lexicon.tokens)
        left_out = []
        for word, count in ranked(counts):
            if word in lexicon.ids:
                totals[lexicon.ids[word]] += count
            elif count >= min_count and len(tokens) != size:
                tokens.append(word)
                totals.append(count)
            else:
                left_out.append(count)
        grown = dataclasses.replace(lexicon, tokens=tuple(tokens))
        return Trained(grown, Frequencies.of(totals, left_out))

    def word_encoder(self, lexicon: Lexicon) -> WordEncoder:
        return _WordTable(lexicon)


class _WordTable(WordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        known = {token_bytes.to_bytes(token): id for token, id in lexicon.ids.items()}
        known.update(dict.fromkeys(stop_words.cleaned(lexicon.rules), DROP))
        unknown = DROP if lexicon.unk_id is None else lexicon.unk_id
        super().__init__(known, unknown, drops=unknown == DROP or bool(lexicon.rules.stop_words))
        self._table = arrays.string_table(known, unknown)

    def __call__(self, words: Rows) -> Rows:
        return Rows(self._table.lookup(words.values), words.splits)
