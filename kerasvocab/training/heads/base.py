"""An output without labels, which trains on numbers as they are."""

import contextlib
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.checks import require
from kerasvocab.inputs import columns
from kerasvocab.inputs.columns import Batch, Targets
from kerasvocab.keras_compat.graphs import Step
from kerasvocab.models.activations import Loss, activation_behind
from kerasvocab.models.outputs import Output, lookup_before
from kerasvocab.models.plan import Plan
from kerasvocab.training.token_targets import Aligned, TokenBatch

ClassWeights = tuple[tuple[int, float], ...]  # each class's number and weight


class Head:
    is_one_of_many = True  # its units compete, as under a softmax

    def __init__(self, plan: Plan, output: Output, from_logits: bool | None = None) -> None:
        self.plan, self.output, self.declared_logits = plan, output, from_logits
        self.is_version_2 = False  # the format in which a linear layer always gave logits

    @property
    def pad_step(self) -> Step | None:
        """The pad whose steps the output has. One whose tokens have offsets comes first."""

        def lacks_offsets(pad: Step) -> bool:
            lookup = lookup_before(pad)
            return not (lookup and lookup.operation.origin and lookup.operation.vocab.has_offsets)

        return min(self.output.pads, key=lacks_offsets, default=None)

    @property
    def has_tokens(self) -> bool:
        """Whether it takes a target for each token."""
        return any(pad in self.plan.host_steps for pad in self.output.pads)

    @property
    def tags_words(self) -> bool:
        """Whether each word of a list needs a step of its own."""
        return self.has_tokens and not self.output.lookups

    @property
    def loss(self) -> Loss:
        model = self.plan.model
        given = model.loss if model.compiled else None
        if isinstance(given, Mapping):
            return Loss(given.get(self.output.name))
        place = self.plan.outputs.index(self.output)
        return Loss(given[place] if isinstance(given, list | tuple) else given)

    def known_logits(self) -> bool | None:
        """By `from_logits`, or else by the last activation, or else by the loss."""
        activation, loss = activation_behind(self.output.slot), self.loss
        if self.declared_logits is not None:
            return self.declared_logits
        if activation in ("softmax", "sigmoid"):
            return False
        if activation != "linear" or loss.from_logits is not None:
            return loss.from_logits
        # Under the mean squared error, say, a linear layer learns the targets themselves.
        is_sure = self.is_one_of_many or (self.is_version_2 and loss.given is None)
        return True if is_sure and not loss.name else None

    def stored_logits(self) -> bool | None:
        """`from_logits` for the config, unless the last layer will tell again."""
        activation = activation_behind(self.output.slot)
        tells = activation in ("softmax", "sigmoid") or (
            activation == "linear" and self.is_one_of_many
        )
        return self.declared_logits if tells else self.known_logits()

    @property
    def from_logits(self) -> bool:
        if (known := self.known_logits()) is None:
            raise VocabError(
                f"Neither its last layer nor its loss tells what output {self.output.name!r} "
                "gives. Pass TextModel(..., from_logits=True) for logits, or from_logits=False "
                "for scores that run from 0 to 1."
            )
        return known

    def require_trainable(self) -> None:
        """Refuse a last layer or a loss that could not learn the labels."""

    def targets(self, values: Targets, first_row: tf.Tensor | int) -> Batch:
        """The user's targets as checked numbers. `first_row` is the batch's place in the data."""
        table = columns.as_columns(values)
        given = columns.numbers(
            columns.stacked(table) if table else values, as_rows=self.has_tokens
        )
        if self.loss.name:  # the user's own loss may give any number a meaning
            return self._checked_scores(given, first_row, "binary" in self.loss.name)
        return given

    def _checked_scores(self, given: Batch, first_row: tf.Tensor | int, are_chances: bool) -> Batch:
        flat = tf.cast(flat_values(given), tf.float32)
        if not are_chances:
            return require_each(given, tf.math.is_finite(flat), first_row, "is not a number.")
        is_skipped = (flat == -1) & self.has_tokens
        is_valid = ((flat >= 0) & (flat <= 1)) | is_skipped
        return require_each(given, is_valid, first_row, "does not lie between 0 and 1.")

    def aligned(self, targets: Batch, tokens: TokenBatch | None) -> Aligned:
        """One batch's targets, cut and padded as its ids are."""
        if tokens and self._has_rows(targets):
            found = self._aligned_rows(targets, tokens)
            lacks_axis = found.targets.shape.rank == 2 and self.output.shape[2:] == (1,)
            return found._replace(targets=found.targets[..., None]) if lacks_axis else found
        if isinstance(targets, tf.RaggedTensor) and not self.output.slot.tensor.ragged:
            raise VocabError(
                f"The labels come in rows, but output {self.output.name!r} has no step for each "
                "token of a MaskedPad that follows a VocabLookup. For several labels a text, pass "
                "multi_label=True."
            )
        return Aligned(targets, None)

    def _aligned_rows(self, rows: Batch, tokens: TokenBatch, kind: str = "labels") -> Aligned:
        return tokens.of_words(rows, kind) if tokens.words else tokens.of_ids(rows, kind)

    def _has_rows(self, values: Batch) -> bool:
        if isinstance(values, tf.RaggedTensor) or values.shape.rank < 2:
            return values.shape.rank >= 2
        # Where a fixed length has lost its mask, rows of that length are the model's own business.
        width = self.output.shape[1]
        return self.output.has_mask or width is None or values.shape[1] != width

    def aligned_weights(self, weights: Batch, tokens: TokenBatch | None) -> tf.Tensor:
        if tokens is None:
            return weights
        if isinstance(weights, tf.Tensor) and weights.shape.as_list()[1:] in ([], [1]):
            return tf.reshape(weights, [-1, 1]) * tf.ones_like(tokens.mask, weights.dtype)
        has_rows = self._has_rows(weights)
        return self._aligned_rows(weights, tokens, "weights").targets if has_rows else weights

    def for_loss(self, targets: tf.Tensor) -> tf.Tensor:
        return targets

    def class_weights(self, given: Any) -> ClassWeights:
        """From `class_weight`: a dict, a pandas Series, or scikit-learn's array."""
        pairs = given.items() if hasattr(given, "items") else self._by_position(list(given))
        return tuple((self._class_number(key), float(weight)) for key, weight in pairs)

    def _by_position(self, weights: list[float]) -> Any:
        return enumerate(weights)

    def _class_number(self, key: Any) -> int:
        if not isinstance(key, int | float | np.number | np.bool_):
            raise VocabError(
                f"`class_weight` names {key!r:.40}, but output {self.output.name!r} has no "
                "`labels`. Use the classes' numbers."
            )
        return int(key)

    def weights_by_class(self, targets: tf.Tensor, table: ClassWeights) -> tf.Tensor:
        """One for each text or token, from class numbers or from one-hot rows."""
        if targets.shape.rank > 1 + self.has_tokens:
            targets = targets[..., 0] if targets.shape[-1] == 1 else tf.argmax(targets, -1)
        classes = tf.round(tf.cast(targets, tf.float32))
        known, weights = tf.constant(table, tf.float32)[:, 0], tf.constant(table, tf.float32)[:, 1]
        changes = tf.cast(classes[..., None] == known, tf.float32)
        chosen = tf.reduce_sum(changes * weights, -1) + (1 - tf.reduce_max(changes, -1))
        return tf.cast(chosen, keras.config.floatx())


