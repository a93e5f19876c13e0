"""A GRU's or an LSTM's steps as a plain loop, which both converters take."""

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.keras_compat import quick_loops
from kerasvocab.keras_compat.quick_loops import Tensors

Histories = tuple[Tensors, tf.Tensor, tf.Tensor]


def in_a_loop(
    layer: keras.layers.RNN,
    flat: tf.Tensor,
    places: tf.Tensor,
    lengths: tf.Tensor,
    states: Tensors,
    weights: Tensors,
) -> Histories:
    """A `quick_loops.Recurrence`, in which every row takes every step."""
    bias, step = quick_loops.bias_and_step(layer.cell, weights)
    rows, units, count = lengths.shape[0], layer.cell.units, tf.shape(places)[0]
    projected = tf.gather(flat, tf.reshape(places, [-1])) @ weights[0] + bias
    projected = tf.reshape(projected, [count, rows or tf.size(lengths), weights[0].shape[1]])
    states = [arrays.shaped(state, [rows, units]) for state in states]
    # One row ends with the loop, so its last states need no record.
    recorded = len(states) if rows != 1 else int(layer.return_sequences)
    records = [
        tf.TensorArray(tf.float32, count, element_shape=[rows, units]) for _ in range(recorded)
    ]

    def advance(
        time: tf.Tensor, states: Tensors, records: list[tf.TensorArray]
    ) -> tuple[object, ...]:
        states = step(tf.gather(projected, time), *states)
        return time + 1, states, [a.write(time, s) for a, s in zip(records, states, strict=False)]

    _, states, records = tf.while_loop(lambda time, *_: time < count, advance, (0, states, records))
    return histories([record.stack() for record in records], states, count)


def histories(recorded: Tensors, last: Tensors, count: tf.Tensor) -> Histories:
    """A state without a record is given as if it had had its last value at every step."""
    rows, units = tf.shape(last[0])[0], last[0].shape[1]
    each = [*recorded, *(tf.tile(state, [count, 1]) for state in last[len(recorded) :])]
    return [tf.reshape(part, [-1, units]) for part in each], tf.range(count) * rows, tf.range(rows)
