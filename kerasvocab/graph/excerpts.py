"""Tokenizing only as much of each text as a model keeps.

An excerpt's ids are the whole text's, but for the few nearest the cut. So one is taken, and where
it gives too few ids, a longer one.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.unicode import patterns, unicode_tables

_BYTES_A_TOKEN = 7  # a first guess, which suits English words
_NEAR_BYTES = 12
_NEAR_TOKENS = 3 * _NEAR_BYTES  # what that many bytes can become, unless they are firm


class Limit(NamedTuple):
    """At least this many tokens are needed, from a text's end or else from its beginning."""

    tokens: int
    from_end: bool


@functools.cache
def _firm() -> str:
    """Matches a character past which no rule looks: all others are left to a longer excerpt."""
    table = unicode_tables.load(unicode_tables.UNICODE)
    alphabets = [(0x20, 0x7E), (0xC0, 0x24F), (0x3A4, 0x3CE), (0x400, 0x481), (0x904, 0x939)]
    hebrew_and_arabic = [(0x5D0, 0x5EA), (0x621, 0x64A), (0xFB50, 0xFDFB)]
    thai_and_cjk = [(0xE01, 0xE2E), (0x3041, 0x3096), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3)]
    common = sorted(alphabets + hebrew_and_arabic + thai_and_cjk)
    return patterns.any_in(patterns.without(common, [*table["case_ignorable"], *table["mark"]]))


def encode_excerpts(
    texts: tf.Tensor, limit: Limit, reach: int | None, encode: Callable[[tf.Tensor], Rows]
) -> Rows:
    """Rows that hold the needed tokens, and maybe more. `reach` is that of the word encoder."""
    needed = limit.tokens + (0 if reach is None else reach + _NEAR_TOKENS)

    def attempt(rows: Rows, at: tf.Tensor, size: tf.Tensor) -> tuple[Rows, tf.Tensor, tf.Tensor]:
        whole = take(texts, at)
        lengths = tf.strings.length(whole)
        sizes = tf.minimum(lengths, size)
        excerpts = tf.strings.substr(whole, lengths - sizes if limit.from_end else 0 * sizes, sizes)
        is_whole = lengths <= size
        if reach is None:  # a word's tokens depend on all of it, so the cut moves to a space
            pattern = r"(?s)\A\C*?[!-~]( \C*)\z" if limit.from_end else r"(?s)\A(\C*[!-~]) \C*\z"
            is_safe = tf.strings.regex_full_match(excerpts, pattern)
            excerpts = tf.where(
                is_whole, excerpts, tf.strings.regex_replace(excerpts, pattern, r"\1")
            )
        else:
            near = tf.minimum(sizes, _NEAR_BYTES)
            edge = tf.strings.substr(excerpts, 0 * near if limit.from_end else sizes - near, near)
            is_safe = tf.strings.regex_full_match(edge, rf"\C*{_firm()}\C*")
        found = encode(excerpts)
        is_done = is_whole | (is_safe & (arrays.lengths_of(found.splits) >= needed))
        longer = tf.minimum(size, 1 << 28) * 3
        return arrays.replace_rows(rows, at, found), take(at, arrays.positions(~is_done)), longer

    count, vector = tf.size(texts), tf.TensorShape([None])
    empty = Rows(tf.zeros([0], tf.int32), tf.zeros([count + 1], tf.int32))
    return tf.while_loop(
        lambda _, at, __: tf.size(at) > 0,
        attempt,
        (empty, tf.range(count), tf.constant(min(needed * _BYTES_A_TOKEN, 1 << 28))),
        shape_invariants=(Rows(vector, vector), vector, tf.TensorShape([])),
    )[0]
