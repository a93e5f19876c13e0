"""Workbooks and Parquet files, each through a library in an extra."""

import datetime
import io
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence

from kerasvocab.corpus import tables
from kerasvocab.corpus.opening import Opened
from kerasvocab.corpus.tables import Column, Layout, Record, Typed
from kerasvocab.errors import VocabError, gist_of
from kerasvocab.util import extras


def parquet_records(opened: Opened, columns: Sequence[Column], is_whole: bool) -> Iterator[Record]:
    """Unless `is_whole`, only the wanted columns are read."""
    pyarrow, parquet = (
        extras.imported(name, "parquet", "Reading Parquet")
        for name in ("pyarrow", "pyarrow.parquet")
    )
    stream = opened.stream
    try:
        table = parquet.ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read()))
        names = table.schema_arrow.names
        wanted = [names[tables.choose(names, column, opened.source)] for column in columns]
        names = names if is_whole else list(dict.fromkeys(wanted))
        places = list(map(names.index, wanted))
        for batch in table.iter_batches(8192, columns=names):
            cells = [column.to_pylist() for column in batch.columns]
            for place in places:
                column = batch.column(place)
                spelled = column.cast(pyarrow.large_string()).to_pylist()
                is_typed = pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(
                    column.type
                )
                cells[place] = [x and Typed(x) for x in spelled] if is_typed else spelled
            yield from ((names, row, places) for row in zip(*cells, strict=True))
    except pyarrow.ArrowException as error:
        raise VocabError(f"Cannot read texts from {opened.source} as Parquet: {error}") from None


def workbook_records(
    opened: Opened,
    columns: Sequence[Column],
    header: bool | None,
    sheet: str | None,
    keep_blank_rows: bool,
    is_whole: bool,
) -> Iterator[Record]:
    """With `is_whole`, cells also keep their leading zeros and error values, which takes longer."""
    data = opened.stream.read()
    every_row = _sheets(data, opened.source)
    sheets = {name: [r for r in rows if not tables.is_blank(r)] for name, rows in every_row.items()}
    names = list(sheets)
    if sheet is not None:
        chosen = [names[place] for place in tables.matches(names, sheet)]
    else:
        filled = [name for name in names if sheets[name]]
        named = [name for name in filled if _layout(sheets[name], columns[0]).is_named]
        chosen = named or filled or names[:1]
    if len(chosen) != 1:
        problem = f"has no sheet {sheet!r}" if sheet else "has several sheets that may hold texts"
        raise VocabError(f"{opened.source} {problem}. Pick one of {names!r:.200} with `sheet`.")
    if table := sheets[chosen[0]]:
        whole = every_row[chosen[0]]
        if is_whole:
            _restore_cells(whole, data, chosen[0], opened.source)
        layout = _layout(table, columns[0])
        rows = itertools.dropwhile(tables.is_blank, whole)
        names, places = layout.enter(rows, columns, header, opened.source)
        yield from ((names, r, places) for r in rows if keep_blank_rows or not tables.is_blank(r))


def _layout(rows: list[list[str]], column: Column) -> Layout:
    return Layout.of(rows[: tables.SAMPLE_ROWS], column)


def _sheets(data: bytes, source: str) -> dict[str, list[list[str]]]:
    calamine = extras.imported("python_calamine", "excel", f"The workbook {source}")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        cells = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise VocabError(
            f"{source} is damaged, encrypted or no workbook: {gist_of(error)}"
        ) from None
    return {name: [list(map(_as_shown, row)) for row in rows] for name, rows in cells.items()}


def _as_shown(cell: str | float | bool | datetime.date | datetime.time) -> str:
    if isinstance(cell, bool):
        return Typed(str(cell).upper())
    if isinstance(cell, int | float):
        return Typed(int(cell) if cell % 1 == 0 and abs(cell) < 1e20 else cell)
    return str(cell)


def _restore_cells(rows: list[list[str]], data: bytes, sheet: str, source: str) -> None:
    """calamine reads neither a number format such as 00000 nor an error such as #N/A."""
    stream = io.BytesIO(data)
    if (
        not zipfile.is_zipfile(stream)
        or "xl/workbook.xml" not in zipfile.ZipFile(stream).namelist()
    ):
        return
    openpyxl = extras.imported("openpyxl", "excel", f"The workbook {source}")
    cells = openpyxl.load_workbook(stream, read_only=True, data_only=True)[sheet]
    cells.reset_dimensions()  # which some programs write wrongly
    for row, stored in zip(rows, cells.iter_rows(), strict=False):
        for place, cell in enumerate(stored[: len(row)]):
            if cell.data_type == "e":
                row[place] = cell.value
            elif isinstance(cell.value, int) and cell.data_type == "n":
                row[place] = _in_format(cell.value, cell.number_format)


def _in_format(number: int, format: str) -> str:
    """Under a format of zeros, as for a postal code: 501 under 00000 is "00501"."""
    pattern = format.replace("\\", "")
    if number < 0 or not re.fullmatch(r"0[-0 ]*0", pattern):
        return Typed(number)
    digits = iter(str(number).zfill(pattern.count("0"))[::-1])
    shown = "".join(next(digits) if char == "0" else char for char in pattern[::-1])
    return (shown + "".join(digits))[::-1]
