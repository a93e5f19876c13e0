"""`read_texts`: one text at a time from the files that users hold."""

import codecs
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict, Unpack, get_args

from kerasvocab.corpus import binary_tables, delimited, json_records, opening
from kerasvocab.corpus.opening import Opened, Opener
from kerasvocab.corpus.tables import Column, Record
from kerasvocab.errors import VocabError, require_choice
from kerasvocab.util import files

Format = Literal["text", "csv", "tsv", "jsonl", "json", "parquet", "excel"]
_FORMAT_OF_SUFFIX = {".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet"}
_ADVICE = "Give its encoding with `encoding`, such as {}."


class ReadingOptions(TypedDict, total=False):
    column: Column
    encoding: str
    format: Format | None
    header: bool | None
    delimiter: str | None
    quotes: bool | None
    sheet: str | None
    keep_blank_lines: bool


def read_texts(*paths: files.StrPath, **options: Unpack[ReadingOptions]) -> Iterator[str]:
    """Yield the texts of some files, in order. Only workbooks and JSON arrays are held in memory.

    A path is a file, local or remote and compressed or not; a folder, in which each .txt file is
    one text; or "-" for standard input. Values stay as typed, and blank rows are no texts.

    Args:
        column: For a table, a column's name, or its number counted from 1.
        encoding: The files' encoding. UTF-8 by default.
        format: "text" (a text a line), "csv", "tsv", "jsonl", "json", "parquet" or "excel". By
            default, the file's first bytes and its suffix tell.
        header: Whether a table has a header row. By default, its first rows tell.
        delimiter: A table's separator. By default, whichever of , ; | and tab fits.
        quotes: False for a table in which quotation marks are ordinary text, and True for one in
            which they enclose texts. By default, only a TSV file can be of the first kind.
        sheet: The name of a workbook's sheet, where several could hold the texts.
        keep_blank_lines: Take blank lines and rows for empty texts.
    """
    if unknown := options.keys() - ReadingOptions.__annotations__.keys():
        raise VocabError(f"read_texts has no argument {min(unknown)!r}.")
    reader = Reader(**options)
    sources = [source for path in paths for source in sources_of(path)]
    return itertools.chain.from_iterable(reader.read(*source) for source in sources)


def sources_of(path: files.StrPath) -> list[tuple[str, bool]]:
    """Each file to read, and whether all of it is one text."""
    name = files.resolved(path)
    if name != "-" and not files.exists(name):
        raise VocabError(f"Cannot read {path}: there is no such file or folder.")
    if name == "-" or not files.is_folder(name):
        return [(name, False)]
    found = [
        inner
        for inner in files.files_under(name)
        # macOS keeps resource forks in files whose names begin with "._".
        if opening.suffix_of(inner) == ".txt" and not os.path.basename(inner).startswith("._")
    ]
    if not found:
        raise VocabError(f"The folder {path} holds no .txt files. Name other files one by one.")
    return [(files.join(name, inner), True) for inner in found]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reader:
    column: Column = None
    encoding: str = "utf-8"
    format: Format | None = None
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    keep_blank_lines: bool = False

    def __post_init__(self) -> None:
        require_choice("format", self.format, (*get_args(Format), None))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n '):
            raise VocabError(
                "`delimiter` must be one character, and no quote, space or line break."
            )
        try:
            "".encode(self.encoding)
            codecs.lookup(self.encoding)
        except LookupError:
            raise VocabError(
                f"There is no encoding named {self.encoding!r}. Try cp1252 or utf-16."
            ) from None

    def read(
        self, path: str, is_one_text: bool = False, opener: Opener = opening.open_path
    ) -> Iterator[str]:
        """The texts of one file."""
        for _, cells, places in self.records(path, [self.column], is_one_text, opener, False):
            yield cells[places[0]] or ""  # type: ignore[misc]

    def records(
        self,
        path: str,
        columns: Sequence[Column],
        is_one_text: bool = False,
        opener: Opener = opening.open_path,
        is_whole: bool = True,
    ) -> Iterator[Record]:
        """The rows of one file. Unless `is_whole`, cells that are not wanted may be left out."""
        with opening.unpacked(path, opener) as opened:
            format = self.format or _FORMAT_OF_SUFFIX.get(opened.suffix, opened.suffix[1:])
            if opened.content == "parquet" or format == "parquet":
                yield from binary_tables.parquet_records(opened, columns, is_whole)
            elif opened.content == "workbook" or format == "excel":
                yield from binary_tables.workbook_records(
                    opened, columns, self.header, self.sheet, self.keep_blank_lines, is_whole
                )
            else:
                # A cell that is written out again keeps its own line breaks.
                newline = "" if is_whole and not is_one_text else None
                with opening.decoded(
                    opened, self.encoding, advice=_ADVICE, newline=newline
                ) as lines:
                    if is_one_text:
                        yield ["file", "text"], [path, "".join(lines).removesuffix("\n")], [1]
                    else:
                        yield from self._of_lines(lines, format, opened, columns)

    def _of_lines(
        self, lines: Iterator[str], format: str, opened: Opened, columns: Sequence[Column]
    ) -> Iterator[Record]:
        if format not in get_args(Format):
            first = list(itertools.islice(lines, 1))
            lines = itertools.chain(first, lines)
            if columns[0] is None and self.delimiter is None:
                format = "text"
            else:
                format = "json" if "".join(first).lstrip().startswith(("{", "[")) else "csv"
        if format == "text":
            names, places = ["text"], [0]
            return (
                (names, [line.rstrip("\r\n")], places)
                for line in lines
                if self.keep_blank_lines or not line.isspace()
            )
        if format in ("json", "jsonl"):
            return json_records.records(lines, opened.source, columns)
        return delimited.records(
            lines,
            opened.source,
            columns,
            delimiters=self.delimiter or ("\t,;|" if format == "tsv" else ",;\t|"),
            header=self.header,
            quotes=self.quotes,
            keep_blank_rows=self.keep_blank_lines,
        )
