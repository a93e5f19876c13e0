"""Open a Keras 2 or Keras 3 model, after reading its description for code."""

import json
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import keras
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasvocab.errors import VocabError
from kerasvocab.interop.containers import MAX_DECOMPRESSED_BYTES
from kerasvocab.keras_compat import mask_mends
from kerasvocab.util import files

_KERAS_MODULE = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|models|engine|initializers|regularizers|constraints|activations|"
    r"dtype_policies|mixed_precision|ops|losses|metrics|optimizers|legacy\.layers)(\.\w+)*)?"
)
_NUMERIC_FUNCTION = re.compile(
    r"(math|nn|linalg|__operators__)\.\w+|(compat\.v1\.)?(cast|concat|expand_dims|gather|identity|ones_like|"
    r"range|reshape|shape|split|squeeze|stack|tile|transpose|where|zeros_like|einsum|clip_by_value)"
)
_LOADS_CODE = {"Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "TensorFlowOpLayer"}
_UNSAFE_OPS = re.compile(r".*PyFunc.*|ReadFile|WriteFile|PrintV2|Debug.*|.*Dataset.*|.*TextFile.*")


class OldModel(NamedTuple):
    model: Any
    keras_version: str

    def __call__(self, ids: Any) -> Any:
        """Predict as the Keras that saved the model did."""
        inputs = getattr(self.model, "inputs", None)
        ids = tf.identity(tf.cast(ids, inputs[0].dtype if inputs else tf.int32))
        with mask_mends.as_in_keras(self.keras_version):
            return self.model(ids, training=False)


def load(path: files.StrPath, allow_code: bool) -> OldModel:
    try:
        version, configs, ops = _describe(Path(path))
    except VocabError:
        raise
    except Exception as error:  # three container libraries, each with errors of its own
        raise VocabError(
            f"{path} is incomplete, damaged or no Keras model: {error!r:.200}"
        ) from None
    code = next(filter(None, map(_code_in, configs)), None) or next(
        filter(_UNSAFE_OPS.fullmatch, ops), None
    )
    if code and not allow_code:
        raise VocabError(
            f"{path} holds code ({code:.100}) that would run as it opens. If you trust the file, "
            "pass `allow_code=True`."
        )
    library = keras
    if not version.startswith("3"):
        try:
            import tf_keras as library  # type: ignore[no-redef]
        except ImportError:
            raise VocabError(
                f'{path} is a Keras 2 model, which needs the "legacy" extra: '
                'pip install ".[legacy]".'
            ) from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = library.models.load_model(str(path), compile=False, safe_mode=not allow_code)
    except Exception as error:
        raise VocabError(f"Keras cannot open {path}: {str(error)[:400]}") from None
    if not model.built:
        raise VocabError(f"{path} was saved before its model was built, so it holds no weights.")
    return OldModel(model, version)


def _describe(path: Path) -> tuple[str, list[Any], set[str]]:
    """The Keras version that wrote the model, its layers' configs, and any graph's ops."""
    if path.is_dir():
        if not (path / "keras_metadata.pb").exists():
            raise VocabError(
                f"{path} is no SavedModel from Keras 2's model.save: it has no keras_metadata.pb."
            )
        graph = (
            saved_model_pb2.SavedModel.FromString(files.read_bytes(path / "saved_model.pb"))
            .meta_graphs[0]
            .graph_def
        )
        nodes = [
            *graph.node,
            *(node for function in graph.library.function for node in function.node_def),
        ]
        return "2", _saved_model_configs(path), {node.op for node in nodes}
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
                f"{path} holds weights alone. Load them into their model, "
                "and save that with model.save."
            )
        version = file.attrs.get("keras_version", "2")
        return (
            version.decode() if isinstance(version, bytes) else version,
            [json.loads(file.attrs["model_config"])],
            set(),
        )


def _saved_model_configs(path: Path) -> list[Any]:
    try:
        from tf_keras.protobuf import saved_metadata_pb2
    except ImportError:
        return []  # `load` then asks for the extra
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
