"""A tensor's mask as a node of a Functional graph."""

import keras
import tensorflow as tf

from kerasvocab.keras_compat import internals
from kerasvocab.layers.base import OurLayer


@keras.saving.register_keras_serializable("kerasvocab")
class MaskOf(OurLayer, keras.Layer):
    """It becomes part of a model only where the user passes a mask on by hand."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor | None:
        return internals.mask_of(inputs)

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        return None

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape[:2], "bool")
