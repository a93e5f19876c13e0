"""The vocabularies in a `.keras` file, read without creating any layer."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers
from kerasvocab.interop.from_lookup_layer import CLASS_NAMES
from kerasvocab.spec.lexicon import MAX_TOKENS
from kerasvocab.util import files


def lookup_layers(data: bytes, source: object) -> dict[str, object]:
    """The lookup layers of a `.keras` file by name, Keras's in their saved form."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            wanted = [
                i
                for i in archive.infolist()
                if i.filename == "config.json" or i.filename.endswith("vocabulary.txt")
            ]
            if sum(info.file_size for info in wanted) > containers.MAX_DECOMPRESSED_BYTES:
                raise VocabError(f"{source} decompresses to more than the limit of 512 MiB.")
            members = {info.filename: archive.read(info) for info in wanted}
        model = containers.parse_json(members["config.json"], source)
        found: dict[str, object] = dict(_our_vocabularies(model))
        for path, config in _lookup_configs(model, "assets"):
            listed = members.get(f"{path}/vocabulary.txt") or members.get(
                f"{path}/_lookup_layer/vocabulary.txt"
            )
            lines = listed.decode().replace("\r\n", "\n").split("\n") if listed else None
            saved = {"config": config, "vocabulary": lines}
            if config.get("output_mode") == "tf_idf":
                saved["idf"] = _idf_weights(data, path.removeprefix("assets").lstrip("/"))
            found[str(config.get("name"))] = saved
        return found
    except VocabError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise VocabError(
            f"{source} is incomplete, damaged or no .keras file: {error!r:.200}"
        ) from None


def _idf_weights(data: bytes, path: str) -> np.ndarray | None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open("model.weights.h5") as member:
        if archive.getinfo(member.name).file_size > files.MAX_FILE_BYTES:
            raise VocabError("The model's weights are larger than the limit of 1 GiB.")
        with h5py.File(io.BytesIO(member.read()), "r") as weights:
            for inner in ("", "/_lookup_layer"):
                stored = weights.get(f"{path}{inner}/vars/idf_weights")
                is_plain = isinstance(stored, h5py.Dataset) and not (
                    stored.external or stored.is_virtual
                )
                if is_plain and stored.file == weights and stored.size <= MAX_TOKENS:
                    return stored[()]
    return None


def _lookup_configs(layer: Mapping[str, Any], path: str) -> Iterator[tuple[str, Any]]:
    """Keras files a layer's assets under its class's name, numbered in the order of the layers."""
    if layer["class_name"] in CLASS_NAMES:
        yield path, layer["config"]
        return
    seen: dict[str, int] = {}
    inner_layers = layer["config"].get("layers", []) if isinstance(layer["config"], dict) else []
    for inner in inner_layers:
        name = {"TextVectorization": "text_vectorization", "StringLookup": "string_lookup"}.get(
            inner["class_name"]
        )
        name = name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", inner["class_name"]).lower()
        seen[name] = seen.get(name, -1) + 1
        yield from _lookup_configs(
            inner, f"{path}/layers/{name}" + (f"_{seen[name]}" if seen[name] else "")
        )


def _our_vocabularies(config: object) -> Iterator[tuple[str, str]]:
    """At any depth, since a custom layer may hold the lookup."""
    if isinstance(config, dict) and config.get("class_name") == "VocabLookup":
        if vocab := config["config"]["vocab"]:
            yield str(config["config"]["name"]), vocab
    elif isinstance(config, dict | list):
        for child in config.values() if isinstance(config, dict) else config:
            yield from _our_vocabularies(child)
