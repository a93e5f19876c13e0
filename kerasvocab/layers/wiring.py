"""Follow the ids through a model, so that each layer knows what comes before it and after it."""

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.excerpts import Limit
from kerasvocab.keras_compat.graphs import FlatGraph, Slot, upstream
from kerasvocab.keras_compat.internals import graph_of, layers_of
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.hints import Hints
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import Origin
from kerasvocab.layers.pad import MaskedPad


def _sole_origin(layer: object) -> Origin | None:
    found = {lookup.origin for lookup in layers_of(layer, VocabLookup) if not lookup.invert}
    return found.pop() if len(found) == 1 else None


def origins_in(graph: FlatGraph) -> dict[Slot, Origin]:
    """The origin of each slot that holds ids."""
    origins: dict[Slot, Origin] = {}
    for step in graph.steps:
        arriving = {origins[slot] for slot in step.inputs if slot in origins}
        origin = _sole_origin(step.operation) or (arriving.pop() if len(arriving) == 1 else None)
        for slot in step.outputs:
            # A nested Sequential declares its input as floats, ids or not.
            is_ids = tf.as_dtype(slot.tensor.dtype).is_integer or isinstance(
                step.operation, MaskedPad
            )
            if origin and is_ids and len(slot.tensor.shape) == 2:
                origins[slot] = origin
    return origins


def connect(model: keras.Model) -> Hints:
    functional = graph_of(model)
    if functional is None:  # its code cannot be followed, so only the plain case is wired
        pads, origin = layers_of(model, MaskedPad), _sole_origin(model)
        if len(pads) == 1 and origin:
            pads[0].learn(origin)
        return Hints()
    graph = FlatGraph(functional)
    origins = origins_in(graph)
    for step in graph.steps:
        operation = step.operation
        origin = origins.get(step.inputs[0]) if step.inputs else None
        if isinstance(operation, BagOfTokens):
            operation.require_origin(origin)
        elif isinstance(operation, VocabEmbedding):
            operation.require_origin(origin)
            if origin is None:  # the lookup is outside the model, so the embedding has to tell
                _tell_pad_before(step.inputs[0], operation.origin)
        elif origin and len(pads := layers_of(operation, MaskedPad)) == 1:
            pads[0].learn(origin)
        elif origin and origin.pad_id and _masks_zero(operation):
            raise VocabError(
                f"Layer {operation.name!r} masks id 0, which is a real token in this vocabulary. "
                "Use VocabEmbedding in place of Embedding(mask_zero=True)."
            )
    return _hints(graph)


def _hints(graph: FlatGraph) -> Hints:
    takers: dict[keras.Operation, list[object]] = {}
    for step in graph.steps:
        # A layer within another one has users that cannot be seen.
        for inner in layers_of(step.operation, keras.Layer)[1:]:
            takers.setdefault(inner, []).append(None)
        for slot in step.outputs:
            users = [other.operation for other in graph.steps if slot in other.inputs]
            takers.setdefault(step.operation, []).extend(users + [None] * (slot in graph.outputs))
    limits, sparse = {}, set()
    for layer, users in takers.items():
        pads = [user for user in users if isinstance(user, MaskedPad) and user.max_len]
        is_cut = len(pads) == len(users) and len({pad.truncating for pad in pads}) == 1
        if isinstance(layer, VocabLookup) and is_cut:
            limits[layer] = Limit(
                max(pad.max_len or 0 for pad in pads), pads[0].truncating == "pre"
            )
        if isinstance(layer, BagOfTokens) and all(
            type(user) is keras.layers.Dense for user in users
        ):
            sparse.add(layer)
    return Hints(limits, frozenset(sparse))


def _masks_zero(operation: keras.Operation) -> bool:
    return type(operation) is keras.layers.Embedding and operation.mask_zero


def _tell_pad_before(ids: Slot, origin: Origin) -> None:
    steps = (slot.source for slot in upstream(ids) if slot.source)
    pad = next((step.operation for step in steps if isinstance(step.operation, MaskedPad)), None)
    if pad and not pad.knows_vocabulary:
        pad.learn(origin)
