"""A Functional model's graph, cut into a string stage for the host and a numeric stage."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import origin_of
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training.token_targets import TokenTargets

_NEED_PADDING = (keras.layers.RNN, keras.layers.Bidirectional)


class Encoded(NamedTuple):
    """What the host stage hands over.

    Not a dict: tf.function hashes those by their keys alone, so each step would search through
    every width seen before.
    """

    values: tuple[Any, ...]
    masks: dict[str, Any]


@dataclasses.dataclass(eq=False)
class _Slot:
    """One value of the graph. A nested model that is called twice has two slots for a tensor."""

    tensor: keras.KerasTensor


@dataclasses.dataclass
class _Step:
    node: Any
    inputs: list[_Slot]
    outputs: list[_Slot]

    @property
    def operation(self) -> Any:
        return self.node.operation

    def run(self, values: dict[_Slot, Any], **options: Any) -> None:
        given = zip(self.node.input_tensors, self.inputs, strict=True)
        args, kwargs = self.node.arguments.fill_in(
            {id(tensor): values[slot] for tensor, slot in given}
        )
        results = keras.tree.flatten(self.operation(*args, **{**options, **kwargs}))
        values.update(zip(self.outputs, results, strict=True))


def _flatten(graph: Any, inputs: list[_Slot], steps: list[_Step]) -> list[_Slot]:
    """Append the graph's steps, opening the nested models that hold a lookup."""
    slots = dict(zip(map(id, graph.inputs), inputs, strict=True))
    for node in internals.nodes_of(graph):
        given = [slots[id(tensor)] for tensor in node.input_tensors]
        inner = internals.graph_of(node.operation)
        if inner and internals.layers_of(inner, VocabLookup) and not node.arguments.kwargs:
            outputs = _flatten(inner, given, steps)
        else:
            outputs = [_Slot(tensor) for tensor in node.outputs]
            steps.append(_Step(node, given, outputs))
        slots.update(zip(map(id, node.outputs), outputs, strict=True))
    return [slots[id(tensor)] for tensor in graph.outputs]


class Stages:
    def __init__(self, model: keras.Model) -> None:
        self._output_structure = model.output
        self._inputs = [_Slot(tensor) for tensor in model.inputs]
        steps: list[_Step] = []
        self._outputs = _flatten(model, self._inputs, steps)
        self._encoders: dict[tuple[bool, bool], Any] = {}
        self._host: list[_Step] = []
        self._numeric: list[_Step] = []
        on_host = list(self._inputs)
        for step in steps:
            if all(slot in on_host for slot in step.inputs) and self._belongs_on_host(step):
                self._host.append(step)
                on_host += step.outputs
            else:
                self._numeric.append(step)
        needed = {slot for step in self._numeric for slot in step.inputs} | set(self._outputs)
        self._handed_over = [slot for slot in on_host if slot in needed]
        self._pads = [step for step in self._host if isinstance(step.operation, MaskedPad)]
        has_one_pad = len(self._pads) == 1
        self.token_targets = TokenTargets(model, self._pads[0].operation) if has_one_pad else None
        for step in steps:
            if isinstance(step.operation, MaskedPad):
                step.operation.protect(model, origin_of(step.inputs[0].tensor))
            elif isinstance(step.operation, _NEED_PADDING) and step.inputs[0].tensor.ragged:
                raise VocabError(
                    f"Layer {step.operation.name!r} needs padded rows. "
                    "Put MaskedPad after VocabLookup."
                )

    @staticmethod
    def _belongs_on_host(step: _Step) -> bool:
        takes_text = any(
            slot.tensor.dtype == "string" or slot.tensor.ragged for slot in step.inputs
        )
        is_batch_major = not getattr(step.operation, "time_major", False)  # replicas split axis 0
        return takes_text and is_batch_major and not getattr(step.operation, "weights", None)

    @property
    def host_layers(self) -> list[keras.Layer]:
        """The layers that XLA never has to compile."""

        def layers(steps: Iterable[_Step]) -> set[keras.Layer]:
            operations = [
                step.operation for step in steps if isinstance(step.operation, keras.Layer)
            ]
            return {
                inner for layer in operations for inner in internals.layers_of(layer, keras.Layer)
            }

        return list(layers(self._host) - layers(self._numeric))

    @property
    def pads_to_longest(self) -> bool:
        return any(step.operation.pad_to == "longest" for step in self._pads)

    @property
    def pads_before(self) -> bool:
        return any(step.operation.padding == "pre" for step in self._pads)

    @property
    def has_token_outputs(self) -> bool:
        return any(
            mask_of(slot.tensor) is not None or None in slot.tensor.shape[1:]
            for slot in self._outputs
        )

    @property
    def ignores_padding(self) -> bool:
        """Whether every step that sees a varying width is sure to mask the padding out."""
        return all(
            mask_of(slot.tensor) is not None
            and getattr(step.operation, "supports_masking", False)
            and not step.operation.activity_regularizer
            for step in self._numeric
            for slot in step.inputs
            if None in slot.tensor.shape[1:]
        )

    def encoder(self, *, training: bool, coarse_widths: bool) -> Any:
        """The host stage as a function of (inputs, *targets), which stays traced between calls."""
        if (training, coarse_widths) not in self._encoders:

            def encode(batch: tuple[Any, ...]) -> tuple[Any, ...]:
                return self._encode(batch, training=training, coarse_widths=coarse_widths)

            self._encoders[training, coarse_widths] = tf.function(encode, autograph=False)
        return self._encoders[training, coarse_widths]

    def _encode(
        self, batch: tuple[Any, ...], *, training: bool, coarse_widths: bool
    ) -> tuple[Any, ...]:
        """Run the host stage, and pad per-token labels and weights like the ids."""
        inputs, targets = batch[0], batch[1:]
        values = dict(zip(self._inputs, keras.tree.flatten(inputs), strict=True))
        for step in self._host:
            options = {"training": training} if internals.takes_training(step.operation) else {}
            step.run(values, **({"coarse_width": coarse_widths} if step in self._pads else options))
        handed = [values[slot] for slot in self._handed_over]
        masks = {
            str(n): mask_of(value) for n, value in enumerate(handed) if mask_of(value) is not None
        }
        if self.token_targets:
            ids, padded = values[self._pads[0].inputs[0]], values[self._pads[0].outputs[0]]
            targets = self.token_targets.aligned(targets, ids, padded, coarse_widths)
        return Encoded(tuple(handed), masks), *targets

    def finish(self, encoded: Encoded) -> Any:
        """Run the numeric stage on what the host stage handed over."""
        values = {}
        for number, (slot, value) in enumerate(zip(self._handed_over, encoded.values, strict=True)):
            values[slot] = internals.with_mask(
                _conformed(value, slot), encoded.masks.get(str(number))
            )
        for step in self._numeric:
            step.run(values)
        outputs = keras.tree.pack_sequence_as(
            self._output_structure, [values[slot] for slot in self._outputs]
        )
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs


def _conformed(value: Any, slot: _Slot) -> Any:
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
    return (
        tf.identity(value)
        if value.dtype == tf.string
        else tf.identity(tf.cast(value, slot.tensor.dtype))
    )
