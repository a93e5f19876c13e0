"""A model's structure, worked out once: what feeds what, where it runs, and what comes out."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterable

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.shortcuts.excerpts import Limit
from kerasvocab.inputs.nesting import Purpose
from kerasvocab.inputs.texts import purpose_of
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.keras_compat.graphs import FlatGraph, HoldsModel, Slot, Step, upstream
from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.base import Wiring, wired
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import Origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.pair_pad import MaskedPairPad
from kerasvocab.models import masks, sparse
from kerasvocab.models.outputs import Output, outputs_of


def plan_of(model: keras.Layer) -> "Plan":
    """The model's one plan, brought up to date."""
    plan = vars(model).get("_kerasvocab_plan")
    if plan is None or plan.functional is not internals.graph_of(model):  # Sequential.add
        plan = vars(model)["_kerasvocab_plan"] = Plan(model)
    plan.refresh()
    return plan


def lookups_in(layer: object) -> list[VocabLookup]:
    return [lookup for lookup in layers_of(layer, VocabLookup) if not lookup.invert]


class Plan:
    """For a subclassed model, whose code cannot be followed, `graph` is None."""

    def __init__(self, model: keras.Layer) -> None:
        self.model, self.functional = model, internals.graph_of(model)
        self.graph = FlatGraph(self.functional) if self.functional else None
        self.steps = self.graph.steps if self.graph else []
        self.lookups_of = _lookups_by_slot(self.steps)
        self.is_checked = False  # and found not to depend on padding
        self.lock = threading.RLock()
        self._state: object = None

    def refresh(self) -> None:
        """A lookup can be adapted, and a layer built, after the model is made."""
        layers = layers_of(self.model, keras.Layer)
        self.lookups, self.pads = lookups_in(self.model), layers_of(self.model, MaskedPad)
        state = (
            [(layer, layer.quantization_mode) for layer in layers],
            [lookup.origin for lookup in self.lookups],
            [pad.settings() for pad in self.pads],
        )
        if state != self._state:
            origins = self._origins_in_graph() if self.graph else self._origins_in_code()
            has_pairs = any(isinstance(pad, MaskedPairPad) for pad in self.pads)
            self._wiring = Wiring(
                origins, self._limits(), self._sparse_bags(), self._suits_cudnn(), has_pairs
            )
            masks.mend(layers)
            masks.mend_for_segments(layers if has_pairs else ())
            sparse.mend(layers)
            self._state, self.is_checked = state, False

    @property
    def wiring(self) -> Wiring:
        if isinstance(self.model, keras.Model) and self.model.compiled and self.model.jit_compile:
            return dataclasses.replace(self._wiring, sparse_bags=frozenset())  # XLA has none
        return self._wiring

    def running(self, **changes: object) -> contextlib.AbstractContextManager[None]:
        """For running the steps one by one, with any fields of the wiring changed."""
        return wired(self.model, dataclasses.replace(self.wiring, **changes))  # type: ignore[arg-type]

    @functools.cached_property
    def outputs(self) -> list[Output]:
        assert self.graph is not None
        return outputs_of(self.model, self.graph, self.lookups_of)

    @functools.cached_property
    def host_steps(self) -> list[Step]:
        """Those from the strings to the padded ids, which `TextModel` runs ahead of the rest."""
        assert self.graph is not None
        steps, on_host = [], set(self.graph.inputs)
        for step in self.steps:
            if on_host.issuperset(step.inputs) and self._belongs_on_host(step):
                steps.append(step)
                on_host.update(step.outputs)
        return steps

    @functools.cached_property
    def device_steps(self) -> list[Step]:
        return [step for step in self.steps if step not in self.host_steps]

    def purposes(self, is_tagger: bool = False) -> list[Purpose]:
        """For each input, how lists of strings in it are read."""
        assert self.graph is not None
        otherwise: Purpose = "tagging" if is_tagger else "encoding"
        takers = (self.graph.takers.get(slot, ()) for slot in self.graph.inputs)
        readers = ([x for step in steps for x in lookups_in(step.operation)] for steps in takers)
        return [purpose_of(found[0].rules, otherwise) if found else "encoding" for found in readers]

    def _belongs_on_host(self, step: Step) -> bool:
        if internals.is_distributed(self.model) and layers_of(step.operation, BagOfTokens):
            return False  # a sparse batch cannot be shared out among replicas
        takes_text = any(s.tensor.dtype == "string" or s.tensor.ragged for s in step.inputs)
        pads = layers_of(step.operation, MaskedPad)
        is_batch_major = not any(pad.time_major for pad in pads)  # replicas split axis 0
        has_weights = isinstance(step.operation, keras.Layer) and step.operation.weights
        return takes_text and is_batch_major and not has_weights

    def _origins_in_code(self) -> dict[keras.Layer, set[Origin | None]]:
        """For ids that do not come straight from their lookup, as after a slice."""
        origins = {lookup.origin for lookup in self.lookups}
        if len(origins) == len(self.pads) == 1:
            return {self.pads[0]: origins}
        is_zero_wrong = any(origin and origin.pad_id for origin in origins)
        return dict.fromkeys(self.pads, {*origins, None}) if is_zero_wrong else {}

    def _origins_in_graph(self) -> dict[keras.Layer, set[Origin | None]]:
        """It also refuses the layers that would misread the ids which they are given."""
        origins: dict[keras.Layer, set[Origin | None]] = {}
        for step in filter(lambda step: step.inputs, self.steps):
            operation, origin = step.operation, self._origin_of(step.inputs[0])
            if isinstance(operation, BagOfTokens | VocabEmbedding):
                operation.require_origin(origin)
            if isinstance(operation, MaskedPairPad):
                for slot in step.inputs:
                    operation.settings(self._origin_of(slot))
            elif isinstance(operation, VocabEmbedding) and origin is None:
                # The lookup is outside the model, so the embedding has to tell.
                earlier = (slot.source for slot in upstream(step.inputs[0]) if slot.source)
                for pad in [s.operation for s in earlier if isinstance(s.operation, MaskedPad)][:1]:
                    origins.setdefault(pad, set()).add(operation.origin)
            elif origin and len(pads := layers_of(operation, MaskedPad)) == 1:
                origins.setdefault(pads[0], set()).add(pads[0].settings(origin).origin)
            elif origin and origin.pad_id and _masks_zero(operation):
                raise VocabError(
                    f"Layer {operation.name!r} masks id 0, which is a real token in this "
                    "vocabulary. Use VocabEmbedding in place of Embedding(mask_zero=True)."
                )
            elif lookups_in(operation) and layers_of(operation, MaskedPad):
                origins |= plan_of(operation).wiring.origins
        return origins

    def _origin_of(self, slot: Slot) -> Origin | None:
        origins = {lookup.origin for lookup in self.lookups_of.get(slot, ())}
        return origins.pop() if len(origins) == 1 else None

    def _takers_of(self, layer: keras.Layer) -> list[tuple[Step, Step]] | None:
        """Each call of the layer with each step that takes its output, if all can be seen."""
        calls = [step for step in self.steps if layer in layers_of(step.operation, type(layer))]
        if self.graph is None or any(step.operation is not layer for step in calls):
            return None
        if any(step.outputs[0] in self.graph.outputs for step in calls):
            return None
        return [(call, taker) for call in calls for taker in self.graph.takers[call.outputs[0]]]

    def _limits(self) -> dict[keras.Layer, Limit]:
        limits = {}
        for lookup in self.lookups:
            pads = [taker.operation for _, taker in self._takers_of(lookup) or ()]
            needs = [pad.limit for pad in pads if isinstance(pad, MaskedPad) and pad.limit]
            if len(needs) == len(pads) and len({need.from_end for need in needs}) == 1:
                limits[lookup] = max(needs)
        return limits

    def _sparse_bags(self) -> frozenset[keras.Layer]:
        def stays_sparse(bag: Step, taker: Step) -> bool:
            """A nested model makes its inputs dense."""
            is_beside = taker.owner in (bag.owner, self.functional)
            return (
                is_beside
                and type(taker.operation) is keras.layers.Dense
                and not taker.operation.quantization_mode
            )

        return frozenset(
            bag
            for bag in layers_of(self.model, BagOfTokens)
            if (pairs := self._takers_of(bag)) and all(stays_sparse(*pair) for pair in pairs)
        )

    def _suits_cudnn(self) -> bool:
        """cuDNN rejects padding before the text, and empty rows."""
        pairs = layers_of(self.model, keras.layers.Bidirectional)
        paired = [inner for pair in pairs for inner in (pair.forward_layer, pair.backward_layer)]
        is_reversed = any(  # which moves the padding to the front
            masks.reverses_steps(layer) and layer not in paired
            for layer in layers_of(self.model, keras.layers.RNN)
        )
        if not any(is_reversed or pad.padding == "pre" or not pad.fill_empty for pad in self.pads):
            return True
        if layers_of(self.model, HoldsModel) and not any(  # an old model gets the bare ids
            getattr(layer, "mask_zero", False) or type(layer) is keras.layers.Masking
            for layer in layers_of(self.model, keras.Layer)
        ):
            return True
        for layer in layers_of(self.model, cudnn.CUDNN_LAYERS):
            if layer.use_cudnn is True:
                raise VocabError(
                    f"Layer {layer.name!r} has use_cudnn=True, but cuDNN rejects padding before "
                    "the text, and empty rows. Leave use_cudnn out, or use "
                    'MaskedPad(padding="post", fill_empty=True) and no backward layer that returns '
                    "sequences."
                )
        return False


def _lookups_by_slot(steps: Iterable[Step]) -> dict[Slot, list[VocabLookup]]:
    """For each slot that holds ids, the lookups that they may come from."""
    found: dict[Slot, list[VocabLookup]] = {}
    for step in steps:
        arriving = [lookup for slot in step.inputs for lookup in found.get(slot, ())]
        lookups = lookups_in(step.operation) or list(dict.fromkeys(arriving))
        is_pad = isinstance(step.operation, MaskedPad)
        for slot in step.outputs[:1] if is_pad else step.outputs:  # a pair has segment ids too
            # A nested Sequential declares its input as floats, ids or not.
            is_ids = is_pad or tf.as_dtype(slot.tensor.dtype).is_integer
            if lookups and is_ids and len(slot.tensor.shape) == 2:
                found[slot] = lookups
    return found


def _masks_zero(operation: keras.Operation) -> bool:
    return type(operation) is keras.layers.Embedding and operation.mask_zero
