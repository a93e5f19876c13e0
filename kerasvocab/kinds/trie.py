"""Finding every piece of a vocabulary at every place of many words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tables, utf8
from kerasvocab.graph.arrays import take
from kerasvocab.kinds.viterbi import Lattices

_NONE = -1


class Trie(tf.Module):
    """A node is a piece's id, or for the mere beginning of one a number from `id_count` up."""

    def __init__(self, pieces: Mapping[str, int], id_count: int, unk_id: int) -> None:
        super().__init__()
        self._root, self._unk_id = id_count, unk_id
        points = np.frombuffer("".join(pieces).encode("utf-32-le", "surrogatepass"), "<i4")
        sizes, ids = (np.fromiter(x, np.int64) for x in (map(len, pieces), pieces.values()))
        places, nodes = np.cumsum(sizes) - sizes, np.full(len(sizes), self._root, np.int64)
        keys, children, unused = [nodes[:0]], [nodes[:0]], self._root + 1
        while len(places):
            moves, indexes = np.unique(_keys(nodes, points[places]), return_inverse=True)
            reached, is_last = unused + np.arange(len(moves)), sizes == 1
            reached[indexes[is_last]] = ids[is_last]
            keys.append(moves)
            children.append(reached)
            unused += len(moves)
            places, nodes, sizes, ids = (
                part[~is_last] for part in (places + 1, reached[indexes], sizes - 1, ids)
            )
        values = np.concatenate(children).astype(np.int32)
        self._children = tables.Table(np.concatenate(keys), values, _NONE)

    def lattices(self, words: tf.Tensor) -> Lattices:
        """One for each word, after an empty one. A character that is no piece is unknown."""
        points = utf8.decode(words)
        is_last = points == utf8.BOUNDARY
        starts, points = arrays.positions(~is_last), tf.cast(points, tf.int64)

        def children(nodes: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
            return self._children.lookup(_keys(tf.cast(nodes, tf.int64), take(points, places)))

        def step(starts: tf.Tensor, nodes: tf.Tensor, size: tf.Tensor) -> tuple[Any, Any]:
            nodes = children(nodes, starts + size)
            going = arrays.positions(nodes - _NONE)
            starts, nodes = take(starts, going), take(nodes, going)
            pieces = arrays.positions(tf.minimum(nodes - self._root, 0))
            firsts = take(starts, pieces)
            return (starts, nodes, size + 1), (firsts, firsts + (size + 1), take(nodes, pieces))

        nodes = children(tf.constant(self._root), starts)
        singles = tf.where((nodes > _NONE) & (nodes < self._root), nodes, self._unk_id)
        state = (starts, tf.where(nodes > _NONE, nodes, self._unk_id), tf.constant(1))
        edges = arrays.collected(step, state, (starts, starts + 1, singles))
        return Lattices(tf.pad(arrays.positions(is_last) + 1, [[1, 0]]), *edges)


def _keys(nodes: arrays.Array, points: arrays.Array) -> arrays.Array:
    return nodes * (utf8.POINT_COUNT + 1) + points
