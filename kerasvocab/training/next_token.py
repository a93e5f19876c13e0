"""Running a model again and again on a growing row of ids."""

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat.graphs import Step, Values, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of, overriding
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import with_origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.models.outputs import lookup_before
from kerasvocab.models.plan import plan_of
from kerasvocab.training.heads.collection import Heads
from kerasvocab.training.heads.tokens import Tokens
from kerasvocab.training.model import TextModel


class NextToken:
    """A model's steps, parted into those that depend on the text so far and those that do not."""

    def __init__(self, model: keras.Model, start_word: str | None, end_word: str | None) -> None:
        self.plan = plan = plan_of(model)
        if (graph := plan.graph) is None or len(graph.outputs) != 1:
            raise VocabError("Generate takes a TextModel, or a Functional model, with one output.")
        (self.head,) = model.heads if isinstance(model, TextModel) else Heads(plan)
        self._output, self._inputs = self.head.output, graph.inputs
        step = self._own_lookup()
        self.lookup: VocabLookup = step.operation
        self.vocab, self.ids = self.lookup.vocab, step.outputs[0]
        self._pad = next((pad for pad in self._output.pads if lookup_before(pad) is step), None)
        self._own_input = list(upstream(self.ids))[-1]
        self.prompted = [
            slot for slot in graph.inputs if slot is not self._own_input
        ] or graph.inputs
        self._fixed: list[Step] = []
        self._looped: list[Step] = []
        changing = {self.ids}
        for step in graph.steps:
            is_looped = not changing.isdisjoint(step.inputs)
            (self._looped if is_looped else self._fixed).append(step)
            changing.update(step.outputs if is_looped else ())
        self._start_id = self._id_of(start_word, "start_word")
        end_id = self.vocab.end_id if end_word is None else self._id_of(end_word, "end_word")
        self.stop_id = -1 if end_id is None else end_id
        if len(graph.inputs) > 1 and start_word is None and not self.lookup.start:
            raise VocabError(
                "The decoder has no token to start from. Build it with VocabLookup(start=True), or "
                "give the word that its texts began with as `start_word`, and also `end_word`."
            )
        self._is_allowed = self._allowed_ids()

    def _id_of(self, word: str | None, argument: str) -> int | None:
        if word is None:
            return None
        ids = [self.vocab[word]] if word in self.vocab else self.vocab.encode(word)
        if len(ids) != 1 or ids[0] == self.vocab.unk_id:
            raise VocabError(
                f"`{argument}` must be one token of the vocabulary, and {word!r} is not."
            )
        return ids[0]

    def _own_lookup(self) -> Step:
        """The lookup of the text that grows: the one with a start token, or else the last."""
        steps = [step for step in self.plan.steps if isinstance(step.operation, VocabLookup)]
        if self._output.pads:
            steps = [step for step in steps if step in map(lookup_before, self._output.pads)]
        if isinstance(self.head, Tokens):
            steps = [step for step in steps if step.operation.vocab == self.head.vocab]
        if not steps:
            raise VocabError(
                "Generate needs a model that reads the tokens it predicts, through a VocabLookup."
            )
        steps = [step for step in steps if step.operation.start] or steps
        return max(steps, key=lambda step: self._inputs.index(list(upstream(step.inputs[0]))[-1]))

    def _allowed_ids(self) -> np.ndarray:
        vocab, units = self.vocab, self._output.shape[-1]
        if units is None or units < len(vocab) - 2:  # start and end tokens may have come later
            raise VocabError(
                f"The model has {units} units, and its vocabulary {len(vocab):,} ids. "
                "End it with Dense(len(vocab))."
            )
        tokens = vocab.tokens + (None,) * units
        barred = {vocab.pad_id, vocab.start_id, self._start_id} - {self.stop_id}
        return np.array([tokens[id] is not None and id not in barred for id in range(units)])

    def fixed_values(self, prompts: list[tf.Tensor]) -> Values:
        values = dict(zip(self.prompted, prompts, strict=True))
        if self._own_input not in values:
            count = (
                prompts[0].nrows()
                if isinstance(prompts[0], tf.RaggedTensor)
                else tf.shape(prompts[0])[0]
            )
            values[self._own_input] = tf.fill([count, *self._own_input.tensor.shape[1:]], "")
        self._run(self._fixed, values)
        if self._start_id is not None:
            ids = values[self.ids]
            values[self.ids] = tf.concat([tf.fill([ids.nrows(), 1], self._start_id), ids], 1)
        return values

    def next_scores(
        self, fixed: Values, buffer: tf.Tensor, lengths: tf.Tensor, as_logits: bool
    ) -> tf.Tensor:
        """For the token after each row's first `lengths` ids."""
        pad = self._pad
        if self.lookup.end and pad is None:  # such a model was trained on texts that end with it
            places = tf.range(tf.shape(buffer)[1])[None]
            buffer, lengths = (
                tf.where(places == lengths[:, None], self.vocab.end_id, buffer),
                lengths + 1,
            )
        ids = tf.RaggedTensor.from_tensor(buffer, lengths, row_splits_dtype=tf.int32)
        values = {**fixed, self.ids: with_origin(ids, self.lookup.origin)}
        pads = [pad for step in self._looped for pad in layers_of(step.operation, MaskedPad)]
        with overriding(pads, "truncating", "pre"):
            self._run(self._looped, values)
        scores = tf.cast(values[self._output.slot], tf.float32)
        if pad:
            mask = tf.cast(mask_of(values[pad.outputs[0]]), tf.int32)
            last = tf.argmax(mask * tf.range(1, tf.shape(mask)[1] + 1), 1, tf.int32)
            scores = tf.gather(scores, last, batch_dims=1)
        elif scores.shape.rank != 2:
            raise VocabError("Generate cannot tell which of the model's steps is the last token's.")
        if as_logits and not self.head.from_logits:
            scores = tf.math.log(tf.maximum(scores, 1e-37))
        return tf.where(self._is_allowed, scores, -np.inf)

    def _run(self, steps: list[Step], values: Values) -> None:
        with self.plan.running(limits={}):  # which would keep the beginning of a long prompt
            for step in steps:
                step.run(values, training=False)
