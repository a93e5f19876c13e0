"""Reaching the models around a layer, and changing single objects in place of their classes.

Keras tells a layer nothing of the model that takes it in, or of the layers that follow it. So we
notice when Keras reads our layer's nodes or symbolic outputs, and find the reader on the stack.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.layers.layer import CallContext

from kerasvocab.keras_compat.internals import Node, layers_of

Call = Callable[..., Any]
Arguments = tuple[tuple[object, ...], dict[str, object]]
_LIBRARIES = ("keras.", "kerasvocab.", "tensorflow.")
_METHODS = {"__init__", "build", "__call__", "call"}


def wrap(instance: object, name: str, wrapper: Call) -> None:
    """Have one object run `wrapper(instance, method, *arguments)` for a method. Once is enough."""
    method = getattr(instance, name)
    wrappers = getattr(method, "wrappers", ())
    if wrapper not in wrappers:
        wrapped = functools.wraps(method)(functools.partial(wrapper, instance, method))
        vars(wrapped)["wrappers"] = (*wrappers, wrapper)
        vars(instance)[name] = wrapped


class _WatchedNodes(list[Node]):
    """A layer's inbound nodes, which a Functional model reads to find its layers."""

    notify: Callable[[], object]

    def __getitem__(self, index: Any) -> Any:
        self.notify()
        return super().__getitem__(index)


def on_joining_model(layer: keras.Layer, notify: Callable[[], object]) -> None:
    """Call `notify` whenever a Functional or Sequential model is being made with this layer."""
    if not isinstance(layer._inbound_nodes, _WatchedNodes):
        nodes = vars(layer)["_inbound_nodes"] = _WatchedNodes(layer._inbound_nodes)
        nodes.notify = notify


class _WatchedTensor(keras.KerasTensor):
    """A symbolic tensor, whose dtype is the first thing that a layer reads of it."""

    notify: Callable[[keras.Layer], object]

    @property
    def dtype(self) -> str:
        for layer in layers_on_stack()[-1:]:
            self.notify(layer)
        return super().dtype


def on_being_consumed(tensors: object, notify: Callable[[keras.Layer], object]) -> None:
    """Call `notify` with each layer that is about to take one of these symbolic tensors."""
    for tensor in keras.tree.flatten(tensors):
        if type(tensor) is keras.KerasTensor:
            tensor.__class__, tensor.notify = _WatchedTensor, notify


def is_watched(tensors: object) -> bool:
    return any(isinstance(tensor, _WatchedTensor) for tensor in keras.tree.flatten(tensors))


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def layers_on_stack() -> list[keras.Layer]:
    """The layers and models that are being made, built or called, the outermost first."""
    owners = (frame.f_locals.get("self") for frame in _frames() if frame.f_code.co_name in _METHODS)
    layers = [owner for owner in owners if isinstance(owner, keras.Layer)]
    # A constructor can call layers before it calls Keras's own.
    return list(dict.fromkeys(x for x in layers[::-1] if "_call_signature" in vars(x)))


def layers_of_running_objects() -> list[keras.Layer]:
    """Those of the user's objects whose methods are running, such as a model's own `train_step`."""
    found = []
    for frame in _frames():
        is_users = not frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
        if is_users and frame.f_code.co_argcount:
            owner = frame.f_locals.get(frame.f_code.co_varnames[0])
            parts = (
                [owner]
                if isinstance(owner, keras.Layer)
                else getattr(owner, "__dict__", {}).values()
            )
            found += [layer for part in parts for layer in layers_of(part, keras.Layer)]
    return found


def outermost_model_call() -> tuple[keras.Model, Arguments] | None:
    """The outermost model that is being called, and its arguments."""
    code, found = inspect.unwrap(keras.Layer.__call__).__code__, None
    for frame in _frames():
        if frame.f_code is code and isinstance(model := frame.f_locals["self"], keras.Model):
            found = model, (frame.f_locals["args"], frame.f_locals["kwargs"])
    return found


def call_context() -> CallContext | None:
    """Keras's object for this thread's outermost call of a layer, which ends with that call."""
    return global_state.get_global_attribute("current_call_ctx")


@contextlib.contextmanager
def calling(model: keras.Layer) -> Iterator[CallContext]:
    """For running a model's layers one by one, as if inside its call."""
    is_outermost = call_context() is None
    try:
        yield model._get_call_context()
    finally:
        if is_outermost:
            model._maybe_reset_call_context()


def _enclosing_graphs() -> Iterator[tf.Graph]:
    graph = tf.compat.v1.get_default_graph() if tf.inside_function() else None
    while hasattr(graph, "outer_graph"):
        yield graph
        graph = graph.outer_graph  # type: ignore[union-attr]


def mark_traced_function(mark: str) -> None:
    for graph in _enclosing_graphs():
        setattr(graph, mark, True)


def pipeline_has_mark(mark: str) -> bool:
    """Inside `dataset.map`: whether this function or an earlier one of the pipeline is marked."""
    graphs = list(_enclosing_graphs())
    if not any(graph.name.startswith("Dataset_") for graph in graphs):
        return False
    given = (f.f_locals.get("input_dataset") for f in _frames() if f.f_code.co_name == "__init__")
    pending = [dataset for dataset in given if isinstance(dataset, tf.data.Dataset)][:1]
    while pending:
        dataset = pending.pop()
        graphs += [wrapper.function.graph for wrapper in dataset._functions()]
        pending += dataset._inputs()
    return any(hasattr(graph, mark) for graph in graphs)
