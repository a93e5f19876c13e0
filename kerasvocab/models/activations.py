"""What a model's last layer gives, and what its loss expects. Both are known by identity."""

import dataclasses
from typing import Any, Literal

import keras
import tensorflow as tf

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.graphs import FlatGraph, HoldsModel, Slot
from kerasvocab.layers.conv import MaskedConv1D
from kerasvocab.layers.embedding import VocabEmbedding
from kerasvocab.layers.pooling import MaskedMaxPooling

# "softmax" sums to one, "sigmoid" lies between 0 and 1, and "relu" is never negative.
Activation = Literal["softmax", "sigmoid", "linear", "relu"]
_BY_NAME: dict[str, Activation] = {
    **dict.fromkeys(("softmax", "sparsemax"), "softmax"),
    **dict.fromkeys(("sigmoid", "hard_sigmoid"), "sigmoid"),
    **dict.fromkeys(("linear", "log_softmax"), "linear"),
    **dict.fromkeys(("relu", "relu6", "softplus", "exponential"), "relu"),
}
_FUNCTIONS = [
    (getattr(library, name), activation)
    for library in (keras.activations, keras.ops, tf.nn, tf.compat.v1.nn)
    for name, activation in _BY_NAME.items()
    if hasattr(library, name)
]
# Keras's layers and operations, by the names of their classes.
_OPERATIONS: dict[str, Activation] = {
    **{"Softmax": "softmax", "Sparsemax": "softmax", "Sigmoid": "sigmoid", "ReLU": "relu"},
    **dict.fromkeys(("LogSoftmax", "Embedding", "Dot", "Matmul", "Einsum"), "linear"),
    **dict.fromkeys(("BatchNormalization", "LayerNormalization"), "linear"),
}
_KEEP_RANGE = {
    *("Dropout", "Identity", "Reshape", "Flatten", "Average", "Permute", "Squeeze", "Cast"),
    *("ExpandDims", "GlobalAveragePooling1D", "Mean"),
}
_KEEP_BOUNDS = {"GetItem", "Max", "GlobalMaxPooling1D", "Maximum", "Minimum", "Concatenate"}


def activation_behind(output: Slot) -> Activation | None:
    """That of the last step which changes the values. None if it is not known."""
    step = output.source
    if step is None:
        return None
    operation, place = step.operation, step.outputs.index(output)
    if isinstance(operation, keras.layers.TimeDistributed):
        operation = operation.layer
    if isinstance(operation, HoldsModel):
        return operation.activation_of(place)
    if (graph := internals.graph_of(operation)) and internals.has_stock_call(operation):
        return activation_behind(FlatGraph(graph).outputs[place])
    if isinstance(operation, keras.layers.Lambda):
        return None if operation.arguments else _of_function(operation.function)
    name = (
        _OURS.get(type(operation)) or internals.is_keras_own(operation) and type(operation).__name__
    )
    if name in _OPERATIONS:
        is_over_units = getattr(operation, "axis", -1) in (-1, len(output.tensor.shape) - 1)
        return _OPERATIONS[name] if name != "Softmax" or is_over_units else None
    found = _of_function(getattr(operation, "activation", None)) if name else None
    if name in {*_KEEP_RANGE, *_KEEP_BOUNDS, "Add"} or (name, found) == ("Activation", "linear"):
        before = {activation_behind(slot) for slot in step.inputs if slot.tensor.dtype != "bool"}
        found = before.pop() if len(before) == 1 else None
        if name == "Add" and found != "linear":
            return None
        return "sigmoid" if found == "softmax" and name in _KEEP_BOUNDS else found
    return found


_OURS = {
    MaskedConv1D: "Conv1D",
    MaskedMaxPooling: "GlobalMaxPooling1D",
    VocabEmbedding: "Embedding",
}


def _of_function(function: object) -> Activation | None:
    if type(function) is keras.layers.Softmax and function.axis == -1:  # type: ignore[attr-defined]
        return "softmax"
    return next((activation for known, activation in _FUNCTIONS if function is known), None)


@dataclasses.dataclass(frozen=True)
class Loss:
    """What `compile` was given for one output."""

    given: Any

    @property
    def _function(self) -> Any:
        found = keras.losses.get(self.given) if isinstance(self.given, str) else self.given
        return getattr(found, "fn", found)

    @property
    def name(self) -> str | None:
        """That of Keras's own function, such as "binary_crossentropy". None for the user's own."""
        function = self._function
        name = getattr(function, "__name__", "")
        return name if getattr(keras.losses, name, None) is function else None

    @property
    def from_logits(self) -> bool | None:
        """None for a loss that does not say, such as the mean squared error."""
        if "crossentropy" in (self.name or ""):
            return bool(getattr(self.given, "from_logits", self._settings.get("from_logits")))
        return (
            False
            if self.name in ("kl_divergence", "dice", "tversky")
            else self._settings.get("from_logits")
        )

    @property
    def _settings(self) -> dict[str, Any]:
        return self.given.get_config() if isinstance(self.given, keras.Loss) else {}

    def takes_class_numbers(self, shape: tuple[int | None, ...]) -> bool:
        """Keras's sparse losses do. The user's own is tried, on shapes that cannot broadcast."""
        if self.given is None or self.name:
            return "sparse" in (self.name or "sparse")
        units = shape[-1] or 2
        inner = (size or 3 + (units == 3) for size in shape[1:-1])
        sizes = [units + 1 if units < 100 else 2, *inner]
        with tf.init_scope():
            try:
                self.given(tf.zeros(sizes), tf.fill([*sizes, units], 1 / units))
            except (ValueError, tf.errors.InvalidArgumentError):
                return False
        return True
