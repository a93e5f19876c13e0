"""Sequences of unequal length, in the forms in which users hold them."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows

# Rows of numbers or of vectors, in a list or any other Python container.
Sequences: TypeAlias = Iterable[Iterable[object]]


def is_listed(sequences: object) -> bool:
    """Whether these are rows in a Python container, as opposed to one tensor or numeric array."""
    if tf.is_tensor(sequences) or isinstance(sequences, keras.KerasTensor):
        return False
    dtype = getattr(sequences, "dtype", None)
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind != "O"
    return isinstance(sequences, Iterable) and not is_numeric


def as_list(values: Iterable[object]) -> list[Any]:
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def as_ragged(given: Sequences) -> tf.RaggedTensor:
    """One ragged tensor from a list of sequences: lists, arrays or tensors."""
    sequences = as_list(given)
    others = [row for row in sequences if type(row) is not list]
    if not all(tf.is_tensor(row) or np.ndim(row) for row in others):
        raise VocabError("Expected a list of sequences, such as [[1, 2], [3]].")
    if any(map(tf.is_tensor, others)):
        like = next(row for row in sequences if tf.is_tensor(row))
        rows = [tf.convert_to_tensor(row, like.dtype) for row in sequences]
        lengths = tf.stack([tf.shape(row)[0] for row in rows])
        values = tf.concat([row for row in rows if row.shape[0] != 0] or [like], 0)
    else:
        lengths = tf.constant([len(row) for row in sequences], tf.int32)
        steps = list(itertools.chain.from_iterable(sequences))
        values = tf.convert_to_tensor(steps) if steps else tf.zeros([0], tf.int32)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def as_rows(sequences: tf.Tensor | tf.RaggedTensor, mask: tf.Tensor | None = None) -> Rows:
    """The real steps of a ragged batch, or of a dense one with an optional mask."""
    if isinstance(sequences, tf.RaggedTensor):
        values = sequences.values
        if isinstance(values, tf.RaggedTensor):  # tf.ragged.constant makes vectors ragged too
            values = values.to_tensor()
        return Rows(values, tf.cast(sequences.row_splits, tf.int32))
    shape = tf.shape(sequences)
    values = tf.reshape(sequences, tf.concat([[shape[0] * shape[1]], shape[2:]], 0))
    values = arrays.shaped(values, [None, *sequences.shape[2:]])
    rows = Rows(values, tf.range(shape[0] + 1) * shape[1])
    return rows if mask is None else arrays.keep(rows, tf.reshape(mask, [-1]))


def swap_time_and_batch(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, *range(2, values.shape.rank)])
