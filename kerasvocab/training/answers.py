"""From a model's scores to answers: names, their probabilities, and their places in the text."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph.checks import plain_errors
from kerasvocab.inputs.columns import Inputs, Nested
from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.layers import samples, whole_model
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.training import datasets, logits, signature
from kerasvocab.training.datasets import Examples
from kerasvocab.training.feeding import Feeder, is_stream, settled
from kerasvocab.training.heads import Name
from kerasvocab.training.outputs import Output
from kerasvocab.training.spans import Span, spans_of
from kerasvocab.training.stages import Run, Stages


class Answer(NamedTuple):
    """For one output and one batch. With steps, each row's real ones come first."""

    numbers: tf.Tensor  # of the names; -1 is none
    scores: tf.Tensor
    lengths: tf.Tensor | None = None
    starts: tf.Tensor | None = None
    ends: tf.Tensor | None = None
    opens_word: tf.Tensor | None = None
    indents: tf.Tensor | None = None


class Answerer:
    def __init__(self, model: keras.Model, stages: Stages, feeder: Feeder) -> None:
        self._model, self._stages, self._feeder = model, stages, feeder
        self._traced: dict[object, Callable[[Examples], Nested]] = {}

    def _run(self, inputs: Nested) -> Run:
        with whole_model.running(self._model):
            return self._stages.run(inputs)

    @property
    def _labelled(self) -> list[Output]:
        return [output for output in self._stages.outputs if output.head]

    def traced(
        self, function: Callable[..., Nested], spec: Examples, *options: object
    ) -> Callable[[Examples], Nested]:
        """`function(inputs, *options)` for batches of (inputs,), traced once."""
        key = (function.__name__, repr(spec), options)
        if key not in self._traced:
            whole_model.check(self._model)
            graph = tf.function(lambda batch: function(batch[0], *options), autograph=False)
            self._traced[key] = graph.get_concrete_function(spec)
        return self._traced[key]

    def has_words(self, inputs: Nested) -> bool:
        """Whether these inputs, or specs of them, hold lists of words."""
        parts = zip(tf.nest.flatten(inputs), self._model.inputs, strict=False)
        ragged = (tf.RaggedTensor, tf.RaggedTensorSpec)
        return any(isinstance(part, ragged) and not declared.ragged for part, declared in parts)

    def scores_of_words(self, inputs: Nested) -> Nested:
        """The outputs, where those for each token have one step for each word instead."""
        run, flat = self._run(inputs), []
        for output in self._stages.outputs:
            scores, tokens = run.values[output.slot], run.tokens_of(output)
            is_of_words = tokens and tokens.first_ids is not None
            flat.append(
                tokens.answering_steps().take(scores, 0) if tokens and is_of_words else scores
            )
        return self._stages.packed(flat)

    def are_logits(self, output: Output) -> bool:
        """The last layer tells, or else the loss, or else the range of the scores on some texts."""
        known, loss = logits.are_logits(output.slot), self._stages.loss_of(output)
        if known is None and isinstance(loss, keras.Loss):
            known = loss.get_config().get("from_logits")
        if known is not None:
            return known
        with tf.init_scope():
            vocabs = [lookup.vocab for lookup in layers_of(self._model, VocabLookup)]
            made_up = keras.tree.map_structure(
                lambda like: samples.made_up_input(like, range(1, 7), vocabs), self._model.input
            )
            scores = tf.cast(self._run(made_up).values[output.slot], tf.float32)
            return bool(tf.reduce_any((scores < 0) | (scores > 1)))

    def _answer(self, run: Run, output: Output, top_k: int | None, places: bool) -> Answer:
        head, scores = output.head, run.values[output.slot]
        assert head is not None
        scores = scores if scores.shape.rank == len(head.shape) else scores[..., None]
        numbers, chances = head.decide(head.probabilities(scores, self.are_logits(output)), top_k)
        tokens = run.tokens_of(output)
        if tokens is None:
            return Answer(numbers, chances)
        steps = tokens.answering_steps(with_start=head.vocab is not None)
        found = Answer(steps.take(numbers, -1), steps.take(chances, 0), steps.lengths)
        spans = tokens.spans() if places and head.vocab is None else None
        if spans is None:
            return found
        return Answer(*found[:3], *(steps.take(part, 0) for part in spans))

    def _answers(self, inputs: Nested, top_k: int | None, places: bool) -> list[Answer]:
        run = self._run(inputs)
        return [self._answer(run, output, top_k, places) for output in self._labelled]

    def _rows(
        self, x: Inputs, batch_size: int | None, top_k: int | None, places: bool
    ) -> list[list[Answer]]:
        """For each output with labels, an answer of Python values for each text."""
        if not self._labelled:
            raise VocabError("The model has no labels. Build it with TextModel(..., labels=names).")
        x = settled(x)
        x = x if is_stream(x) else self._feeder.inputs(x)
        by_output: list[list[Answer]] = [[] for _ in self._labelled]
        if not is_stream(x) and not datasets.example_count(x):
            return by_output
        batches, order = self._feeder.unlabelled(x, batch_size)
        answer = self.traced(self._answers, batches.spec, top_k, places)
        with plain_errors():
            for batch in batches.each():
                for rows, found in zip(by_output, answer(batch), strict=True):
                    parts = (
                        itertools.repeat(None) if p is None else p.numpy().tolist() for p in found
                    )
                    rows += map(Answer, *parts)
        if order is None:
            return by_output
        return [[rows[place] for place in np.argsort(order)] for rows in by_output]

    def labels(
        self, x: Inputs, top_k: int | None, batch_size: int | None
    ) -> list[Any] | dict[str, list[Any]]:
        top_k = None if top_k is None else require_count("top_k", top_k)
        named = {}
        for rows, output in zip(
            self._rows(x, batch_size, top_k, False), self._labelled, strict=True
        ):
            names = output.head.names if output.head else ()
            named[output.name] = [
                _named(row.numbers, names)
                if row.lengths is None
                else [_named(step, names) for step in row.numbers[: row.lengths]]
                for row in rows
            ]
        return named if len(self._stages.outputs) > 1 else named.popitem()[1]

    def spans(self, x: Inputs, batch_size: int | None) -> list[list[Span]]:
        taggers = [
            (number, output.head)
            for number, output in enumerate(self._labelled)
            if output.padded_by
            and output.head
            and not (output.head.vocab or output.head.multi_label)
        ]
        if len(taggers) != 1:
            raise VocabError(
                "predict_spans needs one output with labels and a step for each token."
            )
        ((number, head),) = taggers
        found = []
        for row in self._rows(x, batch_size, None, True)[number]:
            if row.starts is None:
                raise VocabError(
                    "Spans need raw texts, not lists of words, and rules that let offsets be "
                    "found. vocab.offsets(text) says what is in the way."
                )
            tags = [str(head.names[n]) for n in row.numbers[: row.lengths]]
            starts = list(map(operator.add, row.starts, row.indents or ()))
            found.append(spans_of(tags, starts, row.ends or (), row.opens_word or ()))
        return found

    def for_export(self, inputs: Nested) -> tuple[Nested, dict[str, tf.Tensor]]:
        run, outputs = self._run(inputs), self._stages.outputs
        raw = self._stages.packed([run.values[output.slot] for output in outputs])
        named = signature.for_server(raw, outputs)
        for output in self._labelled:
            assert output.head is not None
            found = self._answer(run, output, None, True)
            added = {"label": output.head.named(found.numbers), "score": found.scores}
            if found.lengths is not None:
                added |= (
                    {"start": found.starts, "end": found.ends} if found.starts is not None else {}
                )
                added = {key: signature.widened(value, output) for key, value in added.items()}
                added["length"] = found.lengths
            is_plain = len(outputs) == 1 and not added.keys() & named.keys()
            named |= {(key if is_plain else f"{output.name}_{key}"): v for key, v in added.items()}
        return raw, named


def _named(numbers: int | list[int], names: Sequence[Name]) -> Name | list[Name] | None:
    """None is for a word that was cut off."""
    if isinstance(numbers, list):
        return [names[number] for number in numbers if number >= 0]
    return names[numbers] if numbers >= 0 else None
