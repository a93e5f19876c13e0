"""The seam between the rules and the ops that carry them out.

ONNX and LiteRT have no strings, no hash tables and few scatters. So a small set of helpers has a
second form, in `graph/portable/`, which is used while a graph for those runtimes is being traced.
The rules call the helpers, and do not know which form they get.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import tensorflow as tf

Function = TypeVar("Function", bound=Callable[..., Any])
_portable_graphs: dict[tf.Graph, dict[object, Any]] = {}
_portable_forms: dict[Callable[..., Any], Callable[..., Any]] = {}


@contextlib.contextmanager
def porting() -> Iterator[None]:
    """Use the portable forms in the graph that is being traced, and in its branches and loops."""
    graph = tf.compat.v1.get_default_graph()
    _portable_graphs[graph] = {}
    try:
        yield
    finally:
        del _portable_graphs[graph]


def _portable_graph() -> tf.Graph | None:
    if not _portable_graphs or tf.executing_eagerly():
        return None
    graph = tf.compat.v1.get_default_graph()
    while graph is not None and graph not in _portable_graphs:
        graph = getattr(graph, "outer_graph", None)
    return graph


def is_portable() -> bool:
    return _portable_graph() is not None


def memory() -> dict[object, Any]:
    """What the portable forms keep for as long as one graph is traced."""
    return _portable_graphs[_portable_graph()]


def has_portable_form(native: Function) -> Function:
    @functools.wraps(native)
    def either(*args: object, **kwargs: object) -> object:
        return (_portable_forms[either] if is_portable() else native)(*args, **kwargs)

    return cast(Function, either)


def portable_form_of(helper: Callable[..., Any]) -> Callable[[Function], Function]:
    def register(form: Function) -> Function:
        _portable_forms[helper] = form
        return form

    return register
