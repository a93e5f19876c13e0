"""Write a model as a SavedModel, and check it before it takes its place."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

_ODD_TEXTS = ["", "!!!", "Don’t STOP, café 你好 👍", "a\x00b <PAD> \ud800"]


def export(model: keras.Model, path: files.StrPath) -> None:
    """Write a SavedModel that runs on CPU or GPU, with nothing but TensorFlow installed.

    Its `serving_default` signature takes `text`, a string tensor of shape [None]. With several
    string inputs, each has its own name. The export is reloaded and compared with the live model,
    and only then replaces what is at `path`.

    Raises:
        VocabError: If a text's prediction depends on the other texts in its batch.
    """
    check_destination(path)
    with files.replacing(path) as scratch:
        write_checked(model, scratch)


def check_destination(path: files.StrPath) -> None:
    target = Path(path)
    if (
        target.exists()
        and not (target / "saved_model.pb").exists()
        and (target.is_file() or any(target.iterdir()))
    ):
        raise VocabError(
            f"{path} exists and is not a SavedModel, so it is not replaced. Give a new folder, "
            "such as served/1."
        )


def write_checked(model: keras.Model, path: Path) -> None:
    lookups = [layer for layer in internals.layers_of(model, VocabLookup) if not layer.invert]
    if not lookups:
        raise VocabError("The model has no VocabLookup, so it cannot take text. Use model.export.")
    specs = _input_specs(model)
    samples = [text for layer in lookups for text in sample_texts(layer.vocab, 24)]
    batch = _probe_batch(specs, samples)

    def serve(*inputs: tf.Tensor) -> Any:
        return _flat_outputs(model(_structured(model, list(inputs)), training=False))

    with warnings.catch_warnings(record=True) as caught, cudnn.without_cudnn(model):
        warnings.simplefilter("always")
        # This also builds a subclassed model.
        live, again = (_by_name(serve(*batch.values())) for _ in range(2))

    archive = keras.export.ExportArchive()
    for part in _parts_to_track(model):
        archive.track(part)
    with cudnn.portable(model), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*does not support masking")
        archive.add_endpoint("serve", serve, list(specs.values()))
        archive.write_out(str(path), verbose=False)

    loaded = tf.saved_model.load(str(path))
    served = loaded.signatures["serving_default"]
    together = served(**batch)
    tolerance = _tolerance(model)
    # An output that is sampled at random cannot be compared.
    names = [name for name in live if _agree(live[name], again[name], tolerance)]
    if not all(_agree(live[name], together[name], tolerance) for name in names):
        raise VocabError(
            "The export does not predict what the live model does, so it was not written."
        )
    if all(pad.pad_to != "longest" for pad in internals.layers_of(model, MaskedPad)):
        return
    for row in range(len(samples)):
        try:
            alone = served(**{name: values[row : row + 1] for name, values in batch.items()})
        except tf.errors.InvalidArgumentError:  # a text shorter than a convolution's window
            raise VocabError(_padding_message(model, caught)) from None
        if not all(
            _agree_but_for_padding(alone[name], together[name][row : row + 1], tolerance)
            for name in names
        ):
            raise VocabError(_padding_message(model, caught))


def _parts_to_track(model: keras.Model) -> Iterator[Any]:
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


def sample_texts(vocab: Vocab, count: int, longest: int = 40) -> list[str]:
    """Repeatable texts of the vocabulary's tokens, mostly short, and a few awkward ones."""
    random = np.random.default_rng(0)
    ids = np.fromiter(vocab._lexicon.ids.values(), np.int64)
    if not len(ids):
        return _ODD_TEXTS
    lengths = np.geomspace(1, longest, count).astype(int)
    # Ranks are drawn on a log scale, so that both common and rare tokens appear.
    ranks = [(len(ids) + 1) ** random.random(length) - 1 for length in lengths]
    return [*_ODD_TEXTS, *(vocab.decode(ids[row.astype(int)]) for row in ranks)]


def _input_specs(model: keras.Model) -> dict[str, tf.TensorSpec]:
    graph = internals.graph_of(model)
    inputs = graph.inputs if graph else [keras.KerasTensor([None], "string")]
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


def _structured(model: keras.Model, inputs: list[tf.Tensor]) -> Any:
    graph = internals.graph_of(model)
    return keras.tree.pack_sequence_as(graph.input, inputs) if graph else inputs[0]


def _probe_batch(specs: dict[str, tf.TensorSpec], samples: list[str]) -> dict[str, tf.Tensor]:
    batch = {}
    for name, spec in specs.items():
        shape = [len(samples), *(size or 1 for size in spec.shape[1:])]
        numbers = np.random.default_rng(0).random(shape)  # zeros where the input is an index
        batch[name] = (
            texts.as_tensor(samples) if spec.dtype == tf.string else tf.cast(numbers, spec.dtype)
        )
    return batch


def _flat_outputs(outputs: Any) -> Any:
    """A tensor, or a flat list or dict of them: what a signature can return."""
    flat = keras.tree.flatten(outputs)
    if any(isinstance(output, tf.RaggedTensor) for output in flat):
        raise VocabError(
            "A SavedModel signature cannot return ragged rows. End the model with MaskedPad."
        )
    if isinstance(outputs, dict) and all(map(tf.is_tensor, outputs.values())):
        return dict(outputs)
    return flat if len(flat) > 1 else flat[0]


def _by_name(outputs: Any) -> dict[str, tf.Tensor]:
    if isinstance(outputs, dict):
        return outputs
    return {f"output_{n}": output for n, output in enumerate(keras.tree.flatten(outputs))}


def _tolerance(model: keras.Model) -> float:
    dtypes = {layer.compute_dtype for layer in internals.layers_of(model, keras.Layer)}
    if dtypes & {"float16", "bfloat16"}:
        return 3e-2
    return 2e-3 if tf.config.list_logical_devices("GPU") else 1e-5  # GPUs multiply in TF32


def _agree(first: Any, second: Any, tolerance: float) -> bool:
    if first.shape != second.shape:
        return False
    if not first.dtype.is_floating:
        return np.array_equal(first, second)
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    scale = max(1.0, np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True)


def _agree_but_for_padding(alone: tf.Tensor, padded: tf.Tensor, tolerance: float) -> bool:
    """Outputs for each token are longer in a batch, at one end or the other."""
    starts = tuple(slice(size) for size in alone.shape)
    ends = tuple(slice(-size, None) for size in alone.shape)
    return _agree(alone, padded[starts], tolerance) or _agree(alone, padded[ends], tolerance)


def _padding_message(model: keras.Model, caught: list[warnings.WarningMessage]) -> str:
    found = (
        re.match(r"(Layer '.*?' \(of type \w+\)) was passed an input with a mask", str(w.message))
        for w in caught
    )
    graph = internals.graph_of(model)
    functions = (
        f"Operation {node.operation.name!r}"
        for node in (internals.nodes_of(graph) if graph else ())
        if not isinstance(node.operation, keras.Layer)
        and any(internals.mask_of(tensor) is not None for tensor in node.input_tensors)
    )
    culprit = next((match[1] for match in found if match), None) or next(functions, "An operation")
    return (
        f"A text's prediction depends on the other texts in its batch. {culprit} drops the mask, "
        "and MaskedPad pads to the batch's longest row. Pad to a fixed length, as in "
        "MaskedPad(max_len=200), or use layers that honour masks, such as VocabEmbedding, GRU "
        "and GlobalAveragePooling1D."
    )
