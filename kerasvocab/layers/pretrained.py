"""Pretrained word vectors, from a mapping or from a GloVe or word2vec text file."""

import gzip
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.util import files
from kerasvocab.vocab import Vocab


def pretrained_rows(
    vocab: Vocab, vectors: Mapping[str, Any] | files.StrPath
) -> tuple[list[int], np.ndarray]:
    """The ids that have a vector, and those vectors."""
    if isinstance(vectors, str | os.PathLike):
        found = _read_file(vectors, vocab)
    elif isinstance(vectors, np.ndarray | list):
        raise VocabError(
            "vectors maps tokens to vectors. Pass a row for each id as weights=matrix."
        )
    else:
        found = {token: vectors[token] for token in vocab._ids if token in vectors}
    if not found:
        raise VocabError(
            "None of the vocabulary's tokens has a pretrained vector. Check case and language."
        )
    try:
        rows = np.array(list(found.values()), np.float32)
    except ValueError:
        rows = np.empty(0, np.float32)
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise VocabError("Pretrained vectors must be lists of finite numbers, all of one length.")
    return [vocab[token] for token in found], rows


def _read_file(path: files.StrPath, vocab: Vocab) -> dict[str, np.ndarray]:
    """A token's own vector wins; else, where the vocabulary is lowercased, its first cased one."""
    exact: dict[str, np.ndarray] = {}
    folded: dict[str, np.ndarray] = {}
    try:
        for number, token, fields in _entries(path):
            target, key = (
                (exact, token)
                if token in vocab or not vocab.rules.lowercase
                else (folded, token.lower())
            )
            if key in vocab and key not in target:
                if not all(map(_is_number, fields)):
                    raise VocabError(f"Line {number} of {path} holds something other than numbers.")
                target[key] = np.array(fields, np.float32)
    except UnicodeDecodeError:
        raise VocabError(
            f"{path} is not UTF-8 text. Convert binary word2vec files to text first."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise VocabError(f"Cannot read {path}: {error}") from None
    return {**folded, **exact}


def _entries(path: files.StrPath) -> Iterator[tuple[int, str, list[str]]]:
    opener: Any = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    width, promised, seen = 0, None, 0
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            fields = line.replace("\t", " ").strip(" \r\n").split(" ")
            if "" in fields:
                fields = [field for field in fields if field]
            if not fields:
                continue
            if not width:
                if len(fields) == 2 and all(map(str.isdecimal, fields)):  # word2vec's header
                    promised, width = map(int, fields)
                    continue
                width = _trailing_numbers(fields)
            # GloVe has tokens with spaces in them, so the numbers are counted from the right.
            if not width or len(fields) <= width:
                raise VocabError(
                    f"Line {number} of {path} is not a token and {width or 'its'} numbers, "
                    "parted by spaces."
                )
            seen += 1
            yield number, " ".join(fields[:-width]), fields[-width:]
    if promised is not None and seen < promised:
        raise VocabError(
            f"{path} is cut off: its header promises {promised} vectors, and it has {seen}."
        )


def _trailing_numbers(fields: list[str]) -> int:
    return next(
        (n for n, field in enumerate(reversed(fields[1:])) if not _is_number(field)),
        len(fields) - 1,
    )


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
