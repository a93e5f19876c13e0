"""Sequences stored step by step without padding, in the layout of PyTorch's PackedSequence."""

from collections.abc import Iterable
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs.sequences import (
    Sequences,
    as_ragged,
    as_rows,
    is_listed,
    swap_time_and_batch,
)
from kerasvocab.keras_compat import internals


class Packed(NamedTuple):
    """Step 0 of every row, then step 1 of every row that has one, and so on, longest row first."""

    data: tf.Tensor
    batch_sizes: tf.Tensor  # how many rows have each step
    sorted_indices: tf.Tensor  # the rows, longest first
    unsorted_indices: tf.Tensor  # each row's place in that order


def _count_above(descending: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
    """For 0, 1... below `limit`, how many values exceed it. Lengths to batch sizes, and back."""
    return arrays.search(-descending, -tf.range(limit))


def pack(
    sequences: Sequences | tf.Tensor | tf.RaggedTensor,
    lengths: Iterable[int] | None = None,
    *,
    time_major: bool = False,
) -> Packed:
    """Pack ids or feature vectors. Differentiable, and usable in a graph.

    Args:
        sequences: A list of sequences in any order, a ragged tensor, or a padded batch.
        lengths: For a batch padded at the end, each row's length. By default, its Keras mask tells.
        time_major: The padded batch has shape (steps, N, ...).

    Example:
        >>> packed = pack([[10, 20, 30], [11], [12, 22]])
        >>> packed.data.numpy().tolist(), packed.batch_sizes.numpy().tolist()
        ([10, 12, 11, 20, 22, 30], [3, 2, 1])
    """
    mask = internals.mask_of(sequences)
    if is_listed(sequences) and lengths is None and not time_major:
        sequences = as_ragged(sequences)
    if isinstance(sequences, tf.RaggedTensor):
        if lengths is not None or time_major:
            raise VocabError("lengths and time_major are for a padded batch, not a ragged one.")
    else:
        sequences = tf.convert_to_tensor(sequences)
        if time_major:
            sequences, mask = (
                swap_time_and_batch(sequences),
                mask if mask is None else tf.transpose(mask),
            )
        if lengths is not None:
            mask = _mask_from(tf.cast(lengths, tf.int32), tf.shape(sequences))
    values, splits = as_rows(sequences, mask)
    row_lengths = arrays.lengths_of(splits)
    descending, order = tf.math.top_k(row_lengths, tf.size(row_lengths))
    batch_sizes = _count_above(descending, tf.maximum(tf.reduce_max(row_lengths), 0))
    step_starts = arrays.splits_of(batch_sizes)
    steps = arrays.row_numbers(step_starts)
    rows = tf.gather(order, tf.range(tf.size(steps)) - tf.gather(step_starts, steps))
    data = arrays.take(values, tf.gather(splits, rows) + steps)
    return Packed(data, batch_sizes, order, tf.math.invert_permutation(order))


def _mask_from(lengths: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    fits = tf.equal(tf.size(lengths), shape[0]) & tf.reduce_all(
        (lengths >= 0) & (lengths <= shape[1])
    )
    message = "lengths must hold one length a row, from 0 up to the padded width."
    if tf.executing_eagerly() and not fits:
        raise VocabError(message)
    with tf.control_dependencies([tf.Assert(fits, [message])]):
        return tf.sequence_mask(lengths, shape[1])


def unpack(packed: Packed) -> tf.RaggedTensor:
    """The rows in their first order. `MaskedPad` makes them dense, time-major if you like.

    Example:
        >>> unpack(pack([[11], [10, 20]])).to_list()
        [[11], [10, 20]]
    """
    ranks = packed.unsorted_indices
    splits = arrays.splits_of(tf.gather(_count_above(packed.batch_sizes, tf.size(ranks)), ranks))
    rows = arrays.row_numbers(splits)
    steps = tf.range(tf.size(rows)) - tf.gather(splits, rows)
    places = tf.gather(arrays.splits_of(packed.batch_sizes), steps) + tf.gather(ranks, rows)
    return tf.RaggedTensor.from_row_splits(tf.gather(packed.data, places), splits, validate=False)
