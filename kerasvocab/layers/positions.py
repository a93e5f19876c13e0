"""Learned positions that count real steps only."""

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import require_count
from kerasvocab.graph.checks import require
from kerasvocab.keras_compat.internals import Shape
from kerasvocab.layers.base import OurLayer


@keras.saving.register_keras_serializable("kerasvocab")
class PositionEmbedding(OurLayer, keras.Layer):
    """Adds a learned vector for each real step's position, and keeps the mask.

    It maps (N, steps, channels) to the same shape. A text's first token has position 0, on
    whichever side it is padded.

    Args:
        max_len: The number of positions. Give `MaskedPad` the same, as a longer text is an error.
        initializer: How the vectors start.

    Example:
        >>> PositionEmbedding(128)(tf.ones((2, 5, 16))).shape
        TensorShape([2, 5, 16])
    """

    def __init__(
        self, max_len: int, *, initializer: str | keras.Initializer = "uniform", **kwargs: object
    ) -> None:
        super().__init__(**kwargs)
        self.max_len = require_count("max_len", max_len)
        self.initializer = keras.initializers.get(initializer)
        self.input_spec = keras.InputSpec(ndim=3)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        """Make a vector of the inputs' width for each position."""
        self.embeddings = self.add_weight(
            (self.max_len, input_shape[-1]), self.initializer, name="embeddings"
        )

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        """Add the positions' vectors."""
        is_real = tf.ones(tf.shape(inputs)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        counts = tf.cast(is_real, tf.int32)
        places = tf.cumsum(counts, axis=1, exclusive=True) * counts
        fits = places < self.max_len
        message = (
            f"A text has more than the {self.max_len} tokens that layer {self.name!r} has "
            f"positions for. Cut it with MaskedPad(max_len={self.max_len})."
        )
        with require(tf.reduce_all(fits), message):
            places = tf.minimum(places, self.max_len - 1)
        vectors = tf.gather(tf.cast(self.embeddings, inputs.dtype), places)
        # XLA skips assertions, so there a text that is too long gives NaN.
        vectors = tf.where(fits[..., None], vectors, tf.cast(np.nan, inputs.dtype))
        return tf.where(is_real[..., None], inputs + vectors, inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """The shape of the inputs."""
        return input_shape

    def get_config(self) -> dict[str, object]:
        """The arguments, for saving."""
        initializer = keras.initializers.serialize(self.initializer)
        return {**super().get_config(), "max_len": self.max_len, "initializer": initializer}
