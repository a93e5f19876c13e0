"""Labels and weights for each token, cut and padded as the ids are."""

import contextlib
import dataclasses
from collections.abc import Mapping

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.checks import require
from kerasvocab.inputs.columns import Batch
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training.outputs import Output


def has_rows(target: Batch, output: Output) -> bool:
    """Whether `target` holds a label for each token of an output that has tokens."""
    if isinstance(target, tf.RaggedTensor) or target.shape.rank < 2:
        return target.shape.rank >= 2
    # Where a fixed length has lost its mask, labels of that length are the model's own business.
    return output.has_mask or output.shape[1] is None or target.shape[1] != output.shape[1]


def is_per_text(weights: Batch) -> bool:
    return isinstance(weights, tf.Tensor) and weights.shape.as_list()[1:] in ([], [1])


@dataclasses.dataclass
class Tokens:
    """One batch, as it went into a pad."""

    pad: MaskedPad
    ids: Batch
    coarse_width: bool
    first_row: tf.Tensor  # its place in the data, for messages
    texts: tf.Tensor | None

    def aligned(self, target: Batch, output: Output, *, are_labels: bool) -> tf.Tensor:
        padded = self.pad.pad_like(self._real(target, are_labels), self.ids, self.coarse_width)
        lacks_axis = are_labels and padded.shape.rank == 2 and output.shape[2:] == (1,)
        return padded[..., None] if lacks_axis else padded

    def _real(self, target: Batch, are_labels: bool) -> tf.Tensor:
        """One label for each id. Rows that were padded with zeros lose that padding."""
        values, splits = as_rows(target)
        given = arrays.lengths_of(splits)
        ids = as_rows(self.ids, mask_of(self.ids))
        tokens = arrays.lengths_of(ids.splits)
        max_len, is_before = self.pad.max_len, self.pad.padding == "pre"
        # Lists of one length may be labels for words, which are not always tokens.
        may_be_padded = tf.equal(given, max_len or -1)
        if not isinstance(target, tf.RaggedTensor):
            may_be_padded |= given >= tokens
        used = tf.minimum(given, tokens)
        starts = splits[1:] - used if is_before else splits[:-1]
        if are_labels:
            labelled = arrays.splits_of(tf.cast(_classes(values) > 0, tf.int32))
            in_use = arrays.take(labelled, starts + used) - arrays.take(labelled, starts)
            may_be_padded &= in_use == arrays.lengths_of(arrays.take(labelled, splits))
        with self._requiring(may_be_padded | (given == tokens), given, tokens, are_labels):
            # A row that was cut already lacks the labels of the tokens that will be cut.
            lacking = tokens - used if self.pad.truncating == "pre" else 0
            rows = arrays.row_numbers(ids.splits)
            places = tf.range(tf.size(rows)) + arrays.take(starts - lacking - ids.splits[:-1], rows)
        first = arrays.take(starts, rows)
        return arrays.take(
            values, tf.clip_by_value(places, first, first + arrays.take(used, rows) - 1)
        )

    def _requiring(
        self, fits: tf.Tensor, given: tf.Tensor, tokens: tf.Tensor, are_labels: bool
    ) -> contextlib.AbstractContextManager[None]:
        row = tf.argmin(tf.cast(fits, tf.int32), output_type=tf.int32)
        text = (
            [] if self.texts is None else [' ("', tf.strings.substr(self.texts[row], 0, 40), '")']
        )
        return require(
            tf.reduce_all(fits),
            *[
                "Row ",
                self.first_row + row,
                *text,
                " has ",
                tokens[row],
                " tokens and ",
                given[row],
            ],
            f" {'labels' if are_labels else 'weights'}. Give one for each id of "
            "vocab.encode(text), or an array padded with zeros.",
        )


def _classes(labels: tf.Tensor) -> tf.Tensor:
    """A flat run of labels as numbers, whether they are sparse or one-hot."""
    if labels.shape.rank == 1 or labels.shape[-1] == 1:
        return tf.cast(tf.reshape(labels, [-1]), tf.float32)
    return tf.cast(tf.argmax(tf.reshape(labels, [tf.shape(labels)[0], -1]), -1), tf.float32)


def class_weights(labels: tf.Tensor, class_weight: Mapping[int, float]) -> tf.Tensor:
    """A weight for each token. Keras would take a row of labels for one one-hot label."""
    classes = _classes(as_rows(labels).values)
    weights = tf.ones_like(classes, keras.config.floatx())
    for label, weight in class_weight.items():
        weights = tf.where(classes == float(label), float(weight), weights)
    return tf.reshape(weights, tf.shape(labels)[:2])
