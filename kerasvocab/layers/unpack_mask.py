"""The padding mask as a tensor."""

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.layers.base import OurLayer


@keras.saving.register_keras_serializable("kerasvocab")
class UnpackMask(OurLayer, keras.Layer):
    """From masked ids to plain ids and their mask, for a backbone that takes both as inputs.

    The mask is 1 for a real step and 0 for padding. Comparing the ids with the pad id would be
    wrong where a text can hold that id, as in GPT-2.

    Example:
        >>> from kerasvocab import MaskedPad
        >>> ids, mask = UnpackMask()(MaskedPad()([[7], [7, 0]]))
        >>> ids.numpy().tolist(), mask.numpy().tolist()
        ([[7, 0], [7, 0]], [[1, 0], [1, 1]])
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.built = True

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The ids, and the mask as int32."""
        return tf.identity(inputs), tf.cast(_required(mask), tf.int32)

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        """Neither output has one, so Keras does not warn that the backbone drops it."""
        return

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: keras.KerasTensor | None = None
    ) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        """The symbolic outputs."""
        _required(mask_of(inputs) if mask is None else mask)
        shape = inputs.shape
        return keras.KerasTensor(shape, inputs.dtype), keras.KerasTensor(shape[:2], "int32")


def _required(mask: tf.Tensor | None) -> tf.Tensor:
    if mask is None:
        raise VocabError("UnpackMask's input has no mask. Give it the output of a MaskedPad.")
    return mask
