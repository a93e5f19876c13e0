"""Where a table begins among its rows, whether it has a header, and which columns are wanted."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kerasvocab.errors import VocabError

Column = str | int | None
# The columns' names, one row's cells, and the places of the wanted columns among them.
Record = tuple[Sequence[str], Sequence[object], Sequence[int]]
SAMPLE_ROWS = 500
NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*\s*")
_MAX_TITLE_ROWS = 20
_TEXT_NAMES = {
    *("text", "texts", "review", "sentence", "tweet"),
    *("content", "body", "comment", "message"),
}


class Typed(str):
    """A number or a truth value as it was spelled, which JSON writes without quotation marks."""


def _folded(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


def matches(names: Sequence[str], column: str | None) -> list[int]:
    """Where `column` stands, case and spaces aside; without one, where the usual names do."""
    if column is not None and column in names:
        return [place for place, name in enumerate(names) if name == column]
    wanted = _TEXT_NAMES if column is None else {_folded(column)}
    return [place for place, name in enumerate(names) if _folded(name) in wanted]


def choose(names: Sequence[str], column: Column, source: object) -> int:
    if isinstance(column, int):
        found = [column - 1] if 1 <= column <= len(names) else []
    else:
        found = [0] if column is None and len(names) == 1 else matches(names, column)
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{number} {name[:30]!r}" for number, name in enumerate(names[:40], start=1))
    problem = (
        "It is unclear which column holds the texts"
        if column is None or found
        else f"There is no column {column!r}"
    )
    raise VocabError(
        f"{problem} in {source}. Its columns are: {listed}. Give a name or number with `column`."
    )


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


class Layout(NamedTuple):
    rows: list[list[str]]  # a sample, without blank rows
    width: int
    top: int  # the first row of the table, after any title
    is_named: bool  # that row names the wanted column

    @classmethod
    def of(cls, rows: list[list[str]], column: Column) -> "Layout":
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width), default=1)
        head = rows[:_MAX_TITLE_ROWS]
        name = column if isinstance(column, str) else None
        named = [n for n, row in enumerate(head) if matches(row, name)]
        # A title has one cell, though a spreadsheet pads it to the table's width.
        filled = [sum(bool(cell.strip()) for cell in row) for row in head]
        top = next(
            (n for n, row in enumerate(head) if len(row) >= width and filled[n] >= min(width, 2)), 0
        )
        if any(filled[n] == 1 and not head[n][0].strip() for n in range(top)):
            top = next(n for n in range(top) if not head[n][0].strip())  # as pandas heads an index
        elif 1 in filled[top:] and not (
            named[0] >= top - 1 if top in named else cls(rows, width, top, False)._has_header()
        ):
            # Rows of one cell are data here, so only a row that is too short is a title.
            top = next((n for n, row in enumerate(head) if len(row) >= width), top)
        named = [n for n in named if n <= top or not any(map(NUMBER.fullmatch, head[n]))]
        if name is not None and named:
            # The first that fits the table, unless it is a title just like the header below it.
            fitting = (n for n in named if len(head[n]) >= width or n >= top)
            first = next(fitting, named[0])
            is_title = (
                first < top and top in named and filled[first] == 1 and head[first][0].strip()
            )
            top = top if is_title else first
            width = len(rows[top])
        elif named and len(rows[named[0]]) == width and (named[0] < top or named[0] == 0):
            top = named[0]
        return cls(rows, width, top, top in named)

    @property
    def regular_share(self) -> float:
        table = self.rows[self.top :]
        return sum(len(row) == self.width for row in table) / max(len(table), 1)

    def _has_header(self) -> bool:
        """A usual name for texts, or a row of names above a column of numbers."""
        first, *rest = self.rows[self.top :]
        if any(NUMBER.fullmatch(cell) or len(cell) > 80 for cell in first):
            return False
        if not first[0].strip() and rest and rest[0][0] == "0":  # an index of pandas
            return True
        cells = zip(first, *(row for row in rest if len(row) == len(first)), strict=True)
        heads_numbers = (
            name.strip() and below and all(map(NUMBER.fullmatch, below)) for name, *below in cells
        )
        return bool(matches(first, None)) or any(heads_numbers)

    def enter(
        self, rows: Iterator[list[str]], columns: Sequence[Column], header: bool | None, source: str
    ) -> tuple[list[str], list[int]]:
        """Move `rows` past any title and header. Returns the names and the wanted places."""
        first = self.rows[self.top]
        places = [choose(first, column, source) for column in columns]
        is_by_name = any(isinstance(column, str) for column in columns)
        if not (is_by_name or (self._has_header() if header is None else header)):
            return [str(number + 1) for number in range(self.width)], places
        if header is None and not is_by_name and isinstance(columns[0], int):
            titles = f", and the {self.top} rows above it for a title" * bool(self.top)
            print(
                f"{source}: took {first[places[0]]!r:.40} for a header{titles}.",
                "Say that there is none to keep it.",
                file=sys.stderr,
            )
        for _ in range(self.top + 1):
            next(row for row in rows if not is_blank(row))
        return first, places
