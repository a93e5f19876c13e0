"""What an export of any format takes and returns, and how it is compared with the live model."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.inputs.columns import Tensors
from kerasvocab.keras_compat import internals
from kerasvocab.layers.positions import PositionEmbedding
from kerasvocab.models import probes
from kerasvocab.models.plan import lookups_in, plan_of
from kerasvocab.training import signature


@contextlib.contextmanager
def explaining_failure(model: keras.Model) -> Iterator[None]:
    try:
        yield
    except (VocabError, OSError):
        raise
    except Exception as error:  # Keras and the user's layers can raise anything
        hint = (
            "" if internals.graph_of(model) else " A subclassed model must take one string tensor."
        )
        raise VocabError(f"The model cannot be exported: {gist_of(error)}{hint}") from error


def outputs_of(model: keras.Model, flat: list[tf.Tensor]) -> tuple[Tensors, dict[str, tf.Tensor]]:
    """The model's own outputs, and all that the signature returns."""
    declared = _declared_input(model)
    inputs = keras.tree.pack_sequence_as(declared, flat)
    if isinstance(model, signature.HasSignature):
        return model.signature_outputs(inputs)
    outputs = model(inputs, training=False)
    graph = internals.graph_of(model)
    if graph is None:
        return outputs, signature.named_outputs(outputs)
    return outputs, signature.for_server(outputs, plan_of(model).outputs)


def _declared_input(model: keras.Model) -> Tensors:
    graph = internals.graph_of(model)
    if isinstance(model, signature.HasSignature):
        return model.declared_input
    return graph.input if graph else keras.KerasTensor([None], "string")


def input_specs(model: keras.Model) -> dict[str, tf.TensorSpec]:
    declared = _declared_input(model)
    inputs = keras.tree.flatten(declared)
    if ragged := next((tensor for tensor in inputs if tensor.ragged or tensor.sparse), None):
        raise VocabError(f"A signature takes dense tensors only, and input {ragged.name!r} is not.")
    text_count = sum(tensor.dtype == "string" for tensor in inputs)
    specs = {}
    for tensor in inputs:
        is_text = tensor.dtype == "string"
        name = "text" if is_text and text_count == 1 else re.sub(r"\W", "_", tensor.name)
        specs[name] = tf.TensorSpec(
            [None] if is_text else [None, *tensor.shape[1:]], tensor.dtype, name
        )
    if len(specs) < len(inputs):
        raise VocabError(
            'Two inputs would get the same name. Rename them, and keep "text" for the string input.'
        )
    return specs


def sample_texts(model: keras.Model, more: Sequence[str | bytes] = ()) -> list[str | bytes]:
    """Made-up texts and `more`, without those that are too long for the model."""
    lookups = lookups_in(model)
    samples = [*more, *(text for x in lookups for text in probes.sample_texts(x.vocab, 24))]
    for positions in internals.layers_of(model, PositionEmbedding):  # which refuse longer ones
        for layer in lookups:
            lengths = layer(samples).row_lengths().numpy()
            samples = [t for t, n in zip(samples, lengths, strict=True) if n <= positions.max_len]
    return samples


def probe_batch(
    specs: dict[str, tf.TensorSpec], samples: list[str | bytes]
) -> dict[str, tf.Tensor]:
    return {name: probes.made_up(spec, samples) for name, spec in specs.items()}


def tolerance_of(model: keras.Model) -> float:
    dtypes = {layer.compute_dtype for layer in internals.layers_of(model, keras.Layer)}
    return 3e-2 if dtypes & {"float16", "bfloat16"} else 1e-5


def agree(first: tf.Tensor, second: tf.Tensor, tolerance: float) -> bool:
    first, second = tf.convert_to_tensor(first), tf.convert_to_tensor(second)
    if first.shape != second.shape:
        return False
    if not first.dtype.is_floating:
        return np.array_equal(first, second)
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    scale = max(1.0, np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True)
