"""Everything that relies on parts of Keras with no public interface. Tests cover each use."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras.src.backend.common import global_state

from kerasvocab.errors import VocabError

if keras.backend.backend() != "tensorflow":
    raise ImportError("kerasvocab needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")

CUDNN_LAYERS = (keras.layers.GRU, keras.layers.LSTM)


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def with_mask(tensor: Any, mask: Any) -> Any:
    tensor._keras_mask = mask
    return tensor


def layers_of(layer: keras.Layer, kind: Any) -> list[Any]:
    """The layers of a kind within `layer`, at any depth."""
    return [inner for inner in layer._flatten_layers() if isinstance(inner, kind)]


def running_model() -> keras.Layer | None:
    """The outermost layer whose call is under way."""
    context = global_state.get_global_attribute("current_call_ctx")
    return context and context.entry_layer


def consumers_of(layer: keras.Layer) -> list[Any]:
    return [node.operation for node in layer._outbound_nodes]


def graph_of(operation: Any) -> Any:
    """The Functional model that `operation` is or wraps, or None."""
    graph = getattr(operation, "_functional", operation)
    return graph if hasattr(graph, "_nodes_by_depth") else None


def nodes_of(graph: Any) -> list[Any]:
    """A Functional model's calls, in an order in which they can run."""
    by_depth = graph._nodes_by_depth
    return [
        node
        for depth in sorted(by_depth, reverse=True)
        for node in by_depth[depth]
        if not node.is_input
    ]


def takes_training(operation: Any) -> bool:
    return getattr(operation, "_call_has_training_arg", False)


def refuse_legacy_h5() -> None:
    if global_state.get_global_attribute("use_legacy_config", False):
        raise VocabError(
            "Weights in a legacy .h5 file would load into a model with any other vocabulary. "
            "Save as .keras or .weights.h5."
        )


@contextlib.contextmanager
def overriding(objects: list[Any], name: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while, without Keras tracking the value."""
    unset = object()
    before = [vars(item).get(name, unset) for item in objects]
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


@contextlib.contextmanager
def dropout_rows(cell: keras.Layer, count: Any) -> Iterator[None]:
    """Cut the dropout masks that a cell has drawn for the whole batch down to its first rows."""
    with contextlib.ExitStack() as stack:
        for inner in layers_of(cell, keras.Layer):
            for name in ("_dropout_mask", "_recurrent_dropout_mask"):
                masks = vars(inner).get(name)
                if masks is not None:
                    rows = [m[:count] for m in masks] if isinstance(masks, list) else masks[:count]
                    stack.enter_context(overriding([inner], name, rows))
        yield


def assuming_gpu() -> contextlib.AbstractContextManager[None]:
    """Have GRU and LSTM trace their cuDNN route, whatever this machine holds."""
    from keras.src.backend.tensorflow import rnn

    return overriding([rnn], "_is_gpu_available", lambda: True)
