"""What happens around the call of any model that holds our layers, whatever its class."""

import contextlib
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import cudnn, internals, mask_mends
from kerasvocab.keras_compat.internals import around, holds_ours, layers_of
from kerasvocab.layers import hints, neighbours, wiring
from kerasvocab.layers.hints import Hints
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad

# Each model's state when it was last wired, and when it last passed the check.
_wired: MutableMapping[keras.Model, object] = weakref.WeakKeyDictionary()
_checked: MutableMapping[keras.Model, object] = weakref.WeakKeyDictionary()
_hints: MutableMapping[keras.Model, Hints] = weakref.WeakKeyDictionary()


def install() -> None:
    around(keras.Model, "__call__", _call)
    around(keras.Model, "export", _export)
    around(keras.Model, "summary", _summary)


def _state_of(model: keras.Model) -> object:
    return (
        id(internals.graph_of(model)),
        [lookup.origin for lookup in layers_of(model, VocabLookup)],
        [
            (pad.max_len, pad.pad_to, pad.padding, pad.truncating)
            for pad in layers_of(model, MaskedPad)
        ],
    )


def wire(model: keras.Model) -> None:
    """Tell each pad where its ids come from, and refuse layers that would misread the padding."""
    if _wired.get(model) != (state := _state_of(model)):
        _hints[model] = wiring.connect(model)
        if _cudnn_would_reject(model):
            for layer in layers_of(model, cudnn.CUDNN_LAYERS):
                if layer.use_cudnn is True:
                    raise VocabError(
                        f"Layer {layer.name!r} has use_cudnn=True, but cuDNN rejects padding "
                        "before the text, and empty rows. Leave use_cudnn out, or use MaskedPad("
                        'padding="post", fill_empty=True) and no backward layer that returns '
                        "sequences."
                    )
        _wired[model] = state


def check(model: keras.Model, example: object = None) -> None:
    """Refuse a model whose output depends on batch neighbours. `example` shows what it takes."""
    model = getattr(model, "checked_model", model)  # a generator is as right as its model
    wire(model)
    state = _wired[model]
    if _checked.get(model) != state and neighbours.check(model, example):
        _checked[model] = state


def is_independent(model: keras.Model) -> bool:
    """Whether the check has run, and shown that padding changes nothing."""
    return _checked.get(model) == _state_of(model)


def _cudnn_would_reject(model: keras.Model) -> bool:
    pads = layers_of(model, MaskedPad)
    paired = [
        inner
        for pair in layers_of(model, keras.layers.Bidirectional)
        for inner in (pair.forward_layer, pair.backward_layer)
    ]
    is_reversed = any(  # which moves the padding to the front
        mask_mends.reverses_steps(layer) and layer not in paired
        for layer in layers_of(model, keras.layers.RNN)
    )
    return any(is_reversed or pad.padding == "pre" or not pad.fill_empty for pad in pads)


def hints_for(model: keras.Model) -> Hints:
    """XLA has no sparse tensors."""
    wire(model)
    return (
        dataclasses.replace(_hints[model], sparse=frozenset())
        if model.compiled and model.jit_compile
        else _hints[model]
    )


@contextlib.contextmanager
def _in_call(model: keras.Model) -> Iterator[None]:
    kernels = cudnn.without_cudnn(model) if _cudnn_would_reject(model) else contextlib.nullcontext()
    with mask_mends.mended(), hints.applied(hints_for(model)), kernels:
        yield


@contextlib.contextmanager
def running(model: keras.Model) -> Iterator[None]:
    """For running a model's layers one by one, as its own call would."""
    check(model)
    with _in_call(model):
        yield


def _call(
    original: Callable[..., object], model: keras.Model, /, *args: object, **kwargs: object
) -> object:
    if mask_mends.is_in_our_model() or not holds_ours(model):
        return original(model, *args, **kwargs)
    given = keras.tree.flatten((args, kwargs))
    is_real = not (internals.in_symbolic_scope() or any(map(keras.backend.is_keras_tensor, given)))
    needs_check = is_real and not _is_one_example(given)
    example = args[0] if args else None
    was_built = model.built
    wire(model)
    if needs_check and was_built:
        check(model, example)
    with _in_call(model):
        outputs = original(model, *args, **kwargs)
    if needs_check and not was_built:
        try:
            check(model, example)
        except VocabError:
            # A tf.function that made variables in a failed trace would do nothing ever after.
            model.train_function = model.test_function = model.predict_function = None
            raise
    mask_mends.mark_as_ours(outputs)
    return outputs


def _is_one_example(given: list[object]) -> bool:
    """A direct call on one text has no neighbours, so even a refused model may make it."""
    shapes = [part.shape for part in given if tf.is_tensor(part)]  # type: ignore[attr-defined]
    return tf.executing_eagerly() and bool(shapes) and all(shape[:1] == [1] for shape in shapes)


def _export(
    original: Callable[..., None],
    model: keras.Model,
    filepath: object,
    format: str = "tf_saved_model",
    *args: object,
    **kwargs: object,
) -> None:
    if not holds_ours(model):
        original(model, filepath, format, *args, **kwargs)
        return
    if format != "tf_saved_model" and layers_of(model, VocabLookup):
        raise VocabError(
            f"A model with a VocabLookup cannot be exported as {format!r}: only TensorFlow runs "
            "its string ops. Export a SavedModel."
        )
    if model.built:
        check(model)
    with (cudnn.portable if format == "tf_saved_model" else cudnn.without_cudnn)(model):
        original(model, filepath, format, *args, **kwargs)


def _summary(
    original: Callable[..., None], model: keras.Model, *args: object, **kwargs: Any
) -> None:
    original(model, *args, **kwargs)
    show = kwargs.get("print_fn") or functools.partial(print, flush=True)
    for lookup in layers_of(model, VocabLookup):
        show(
            f" Vocabulary of {lookup.name}: "
            f"{repr(lookup.vocab)[8:-1] if lookup.origin else 'none yet'}"
        )
