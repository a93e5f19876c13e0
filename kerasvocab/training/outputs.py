"""What each output of a model is: one answer for a text, or one for each of its tokens."""

import dataclasses
import re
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
from kerasvocab.training.heads import Head, Labels


@dataclasses.dataclass(eq=False)
class Output:
    name: str
    slot: Slot
    padded_by: Step | None  # the MaskedPad whose steps the output has
    fill: float  # what stands beyond a batch's width
    pads_before: bool
    is_named: bool  # by the user
    head: Head | None = None

    @property
    def shape(self) -> tuple[int | None, ...]:
        return self.slot.tensor.shape

    @property
    def has_mask(self) -> bool:
        return mask_of(self.slot.tensor) is not None

    @property
    def has_steps(self) -> bool:
        return self.padded_by is not None or None in self.shape[1:]

    @property
    def is_time_major(self) -> bool:
        return bool(self.padded_by and self.padded_by.operation.time_major and self.has_mask)

    def join(
        self, batches: list[tf.Tensor], order: np.ndarray | None, of_words: bool
    ) -> np.ndarray:
        """One array, as wide as the widest batch. `order` is that in which the texts ran."""
        arrays = [np.asarray(self._dense(batch)) for batch in batches]
        if not arrays[0].ndim:
            return np.stack(arrays)
        axis = 1 if self.is_time_major else 0
        if len(arrays) > 1:
            before = self.pads_before and not of_words
            widest = np.max([array.shape for array in arrays], axis=0)
            arrays = [self._widened(array, widest, axis, before) for array in arrays]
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

    def _widened(
        self, array: np.ndarray, widest: np.ndarray, batch_axis: int, before: bool
    ) -> np.ndarray:
        spare = widest - array.shape
        spare[batch_axis] = 0
        if not spare.any():
            return array
        sides = [(n, 0) if before else (0, n) for n in spare]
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
                Output(
                    name,
                    slot,
                    _pad_behind(slot),
                    fill,
                    bool(pad and pad.padding == "pre"),
                    is_keyed or _is_named(slot),
                )
            )

    def label(
        self,
        labels: Labels | Mapping[str, Labels] | None,
        multi_label: bool | Mapping[str, bool],
        threshold: float | Mapping[str, float],
    ) -> None:
        """Give the outputs their names. For several, each argument can be a dict."""
        if labels is None:
            if multi_label:
                raise VocabError("`multi_label` needs `labels`.")
            return
        if len(self) > 1 and not isinstance(labels, Mapping):
            raise VocabError(
                "The model has several outputs, so `labels` must be a dict, with keys among "
                f"{self.names}."
            )
        by_name = labels if isinstance(labels, Mapping) else {self[0].name: labels}
        for settings in (multi_label, threshold):
            if isinstance(settings, Mapping):
                self.map(lambda *_: None, settings)  # refuses unknown keys

        def give(names: Labels, output: Output) -> None:
            is_multi = (
                multi_label.get(output.name, False)
                if isinstance(multi_label, Mapping)
                else multi_label
            )
            limit = threshold.get(output.name, 0.5) if isinstance(threshold, Mapping) else threshold
            has_units = len(output.shape) > 1 + (output.padded_by is not None)
            output.head = Head.of(names, output.shape + (1,) * (not has_units), is_multi, limit)
            output.head.require_fit(output.name)

        self.map(give, by_name)

    @property
    def names(self) -> list[str]:
        return [output.name for output in self]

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


def _is_named(output: Slot) -> bool:
    """Keras names a layer after its class, with a number."""
    operation = output.source.operation if output.source else None
    if not isinstance(operation, keras.Layer):
        return False
    letters = re.sub(r"_\d+$", "", operation.name).replace("_", "")
    return letters != type(operation).__name__.lower().lstrip("_")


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
        is_pooled = len(tensor.shape) == 2 and before.shape[2:] != (1,) and "float" in tensor.dtype
        may_be_chance = is_pooled and tensor.shape[1] is not None and mask_of(tensor) is None
        if tensor.shape[1:2] != before.shape[1:2] or may_be_chance:
            return None
        before = tensor
    return slot.source
