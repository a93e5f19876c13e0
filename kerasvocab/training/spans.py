"""From a tag for each token to the parts of the text that they mark."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

# Also BIOES and BILOU. A tag without a prefix continues like an I- tag.
_TAG = re.compile(r"(?:([BIESLU])(?:[-_]|$))?(.*)", re.DOTALL)
_OUTSIDE = {"O", "<PAD>"}
_SPACE = re.compile(r"\s")


class Span(NamedTuple):
    """`text[start:end]` is marked as `label`."""

    start: int
    end: int
    label: str


@functools.lru_cache(maxsize=4096)
def _parts_of(tag: str) -> tuple[str, ...]:
    return _TAG.match(tag).groups()  # type: ignore[union-attr]


def continuation(tag: str, names: Collection[str]) -> str:
    """The tag that a word's later tokens learn.

    Example:
        >>> [continuation(tag, ["B-PER", "I-PER", "B-SUM"]) for tag in ("B-PER", "B-SUM")]
        ['I-PER', 'B-SUM']
    """
    inside = f"I{tag[1:]}"
    return inside if _parts_of(tag)[0] == "B" and inside in names else tag


def spans_of(
    tags: Sequence[str],
    starts: Sequence[int],
    ends: Sequence[int],
    opens_word: Sequence[int],
    text: str,
    names: Collection[str],
) -> list[Span]:
    """A word's first token decides for all its pieces. An I- tag without a B- starts a span too.

    Tokens with no space between them were one word in training, if the second has the tag that
    continues the first. So "4.210,55" is one span, also where each of its tokens says B-SUM.
    """
    spans: list[Span] = []
    is_open, before = False, "O"
    for number, (tag, start, end) in enumerate(zip(tags, starts, ends, strict=False)):
        is_last_piece = number + 1 == len(tags) or opens_word[number + 1]
        if start >= end and is_last_piece:  # a space that belongs to no word
            continue
        is_inside = before not in _OUTSIDE
        is_joined = is_inside and not _SPACE.search(text, spans[-1].end, start)
        if (number and not opens_word[number]) or (
            is_joined and tag == continuation(before, names)
        ):
            if is_inside:
                spans[-1] = spans[-1]._replace(end=end)
            continue
        prefix, label = _parts_of(tag)
        if tag in _OUTSIDE:
            is_open, before = False, tag
            continue
        if is_open and prefix not in ("B", "S", "U") and label == spans[-1].label:
            spans[-1] = spans[-1]._replace(end=end)
        else:
            spans.append(Span(start, end, label))
        is_open, before = prefix not in ("E", "L", "S", "U"), tag
    return spans
