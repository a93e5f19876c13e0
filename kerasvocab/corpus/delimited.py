"""CSV and TSV as people save them. Python's csv module parses; this finds where the table is."""

import csv
import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from kerasvocab.corpus import columns
from kerasvocab.corpus.columns import Column
from kerasvocab.errors import VocabError

MAX_FIELD_CHARACTERS = 250_000_000
_SAMPLE_LINES = 500
_MAX_TITLE_ROWS = 20
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*\s*")


class Layout(NamedTuple):
    dialect: dict[str, Any]
    rows: list[list[str]]  # a sample, without blank rows
    width: int
    top: int  # the first row of the table, after any title
    rank: tuple[Any, ...]  # how well the sample fits


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip()


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _layout(lines: list[str], dialect: dict[str, Any], column: Column) -> Layout:
    rows: list[list[str]] = []
    reader, parses = csv.reader(lines, **dialect), True
    try:
        for row in reader:
            rows += [] if _is_blank(row) else [row]
    except csv.Error:
        parses = reader.line_num == _SAMPLE_LINES  # the sample may end inside a quoted text
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    head = rows[:_MAX_TITLE_ROWS]
    named = [
        n
        for n, row in enumerate(head)
        if columns.matches(row, column if isinstance(column, str) else None)
    ]
    # A title has one cell, though a spreadsheet pads it to the table's width.
    top = next(
        (n for n, row in enumerate(head) if len(row) >= width and _filled(row) >= min(width, 2)), 0
    )
    if isinstance(column, str) and named:
        top = next((n for n in named if n >= top), named[0])
        width = len(rows[top])
    elif named and len(rows[named[0]]) == width and (named[0] < top or named[0] == 0):
        top = named[0]
    regular = sum(len(row) == width for row in rows[top:]) / max(len(rows) - top, 1)
    is_spaced = top in named and width > 1 and all(cell[:1] == " " for cell in rows[top][1:])
    rank = (
        top in named and regular > 0.8,
        width > 1 and regular > 0.8,
        top in named,
        parses,
        regular,
        -top,
        not is_spaced,  # a header such as "id, text" shows that the spaces are no text
    )
    return Layout(dialect, rows, width, top, rank)


def _has_header(layout: Layout) -> bool:
    """A usual name for texts, or a row of names above a column of numbers."""
    first, *rest = layout.rows[layout.top :]
    if any(_NUMBER.fullmatch(cell) or len(cell) > 80 for cell in first):
        return False
    cells = zip(first, *(row for row in rest if len(row) == len(first)), strict=True)
    heads_numbers = (
        name.strip() and below and all(map(_NUMBER.fullmatch, below)) for name, *below in cells
    )
    return bool(columns.matches(first, None)) or any(heads_numbers)


def read(
    lines: Iterator[str],
    source: object,
    column: Column,
    *,
    delimiters: str,
    header: bool | None,
    quotes: bool,
) -> Iterator[str]:
    """Yield one column. Of `delimiters` that fit equally well, the first is taken."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    dialects = [
        {"delimiter": delimiter, "strict": True, "quoting": quoting, "skipinitialspace": spaced}
        for delimiter in delimiters
        # Many TSV files use no quoting, so that a text may begin with a quotation mark.
        for quoting in [csv.QUOTE_MINIMAL] * quotes
        + [csv.QUOTE_NONE] * (delimiter == "\t" or not quotes)
        for spaced in (False, True)
    ]
    layouts = [_layout(sample, dialect, column) for dialect in dialects]
    layouts = [
        found
        for found in layouts
        if found.width > 1 or not quotes or found.dialect["quoting"] == csv.QUOTE_MINIMAL
    ]
    layout = max(layouts, key=lambda found: found.rank)
    place, skipped = 0, 0
    if layout.rows:
        is_named = isinstance(column, str)
        has_header = is_named or (_has_header(layout) if header is None else header)
        first = layout.rows[layout.top]
        place = columns.choose(first, column, source)
        skipped = layout.top + 1 if has_header else 0
        if has_header and isinstance(column, int) and header is None:
            print(
                f"{source}: took {first[place]!r:.40} for a header. --no-header keeps it.",
                file=sys.stderr,
            )

    reader = csv.reader(itertools.chain(sample, lines), **layout.dialect)
    width = layout.width
    try:
        for _ in itertools.islice(itertools.filterfalse(_is_blank, reader), skipped):
            pass
        for row in reader:
            if len(row) == width and row[place].strip():
                yield row[place]
            elif _is_blank(row):
                continue
            elif len(row) > place and _is_blank(row[width:]):
                yield row[place]  # an empty text, or a row with ragged empty cells
            else:
                raise VocabError(
                    f"Line {reader.line_num} of {source} has {len(row)} fields, "
                    f"and the table has {width}. "
                    "Quote the texts that hold the separator, or check --delimiter."
                )
    except csv.Error as error:
        raise VocabError(
            f"Cannot read line {reader.line_num} of {source}: {error}. A quotation mark may be "
            "unclosed; if the file uses no quoting, pass --no-quotes."
        ) from None
