"""GRU and LSTM at inference on a CPU, where the number of ops in a step decides the time.

Each row's real steps are moved to the front, so the loop needs no mask, on whichever side the
padding was. A row leaves the loop when it ends.
"""

from collections.abc import Callable
from typing import TypeAlias

import keras
import tensorflow as tf

Tensors: TypeAlias = list[tf.Tensor]
Mask: TypeAlias = tf.Tensor | None
Results: TypeAlias = tuple[tf.Tensor, tf.Tensor, Tensors]  # the last output, all, and the states
Recurrence: TypeAlias = Callable[..., tuple[Tensors, tf.Tensor, tf.Tensor]]  # like `_histories`

FUSED_ROWS = 16  # BlockLSTM wins up to about this many rows


def suits(layer: keras.layers.RNN) -> bool:
    """A subclass does, unless it brings its own loop or cell."""
    gru, lstm = keras.layers.GRU.inner_loop, keras.layers.LSTM.inner_loop
    stock = [(gru, keras.layers.GRUCell), (lstm, keras.layers.LSTMCell)]
    is_stock = (type(layer).inner_loop, type(layer.cell)) in stock
    return is_stock and layer.compute_dtype == layer.variable_dtype == "float32"


def has_usual_gates(cell: keras.Layer) -> bool:
    usual = (keras.activations.tanh, keras.activations.sigmoid)
    return (cell.activation, cell.recurrent_activation) == usual and cell.use_bias


def run(
    layer: keras.layers.RNN,
    sequences: tf.Tensor,
    states: Tensors,
    mask: Mask,
    weights: Tensors,
    recur: Recurrence | None = None,
) -> Results:
    """What the layer's `inner_loop` returns. `weights` are those of its cell."""
    mask = tf.ones(tf.shape(sequences)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
    if layer.go_backwards:
        sequences, mask = tf.reverse(sequences, [1]), tf.reverse(mask, [1])
    taken = tf.cumsum(tf.cast(mask, tf.int32), axis=1)  # real steps so far
    lengths = taken[:, -1]
    times = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    real = tf.pad(tf.cast(tf.reshape(tf.where(tf.reshape(mask, [-1])), [-1]), tf.int32), [[0, 1]])
    among_real = times[:, None] + tf.cumsum(lengths, exclusive=True)
    places = tf.gather(real, tf.minimum(among_real, tf.size(real) - 1))
    flat = tf.reshape(sequences, [-1, sequences.shape[-1]])
    histories, firsts, ranks = (recur or _histories)(layer, flat, places, lengths, states, weights)

    def after(history: tf.Tensor, counts: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
        return tf.gather(history, tf.gather(firsts, tf.maximum(counts - 1, 0)) + ranks)

    has_run = lengths[:, None] > 0
    final = [
        tf.where(has_run, after(history, lengths, ranks), first)
        for history, first in zip(histories, states, strict=True)
    ]
    is_shown = mask if layer.zero_output_for_mask else taken > 0
    last = outputs = tf.where(is_shown[:, -1:], final[0], 0.0)
    if layer.return_sequences:
        outputs = tf.where(is_shown[..., None], after(histories[0], taken, ranks[:, None]), 0.0)
        outputs.set_shape([*sequences.shape[:2], layer.cell.units])
        return last, outputs, final
    return last, outputs[:, None], final


def _histories(
    layer: keras.layers.RNN,
    flat: tf.Tensor,
    places: tf.Tensor,
    lengths: tf.Tensor,
    states: Tensors,
    weights: Tensors,
) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
    """Each state after each step. Row `r` has its step `t` at `firsts[t] + ranks[r]`.

    `places[t, r]` says where that step's input is in `flat`.
    """
    cell, (kernel, recurrent) = layer.cell, weights[:2]
    times, rows = tf.range(tf.shape(places)[0]), tf.range(tf.size(lengths))
    bias, step = bias_and_step(cell, weights)

    def looped() -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        falling, order = tf.math.top_k(tf.maximum(lengths, 1), tf.size(lengths))
        is_running = times[:, None] < falling
        steps = tf.gather(
            flat, tf.gather_nd(tf.gather(places, order, axis=1), tf.where(is_running))
        )
        sizes = tf.reduce_sum(tf.cast(is_running, tf.int32), 1)
        ordered = [tf.gather(state, order) for state in states]
        histories = _loop(step, tf.nn.bias_add(steps @ kernel, bias), sizes, ordered)
        return histories, tf.cumsum(sizes, exclusive=True), tf.math.invert_permutation(order)

    def fused() -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        found = _fused_lstm(tf.gather(flat, places), states, kernel, recurrent, bias)
        return [tf.reshape(part, [-1, cell.units]) for part in found], times * tf.size(rows), rows

    if not (isinstance(cell, keras.layers.LSTMCell) and has_usual_gates(cell)):
        return looped()
    return tf.cond(tf.size(rows) <= FUSED_ROWS, fused, looped)


def bias_and_step(cell: keras.Layer, weights: Tensors) -> tuple[tf.Tensor, Callable[..., Tensors]]:
    """`step(inputs @ kernel + bias, *states)` gives the next states."""
    kernel, recurrent = weights[:2]
    bias = weights[2] if cell.use_bias else tf.zeros_like(kernel[0])
    bias, inner_bias = tf.unstack(bias) if bias.shape.rank == 2 else (bias, tf.zeros_like(bias))
    if isinstance(cell, keras.layers.LSTMCell):
        return bias, _lstm_step(cell, recurrent)
    return bias, _gru_step(cell, recurrent, inner_bias)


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
        (both, new), inner = (
            tf.split(part, [2 * cell.units, cell.units], 1)
            for part in (given, tf.nn.bias_add(hidden @ recurrent, bias))
        )
        if gate is keras.activations.sigmoid:  # one op less, where a gate takes each unit alone
            update, reset = tf.split(gate(both + inner[0]), 2, 1)
        else:
            update, reset = map(gate, tf.split(both + inner[0], 2, 1))
        new += reset * inner[1] if cell.reset_after else (reset * hidden) @ for_new
        new = cell.activation(new)
        return [new + update * (hidden - new)]

    return step


def _loop(
    step: Callable[..., Tensors], projected: tf.Tensor, sizes: tf.Tensor, states: Tensors
) -> Tensors:
    """`sizes` says how many of the rows, which come longest first, take each step."""
    count, shape = tf.size(sizes), tf.TensorShape([None, states[0].shape[-1]])
    extents = tf.pad(sizes[:, None], [[0, 0], [0, 1]], constant_values=-1)

    def array(width: int) -> tf.TensorArray:
        return tf.TensorArray(tf.float32, count, element_shape=[None, width], infer_shape=False)

    inputs = array(projected.shape[-1]).split(projected, sizes)

    def advance(time: tf.Tensor, states: Tensors, kept: list[tf.TensorArray]) -> tuple[object, ...]:
        extent = tf.raw_ops.GatherV2(params=extents, indices=time, axis=0)
        states = step(inputs.read(time), *(tf.slice(state, [0, 0], extent) for state in states))
        for state in states:
            state.set_shape(shape)
        return time + 1, states, [a.write(time, s) for a, s in zip(kept, states, strict=True)]

    _, _, kept = tf.while_loop(
        lambda time, *_: time < count,
        advance,
        (0, states, [array(shape[1]) for _ in states]),
        shape_invariants=(tf.TensorShape([]), [shape] * len(states), [None] * len(states)),
        parallel_iterations=1,
    )
    return [history.concat() for history in kept]
