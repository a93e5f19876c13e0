"""Write a model as a SavedModel, and check it before it takes its place."""

import contextlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasvocab.errors import VocabError
from kerasvocab.graph.arrays import HOST
from kerasvocab.inputs.columns import Tensors
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.serving import contract, warm_up
from kerasvocab.training import signature
from kerasvocab.training.generate import Generate
from kerasvocab.training.model import TextModel
from kerasvocab.util import files, folders

_OWN_FILES = re.compile(
    r"saved_model\.pb|fingerprint\.pb|variables/variables\.(index|data-\d+-of-\d+)"
)


def write(model: keras.Model, path: files.StrPath) -> None:
    with replacing_export(path) as scratch:
        served = _write_checked(model, scratch)
        if not warm_up.is_users_own(files.resolved(path)):
            # A generator would take a step for each character of the long ones.
            texts = warm_up.TEXTS[:2] if isinstance(model, Generate) else warm_up.TEXTS
            requests = (contract.probe_batch(contract.input_specs(model), [text]) for text in texts)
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
    specs = contract.input_specs(model)
    samples = contract.sample_texts(model)
    # A generator runs its model hundreds of times for each text.
    batch = contract.probe_batch(specs, samples[2:5] if isinstance(model, Generate) else samples)

    with warnings.catch_warnings(), contract.explaining_failure(model):
        warnings.filterwarnings("ignore", ".*does not support masking")
        with cudnn.without_cudnn(model), tf.device(HOST):  # a GPU rounds more coarsely
            if not (internals.graph_of(model) or isinstance(model, signature.HasSignature)):
                model(batch["text"][:1])  # one text is not checked, so its error is the model's own
            live, again = (contract.outputs_of(model, list(batch.values()))[1] for _ in range(2))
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
    tolerance = contract.tolerance_of(model)
    # An output that is sampled at random cannot be compared.
    names = [name for name in live if contract.agree(live[name], again[name], tolerance)]
    # Where two scores are as good as equal, rounding can pick either name.
    if any(live[name].dtype.is_floating for name in names) and isinstance(model, TextModel):
        names = [name for name in names if not name.endswith("label")]
    if not all(contract.agree(live[name], together[name], tolerance) for name in names):
        raise VocabError(
            "The export does not predict what the live model does, so it was not written."
        )
    return lambda **inputs: loaded.signatures["serving_default"](**inputs)


def graph_in(path: files.StrPath) -> tf.compat.v1.GraphDef:
    """A SavedModel's graph, read as data."""
    data = Path(path, "saved_model.pb").read_bytes()
    return saved_model_pb2.SavedModel.FromString(data).meta_graphs[0].graph_def


def ops_of(graph: tf.compat.v1.GraphDef) -> set[str]:
    inner = (node for function in graph.library.function for node in function.node_def)
    return {node.op for node in (*graph.node, *inner)}


def _save(model: keras.Model, specs: dict[str, tf.TensorSpec], path: Path) -> None:
    """One graph serves all three ways in."""
    inputs = list(specs.values())
    both = tf.function(
        lambda *flat: contract.outputs_of(model, list(flat)), autograph=False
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
