"""The short cut for subwords and for large batches of ASCII: tables answer for most pieces."""

import itertools

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tables, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.rules.splitting import Splitter, pieces
from kerasvocab.graph.shortcuts import branches
from kerasvocab.graph.shortcuts.one_pass import Attempt, Fallback, OnePassIds
from kerasvocab.graph.word_encoders import MISSING, WordEncoder, single_ids


class PieceIds(tf.Module):
    """The other pieces take `one_pass` if there is one, and else the full rules."""

    def __init__(self, splitter: Splitter, words: WordEncoder, one_pass: OnePassIds | None) -> None:
        super().__init__()
        self._splitter, self._one_pass = splitter, one_pass
        self._endings = words.lone_endings
        is_sure = splitter.ascii_pieces_are_words
        whole = {word: id for word, id in words.known().items() if is_sure and word.isascii()}
        if not one_pass:
            others = [word for word in words.known() if word not in whole]
            whole |= single_ids(others, lambda texts: words(splitter.stream(texts)))
        missing = MISSING if words.unknown is None else words.unknown
        keys = {pieces.key_of(w): id for w, id in whole.items() if len(w) <= pieces.KEY_BYTES}
        self._by_key = tables.int_table(keys, missing, np.int64)
        longer = {word: id for word, id in whole.items() if len(word) > pieces.KEY_BYTES}
        self._by_piece = tables.string_table(longer, missing)
        self._in_full = tracing.subgraph(lambda spelled: words(splitter.stream_of_pieces(spelled)))

    def __call__(self, texts: tf.Tensor, branch_count: int) -> Attempt:
        looked_up = (self._look_up(part) for _, part in branches.divided(texts, branch_count))
        parts, places, unsettled = zip(*looked_up, strict=True)
        firsts = itertools.accumulate((tf.size(part.values) for part in parts), initial=0)
        at = tf.concat([place + first for place, first in zip(places, firsts, strict=False)], 0)
        rows, spelled = branches.joined(parts), tf.concat(unsettled, 0)
        if self._one_pass:
            found, fallback = self._one_pass(spelled)
            doubtful = arrays.search(rows.splits[1:], take(at, fallback.texts()) + 1)
        else:
            distinct, indexes = tf.unique(spelled)
            found = arrays.take_rows(self._in_full(distinct), indexes)
            doubtful = self._splitter.uncuttable(texts)
        return arrays.splice(rows, at, found), Fallback.of_texts(doubtful, texts)

    def _look_up(self, texts: tf.Tensor) -> tuple[Rows, tf.Tensor, tf.Tensor]:
        """An id for each piece, and the places and spellings of those whose id is not settled."""
        batch = self._splitter.cut(texts, endings=self._endings)
        long_ids = self._by_piece.lookup(batch.spell(batch.too_long))
        ids = arrays.put(self._by_key.lookup(batch.keys), batch.too_long, long_ids)
        if self._one_pass:  # other characters are so rare that all pieces near one are set aside
            at = batch.near_other_characters()
        else:
            at = arrays.positions(tf.equal(ids, MISSING))
        return Rows(ids, batch.splits), at, batch.spell(at)
