"""Taking charge of a model that holds our layers, without changing its class.

The model object gets its own `call`, which brings the plan into force and runs the padding check,
and its own `save`, `load_weights` and `export`, which guard the vocabulary.
"""

import contextlib
import functools
import re
from typing import Any

import h5py
import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import cudnn, instances, internals
from kerasvocab.keras_compat.fingerprints import Fingerprinted
from kerasvocab.keras_compat.instances import Arguments, Call
from kerasvocab.keras_compat.internals import layers_of, mask_of, with_mask
from kerasvocab.layers.base import OurLayer, current_wiring, set_wiring
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.mask_of import MaskOf
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.pair_pad import MaskedPairPad
from kerasvocab.models import masks, metrics
from kerasvocab.models.check import check
from kerasvocab.models.plan import plan_of

_LEGACY_ADVICE = "would load into a model with any other vocabulary. Save as .keras or .weights.h5."


class ChecksItself:
    """A model that runs the padding check in its own way."""


def _before_call(layer: keras.Layer, arguments: object) -> None:
    """One of our layers is called, and no model has taken charge of this call yet."""
    _follow(layer)
    masks.mend(beside := layers_of(_adopt_callers(layer)[0], keras.Layer))
    masks.mend_for_segments(beside if isinstance(layer, MaskedPairPad) else ())
    if instances.call_context() is None:
        masks.mend(instances.layers_of_running_objects())
        return
    if not any(map(keras.backend.is_keras_tensor, keras.tree.flatten(arguments))):
        _enter()


OurLayer.before_call = _before_call


def _follow(layer: keras.Layer) -> None:
    """Mend each layer behind ours as a graph is built, or Keras would warn of lost masks."""
    masks.mend(layers_of(layer, keras.Layer))
    instances.wrap(layer, "symbolic_call", _symbolic_call)


def _symbolic_call(layer: keras.Layer, call: Call, /, *args: object, **kwargs: object) -> Any:
    outputs = call(*args, **kwargs)
    if isinstance(layer, OurLayer) or instances.is_watched((args, kwargs)):
        # Keras 3.15 writes symbolic masks into the graph, so they must be the real ones.
        is_pad = isinstance(layer, MaskedPad)
        is_embedding = isinstance(layer, VocabEmbedding) and not outputs.ragged
        is_reversed = (
            masks.reverses_steps(layer) and mask_of([*args, kwargs.get("sequences")][0]) is not None
        )
        if is_pad or is_embedding or is_reversed:
            for masked in keras.tree.flatten(outputs)[: None if is_pad else 1]:
                with_mask(masked, mask := MaskOf()(masked))
                instances.on_being_consumed(mask, _follow)
        is_pair = isinstance(layer, MaskedPairPad)
        instances.on_being_consumed(outputs, _follow_pair if is_pair else _follow)
    return outputs


def _follow_pair(layer: keras.Layer) -> None:
    _follow(layer)
    masks.mend_for_segments(layers_of(layer, keras.Layer))


def _adopt_callers(*called: keras.Layer) -> list[keras.Layer]:
    callers = [*instances.layers_on_stack(), *called]
    for caller in callers:
        instances.on_joining_model(caller, _adopt_callers)
        for name, wrapper in _METHODS.items() if isinstance(caller, keras.Model) else ():
            instances.wrap(caller, name, wrapper)
    return callers


def _enter() -> None:
    """Bring the outermost layer's plan into force, for the rest of its call."""
    outermost = instances.call_context().entry_layer  # type: ignore[union-attr]
    set_wiring(plan_of(outermost).wiring)
    if internals.in_symbolic_scope() or not (found := instances.outermost_model_call()):
        return
    model, arguments = found
    metrics.mend(model)
    if isinstance(model, ChecksItself) or is_one_example(arguments):
        return
    if not (plan_of(model).is_checked or internals.has_values(model)):
        return  # a tf.function that makes variables is traced once more, when they have values
    try:
        check(plan_of(model), arguments)
    except VocabError:
        # A tf.function that made variables in a failed trace would do nothing ever after.
        model.train_function = model.test_function = model.predict_function = None
        raise


