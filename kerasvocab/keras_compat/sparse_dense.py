"""Dense on a sparse batch, in a model that holds our layers.

Keras gathers a row of the kernel for each entry, which takes several times as long as this.
"""

from collections.abc import Callable

import keras
import tensorflow as tf

from kerasvocab.keras_compat import mask_mends
from kerasvocab.keras_compat.internals import around


def install() -> None:
    around(keras.layers.Dense, "call", _call)


def _call(
    original: Callable[..., tf.Tensor],
    layer: keras.layers.Dense,
    inputs: tf.Tensor | tf.SparseTensor,
    *args: object,
    **kwargs: object,
) -> tf.Tensor:
    is_bags = isinstance(inputs, tf.SparseTensor) and inputs.shape.rank == 2
    if not (is_bags and mask_mends.is_in_our_model() and layer.compute_dtype == "float32"):
        return original(layer, inputs, *args, **kwargs)
    product = tf.sparse.sparse_dense_matmul(inputs, tf.convert_to_tensor(layer.kernel))
    return layer.activation(product if layer.bias is None else product + layer.bias)
