"""One label for each text: of many units the likeliest, or by one unit the first or the second."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import columns
from kerasvocab.inputs.columns import Batch, Targets
from kerasvocab.training.heads.named import Named


class Label(Named):
    @property
    def is_one_of_many(self) -> bool:  # type: ignore[override]
        return self.shape[-1] != 1

    def _name_count(self) -> int | None:
        return self.shape[-1] if self.is_one_of_many else 2

    def _as_tensor(self, values: Targets) -> Batch:
        """A pandas column that is named after a label is a table with that one column."""
        given, name = super()._as_tensor(values), getattr(values, "name", None)
        is_column = name in self.names and not tf.is_tensor(values) and given.shape.rank == 1
        return self._by_column_name({name: given}) if is_column else given

    def _by_column_name(self, table: Mapping[Any, tf.Tensor]) -> tf.Tensor:
        found = super()._by_column_name(table)
        is_numbers = len(table) == 1 and found.dtype != tf.string and not self._has_numeric_names
        is_first = is_numbers and self.names[0] in table and not self.is_one_of_many
        return 1 - found if is_first else found

    def targets(self, values: Targets, first_row: tf.Tensor | int) -> Batch:
        table = columns.as_columns(values)
        if len(table) == 2 and not self.is_one_of_many:  # the unit scores the second label
            return self._checked_scores(super()._by_column_name(table)[..., 1:], first_row, True)
        return super().targets(values, first_row)

    def _are_scores(self, given: tf.Tensor) -> bool:
        if self.is_one_of_many:
            return super()._are_scores(given)
        return given.dtype.is_floating and not self._has_numeric_names  # possibly soft labels

    def _from_names(self, given: Batch, first_row: tf.Tensor | int) -> Batch:
        if isinstance(given, tf.Tensor) and given.shape[len(self.shape) - 1 :] == [1]:
            given = given[..., 0]
        return self._numbers(given, first_row, allows_blank=given.shape.rank > 1)

    def for_loss(self, targets: tf.Tensor) -> tf.Tensor:
        if targets.shape.rank >= len(self.shape):
            is_sparse = "sparse" in (self.loss.name or "") and targets.shape[-1] != 1
            return tf.argmax(targets, -1) if is_sparse else targets
        if not self.is_one_of_many:
            return tf.cast(targets, keras.config.floatx())[..., None]
        if self.loss.takes_class_numbers(self.shape):
            return targets
        return tf.one_hot(tf.cast(targets, tf.int32), len(self.names), dtype=keras.config.floatx())

    def _by_position(self, weights: list[float]) -> Any:
        """scikit-learn sorts the classes, so only sorted labels leave no doubt of the order."""
        if list(self.names) != sorted(self.names) or len(weights) != len(self.names):
            raise VocabError(
                f"`class_weight` is {len(weights)} weights without names, which fit only as many "
                "labels in sorted order. Pass dict(zip(classes, weights))."
            )
        return zip(self.names, weights, strict=True)

    def _class_number(self, key: Any) -> int:
        try:
            return int(self._numbers(columns.labels([key]), 0, allows_blank=False)[0])
        except VocabError as error:
            raise VocabError(str(error).replace("In row 0,", "In `class_weight`,")) from None

    def _decide(self, scores: tf.Tensor, top_k: int | None) -> tuple[tf.Tensor, tf.Tensor]:
        chances = self._probabilities(scores)
        if not self.is_one_of_many:
            is_second = chances[..., 0] > (self.threshold or 0.5)
            if top_k is None:
                chosen = tf.where(is_second, chances[..., 0], 1 - chances[..., 0])
                return tf.cast(is_second, tf.int32), chosen
            return tf.math.top_k(tf.concat([1 - chances, chances], -1), min(top_k, 2))[::-1]
        if top_k is None:
            numbers, chances = tf.argmax(chances, -1, tf.int32), tf.reduce_max(chances, -1)
        else:
            chances, numbers = tf.math.top_k(chances, min(top_k, len(self.names)))
        if self.threshold:
            numbers = tf.where(chances >= self.threshold, numbers, -1)
        return numbers, chances
