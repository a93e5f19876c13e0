"""A model's outputs in the form that a server needs."""

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Nested
from kerasvocab.inputs.sequences import swap_time_and_batch
from kerasvocab.training.outputs import Output, Outputs


def named_outputs(outputs: Nested) -> dict[str, tf.Tensor]:
    """By the keys of a dict, or else as output_0, output_1 and so on."""
    flat = keras.tree.flatten(outputs)
    if any(isinstance(output, tf.RaggedTensor) for output in flat):
        raise VocabError(
            "A SavedModel signature cannot return ragged rows. End the model with MaskedPad."
        )
    if any(isinstance(output, tf.SparseTensor) for output in flat):
        raise VocabError("A SavedModel signature cannot return a sparse tensor. Make it dense.")
    if isinstance(outputs, dict) and all(map(tf.is_tensor, outputs.values())):
        return dict(zip(keras.tree.flatten({key: key for key in outputs}), flat, strict=True))
    return {f"output_{number}": output for number, output in enumerate(flat)}


def for_server(raw: Nested, outputs: Outputs) -> dict[str, tf.Tensor]:
    """Where there are several anyway, an output that the user named also has that name."""
    named = named_outputs(raw)
    for name, output in zip(list(named), outputs, strict=True):
        named[name] = _for_batching(named[name], output)
        # With labels, the answers are named after their outputs, so each of several has a name.
        if (len(outputs) > 1) + output.is_named + any(other.head for other in outputs) > 1:
            named.setdefault(output.name, named[name])
    return named


def _for_batching(scores: tf.Tensor, output: Output) -> tf.Tensor:
    """Batch first, and with a fixed number of steps if there is a `max_len`.

    TensorFlow Serving cuts and joins outputs along the first axis, without checking their widths.
    """
    scores = swap_time_and_batch(scores) if output.is_time_major else scores
    return widened(scores, output, output.fill, output.pads_before)


def widened(steps: tf.Tensor, output: Output, fill: float = 0, before: bool = False) -> tf.Tensor:
    max_len = output.padded_by.operation.max_len if output.padded_by else None
    if max_len is None or steps.shape[1] == max_len:
        return steps
    spare = max_len - tf.shape(steps)[1]
    sides = [[0, 0], [spare, 0] if before else [0, spare], *[[0, 0]] * (steps.shape.rank - 2)]
    blank = "" if steps.dtype == tf.string else tf.cast(fill, steps.dtype)
    return tf.ensure_shape(
        tf.pad(steps, sides, constant_values=blank), [None, max_len, *steps.shape[2:]]
    )
