"""Write a model as a SavedModel, and check it before it takes its place."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph.arrays import HOST
from kerasvocab.inputs.columns import Tensors
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.positions import PositionEmbedding
from kerasvocab.models import probes
from kerasvocab.models.adoption import require_exportable
from kerasvocab.models.plan import lookups_in, plan_of
from kerasvocab.serving import warm_up
from kerasvocab.training import signature
from kerasvocab.training.model import TextModel
from kerasvocab.util import files, folders

_OWN_FILES = re.compile(
    r"saved_model\.pb|fingerprint\.pb|variables/variables\.(index|data-\d+-of-\d+)"
)


def export(model: keras.Model, path: files.StrPath) -> None:
    """Write a SavedModel that runs on CPU or GPU, with nothing but TensorFlow installed.

    Its `serving_default` signature takes `text`, a string tensor of shape [None]. With several
    string inputs, each has its own name. A model with labels also returns `label` and `score`.
    The export is reloaded and compared with the live model,
    and only then replaces an earlier one at `path`. Any other file in that folder stays.

    Args:
        model: Any Keras model with a `VocabLookup`.
        path: A folder, local or remote, such as "served/1" or "gs://bucket/served/1".

    Raises:
        VocabError: If a text's prediction depends on the other texts in its batch, or the model
            cannot run without Python.
    """
    with replacing_export(path) as scratch:
        served = _write_checked(model, scratch)
        if not warm_up.is_users_own(files.resolved(path)):
            requests = (_probe_batch(_input_specs(model), [text]) for text in warm_up.TEXTS)
            warm_up.write(scratch, requests, served)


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


def _write_checked(model: keras.Model, path: Path) -> Callable[..., object]:
    """Returns the signature, as loaded again."""
    if not isinstance(model, keras.Model):
        raise VocabError(f"export takes a Keras model and a path, not a {type(model).__name__}.")
    lookups = lookups_in(model)
    if not lookups:
        raise VocabError("The model has no VocabLookup, so it cannot take text. Use model.export.")
    require_exportable(model, takes_texts=False)
    specs = _input_specs(model)
    batch = _probe_batch(specs, _samples(model, lookups))

    with warnings.catch_warnings(), _explaining_failure(model):
        warnings.filterwarnings("ignore", ".*does not support masking")
        with cudnn.without_cudnn(model), tf.device(HOST):  # a GPU rounds more coarsely
            if not (internals.graph_of(model) or isinstance(model, signature.HasSignature)):
                model(batch["text"][:1])  # one text is not checked, so its error is the model's own
            live, again = (_outputs(model, list(batch.values()))[1] for _ in range(2))
        with cudnn.portable(model):
            _save(model, specs, path)

    if any("PyFunc" in op for op in ops_of(graph_in(path))):
        raise VocabError(
            "The model calls Python through tf.py_function or tf.numpy_function, which no server "
            "can run. Use TensorFlow's ops, or TextRules for cleaning."
        )
    with tf.device(HOST):
        loaded = tf.saved_model.load(str(path))
        together = loaded.signatures["serving_default"](**batch)
    tolerance = _tolerance(model)
    # An output that is sampled at random cannot be compared.
    names = [name for name in live if _agree(live[name], again[name], tolerance)]
    # Where two scores are as good as equal, rounding can pick either name.
    if any(live[name].dtype.is_floating for name in names) and isinstance(model, TextModel):
        names = [name for name in names if not name.endswith("label")]
    if not all(_agree(live[name], together[name], tolerance) for name in names):
        raise VocabError(
            "The export does not predict what the live model does, so it was not written."
        )
    return lambda **inputs: loaded.signatures["serving_default"](**inputs)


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


def graph_in(path: files.StrPath) -> tf.compat.v1.GraphDef:
    """A SavedModel's graph, read as data."""
    data = Path(path, "saved_model.pb").read_bytes()
    return saved_model_pb2.SavedModel.FromString(data).meta_graphs[0].graph_def


def ops_of(graph: tf.compat.v1.GraphDef) -> set[str]:
    inner = (node for function in graph.library.function for node in function.node_def)
    return {node.op for node in (*graph.node, *inner)}


def _outputs(model: keras.Model, flat: list[tf.Tensor]) -> tuple[Tensors, dict[str, tf.Tensor]]:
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


def _save(model: keras.Model, specs: dict[str, tf.TensorSpec], path: Path) -> None:
    """One graph serves all three ways in."""
    inputs = list(specs.values())
    both = tf.function(
        lambda *flat: _outputs(model, list(flat)), autograph=False
    ).get_concrete_function(*inputs)

    def own(*flat: tf.Tensor) -> Tensors:
        outputs = both(*flat)[0]
        if isinstance(outputs, dict) and all(map(tf.is_tensor, outputs.values())):
            return dict(outputs)
        parts = keras.tree.flatten(outputs)
        return parts if len(parts) > 1 else parts[0]

    root = tf.Module()
    named = tf.function(lambda *flat: both(*flat)[1], input_signature=inputs, autograph=False)
    # MLflow calls the loaded object itself, and can return a tensor but no dict of them.
    root.__call__ = tf.function(own, input_signature=inputs, autograph=False)
    root.serve = named if isinstance(model, TextModel) and model.labels else root.__call__
    root.rankings = model.rankings() if isinstance(model, TextModel) else {}
    root.weights = list(both.variables)
    # TensorFlow does not see into the lists in which a subclassed model may keep its layers.
    root.parts = internals.layers_of(model, keras.Layer)
    held = tf.train.TrackableView(root).descendants()
    del root.parts
    root.tables = [p for p in held if isinstance(p, tf.saved_model.experimental.TrackableResource)]
    tf.saved_model.save(root, str(path), signatures={"serving_default": named, "serve": named})


def _declared_input(model: keras.Model) -> Tensors:
    graph = internals.graph_of(model)
    if isinstance(model, signature.HasSignature):
        return model.declared_input
    return graph.input if graph else keras.KerasTensor([None], "string")


def _input_specs(model: keras.Model) -> dict[str, tf.TensorSpec]:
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


def _samples(model: keras.Model, lookups: list[VocabLookup]) -> list[str]:
    samples = [text for layer in lookups for text in probes.sample_texts(layer.vocab, 24)]
    for positions in internals.layers_of(model, PositionEmbedding):  # which refuse longer ones
        for layer in lookups:
            lengths = layer(samples).row_lengths().numpy()
            samples = [t for t, n in zip(samples, lengths, strict=True) if n <= positions.max_len]
    return samples


def _probe_batch(specs: dict[str, tf.TensorSpec], samples: list[str]) -> dict[str, tf.Tensor]:
    return {name: probes.made_up(spec, samples) for name, spec in specs.items()}


def _tolerance(model: keras.Model) -> float:
    dtypes = {layer.compute_dtype for layer in internals.layers_of(model, keras.Layer)}
    return 3e-2 if dtypes & {"float16", "bfloat16"} else 1e-5


def _agree(first: tf.Tensor, second: tf.Tensor, tolerance: float) -> bool:
    if first.shape != second.shape:
        return False
    if not first.dtype.is_floating:
        return np.array_equal(first, second)
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    scale = max(1.0, np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True)
