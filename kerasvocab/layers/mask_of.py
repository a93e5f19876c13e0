"""A tensor's mask as a node of a Functional graph."""

import keras
import tensorflow as tf

from kerasvocab.keras_compat import internals


@keras.saving.register_keras_serializable("kerasvocab")
class MaskOf(keras.Operation):
    """It becomes part of a model where a mask is passed on by hand, or by Keras 3.15.

    It is no layer, so that `model.layers` is the same under every release of Keras.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor | None:
        return internals.mask_of(inputs)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape[:2], "bool")

    @classmethod
    def from_config(cls, config: dict[str, str]) -> "MaskOf":
        return cls(name=config["name"])  # format 2 has a layer's other settings too
