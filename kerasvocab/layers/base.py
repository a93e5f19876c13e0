"""What our layers share: they report to the model around them, and can ask it for its wiring."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import keras
import tensorflow as tf

from kerasvocab.graph.shortcuts.excerpts import Limit
from kerasvocab.keras_compat import instances
from kerasvocab.layers.origin import Origin


class OurLayer:
    """A base class beside `keras.Layer`. `models.adoption` sets `before_call`."""

    before_call: ClassVar[Callable[[keras.Layer, object], None]]

    @tf.autograph.experimental.do_not_convert
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_wiring() is None:
            OurLayer.before_call(self, (args, kwargs))
        return super().__call__(*args, **kwargs)  # type: ignore[misc]


@dataclasses.dataclass(frozen=True)
class Wiring:
    """What a model knows about its layers' neighbours.

    A layer can stand in several models, so this holds for one call and is never kept on a layer.
    """

    # For each pad, the vocabularies that its ids may come from. None stands for other numbers.
    origins: Mapping[keras.Layer, set[Origin | None]] = dataclasses.field(default_factory=dict)
    # For each lookup that feeds only pads with a `max_len`, how many tokens they keep.
    limits: Mapping[keras.Layer, Limit] = dataclasses.field(default_factory=dict)
    sparse_bags: frozenset[keras.Layer] = frozenset()  # those that feed only Dense layers
    suits_cudnn: bool = True
    has_pairs: bool = False


def current_wiring() -> Wiring | None:
    """None outside the call of a model that holds our layers."""
    return getattr(instances.call_context(), "kerasvocab_wiring", None)


def set_wiring(wiring: Wiring | None) -> None:
    """For the rest of the outermost call."""
    vars(instances.call_context())["kerasvocab_wiring"] = wiring


@contextlib.contextmanager
def wired(model: keras.Layer, wiring: Wiring) -> Iterator[None]:
    """For running a model's layers one by one."""
    with instances.calling(model) as context:
        before = current_wiring()
        set_wiring(wiring)
        try:
            yield
        finally:
            context.kerasvocab_wiring = before
