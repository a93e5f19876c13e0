"""Tables indexed by code point, small enough to sit in a graph as constants."""

from collections.abc import Iterable, Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.utf8 import POINT_COUNT

_BLOCK_BITS = 7


class PointMap:
    """An integer for every code point. Blocks that are alike are stored once."""

    def __init__(self, values: np.ndarray) -> None:
        numbers: dict[bytes, int] = {}
        blocks = values.astype(np.int32).reshape(-1, 1 << _BLOCK_BITS)
        order = np.array(
            [numbers.setdefault(block.tobytes(), len(numbers)) for block in blocks], np.int32
        )
        self._shifts = (order - np.arange(len(blocks), dtype=np.int32)) * (1 << _BLOCK_BITS)
        self._values = np.frombuffer(b"".join(numbers), np.int32)

    @classmethod
    def of_classes(cls, *classes: tuple[int, Iterable[Sequence[int]]]) -> "PointMap":
        """From (value, ranges) pairs, of which the last one wins. Other code points get 0."""
        values = np.zeros(POINT_COUNT, np.int32)
        for value, ranges in classes:
            for first, last in ranges:
                values[first : last + 1] = value
        return cls(values)

    def __call__(self, points: tf.Tensor) -> tf.Tensor:
        shifts = arrays.take(self._shifts, arrays.shifted_right(points, _BLOCK_BITS))
        return arrays.take(self._values, points + shifts)


class Expansion:
    """Replaces each listed code point with any number of others."""

    def __init__(self, rows: Sequence[Sequence[int]]) -> None:
        numbers = np.zeros(POINT_COUNT, np.int32)
        numbers[[row[0] for row in rows]] = np.arange(1, len(rows) + 1)
        self._numbers = PointMap(numbers)
        self._replacements = arrays.Rows(
            np.array([point for row in rows for point in row[1:]], np.int32),
            np.cumsum([0, *(len(row) - 1 for row in rows)], dtype=np.int32),
        )

    def __call__(self, points: tf.Tensor) -> tf.Tensor:
        numbers = self._numbers(points)
        at = arrays.positions(numbers)
        inserts = arrays.take_rows(self._replacements, arrays.take(numbers, at) - 1)
        return arrays.splice(arrays.Rows(points, tf.constant([0])), at, inserts).values


def single(characters: str) -> list[tuple[int, int]]:
    return [(ord(char), ord(char)) for char in characters]
