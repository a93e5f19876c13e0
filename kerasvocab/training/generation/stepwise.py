"""Which of Keras's layers treat each step of a sequence by itself."""

from collections.abc import Set

import keras
from keras import layers

from kerasvocab.keras_compat.graphs import Slot, Step
from kerasvocab.layers.embedding import VocabEmbedding

_ELEMENTWISE = (
    *(layers.Dense, layers.Dropout, layers.SpatialDropout1D, layers.Identity, layers.Activation),
    *(layers.ReLU, layers.LeakyReLU, layers.ELU, layers.Add, layers.Multiply, layers.Average),
    VocabEmbedding,
)
_ALONG_AXIS = (
    *(layers.Softmax, layers.Concatenate, layers.LayerNormalization, layers.BatchNormalization),
)
_ATTENTION = (layers.MultiHeadAttention, layers.Attention, layers.AdditiveAttention)


def inner_layer(step: Step) -> keras.Operation:
    operation = step.operation
    return operation.layer if type(operation) is layers.TimeDistributed else operation


def is_stepwise(step: Step, changing: set[Slot], masks: Set[Slot] = frozenset()) -> bool:
    """Known by the exact class, as a subclass or an activation of the user's may do anything.

    `changing` has the values that grow with the text. Attention is stepwise if only its query does.
    """
    layer, arguments = inner_layer(step), step.node.arguments
    if type(layer) in _ATTENTION:
        given = keras.tree.flatten(arguments.args[:1] or arguments.kwargs.get("query"))
        query = dict(zip(map(id, step.node.input_tensors), step.inputs, strict=True)).get(
            id(given[0])
        )
        has_options = len(arguments.args) > 3 or any(
            arguments.kwargs.get(name) is not None and arguments.kwargs[name] is not False
            for name in ("use_causal_mask", "attention_mask", "return_attention_scores")
        )
        is_plain = not has_options and len(given[0].shape) == 3
        return is_plain and [slot for slot in step.inputs if slot in changing] == [query]
    activation = getattr(layer, "activation", None)
    if activation and not getattr(activation, "__module__", "").startswith(
        ("keras.", "tensorflow.")
    ):
        return False
    last = (-1, len(step.outputs[0].tensor.shape) - 1)
    is_along_last = type(layer) in _ALONG_AXIS and all(
        a in last for a in keras.tree.flatten(layer.axis)
    )
    return (type(layer) in _ELEMENTWISE or is_along_last) and changing.issuperset(
        set(step.inputs) - masks
    )


def is_forward_rnn(step: Step, changing: set[Slot]) -> bool:
    """One whose state after a step says all about the text so far."""
    layer = step.operation
    return (
        type(layer) in (layers.GRU, layers.LSTM, layers.SimpleRNN)
        and not (layer.go_backwards or layer.stateful)
        and [slot for slot in step.inputs if slot in changing] == step.inputs[:1]
    )
