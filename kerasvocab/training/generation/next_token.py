"""A model's steps, parted into those that depend on the text so far and those that do not."""

from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, strings
from kerasvocab.graph.arrays import Rows
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat.graphs import Slot, Step, Values, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of, overriding, with_mask
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import with_origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.padding import Padding
from kerasvocab.models.outputs import lookup_before
from kerasvocab.models.plan import plan_of
from kerasvocab.training.generation import stepwise
from kerasvocab.training.generation.search import NONE
from kerasvocab.training.heads.base import Head
from kerasvocab.training.heads.collection import Heads
from kerasvocab.training.heads.tokens import Tokens
from kerasvocab.training.model import TextModel


class NextToken:
    def __init__(self, model: keras.Model, start_word: str | None, end_word: str | None) -> None:
        self.plan = plan = plan_of(model)
        if (graph := plan.graph) is None:
            raise VocabError("Generate takes a TextModel, or a Functional model.")
        self.head = self._scoring_head(model.heads if isinstance(model, TextModel) else Heads(plan))
        self.output, self._inputs = self.head.output, graph.inputs
        step = self._own_lookup()
        self.lookup: VocabLookup = step.operation
        self.vocab, self.ids = self.lookup.vocab, step.outputs[0]
        self._pad = next((pad for pad in self.output.pads if lookup_before(pad) is step), None)
        self._own_input = list(upstream(self.ids))[-1]
        self.prompted = [
            slot for slot in graph.inputs if slot is not self._own_input
        ] or graph.inputs
        self.has_steps, self.needs_logits = self._pad is not None, False
        self._fixed: list[Step] = []
        self.looped: list[Step] = []
        self.changing = {self.ids}
        for step in self.needed_for([self.output.slot], graph.steps):
            is_looped = not self.changing.isdisjoint(step.inputs)
            (self.looped if is_looped else self._fixed).append(step)
            self.changing.update(step.outputs if is_looped else ())
        self._start_id = self._id_of(start_word, "start_word")
        end_id = self.vocab.end_id if end_word is None else self._id_of(end_word, "end_word")
        self.stop_id = NONE if end_id is None else end_id
        if len(graph.inputs) > 1 and start_word is None and not self.lookup.start:
            raise VocabError(
                "The decoder has no token to start from. Build it with VocabLookup(start=True), or "
                "give the word that its texts began with as `start_word`, and also `end_word`."
            )
        self.allowed_ids(True)  # which refuses a model without a unit for each

    def _scoring_head(self, heads: Iterable[Head]) -> Head:
        """The only one, or else the one with a unit for each token."""
        found: list[Head] = [head for head in heads if isinstance(head, Tokens)] or list(heads)
        sizes = {len(lookup.vocab) - spare for lookup in self.plan.lookups for spare in (0, 2)}
        fitting = found if len(found) == 1 else [h for h in found if h.output.shape[-1] in sizes]
        if len(fitting) != 1:
            raise VocabError(
                "Generate cannot tell which output scores the next token. Name it with `labels`, "
                "as in TextModel(..., labels={name: vocab})."
            )
        return fitting[0]

    @staticmethod
    def needed_for(slots: Iterable[Slot], steps: list[Step]) -> list[Step]:
        needed, found = set(slots), []
        for step in reversed(steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                found.append(step)
        return found[::-1]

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
        if self.output.pads:
            steps = [step for step in steps if step in map(lookup_before, self.output.pads)]
        if isinstance(self.head, Tokens):
            steps = [step for step in steps if step.operation.vocab == self.head.vocab]
        if not steps:
            raise VocabError(
                "Generate needs a model that reads the tokens it predicts, through a VocabLookup."
            )
        steps = [step for step in steps if step.operation.start] or steps
        return max(steps, key=lambda step: self._inputs.index(list(upstream(step.inputs[0]))[-1]))

    def allowed_ids(self, allow_unknown: bool) -> np.ndarray:
        vocab, units = self.vocab, self.output.shape[-1]
        if units is None or units < len(vocab) - 2:  # start and end tokens may have come later
            raise VocabError(
                f"The model has {units} units, and its vocabulary {len(vocab):,} ids. "
                "End it with Dense(len(vocab))."
            )
        tokens = vocab.tokens + (None,) * units
        barred = {vocab.pad_id, vocab.start_id, self._start_id}
        if vocab.unk_id is not None and not allow_unknown:
            barred.update(range(vocab.unk_id, vocab.unk_id + vocab.lexicon.oov_buckets))
        barred.discard(self.stop_id)
        return np.array([tokens[id] is not None and id not in barred for id in range(units)])

    def prepared(self, prompts: list[tf.Tensor], copies: int) -> tuple[Values, tf.Tensor]:
        """The values that never change, and the first tokens, with each row repeated."""
        values = dict(zip(self.prompted, prompts, strict=True))
        if self._own_input not in values:
            first = prompts[0]
            count = first.nrows() if isinstance(first, tf.RaggedTensor) else arrays.count(first)
            values[self._own_input] = strings.blanks([count, *self._own_input.tensor.shape[1:]])
        self.run(self._fixed, values)
        ids = as_rows(values[self.ids])
        if self.lookup.end:
            rows = arrays.row_numbers(ids.splits)
            ids = arrays.keep(
                ids, tf.range(1, tf.size(rows) + 1) < arrays.take(ids.splits, rows + 1)
            )
        if self._start_id is not None:
            ids = arrays.framed(ids, [self._start_id], [])
        tokens = Padding(padding="pre", pad_value=NONE).pad(ids)[0]
        read = {slot for step in self.looped for slot in step.inputs} - self.changing
        if copies == 1:
            return {slot: values[slot] for slot in read}, tokens
        rows = tf.range(arrays.count(tokens[:, 0]) * copies) // copies

        def repeated(value: tf.Tensor) -> tf.Tensor:
            mask = mask_of(value)
            return with_mask(
                tf.gather(value, rows), None if mask is None else tf.gather(mask, rows)
            )

        return {slot: repeated(values[slot]) for slot in read}, repeated(tokens)

    def scores_of_window(self, fixed: Values, tokens: tf.Tensor) -> tf.Tensor:
        """By running the model on the whole text so far, or on as much as it keeps."""
        flat, rows = tf.reshape(tokens, [-1]), tf.range(arrays.count(tokens[:, 0]) + 1)
        ids = arrays.keep(Rows(flat, rows * tf.shape(tokens)[1]), flat != NONE)
        if self.lookup.end and self._pad is None:  # such a model was trained on texts that end so
            ids = arrays.framed(ids, [], [self.vocab.end_id])
        ragged = tf.RaggedTensor.from_row_splits(*ids, validate=False)
        values = {**fixed, self.ids: with_origin(ragged, self.lookup.origin)}
        tail = self._stepwise_tail() if self._pad else []
        pads = [pad for step in self.looped for pad in layers_of(step.operation, MaskedPad)]
        with overriding(pads, "truncating", "pre"):
            self.run([step for step in self.looped if step not in tail], values)
        if self._pad:
            mask = tf.cast(mask_of(values[self._pad.outputs[0]]), tf.int32)
            last = tf.argmax(mask * tf.range(1, tf.shape(mask)[1] + 1), 1, tf.int32)
            read = {self.output.slot, *(slot for step in tail for slot in step.inputs)}
            for slot in read & self.changing & values.keys():
                values[slot] = tf.gather(values[slot], last, batch_dims=1)[:, None]
        elif len(self.output.shape) != 2:
            raise VocabError("Generate cannot tell which of the model's steps is the last token's.")
        return self.scores_from(values, tail)

    def _stepwise_tail(self) -> list[Step]:
        """The last steps, as far as they can be run for the last token alone."""
        tail, read_whole = list[Step](), set[Slot]()
        for step in reversed(self.looped):
            is_vectors = all(
                len(slot.tensor.shape) == 3 for slot in step.inputs if slot in self.changing
            )
            if (
                is_vectors
                and read_whole.isdisjoint(step.outputs)
                and stepwise.is_stepwise(step, self.changing)
            ):
                tail.insert(0, step)
            else:
                read_whole.update(step.inputs)
        return tail

    def scores_from(self, values: Values, tail: list[Step]) -> tf.Tensor:
        """`values` have one step each, for the last token."""
        self.run(tail, values)
        scores = tf.reshape(
            tf.cast(values[self.output.slot], tf.float32), [-1, self.output.shape[-1]]
        )
        if self.needs_logits and not self.head.from_logits:
            return tf.math.log(tf.maximum(scores, 1e-37))
        return scores

    def run(self, steps: list[Step], values: Values) -> None:
        with self.plan.running(limits={}):  # which would keep the beginning of a long prompt
            for step in steps:
                step.run(values, training=False)
