"""A Functional model as a flat list of steps, which can be inspected and run one by one."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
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
    owner: Functional  # the model, maybe a nested one, whose step it is

    @property
    def operation(self) -> keras.Operation:
        return self.node.operation

    def run(self, values: Values, training: bool | None = None, **options: object) -> None:
        """Add this step's outputs to `values`."""
        given = zip(self.node.input_tensors, self.inputs, strict=True)
        args, kwargs = self.node.arguments.fill_in(
            {id(tensor): values[slot] for tensor, slot in given}
        )
        if training is not None and internals.takes_training(self.operation):
            options["training"] = training
        results = keras.tree.flatten(self.operation(*args, **{**options, **kwargs}))
        values.update(zip(self.outputs, results, strict=True))


class HoldsModel:
    """A layer that stands for a whole model, and can say what is inside."""

    @property
    def leading_inputs(self) -> Sequence[int] | None:
        """For each output, the place of the input whose steps it would have."""
        raise NotImplementedError

    def activation_of(self, place: int) -> Any:
        """What `models.activations.activation_behind` would say of this output."""
        raise NotImplementedError


class FlatGraph:
    """A nested model becomes steps of its own layers, unless its call does more than run them.

    `opens` can narrow that down.
    """

    def __init__(self, graph: Functional, opens: Callable[[Functional], object] = bool) -> None:
        self.functional, self._opens = graph, opens
        self.steps: list[Step] = []
        self.inputs = [Slot(tensor) for tensor in graph.inputs]
        self.outputs = self._add(graph, self.inputs)
        self.takers: dict[Slot, list[Step]] = {}
        for step in self.steps:
            for slot in step.inputs:
                self.takers.setdefault(slot, []).append(step)

    def _add(self, graph: Functional, inputs: list[Slot]) -> list[Slot]:
        slots = dict(zip(map(id, graph.inputs), inputs, strict=True))
        for node in internals.nodes_of(graph):
            given = [slots[id(tensor)] for tensor in node.input_tensors]
            if (inner := _plain_graph(node)) and self._opens(inner):
                outputs = self._add(inner, given)
            else:
                step = Step(node, given, [], graph)
                outputs = step.outputs = [Slot(tensor, step) for tensor in node.outputs]
                self.steps.append(step)
            slots.update(zip(map(id, node.outputs), outputs, strict=True))
        return [slots[id(tensor)] for tensor in graph.outputs]


def _plain_graph(node: Node) -> Functional | None:
    model, inner = node.operation, internals.graph_of(node.operation)
    has_options = any(value is not None for value in node.arguments.kwargs.values())
    if inner is None or has_options or model.activity_regularizer or not node.arguments.args:
        return None
    is_by_name = isinstance(node.arguments.args[0], dict) and not isinstance(inner.input, dict)
    if is_by_name or not internals.has_stock_call(model):
        return None
    if len(node.input_tensors) != len(inner.inputs):
        return None
    # Texts and ids suit a layer in any dtype and in a column. Other inputs may need converting.
    return inner if all(map(_needs_no_conversion, node.input_tensors, inner.inputs)) else None


def _needs_no_conversion(given: keras.KerasTensor, declared: keras.KerasTensor) -> bool:
    is_like = given.dtype == declared.dtype or given.dtype.startswith("int")
    return given.dtype == "string" or (is_like and len(given.shape) == len(declared.shape))


def upstream(slot: Slot) -> Iterator[Slot]:
    """The slot, its step's first input, and so on: the way that a mask travels, backwards."""
    yield slot
    while slot.source and slot.source.inputs:
        step, place = slot.source, 0
        if isinstance(step.operation, HoldsModel) and (leading := step.operation.leading_inputs):
            place = leading[step.outputs.index(slot)]
        slot = step.inputs[place]
        yield slot