def flat_values(given: Batch) -> tf.Tensor:
    return tf.reshape(given.flat_values if isinstance(given, tf.RaggedTensor) else given, [-1])


def require_each(given: Batch, is_valid: tf.Tensor, first_row: tf.Tensor | int, why: str) -> Batch:
    """`given`, unless one of its flat values is not valid. The error names that and its row."""
    context: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if not (tf.executing_eagerly() and is_valid.numpy().all()):  # the message takes most time
        at = tf.concat([arrays.positions(~is_valid), [0]], 0)[:1]
        value = tf.concat([flat_values(given), tf.zeros([1], given.dtype)], 0)[at[0]]
        if value.dtype != tf.string:
            value = tf.as_string(tf.cast(value, tf.float64), shortest=True, precision=15)
        values = given.flat_values if isinstance(given, tf.RaggedTensor) else given
        row = at // tf.maximum(tf.reduce_prod(tf.shape(values)[1:]), 1)
        for splits in reversed(getattr(given, "nested_row_splits", ())):
            row = arrays.search(tf.cast(splits[1:], tf.int32), row + 1)
        shown = tf.strings.substr(value, 0, 60)
        context = require(
            tf.reduce_all(is_valid), "In row ", first_row + row[0], ', "', shown, f'" {why}'
        )
    with context:
        return tf.ragged.map_flat_values(tf.identity, given)
