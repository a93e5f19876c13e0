"""CSV and TSV as people save them. Python's csv module parses; this finds the dialect."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from kerasvocab.corpus.tables import NUMBER, SAMPLE_ROWS, Column, Layout, Record, is_blank
from kerasvocab.errors import VocabError

MAX_FIELD_CHARACTERS = 250_000_000


class _Fit(NamedTuple):
    """How well a dialect fits the sample. An earlier field outweighs all later ones."""

    is_named_table: bool
    is_table: bool
    is_named: bool
    parses: bool
    regular_share: float
    starts_early: int
    has_clean_header: bool  # one such as "id, text" shows that the spaces are no text


class _Reading(NamedTuple):
    dialect: dict[str, Any]
    layout: Layout
    fit: _Fit


def _try(lines: list[str], dialect: dict[str, Any], column: Column, may_be_raw: bool) -> _Reading:
    rows: list[list[str]] = []
    reader, parses = csv.reader(lines, **dialect), True
    try:
        for row in reader:
            rows += [] if is_blank(row) else [row]
    except csv.Error:
        parses = reader.line_num == SAMPLE_ROWS  # the sample may end inside a quoted text
    layout = Layout.of(rows, column)
    if may_be_raw and layout.width > 1 and any(map(_may_be_several_rows, rows)):
        parses = False
    is_regular, is_wide = layout.regular_share > 0.8, layout.width > 1
    is_spaced = layout.is_named and is_wide and all(c[:1] == " " for c in rows[layout.top][1:])
    fit = _Fit(
        layout.is_named and is_regular,
        is_wide and is_regular,
        layout.is_named,
        parses,
        layout.regular_share,
        -layout.top,
        not is_spaced,
    )
    return _Reading(dialect, layout, fit)


def _may_be_several_rows(row: list[str]) -> bool:
    """Whether each line of a quoted TSV record would pass for a row of its own."""
    lines = [line.split("\t") for line in "\t".join(row).split("\n") if line]
    if len(lines) < 2 or any(len(line) != len(row) for line in lines):
        return False
    numeric = [place for place, cell in enumerate(row) if NUMBER.fullmatch(cell)]
    return all(NUMBER.fullmatch(line[place]) for line in lines for place in numeric)


def _best_reading(
    sample: list[str], column: Column, delimiters: str, quotes: bool | None
) -> _Reading:
    """Of `delimiters` that fit equally well, the first is taken."""
    readings = []
    for delimiter, spaced in itertools.product(delimiters, (False, True)):
        dialect = {"delimiter": delimiter, "strict": True, "skipinitialspace": spaced}
        # Many TSV files use no quoting, so that a text may begin with a quotation mark.
        may_be_raw = quotes is None and delimiter == "\t"
        if quotes is not False:
            readings.append(_try(sample, dialect, column, may_be_raw))
        if quotes is False or may_be_raw:
            raw = _try(sample, {**dialect, "quoting": csv.QUOTE_NONE}, column, False)
            readings += [raw] if raw.layout.width > 1 or quotes is False else []
    return max(readings, key=lambda reading: reading.fit)


def records(
    lines: Iterator[str],
    source: str,
    columns: Sequence[Column],
    *,
    delimiters: str,
    header: bool | None,
    quotes: bool | None,
    keep_blank_rows: bool,
) -> Iterator[Record]:
    """An empty line is a row only in a table of one column."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    sample = list(itertools.islice(lines, SAMPLE_ROWS))
    dialect, layout, _ = _best_reading(sample, columns[0], delimiters, quotes)
    reader = csv.reader(itertools.chain(sample, lines), **dialect)
    is_doubtful = quotes is None and dialect["delimiter"] == "\t" and "quoting" not in dialect
    try:
        names, places = layout.enter(reader, columns, header, source) if layout.rows else ([], [0])
        width, first, needed, line = layout.width, places[0], max(places) + 1, reader.line_num
        for row in reader:
            if is_doubtful:
                if reader.line_num > line + 1 and _may_be_several_rows(row):
                    raise VocabError(
                        f"Lines {line + 1} to {reader.line_num} of {source} are either one quoted "
                        "text or several rows. Say which, with `quotes=True` or `quotes=False`."
                    )
                line = reader.line_num
            if len(row) == width and row[first].strip():
                yield names, row, places
            elif is_blank(row):
                is_row = bool(row) or width == 1
                if (keep_blank_rows and is_row) or (width == 1 and row == [""]):
                    yield names, (row + [""] * width)[:width], places
            elif len(row) >= needed and is_blank(row[width:]):  # an empty text, or ragged cells
                yield names, (row + [""] * width)[:width], places
            else:
                raise VocabError(
                    f"Line {reader.line_num} of {source} has {len(row)} fields, and the table has "
                    f"{width}. Quote the texts that hold the separator, or check `delimiter`."
                )
    except csv.Error as error:
        raise VocabError(
            f"Cannot read line {reader.line_num} of {source}: {error}. A quotation mark may be "
            "unclosed; if the file uses no quoting, pass `quotes=False`."
        ) from None
