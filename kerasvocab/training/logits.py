"""Whether an output is logits or probabilities."""

import keras

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.graphs import FlatGraph, Slot, upstream

_PROBABILITIES = {"softmax", "sigmoid", "hard_sigmoid", "keras_2_hard_sigmoid", "sparsemax"}
# These leave their input's values, or at least their range, as they are.
_NEUTRAL = {
    *("Dropout", "Identity", "Reshape", "Flatten", "Average", "Permute", "Squeeze", "Cast"),
    *("ExpandDims", "GetItem", "Mean", "Max", "GlobalAveragePooling1D", "GlobalMaxPooling1D"),
    *("MaskedMaxPooling", "Maximum", "Minimum"),
}


def are_logits(output: Slot) -> bool | None:
    """By the last step that changes the values. None if its code is unknown."""
    for slot in upstream(output):
        if slot.source is None:
            break
        operation = slot.source.operation
        if isinstance(operation, keras.layers.TimeDistributed):
            operation = operation.layer
        # A migrated model stands inside a layer.
        if graph := internals.graph_of(getattr(operation, "old_model", operation)):
            return are_logits(FlatGraph(graph).outputs[slot.source.outputs.index(slot)])
        name = type(operation).__name__
        if name.lower() in _PROBABILITIES:
            return False
        if name in _NEUTRAL:
            continue
        if not type(operation).__module__.startswith(("keras.", "kerasvocab.layers.conv")):
            return None
        if activation := getattr(operation, "activation", None):
            spelled = getattr(activation, "__name__", "")
            if spelled == "linear" and name == "Activation":
                continue
            return spelled not in _PROBABILITIES
        return True if name.endswith("Normalization") else None
    return None
