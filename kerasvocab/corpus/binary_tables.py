"""Workbooks and Parquet files, each through a library in an extra."""

import datetime
import io
from collections.abc import Iterator, Sequence

from kerasvocab.corpus import tables
from kerasvocab.corpus.opening import Opened
from kerasvocab.corpus.tables import Column, Layout, Record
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
            cells = [
                (cells.cast(pyarrow.large_string()) if name in wanted else cells).to_pylist()
                for name, cells in zip(names, batch.columns, strict=True)
            ]
            yield from ((names, row, places) for row in zip(*cells, strict=True))
    except pyarrow.ArrowException as error:
        raise VocabError(f"Cannot read texts from {opened.source} as Parquet: {error}") from None


def workbook_records(
    opened: Opened, columns: Sequence[Column], header: bool | None, sheet: str | None
) -> Iterator[Record]:
    sheets = _sheets(opened)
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
        rows = iter(table)
        names, places = _layout(table, columns[0]).enter(rows, columns, header, opened.source)
        yield from ((names, row, places) for row in rows)


def _layout(rows: list[list[str]], column: Column) -> Layout:
    return Layout.of(rows[: tables.SAMPLE_ROWS], column)


def _sheets(opened: Opened) -> dict[str, list[list[str]]]:
    """Each sheet's rows, without the blank ones."""
    calamine = extras.imported("python_calamine", "excel", f"The workbook {opened.source}")
    try:
        book = calamine.CalamineWorkbook.from_filelike(opened.stream)
        cells = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise VocabError(
            f"{opened.source} is damaged, encrypted or no workbook: {gist_of(error)}"
        ) from None
    spelled = {name: (list(map(_as_shown, row)) for row in rows) for name, rows in cells.items()}
    return {name: [r for r in rows if not tables.is_blank(r)] for name, rows in spelled.items()}


def _as_shown(cell: str | float | bool | datetime.date | datetime.time) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
