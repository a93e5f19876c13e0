"""Open a Keras 2 or Keras 3 model, after reading its description for code."""

import contextlib
import json
import re
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import h5py
import keras
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph.arrays import HOST
from kerasvocab.interop import containers
from kerasvocab.interop.containers import MAX_DECOMPRESSED_BYTES
from kerasvocab.keras_compat import internals, loading_mends
from kerasvocab.serving.saved_model import graph_in, ops_of
from kerasvocab.util import extras, files

_KERAS_MODULE = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|models|engine|initializers|regularizers|constraints|activations|"
    r"dtype_policies|mixed_precision|ops|losses|metrics|optimizers|legacy\.layers)(\.\w+)*)?"
)
_NUMERIC_FUNCTION = re.compile(
    r"(math|nn|linalg|__operators__)\.\w+|(compat\.v1\.)?(cast|concat|expand_dims|gather|identity|ones_like|"
    r"range|reshape|shape|split|squeeze|stack|tile|transpose|where|zeros_like|einsum|clip_by_value)"
)
_LOADS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "TensorFlowOpLayer"}
_NOT_IN_LAYERS = {
    *("Sequential", "Functional", "Model", "TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"),
    *("CuDNNLSTM", "CuDNNGRU", "NotEqual", "Any"),
}
_UNSAFE_OPS = re.compile(r".*PyFunc.*|ReadFile|WriteFile|PrintV2|Debug.*|.*Dataset.*|.*TextFile.*")


def keras_2_library(what: object) -> ModuleType:
    return extras.imported("tf_keras", "legacy", f"{what}, which is from Keras 2,")


def load(
    path: files.StrPath, weights: files.StrPath | None, allow_code: bool
) -> tuple[keras.Model, str]:
    """The model, and the version of the Keras that wrote it."""
    with files.local_copy(path) as local:
        try:
            version, configs, ops = _describe(local)
        except VocabError:
            raise
        except Exception as error:  # three container libraries, each with errors of its own
            raise VocabError(
                f"{path} is incomplete, damaged or no Keras model: {error!r:.200}"
            ) from None
        library = keras if version.startswith("3") else keras_2_library(path)
        if not local.is_dir() and (custom := _custom_layer_in(configs[0], library)):
            raise VocabError(
                f"{path} holds the custom layer {custom!r:.80}, whose code is not in the file. In "
                f"Python, open it with {library.__name__}.models.load_model(path, custom_objects="
                f"{{{custom!r:.80}: ...}}), and pass that model to kv.migrate."
            )
        code = next(filter(None, map(_code_in, configs)), None) or next(
            filter(_UNSAFE_OPS.fullmatch, ops), None
        )
        if code and not allow_code:
            raise VocabError(
                f"{path} holds code ({code:.100}) that would run as it opens. If you trust the "
                "file, pass `allow_code=True`."
            )
        is_architecture = _is_json(local)
        if is_architecture and weights is None:
            raise VocabError(
                f"{path} holds the architecture alone. Give its weights file with `weights`."
            )
        try:
            with (
                warnings.catch_warnings(),
                _on_cpu_if(library is not keras),
                loading_mends.for_files_of(version),
            ):
                warnings.simplefilter("ignore")
                model = _open(library, local, configs[0] if is_architecture else None, allow_code)
                if weights is not None:
                    _load_weights(model, weights)
        except VocabError:
            raise
        except Exception as error:
            raise VocabError(f"Keras cannot open {path}: {gist_of(error)}") from None
    return model, version


def _on_cpu_if(is_reference: bool) -> contextlib.AbstractContextManager[None]:
    """A Keras 2 model is only compared with. A Keras 3 one lives on in the new model."""
    return tf.device(HOST) if is_reference else contextlib.nullcontext()


def _open(library: ModuleType, path: Path, architecture: object, allow_code: bool) -> keras.Model:
    renewed = {} if library is keras else _renewed_layers(library)
    if architecture is None:
        return library.models.load_model(
            str(path), renewed, compile=False, safe_mode=not allow_code
        )
    if library is keras:
        plain = {**architecture, "compile_config": None}  # type: ignore[dict-item]
        return keras.saving.deserialize_keras_object(plain, safe_mode=not allow_code)
    return library.models.model_from_json(json.dumps(architecture), renewed)


def _renewed_layers(library: ModuleType) -> dict[str, object]:
    """Readers of early configs. tf-keras itself converts the weights of cuDNN's layers."""

    def reader(cls: Any, **defaults: object) -> object:
        return SimpleNamespace(from_config=lambda config: cls.from_config({**defaults, **config}))

    gru, lstm = library.layers.GRU, library.layers.LSTM
    return {
        "GRU": reader(gru, reset_after=False),  # as it was before there was a choice
        "CuDNNGRU": reader(gru, reset_after=True, recurrent_activation="sigmoid"),
        "CuDNNLSTM": reader(lstm, recurrent_activation="sigmoid"),
    }


