"""A Keras 2 model as a Keras 3 one: rebuilt where that gives the same numbers, else frozen."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.inputs.columns import Tensors
from kerasvocab.keras_compat import internals, keras_2
from kerasvocab.migration.old_layers import FrozenGraph, keras_2_hard_sigmoid

Structure = TypeVar("Structure")
Keras2 = Any  # a layer or model of tf-keras, which is an extra
_ARITHMETIC: dict[str, Callable[..., keras.KerasTensor]] = {
    "__operators__.add": keras.ops.add,
    "math.add": keras.ops.add,
    "math.subtract": keras.ops.subtract,
    "math.multiply": keras.ops.multiply,
    "math.truediv": keras.ops.true_divide,
    "math.abs": keras.ops.absolute,
    "math.reduce_mean": keras.ops.mean,
    "math.reduce_sum": keras.ops.sum,
    "math.reduce_max": keras.ops.max,
    "concat": keras.ops.concatenate,
    "expand_dims": keras.ops.expand_dims,
    "compat.v1.squeeze": keras.ops.squeeze,
}


def rebuilt(model: Keras2) -> keras.Model:
    """The same layers and weights. It raises whatever Keras does where a layer has no equal."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _model(model)


def _model(old: Keras2) -> keras.Model:
    if not old.inputs:
        raise VocabError(f"the model {old.name!r} is subclassed")
    tensors = {id(like): _input_like(like) for like in old.inputs}

    def new(values: Structure) -> Structure:
        return tf.nest.map_structure(lambda value: tensors.get(id(value), value), values)

    layers: dict[int, Callable[..., Tensors]] = {}
    for call in keras_2.calls_of(old):
        is_new = id(call.layer) not in layers
        layer = layers[id(call.layer)] = _layer(call.layer) if is_new else layers[id(call.layer)]
        args: Any = new(call.args)
        kwargs = {k: v for k, v in new(call.kwargs).items() if v is not None and k != "name"}
        if isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional) and isinstance(
            args[0], list
        ):
            kwargs["initial_state"], args = args[0][1:], args[0][:1]
        outputs = layer(*args, **kwargs)
        if is_new and isinstance(layer, keras.Layer) and not isinstance(layer, keras.Model):
            layer.set_weights(call.layer.get_weights())
        flat = zip(tf.nest.flatten(call.outputs), keras.tree.flatten(outputs), strict=True)
        tensors.update({id(before): after for before, after in flat})
    inputs, outputs = new(list(old.inputs)), new(list(old.outputs))
    return keras.Model(_like(old.input, inputs), _like(old.output, outputs), name=old.name)


def _like(structure: Tensors, flat: list[keras.KerasTensor]) -> Tensors:
    if isinstance(structure, dict):
        return tf.nest.pack_sequence_as(structure, flat)
    return flat if len(flat) > 1 else flat[0]


def _input_like(old: Keras2) -> keras.KerasTensor:
    name = old.name.split(":")[0].replace("/", "_")
    return keras.Input(batch_shape=tuple(old.shape), dtype=old.dtype.name, name=name)


def _layer(old: Keras2) -> Callable[..., Tensors]:
    name = type(old).__name__
    if hasattr(old, "layers") and hasattr(old, "inputs"):
        return _model(old)
    if name == "TFOpLambda" and old.symbol in _ARITHMETIC:
        return functools.partial(_arithmetic, old)
    is_builtin = type(old).__module__.startswith("tf_keras.src.layers")
    if not is_builtin or name == "Lambda" or not hasattr(keras.layers, name):
        raise VocabError(f"Keras 3 has no equal of layer {old.name!r} ({name})")
    return _from_config(name, old.get_config())


def _arithmetic(old: Keras2, /, *args: object, **kwargs: object) -> Tensors:
    args += tuple(kwargs.pop(name) for name in ("x", "y") if name in kwargs)
    # Keras 3 would call it "add", say, which a layer may be called already.
    return internals.named(_ARITHMETIC[old.symbol](*args, **kwargs), old.name)


def _from_config(name: str, config: dict[str, Any]) -> keras.Layer:
    cls = getattr(keras.layers, name)
    accepted = {*inspect.signature(cls.__init__).parameters, "name"}
    config = {
        "negative_slope" if (name, key) == ("LeakyReLU", "alpha") else key: v
        for key, v in config.items()
    }
    # The weights are copied, so how they started does not matter.
    kept = [key for key in config if key in accepted and not key.endswith(("initializer", "dtype"))]
    layer = cls(**{key: _setting(key, config[key]) for key in kept})
    if not config.get("trainable", True):
        layer.trainable = False
    return layer


def _setting(key: str, value: Any) -> object:
    if key in ("layer", "backward_layer", "cell") and value:
        return _from_config(value["class_name"], value["config"])
    if key == "cells":
        return [_setting("cell", cell) for cell in value]
    if key.endswith(("regularizer", "constraint")) and value:
        library = keras.regularizers if key.endswith("regularizer") else keras.constraints
        return getattr(library, value["class_name"])(**value["config"])
    if key == "axis" and isinstance(value, list) and len(value) == 1:
        return value[0]
    return keras_2_hard_sigmoid if key.endswith("activation") and value == "hard_sigmoid" else value


def _leading_inputs(model: Keras2) -> list[int]:
    """For each output, the input that is reached by following each layer's first argument."""
    places = {id(tensor): place for place, tensor in enumerate(model.inputs)}
    for call in keras_2.calls_of(model):
        given = (places.get(id(part)) for part in tf.nest.flatten((call.args, call.kwargs)))
        first = next((place for place in given if place is not None), 0)
        places.update(dict.fromkeys(map(id, tf.nest.flatten(call.outputs)), first))
    return [places[id(tensor)] for tensor in model.outputs]


def frozen(model: Keras2, likes: list[tf.TensorSpec]) -> keras.Model:
    """A model that predicts the same, and cannot learn. `likes` are its inputs."""

    def run(*flat: tf.Tensor) -> list[tf.Tensor]:
        inputs = _like(model.input if model.inputs else None, list(flat))
        outputs = tf.nest.flatten(model(inputs, training=False))
        shapes = [declared.shape for declared in model.outputs or outputs]
        return list(map(tf.ensure_shape, outputs, shapes))

    try:
        function = tf.function(run).get_concrete_function(*likes)
        layer = FrozenGraph.of(function, _leading_inputs(model) if model.inputs else [])
    except VocabError:
        raise
    except Exception as error:  # the model's layers can raise anything
        raise VocabError(
            f"The model can be neither rebuilt nor frozen: {gist_of(error)}"
        ) from error
    inputs = [
        keras.Input(batch_shape=tuple(like.shape), dtype=like.dtype.name, name=like.name)
        for like in likes
    ]
    outputs = layer(inputs)
    names = getattr(model, "output_names", None) or [None] * len(outputs)
    named = [
        keras.layers.Identity(name=name)(part) for name, part in zip(names, outputs, strict=True)
    ]
    return keras.Model(_like(None, inputs), _like(model.output if model.inputs else None, named))
