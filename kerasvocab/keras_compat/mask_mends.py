"""The places where Keras's own layers let padding through, mended in their classes.

Only a change to the classes also reaches layers that a `.keras` file creates. A mend applies
while a model that holds one of our layers runs, or where a mask comes from one of them. Every
other model was trained without the mends, and runs as if we had not been imported.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import keras
import tensorflow as tf

from kerasvocab.keras_compat.internals import OurLayer, around, mask_of, with_mask

Value = TypeVar("Value")
Call = Callable[..., Any]
_OURS = "_kerasvocab_made"
# None where no model decides, so that the mask itself has to.
_mends: contextvars.ContextVar[bool | None] = contextvars.ContextVar("mends", default=None)
_passes_rnn_masks = contextvars.ContextVar("passes_rnn_masks", default=False)
_is_keras_2 = contextvars.ContextVar("is_keras_2", default=False)


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def mended() -> contextlib.AbstractContextManager[None]:
    """For the call of a model that holds our layers."""
    return _setting(_mends, True)


def is_in_our_model() -> bool:
    return _mends.get() is not None


@contextlib.contextmanager
def as_in_keras(version: str) -> Iterator[None]:
    """Run layers as that release of Keras does, for a model that must keep its old predictions."""
    with (
        _setting(_mends, False),
        _setting(_passes_rnn_masks, version != "3.16.0"),
        _setting(_is_keras_2, not version.startswith("3")),
    ):
        yield


def _carrier(tensor: object) -> object:
    """A ragged tensor has no mask, so it carries the mark itself."""
    return tensor if isinstance(tensor, tf.RaggedTensor) else mask_of(tensor)


def mark_as_ours(tensors: object) -> None:
    for carrier in map(_carrier, keras.tree.flatten(tensors)):
        if carrier is not None:
            setattr(carrier, _OURS, True)


def is_ours(tensors: object) -> bool:
    """Whether one of the tensors has a mask that goes back to one of our layers."""
    return any(hasattr(_carrier(tensor), _OURS) for tensor in keras.tree.flatten(tensors))


def install() -> None:
    layers = keras.layers
    around(keras.Layer, "_set_mask_metadata", _hand_mark_on)
    for cls in (layers.RNN, layers.Bidirectional, layers.TimeDistributed):
        # Keras 3.16.0, unlike earlier releases, switches this off in these classes' constructors.
        cls.supports_masking = property(
            lambda layer: layer._supports_masking or _passes_rnn_masks.get(),
            keras.Layer.supports_masking.fset,
        )
    mends: list[tuple[type, str, Call]] = [
        (layers.RNN, "__call__", _call_recurrent),
        (layers.Bidirectional, "__call__", _call_recurrent),
        (layers.TimeDistributed, "__call__", _call_passing_mask),
        (layers.MultiHeadAttention, "__call__", _call_attention),
        (layers.GlobalAveragePooling1D, "call", _average),
        (layers.GlobalMaxPooling1D, "__call__", _maximum),
    ]
    for cls, name, mend in mends:
        around(cls, name, functools.partial(_where_ours, mend))


def _hand_mark_on(
    original: Call, layer: keras.Layer, inputs: object, outputs: object, mask: object
) -> None:
    original(layer, inputs, outputs, mask)
    masks = keras.tree.flatten(mask)
    is_marked = isinstance(layer, OurLayer) or any(hasattr(part, _OURS) for part in masks)
    # Someone else's model makes its own mask from ids, wherever those came from.
    if is_marked and not (isinstance(layer, keras.layers.Embedding) and _is_foreign(layer)):
        mark_as_ours(outputs)


def _is_foreign(layer: keras.Layer) -> bool:
    context = layer._get_call_context()
    return not isinstance(layer, OurLayer) and isinstance(context.entry_layer, keras.Model)


def _where_ours(
    mend: Call, original: Call, layer: keras.Layer, /, *args: object, **kwargs: object
) -> object:
    applies = _mends.get()
    if applies is None:
        applies = isinstance(layer, OurLayer) or is_ours((args, kwargs))
    # Keras 2 had neither fault with initial states nor that of attention.
    if applies or (_is_keras_2.get() and mend in (_call_recurrent, _call_attention)):
        return mend(layer, functools.partial(original, layer), *args, **kwargs)
    return original(layer, *args, **kwargs)


def _call_passing_mask(_: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    with _setting(_passes_rnn_masks, True):
        return call(*args, **kwargs)


def _call_recurrent(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Keras passes no mask beside an initial state, and does not reverse it with the outputs."""
    mask = mask_of(args[0] if args else kwargs.get("sequences"))
    if tf.is_tensor(mask) and len(args) < 3 and kwargs.get("mask") is None:
        kwargs["mask"] = mask
    results = _call_passing_mask(layer, call, *args, **kwargs)
    outputs = keras.tree.flatten(results)[0]
    if reverses_steps(layer) and not _is_keras_2.get() and tf.is_tensor(mask_of(outputs)):
        mark_as_ours(with_mask(outputs, tf.reverse(mask_of(outputs), [1])))
    return results


def reverses_steps(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.RNN) and layer.go_backwards and layer.return_sequences


def _call_attention(_: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> object:
    """Keras wipes the masks off the inputs, so that a residual connection would see padding."""
    masks = [(tensor, mask_of(tensor)) for tensor in keras.tree.flatten((args, kwargs))]
    results = call(*args, **kwargs)
    for tensor, mask in masks:
        if mask is not None:
            with_mask(tensor, mask)
    return results


def _average(
    layer: keras.Layer, call: Call, /, inputs: tf.Tensor, mask: tf.Tensor | None = None
) -> tf.Tensor:
    """Keras divides by zero for a text without a step. Here it averages to zeros."""
    if isinstance(inputs, tf.RaggedTensor):
        return _zeros_for_empty_rows(call(inputs), inputs.row_lengths() == 0)
    if mask is None:
        return call(inputs)
    mask = tf.cast(mask, tf.bool)
    is_empty = ~tf.reduce_any(mask, axis=1)
    return _zeros_for_empty_rows(call(inputs, mask | is_empty[:, None]), is_empty)


def _maximum(_: keras.Layer, call: Call, /, inputs: tf.Tensor, **kwargs: object) -> tf.Tensor:
    pooled = call(inputs, **kwargs)
    is_ragged = isinstance(inputs, tf.RaggedTensor)
    return _zeros_for_empty_rows(pooled, inputs.row_lengths() == 0) if is_ragged else pooled


def _zeros_for_empty_rows(pooled: tf.Tensor, is_empty: tf.Tensor) -> tf.Tensor:
    is_empty = tf.reshape(is_empty, [-1] + [1] * (pooled.shape.rank - 1))
    return tf.where(is_empty, tf.zeros_like(pooled), pooled)
