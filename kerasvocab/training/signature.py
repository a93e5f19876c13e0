"""A model's outputs in the forms that `predict` and a server return."""

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs.columns import Tensors
from kerasvocab.inputs.sequences import swap_time_and_batch
from kerasvocab.models.outputs import Output


class HasSignature:
    """A model of ours, which says itself what its export takes and returns."""

    @property
    def declared_input(self) -> Tensors:
        raise NotImplementedError

    def signature_outputs(self, inputs: Tensors) -> tuple[Tensors, dict[str, tf.Tensor]]:
        """The model's own outputs, and all that the signature returns, by name."""
        raise NotImplementedError


def named_outputs(outputs: Tensors) -> dict[str, tf.Tensor]:
    """By the keys of a dict, or else as output_0, output_1 and so on."""
    flat = keras.tree.flatten(outputs)
    if any(isinstance(output, tf.RaggedTensor) for output in flat):
        raise VocabError(
            "A SavedModel signature cannot return ragged rows. End the model with MaskedPad."
        )
    if any(isinstance(output, tf.SparseTensor) for output in flat):
        raise VocabError("A SavedModel signature cannot return a sparse tensor. Make it dense.")
    return dict(zip(names_of(outputs), flat, strict=True))


def names_of(outputs: Tensors) -> list[str]:
    if isinstance(outputs, dict) and not any(map(keras.tree.is_nested, outputs.values())):
        return keras.tree.flatten({key: key for key in outputs})
    return [f"output_{number}" for number in range(len(keras.tree.flatten(outputs)))]


def for_server(
    raw: Tensors, outputs: list[Output], has_labels: bool = False
) -> dict[str, tf.Tensor]:
    """Where there are several anyway, an output that the user named also has that name."""
    named = named_outputs(raw)
    for name, output in zip(list(named), outputs, strict=True):
        named[name] = _for_batching(named[name], output)
        # With labels, the answers are named after their outputs, so each of several has a name.
        if (len(outputs) > 1) + output.is_named + has_labels > 1:
            named.setdefault(output.name, named[name])
    return named


def _for_batching(scores: tf.Tensor, output: Output) -> tf.Tensor:
    """Batch first, and with a fixed number of steps if there is a `max_len`.

    TensorFlow Serving cuts and joins outputs along the first axis, without checking their widths.
    """
    scores = swap_time_and_batch(scores) if output.is_time_major else scores
    return widened(scores, output, output.fill, output.pads_before)


def widened(steps: tf.Tensor, output: Output, fill: float = 0, before: bool = False) -> tf.Tensor:
    max_len = output.pad.max_len if output.pad else None
    if max_len is None or steps.shape[1] == max_len:
        return steps
    spare = max_len - tf.shape(steps)[1]
    sides = [[0, 0], [spare, 0] if before else [0, spare], *[[0, 0]] * (steps.shape.rank - 2)]
    blank = "" if steps.dtype == tf.string else tf.cast(fill, steps.dtype)
    return arrays.shaped(
        tf.pad(steps, sides, constant_values=blank), [None, max_len, *steps.shape[2:]]
    )


def joined(
    output: Output, batches: list[tf.Tensor], order: np.ndarray | None, of_words: bool
) -> np.ndarray:
    """One array, as wide as the widest batch. `order` is that in which the texts ran."""
    fill, axis = output.fill, int(output.is_time_major)
    arrays = [np.asarray(_dense(batch, fill)) for batch in batches]
    if not arrays[0].ndim:
        return np.stack(arrays)
    spares = np.max([a.shape for a in arrays], axis=0) - [a.shape for a in arrays]
    spares[:, axis] = 0
    for number in np.flatnonzero(spares.any(axis=1)):
        sides = [(n, 0) if output.pads_before and not of_words else (0, n) for n in spares[number]]
        blank = b"" if arrays[number].dtype == object else fill
        arrays[number] = np.pad(arrays[number], sides, constant_values=blank)
    whole = np.concatenate(arrays, axis)
    if order is not None and whole.shape[axis] != len(order):
        raise VocabError(f"Output {output.name!r} has no row for each text. Put the batch first.")
    return whole if order is None else whole.take(np.argsort(order), axis)


def _dense(batch: tf.Tensor | tf.RaggedTensor, fill: float) -> tf.Tensor:
    if not isinstance(batch, tf.RaggedTensor):
        return batch
    return batch.to_tensor(tf.cast(fill, batch.dtype) if fill else None)
