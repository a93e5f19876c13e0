"""Small array operations. They use raw ops because tf.ragged's checks cost more than its work."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from kerasvocab.graph.seam import has_portable_form

Array: TypeAlias = tf.Tensor | np.ndarray
Value = TypeVar("Value")
HOST = "/device:CPU:0"


class Rows(NamedTuple):
    """Row `i` is `values[splits[i]:splits[i + 1]]`."""

    values: tf.Tensor
    splits: tf.Tensor


@has_portable_form
def count(values: tf.Tensor) -> tf.Tensor:
    """Of rows, numbers or strings."""
    return tf.size(values) if values.shape.rank == 1 else tf.shape(values)[0]


@has_portable_form
def shaped(values: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    """With a shape that TensorFlow could not work out."""
    return values if tf.executing_eagerly() else tf.ensure_shape(values, shape)


@has_portable_form
def positions(flags: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reshape(tf.where(flags), [-1]), tf.int32)


@has_portable_form
def take(values: Array, indexes: tf.Tensor) -> tf.Tensor:
    """GatherNd is several times as fast as Gather, which wakes more threads for a few thousand."""
    return tf.raw_ops.GatherNd(params=values, indices=tf.expand_dims(indexes, -1))


@has_portable_form
def put(values: tf.Tensor, indexes: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(values, tf.reshape(indexes, [-1, 1]), updates)


@has_portable_form
def scattered(
    size: tf.Tensor, filler: tf.Tensor, indexes: tf.Tensor, values: tf.Tensor
) -> tf.Tensor:
    """`put` into a vector of one number. This op is ten times as fast for each value."""
    return tf.raw_ops.SparseToDense(
        sparse_indices=indexes,
        output_shape=[size],
        sparse_values=values,
        default_value=filler,
        validate_indices=False,
    )


@has_portable_form
def search(ordered: Array, values: tf.Tensor) -> tf.Tensor:
    """For each value, how many of `ordered` are smaller."""
    found = tf.raw_ops.LowerBound(
        sorted_inputs=tf.reshape(ordered, [1, -1]), values=tf.reshape(values, [1, -1])
    )
    return tf.reshape(found, [-1])


@has_portable_form
def find(ordered: np.ndarray, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each value's place among `ordered`, whose last is above them all, and whether it is there."""
    known = tf.constant(ordered)
    places = search(known, values)
    return places, take(known, places) == values


def splits_of(lengths: tf.Tensor) -> tf.Tensor:
    return tf.cumsum(tf.pad(lengths, [[1, 0]]))


def lengths_of(splits: tf.Tensor) -> tf.Tensor:
    return splits[1:] - splits[:-1]


@has_portable_form
def spans(starts: tf.Tensor, limits: tf.Tensor) -> Rows:
    """One row of consecutive indexes for each start."""
    splits, indexes = tf.raw_ops.RaggedRange(
        starts=starts, limits=limits, deltas=1, Tsplits=tf.int32
    )
    return Rows(indexes, splits)


def row_numbers(splits: tf.Tensor) -> tf.Tensor:
    """The row of each value."""
    starts_at = tf.math.unsorted_segment_sum(tf.ones_like(splits), splits, splits[-1] + 1)
    return tf.cumsum(starts_at)[:-1] - 1


def flag_counts(rows: Rows, flags: np.ndarray) -> np.ndarray:
    """How many of each row's values are flagged, in NumPy."""
    return np.diff(np.append(0, np.cumsum(flags))[rows.splits])


def as_string(values: tf.Tensor) -> tf.Tensor:
    """A tensor's bytes as one string. A serialized tensor ends with them."""
    serialized, byte_count = tf.io.serialize_tensor(values), tf.size(values) * values.dtype.size
    return tf.strings.substr(serialized, tf.strings.length(serialized) - byte_count, byte_count)


