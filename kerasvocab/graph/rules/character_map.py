"""Replacing characters by SentencePiece's character map, which two libraries read in two ways.

`sentencepiece` replaces the longest key at each place. `tokenizers` replaces a whole grapheme
cluster of under six bytes by the shortest key that begins it, and else single characters.
"""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings, utf8
from kerasvocab.graph.arrays import take
from kerasvocab.graph.rules import graphemes
from kerasvocab.unicode import character_maps

_SHORT_CLUSTER_BYTES = 5
_WIDTH_BY_LEAD = np.repeat(np.array([1, 2, 3, 4], np.int32), [0xC0, 0x20, 0x10, 0x10])


class _Matches(NamedTuple):
    starts: tf.Tensor
    ends: tf.Tensor
    moves: tf.Tensor  # the last of each key

    def at(self, places: tf.Tensor) -> "_Matches":
        return _Matches(*(take(part, places) for part in self))


class CharacterMap:
    def __init__(self, encoded: str, by_clusters: bool) -> None:
        self._map = found = character_maps.parsed(encoded)
        self._by_clusters = by_clusters
        self._moves = np.append(found.moves, np.int32((1 << 31) - 1))
        self._values = np.frombuffer(found.values, np.uint8).astype(np.int32)
        sources, labels = np.divmod(found.moves, 256)
        prefixes = np.zeros([256, 256], np.int32)
        for move in np.flatnonzero(sources == found.first_state):
            is_key, is_next = found.starts[move] >= 0, sources == found.states[move]
            prefixes[labels[move], slice(None) if is_key else labels[is_next]] = 1
        self._may_begin_key = prefixes.ravel()

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        data = tf.pad(strings.bytes_of(strings.joined(texts)), [[0, 2]])
        splits = arrays.splits_of(strings.lengths(texts))
        pairs = data[:-1] * 256 + data[1:]
        starts = arrays.positions(take(self._may_begin_key, pairs))

        def mapped(texts: tf.Tensor) -> tf.Tensor:
            found = self._matches(data, starts, take(splits, arrays.search(splits, starts + 1)))
            if self._by_clusters:
                found = _in_clusters(found, texts, data, pairs)
            overlap = tf.reduce_any(found.ends[:-1] > found.starts[1:])
            found = arrays.when(overlap, lambda m: m.at(arrays.leftmost(m.starts, m.ends)), found)
            return self._replaced(data, splits, found)

        return arrays.when(tf.size(starts) > 0, mapped, texts)

    def _matches(self, data: tf.Tensor, starts: tf.Tensor, limits: tf.Tensor) -> _Matches:
        """The shortest or longest key at each start that has one."""

        def step(
            at: tf.Tensor, states: tf.Tensor, size: tf.Tensor, sizes: tf.Tensor, moves: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            places = take(starts, at) + size
            taken, is_move = arrays.find(self._moves, states * 256 + take(data, places))
            going = arrays.positions(is_move & (places < take(limits, at)))
            at, taken = take(at, going), take(taken, going)
            is_key = take(self._map.starts, taken) >= 0
            keys = arrays.positions(is_key)
            sizes = arrays.put(sizes, take(at, keys), tf.zeros_like(keys) + size + 1)
            moves = arrays.put(moves, take(at, keys), take(taken, keys))
            if self._by_clusters:
                at, taken = (take(part, arrays.positions(~is_key)) for part in (at, taken))
            return at, take(self._map.states, taken), size + 1, sizes, moves

        zeros, vector = tf.zeros_like(starts), tf.TensorShape([None])
        *_, sizes, moves = tf.while_loop(
            lambda at, *_: tf.size(at) > 0,
            step,
            (tf.range(tf.size(starts)), zeros + self._map.first_state, 0, zeros, zeros),
            shape_invariants=(vector, vector, tf.TensorShape([]), vector, vector),
        )
        return _Matches(starts, starts + sizes, moves).at(arrays.positions(sizes))

    def _replaced(self, data: tf.Tensor, splits: tf.Tensor, found: _Matches) -> tf.Tensor:
        firsts, limits = (take(side, found.moves) for side in (self._map.starts, self._map.limits))
        size = len(self._values)
        kept = (tf.pad(found.ends, [[1, 0]]), tf.concat([found.starts, splits[-1:]], 0))
        slices = (
            tf.reshape(tf.stack([own + size, tf.pad(new, [[0, 1]])], 1), [-1])
            for own, new in zip(kept, (firsts, limits), strict=True)
        )
        growth = arrays.splits_of(limits - firsts - found.ends + found.starts)
        return strings.of_bytes(
            arrays.joined_slices([tf.constant(self._values), data], *slices),
            splits + take(growth, arrays.search(found.starts, splits)),
        )


def _in_clusters(found: _Matches, texts: tf.Tensor, data: tf.Tensor, pairs: tf.Tensor) -> _Matches:
    """Keys of one character, and those that begin a short cluster, which they then cover."""
    seconds = found.starts + take(_WIDTH_BY_LEAD, take(data, found.starts))
    seconds = tf.minimum(seconds, found.ends)
    is_single, joining = found.ends == seconds, graphemes.joining_prefixes()
    may_join = take(joining, take(pairs, found.starts)) + take(joining, take(pairs, seconds)) > 0
    two_characters = seconds - found.starts + take(_WIDTH_BY_LEAD, take(data, seconds))
    is_unsure = may_join & (two_characters <= _SHORT_CLUSTER_BYTES)

    def with_clusters() -> _Matches:
        bounds = _cluster_bounds(texts, take(found.starts, arrays.positions(is_unsure)))
        after = arrays.search(bounds, found.starts + 1)
        ends = take(bounds, after)
        is_short = (take(bounds, after - 1) == found.starts) & (found.ends <= ends)
        is_short &= is_unsure & (ends - found.starts <= _SHORT_CLUSTER_BYTES)
        covering = found._replace(ends=tf.where(is_short, ends, found.ends))
        return covering.at(arrays.positions(is_short | is_single))

    return tf.cond(
        tf.reduce_any(is_unsure), with_clusters, lambda: found.at(arrays.positions(is_single))
    )


def _cluster_bounds(texts: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """In the texts that hold these bytes of the batch. Its two ends are among them."""
    splits = arrays.splits_of(strings.lengths(texts))
    owners = arrays.search(splits, places + 1) - 1
    at = arrays.positions(
        tf.math.unsorted_segment_sum(tf.ones_like(owners), owners, tf.size(splits))
    )
    points = utf8.decode(chosen := take(texts, at), keep_raw_bytes=True)
    is_boundary = points == utf8.BOUNDARY
    shifts = tf.pad(take(splits, at + 1) - tf.cumsum(strings.lengths(chosen)), [[1, 0]])
    offsets = tf.cumsum(tf.where(is_boundary, 0, utf8.widths(points)), exclusive=True)
    offsets += take(shifts, tf.cumsum(tf.cast(is_boundary, tf.int32), exclusive=True))
    return tf.concat([take(offsets, arrays.positions(graphemes.starts(points))), splits[-1:]], 0)


character_map = functools.lru_cache(maxsize=8)(CharacterMap)
