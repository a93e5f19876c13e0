"""The private parts of tf-keras that rebuilding a Keras 2 model needs."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Call(NamedTuple):
    layer: Any
    args: tuple[object, ...]
    kwargs: dict[str, object]
    outputs: Any


def calls_of(model: Any) -> Iterator[Call]:
    """Those of a Functional or built Sequential model, in an order in which they can run."""
    by_depth = model._nodes_by_depth
    for depth in sorted(by_depth, reverse=True):
        for node in by_depth[depth]:
            if not node.is_input:
                yield Call(node.layer, node.call_args, node.call_kwargs, node.outputs)
