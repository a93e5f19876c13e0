"""What each output of a model is: one answer for a text, or one for each of its tokens."""

import dataclasses
import re

import keras
import tensorflow as tf

from kerasvocab.keras_compat.graphs import FlatGraph, HoldsModel, Slot, Step, Values, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of, with_mask
from kerasvocab.layers.base import Wiring
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.pair_pad import MaskedPairPad
from kerasvocab.models import probes


@dataclasses.dataclass(eq=False)
class Output:
    name: str
    slot: Slot
    is_named: bool  # by the user
    # Where its axis of steps begins: at pads' outputs, or at inputs with a row for each step.
    step_sources: list[Slot]
    lookups: list[VocabLookup]  # those whose ids it is, if it is ids

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.slot.tensor.shape

    @property
    def pads(self) -> list[Step]:
        """The MaskedPads whose steps it has. Several have as many steps as each other."""
        return [slot.source for slot in self.step_sources if slot.source]

    @property
    def pad(self) -> MaskedPad | None:
        return self.pads[0].operation if self.pads else None

    @property
    def has_mask(self) -> bool:
        return mask_of(self.slot.tensor) is not None

    @property
    def has_steps(self) -> bool:
        return bool(self.pads) or None in self.shape[1:]

    @property
    def is_time_major(self) -> bool:
        return bool(self.pad and self.pad.time_major and self.has_mask)

    @property
    def _nearest_pad(self) -> MaskedPad | None:
        """Also one inside a custom layer."""
        operations = (slot.source.operation for slot in upstream(self.slot) if slot.source)
        return self.pad or next((p for op in operations for p in layers_of(op, MaskedPad)), None)

    @property
    def pads_before(self) -> bool:
        return bool(self._nearest_pad and self._nearest_pad.padding == "pre")

    @property
    def fill(self) -> float:
        """What stands beyond a batch's width."""
        last = self.slot.source.operation if self.slot.source else None
        if isinstance(last, MaskedPad) and last.pad_value is not None:
            return last.pad_value
        return self.lookups[0].vocab.pad_id if self.lookups else 0


def lookup_before(pad: Step) -> Step | None:
    """The lookup whose ids a pad takes, maybe by way of other steps."""
    steps = (slot.source for slot in upstream(pad.inputs[0]) if slot.source)
    return next((step for step in steps if isinstance(step.operation, VocabLookup)), None)


def outputs_of(
    model: keras.Model, graph: FlatGraph, lookups_of: dict[Slot, list[VocabLookup]]
) -> list[Output]:
    """In the order of `model.outputs`."""
    functional = graph.functional
    is_keyed, names = isinstance(functional.output, dict), list(functional.output_names)
    if is_keyed and not any(map(keras.tree.is_nested, functional.output.values())):
        names = keras.tree.flatten({name: name for name in functional.output})
    sources = _step_sources(model, graph)
    return [
        Output(name, slot, is_keyed or _is_named(slot), sources[slot], lookups_of.get(slot, []))
        for name, slot in zip(names, graph.outputs, strict=True)
    ]


def _is_named(output: Slot) -> bool:
    """Keras names a layer after its class, with a number."""
    operation = output.source.operation if output.source else None
    if not isinstance(operation, keras.Layer):
        return False
    letters = re.sub(r"_\d+$", "", operation.name).replace("_", "")
    return letters != type(operation).__name__.lower().lstrip("_")


def _step_sources(model: keras.Model, graph: FlatGraph) -> dict[Slot, list[Slot]]:
    """Follows the axis of steps from each pad and numeric input towards the outputs."""
    needed = set(graph.outputs)
    for step in reversed(graph.steps):
        for slot in needed.intersection(step.outputs):
            needed.update(given for given in step.inputs if _may_keep_steps(given, slot))
    sources: dict[Slot, list[Slot]] = {
        slot: [slot] * (slot.tensor.dtype != "string" and not slot.tensor.ragged)
        for slot in graph.inputs
    }
    for step in graph.steps:
        for slot in step.outputs:
            given = [s for s in step.inputs if sources[s] and _may_keep_steps(s, slot)]
            if isinstance(step.operation, HoldsModel) and step.operation.leading_inputs:
                leading = step.inputs[step.operation.leading_inputs[step.outputs.index(slot)]]
                given = [s for s in given if s is leading]
            elif slot in needed and len({tuple(sources[s]) for s in given}) > 1:
                given = _followed_inputs(model, step, slot, given, sources)
            found = list(dict.fromkeys(source for s in given for source in sources[s]))
            if isinstance(step.operation, MaskedPad):  # a pair's steps are not one text's tokens
                found = [] if isinstance(step.operation, MaskedPairPad) else [slot]
            sources[slot] = found
    return sources


def _may_keep_steps(before: Slot, after: Slot) -> bool:
    old, new = before.tensor, after.tensor
    if len(new.shape) < 2 or new.shape[1:2] != old.shape[1:2]:
        return False
    # A pooled vector can be as long as max_len by chance.
    is_pooled = len(new.shape) == 2 and old.shape[2:] != (1,) and "float" in new.dtype
    return not (is_pooled and new.shape[1] is not None and mask_of(new) is None)


def _followed_inputs(
    model: keras.Model, step: Step, output: Slot, given: list[Slot], sources: dict[Slot, list[Slot]]
) -> list[Slot]:
    """Which inputs' steps an output has, by running the step with another width for each.

    `decoder(context, ids)` has those of its second input. A step that takes only equal widths,
    as Concatenate does, has those of all.
    """
    groups = list(dict.fromkeys(tuple(sources[slot]) for slot in given))
    widths = {slot: 3 + 2 * groups.index(tuple(sources[slot])) for slot in given}

    def run() -> int:
        values: Values = {}
        for slot in step.inputs:
            like, width = slot.tensor, widths.get(slot)
            shape = [like.shape[0] or 1, *(size or width or 3 for size in like.shape[1:])]
            shape[1:2] = [width] if width else shape[1:2]
            mask = None if mask_of(like) is None else tf.ones(shape[:2], tf.bool)
            values[slot] = with_mask(tf.ones(shape, like.dtype), mask)
        step.run(values, training=False)
        return values[output].shape[1]

    try:
        found = probes.isolated(model, Wiring(), run)
    except Exception:  # the user's layer can raise anything
        return given
    return [slot for slot in given if widths[slot] == found]