def _load_weights(model: keras.Model, weights: files.StrPath) -> None:
    if files.exists(f"{weights}.index") and internals.is_keras_2(model):  # a checkpoint
        model.load_weights(
            files.resolved(weights)
        ).assert_existing_objects_matched().expect_partial()
        return
    with files.local_copy(weights) as local:
        if not h5py.is_hdf5(local):
            files.read_bytes(local)  # names a missing file or a Git LFS pointer
            raise VocabError(f"{weights} is no HDF5 file of weights.")
        with h5py.File(local, "r") as file:
            is_legacy = "layer_names" in file.attrs or "model_weights" in file
        # Keras tells the two layouts apart by the file's name alone.
        with tempfile.TemporaryDirectory() as scratch:
            renamed = Path(scratch, "a.h5" if is_legacy else "a.weights.h5")
            shutil.copy(local, renamed)
            model.load_weights(str(renamed))


def _is_json(path: Path) -> bool:
    if not path.is_file():
        return False
    with files.opened(path) as stream:
        return stream.read(100).removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b'"{'))


def _custom_layer_in(model: Any, library: ModuleType) -> str | None:
    """The first layer of a class that this Keras does not have."""
    pending = [model]
    while pending:
        layer = pending.pop()
        config, name = layer.get("config"), str(layer.get("class_name"))
        module, plain = str(layer.get("module") or "keras"), name.rpartition(">")[2]
        is_known = hasattr(library.layers, name) or name in _NOT_IN_LAYERS or ".ops." in module
        if not (is_known and _KERAS_MODULE.fullmatch(module)):
            return plain
        if isinstance(config, list):  # an early Sequential
            pending += config
        elif isinstance(config, dict):
            inner = [
                *config.get("layers", ()),
                *map(config.get, ("layer", "backward_layer", "cell")),
            ]
            pending += [part for part in inner if isinstance(part, dict)]
    return None


def _describe(path: Path) -> tuple[str, list[Any], set[str]]:
    """The Keras version that wrote the model, its layers' configs, and any graph's ops."""
    if path.is_dir():
        if not (path / "keras_metadata.pb").exists():
            raise VocabError(
                f"{path} is no SavedModel from Keras 2's model.save: it has no keras_metadata.pb."
            )
        return "2", _saved_model_configs(path), ops_of(graph_in(path))
    if _is_json(path):
        architecture = containers.parse_json(files.read_bytes(path), path)
        if (
            not {"class_name", "config"} <= architecture.keys()
            or architecture["class_name"] == "Tokenizer"
        ):
            raise VocabError(f"{path} is no model's architecture, as model.to_json() writes it.")
        # Keras 3 names no version here, so its model runs as it would if it were built today.
        return architecture.get("keras_version") or keras.version(), [architecture], set()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if (
                max(archive.getinfo(name).file_size for name in ("config.json", "metadata.json"))
                > MAX_DECOMPRESSED_BYTES
            ):
                raise VocabError(f"The description in {path} is larger than the limit of 512 MiB.")
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            return version, [json.loads(archive.read("config.json"))], set()
    if not h5py.is_hdf5(path):
        files.read_bytes(path)  # names a missing file or a Git LFS pointer
        raise VocabError(f"{path} is no .keras or .h5 model. Save the whole model with model.save.")
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise VocabError(
                f"{path} holds weights alone. Give it as `weights`, with the architecture's JSON "
                "as the model. Or build the model in Python, load them, and pass it to kv.migrate."
            )
        version = file.attrs.get("keras_version", "2")
        return (
            version.decode() if isinstance(version, bytes) else version,
            [json.loads(file.attrs["model_config"])],
            set(),
        )


def _saved_model_configs(path: Path) -> list[Any]:
    saved_metadata_pb2 = extras.imported(
        "tf_keras.protobuf.saved_metadata_pb2", "legacy", str(path)
    )
    metadata = saved_metadata_pb2.SavedMetadata.FromString(
        files.read_bytes(path / "keras_metadata.pb")
    )
    return [json.loads(node.metadata) for node in metadata.nodes]


def _code_in(config: Any) -> str | None:
    """The first thing in a config that is more than a Keras class or a numeric function."""
    pending = [config]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            name, module, settings = (
                str(item.get("class_name")),
                item.get("module"),
                item.get("config"),
            )
            if name.rpartition(">")[2] in _LOADS_CODE:
                return f"a {name.strip('_')} layer"
            if name in ("TFOpLambda", "SlicingOpLambda") and isinstance(settings, dict):
                if not _NUMERIC_FUNCTION.fullmatch(str(settings.get("function"))):
                    return f"a call to tf.{settings.get('function')}"
            elif (
                module
                and not _KERAS_MODULE.fullmatch(str(module))
                and not (module == "builtins" and hasattr(keras.activations, str(settings)))
            ):
                return f"an object from the module {module}"
            pending += [value for key, value in item.items() if key != "compile_config"]
    return None
