"""Write a model as a SavedModel, and check it before it takes its place."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.inputs import texts
from kerasvocab.inputs.columns import Nested
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.positions import PositionEmbedding
from kerasvocab.layers.samples import sample_texts
from kerasvocab.util import files, folders

_OWN_FILES = re.compile(
    r"saved_model\.pb|fingerprint\.pb|variables/variables\.(index|data-\d+-of-\d+)"
)


def export(model: keras.Model, path: files.StrPath) -> None:
    """Write a SavedModel that runs on CPU or GPU, with nothing but TensorFlow installed.

    Its `serving_default` signature takes `text`, a string tensor of shape [None]. With several
    string inputs, each has its own name. The export is reloaded and compared with the live model,
    and only then replaces an earlier one at `path`. Any other file in that folder stays.

    Args:
        model: Any Keras model with a `VocabLookup`.
        path: A folder, local or remote, such as "served/1" or "gs://bucket/served/1".

    Raises:
        VocabError: If a text's prediction depends on the other texts in its batch, or the model
            cannot run without Python.
    """
    with replacing_export(path) as scratch:
        write_checked(model, scratch)


def replacing_export(path: files.StrPath) -> contextlib.AbstractContextManager[Path]:
    """Yields a scratch path for a SavedModel, which takes the place of the one at `path`."""
    path = files.resolved(path)
    if files.exists(path):
        names = files.names_in(path) if files.is_folder(path) else None
        if names is None or (names and "saved_model.pb" not in names):
            raise VocabError(
                f"{path} exists and is not a SavedModel, so it is not replaced. Give a new "
                "folder, such as served/1."
            )
        if "keras_metadata.pb" in names:
            raise VocabError(
                f"{path} holds a Keras 2 model, which would be lost. Give a new folder, such as "
                "served/1."
            )
    return folders.replacing(path, _OWN_FILES, last="saved_model.pb")


def write_checked(model: keras.Model, path: Path) -> None:
    if not isinstance(model, keras.Model):
        raise VocabError(f"export takes a Keras model and a path, not a {type(model).__name__}.")
    lookups = [layer for layer in internals.layers_of(model, VocabLookup) if not layer.invert]
    if not lookups:
        raise VocabError("The model has no VocabLookup, so it cannot take text. Use model.export.")
    specs = _input_specs(model)
    batch = _probe_batch(specs, _samples(model, lookups))

    def serve(*inputs: tf.Tensor) -> Nested:
        return _flat_outputs(model(_structured(model, list(inputs)), training=False))

    archive = keras.export.ExportArchive()
    with warnings.catch_warnings(), _explaining_failure(model):
        warnings.filterwarnings("ignore", ".*does not support masking")
        with cudnn.without_cudnn(model):  # this also builds and checks the model
            live, again = (_by_name(serve(*batch.values())) for _ in range(2))
        for part in _parts_to_track(model):
            archive.track(part)
        with cudnn.portable(model):
            archive.add_endpoint("serve", serve, list(specs.values()))
            archive.write_out(str(path), verbose=False)

    if any("PyFunc" in op for op in ops_in(path)):
        raise VocabError(
            "The model calls Python through tf.py_function or tf.numpy_function, which no server "
            "can run. Use TensorFlow's ops, or TextRules for cleaning."
        )
    loaded = tf.saved_model.load(str(path))
    together = loaded.signatures["serving_default"](**batch)
    tolerance = _tolerance(model)
    # An output that is sampled at random cannot be compared.
    names = [name for name in live if _agree(live[name], again[name], tolerance)]
    if not all(_agree(live[name], together[name], tolerance) for name in names):
        raise VocabError(
            "The export does not predict what the live model does, so it was not written."
        )


@contextlib.contextmanager
def _explaining_failure(model: keras.Model) -> Iterator[None]:
    try:
        yield
    except (VocabError, OSError):
        raise
    except Exception as error:  # Keras and the user's layers can raise anything
        hint = (
            "" if internals.graph_of(model) else " A subclassed model must take one string tensor."
        )
        raise VocabError(f"The model cannot be exported: {gist_of(error)}{hint}") from error


def ops_in(path: Path) -> set[str]:
    """The kinds of op in a SavedModel's graph."""
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    inner = (node for function in graph.library.function for node in function.node_def)
    return {node.op for node in (*graph.node, *inner)}


def _parts_to_track(model: keras.Model) -> Iterator[object]:
    """Whatever may hold a table. Tracking a subclassed model itself would trace it on floats."""
    for layer in internals.layers_of(model, keras.Layer):
        if internals.layers_of(layer, keras.Model):
            yield from (
                value
                for value in vars(layer).values()
                if isinstance(value, tf.Module | tf.saved_model.experimental.TrackableResource)
            )
        elif layer.built:
            yield layer


def _input_specs(model: keras.Model) -> dict[str, tf.TensorSpec]:
    graph = internals.graph_of(model)
    inputs = graph.inputs if graph else [keras.KerasTensor([None], "string")]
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


def _structured(model: keras.Model, inputs: list[tf.Tensor]) -> Nested:
    graph = internals.graph_of(model)
    return keras.tree.pack_sequence_as(graph.input, inputs) if graph else inputs[0]


def _samples(model: keras.Model, lookups: list[VocabLookup]) -> list[str]:
    samples = [text for layer in lookups for text in sample_texts(layer.vocab, 24)]
    for positions in internals.layers_of(model, PositionEmbedding):  # which refuse longer ones
        for layer in lookups:
            lengths = layer(samples).row_lengths().numpy()
            samples = [t for t, n in zip(samples, lengths, strict=True) if n <= positions.max_len]
    return samples


def _probe_batch(specs: dict[str, tf.TensorSpec], samples: list[str]) -> dict[str, tf.Tensor]:
    batch = {}
    for name, spec in specs.items():
        shape = [len(samples), *(size or 1 for size in spec.shape[1:])]
        numbers = np.random.default_rng(0).random(shape)  # zeros where the input is an index
        batch[name] = (
            texts.as_tensor(samples) if spec.dtype == tf.string else tf.cast(numbers, spec.dtype)
        )
    return batch


def _flat_outputs(outputs: Nested) -> Nested:
    """A tensor, or a flat list or dict of them: what a signature can return."""
    flat = keras.tree.flatten(outputs)
    if any(isinstance(output, tf.RaggedTensor) for output in flat):
        raise VocabError(
            "A SavedModel signature cannot return ragged rows. End the model with MaskedPad."
        )
    if any(isinstance(output, tf.SparseTensor) for output in flat):
        raise VocabError("A SavedModel signature cannot return a sparse tensor. Make it dense.")
    if isinstance(outputs, dict) and all(map(tf.is_tensor, outputs.values())):
        return dict(outputs)
    return flat if len(flat) > 1 else flat[0]


def _by_name(outputs: Nested) -> dict[str, tf.Tensor]:
    if isinstance(outputs, dict):
        return outputs
    return {f"output_{n}": output for n, output in enumerate(keras.tree.flatten(outputs))}


def _tolerance(model: keras.Model) -> float:
    dtypes = {layer.compute_dtype for layer in internals.layers_of(model, keras.Layer)}
    if dtypes & {"float16", "bfloat16"}:
        return 3e-2
    return 2e-3 if tf.config.list_logical_devices("GPU") else 1e-5  # GPUs multiply in TF32


def _agree(first: tf.Tensor, second: tf.Tensor, tolerance: float) -> bool:
    if first.shape != second.shape:
        return False
    if not first.dtype.is_floating:
        return np.array_equal(first, second)
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    scale = max(1.0, np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True)
