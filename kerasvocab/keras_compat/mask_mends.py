"""The places where Keras's own layers let padding through, mended in their classes.

Only a change to the classes also reaches layers that a `.keras` file creates. Apart from the first,
the mends leave alone any model that holds none of our layers: it was trained without them.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import mask_of, with_mask

_passes_rnn_masks = contextvars.ContextVar("passes_rnn_masks", default=True)
_mends_calls = contextvars.ContextVar("mends_calls", default=True)


def install(our_layers: tuple[type, ...]) -> None:
    layers = keras.layers
    # Keras 3.16.0, unlike earlier releases, switches this off in these classes' constructors.
    if not layers.TimeDistributed(layers.Identity(name="probe"), name="probe").supports_masking:
        for cls in (layers.RNN, layers.Bidirectional, layers.TimeDistributed):
            cls.supports_masking = property(lambda _: _passes_rnn_masks.get(), lambda _, __: None)
    _wrap(layers.RNN, _call_recurrent, our_layers)
    _wrap(layers.Bidirectional, _call_recurrent, our_layers)
    _wrap(layers.MultiHeadAttention, _call_attention, our_layers)


@contextlib.contextmanager
def as_in_keras(version: str) -> Iterator[None]:
    """Run layers as that release of Keras does, for a model that must keep its old predictions."""
    rnn_masks, calls = _passes_rnn_masks.set(version != "3.16.0"), _mends_calls.set(False)
    try:
        yield
    finally:
        _passes_rnn_masks.reset(rnn_masks)
        _mends_calls.reset(calls)


def _wrap(cls: Any, mend: Callable[..., Any], our_layers: tuple[type, ...]) -> None:
    original = cls.__call__

    @functools.wraps(original)
    def call(self: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        model = internals.running_model()
        is_ours = model is None or internals.layers_of(model, our_layers)
        if _mends_calls.get() and is_ours:
            return mend(self, functools.partial(original, self), *args, **kwargs)
        return original(self, *args, **kwargs)

    cls.__call__ = call


def _call_recurrent(layer: Any, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Keras passes no mask beside an initial state, and does not reverse it with the outputs."""
    mask = mask_of(args[0] if args else kwargs.get("sequences"))
    if tf.is_tensor(mask) and len(args) < 3 and kwargs.get("mask") is None:
        kwargs["mask"] = mask
    results = call(*args, **kwargs)
    outputs = keras.tree.flatten(results)[0]
    if reverses_steps(layer) and tf.is_tensor(mask_of(outputs)):
        with_mask(outputs, tf.reverse(mask_of(outputs), [1]))
    return results


def reverses_steps(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.RNN) and layer.go_backwards and layer.return_sequences


def _call_attention(_: Any, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Keras wipes the masks off the inputs, so that a residual connection would see padding."""
    masks = [(tensor, mask_of(tensor)) for tensor in keras.tree.flatten((args, kwargs))]
    results = call(*args, **kwargs)
    for tensor, mask in masks:
        if mask is not None:
            with_mask(tensor, mask)
    return results
