"""A convolution that padding cannot reach."""

from typing import Literal

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.layers.base import OurLayer


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedConv1D(OurLayer, keras.layers.Conv1D):
    """A `keras.layers.Conv1D` that sees zeros in place of padding, and passes the mask on.

    It maps (N, steps, channels) to (N, steps, filters): one output for each token, however short
    the text. Its weights are those of a `Conv1D`.

    Args:
        filters: The number of output channels.
        kernel_size: The number of steps in a window.
        padding: "same" centres each window on its token, and "causal" ends it there.
        **kwargs: As for `keras.layers.Conv1D`, except that `strides` is always 1.

    Example:
        >>> MaskedConv1D(4, 5, activation="relu")(tf.ones((1, 1, 8))).shape
        TensorShape([1, 1, 4])
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        *,
        padding: Literal["same", "causal"] = "same",
        **kwargs: object,
    ) -> None:
        kwargs["data_format"] = kwargs.get("data_format") or "channels_last"
        super().__init__(filters, kernel_size, padding=padding, **kwargs)
        if self.padding == "valid" or self.strides != (1,) or self.data_format != "channels_last":
            raise VocabError(
                'MaskedConv1D gives one output for each token, so it needs padding="same" or '
                '"causal", strides=1 and data_format="channels_last".'
            )
        self.supports_masking = True

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        """Convolve the real steps."""
        if mask is not None:
            inputs = tf.where(tf.cast(mask, tf.bool)[..., None], inputs, tf.zeros_like(inputs))
        return super().call(inputs)
