"""An output whose units have names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, seam, strings
from kerasvocab.graph.arrays import Rows
from kerasvocab.inputs import columns, sequences, texts
from kerasvocab.inputs.columns import Batch, Targets
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.models.activations import activation_behind
from kerasvocab.models.outputs import Output
from kerasvocab.models.plan import Plan
from kerasvocab.spec import sealed_json
from kerasvocab.training import signature
from kerasvocab.training.heads.base import Head, flat_values, require_each
from kerasvocab.training.token_targets import Aligned, TokenBatch, TokenPlaces

Name = str | int


class Answer(NamedTuple):
    """For one output and one batch. With steps, each row's real ones come first."""

    numbers: tf.Tensor  # of the names; -1 is none
    scores: tf.Tensor
    lengths: tf.Tensor | None = None
    places: TokenPlaces | None = None


class Named(Head):
    answers_at_start = False  # whether the start token's step has an answer

    def __init__(
        self,
        plan: Plan,
        output: Output,
        names: Sequence[Name],
        from_logits: bool | None,
        threshold: float | None,
    ) -> None:
        super().__init__(plan, output, from_logits)
        if threshold is not None and not (
            isinstance(threshold, float | np.floating) and 0 < threshold < 1
        ):
            raise VocabError(f"`threshold` is a probability between 0 and 1, not {threshold!r}.")
        self.names, self.threshold = tuple(names), threshold and float(threshold)
        has_units = len(output.shape) > 1 + bool(output.pads)
        self.shape = output.shape + (1,) * (not has_units)  # with an axis of units at the end
        if len(self.names) != self._name_count():
            units = self.shape[-1]
            needs = "two names, the second for a high score" if units == 1 else "one for each unit"
            raise VocabError(
                f"Output {output.name!r} has {units} units, but {self._described()}. It needs "
                f"{needs}."
            )

    def _name_count(self) -> int | None:
        return self.shape[-1]

    def _described(self) -> str:
        return f"{len(self.names):,} labels, {list(self.names)!r:.100}"

    @property
    def labels(self) -> Any:
        """As `TextModel` takes them."""
        return list(self.names)

    @property
    def identity(self) -> object:
        """What weights must have been trained under."""
        return list(map(sealed_json.store_text, self.names))

    def require_trainable(self) -> None:
        activation, loss = activation_behind(self.output.slot), self.loss
        is_categorical = bool(re.search("categorical|kl_div|cosine", loss.name or ""))
        if not self.is_one_of_many and (activation == "softmax" or is_categorical):
            part = "a softmax" if activation == "softmax" else f"the loss {loss.name}"
            self._refuse(f"{part} shares one probability out among the units", "sigmoid", "binary")
        kinds = ("softmax", "sparse_categorical") if self.is_one_of_many else ("sigmoid", "binary")
        if activation == "linear" and loss.from_logits is False and self.declared_logits is None:
            self._refuse("it gives no probabilities, and its loss lacks from_logits=True", *kinds)
        told = False if activation in ("softmax", "sigmoid") else loss.from_logits
        if None not in (told, self.declared_logits) and told != self.declared_logits:
            raise VocabError(
                f"`from_logits` is {self.declared_logits} for output {self.output.name!r}, but its "
                "last layer or its loss says otherwise. Leave it out, or change the loss."
            )
        # The user's own loss tells nothing, and training does not need to know.
        from_logits = self.from_logits if loss.name else self.known_logits()
        if from_logits and activation in ("relu", "sigmoid") and not self.is_one_of_many:
            self._refuse("its logits are never negative, so they can never say no", *kinds)

    def _refuse(self, why: str, activation: str, loss: str) -> None:
        raise VocabError(
            f"Output {self.output.name!r} cannot express its labels: {why}. End it with "
            f'Dense({self.shape[-1]}, "{activation}"), under the loss "{loss}_crossentropy".'
        )

    def targets(self, values: Targets, first_row: tf.Tensor | int) -> Batch:
        table = columns.as_columns(values)
        given = self._by_column_name(table) if table else self._as_tensor(values)
        is_table = isinstance(given, tf.Tensor) and given.dtype != tf.string
        if is_table and self._are_scores(given):
            return self._checked_scores(given, first_row, are_chances=True)
        return self._from_names(given, first_row)

    def _as_tensor(self, values: Targets) -> Batch:
        return columns.labels(values, as_rows=self.has_tokens)

    def _are_scores(self, given: tf.Tensor) -> bool:
        """As opposed to names or class numbers."""
        return given.shape.rank == len(self.shape) and given.shape[-1] == self.shape[-1]

    def _from_names(self, given: Batch, first_row: tf.Tensor | int) -> Batch:
        raise NotImplementedError

    def _by_column_name(self, table: Mapping[Any, tf.Tensor]) -> tf.Tensor:
        """A table with a column for each label, as `pd.get_dummies` makes, in any order."""
        by_name, names = {str(key): part for key, part in table.items()}, list(map(str, self.names))
        are_names = len(table) == 1 or any(part.dtype == tf.string for part in table.values())
        if by_name.keys() == set(names) and not (are_names and len(names) > 1):
            return columns.stacked({name: by_name[name] for name in names})
        # As from `drop_first=True`: the column y_pos may mark the first label, or say "not pos".
        is_about_first = (
            len(table) == 1 and str(*table).endswith(f"_{names[0]}") and not self.is_one_of_many
        )
        is_unclear = is_about_first and not any(x.dtype == tf.string for x in table.values())
        if (are_names and not is_unclear) or list(table) == list(range(len(table))):
            return columns.stacked(table)
        raise VocabError(
            f"The targets have the columns {list(table)!r:.100}, and the labels are "
            f"{list(self.names)!r:.100}. Name the columns as the labels. Or pass `y.to_numpy()`, "
            "to match them by their order."
        )

    @property
    def _has_numeric_names(self) -> bool:
        return all(isinstance(n, int) or n.lstrip("-").isdecimal() for n in self.names)

    def _spellings(self) -> list[str]:
        return [str(int(name)) if isinstance(name, int) else name for name in self.names]

    def _spelled(self) -> tf.Tensor:
        return texts.as_tensor(self._spellings())

    def _numbers(self, given: Batch, first_row: tf.Tensor | int, allows_blank: bool) -> Batch:
        """Numbers are names where the names are numbers, and else positions. A blank gives -1."""
        flat, count = flat_values(given), len(self.names)
        is_whole = tf.ones_like(flat, tf.bool)
        if flat.dtype != tf.string:
            is_whole = tf.cast(tf.cast(flat, tf.int64), flat.dtype) == flat
            flat = tf.cast(flat, tf.int64)
        if flat.dtype == tf.string or self._has_numeric_names:
            spelled = flat if flat.dtype == tf.string else tf.as_string(flat)
            numbers = tf.unique(tf.concat([self._spelled(), spelled], 0)).idx[count:]
            numbers = tf.where((numbers >= count) & (spelled == ""), -1, numbers)
        else:
            numbers = tf.cast(flat, tf.int32)
        is_valid = is_whole & (numbers < count) & ((numbers >= 0) | allows_blank)
        why = f"is not among the model's labels: {list(self.names)!a:.200}."
        return tf.ragged.map_flat_values(
            lambda values: tf.ensure_shape(tf.reshape(numbers, tf.shape(values)), values.shape),
            require_each(given, is_valid, first_row, why),
        )

    def _aligned_rows(self, rows: Batch, tokens: TokenBatch, kind: str = "labels") -> Aligned:
        if isinstance(rows, tf.RaggedTensor) and tokens.lookup and not tokens.words:
            return tokens.of_text_tokens(rows, kind)
        return super()._aligned_rows(rows, tokens, kind)

    def _probabilities(self, scores: tf.Tensor) -> tf.Tensor:
        """One for each unit. If only their order counts and no more is known, the scores."""
        self.require_trainable()
        scores = tf.cast(scores, tf.float32)
        scores = scores if scores.shape.rank == len(self.shape) else scores[..., None]
        if self.is_one_of_many and not self.threshold and self.known_logits() is None:
            return scores
        if not self.from_logits:
            return tf.clip_by_value(scores, 0, 1)
        return tf.nn.softmax(scores) if self.is_one_of_many else tf.sigmoid(scores)

    def _decide(self, scores: tf.Tensor, top_k: int | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The numbers of the chosen names, or -1 for none, and their probabilities."""
        raise NotImplementedError

    def answer(
        self, scores: tf.Tensor, tokens: TokenBatch | None, top_k: int | None, with_places: bool
    ) -> Answer:
        numbers, chances = self._decide(scores, top_k)
        if tokens is None:
            if scores.shape.rank == 3 and (mask := mask_of(scores)) is not None:  # as for a pair
                is_real = mask if numbers.shape.rank == 2 else mask[..., None]
                numbers, chances = tf.where(is_real, numbers, -1), tf.where(is_real, chances, 0.0)
            return Answer(numbers, chances)
        steps = tokens.answering_steps(self.answers_at_start)
        places = tokens.places(steps) if with_places and self.tags_words else None
        return Answer(steps.take(numbers, -1), steps.take(chances, 0), steps.lengths, places)

    def listed(self, answer: Answer) -> list[Any]:
        """For each text a name, None, or lists of those."""
        numbers, names = answer.numbers.numpy(), np.array([*self.names, None], object)
        lengths = None if answer.lengths is None else answer.lengths.numpy()
        has_several = numbers.ndim > 1 + (lengths is not None)

        def named(part: np.ndarray) -> Any:
            if not has_several:
                return names[part].tolist()
            return list(map(named, part)) if part.ndim > 1 else names[part[part >= 0]].tolist()

        if lengths is None:
            return named(numbers)
        return [named(row[:length]) for row, length in zip(numbers, lengths, strict=True)]

    def exported(self, answer: Answer) -> dict[str, tf.Tensor]:
        """Whole numbers stay numbers, unless some places may have to be left empty."""
        self.from_logits  # noqa: B018  (raises unless the scores are known to be probabilities)
        may_be_empty = answer.numbers.shape.rank > 1 or (self.is_one_of_many and self.threshold)
        if all(isinstance(name, int) for name in self.names) and not may_be_empty:
            labels = tf.gather(tf.constant(list(map(int, self.names)), tf.int64), answer.numbers)
        elif seam.is_portable():
            labels = self._as_lines(answer)
        else:
            with tf.device(arrays.HOST):
                labels = tf.gather(tf.concat([[""], self._spelled()], 0), answer.numbers + 1)
        added = {"label": labels, "score": answer.scores}
        if answer.lengths is None:
            return added
        added |= {"start": answer.places.starts, "end": answer.places.ends} if answer.places else {}
        has_steps = {name: part for name, part in added.items() if part.shape.rank > 1}
        wide = {name: signature.widened(steps, self.output) for name, steps in has_steps.items()}
        return {**added, **wide, "length": answer.lengths}

    def _as_lines(self, answer: Answer) -> tf.Tensor:
        """One text's names, joined by line feeds. A token without a name has an empty line."""
        names = [b"", *map(texts.text_bytes, self._spellings())]
        has_steps = answer.lengths is not None
        if answer.numbers.shape.rank > 2:
            raise VocabError("An ONNX or LiteRT file cannot give several labels for each token.")
        if answer.numbers.shape.rank == 2 and any(b"\n" in name for name in names):
            raise VocabError(
                "An ONNX or LiteRT file parts labels by line feeds, and one holds a line feed."
            )
        numbers = tf.reshape(answer.numbers, [-1])
        if answer.numbers.shape.rank == 2:
            is_given = tf.range(tf.size(numbers)) < answer.lengths if has_steps else numbers >= 0
            numbers = arrays.take(numbers, arrays.positions(is_given))
        lines = arrays.take(strings.constant(names), numbers + 1)
        return strings.returned(
            strings.join(Rows(lines, tf.stack([0, arrays.count(lines)])), b"\n")
        )


def checked_names(labels: object) -> tuple[Name, ...]:
    if isinstance(labels, str | bytes | set | Mapping) or not isinstance(labels, Iterable):
        raise VocabError(
            f"`labels` is a list of names in the order of the units, not a {type(labels).__name__}."
        )
    given = [n.item() if isinstance(n, np.generic) else n for n in sequences.as_list(labels)]
    names = [n.decode() if isinstance(n, bytes) else n for n in given]
    if not (
        all(isinstance(n, str) and n for n in names) or all(isinstance(n, Integral) for n in names)
    ):
        raise VocabError(f"`labels` must be all strings or all whole numbers, not {names!r:.100}.")
    if len(set(names)) < len(names):
        twice = next(name for number, name in enumerate(names) if name in names[:number])
        raise VocabError(
            f"`labels` holds {twice!r:.60} twice. Give each name once, as sorted(set(y)) does."
        )
    return tuple(names)
