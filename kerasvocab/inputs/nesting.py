"""What lists of strings inside another container are. Every entry point asks `layout_of`."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kerasvocab.errors import VocabError

Layout = Literal["texts", "column", "words", "batches"]
# What the caller is for. "whole" rules take each string for one token, as StringLookup does.
Purpose = Literal["encoding", "tagging", "counting", "whole"]
SAMPLE_ROWS = 1000  # these decide, and the later ones have to agree
_SPACED = re.compile(r"\S\s+\S")
# Thai, Lao, Myanmar, Khmer, kana and Han, in which even a sentence has no space.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{12}|[\u3000-\u9fff\uff00-\uff65]{6}"
)


def is_row(item: object) -> bool:
    """A list, or an array such as a Parquet column of lists holds."""
    return isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim == 1)


def is_missing(item: object) -> bool:
    is_nan = isinstance(item, float | np.floating) and bool(np.isnan(item))
    return item is None or is_nan or type(item).__name__ in ("NAType", "NaTType")


def words_of(row: Any) -> Sequence[object]:
    return () if is_missing(row) else row


def _strings(rows: Sequence[object]) -> list[str]:
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else item
        for row in rows
        for item in words_of(row)
        if isinstance(item, str | bytes) and item
    ]


def layout_of(items: Sequence[Any], purpose: Purpose, *, is_stream: bool = False) -> Layout:
    """What a container holds. For a generator, `items` are its first ones.

    Example:
        >>> [layout_of(items, "encoding") for items in (["a b"], [["a b"]], [["a", "b"]])]
        ['texts', 'column', 'words']
        >>> layout_of([["a film", "a plot"], ["dull"]], "encoding")
        'batches'
    """
    first = next(itertools.filterfalse(is_missing, items), None)
    rows = [row for row in items[:SAMPLE_ROWS] if not is_missing(row)] if is_row(first) else []
    if not rows or not all(map(is_row, rows)):
        return "texts"
    if is_stream and purpose != "tagging" and isinstance(first, np.ndarray):
        return "batches"  # as for Keras
    strings = _strings(rows) if purpose != "whole" else []
    spaced, runs = (list(filter(pattern.search, strings)) for pattern in (_SPACED, _UNSPACED_RUN))
    if all(len(row) == 1 for row in rows) and (
        spaced or runs or purpose in ("encoding", "counting")
    ):
        return "column"
    if not spaced and len(runs) <= len(strings) / 2:
        require_words(items[SAMPLE_ROWS:], purpose)
        return "words"
    if is_stream and purpose == "counting":  # as for Keras's adapt; the words are the same
        return "batches"
    if len(spaced) > len(strings) / 2 and purpose != "tagging":
        return "batches"
    raise _unclear(
        f"{spaced[0]!r:.40} holds a space" if spaced else f"{runs[0]!r:.40} is long for a word"
    )


def require_words(rows: Sequence[object], purpose: Purpose) -> None:
    """For the rows after those that showed the input to be words."""
    if not all(is_row(row) or is_missing(row) for row in rows):
        raise _unclear("they are mixed with other values")
    if purpose != "whole" and (spaced := next(filter(_SPACED.search, _strings(rows)), None)):
        raise _unclear(f"{spaced!r:.40} holds a space")


def _unclear(why: str) -> VocabError:
    return VocabError(
        "It is unclear whether these lists are batches of texts or the words of one text each: "
        f"{why}. Pass texts in one flat list, and words as a tf.ragged.constant of their lists."
    )
