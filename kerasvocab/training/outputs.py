"""What each output of a model is: one answer for a text, or one for each of its tokens."""

import dataclasses
from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Nested
from kerasvocab.keras_compat.graphs import FlatGraph, Slot, Step, upstream
from kerasvocab.keras_compat.internals import layers_of, mask_of
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.wiring import origins_in


@dataclasses.dataclass(eq=False)
class Output:
    name: str
    slot: Slot
    padded_by: Step | None  # the MaskedPad whose steps the output has
    fill: float  # what stands beyond a batch's width
    pads_before: bool

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.slot.tensor.shape

    @property
    def has_mask(self) -> bool:
        return mask_of(self.slot.tensor) is not None

    @property
    def has_steps(self) -> bool:
        return self.padded_by is not None or None in self.shape[1:]

    def join(self, batches: list[tf.Tensor], order: np.ndarray | None) -> np.ndarray:
        """One array, as wide as the widest batch. `order` is that in which the texts ran."""
        arrays = [np.asarray(self._dense(batch)) for batch in batches]
        if not arrays[0].ndim:
            return np.stack(arrays)
        is_time_major = self.padded_by and self.padded_by.operation.time_major and self.has_mask
        axis = 1 if is_time_major else 0
        if len(arrays) > 1:
            widest = np.max([array.shape for array in arrays], axis=0)
            arrays = [self._widened(array, widest, axis) for array in arrays]
        joined = np.concatenate(arrays, axis)
        if order is None:
            return joined
        if joined.shape[axis] != len(order):
            raise VocabError(f"Output {self.name!r} has no row for each text. Put the batch first.")
        return joined.take(np.argsort(order), axis)

    def _dense(self, batch: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        if not isinstance(batch, tf.RaggedTensor):
            return batch
        return batch.to_tensor(tf.cast(self.fill, batch.dtype) if self.fill else None)

    def _widened(self, array: np.ndarray, widest: np.ndarray, batch_axis: int) -> np.ndarray:
        spare = widest - array.shape
        spare[batch_axis] = 0
        sides = [(n, 0) if self.pads_before else (0, n) for n in spare]
        return np.pad(array, sides, constant_values=b"" if array.dtype == object else self.fill)


class Outputs(list[Output]):
    """In the order of `model.outputs`."""

    def __init__(self, model: keras.Model, graph: FlatGraph) -> None:
        is_keyed = isinstance(model.output, dict)
        names = list(model.output_names)
        if is_keyed and not any(map(keras.tree.is_nested, model.output.values())):
            names = keras.tree.flatten({name: name for name in model.output})
        origins = origins_in(graph)
        for name, slot in zip(names, graph.outputs, strict=True):
            operations = (part.source.operation for part in upstream(slot) if part.source)
            pad = next((pad for op in operations for pad in layers_of(op, MaskedPad)), None)
            fill: float = origins[slot].pad_id if slot in origins else 0
            if pad and pad.pad_value is not None and slot.source and slot.source.operation is pad:
                fill = pad.pad_value
            self.append(
                Output(name, slot, _pad_behind(slot), fill, bool(pad and pad.padding == "pre"))
            )

    def map(self, change: Callable[[Nested, Output], Nested], targets: Nested) -> Nested:
        """Apply `change` to each output's target: in a dict, in a tuple, or the only one."""
        if isinstance(targets, Mapping):
            by_name = {output.name: output for output in self}
            if unknown := [name for name in targets if name not in by_name]:
                raise VocabError(
                    f"The model has no output {unknown[0]!r}. Its outputs are {list(by_name)}."
                )
            return {name: change(target, by_name[name]) for name, target in targets.items()}
        is_one_each = isinstance(targets, list | tuple) and len(targets) == len(self)
        if is_one_each and len(self) > 1 and not np.isscalar(targets[0]):
            return tuple(change(*pair) for pair in zip(targets, self, strict=True))
        return change(targets, self[0])


def _pad_behind(output: Slot) -> Step | None:
    """The pad from which every step up to the output has kept the axis of tokens."""
    chain = []
    for slot in upstream(output):
        if slot.source and isinstance(slot.source.operation, MaskedPad):
            break
        chain.append(slot)
    else:
        return None
    before = slot.tensor
    for tensor in (link.tensor for link in reversed(chain)):
        # A pooled vector can be as long as max_len by chance.
        is_pooled = len(tensor.shape) == 2 < len(before.shape) and before.shape[-1] != 1
        may_be_chance = is_pooled and tensor.shape[1] is not None and mask_of(tensor) is None
        if tensor.shape[1:2] != before.shape[1:2] or may_be_chance:
            return None
        before = tensor
    return slot.source
