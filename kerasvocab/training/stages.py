"""Running a model in two stages: strings on the host, and then numbers on the device."""

from typing import Literal, NamedTuple

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.inputs.columns import Batch, Examples, Tensors
from kerasvocab.keras_compat.graphs import Slot, Step, Values, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of, with_mask
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import with_origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.models.outputs import lookup_before
from kerasvocab.models.plan import Plan
from kerasvocab.training import windows
from kerasvocab.training.heads.base import ClassWeights, Head
from kerasvocab.training.heads.collection import Heads
from kerasvocab.training.token_targets import TokenBatch
from kerasvocab.training.words import Words, encode_words


class Encoded(NamedTuple):
    """What the host stage hands over.

    Not a dict: tf.function hashes those by their keys alone, so each step would search through
    every width seen before.
    """

    values: tuple[Batch, ...]
    masks: dict[str, tf.Tensor]


class Run(NamedTuple):
    values: Values
    tokens: dict[Head, TokenBatch]  # for the heads with a step for each token


class Stages:
    def __init__(self, plan: Plan, heads: Heads) -> None:
        assert plan.graph is not None
        self.plan, self.heads, self._graph = plan, heads, plan.graph
        for step in plan.steps:
            is_recurrent = isinstance(step.operation, keras.layers.RNN | keras.layers.Bidirectional)
            if is_recurrent and step.inputs[0].tensor.ragged:
                raise VocabError(
                    f"Layer {step.operation.name!r} needs padded rows. "
                    "Put MaskedPad after VocabLookup."
                )
        on_host = [*self._graph.inputs, *(slot for s in plan.host_steps for slot in s.outputs)]
        needed = {slot for step in plan.device_steps for slot in step.inputs}
        self._handed_over = [s for s in on_host if s in needed or s in self._graph.outputs]

    @property
    def host_layers(self) -> list[keras.Layer]:
        """The layers that XLA never has to compile."""
        host, device = (
            {layer for step in steps for layer in layers_of(step.operation, keras.Layer)}
            for steps in (self.plan.host_steps, self.plan.device_steps)
        )
        return list(host - device)

    def encode(
        self,
        batch: Examples,
        first_row: tf.Tensor,
        *,
        training: bool = False,
        coarse_widths: bool = False,
        class_weights: tuple[ClassWeights, ...] = (),
    ) -> Examples:
        """Run the host stage on (inputs, targets, weights), and fit the last two to the outputs."""
        if pad := windows.pad_to_fill(self.heads, batch):
            batch = windows.cut(batch, first_row, pad)
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(batch)
        needs: Literal["ids", "all"] = "ids" if targets is None else "all"
        run = self._run_host(inputs, first_row, training, coarse_widths, needs)
        handed = tuple(run.values[slot] for slot in self._handed_over)
        masks = {str(number): mask_of(value) for number, value in enumerate(handed)}
        given = {} if targets is None else self.heads.by_head(targets)
        aligned = {head: head.aligned(y, run.tokens.get(head)) for head, y in given.items()}
        for head, found in aligned.items():
            masks[f"loss {head.output.name}"] = found.loss_mask
            masks[f"metrics {head.output.name}"] = found.metric_mask
        encoded = Encoded(handed, {name: mask for name, mask in masks.items() if mask is not None})
        if targets is None:
            return (encoded,)
        labels = self.heads.map(lambda head, _: head.for_loss(aligned[head].targets), targets)
        if weights is None and not any(class_weights):
            return encoded, labels
        is_shared = not isinstance(weights, tuple | dict)
        own = dict.fromkeys(given, weights) if is_shared else self.heads.by_head(weights)
        tables = dict(zip(self.heads, class_weights, strict=False))

        def weighed(head: Head, _: object) -> tf.Tensor:
            found, tokens = aligned[head].targets, run.tokens.get(head)
            weights = own.get(head)
            weights = tf.ones(tf.shape(found)[:1]) if weights is None else weights
            weights = head.aligned_weights(weights, tokens)
            if not tables.get(head):
                return weights
            by_class = head.weights_by_class(found, tables[head])
            return by_class * tf.reshape(tf.cast(weights, by_class.dtype), tf.shape(by_class))

        return encoded, labels, self.heads.map(weighed, targets)

    def finish(self, encoded: Encoded) -> Tensors:
        """Run the device's stage on what the host stage handed over."""
        values = {}
        for number, (slot, value) in enumerate(zip(self._handed_over, encoded.values, strict=True)):
            values[slot] = with_mask(_conformed(value, slot), encoded.masks.get(str(number)))
        for step in self.plan.device_steps:
            step.run(values)
        return self.masked(self.packed([values[s] for s in self._graph.outputs]), encoded, "loss")

    def masked(self, outputs: Tensors, encoded: Encoded, purpose: str) -> Tensors:
        """The outputs, each with the mask of the steps that count for the loss or the metrics."""
        for name, value in zip(self.heads.names, keras.tree.flatten(outputs), strict=True):
            if (mask := encoded.masks.get(f"{purpose} {name}")) is not None:
                with_mask(value, mask)
        return outputs

    def packed(self, flat: list[Batch]) -> Tensors:
        """In the structure that a call of the model returns."""
        outputs = keras.tree.pack_sequence_as(self._graph.functional.output, flat)
        return outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs

    def run(self, inputs: Tensors, with_places: bool = False) -> Run:
        """Both stages, for a prediction."""
        run = self._run_host(
            inputs, tf.constant(0), False, False, "places" if with_places else "ids"
        )
        for slot in self._handed_over:
            value = run.values[slot]
            run.values[slot] = with_mask(_conformed(value, slot), mask_of(value))
        with self.plan.running():
            for step in self.plan.device_steps:
                step.run(run.values, training=False)
        return run

    def _run_host(
        self,
        inputs: Tensors,
        first_row: tf.Tensor,
        training: bool,
        coarse_widths: bool,
        needs: Literal["ids", "places", "all"],
    ) -> Run:
        """`needs` the ids that are kept, also their places in the texts, or all of a text's ids."""
        values = dict(zip(self._graph.inputs, keras.tree.flatten(inputs), strict=True))
        self._require_lookups_for_words(values)
        pads = {head: head.pad_step for head in self.heads if head.has_tokens}
        limits = {} if pads and needs == "all" else dict(self.plan.wiring.limits)
        texts_of: dict[Step, Batch | None] = {}
        words: dict[Slot, Words] = {}

        for slot in self._graph.inputs:
            if slot.tensor.dtype == "string" and values[slot].dtype == tf.int32:  # windows
                for step in self._graph.takers[slot]:
                    texts_of[step] = None
                    values[step.outputs[0]] = with_origin(values[slot], step.operation.origin)

        def tokens_at(pad: Step) -> TokenBatch:
            ids, lookup = values[pad.inputs[0]], pad.inputs[0].source
            lookup = lookup if lookup and isinstance(lookup.operation, VocabLookup) else None
            padding = pad.operation.settings(pad.operation.origin_for(ids), coarse_widths)
            given = texts_of.get(lookup, values[lookup.inputs[0]]) if lookup else None
            found = words.get(pad.inputs[0])
            return TokenBatch(
                padding, ids, first_row, lookup.operation if lookup else None, given, found
            )

        with self.plan.running(limits=limits):
            for head in (head for head in pads if head.tags_words):
                if lookups := _word_lookups(head, values):
                    rows, found = encode_words({s.operation: values[s.inputs[0]] for s in lookups})
                    values |= {s.outputs[0]: ids for s, ids in zip(lookups, rows, strict=True)}
                    words |= {step.outputs[0]: found for step in lookups}
                    pad = next(pad for pad in head.output.pads if pad.inputs[0].source in lookups)
                    _spread_features(head, tokens_at(pad), values)
                _require_padded_features(head, values)
            located = {pad.inputs[0].source for pad in pads.values() if pad and needs == "places"}
            for step in self.plan.host_steps:
                operation = step.operation
                if step.outputs[0] in values:
                    continue
                if step in located and _can_locate(operation, values[step.inputs[0]]):
                    # Ids and offsets have to come from one and the same part of each text.
                    whole = texts.as_column(values[step.inputs[0]])
                    encoder = operation.vocab.encoder
                    texts_of[step] = encoder.beginnings(whole, limits.get(operation))
                    values[step.outputs[0]] = operation.with_markers(encoder(texts_of[step]))
                elif isinstance(operation, MaskedPad):
                    step.run(values, coarse_width=coarse_widths)
                else:
                    step.run(values, training=training)
            return Run(values, {head: tokens_at(pad) for head, pad in pads.items() if pad})

    def _require_lookups_for_words(self, values: Values) -> None:
        for slot in (slot for slot in self._graph.inputs if _is_words(values[slot], slot)):
            if not all(isinstance(s.operation, VocabLookup) for s in self._graph.takers[slot]):
                raise VocabError("Lists of words can only go straight into a VocabLookup.")

    def has_words(self, inputs: Tensors) -> bool:
        """Whether these inputs, or specs of them, hold lists of words."""
        return any(map(_is_words, tf.nest.flatten(inputs), self._graph.inputs))


