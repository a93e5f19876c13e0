"""Metrics that leave padding out. Keras's own either ignore the mask or average it over a row."""

import keras
import tensorflow as tf

from kerasvocab.keras_compat import instances, internals
from kerasvocab.keras_compat.instances import Call
from kerasvocab.keras_compat.internals import CompileMetrics, MetricsList, mask_of, with_mask


def mend(model: keras.Model) -> None:
    """For the metrics of its latest `compile`."""
    if compiled := internals.compiled_metrics(model):
        instances.wrap(compiled, "update_state", _update_outputs)


def _update_outputs(
    compiled: CompileMetrics,
    update: Call,
    y_true: object,
    y_pred: object,
    *args: object,
    **kwargs: object,
) -> None:
    if not compiled.built:
        compiled.build(y_true, y_pred)
    for listed in internals.metric_lists(compiled):
        instances.wrap(listed, "update_state", _update_output)
    update(y_true, y_pred, *args, **kwargs)


def _update_output(
    listed: MetricsList,
    update: Call,
    y_true: tf.Tensor,
    y_pred: tf.Tensor,
    sample_weight: tf.Tensor | None = None,
) -> None:
    mask = mask_of(y_pred)
    if not (isinstance(mask, tf.Tensor) and mask.shape.rank == 2 and isinstance(y_true, tf.Tensor)):
        update(y_true, y_pred, sample_weight)
        return
    weights = tf.cast(mask, tf.float32)
    if sample_weight is not None:
        weights *= tf.reshape(tf.cast(sample_weight, tf.float32), [tf.shape(mask)[0], -1])
    for metric in listed.metrics:
        if isinstance(metric, keras.metrics.MeanMetricWrapper):
            _update_mean(metric, y_true, y_pred, weights)
        elif type(metric).update_state.__module__.startswith("keras."):
            labels, scores = (_one_row_a_token(part, mask) for part in (y_true, y_pred))
            metric.update_state(labels, scores, sample_weight=tf.reshape(weights, [-1]))
        else:  # the user's own, which may need whole rows
            metric.update_state(y_true, y_pred, sample_weight=weights)


def _update_mean(
    metric: keras.metrics.MeanMetricWrapper,
    y_true: tf.Tensor,
    y_pred: tf.Tensor,
    weights: tf.Tensor,
) -> None:
    """Its function gives a value for each step, for each row, or one for all that it is shown."""
    function, mask = internals.wrapped_function(metric), tf.cast(mask_of(y_pred), tf.bool)
    y_true, y_pred = (tf.identity(tf.cast(part, metric.dtype)) for part in (y_true, y_pred))
    values = tf.convert_to_tensor(function(y_true, with_mask(y_pred, mask)))
    if values.shape.rank == 0:
        values = function(*(tf.boolean_mask(part, mask)[None] for part in (y_true, y_pred)))
        weights = tf.reduce_sum(weights)
    elif values.shape.rank == 1:
        weights = tf.reduce_max(weights, axis=1)
    # Flat, as Keras would average the weights over the width, and wide batches count for less.
    weights = tf.reshape(weights, [-1])
    values = tf.reduce_mean(tf.reshape(tf.cast(values, metric.dtype), [tf.size(weights), -1]), 1)
    keras.metrics.Mean.update_state(metric, tf.where(weights != 0, values, 0), weights)


def _one_row_a_token(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """With zeros for padding, since a label of -1 can be an error even at weight 0."""
    values = tf.reshape(values, [-1, *values.shape[2:]])
    is_real = tf.reshape(tf.cast(mask, tf.bool), [-1] + [1] * (values.shape.rank - 1))
    return tf.where(is_real, values, tf.zeros_like(values))
