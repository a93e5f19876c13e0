"""The padding check's errors, which name the layer and what to use in its place."""

import keras

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import mask_of
from kerasvocab.layers.base import OurLayer
from kerasvocab.models.trials import Record, Run

_FIXED_LENGTH = "A fixed length always passes, as in MaskedPad(max_len=200)."


def named(operation: keras.Operation) -> str:
    kind = "Layer" if isinstance(operation, keras.Layer) else "Operation"
    return f"{kind} {operation.name!r} ({type(operation).__name__})"


def leak(record: Record, is_output: bool, run: Run) -> str:
    """For the first tensor that differs. One that is passed to a layer was made by its caller."""
    exposed = record if is_output else record.caller or record
    if dropper := _dropper_before(exposed, run):
        name = named(exposed.operation)
        cause = f"{named(dropper.operation)} drops the mask, so {name[0].lower()}{name[1:]}"
    else:
        cause = named(exposed.operation)
    return (
        f"A text's prediction depends on the other texts in its batch. {cause} sees the padding. "
        f"{_replacement((dropper or exposed).operation, dropper is None)} {_FIXED_LENGTH}"
    )


def unjudged(reason: str) -> str:
    return (
        "It cannot be told whether a text's prediction depends on the other texts in its batch. "
        f"{reason} {_FIXED_LENGTH}"
    )


def failure(failed: list[Record], gist: str) -> str:
    name = named(failed[0].operation) if failed else "The model"
    is_conv = bool(failed) and isinstance(failed[0].operation, keras.layers.Conv1D)
    return f"{name} fails on a trial batch: {gist} " + (
        "Use MaskedConv1D, and MaskedMaxPooling after it."
        if is_conv
        else 'If it fails on long texts, cut them with MaskedPad(max_len, pad_to="longest").'
    )


def insensitive(operation: keras.Operation) -> str:
    return (
        f"{named(operation)} gave the same for different texts, so its other inputs may hide the "
        "padding. Call the model once on a batch of your own, as in model(batch), which is then "
        "used for the trial."
    )


def _dropper_before(exposed: Record, run: Run) -> Record | None:
    """The step that lost the mask on the way to this one."""
    makers = {
        id(t): r for r, has_ended in reversed(run.events) if has_ended for t in r.outputs or ()
    }
    pending = [tensor for tensor in exposed.inputs if len(tensor.shape) > 2]
    while pending:
        tensor = pending.pop(0)
        if mask_of(tensor) is None and (maker := makers.pop(id(tensor), None)):
            if any(mask_of(given) is not None for given in maker.inputs):
                return maker
            pending += maker.inputs
    return None


def _replacement(operation: keras.Operation, sees_padding: bool) -> str:
    layers = keras.layers
    if isinstance(operation, OurLayer) and isinstance(operation, layers.Conv1D):
        return "It needs all of the padding at one end of each row."
    if isinstance(operation, layers.Conv1D):
        return "Use MaskedConv1D, and MaskedMaxPooling after it."
    if isinstance(operation, layers.GlobalMaxPooling1D | layers.MaxPooling1D):
        return "Use MaskedMaxPooling."
    if isinstance(operation, layers.Embedding):
        return "Use VocabEmbedding, or PositionEmbedding for positions."
    if not isinstance(operation, keras.Layer):
        if sees_padding:
            return "Use a layer that honours the mask: GlobalAveragePooling1D or MaskedMaxPooling."
        return (
            "Use keras.layers.Add, Multiply or Concatenate, or put it in a layer with "
            "`self.supports_masking = True`."
        )
    if isinstance(operation, layers.Lambda):
        return "Make it a layer of your own, with `self.supports_masking = True`."
    if internals.is_keras_own(operation):
        return "Use a layer that honours the mask."
    if sees_padding:
        return (
            "Give its `call` a `mask` argument and leave the masked steps out, or use "
            "GlobalAveragePooling1D or MaskedMaxPooling. Operators such as `+` drop the mask."
        )
    return "If it treats each step by itself, set `self.supports_masking = True` in its __init__."
