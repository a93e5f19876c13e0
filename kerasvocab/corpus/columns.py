"""Which column holds the texts."""

import re
from collections.abc import Sequence

from kerasvocab.errors import VocabError

Column = str | int | None
_TEXT_NAMES = {
    "text",
    "texts",
    "review",
    "sentence",
    "tweet",
    "content",
    "body",
    "comment",
    "message",
}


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
        f"{problem} in {source}. Its columns are: {listed}. Give a name or number with --column."
    )
