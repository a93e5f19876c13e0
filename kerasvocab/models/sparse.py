"""Keras's layers behind a sparse bag of tokens."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf

from kerasvocab.keras_compat import instances, internals
from kerasvocab.keras_compat.instances import Call
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.base import current_wiring

_BY_ROWS = contextvars.ContextVar[Sequence[keras.Layer]]("by_rows", default=())


@contextlib.contextmanager
def gradients_by_rows(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """A Dense among these gets a gradient only for the tokens in its bags. It must run once."""
    token = _BY_ROWS.set(layers)
    try:
        yield
    finally:
        _BY_ROWS.reset(token)


def mend(layers: list[keras.Layer]) -> None:
    bags = [layer for layer in layers if isinstance(layer, BagOfTokens)]
    for layer in layers if bags else ():
        is_stock = internals.is_keras_own(layer) and not isinstance(layer, keras.Model)
        if type(layer) is keras.layers.Dense or (is_stock and any(bag.sparse for bag in bags)):
            instances.wrap(layer, "call", _call)


def _call(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Dense and Dropout work on the entries. The others, which mostly cannot, get dense rows."""
    if current_wiring() is None or not any(map(_is_bags, keras.tree.flatten(args))):
        return call(*args, **kwargs)
    bags: tf.SparseTensor = args[0]
    # Keras gathers a row of the kernel for each entry. That takes several times as long as this
    # product, but is the only way that a GPU has under determinism.
    has_product = layer.compute_dtype == "float32" and not internals.is_op_determinism_enabled()
    if isinstance(layer, keras.layers.Dense) and has_product:
        multiply = _by_rows if layer in _BY_ROWS.get() else tf.sparse.sparse_dense_matmul
        product = multiply(bags, tf.convert_to_tensor(layer.kernel))
        return layer.activation(product if layer.bias is None else product + layer.bias)
    if isinstance(layer, keras.layers.Dense):
        return call(*args, **kwargs)
    if type(layer) is keras.layers.Dropout and layer.noise_shape is None:
        dropped = bags.with_values(call(bags.values, **kwargs))
        dropped.set_shape(bags.shape)
        return dropped
    return call(*keras.tree.map_structure(_dense, args), **kwargs)


def _by_rows(bags: tf.SparseTensor, kernel: tf.Tensor) -> tf.Tensor:
    """The product from the kernel's rows for the batch's own tokens, each taken once."""
    rows, ids = tf.unstack(tf.cast(bags.indices, tf.int32), axis=1)
    ids, columns = tf.unique(ids)
    ids = tf.pad(ids, [[0, -tf.size(ids) % 256]])  # oneDNN compiles a kernel for each new shape
    shape = [tf.cast(bags.dense_shape[0], tf.int32), tf.size(ids)]
    cells = tf.math.unsorted_segment_sum(
        bags.values, rows * shape[1] + columns, shape[0] * shape[1]
    )
    return tf.reshape(cells, shape) @ tf.gather(kernel, ids)


def _is_bags(value: object) -> bool:
    return isinstance(value, tf.SparseTensor) and value.shape.rank == 2


def _dense(value: tf.SparseTensor) -> tf.Tensor:
    return tf.ensure_shape(tf.sparse.to_dense(value), value.shape) if _is_bags(value) else value
