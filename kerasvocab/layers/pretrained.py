"""Pretrained word vectors, from a mapping or from a GloVe or word2vec text file."""

import os
import re
import statistics
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from kerasvocab.corpus import opening
from kerasvocab.errors import VocabError
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

_BROKEN = re.compile("[\udc80-\udcff]")


def pretrained_rows(
    vocab: Vocab, vectors: Mapping[str, ArrayLike] | files.StrPath
) -> tuple[list[int], np.ndarray]:
    """The ids that have a vector, and those vectors."""
    if isinstance(vectors, str | os.PathLike):
        found: Mapping[str, ArrayLike] = _read_file(vectors, vocab)
    elif isinstance(vectors, np.ndarray | list):
        raise VocabError(
            "vectors maps tokens to vectors. Pass a row for each id as weights=matrix."
        )
    else:
        found = {token: vectors[token] for token in vocab.counts if token in vectors}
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
    for number, token, fields in _entries(path):
        is_exact = token in vocab or not vocab.rules.lowercase
        target, key = (exact, token) if is_exact else (folded, token.lower())
        if key in vocab and key not in target:
            try:
                target[key] = np.array(fields, np.float32)
            except ValueError:
                raise VocabError(
                    f"Line {number} of {path} holds something other than numbers."
                ) from None
    return {**folded, **exact}


def _lines(path: files.StrPath) -> Iterator[str]:
    with opening.unpacked(path) as opened:
        head = opened.stream.peek(4096)[:4096]
        if re.match(rb"\d+ \d+\n", head) and re.search(rb"[\x00-\x08]", head):
            raise VocabError(f"{path} is a binary word2vec file. Convert it to text first.")
        # word2vec cuts long tokens in mid-character. Such a token matches no text.
        with opening.decoded(opened, advice="Save it as UTF-8.", errors="surrogateescape") as lines:
            yield from lines


def _entries(path: files.StrPath) -> Iterator[tuple[int, str, list[str]]]:
    width, promised, seen, broken = 0, None, 0, 0
    earlier: list[str] = []
    for number, line in enumerate(_lines(path), start=1):
        fields = line.replace("\t", " ").strip(" \n").split(" ")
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
        token, numbers = fields[:-width], fields[-width:]
        is_blank_token = line[0] in " \t" and len(fields) == width and _is_number(fields[0])
        is_too_wide = len(token) > 1 and _is_number(token[-1])
        if not (width and (token or is_blank_token)) or is_too_wide:
            raise VocabError(
                f"Line {number} of {path} is not a token and {width or 'its'} numbers, "
                "parted by spaces."
            )
        if not line[-1].isspace() and _looks_cut(numbers[-1], earlier + numbers[:-1]):
            raise VocabError(
                f"{path} seems to be cut off in its last number. If it is whole, end it with a "
                "line break."
            )
        spelled = " ".join(token)
        broken += not spelled.isascii() and bool(_BROKEN.search(spelled))
        seen, earlier = seen + 1, numbers
        yield number, spelled, numbers
    if promised is not None and seen < promised:
        raise VocabError(
            f"{path} is cut off: its header promises {promised} vectors, and it has {seen}."
        )
    if broken > max(2, seen / 100):
        raise VocabError(
            f"{path} is not UTF-8: {broken:,} of its tokens are not. Save it as UTF-8."
        )


def _looks_cut(last: str, others: list[str]) -> bool:
    """It has fewer decimals than most numbers before it."""
    decimals = [len(number.partition(".")[2]) for number in (last, *others)]
    return not _is_number(last) or decimals[0] < statistics.median_low(decimals[1:] or [0])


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
