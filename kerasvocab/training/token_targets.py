"""Labels and weights for each token, cut and padded as the ids are."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.keras_compat.internals import mask_of, with_mask
from kerasvocab.layers.pad import MaskedPad


def is_per_token(output: keras.KerasTensor) -> bool:
    return mask_of(output) is not None or None in output.shape[1:2]


class TokenTargets:
    """For a model with one `MaskedPad`."""

    def __init__(self, model: keras.Model, pad: MaskedPad) -> None:
        self._pad, self._outputs = pad, model.outputs
        names = sorted(model.output) if isinstance(model.output, dict) else model.output_names
        self._outputs_by_name = dict(zip(names, model.outputs, strict=False))

    def _map(self, change: Callable[[Any, keras.KerasTensor], Any], targets: Any) -> Any:
        """Apply `change` to each output's target."""
        if isinstance(targets, Mapping):
            outputs = self._outputs_by_name
            return {k: change(t, outputs[k]) if k in outputs else t for k, t in targets.items()}
        if isinstance(targets, tuple):
            return tuple(change(*pair) for pair in zip(targets, self._outputs, strict=True))
        return change(targets, self._outputs[0])

    def _has_rows(self, target: Any, output: keras.KerasTensor) -> bool:
        if isinstance(target, tf.RaggedTensor):
            return True
        if target.shape.rank < 2 or is_per_token(output):
            return target.shape.rank >= 2
        # A layer such as Conv1D has dropped the mask. Labels of the full width are left as given.
        return len(output.shape) > 2 and target.shape[1] != output.shape[1] == self._pad.max_len

    def ragged(self, batch: tuple[Any, ...]) -> tuple[Any, ...]:
        """One form for all batches of a stream, whether or not a batch's rows are equally long."""

        def labels(target: Any, output: keras.KerasTensor) -> Any:
            if not self._has_rows(target, output):
                return target
            values, splits = as_rows(target)
            return tf.RaggedTensor.from_row_splits(
                tf.cast(values, tf.float32), splits, validate=False
            )

        def weights(target: Any, output: keras.KerasTensor) -> Any:
            return target if _is_per_text(target) else labels(target, output)

        inputs, *targets = batch
        return inputs, *map(self._map, (labels, weights), targets)

    def aligned(
        self, targets: tuple[Any, ...], ids: Any, padded: tf.Tensor, coarse_width: bool
    ) -> tuple[Any, ...]:
        """(labels, weights) in the layout of the `padded` ids."""

        def labels(target: Any, output: keras.KerasTensor) -> Any:
            if not self._has_rows(target, output):
                return target
            return self._pad.pad_like(self._real_labels(target, ids), ids, coarse_width)

        def weights(target: Any, output: keras.KerasTensor) -> Any:
            if _is_per_text(target) and is_per_token(output):
                return tf.reshape(target, [-1, 1]) * tf.ones_like(padded, target.dtype)
            return target if _is_per_text(target) else labels(target, output)

        return tuple(map(self._map, (labels, weights), targets))

    def _real_labels(self, target: Any, ids: Any) -> tf.RaggedTensor:
        """Rows as long as those of the ids. Rows of one length may have been padded already."""
        values, splits = as_rows(target)
        given, tokens = arrays.lengths_of(splits), arrays.lengths_of(as_rows(ids).splits)
        kept = tf.minimum(tokens, self._pad.max_len) if self._pad.max_len else tokens
        is_padded = tf.reduce_all(tf.equal(given, given[:1]) & (given >= kept))
        message = (
            "Each text needs one label for each of its tokens. Compare with vocab.encode(text)."
        )
        fits = is_padded | tf.reduce_all(tf.equal(given, tokens))
        with tf.control_dependencies([tf.Assert(fits, [message])]):
            used = tf.minimum(given, tokens)
        starts = splits[1:] - used if self._pad.padding == "pre" else splits[:-1]
        places = arrays.spans(starts, starts + used)
        return tf.RaggedTensor.from_row_splits(
            arrays.take(values, places.values), places.splits, validate=False
        )


def _is_per_text(weights: Any) -> bool:
    return isinstance(weights, tf.Tensor) and weights.shape.as_list()[1:] in ([], [1])


def counting_each_token(output: Any) -> Any:
    """Keras's metrics average a mask over its width, so wider batches would count for less."""
    mask = mask_of(output)
    if mask is None or mask.shape.rank != 2:
        return output
    width = tf.cast(tf.shape(mask)[1], tf.float32)
    return with_mask(tf.identity(output), tf.cast(mask, tf.float32) * width)


def class_weights(labels: tf.Tensor, class_weight: Mapping[int, float]) -> tf.Tensor:
    """A weight for each token. Keras would take a row of labels for one one-hot label."""
    if labels.shape.rank == 3:
        labels = labels[..., 0] if labels.shape[-1] == 1 else tf.argmax(labels, -1)
    weights = tf.ones_like(labels, keras.config.floatx())
    for label, weight in class_weight.items():
        weights = tf.where(tf.equal(tf.cast(labels, tf.int32), int(label)), float(weight), weights)
    return weights
