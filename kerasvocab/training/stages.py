"""A Functional model's graph, cut into a string stage for the host and a numeric stage."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import require
from kerasvocab.inputs import texts
from kerasvocab.inputs.columns import Batch, Nested
from kerasvocab.keras_compat import mask_mends
from kerasvocab.keras_compat.graphs import FlatGraph, Slot, Step, Values
from kerasvocab.keras_compat.internals import is_distributed, layers_of, mask_of, with_mask
from kerasvocab.layers import hints, whole_model
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training import token_targets
from kerasvocab.training.outputs import Output, Outputs
from kerasvocab.training.token_targets import Aligned, Tokens
from kerasvocab.vocab import Vocab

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
        self._model = model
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

    def _belongs_on_host(self, step: Step) -> bool:
        if is_distributed(self._model) and layers_of(step.operation, BagOfTokens):
            return False  # a sparse batch cannot be shared out among replicas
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

    @property
    def is_tagger(self) -> bool:
        return any(map(self.takes_token_labels, self.outputs))

    def takes_token_labels(self, output: Output) -> bool:
        return output.padded_by in self._host

    def loss_of(self, output: Output) -> object:
        """What `compile` was given for this output."""
        loss = self._model.loss if self._model.compiled else None
        if isinstance(loss, Mapping):
            return loss.get(output.name)
        return loss[self.outputs.index(output)] if isinstance(loss, list | tuple) else loss

    def _run_host(
        self,
        inputs: Nested,
        first_row: tf.Tensor,
        *,
        training: bool,
        coarse_widths: bool,
        needs: Literal["ids", "places", "all"],
    ) -> "Run":
        values = dict(zip(self._inputs, keras.tree.flatten(inputs), strict=True))
        first_ids: dict[Slot, tf.RaggedTensor] = {}
        for slot in self._inputs:
            is_words = isinstance(values[slot], tf.RaggedTensor) and not slot.tensor.ragged
            takers = [step for step in self._host + self._numeric if slot in step.inputs]
            if is_words and not all(isinstance(step.operation, VocabLookup) for step in takers):
                raise VocabError("Lists of words can only go straight into a VocabLookup.")
        tagged = [output.padded_by.inputs[0] for output in self.outputs if output.padded_by]
        known = whole_model.hints_for(self._model)
        if tagged and needs == "all":  # labels are matched with all of a text's tokens
            known = dataclasses.replace(known, limits={})
        texts_of: dict[Step, Batch] = {}
        for step in self._host:
            operation, given = step.operation, values[step.inputs[0]]
            is_tagged = isinstance(operation, VocabLookup) and (ids := step.outputs[0]) in tagged
            texts_of[step] = given
            if is_tagged and isinstance(given, tf.RaggedTensor):
                values[ids], first_ids[ids] = operation.encode_words(given)
            elif is_tagged and needs == "places" and operation.vocab.has_offsets:
                # Ids and offsets have to come from one and the same part of each text.
                limit = known.limits.get(operation)
                texts_of[step] = operation.vocab.encoder.beginnings(texts.as_column(given), limit)
                with hints.applied(hints.Hints()):
                    values[ids] = operation(texts_of[step])
            elif isinstance(operation, MaskedPad):
                step.run(values, coarse_width=coarse_widths)
            else:
                with hints.applied(known):
                    step.run(values, **step.training_option(training))
        tokens = {}
        for step in self._host:
            if isinstance(step.operation, MaskedPad):
                ids, source = step.inputs[0], step.inputs[0].source
                lookup = source if source and isinstance(source.operation, VocabLookup) else None
                tokens[step] = Tokens(
                    step.operation,
                    values[ids],
                    mask_of(values[step.outputs[0]]),
                    coarse_widths,
                    first_row,
                    lookup.operation if lookup else None,
                    texts_of[lookup] if lookup else None,
                    first_ids.get(ids),
                )
        return Run(values, tokens)

    def encode(
        self,
        batch: tuple[Nested, ...],
        first_row: tf.Tensor,
        *,
        training: bool,
        coarse_widths: bool,
    ) -> tuple[Nested, ...]:
        """Run the host stage on (inputs, *targets), and fit the targets to the outputs."""
        inputs, *targets = batch
        run = self._run_host(
            inputs,
            first_row,
            training=training,
            coarse_widths=coarse_widths,
            needs="all" if targets else "ids",
        )
        handed = [run.values[slot] for slot in self._handed_over]
        masks = {str(number): mask_of(value) for number, value in enumerate(handed)}

        def labels(target: Batch, output: Output) -> Batch:
            found = _aligned(target, output, run.tokens_of(output), are_labels=True)
            masks[f"loss {output.name}"] = found.loss_mask
            masks[f"metrics {output.name}"] = found.metric_mask
            if output.head:
                return output.head.for_loss(found.targets, self.loss_of(output))
            return found.targets

        def weights(target: Batch, output: Output) -> Batch:
            tokens = run.tokens_of(output)
            if tokens and token_targets.is_per_text(target):
                return tf.reshape(target, [-1, 1]) * tf.ones_like(tokens.mask, target.dtype)
            return _aligned(target, output, tokens, are_labels=False).targets

        aligned = list(map(self.outputs.map, (labels, weights), targets))
        present = {name: mask for name, mask in masks.items() if mask is not None}
        return Encoded(tuple(handed), present), *aligned

    def finish(self, encoded: Encoded) -> Nested:
        """Run the numeric stage on what the host stage handed over."""
        values = {}
        for number, (slot, value) in enumerate(zip(self._handed_over, encoded.values, strict=True)):
            values[slot] = with_mask(_conformed(value, slot), encoded.masks.get(str(number)))
        for step in self._numeric:
            step.run(values)
        return self.masked(self.packed([values[out.slot] for out in self.outputs]), encoded, "loss")

    def masked(self, outputs: Nested, encoded: Encoded, purpose: str) -> Nested:
        """The outputs, each with the mask of the steps that count for the loss or the metrics."""
        for output, value in zip(self.outputs, keras.tree.flatten(outputs), strict=True):
            if (mask := encoded.masks.get(f"{purpose} {output.name}")) is not None:
                mask_mends.mark_as_ours(with_mask(value, mask))
        return outputs

    def packed(self, flat: list[Nested]) -> Nested:
        """In the structure that a call of the model returns."""
        outputs = keras.tree.pack_sequence_as(self._model.output, flat)
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs

    def run(self, inputs: Nested) -> "Run":
        """Both stages, for a prediction."""
        run = self._run_host(
            inputs,
            tf.constant(0),
            training=False,
            coarse_widths=False,
            needs="places" if any(output.head for output in self.outputs) else "ids",
        )
        for slot in self._handed_over:
            mask = mask_of(run.values[slot])
            run.values[slot] = with_mask(_conformed(run.values[slot], slot), mask)
        for step in self._numeric:
            step.run(run.values, **step.training_option(False))
        return run


class Run(NamedTuple):
    values: Values
    tokens: dict[Step, Tokens]  # by pad

    def tokens_of(self, output: Output) -> Tokens | None:
        return self.tokens.get(output.padded_by) if output.padded_by else None


def _aligned(target: Batch, output: Output, tokens: Tokens | None, *, are_labels: bool) -> Aligned:
    vocab = output.head.vocab if output.head and target.dtype == tf.string else None
    if vocab:
        return (
            tokens.next_tokens(target, vocab)
            if tokens
            else Aligned(_one_token(target, vocab), None)
        )
    if tokens and token_targets.has_rows(target, output):
        return tokens.aligned(target, output, are_labels=are_labels)
    if isinstance(target, tf.RaggedTensor) and not output.slot.tensor.ragged:
        raise VocabError(
            f"The labels come in rows, but output {output.name!r} has no step for each token of a "
            "MaskedPad that follows a VocabLookup. For several labels a text, pass "
            "multi_label=True."
        )
    return Aligned(target, None)


def _one_token(targets: tf.Tensor, vocab: Vocab) -> tf.Tensor:
    ids = vocab.encoder(texts.as_column(targets))
    message = (
        "The model gives one token for each text, so each target must be one token. To train on "
        "whole texts, give it an output for each step, as return_sequences=True does."
    )
    with require(tf.reduce_all(ids.row_lengths() == 1), message):
        return tf.identity(ids.values)


def _conformed(value: Batch, slot: Slot) -> Batch:
    """The dtype and rank that the graph declares, as a Functional model would make them."""
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return value
    shape = slot.tensor.shape
    if value.shape.rank == len(shape) - 1 and shape[-1] == 1:
        value = value[..., None]
    elif value.shape.rank == len(shape) + 1 and value.shape[-1] == 1:
        value = value[..., 0]
    if not value.shape[1:].is_compatible_with(shape[1:]):
        raise VocabError(f"Input {slot.tensor.name!r} must have shape {shape}, not {value.shape}.")
    return tf.identity(value if value.dtype == tf.string else tf.cast(value, slot.tensor.dtype))
