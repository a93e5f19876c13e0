"""Tokenizing only as much of each text as a model keeps.

An excerpt's ids are the whole text's, but for the few nearest the cut. So one is taken, and where
it gives too few ids, a longer one.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.graph import arrays, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.rules.normalize import stable_characters
from kerasvocab.unicode import patterns, unicode_tables

_BYTES_A_TOKEN = 7  # a first guess, which suits English words
_NEAR_BYTES = 12
_NEAR_TOKENS = 3 * _NEAR_BYTES  # what that many bytes can become, unless they are stable


class Limit(NamedTuple):
    """At least this many tokens are needed, from a text's end or else from its beginning."""

    tokens: int
    from_end: bool


@functools.cache
def _stable() -> str:
    """Matches a text that has one of the `stable_characters`. Others need a longer excerpt."""
    return rf"\C*{patterns.any_in(stable_characters())}\C*"


@functools.cache
def _between_words(from_end: bool) -> str:
    """Matches a text in which a word surely ends. The groups hold the side that is kept."""
    common = stable_characters()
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
    first_size = min(needed * _BYTES_A_TOKEN, 1 << 28)

    def attempt(whole: tf.Tensor, size: tf.Tensor | int) -> tuple[Rows, tf.Tensor, tf.Tensor]:
        """The rows, the excerpts, and the places of those that are too short."""
        lengths = tf.strings.length(whole)
        excerpts, is_whole = _end_of(whole, size, limit.from_end), lengths <= size
        if reach is None:  # a word's tokens depend on all of it, so the cut moves to a word's end
            pattern, long = _between_words(limit.from_end), tf.where(is_whole, "", excerpts)
            is_safe = tf.strings.regex_full_match(long, pattern)
            excerpts = tf.where(
                is_whole, excerpts, tf.strings.regex_replace(long, pattern, r"\1\2")
            )
        else:
            edge = _end_of(excerpts, _NEAR_BYTES, not limit.from_end)
            is_safe = tf.strings.regex_full_match(edge, _stable())
        found = encode(excerpts)
        is_done = is_whole | (is_safe & (arrays.lengths_of(found.splits) >= needed))
        return found, excerpts, tf.where(~is_done)

    @tracing.subgraph
    def lengthened(
        texts: tf.Tensor, rows: Rows, taken: tf.Tensor, short: tf.Tensor
    ) -> tuple[Rows, tf.Tensor]:
        def again(
            rows: Rows, taken: tf.Tensor, at: tf.Tensor, size: tf.Tensor
        ) -> tuple[object, ...]:
            size = tf.minimum(size, 1 << 28) * 3
            found, excerpts, short = attempt(take(texts, at), size)
            rows, taken = arrays.replace_rows(rows, at, found), arrays.put(taken, at, excerpts)
            return rows, taken, tf.gather_nd(at, short), size

        vector = tf.TensorShape([None])
        return tf.while_loop(
            lambda _, __, at, ___: tf.size(at) > 0,
            again,
            (rows, taken, short[:, 0], tf.constant(first_size)),
            shape_invariants=(Rows(vector, vector), vector, vector, tf.TensorShape([])),
        )[:2]

    # The loop is a call of its own, as most batches need none and would pay for its ops.
    rows, taken, short = attempt(texts, first_size)
    return tf.cond(
        tf.size(short) > 0, lambda: lengthened(texts, rows, taken, short), lambda: (rows, taken)
    )


def _end_of(texts: tf.Tensor, size: tf.Tensor | int, is_last: bool) -> tf.Tensor:
    """The first or the last bytes of each."""
    if not is_last:
        return tf.strings.substr(texts, 0, size)
    lengths = tf.strings.length(texts)
    return tf.strings.substr(texts, tf.maximum(lengths - size, 0), lengths)
