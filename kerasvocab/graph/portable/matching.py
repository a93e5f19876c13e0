"""The helpers that take a pattern, for patterns that are a few classes of characters in a row."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings, utf8
from kerasvocab.graph.arrays import Rows, following, previous
from kerasvocab.graph.portable import packed
from kerasvocab.graph.portable.numbers import Packed, count, positions, take
from kerasvocab.graph.rules.point_maps import PointMap
from kerasvocab.graph.seam import portable_form_of
from kerasvocab.unicode import simple_patterns, token_bytes
from kerasvocab.unicode.patterns import Ranges
from kerasvocab.unicode.simple_patterns import Simple

_FEW_RANGES = 3


def _is_in(points: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    if not 0 < len(ranges) <= _FEW_RANGES:
        return PointMap.of_classes((1, ranges))(points) > 0
    each = (points == a if a == b else (points >= a) & (points <= b) for a, b in ranges)
    return functools.reduce(tf.logical_or, each)


def _begins(points: tf.Tensor, classes: Sequence[Ranges]) -> tf.Tensor:
    """Whether characters of these classes follow each other from each place."""
    size, padded = count(points), tf.concat([points, [utf8.BOUNDARY] * len(classes)], 0)
    each = (_is_in(tf.slice(padded, [n], [size]), ranges) for n, ranges in enumerate(classes))
    return functools.reduce(tf.logical_and, each)


def _matches(points: tf.Tensor, pattern: Simple) -> tuple[tf.Tensor, tf.Tensor]:
    """Where each starts and ends, in the order in which `re` finds them."""
    if pattern.least_run:
        inside = _is_in(points, pattern.classes[0])
        starts, ends = positions(inside & ~previous(inside)), positions(previous(inside) & ~inside)
    else:
        starts = positions(_begins(points, pattern.classes))
        ends = starts + len(pattern.classes)
    conditions = [ends - starts >= pattern.least_run] * (pattern.least_run > 1)
    conditions += [take(points, starts - 1) == utf8.BOUNDARY] if pattern.at_start else []
    conditions += [take(points, ends) == utf8.BOUNDARY] if pattern.at_end else []
    if conditions:
        at = positions(functools.reduce(tf.logical_and, conditions))
        starts, ends = take(starts, at), take(ends, at)
    if pattern.can_overlap:
        at = arrays.leftmost(starts, ends)
        starts, ends = take(starts, at), take(ends, at)
    return starts, ends


def _with_replacements(points: tf.Tensor, pattern: Simple) -> tf.Tensor:
    """Each match stands for some slices: the text before it, and the replacement's parts."""
    starts, ends = _matches(points, pattern)
    size, written = count(points), list[int]()
    slices, zeros = [(tf.pad(ends, [[1, 0]])[:-1], starts)], tf.zeros_like(starts)
    for part in pattern.replacement:
        first = zeros + (size + len(written))
        slices.append((starts, ends) if part is None else (first, first + len(part)))
        written += map(ord, part or "")
    rest = (tf.pad(ends, [[1, 0]])[-1:], [size])
    firsts, limits = (
        tf.concat([tf.reshape(tf.stack(side, 1), [-1]), last], 0)
        for side, last in zip(zip(*slices, strict=True), rest, strict=True)
    )
    return arrays.joined_slices([points, np.array([*written, 0], np.int32)], firsts, limits)


@portable_form_of(strings.replaced)
def replaced(texts: Packed, *pairs: tuple[str, str]) -> Packed:
    simple = [simple_patterns.parsed(*pair) for pair in pairs]
    points = functools.reduce(_with_replacements, simple, utf8.decode(texts, keep_raw_bytes=True))
    data, splits = utf8.encode(points)
    return Packed(data, arrays.shaped(splits, texts.splits.shape))


@portable_form_of(strings.split)
def split(texts: Packed, separator: bytes) -> Rows:
    points = utf8.decode(texts, keep_raw_bytes=True)
    literal = [[(ord(char), ord(char))] for char in token_bytes.from_bytes(separator)]
    removed = arrays.spans(*_matches(points, Simple(literal))).values
    kept = arrays.put(points, removed, tf.zeros_like(removed) + utf8.BOUNDARY) != utf8.BOUNDARY
    return utf8.encode_words(points, kept, ~previous(kept))


@portable_form_of(strings.holds)
def holds(texts: Packed, characters: Ranges) -> tf.Tensor:
    points = utf8.decode(texts, keep_raw_bytes=True)
    seen = tf.cumsum(tf.cast(_is_in(points, characters), tf.int32))
    found = arrays.lengths_of(take(seen, positions(points == utf8.BOUNDARY))) > 0
    return arrays.shaped(found, packed.lengths(texts).shape)


@portable_form_of(strings.cut_between)
def cut_between(
    texts: Packed, pairs: Sequence[tuple[Ranges, Ranges]], keeps_end: bool
) -> tuple[Packed, tf.Tensor]:
    """For one text, as a portable graph has."""
    points = utf8.decode(texts, keep_raw_bytes=True)[1:]
    fits = (_is_in(points, first) & following(_is_in(points, second)) for first, second in pairs)
    cuts = take(tf.cumsum(utf8.widths(points)), positions(functools.reduce(tf.logical_or, fits)))
    size = packed.lengths(texts)
    kept = size - tf.concat([cuts, size], 0)[:1] if keeps_end else tf.pad(cuts, [[1, 0]])[-1:]
    kept = arrays.shaped(kept, [1])
    return packed.end_of(texts, kept, keeps_end), kept > 0
