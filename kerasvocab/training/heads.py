"""What an output's units mean: names to numbers for training, and scores to names afterwards."""

import dataclasses
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.checks import require
from kerasvocab.inputs import sequences, texts
from kerasvocab.inputs.columns import Batch
from kerasvocab.spec import sealed_json
from kerasvocab.vocab import Vocab

Name = str | int
Labels = Iterable[Name] | Vocab


@dataclasses.dataclass(frozen=True)
class Head:
    """The names of one output. With a `vocab`, they are its tokens, and targets are texts."""

    names: tuple[Name, ...]
    shape: tuple[int | None, ...]  # the output's, with an axis of units at the end
    multi_label: bool
    threshold: float
    vocab: Vocab | None = None

    @classmethod
    def of(
        cls, labels: Labels, shape: tuple[int | None, ...], multi_label: bool, threshold: float
    ) -> "Head":
        if not isinstance(threshold, float | np.floating) or not 0 < threshold < 1:
            raise VocabError(f"`threshold` is a probability between 0 and 1, not {threshold!r}.")
        if isinstance(labels, Vocab):
            tokens = tuple(token or "" for token in labels.tokens)
            return cls(tokens, shape, False, float(threshold), labels)
        return cls(_checked_names(labels), shape, bool(multi_label), float(threshold))

    @property
    def is_binary(self) -> bool:
        """One unit, which scores the second of two names."""
        return self.shape[-1] == 1 and not self.multi_label

    def require_fit(self, output_name: str) -> None:
        units, count = self.shape[-1], len(self.names)
        if count != (2 if self.is_binary else units):
            given = "ids in its vocabulary" if self.vocab else f"labels, {list(self.names)!r:.100}"
            needs = "two names, the second for a high score" if units == 1 else "one for each unit"
            raise VocabError(
                f"Output {output_name!r} has {units} units, but {count:,} {given}. It needs "
                f"{needs}."
            )

    @property
    def identity(self) -> object:
        """What weights must have been trained under."""
        return (
            self.vocab.fingerprint if self.vocab else list(map(sealed_json.store_text, self.names))
        )

    def spelled(self) -> tf.Tensor:
        return texts.as_tensor([str(int(n)) if isinstance(n, int) else n for n in self.names])

    def number_of(self, name: object) -> int:
        """For a key of `class_weight`."""
        given = texts.as_tensor([name]) if isinstance(name, str) else tf.constant([name])
        return int(self._numbers(given, allows_blank=False)[0])

    def targets(self, given: Batch) -> Batch:
        """Class numbers, or rows of 0 and 1 for several labels. Rows of scores stay as they are."""
        is_table = isinstance(given, tf.Tensor) and given.dtype != tf.string
        has_units = (
            is_table and given.shape.rank == len(self.shape) and given.shape[-1] == self.shape[-1]
        )
        if (has_units and not self.is_binary) or (self.vocab and given.dtype == tf.string):
            return given
        if self.is_binary and given.dtype.is_floating and not self._has_numeric_names:
            return given  # possibly soft labels
        has_rows = given.shape.rank > 1
        numbers = tf.ragged.map_flat_values(self._numbers, given, allows_blank=has_rows)
        if not self.multi_label:
            extra_axes = numbers.shape[len(self.shape) - 1 :]
            is_column = isinstance(numbers, tf.Tensor) and extra_axes == [1]
            return numbers[..., 0] if is_column else numbers
        rows = sequences.as_rows(numbers if has_rows else numbers[:, None])
        chosen = arrays.keep(rows, rows.values >= 0)
        places = tf.stack([arrays.row_numbers(chosen.splits), chosen.values], axis=1)
        shape = [tf.size(rows.splits) - 1, len(self.names)]
        return tf.minimum(tf.scatter_nd(places, tf.ones_like(chosen.values, tf.float32), shape), 1)

    @property
    def _has_numeric_names(self) -> bool:
        is_numeral = (isinstance(n, int) or n.lstrip("-").isdecimal() for n in self.names)
        return self.vocab is None and all(is_numeral)

    def _numbers(self, given: tf.Tensor, allows_blank: bool) -> tf.Tensor:
        """Numbers are names where the names are numbers, and else positions. A blank gives -1."""
        flat, count = tf.reshape(given, [-1]), len(self.names)
        is_valid = tf.ones_like(flat, tf.bool)
        if flat.dtype == tf.string:
            shown = flat
        else:
            whole = tf.cast(flat, tf.int64)
            is_valid = tf.cast(whole, flat.dtype) == flat
            shown = tf.as_string(whole)
            if flat.dtype.is_floating:
                shown = tf.where(is_valid, shown, tf.as_string(flat, shortest=True))
        if flat.dtype == tf.string or self._has_numeric_names:
            numbers = tf.unique(tf.concat([self.spelled(), shown], 0)).idx[count:]
            numbers = tf.where((numbers >= count) & (shown == ""), -1, numbers)
        else:
            numbers = tf.cast(whole, tf.int32)
        is_valid &= (numbers < count) & ((numbers >= 0) | allows_blank)
        numbers = tf.reshape(numbers, tf.shape(given))
        if tf.executing_eagerly() and is_valid.numpy().all():  # the message takes most of the time
            return numbers
        first = tf.concat([arrays.take(shown, arrays.positions(~is_valid)), [""]], 0)[0]
        message = ['The label "', tf.strings.substr(first, 0, 60), "\" is not among the model's: "]
        with require(tf.reduce_all(is_valid), *message, f"{list(self.names)!a:.200}."):
            return tf.ensure_shape(numbers, given.shape)

    def for_loss(self, targets: tf.Tensor, loss: object) -> tf.Tensor:
        """Class numbers, as this loss takes them."""
        if targets.shape.rank >= len(self.shape):
            return targets
        if self.is_binary:
            return tf.cast(targets, keras.config.floatx())[..., None]
        if _takes_class_numbers(loss, self.shape):
            return targets
        return tf.one_hot(tf.cast(targets, tf.int32), len(self.names), dtype=keras.config.floatx())

    def probabilities(self, scores: tf.Tensor, are_logits: bool) -> tf.Tensor:
        """One for each name."""
        scores = tf.cast(scores, tf.float32)
        if are_logits:
            scores = (tf.sigmoid if self.is_binary or self.multi_label else tf.nn.softmax)(scores)
        return tf.concat([1 - scores, scores], -1) if self.is_binary else scores

    def decide(self, probabilities: tf.Tensor, top_k: int | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The chosen names' numbers and probabilities. Where several can be, -1 is no name."""
        if top_k is not None or self.multi_label:
            scores, numbers = tf.math.top_k(
                probabilities, min(top_k or len(self.names), len(self.names))
            )
            return numbers if top_k else tf.where(scores > self.threshold, numbers, -1), scores
        if self.is_binary:
            is_second = probabilities[..., 1] > self.threshold
            scores = tf.where(is_second, probabilities[..., 1], probabilities[..., 0])
            return tf.cast(is_second, tf.int32), scores
        return tf.argmax(probabilities, -1, tf.int32), tf.reduce_max(probabilities, -1)

    def named(self, numbers: tf.Tensor) -> tf.Tensor:
        """In a graph. Whole numbers stay numbers, unless some places must be left empty."""
        if numbers.shape.rank == 1 and all(isinstance(name, int) for name in self.names):
            return tf.gather(tf.constant(list(map(int, self.names)), tf.int64), numbers)
        with tf.device(arrays.HOST):
            return tf.gather(tf.concat([[""], self.spelled()], 0), numbers + 1)


def _checked_names(labels: object) -> tuple[Name, ...]:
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


def _takes_class_numbers(loss: Any, shape: tuple[int | None, ...]) -> bool:
    """Keras's sparse losses do. The user's own is tried, on shapes that cannot broadcast."""
    if loss is None:
        return True
    function = keras.losses.get(loss) if isinstance(loss, str) else loss
    function = getattr(function, "fn", function)
    if getattr(function, "__module__", "").startswith("keras."):
        return "sparse" in getattr(function, "__name__", "").lower()
    units = shape[-1] or 2
    sizes = [units + 1 if units < 100 else 2, *(size or 3 + (units == 3) for size in shape[1:-1])]
    with tf.init_scope():
        try:
            loss(tf.zeros(sizes), tf.fill([*sizes, units], 1 / units))
        except (ValueError, tf.errors.InvalidArgumentError):
            return False
    return True
