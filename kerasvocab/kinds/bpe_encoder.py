"""Byte-level BPE on integer ids: each round applies merges to all words at once.

A word's lowest-ranked pair is always safe to merge, but a long word would then need a round for
every rank. So each boundary also has a bound: the lowest rank of any merge that could ever cross
it. A pair that ranks below the bounds on both sides is safe too, and a boundary that nothing can
cross divides the word in two.
"""

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings, tables
from kerasvocab.graph.arrays import Rows, following, previous, take
from kerasvocab.graph.word_encoders import SubwordEncoder
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes

_NEVER = (1 << 31) - 1
_NO_MERGE = (_NEVER << 32) + _NEVER


def _crossing_bounds(merges: list[tuple[int, int, int]]) -> dict[int, int] | None:
    """Bounds by pair key, or None unless each token is made once, and before it is used."""
    made = {merged for *_, merged in merges}
    right_edges: dict[int, list[int]] = {}  # a token, its right part, that part's right part...
    left_edges: dict[int, list[int]] = {}
    bounds: dict[int, int] = {}
    for rank, (left, right, merged) in enumerate(merges):
        if merged in left_edges or any(p in made and p not in left_edges for p in (left, right)):
            return None
        for before in right_edges.get(left, [left]):
            for after in left_edges.get(right, [right]):
                bounds.setdefault((before << 32) + after, rank)
        right_edges[merged] = [merged, *right_edges.get(right, [right])]
        left_edges[merged] = [merged, *left_edges.get(left, [left])]
    return bounds


class BytePairEncoder(SubwordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        ids = lexicon.ids
        known = {token_bytes.from_byte_alphabet(token): id for token, id in ids.items()}
        super().__init__(known, [len(token or "") for token in lexicon.tokens])
        merges = [(a, b, ids[lexicon.token(a) + lexicon.token(b)]) for a, b in lexicon.merges]
        ranks = {(left << 32) + right: rank for rank, (left, right, _) in enumerate(merges)}
        bounds = _crossing_bounds(merges)
        self._in_order = bounds is not None
        bounds = ranks if bounds is None else bounds
        self._pairs = tables.Table(
            np.fromiter(bounds, np.int64),
            np.array(
                [(bound << 32) + ranks.get(key, _NEVER) for key, bound in bounds.items()], np.int64
            ),
            _NO_MERGE,
        )
        self._merged_ids = np.array([merged for *_, merged in merges], np.int32)
        self._byte_ids = np.array(
            [ids.get(token_bytes.to_byte_alphabet(bytes([b])), -1) for b in range(256)], np.int32
        )

    def each_word(self, words: tf.Tensor) -> Rows:
        ids = take(self._byte_ids, strings.bytes_of(strings.joined(words)))
        symbols = Rows(ids, arrays.splits_of(strings.lengths(words)))
        if self._byte_ids.min() >= 0:
            return self._merged(symbols)
        symbols = arrays.keep(symbols, ids >= 0)  # as `tokenizers` drops a byte without a token
        ids, splits = self._merged(symbols)
        is_left = tf.cast(arrays.lengths_of(symbols.splits) > 0, tf.int32)
        return Rows(ids, take(splits, arrays.splits_of(is_left)))

    def _merged(self, symbols: Rows) -> Rows:
        """A row for each that is not empty."""
        # One extra symbol at each end, so that every real one has both neighbours.
        ids, starts = tf.pad(symbols.values, [[1, 1]]), tf.pad(symbols.splits + 1, [[1, 0]])
        starts_word = arrays.put(tf.zeros_like(ids, tf.bool), starts, tf.ones_like(starts, tf.bool))
        ids, starts_word, _ = tf.while_loop(
            lambda ids, starts_word, changed: changed,
            lambda ids, starts_word, _: self._merge(ids, starts_word),
            (ids, starts_word, tf.constant(True)),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None], []))),
        )
        return Rows(ids[1:-1], arrays.positions(starts_word[1:]))

    def _merge(
        self, ids: tf.Tensor, starts_word: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        seconds = following(tf.where(starts_word, _NEVER, ids))
        bounds, ranks = self._pairs.lookup_pairs(arrays.pair_keys(ids, seconds))
        places = tf.range(tf.size(ids))
        divides = previous(bounds) == _NEVER if self._in_order else starts_word
        parts = tf.cumsum(tf.cast(divides, tf.int32)) - 1

        def lowest(values: tf.Tensor) -> tf.Tensor:
            return tf.equal(
                values, take(tf.math.unsorted_segment_min(values, parts, parts[-1] + 1), parts)
            )

        if self._in_order:
            chosen = lowest(ranks) | (ranks < tf.minimum(previous(bounds), following(bounds)))
            chosen &= ranks < _NEVER
            chosen &= ~arrays.is_even(places - arrays.latest(~chosen))  # "aaa" is "aa" and "a"
        else:  # a merge may make a pair that ranks lower still, so one at a time
            chosen = lowest(tf.where(lowest(ranks), places, _NEVER)) & (ranks < _NEVER)
        at = arrays.positions(chosen)
        ids = arrays.put(ids, at, take(self._merged_ids, take(ranks, at)))
        kept = arrays.positions(~previous(chosen))
        return take(ids, kept), take(starts_word, kept), tf.size(at) > 0
