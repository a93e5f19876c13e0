"""`read_texts`: one text at a time from text, CSV, TSV, JSON Lines and Parquet files."""

import codecs
import contextlib
import dataclasses
import gzip
import io
import itertools
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kerasvocab.corpus import columns, delimited
from kerasvocab.corpus.columns import Column
from kerasvocab.errors import VocabError, require_choice
from kerasvocab.util import files

FORMATS = ("text", "csv", "tsv", "jsonl", "parquet")
_FORMAT_OF_SUFFIX = {".tab": "tsv", ".ndjson": "jsonl", ".json": "jsonl", ".pq": "parquet"}


def read_texts(*paths: files.StrPath, **options: Any) -> Iterator[str]:
    """Yield the texts of some files, in order, without holding them in memory.

    A path is a file, gzipped or not; a folder, in which each .txt file is one text; or "-" for
    standard input. Values stay as they were typed, and blank rows are no texts.

    Args:
        column: For a table, a column's name, or its number counted from 1.
        encoding: The files' encoding. UTF-8 by default.
        format: "text" (a text a line), "csv", "tsv", "jsonl" or "parquet". By default, the
            suffix tells.
        header: Whether a table has a header row. By default, its first rows tell.
        delimiter: A table's separator. By default, whichever of , ; | and tab fits.
        quotes: False for a table in which quotation marks are ordinary text.
    """
    reader = Reader(**options)
    sources = [source for path in paths for source in sources_of(path)]
    return itertools.chain.from_iterable(reader.read(*source) for source in sources)


def sources_of(path: files.StrPath) -> list[tuple[str, bool]]:
    """Each file to read, and whether all of it is one text."""
    if not os.path.isdir(path):
        if os.fspath(path) != "-" and "://" not in os.fspath(path) and not os.path.exists(path):
            raise VocabError(f"Cannot read {path}: there is no such file or folder.")
        return [(os.fspath(path), False)]
    found = [
        file for file in sorted(Path(path).rglob("*")) if _suffix(file) == ".txt" and file.is_file()
    ]
    found = [file for file in found if not file.name.startswith("._")]  # macOS's resource forks
    if not found:
        raise VocabError(f"The folder {path} holds no .txt files. Name other files one by one.")
    return [(str(file), True) for file in found]


def _suffix(path: files.StrPath) -> str:
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def _open_local(path: str) -> Any:
    return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")  # noqa: SIM115


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reader:
    column: Column = None
    encoding: str = "utf-8"
    format: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool = True
    keep_blank_lines: bool = False

    def __post_init__(self) -> None:
        require_choice("format", self.format, (*FORMATS, None))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n '):
            raise VocabError("delimiter must be one character, and no quote, space or line break.")
        try:
            "".encode(self.encoding)
            codecs.lookup(self.encoding)
        except LookupError:
            raise VocabError(
                f"There is no encoding named {self.encoding!r}. Try cp1252 or utf-16."
            ) from None

    def read(
        self, path: str, is_one_text: bool = False, opener: Callable[[str], Any] = _open_local
    ) -> Iterator[str]:
        source = "standard input" if path == "-" else path
        try:
            with opener(path) as stream:
                stream = gzip.open(stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream  # noqa: SIM115
                suffix = _suffix(path)
                format = self.format or _FORMAT_OF_SUFFIX.get(suffix, suffix[1:])
                if format == "parquet":
                    yield from _parquet(stream, source, self.column)
                    return
                text = io.TextIOWrapper(stream, self.encoding)
                try:
                    first = text.readline().removeprefix("\ufeff")
                    lines = itertools.chain([first] if first else [], text)
                    if is_one_text:
                        yield "".join(lines).removesuffix("\n")
                    else:
                        yield from self._texts(lines, first, format, source)
                finally:
                    text.detach()  # standard input stays open
        except UnicodeError as error:
            raise VocabError(
                f"{source} is not {self.encoding} text ({getattr(error, 'reason', error)}). "
                "Give its encoding with --encoding, such as cp1252, latin-1 or utf-16."
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            raise VocabError(
                f"Cannot read {source}: {getattr(error, 'strerror', None) or error}."
            ) from None

    def _texts(self, lines: Iterator[str], first: str, format: str, source: str) -> Iterator[str]:
        if format not in FORMATS:
            is_table = self.column is not None or self.delimiter is not None
            format = (
                "text" if not is_table else "jsonl" if first.lstrip().startswith("{") else "csv"
            )
        if format == "text":
            return (
                line.removesuffix("\n")
                for line in lines
                if self.keep_blank_lines or not line.isspace()
            )
        if format == "jsonl":
            return _json_lines(lines, source, self.column)
        delimiters = self.delimiter or ("\t,;|" if format == "tsv" else ",;\t|")
        return delimited.read(
            lines,
            source,
            self.column,
            delimiters=delimiters,
            header=self.header,
            quotes=self.quotes,
        )


def _json_lines(lines: Iterator[str], source: str, column: Column) -> Iterator[str]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
    key, is_sole = None, False
    for number, line in enumerate(lines, start=1):
        if line.isspace():
            continue
        try:
            value = decode(line)
        except (ValueError, RecursionError):
            raise VocabError(
                f"Line {number} of {source} is not JSON. JSON Lines has one object on each line."
            ) from None
        if isinstance(value, dict):
            names, place = list(value), f"line {number} of {source}"
            if key not in value:  # later lines may spell the name in another case
                key = names[columns.choose(names, column if key is None else key, place)]
                is_sole = column is None and not columns.matches([key], None)
            elif is_sole and len(names) > 1:
                raise VocabError(
                    f"The first object has only the field {key!r:.40}, but {place} has "
                    f"{names!r:.200}. Say which holds the texts with --column."
                )
            value = value[key]
        if not isinstance(value, str | None):
            raise VocabError(
                f"Line {number} of {source} holds a {type(value).__name__}, where a text should be."
            )
        yield value or ""


def _parquet(stream: Any, source: str, column: Column) -> Iterator[str]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise VocabError(
            'Reading Parquet needs the "parquet" extra: pip install ".[parquet]".'
        ) from None
    try:
        table = parquet.ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read()))
        names = table.schema_arrow.names
        name = names[columns.choose(names, column, source)]
        for batch in table.iter_batches(8192, columns=[name]):
            yield from (
                text or "" for text in batch.column(0).cast(pyarrow.large_string()).to_pylist()
            )
    except pyarrow.ArrowException as error:
        raise VocabError(f"Cannot read texts from {source} as Parquet: {error}") from None