def is_one_example(arguments: Arguments) -> bool:
    """A direct call on one text has no neighbours, so even a refused model may make it."""
    shapes = [part.shape for part in keras.tree.flatten(arguments) if tf.is_tensor(part)]
    return tf.executing_eagerly() and bool(shapes) and all(shape[:1] == [1] for shape in shapes)


def _call(model: keras.Model, call: Call, /, *args: object, **kwargs: object) -> object:
    is_first = current_wiring() is None and instances.call_context() is not None
    if is_first and layers_of(model, OurLayer):
        _enter()
    return call(*args, **kwargs)


def _is_legacy(path: object) -> bool:
    return str(path).endswith((".h5", ".hdf5")) and not str(path).endswith(".weights.h5")


def _save(model: keras.Model, save: Call, /, filepath: Any, *args: object, **kwargs: object) -> Any:
    if str(filepath).endswith((".h5", ".hdf5")) and layers_of(model, Fingerprinted):
        raise VocabError(f"Weights in a legacy .h5 file {_LEGACY_ADVICE}")
    return save(filepath, *args, **kwargs)


def _load_weights(
    model: keras.Model, load: Call, /, filepath: Any, *args: object, **kwargs: object
) -> None:
    """All or nothing. Keras loads every layer that it can, and only then reports the others."""
    if not layers_of(model, Fingerprinted):
        return load(filepath, *args, **kwargs)
    if _is_legacy(filepath):  # `keras.saving.save_model` writes one without asking the model
        with h5py.File(filepath, "r") as file:
            if "kerasvocab>" in str(file.attrs.get("model_config")):
                raise VocabError(f"The weights in {filepath} {_LEGACY_ADVICE}")
    optimizer = vars(model).get("optimizer")
    variables = [*model.variables, *(optimizer.variables if optimizer else ())]
    before = [variable.numpy() for variable in variables]
    try:
        return load(filepath, *args, **kwargs)
    except BaseException as error:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)
        if ours := re.search("These weights were saved .*", str(error)):  # Keras wraps it
            raise VocabError(ours[0]) from None
        raise


def require_exportable(model: keras.Model, takes_texts: bool) -> None:
    """Any other subclassed model is checked as it is traced, when its inputs are known."""
    for layer in layers_of(model, keras.layers.RNN):
        if layer.stateful:
            raise VocabError(
                f"Layer {layer.name!r} has stateful=True, so a server would carry one request's "
                "state into the next. Build the model again without `stateful` and a batch size, "
                "call set_weights(trained.get_weights()) on it, and export that."
            )
    if (
        not isinstance(model, ChecksItself)
        and model.built
        and (internals.graph_of(model) or takes_texts)
    ):
        check(plan_of(model))


def _export(
    model: keras.Model,
    export: Call,
    /,
    filepath: object,
    format: str = "tf_saved_model",
    *args: object,
    **kwargs: object,
) -> None:
    if format != "tf_saved_model" and layers_of(model, VocabLookup):
        raise VocabError(
            f"A model with a VocabLookup cannot be exported as {format!r}: that has no "
            'string ops. Use kv.export(model, "model.onnx") or kv.export(model, "model.tflite").'
        )
    with contextlib.ExitStack() as stack:
        if layers_of(model, OurLayer):
            require_exportable(model, takes_texts="input_signature" not in kwargs)
            stack.enter_context(
                (cudnn.portable if format == "tf_saved_model" else cudnn.without_cudnn)(model)
            )
        export(filepath, format, *args, **kwargs)


def _summary(model: keras.Model, summary: Call, /, *args: object, **kwargs: Any) -> None:
    summary(*args, **kwargs)
    show = kwargs.get("print_fn") or functools.partial(print, flush=True)
    for lookup in layers_of(model, VocabLookup):
        described = (
            repr(lookup.vocab).removeprefix("<Vocab: ")[:-1] if lookup.origin else "none yet"
        )
        show(f" Vocabulary of {lookup.name}: {described}")


_METHODS: dict[str, Any] = {
    "call": _call,
    "save": _save,
    "load_weights": _load_weights,
    "export": _export,
    "summary": _summary,
}
