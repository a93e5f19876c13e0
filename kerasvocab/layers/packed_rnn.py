"""A recurrent layer that computes real steps only."""

from typing import Any, TypeAlias

import keras
import tensorflow as tf

from kerasvocab import packing
from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat import internals
from kerasvocab.layers.base import OurLayer
from kerasvocab.layers.padding import Padding

States: TypeAlias = list[tf.Tensor]


@keras.saving.register_keras_serializable("kerasvocab")
class PackedRNN(OurLayer, keras.layers.RNN):
    """`keras.layers.RNN`, with the batch shrinking as its rows end.

    It takes the same arguments, has the same weights and gives the same results. The input is a
    padded batch with a mask; outside a Functional model, also a ragged or a packed one, for which
    sequences come back in the same form.

    Example:
        >>> layer = PackedRNN(keras.layers.GRUCell(8))
        >>> layer(packing.pack([tf.ones((5, 3)), tf.ones((2, 3))])).shape
        TensorShape([2, 8])
    """

    def __init__(self, cell: keras.Layer | list[keras.Layer], **kwargs: object) -> None:
        if isinstance(cell, keras.layers.RNN):
            raise VocabError(
                "PackedRNN takes a cell, such as keras.layers.GRUCell(64) or layer.cell."
            )
        super().__init__(cell, **kwargs)
        self.supports_jit = False  # every step has another shape

    def __call__(
        self, inputs: internals.AnyTensor | packing.Packed, *args: object, **kwargs: object
    ) -> Any:
        if getattr(inputs, "ragged", False):
            raise VocabError(
                "In a Functional model, put MaskedPad before PackedRNN. It skips the padding."
            )
        if not isinstance(inputs, packing.Packed | tf.RaggedTensor):
            return super().__call__(inputs, *args, **kwargs)
        is_packed = isinstance(inputs, packing.Packed)
        rows = as_rows(packing.unpack(inputs) if is_packed else inputs)
        dense, mask = Padding().pad(rows)
        results = super().__call__(internals.with_mask(dense, mask), *args, **kwargs)
        if not self.return_sequences:
            return results
        outputs, *states = results if self.return_state else [results]
        outputs = tf.ragged.boolean_mask(outputs, mask[:, ::-1] if self.go_backwards else mask)
        outputs = packing.pack(outputs) if is_packed else outputs
        return (outputs, *states) if self.return_state else outputs

    def inner_loop(
        self,
        sequences: tf.Tensor,
        initial_state: States,
        mask: tf.Tensor | None,
        training: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor, States]:
        """Keras's hook for the loop: the last output, all outputs, and the states."""
        inputs = sequences
        mask = keras.tree.flatten(mask)[0]
        mask = tf.ones(tf.shape(inputs)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        if self.go_backwards:
            inputs, mask = tf.reverse(inputs, [1]), tf.reverse(mask, [1])
        packed = packing.pack(internals.with_mask(tf.identity(inputs), mask))
        states = keras.tree.map_structure(
            lambda s: tf.gather(s, packed.sorted_indices), initial_state
        )
        (last, states), outputs = self._run(packed, states, training)
        last, states = keras.tree.map_structure(
            lambda s: tf.gather(s, packed.unsorted_indices), (last, states)
        )
        if self.zero_output_for_mask:
            last = tf.where(mask[:, -1:], last, tf.zeros_like(last))
        return (
            last,
            self._spread(outputs, packed, mask) if self.return_sequences else last[:, None],
            states,
        )

    def _run(
        self, packed: packing.Packed, states: States, training: bool
    ) -> tuple[tuple[tf.Tensor, States], tf.Tensor | None]:
        """Each row's last output and states, and all outputs in packed order."""
        step_count, row_count = tf.size(packed.batch_sizes), tf.size(packed.sorted_indices)
        units = getattr(self.cell, "output_size", None) or self.state_size[0]
        dtype = self.cell.compute_dtype
        step_shape = [None, *packed.data.shape[1:]]
        steps = tf.TensorArray(
            packed.data.dtype, step_count, infer_shape=False, element_shape=step_shape
        )
        steps = steps.split(packed.data, tf.cast(packed.batch_sizes, tf.int64))
        options = {"training": training} if internals.takes_training(self.cell) else {}

        def advance(
            step: tf.Tensor, carried: list[tf.Tensor], outputs: tf.TensorArray
        ) -> tuple[tf.Tensor, States, tf.TensorArray]:
            size = packed.batch_sizes[step]
            running, ended = zip(*(tf.split(value, [size, -1]) for value in carried), strict=True)
            with internals.dropout_rows(self.cell, size):
                current = keras.tree.pack_sequence_as(states, running[1:])
                output, current = self.cell(steps.read(step), current, **options)
            updated = zip([output, *keras.tree.flatten(current)], ended, strict=True)
            carried = [
                tf.ensure_shape(tf.concat(pair, 0), old.shape)
                for pair, old in zip(updated, carried, strict=True)
            ]
            return (
                step + 1,
                carried,
                outputs.write(step, output) if self.return_sequences else outputs,
            )

        carried = [tf.zeros([row_count, units], dtype), *keras.tree.flatten(states)]
        outputs = tf.TensorArray(
            dtype, step_count + 1, infer_shape=False, element_shape=[None, units]
        )
        outputs = outputs.write(
            step_count, tf.zeros([1, units], dtype)
        )  # shown where there is no step
        _, (last, *finals), outputs = tf.while_loop(
            lambda step, *_: step < step_count, advance, (0, carried, outputs)
        )
        return (
            last,
            keras.tree.pack_sequence_as(states, finals),
        ), outputs.concat() if self.return_sequences else None

    def _spread(self, outputs: tf.Tensor, packed: packing.Packed, mask: tf.Tensor) -> tf.Tensor:
        """As Keras does, a masked step repeats the output before it, or is zero."""
        steps = tf.cumsum(tf.cast(mask, tf.int32), axis=1) - 1
        step_starts = arrays.splits_of(packed.batch_sizes)
        places = tf.gather(step_starts, tf.maximum(steps, 0)) + packed.unsorted_indices[:, None]
        shown = mask if self.zero_output_for_mask else steps >= 0
        return tf.gather(outputs, tf.where(shown, places, step_starts[-1]))
