"""Telling lists of words, one list for each text, from batches of texts."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError

_SAMPLE = 1000
_SPACED = re.compile(r"\S\s+\S")
# Thai, Lao, Myanmar, Khmer, kana and Han, in which even a sentence has no space.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{12}|[\u3000-\u9fff\uff00-\uff65]{6}"
)
_MENDS = "Pass texts in one flat list, and words as a tf.ragged.constant of their lists."


def is_row(item: object) -> bool:
    """A list, or an array such as a Parquet column of lists holds."""
    return isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim == 1)


def is_missing(item: object) -> bool:
    is_nan = isinstance(item, float | np.floating) and bool(np.isnan(item))
    return item is None or is_nan or type(item).__name__ in ("NAType", "NaTType")


def words_of(row: Any) -> Sequence[object]:
    return () if is_missing(row) else row


def _items(rows: Sequence[object]) -> list[str]:
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else item
        for row in rows
        for item in words_of(row)
        if isinstance(item, str | bytes)
    ]


def are_word_lists(rows: Sequence[Any], *, for_tagger: bool = False) -> bool:
    """Lists of strings are words if no string has a space inside, and else texts.

    Lists of one string each are a column of texts, unless they are words for a tagger.
    """
    first = next(itertools.filterfalse(is_missing, rows), None)
    sample = [row for row in rows[:_SAMPLE] if not is_missing(row)] if is_row(first) else []
    if not sample or not all(map(is_row, sample)):
        return False
    items = _items(sample)
    spaced = [item for item in items if _SPACED.search(item)]
    runs = [item for item in items if _UNSPACED_RUN.search(item)]
    if all(len(row) == 1 for row in sample) and (spaced or runs or not for_tagger):
        return False
    if spaced:
        if for_tagger or len(spaced) < len(items) / 10:
            raise _unclear(f"{spaced[0]!r:.40} holds a space")
        return False
    if len(runs) > len(items) / 2:
        raise _unclear(f"{runs[0]!r:.40} is long for a word")
    require_words(rows[_SAMPLE:])
    return True


def require_words(rows: Sequence[object]) -> None:
    """For the rows after those that showed the input to be words."""
    if not all(is_row(row) or is_missing(row) for row in rows):
        raise _unclear("they are mixed with other values")
    if spaced := next(filter(_SPACED.search, _items(rows)), None):
        raise _unclear(f"{spaced!r:.40} holds a space")


def _unclear(why: str) -> VocabError:
    return VocabError(
        "It is unclear whether these lists are batches of texts or the words of one text each: "
        f"{why}. {_MENDS}"
    )
