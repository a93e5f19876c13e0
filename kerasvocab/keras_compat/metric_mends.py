"""Metrics that leave padding out. Keras's own either ignore the mask or average it over a row."""

from collections.abc import Callable

import keras
import tensorflow as tf
from keras.src.trainers.compile_utils import MetricsList

from kerasvocab.keras_compat import mask_mends
from kerasvocab.keras_compat.internals import around, mask_of, with_mask


def install() -> None:
    around(MetricsList, "update_state", _update)


def _update(
    original: Callable[..., None],
    listed: MetricsList,
    y_true: tf.Tensor,
    y_pred: tf.Tensor,
    sample_weight: tf.Tensor | None = None,
) -> None:
    mask = mask_of(y_pred)
    is_per_token = mask is not None and tf.is_tensor(mask) and mask.shape.rank == 2
    if not (is_per_token and mask_mends.is_ours(y_pred) and isinstance(y_true, tf.Tensor)):
        original(listed, y_true, y_pred, sample_weight)
        return
    weights = tf.cast(mask, tf.float32)
    if sample_weight is not None:
        weights *= tf.reshape(tf.cast(sample_weight, tf.float32), [tf.shape(mask)[0], -1])
    for metric in listed.metrics:
        if isinstance(metric, keras.metrics.MeanMetricWrapper):
            # It averages the weights over the width, so wider batches would count for less.
            width = tf.cast(tf.shape(mask)[1], tf.float32)
            metric.update_state(y_true, with_mask(tf.identity(y_pred), weights * width))
        elif type(metric).update_state.__module__.startswith("keras."):
            labels, scores = (_one_row_a_token(part, mask) for part in (y_true, y_pred))
            metric.update_state(labels, scores, sample_weight=tf.reshape(weights, [-1]))
        else:  # the user's own, which may need whole rows
            metric.update_state(y_true, y_pred, sample_weight=weights)


def _one_row_a_token(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """With zeros for padding, since a label of -1 can be an error even at weight 0."""
    values = tf.reshape(values, [-1, *values.shape[2:]])
    is_real = tf.reshape(tf.cast(mask, tf.bool), [-1] + [1] * (values.shape.rank - 1))
    return tf.where(is_real, values, tf.zeros_like(values))
