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
from kerasvocab.graph.normalize import firm_characters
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
    """Matches a text with a character past which no rule looks. Others need a longer excerpt."""
    return rf"\C*{patterns.any_in(firm_characters())}\C*"


@functools.cache
def _between_words(from_end: bool) -> str:
    """Matches a text in which a word surely ends. The groups hold the side that is kept."""
    common = firm_characters()
    others = patterns.without(common, unicode_tables.load(unicode_tables.TOKENIZERS)["letter"])
    letter = patterns.any_in(patterns.without(common, [*others, (0xFB50, 0xFDFB)]))
    after_letter = r"[ \n,，。、]"
    if from_end:
        return rf"(?s)\A\C*?(?:[!-~]( \C*)|{letter}({after_letter}\C*))\z"
    return rf"(?s)\A(?:(\C*{letter}){after_letter}|(\C*[!-~]) )\C*\z"


def encode_excerpts(
    texts: tf.Tensor, limit: Limit, reach: int | None, encode: Callable[[tf.Tensor], Rows]
) -> tuple[Rows, tf.Tensor]:
    """Rows that hold the needed tokens and maybe more, and the excerpts that they come from.

    `reach` is that of the word encoder.
    """
    needed = limit.tokens + (0 if reach is None else reach + _NEAR_TOKENS)

    def attempt(rows: Rows, taken: tf.Tensor, at: tf.Tensor, size: tf.Tensor) -> tuple[object, ...]:
        whole = take(texts, at)
        lengths = tf.strings.length(whole)
        sizes = tf.minimum(lengths, size)
        excerpts = tf.strings.substr(whole, lengths - sizes if limit.from_end else 0 * sizes, sizes)
        is_whole = lengths <= size
        if reach is None:  # a word's tokens depend on all of it, so the cut moves to a word's end
            pattern, long = _between_words(limit.from_end), tf.where(is_whole, "", excerpts)
            is_safe = tf.strings.regex_full_match(long, pattern)
            excerpts = tf.where(
                is_whole, excerpts, tf.strings.regex_replace(long, pattern, r"\1\2")
            )
        else:
            near = tf.minimum(sizes, _NEAR_BYTES)
            edge = tf.strings.substr(excerpts, 0 * near if limit.from_end else sizes - near, near)
            is_safe = tf.strings.regex_full_match(edge, _firm())
        found = encode(excerpts)
        is_done = is_whole | (is_safe & (arrays.lengths_of(found.splits) >= needed))
        rows, taken = arrays.replace_rows(rows, at, found), arrays.put(taken, at, excerpts)
        return rows, taken, take(at, arrays.positions(~is_done)), tf.minimum(size, 1 << 28) * 3

    count, vector = tf.size(texts), tf.TensorShape([None])
    empty = Rows(tf.zeros([0], tf.int32), tf.zeros([count + 1], tf.int32))
    first_size = tf.constant(min(needed * _BYTES_A_TOKEN, 1 << 28))
    rows, taken, _, _ = tf.while_loop(
        lambda _, __, at, ___: tf.size(at) > 0,
        attempt,
        (empty, tf.fill([count], ""), tf.range(count), first_size),
        shape_invariants=(Rows(vector, vector), vector, vector, tf.TensorShape([])),
    )
    return rows, taken
