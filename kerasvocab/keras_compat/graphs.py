"""A Functional model as a flat list of steps, which can be inspected and run one by one."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import keras

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import Functional, Node


@dataclasses.dataclass(eq=False)
class Slot:
    """One value of the graph. A nested model that is called twice has two slots for a tensor."""

    tensor: keras.KerasTensor
    source: "Step | None" = None


Values = dict[Slot, Any]


@dataclasses.dataclass(eq=False)
class Step:
    node: Node
    inputs: list[Slot]
    outputs: list[Slot]

    @property
    def operation(self) -> keras.Operation:
        return self.node.operation

    def training_option(self, training: bool) -> dict[str, bool]:
        """For a step that runs outside its model's call, which would pass this on."""
        return {"training": training} if internals.takes_training(self.operation) else {}

    def run(self, values: Values, **options: object) -> None:
        """Add this step's outputs to `values`."""
        given = zip(self.node.input_tensors, self.inputs, strict=True)
        args, kwargs = self.node.arguments.fill_in(
            {id(tensor): values[slot] for tensor, slot in given}
        )
        results = keras.tree.flatten(self.operation(*args, **{**options, **kwargs}))
        values.update(zip(self.outputs, results, strict=True))


class FlatGraph:
    """`opens` says which nested models become steps of their own layers."""

    def __init__(
        self, graph: Functional, opens: Callable[[Functional], object] = lambda _: True
    ) -> None:
        self._opens = opens
        self.steps: list[Step] = []
        self.inputs = [Slot(tensor) for tensor in graph.inputs]
        self.outputs = self._add(graph, self.inputs)

    def _add(self, graph: Functional, inputs: list[Slot]) -> list[Slot]:
        slots = dict(zip(map(id, graph.inputs), inputs, strict=True))
        for node in internals.nodes_of(graph):
            given = [slots[id(tensor)] for tensor in node.input_tensors]
            inner = internals.graph_of(node.operation)
            if inner and not node.arguments.kwargs and self._opens(inner):
                outputs = self._add(inner, given)
            else:
                step = Step(node, given, [])
                outputs = step.outputs = [Slot(tensor, step) for tensor in node.outputs]
                self.steps.append(step)
            slots.update(zip(map(id, node.outputs), outputs, strict=True))
        return [slots[id(tensor)] for tensor in graph.outputs]


def upstream(slot: Slot) -> Iterator[Slot]:
    """The slot, its step's first input, and so on: the way that a mask travels, backwards."""
    yield slot
    while slot.source and slot.source.inputs:
        step = slot.source
        # A layer that holds a whole model can say which input each of its outputs follows.
        leading = getattr(step.operation, "leading_inputs", None)
        slot = step.inputs[leading[step.outputs.index(slot)] if leading else 0]
        yield slot