def slices_of(values: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Runs of int32 values, each as a string of their bytes."""
    from_end = starts - tf.size(values)
    return tf.strings.substr(tf.io.serialize_tensor(values), from_end * 4, lengths * 4)


@has_portable_form
def joined_slices(parts: list[tf.Tensor], starts: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
    """Slices of int32 `parts` laid end to end. Each is one copy, and not one for each id."""
    pool = tf.strings.join([as_string(part) for part in parts])
    slices = tf.strings.substr(pool, starts * 4, (limits - starts) * 4)
    return tf.io.decode_raw(tf.strings.reduce_join(slices), tf.int32)


def joined_ids(parts: list[tf.Tensor]) -> tf.Tensor:
    """`tf.concat`, without waking a second pool of threads."""
    return tf.io.decode_raw(tf.strings.join([as_string(part) for part in parts]), tf.int32)


def may_be_beyond_ascii(texts: tf.Tensor) -> tf.Tensor:
    """True for each text with such a byte, and for a few beside one. It tests eight at a time."""
    splits = splits_of(tf.strings.length(texts))
    padding = tf.strings.substr(" " * 8, 0, tf.bitwise.bitwise_and(-splits[-1], 7))
    lanes = tf.io.decode_raw(tf.strings.join([tf.strings.reduce_join(texts), padding]), tf.int64)
    high = (
        positions(tf.bitwise.bitwise_and(lanes, np.full(8, 0x80, np.uint8).view(np.int64)[0])) * 8
    )
    return search(high, splits[1:]) > search(high, splits[:-1] - 7)


def splits_from_places(places: tf.Tensor, row_count: tf.Tensor) -> tf.Tensor:
    """Row splits from the (row, column) indexes that a string split returns."""
    return search(places[:, 0], tf.range(tf.cast(row_count, tf.int64) + 1))


def take_rows(rows: Rows, indexes: tf.Tensor) -> Rows:
    taken = spans(take(rows.splits, indexes), take(rows.splits, indexes + 1))
    return Rows(take(rows.values, taken.values), taken.splits)


def keep(rows: Rows, flags: tf.Tensor) -> Rows:
    kept = positions(flags)
    return Rows(take(rows.values, kept), search(kept, rows.splits))


def splice(rows: Rows, at: tf.Tensor, inserts: Rows) -> Rows:
    """Replace the value at each ascending position of `at` with a row of `inserts`."""
    size = tf.size(rows.values)
    bounds = inserts.splits + size
    starts = tf.stack([tf.pad(at + 1, [[1, 0]]), bounds], axis=1)
    limits = tf.stack([tf.concat([at, [size]], 0), tf.concat([bounds[1:], bounds[-1:]], 0)], axis=1)
    starts, limits = tf.reshape(starts, [-1]), tf.reshape(limits, [-1])
    if rows.values.dtype == tf.int32:
        values = joined_slices([rows.values, inserts.values], starts, limits)
    else:
        values = take(tf.concat([rows.values, inserts.values], 0), spans(starts, limits).values)
    replaced_before = search(at, rows.splits)
    return Rows(values, rows.splits - replaced_before + take(inserts.splits, replaced_before))


def replace_rows(rows: Rows, at: tf.Tensor, others: Rows) -> Rows:
    """With other rows of ids at these places."""
    size = tf.size(rows.values)
    starts = put(rows.splits[:-1], at, others.splits[:-1] + size)
    limits = put(rows.splits[1:], at, others.splits[1:] + size)
    values = joined_slices([rows.values, others.values], starts, limits)
    return Rows(values, splits_of(limits - starts))


def framed(rows: Rows, before: list[Any], after: list[Any]) -> Rows:
    """With these ids before and after each row."""
    added = tf.zeros_like(rows.splits[1:]) + tf.size(rows.values)
    middle, end = added + len(before), added + len(before + after)
    starts = tf.reshape(tf.stack([added, rows.splits[:-1], middle], 1), [-1])
    limits = tf.reshape(tf.stack([middle, rows.splits[1:], end], 1), [-1])
    values = joined_slices([rows.values, tf.constant(before + after, tf.int32)], starts, limits)
    return Rows(values, rows.splits + tf.range(count(rows.splits)) * len(before + after))


def previous(values: tf.Tensor, steps: int = 1) -> tf.Tensor:
    """Each element's earlier neighbour, wrapping around."""
    return tf.concat([values[-steps:], values[:-steps]], 0)


def following(values: tf.Tensor, steps: int = 1) -> tf.Tensor:
    return previous(values, -steps)


def latest(flags: tf.Tensor) -> tf.Tensor:
    """For each element, the position of the last flag at or before it. `flags[0]` must be set."""
    return take(positions(flags), tf.cumsum(tf.cast(flags, tf.int32)) - 1)


def leftmost(starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Of ascending spans: the first, the first after its end, and so on."""
    size = tf.size(starts)
    chain, _ = tf.while_loop(  # each round doubles the stride
        lambda chain, _: chain[-1] < size,
        lambda chain, jump: (tf.concat([chain, take(jump, chain)], 0), take(jump, jump)),
        (tf.zeros([1], tf.int32), tf.concat([search(starts, ends), [size]], 0)),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([None])),
    )
    return take(chain, positions(chain < size))


@has_portable_form
def collected(
    step: Callable[..., tuple[tuple[tf.Tensor, ...], tuple[tf.Tensor, ...]]],
    state: tuple[tf.Tensor, ...],
    firsts: tuple[tf.Tensor, ...],
) -> tuple[tf.Tensor, ...]:
    """`firsts`, each with what the steps find. A step gives the next state, and its findings.

    The steps go on until the first of the state's vectors is empty.
    """

    def again(state: tuple[tf.Tensor, ...], lists: list[tf.TensorArray]) -> tuple[object, ...]:
        state, found = step(*state)
        return state, [own.write(own.size(), new) for own, new in zip(lists, found, strict=True)]

    empty = functools.partial(tf.TensorArray, size=1, dynamic_size=True, infer_shape=False)
    _, lists = tf.while_loop(
        lambda state, _: tf.size(state[0]) > 0,
        again,
        (state, [empty(x.dtype, element_shape=[None]).write(0, x) for x in firsts]),
    )
    return tuple(own.concat() for own in lists)


def is_even(values: tf.Tensor) -> tf.Tensor:
    return tf.equal(low_bits(values, 1), 0)


@has_portable_form
def shifted_right(values: tf.Tensor, bits: np.ndarray | int) -> tf.Tensor:
    """Of numbers that are not negative."""
    return tf.bitwise.right_shift(values, bits)


@has_portable_form
def low_bits(values: tf.Tensor, bits: int) -> tf.Tensor:
    """Of numbers that are not negative."""
    return tf.bitwise.bitwise_and(values, (1 << bits) - 1)


def pair_keys(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.cast(first, tf.int64) * (1 << 32) + tf.cast(second, tf.int64)


def when(condition: tf.Tensor, change: Callable[[Value], Value], value: Value) -> Value:
    return tf.cond(condition, lambda: change(value), lambda: value)


@has_portable_form
def unless_ascii(
    values: tf.Tensor, in_full: Callable[[], Value], if_ascii: Callable[[], Value]
) -> Value:
    """`if_ascii` may stand in where all `values` are below 128. Here, other short cuts do that."""
    return in_full()


def string_tensor(texts: list[bytes]) -> tf.Tensor:
    return tf.constant(np.array(texts, object), tf.string)
