"""Running a model on to its answers: names, their probabilities, and their places in the text."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph.checks import plain_errors
from kerasvocab.graph.tracing import Traced
from kerasvocab.inputs.columns import Inputs, Tensors
from kerasvocab.training import signature
from kerasvocab.training.feeding import Feeder
from kerasvocab.training.heads.named import Answer, Named
from kerasvocab.training.heads.tags import Tags
from kerasvocab.training.spans import Span
from kerasvocab.training.stages import Run, Stages


class Answerer:
    def __init__(self, stages: Stages, feeder: Feeder) -> None:
        self._stages, self._heads, self._feeder = stages, stages.heads, feeder
        self._traced_answers = Traced(lambda x, **options: self._answers(x, **options)[1])
        self.traced_scores_of_words = Traced(self.scores_of_words)

    def scores_of_words(self, inputs: Tensors) -> Tensors:
        """The outputs, where those for each token have one step for each word instead."""
        run, flat = self._stages.run(inputs), []
        for head in self._heads:
            scores, tokens = run.values[head.output.slot], run.tokens.get(head)
            flat.append(
                tokens.answering_steps().take(scores, 0) if tokens and tokens.words else scores
            )
        return self._stages.packed(flat)

    def _answers(
        self, inputs: Tensors, top_k: int | None, places: bool
    ) -> tuple[Run, list[Answer]]:
        run = self._stages.run(inputs, places)
        return run, [
            head.answer(run.values[head.output.slot], run.tokens.get(head), top_k, places)
            for head in self._heads.named
        ]

    def _for_each_text(
        self,
        readers: dict[Named, Callable[[Answer], list[Any]]],
        x: Inputs,
        batch_size: int | None,
        **options: bool | int | None,
    ) -> list[list[Any]]:
        """What each reader makes of its head's answers, batch by batch, in the texts' order."""
        found: dict[Named, list[Any]] = {head: [] for head in readers}
        batches = self._feeder.unlabelled(x, batch_size)
        with plain_errors():
            for (inputs,) in batches.each():
                answers = zip(
                    self._heads.named, self._traced_answers(inputs, **options), strict=True
                )
                for head, answer in answers:
                    if head in readers:
                        found[head] += readers[head](answer)
        if batches.order is None:
            return list(found.values())
        return [[rows[place] for place in np.argsort(batches.order)] for rows in found.values()]

    def labels(
        self, x: Inputs, top_k: int | None, batch_size: int | None
    ) -> list[Any] | dict[str, list[Any]]:
        if not self._heads.named:
            raise VocabError("The model has no labels. Build it with TextModel(..., labels=names).")
        top_k = None if top_k is None else require_count("top_k", top_k)
        readers = {head: head.listed for head in self._heads.named}
        found = self._for_each_text(readers, x, batch_size, top_k=top_k, places=False)  # type: ignore[arg-type]
        by_name = {head.output.name: rows for head, rows in zip(readers, found, strict=True)}
        return by_name if len(self._heads) > 1 else found[0]

    def spans(self, x: Inputs, batch_size: int | None) -> list[list[Span]]:
        taggers = [head for head in self._heads if isinstance(head, Tags)]
        if len(taggers) != 1:
            raise VocabError(
                "predict_spans needs one output with labels and a step for each token."
            )
        return self._for_each_text(
            {taggers[0]: taggers[0].spans}, x, batch_size, top_k=None, places=True
        )[0]

    def for_export(self, inputs: Tensors) -> tuple[Tensors, dict[str, tf.Tensor]]:
        heads, outputs = self._heads.named, self._stages.plan.outputs
        run, answers = self._answers(inputs, None, places=bool(heads))
        raw = self._stages.packed([run.values[output.slot] for output in outputs])
        named = signature.for_server(raw, outputs, has_labels=bool(heads))
        for head, answer in zip(heads, answers, strict=True):
            named |= self._by_output(head, head.exported(answer))
        return raw, named

    def _by_output(self, head: Named, added: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Named after the output, if there are several or it has such a name itself."""
        is_keyed = isinstance(self._stages.plan.model.output, dict)
        is_plain = len(self._heads) == 1 and not (is_keyed and head.output.name in added)
        return {(k if is_plain else f"{head.output.name}_{k}"): v for k, v in added.items()}

    def rankings(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
        """By the name of an export's scores: a function from those to all labels, in order."""

        def ranked(head: Named, scores: tf.Tensor) -> dict[str, tf.Tensor]:
            return self._by_output(
                head, head.exported(head.answer(scores, None, len(head.names), False))
            )

        names = signature.names_of(self._stages.plan.model.output)
        return {
            name: tf.function(
                functools.partial(ranked, head),
                [tf.TensorSpec([None, *head.output.shape[1:]], head.output.slot.tensor.dtype)],
                autograph=False,
            )
            for name, head in zip(names, self._heads, strict=True)
            if isinstance(head, Named) and not head.output.has_steps
        }
