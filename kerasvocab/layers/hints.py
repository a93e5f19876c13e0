"""What a layer may leave undone, given what follows it in the model that is running.

A layer can stand in several models, so this is set for the length of a call and not on the layer.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

import keras

from kerasvocab.graph.excerpts import Limit


@dataclasses.dataclass(frozen=True)
class Hints:
    limits: dict[keras.Layer, Limit] = dataclasses.field(default_factory=dict)  # by lookup
    sparse: frozenset[keras.Layer] = frozenset()  # the bags that feed only Dense layers


_current = contextvars.ContextVar("hints", default=Hints())  # noqa: B039


@contextlib.contextmanager
def applied(hints: Hints) -> Iterator[None]:
    token = _current.set(hints)
    try:
        yield
    finally:
        _current.reset(token)


def limit_for(lookup: keras.Layer) -> Limit | None:
    return _current.get().limits.get(lookup)


def may_be_sparse(bag: keras.Layer) -> bool:
    return bag in _current.get().sparse
