"""WordPiece: take the longest known prefix of every word, again and again, all words at once."""

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings, tables
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.word_encoders import SubwordEncoder
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes

CONTINUATION = "##"
_NONE = -1
_STARTS_CHARACTER = (np.arange(256) >> 6 != 2).astype(np.int32)


class WordPieceEncoder(SubwordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        ids = {token_bytes.to_bytes(token): id for token, id in lexicon.ids.items()}
        pieces = ((token or "").removeprefix(CONTINUATION) for token in lexicon.tokens)
        super().__init__(ids, [len(token_bytes.to_bytes(piece)) for piece in pieces])
        self.reach = lexicon.max_word_chars
        prefix = CONTINUATION.encode()
        inner = {
            token.removeprefix(prefix): id for token, id in ids.items() if token.startswith(prefix)
        }
        self._first, self._inner = (
            tables.string_table(ids, _NONE),
            tables.string_table(inner, _NONE),
        )
        self._longest_first = max(map(len, ids), default=1)
        self._longest_inner = max(map(len, inner), default=1) or 1
        self._unk_id, self._max_word_chars = lexicon.unk_id, lexicon.max_word_chars

    def each_word(self, words: tf.Tensor) -> Rows:
        joined = strings.joined(words)
        word_splits = arrays.splits_of(strings.lengths(words))
        word_starts, word_ends = word_splits[:-1], word_splits[1:]

        def step(
            table: tables.Table,
            longest: int,
            owners: tf.Tensor,
            starts: tf.Tensor,
            found: tf.Tensor,
        ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            """Add a (word, byte offset, id) row to `found` for each unfinished word."""
            ends = take(word_ends, owners)
            tries = arrays.spans(tf.ones_like(starts), tf.minimum(ends - starts, longest) + 1)
            tried_for = arrays.row_numbers(tries.splits)
            ids = table.lookup(strings.substrings(joined, take(starts, tried_for), tries.values))
            hits = tf.where(ids >= 0, tf.range(tf.size(ids)), take(tries.splits, tried_for))
            best = tf.math.unsorted_segment_max(hits, tried_for, tf.size(starts))
            ids, rests = take(ids, best), starts + take(tries.values, best)
            going = arrays.positions((ids >= 0) & (rests < ends))
            found = tf.concat([found, tf.stack([owners, starts, ids], axis=1)], 0)
            return take(owners, going), take(rests, going), arrays.shaped(found, [None, 3])

        characters = arrays.splits_of(take(_STARTS_CHARACTER, strings.bytes_of(joined)))
        too_long = arrays.lengths_of(take(characters, word_splits)) > self._max_word_chars
        owners = arrays.positions(~too_long)
        nothing = np.zeros([0, 3], np.int32)
        state = step(self._first, self._longest_first, owners, take(word_starts, owners), nothing)
        *_, found = tf.while_loop(
            lambda owners, *_: tf.size(owners) > 0,
            lambda *state: step(self._inner, self._longest_inner, *state),
            state,
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None], [None, 3]))),
        )

        owners, starts, ids = (tf.gather(found, column, axis=1) for column in range(3))
        unknown = too_long | (tf.math.unsorted_segment_min(ids, owners, arrays.count(words)) < 0)
        by_offset = arrays.put(
            tf.fill(word_splits[-1:], _NONE), starts, tf.where(take(unknown, owners), _NONE, ids)
        )
        unknown_starts = take(word_starts, arrays.positions(unknown))
        by_offset = arrays.put(
            by_offset, unknown_starts, tf.fill(tf.shape(unknown_starts), self._unk_id)
        )
        return arrays.keep(Rows(by_offset, word_splits), by_offset >= 0)
