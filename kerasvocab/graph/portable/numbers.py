"""The array helpers, from gathers, running sums and reductions over segments."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Array, Rows, Value
from kerasvocab.graph.seam import portable_form_of


class Packed(NamedTuple):
    """Strings, end to end. String `i` is `data[splits[i]:splits[i + 1]]`."""

    data: Array  # uint8
    splits: Array


@portable_form_of(arrays.count)
def count(values: tf.Tensor | Packed) -> tf.Tensor | int:
    if isinstance(values, Packed):
        return count(values.splits) - 1
    return tf.shape(values)[0] if values.shape[0] is None else values.shape[0]


@portable_form_of(arrays.shaped)
def shaped(values: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    known = values.shape.merge_with(shape)
    if known.is_fully_defined():
        return tf.reshape(values, known)
    values.set_shape(known)
    return values


@portable_form_of(arrays.positions)
def positions(flags: tf.Tensor) -> tf.Tensor:
    found = tf.where(flags if flags.dtype == tf.bool else tf.not_equal(flags, 0))
    return tf.cast(tf.reshape(found, [-1]), tf.int32)


@portable_form_of(arrays.take)
def take(values: Array | Packed, indexes: tf.Tensor) -> tf.Tensor | Packed:
    if isinstance(values, Packed):
        return Packed(*arrays.take_rows(Rows(*values), indexes))
    if not isinstance(values, np.ndarray) or values.dtype not in (np.int32, np.int64):
        return tf.gather(values, indexes)
    fitting = (
        t for t in (np.uint8, np.int16, np.int32) if np.array_equal(values.astype(t), values)
    )
    narrow = values.astype(next(fitting, values.dtype))  # which makes the file smaller
    return tf.cast(tf.gather(narrow, indexes), values.dtype)


def concatenated(first: tf.Tensor | Packed, second: tf.Tensor | Packed) -> tf.Tensor | Packed:
    if not isinstance(first, Packed):
        return tf.concat([first, second], 0)
    splits = tf.concat([first.splits, second.splits[1:] + count(first.data)], 0)
    return Packed(tf.concat([first.data, second.data], 0), splits)


@portable_form_of(arrays.put)
def put(values: tf.Tensor | Packed, indexes: tf.Tensor, updates: tf.Tensor | Packed) -> tf.Tensor:
    size = count(values)
    sources = tf.math.unsorted_segment_max(tf.range(count(updates)) + size, indexes, size)
    return take(concatenated(values, updates), tf.maximum(sources, tf.range(size)))


@portable_form_of(arrays.scattered)
def scattered(
    size: tf.Tensor, filler: tf.Tensor, indexes: tf.Tensor, values: tf.Tensor
) -> tf.Tensor:
    return put(tf.fill([size], filler), indexes, values)


@portable_form_of(arrays.collected)
def collected(
    step: Callable[..., tuple[tuple[tf.Tensor, ...], tuple[tf.Tensor, ...]]],
    state: tuple[tf.Tensor, ...],
    firsts: tuple[tf.Tensor, ...],
) -> tuple[tf.Tensor, ...]:
    def again(state: tuple[tf.Tensor, ...], done: tuple[tf.Tensor, ...]) -> tuple[object, ...]:
        state, found = step(*state)
        return state, tuple(tf.concat(pair, 0) for pair in zip(done, found, strict=True))

    shapes = tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), (state, firsts))
    return tf.while_loop(
        lambda state, _: tf.size(state[0]) > 0, again, (state, firsts), shape_invariants=shapes
    )[1]


@portable_form_of(arrays.search)
def search(ordered: Array, values: tf.Tensor) -> tf.Tensor:
    """For places in a text, none of them negative, so that they can be counted in an array."""
    values = tf.reshape(values, [-1])
    if values.shape[0] is not None and values.shape[0] <= 2:
        return tf.reduce_sum(tf.cast(values[:, None] > ordered, tf.int32), 1)
    limit = tf.reduce_max(tf.pad(values, [[0, 1]])) + 1
    above = tf.minimum(ordered + 1, limit)
    return take(
        tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(above), above, limit + 1)), values
    )


@portable_form_of(arrays.spans)
def spans(starts: tf.Tensor, limits: tf.Tensor) -> Rows:
    splits = arrays.splits_of(tf.maximum(limits - starts, 0))
    if splits.shape[0] == 2:
        return Rows(tf.range(splits[1]) + starts, splits)
    shifts = take(starts - splits[:-1], arrays.row_numbers(splits))
    return Rows(tf.range(splits[-1]) + shifts, splits)


@portable_form_of(arrays.joined_slices)
def joined_slices(parts: list[tf.Tensor], starts: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
    return take(tf.concat(parts, 0), spans(starts, limits).values)


@portable_form_of(arrays.shifted_right)
def shifted_right(values: tf.Tensor, bits: np.ndarray | int) -> tf.Tensor:
    return tf.truncatediv(values, 1 << bits)


@portable_form_of(arrays.low_bits)
def low_bits(values: tf.Tensor, bits: int) -> tf.Tensor:
    return values - shifted_right(values, bits) * (1 << bits)


@portable_form_of(arrays.unless_ascii)
def unless_ascii(
    values: tf.Tensor, in_full: Callable[[], Value], if_ascii: Callable[[], Value]
) -> Value:
    return tf.cond(tf.reduce_max(values) < 0x80, if_ascii, in_full)
