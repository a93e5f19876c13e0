"""GRU and LSTM at inference on a CPU, where the number of ops in a step decides the time.

Each row's real steps are moved to the front, so the loop needs no mask and ends with the longest
row, on whichever side the padding was.
"""

from collections.abc import Callable
from typing import TypeAlias

import keras
import tensorflow as tf

Tensors: TypeAlias = list[tf.Tensor]
Mask: TypeAlias = tf.Tensor | None
Results: TypeAlias = tuple[tf.Tensor, tf.Tensor, Tensors]  # the last output, all, and the states

FUSED_ROWS = 16  # BlockLSTM wins up to about this many rows


def suits(layer: keras.layers.RNN) -> bool:
    is_stock = type(layer) in (keras.layers.GRU, keras.layers.LSTM)
    return is_stock and layer.compute_dtype == layer.variable_dtype == "float32"


def has_usual_gates(cell: keras.Layer) -> bool:
    usual = (keras.activations.tanh, keras.activations.sigmoid)
    return (cell.activation, cell.recurrent_activation) == usual and cell.use_bias


def run(
    layer: keras.layers.RNN, sequences: tf.Tensor, states: Tensors, mask: Mask, weights: Tensors
) -> Results:
    """What the layer's `inner_loop` returns. `weights` are those of its cell."""
    mask = tf.ones(tf.shape(sequences)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
    if layer.go_backwards:
        sequences, mask = tf.reverse(sequences, [1]), tf.reverse(mask, [1])
    taken = tf.cumsum(tf.cast(mask, tf.int32), axis=1)  # real steps so far
    lengths, places = taken[:, -1], tf.range(tf.shape(mask)[0])
    wanted = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    real = tf.searchsorted(taken, wanted[None] + tf.ones_like(lengths)[:, None])
    width = tf.shape(mask)[1]
    rows = tf.transpose(tf.minimum(real, width - 1)) + places * width
    steps = tf.gather(tf.reshape(sequences, [-1, sequences.shape[-1]]), rows)
    histories = _histories(layer.cell, steps, states, weights)

    def after(history: tf.Tensor, counts: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(history, [-1, layer.cell.units])
        return tf.gather(flat, tf.maximum(counts - 1, 0) * tf.size(lengths) + places)

    has_run = lengths[:, None] > 0
    final = [
        tf.where(has_run, after(history, lengths, places), first)
        for history, first in zip(histories, states, strict=True)
    ]
    is_shown = mask if layer.zero_output_for_mask else taken > 0
    last = outputs = tf.where(is_shown[:, -1:], final[0], 0.0)
    if layer.return_sequences:
        outputs = tf.where(is_shown[..., None], after(histories[0], taken, places[:, None]), 0.0)
        return last, tf.ensure_shape(outputs, [*sequences.shape[:2], layer.cell.units]), final
    return last, outputs[:, None], final


def _histories(cell: keras.Layer, steps: tf.Tensor, states: Tensors, weights: Tensors) -> Tensors:
    """Each state after each of the steps, which come first in the shape."""
    kernel, recurrent = weights[:2]
    bias = weights[2] if cell.use_bias else tf.zeros_like(kernel[0])
    if isinstance(cell, keras.layers.GRUCell):
        before, within = tf.unstack(bias) if bias.shape.rank == 2 else (bias, tf.zeros_like(bias))
        return _loop(_gru_step(cell, recurrent, within), _projected(steps, kernel, before), states)

    def looped() -> Tensors:
        return _loop(_lstm_step(cell, recurrent), _projected(steps, kernel, bias), states)

    if not has_usual_gates(cell):
        return looped()
    is_few = tf.shape(steps)[1] <= FUSED_ROWS
    return tf.cond(is_few, lambda: _fused_lstm(steps, states, kernel, recurrent, bias), looped)


def _projected(steps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    flat = tf.nn.bias_add(tf.reshape(steps, [-1, kernel.shape[0]]) @ kernel, bias)
    return tf.reshape(flat, [tf.shape(steps)[0], tf.shape(steps)[1], kernel.shape[1]])


def _fused_lstm(
    steps: tf.Tensor, states: Tensors, kernel: tf.Tensor, recurrent: tf.Tensor, bias: tf.Tensor
) -> Tensors:
    def reordered(gates: tf.Tensor) -> tf.Tensor:
        entry, forget, new, output = tf.split(gates, 4, -1)
        return tf.concat([entry, new, forget, output], -1)

    no_peephole = tf.zeros(recurrent.shape[:1])
    found = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.shape(steps, tf.int64)[0],
        x=steps,
        h_prev=states[0],
        cs_prev=states[1],
        w=reordered(tf.concat([kernel, recurrent], 0)),
        b=reordered(bias),
        **dict.fromkeys(("wci", "wcf", "wco"), no_peephole),
        forget_bias=0.0,
        cell_clip=-1.0,
    )
    return [found.h, found.cs]


def _lstm_step(cell: keras.Layer, recurrent: tf.Tensor) -> Callable[..., Tensors]:
    gate = cell.recurrent_activation

    def step(given: tf.Tensor, hidden: tf.Tensor, memory: tf.Tensor) -> Tensors:
        entry, forget, new, output = tf.split(given + hidden @ recurrent, 4, 1)
        memory = gate(forget) * memory + gate(entry) * cell.activation(new)
        return [gate(output) * cell.activation(memory), memory]

    return step


def _gru_step(cell: keras.Layer, recurrent: tf.Tensor, bias: tf.Tensor) -> Callable[..., Tensors]:
    gate, for_new = cell.recurrent_activation, recurrent[:, 2 * cell.units :]

    def step(given: tf.Tensor, hidden: tf.Tensor) -> Tensors:
        update, reset, new = tf.split(given, 3, 1)
        inner = tf.split(tf.nn.bias_add(hidden @ recurrent, bias), 3, 1)
        reset = gate(reset + inner[1])
        new += reset * inner[2] if cell.reset_after else (reset * hidden) @ for_new
        new = cell.activation(new)
        return [new + gate(update + inner[0]) * (hidden - new)]

    return step


def _loop(step: Callable[..., Tensors], projected: tf.Tensor, states: Tensors) -> Tensors:
    count, shape = tf.shape(projected)[0], tf.TensorShape([None, states[0].shape[-1]])

    def advance(time: tf.Tensor, states: Tensors, kept: list[tf.TensorArray]) -> tuple[object, ...]:
        states = step(tf.raw_ops.GatherV2(params=projected, indices=time, axis=0), *states)
        return time + 1, states, [a.write(time, s) for a, s in zip(kept, states, strict=True)]

    empty = [tf.TensorArray(tf.float32, count, element_shape=shape) for _ in states]
    _, _, kept = tf.while_loop(
        lambda time, *_: time < count,
        advance,
        (0, states, empty),
        shape_invariants=(tf.TensorShape([]), [shape] * len(states), [None] * len(states)),
        parallel_iterations=1,
    )
    return [array.stack() for array in kept]
