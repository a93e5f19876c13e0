"""The parts of Keras that have no public interface. A renamed one fails here, and loudly."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import keras
import tensorflow as tf
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.legacy.preprocessing import text as legacy_text
from keras.src.models.functional import Functional
from keras.src.ops.node import Node

from kerasvocab.errors import VocabError

if keras.backend.backend() != "tensorflow":
    raise ImportError("kerasvocab needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")

VocabError._keras_call_info_injected = True  # type: ignore[attr-defined]  # keeps messages short

__all__ = ["Functional", "Node", "in_symbolic_scope", "legacy_text"]
AnyTensor: TypeAlias = tf.Tensor | tf.RaggedTensor | keras.KerasTensor
Shape = tuple[int | None, ...]
Kind = TypeVar("Kind")


class OurLayer:
    """Marks our layers. Keras's classes change only for models that hold one."""


def mask_of(tensor: object) -> tf.Tensor | None:
    return get_keras_mask(tensor)


def with_mask(tensor: AnyTensor, mask: tf.Tensor | None) -> AnyTensor:
    set_keras_mask(tensor, mask)
    return tensor


def layers_of(layer: object, kind: type[Kind] | tuple[type[Kind], ...]) -> list[Kind]:
    """The layers of a kind within `layer`, at any depth. An operation such as `+` holds none."""
    if not isinstance(layer, keras.Layer) and not is_keras_2(layer):
        return []
    return [inner for inner in layer._flatten_layers() if isinstance(inner, kind)]  # type: ignore[attr-defined]


def is_keras_2(value: object) -> bool:
    return any(cls.__module__.startswith("tf_keras.") for cls in type(value).__mro__)


def holds_ours(model: keras.Layer) -> bool:
    return bool(layers_of(model, OurLayer))


def inner_lookup(vectorizer: keras.layers.TextVectorization) -> keras.layers.StringLookup:
    return vectorizer._lookup_layer


def graph_of(operation: object) -> Functional | None:
    """The Functional model that `operation` is or wraps."""
    if isinstance(operation, keras.Sequential):
        return operation._functional
    return operation if isinstance(operation, Functional) else None


def nodes_of(graph: Functional) -> list[Node]:
    """A Functional model's calls, in an order in which they can run."""
    by_depth = graph._nodes_by_depth
    return [
        node
        for depth in sorted(by_depth, reverse=True)
        for node in by_depth[depth]
        if not node.is_input
    ]


def named(result: keras.KerasTensor, name: str) -> keras.KerasTensor:
    """Name the operation that made a tensor, as `keras.ops` offers no way to."""
    result._keras_history.operation.name = name
    return result


def takes_training(operation: object) -> bool:
    return isinstance(operation, keras.Layer) and operation._call_has_training_arg


def is_distributed(model: keras.Model) -> bool:
    return model._distribute_strategy is not None


def around(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method or function with `wrapper(original, *arguments)`, for good."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: object, **kwargs: object) -> object:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


@contextlib.contextmanager
def overriding(objects: Sequence[object], name: str, value: object) -> Iterator[None]:
    """Set an attribute for a while, without Keras tracking the value."""
    unset = object()
    before = [vars(item).get(name, unset) for item in objects]
    for item in objects:
        getattr(item, name)  # fails if Keras has renamed it
    try:
        for item in objects:
            vars(item)[name] = value
        yield
    finally:
        for item, old in zip(objects, before, strict=True):
            if old is unset:
                vars(item).pop(name, None)
            else:
                vars(item)[name] = old


def in_full_precision(model: keras.Layer) -> contextlib.AbstractContextManager[None]:
    mixed = [
        layer
        for layer in layers_of(model, keras.Layer)
        if layer.dtype_policy.name in ("mixed_float16", "mixed_bfloat16")
    ]
    return overriding(mixed, "_dtype_policy", keras.DTypePolicy("float32"))


@contextlib.contextmanager
def dropout_rows(cell: keras.Layer, count: tf.Tensor) -> Iterator[None]:
    """Cut the dropout masks that a cell has drawn for the whole batch down to its first rows."""
    with contextlib.ExitStack() as stack:
        for inner in layers_of(cell, keras.Layer):
            for name in ("_dropout_mask", "_recurrent_dropout_mask"):
                masks = vars(inner).get(name)  # Keras sets these only once it has drawn them
                if masks is not None:
                    rows = [m[:count] for m in masks] if isinstance(masks, list) else masks[:count]
                    stack.enter_context(overriding([inner], name, rows))
        yield


class TwoStageModel(Functional):
    """Private hooks for a Functional model with its own settings and half-processed batches."""

    def _adopt(self, original: Any) -> None:
        """Take the settings that `clone_model` does not pass on."""
        raise NotImplementedError

    def _is_half_processed(self, inputs: object) -> bool:
        raise NotImplementedError

    def _assert_input_compatibility(self, inputs: object) -> None:
        if not self._is_half_processed(inputs):
            super()._assert_input_compatibility(inputs)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: object = None) -> None:
        # Under a strategy, Keras averages the replicas' first batches, which masks do not allow.
        if iterator is not None and is_distributed(self):
            _, _, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
        super()._maybe_symbolic_build(data_batch=data_batch)
