"""A tensor's mask as a node of a Functional graph."""

from typing import Any

import keras

from kerasvocab.keras_compat import internals


@keras.saving.register_keras_serializable("kerasvocab")
class MaskOf(keras.Layer):
    """It becomes part of a model only where the user passes a mask on by hand."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.built = True

    def call(self, inputs: Any) -> Any:
        return internals.mask_of(inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs.shape[:2], "bool")
