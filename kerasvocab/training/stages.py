"""A Functional model's graph, cut into a string stage for the host and a numeric stage."""

from collections.abc import Iterable
from typing import NamedTuple

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Batch, Nested
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.graphs import FlatGraph, Slot, Step, Values, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of, with_mask
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training import token_targets
from kerasvocab.training.outputs import Output, Outputs

_NEED_PADDING = (keras.layers.RNN, keras.layers.Bidirectional)


class Encoded(NamedTuple):
    """What the host stage hands over.

    Not a dict: tf.function hashes those by their keys alone, so each step would search through
    every width seen before.
    """

    values: tuple[Batch, ...]
    masks: dict[str, tf.Tensor]


class Stages:
    def __init__(self, model: keras.Model) -> None:
        self._output_structure = model.output
        graph = FlatGraph(model, lambda inner: layers_of(inner, (VocabLookup, MaskedPad)))
        self._inputs, self.outputs = graph.inputs, Outputs(model, graph)
        self._host: list[Step] = []
        self._numeric: list[Step] = []
        on_host = list(self._inputs)
        for step in graph.steps:
            if all(slot in on_host for slot in step.inputs) and self._belongs_on_host(step):
                self._host.append(step)
                on_host += step.outputs
            else:
                self._numeric.append(step)
            if isinstance(step.operation, _NEED_PADDING) and step.inputs[0].tensor.ragged:
                raise VocabError(
                    f"Layer {step.operation.name!r} needs padded rows. "
                    "Put MaskedPad after VocabLookup."
                )
        needed = {slot for step in self._numeric for slot in step.inputs} | set(graph.outputs)
        self._handed_over = [slot for slot in on_host if slot in needed]

    @staticmethod
    def _belongs_on_host(step: Step) -> bool:
        takes_text = any(
            slot.tensor.dtype == "string" or slot.tensor.ragged for slot in step.inputs
        )
        pads = layers_of(step.operation, MaskedPad)
        is_batch_major = not any(pad.time_major for pad in pads)  # replicas split axis 0
        has_weights = isinstance(step.operation, keras.Layer) and step.operation.weights
        return takes_text and is_batch_major and not has_weights

    @property
    def host_layers(self) -> list[keras.Layer]:
        """The layers that XLA never has to compile."""

        def layers(steps: Iterable[Step]) -> set[keras.Layer]:
            return {inner for step in steps for inner in layers_of(step.operation, keras.Layer)}

        return list(layers(self._host) - layers(self._numeric))

    def takes_token_labels(self, output: Output) -> bool:
        return output.padded_by in self._host

    def encode(
        self,
        batch: tuple[Nested, ...],
        first_row: tf.Tensor,
        *,
        training: bool,
        coarse_widths: bool,
    ) -> tuple[Nested, ...]:
        """Run the host stage on (inputs, *targets), and pad per-token targets like the ids."""
        inputs, *targets = batch
        values = dict(zip(self._inputs, keras.tree.flatten(inputs), strict=True))
        for step in self._host:
            if isinstance(step.operation, MaskedPad):
                step.run(values, coarse_width=coarse_widths)
            elif internals.takes_training(step.operation):
                step.run(values, training=training)
            else:
                step.run(values)
        handed = [values[slot] for slot in self._handed_over]
        masks = {
            str(n): mask_of(value) for n, value in enumerate(handed) if mask_of(value) is not None
        }

        def align(target: Batch, output: Output, are_labels: bool) -> Batch:
            step = output.padded_by
            if step is None or step not in self._host:
                if isinstance(target, tf.RaggedTensor) and not output.slot.tensor.ragged:
                    raise VocabError(
                        f"The rows of labels differ in length, but output {output.name!r} has no "
                        "step for each token of a MaskedPad that follows a VocabLookup."
                    )
                return target
            mask = mask_of(values[step.outputs[0]])
            if not are_labels and token_targets.is_per_text(target):
                return tf.reshape(target, [-1, 1]) * tf.ones_like(mask, target.dtype)
            if not token_targets.has_rows(target, output):
                return target
            masks[f"output {output.name}"] = mask
            tokens = token_targets.Tokens(
                step.operation,
                values[step.inputs[0]],
                coarse_widths,
                first_row,
                _texts(step, values),
            )
            return tokens.aligned(target, output, are_labels=are_labels)

        aligned = [
            self.outputs.map(lambda t, output, n=number: align(t, output, n == 0), target)  # type: ignore[misc]
            for number, target in enumerate(targets)
        ]
        return Encoded(tuple(handed), masks), *aligned

    def finish(self, encoded: Encoded) -> Nested:
        """Run the numeric stage on what the host stage handed over."""
        values = {}
        for number, (slot, value) in enumerate(zip(self._handed_over, encoded.values, strict=True)):
            values[slot] = with_mask(_conformed(value, slot), encoded.masks.get(str(number)))
        for step in self._numeric:
            step.run(values)
        flat = [values[output.slot] for output in self.outputs]
        for output, value in zip(self.outputs, flat, strict=True):
            if mask_of(value) is None:  # the loss still has to leave the padding out
                with_mask(value, encoded.masks.get(f"output {output.name}"))
        outputs = keras.tree.pack_sequence_as(self._output_structure, flat)
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs


def _texts(pad: Step, values: Values) -> tf.Tensor | None:
    strings = (slot for slot in upstream(pad.inputs[0]) if slot.tensor.dtype == "string")
    return next((tf.reshape(values[slot], [-1]) for slot in strings), None)


def _conformed(value: Batch, slot: Slot) -> Batch:
    """The dtype and rank that the graph declares, as a Functional model would make them."""
    if isinstance(value, tf.RaggedTensor):
        return value
    shape = slot.tensor.shape
    if value.shape.rank == len(shape) - 1 and shape[-1] == 1:
        value = value[..., None]
    elif value.shape.rank == len(shape) + 1 and value.shape[-1] == 1:
        value = value[..., 0]
    if not value.shape[1:].is_compatible_with(shape[1:]):
        raise VocabError(f"Input {slot.tensor.name!r} must have shape {shape}, not {value.shape}.")
    return tf.identity(value if value.dtype == tf.string else tf.cast(value, slot.tensor.dtype))
