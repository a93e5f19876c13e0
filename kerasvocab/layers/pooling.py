"""Max pooling that padding cannot win."""

import keras
import tensorflow as tf

from kerasvocab.keras_compat.internals import Shape
from kerasvocab.layers.base import OurLayer


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedMaxPooling(OurLayer, keras.Layer):
    """The maximum over a text's real steps: (N, steps, channels) to (N, channels).

    A row without a real step gives zeros.

    Example:
        >>> from kerasvocab import MaskedPad
        >>> MaskedMaxPooling()(MaskedPad()([[[-3.0]], [[1.0], [2.0]]])).numpy().tolist()
        [[-3.0], [2.0]]
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=3)
        self.supports_masking = True
        self.built = True

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        """Pool a dense batch with a mask, or a ragged one."""
        if isinstance(inputs, tf.RaggedTensor):
            inputs, mask = inputs.to_tensor(), tf.sequence_mask(inputs.row_lengths())
        if mask is None:
            return tf.reduce_max(inputs, axis=1)
        is_real = tf.cast(mask, tf.bool)[..., None]
        pooled = tf.reduce_max(tf.where(is_real, inputs, inputs.dtype.min), axis=1)
        return tf.where(tf.reduce_any(is_real, axis=1), pooled, tf.zeros_like(pooled))

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        """The steps are gone, and so is their mask."""
        return

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """(N, channels)."""
        return (input_shape[0], input_shape[2])
