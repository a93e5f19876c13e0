"""Writing each row of a scored file: its own cells as they were, and its answers."""

import base64
import contextlib
import csv
import decimal
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TextIO

from kerasvocab.corpus import tables
from kerasvocab.corpus.tables import Record, Typed
from kerasvocab.errors import VocabError
from kerasvocab.util import files

Row = dict[str, object]
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
_PREFIX = "predicted_"
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]\s*\S")
# A sign before an amount, a telephone number or a rule of dashes can run nothing.
_SIGNED = re.compile(r"\s*[-+](?:[-\d\s.,'’%()/$€£¥]*|[\d.,]+[eE][-+]?\d+)")
_JSON_LITERAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|TRUE|FALSE", re.ASCII)


def write_scored(scored: Iterable[tuple[Record, Row]], path: files.StrPath) -> int:
    """Each row's own cells and its answers, as CSV, TSV or JSON Lines. Returns the row count."""
    suffix = os.path.splitext(files.resolved(path))[1].lower()
    if suffix not in _DELIMITERS:
        raise VocabError(f"{path} must end in .csv, .tsv or .jsonl.")
    delimiter, count = _DELIMITERS[suffix], 0
    with (
        files.replacing(path) as scratch,
        open(scratch, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write = _table_writer(file, delimiter) if delimiter else _json_writer(file)
        for count, ((names, cells, _), answers) in enumerate(scored, start=1):
            columns = [*names, *(_free_name(name, names) for name in answers)]
            if count == 1 and files.exists(path):
                _require_earlier_scores(path, columns, delimiter)
            write(columns, [*cells, *(_alone(x) if delimiter else x for x in answers.values())])
        if not count:
            raise VocabError("The input holds no rows, so nothing was written.")
    return count


def _alone(answer: object) -> object:
    """The score of a single unit is a plain number in a table."""
    is_one = isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], float)
    return answer[0] if is_one else answer  # type: ignore[index]


def _require_earlier_scores(path: files.StrPath, columns: list[str], delimiter: str | None) -> None:
    """Only a file with the very columns that are about to be written is replaced."""
    with files.opened(path) as stream:
        first = stream.readline(1 << 24).decode("utf-8-sig", "replace").rstrip("\r\n")
    with contextlib.suppress(ValueError, TypeError, csv.Error, RecursionError):
        found = next(csv.reader([first], delimiter=delimiter)) if delimiter else json.loads(first)
        if list(found) == (list(map(_as_cell, columns)) if delimiter else columns):
            return
    if first:
        raise VocabError(
            f"{path} has other columns than these scores, and would be lost. Give another name, or "
            "delete it first."
        )


def _free_name(name: str, taken: Sequence[str]) -> str:
    while tables.matches(taken, name):
        name = _PREFIX + name
    return name


def as_json(value: object) -> str:
    """Numbers keep their spelling. JSON has none for NaN and infinity, which become null."""
    if isinstance(value, Typed | decimal.Decimal) and _JSON_LITERAL.fullmatch(str(value)):
        return str(value).lower() if value in ("TRUE", "FALSE") else str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_json(str(k))}: {as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=_as_text)


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _json_writer(file: TextIO) -> Callable[[list[str], list[object]], object]:
    def write(names: list[str], cells: list[object]) -> None:
        if len(set(names)) < len(names):
            raise VocabError(
                "Two columns have the same name, which JSON does not allow. Write a .csv file."
            )
        file.write(as_json(dict(zip(names, cells, strict=True))) + "\n")

    return write


def _table_writer(file: TextIO, delimiter: str) -> Callable[[list[str], list[object]], object]:
    writer = csv.writer(file, delimiter=delimiter)
    header: list[str] = []

    def write(names: list[str], cells: list[object]) -> None:
        if not header:
            header.extend(names)
            writer.writerow(map(_as_cell, names))
        if names != header:
            if extra := [name for name in names if name not in header]:
                raise VocabError(
                    f"A later row has the new column {extra[0]!r:.40}. Write to a .jsonl file "
                    "instead."
                )
            cells = list(map(dict(zip(names, cells, strict=True)).get, header))
        writer.writerow(map(_as_cell, cells))

    return write


def _as_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    if isinstance(value, list | dict | bool):
        return as_json(value)
    text = "" if value is None else _as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED.fullmatch(text) else text
