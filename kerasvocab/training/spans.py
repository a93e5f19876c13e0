"""From a tag for each token to the parts of the text that they mark."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

# Also BIOES and BILOU. A tag without a prefix continues like an I- tag.
_TAG = re.compile(r"(?:([BIESLU])(?:[-_]|$))?(.*)", re.DOTALL)
_OUTSIDE = {"O", "<PAD>"}


class Span(NamedTuple):
    """`text[start:end]` is marked as `label`."""

    start: int
    end: int
    label: str


@functools.lru_cache(maxsize=4096)
def _parts_of(tag: str) -> tuple[str, ...]:
    return _TAG.match(tag).groups()  # type: ignore[union-attr]


def spans_of(
    tags: Sequence[str], starts: Sequence[int], ends: Sequence[int], opens_word: Sequence[int]
) -> list[Span]:
    """A word's first token decides for all its pieces. An I- tag without a B- starts a span too."""
    spans: list[Span] = []
    is_inside = is_open = False
    for number, (tag, start, end) in enumerate(zip(tags, starts, ends, strict=False)):
        is_last_piece = number + 1 == len(tags) or opens_word[number + 1]
        if start >= end and is_last_piece:  # a space that belongs to no word
            continue
        if number and not opens_word[number]:
            if is_inside:
                spans[-1] = Span(spans[-1].start, end, spans[-1].label)
            continue
        prefix, label = _parts_of(tag)
        is_inside = tag not in _OUTSIDE
        if is_inside and is_open and prefix not in ("B", "S", "U") and label == spans[-1].label:
            spans[-1] = Span(spans[-1].start, end, spans[-1].label)
        elif is_inside:
            spans.append(Span(start, end, label))
        is_open = is_inside and prefix not in ("E", "L", "S", "U")
    return spans