def _is_words(value: Batch, declared: Slot) -> bool:
    is_ragged = isinstance(value, tf.RaggedTensor | tf.RaggedTensorSpec)
    return is_ragged and value.dtype == tf.string and not declared.tensor.ragged


def _can_locate(operation: keras.Operation, given: Batch) -> bool:
    is_lookup = isinstance(operation, VocabLookup) and isinstance(given, tf.Tensor)
    return is_lookup and operation.vocab.has_offsets


def _word_lookups(head: Head, values: Values) -> list[Step]:
    """Those that are given lists of words for this head, and have not run yet."""
    steps = dict.fromkeys(pad.inputs[0].source for pad in head.output.pads)
    return [
        step
        for step in steps
        if step and isinstance(step.operation, VocabLookup) and step.outputs[0] not in values
        if isinstance(values.get(step.inputs[0]), tf.RaggedTensor)
    ]


def _spread_features(head: Head, tokens: TokenBatch, values: Values) -> None:
    """An input with a row for each word gets one for each of the word's tokens."""
    for source in head.output.step_sources:
        if source.source is None:  # a dense input, which no pad follows
            values[source] = tokens.of_words(values[source], "rows of features").targets
        elif not lookup_before(source.source):
            given = list(upstream(source))[-1]
            values[given] = tokens.for_each_id(values[given], "rows of features")


def _require_padded_features(head: Head, values: Values) -> None:
    """Beside raw texts, nothing tells which tokens a row of features is meant for."""
    for source in head.output.step_sources:
        if source.source is None and isinstance(values[source], tf.RaggedTensor):
            raise VocabError(
                f"Input {source.tensor.name!r} has rows of different lengths. With a row for each "
                "word, pass the texts as lists of words too. Beside raw texts, pass a padded array "
                "with a row for each token."
            )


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
