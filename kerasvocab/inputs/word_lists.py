"""Telling lists of words, one list for each text, from batches of texts."""

import re
from collections.abc import Sequence

from kerasvocab.errors import VocabError

_SAMPLE = 1000
_SPACED = re.compile(r"\S\s+\S")
# Thai, Lao, Myanmar, Khmer, kana and Han, in which even a sentence has no space.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{12}|[\u3000-\u9fff\uff00-\uff65]{6}"
)
_MENDS = "Pass texts in one flat list, and words as a tf.ragged.constant of their lists."


def _items(lists: Sequence[object]) -> list[str]:
    inner = (item for row in lists if isinstance(row, list) for item in row)
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else item
        for item in inner
        if isinstance(item, str | bytes)
    ]


def are_word_lists(rows: Sequence[object], *, for_tagger: bool = False) -> bool:
    """Python lists of strings are words if no string has a space inside, and else texts.

    Lists of one string each are a column of texts.
    """
    if not rows or not all(isinstance(row, list) for row in rows[:_SAMPLE]):
        return False
    if all(len(row) == 1 for row in rows[:_SAMPLE]):  # type: ignore[arg-type]
        return False
    items = _items(rows[:_SAMPLE])
    spaced = [item for item in items if _SPACED.search(item)]
    if spaced:
        if for_tagger or len(spaced) < len(items) / 10:
            raise _unclear(f"{spaced[0]!r:.40} holds a space")
        return False
    runs = [item for item in items if _UNSPACED_RUN.search(item)]
    if len(runs) > len(items) / 2:
        raise _unclear(f"{runs[0]!r:.40} is long for a word")
    require_words(rows[_SAMPLE:])
    return True


def require_words(rows: Sequence[object]) -> None:
    """For the rows after those that showed the input to be words."""
    if not all(isinstance(row, list) for row in rows):
        raise _unclear("they are mixed with other values")
    if spaced := next(filter(_SPACED.search, _items(rows)), None):
        raise _unclear(f"{spaced!r:.40} holds a space")


def _unclear(why: str) -> VocabError:
    return VocabError(
        "It is unclear whether these lists are batches of texts or the words of one text each: "
        f"{why}. {_MENDS}"
    )
