"""From a file's bytes to plain data, whatever it is wrapped in."""

import bz2
import io
import json
import lzma
import re
import tokenize
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop.pickles import unpickle

# Data from another tool, of which nothing is known until it has been checked.
Fields = Mapping[Any, Any]
WordIndex = Mapping[Any, int]  # a key may be a number or bytes too
MAX_DECOMPRESSED_BYTES = 1 << 29
_DECOMPRESSORS: dict[tuple[bytes, ...], Any] = {
    (b"\x1f\x8b",): lambda: zlib.decompressobj(31),
    (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"): zlib.decompressobj,
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ",): lambda: lzma.LZMADecompressor(memlimit=MAX_DECOMPRESSED_BYTES),
}
_INCOMPLETE = "is incomplete: it ends in the middle. Copy or download it again."


def load(data: bytes, source: object) -> Any:
    data = _decompressed(data, source)
    start = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start:
        raise VocabError(f"{source} is empty.")
    if start.startswith(b"\x89HDF"):
        raise VocabError(
            f"{source} is an HDF5 model, which holds no vocabulary. Pass its tokenizer's file."
        )
    if start.startswith((b"{", b'"', b"[")):
        return parse_json(data, source)
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX) and re.search(rb"'[<|][US]\d+'", data[:200]):
            return _strings_in_npy(data)
        return unpickle.load_all(_without_npy_header(data))
    except unpickle.CutOff:
        raise VocabError(f"{source} {_INCOMPLETE}") from None
    except VocabError as error:
        raise VocabError(
            f"{source} is damaged, or is no pickle, JSON or .npy file: {error}."
        ) from None


def parse_json(data: str | bytes, source: object) -> Any:
    """`to_json()` gives a string, which people often encode again."""
    try:
        value = json.loads(data)
        return json.loads(value) if isinstance(value, str) else value
    except RecursionError:
        raise VocabError(f"{source} is nested too deeply to be a tokenizer.") from None
    except ValueError as error:
        raise VocabError(f"{source} is incomplete or damaged JSON: {error}.") from None


def _decompressed(data: bytes, source: object) -> bytes:
    make = next((make for magic, make in _DECOMPRESSORS.items() if data.startswith(magic)), None)
    if make is None:
        return data
    decompressor = make()
    try:
        data = decompressor.decompress(data, MAX_DECOMPRESSED_BYTES + 1)
    except (zlib.error, lzma.LZMAError, OSError) as error:
        raise VocabError(f"{source} is damaged: {error}.") from None
    if len(data) > MAX_DECOMPRESSED_BYTES:
        raise VocabError(f"{source} decompresses to more than the limit of 512 MiB.")
    if not decompressor.eof:
        raise VocabError(f"{source} {_INCOMPLETE}")
    return data


def _strings_in_npy(data: bytes) -> list[str]:
    try:
        return np.load(io.BytesIO(data), allow_pickle=False).ravel().tolist()
    except (ValueError, MemoryError, SyntaxError, tokenize.TokenError):
        raise unpickle.CutOff from None


def _without_npy_header(data: bytes) -> bytes:
    """`np.save` of a dict writes a header, and then a pickle."""
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        return data
    stream = io.BytesIO(data)
    stream.seek(12 if data[6:7] > b"\x01" else 10)
    if b"'|O'" not in stream.readline(10_000):
        raise VocabError("its array holds no word-to-id dict")
    return stream.read()
