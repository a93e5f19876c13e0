"""Grapheme clusters (Unicode Standard Annex 29), with the classes that `tokenizers` has.

Flags are left out: they have eight bytes, and only clusters of under six are of use to us.
"""

import functools

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import previous, take
from kerasvocab.graph.rules.point_maps import PointMap, single
from kerasvocab.graph.utf8 import BOUNDARY, POINT_COUNT, RAW_BYTE
from kerasvocab.unicode import unicode_tables

_OTHER, _CONTROL, _CR, _LF, _EXTENDING, _PREPENDED, _PICTOGRAPH, _CONSONANT = range(8)
_L, _V, _T, _LV, _LVT = range(8, 13)  # the parts of Hangul syllables
_CLASS_COUNT, _JOINER = 13, 0x200D


def _ranges(key: str) -> list[list[int]]:
    return unicode_tables.load(unicode_tables.SEGMENTS)[key]


@functools.cache
def _members(key: str) -> PointMap:
    return PointMap.of_classes((1, _ranges(key)))


@functools.cache
def _classes() -> PointMap:
    return PointMap.of_classes(
        (_CONTROL, [*_ranges("control"), (BOUNDARY, BOUNDARY), (RAW_BYTE, POINT_COUNT - 1)]),
        (_CR, single("\r")),
        (_LF, single("\n")),
        (_EXTENDING, _ranges("extending")),
        (_PREPENDED, _ranges("prepended")),
        (_PICTOGRAPH, _ranges("pictograph")),
        (_CONSONANT, _ranges("consonant")),
        (_L, [(0x1100, 0x115F), (0xA960, 0xA97C)]),
        (_V, [(0x1160, 0x11A7), (0xD7B0, 0xD7C6)]),
        (_T, [(0x11A8, 0x11FF), (0xD7CB, 0xD7FB)]),
        (_LVT, [(0xAC00, 0xD7A3)]),
        (_LV, [(point, point) for point in range(0xAC00, 0xD7A4, 28)]),
    )


def _joining_pairs() -> np.ndarray:
    joins = np.zeros([_CLASS_COUNT] * 2, np.int32)
    joins[_L, [_L, _V, _LV, _LVT]] = joins[[_LV, _V], _V] = joins[[_LV, _V, _LVT, _T], _T] = 1
    joins[:, _EXTENDING] = joins[_PREPENDED] = 1
    joins[[_CONTROL, _CR, _LF]] = joins[:, [_CONTROL, _CR, _LF]] = 0
    joins[_CR, _LF] = 1
    return joins.ravel()


def starts(points: tf.Tensor) -> tf.Tensor:
    """Whether a cluster starts at each code point."""
    classes = _classes()(points)
    joins = take(_joining_pairs(), previous(classes) * _CLASS_COUNT + classes) > 0

    base = previous(arrays.latest(_members("in_pictograph")(points) == 0), 2)
    is_sequence = (take(classes, base) == _PICTOGRAPH) & (previous(points) == _JOINER)
    joins |= is_sequence & (classes == _PICTOGRAPH)

    base = previous(arrays.latest(_members("in_conjunct")(points) == 0))
    linkers = tf.cumsum(_members("linker")(points))
    is_conjunct = (take(classes, base) == _CONSONANT) & (linkers > take(linkers, base))
    return ~(joins | (is_conjunct & (classes == _CONSONANT)))


@functools.cache
def joining_prefixes() -> np.ndarray:
    """For each two bytes: 0 unless they may begin what joins a neighbour in a short cluster."""
    flags = np.zeros([256, 256], np.int32)
    flags[ord("\r"), ord("\n")] = 1
    for first, last in _ranges("extending") + _ranges("prepended"):
        for point in range(first, last + 1):
            flags[tuple(chr(point).encode()[:2])] = 1
    return flags.ravel()
