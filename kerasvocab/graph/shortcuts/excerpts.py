"""Tokenizing only as much of each text as a model keeps.

An excerpt's ids are the whole text's, but for the few nearest the cut. So one is taken, and where
it gives too few ids, a longer one.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.graph import arrays, seam, strings, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.rules.normalize import stable_characters
from kerasvocab.graph.rules.splitting import Splitter

_BYTES_A_TOKEN = 7  # a first guess, which suits English words
_NEAR_BYTES = 12
_NEAR_TOKENS = 3 * _NEAR_BYTES  # what that many bytes can become, unless they are stable


class Limit(NamedTuple):
    """At least this many tokens are needed, from a text's end or else from its beginning."""

    tokens: int
    from_end: bool


_stable = functools.cache(stable_characters)


class WholeTextSteps(NamedTuple):
    """Steps that may run on an excerpt, as only `reach` bytes of the result depend on the cut."""

    run: Callable[[tf.Tensor], tf.Tensor]
    reach: int


def encode_excerpts(
    texts: tf.Tensor,
    limit: Limit,
    reach: int | None,
    splitter: Splitter,
    encode: Callable[[tf.Tensor], Rows],
    steps: WholeTextSteps | None = None,
) -> tuple[Rows, tf.Tensor]:
    """Rows that hold the needed tokens and maybe more, and the excerpts that they come from.

    `reach` is that of the word encoder.
    """
    needed = limit.tokens + (0 if reach is None else reach + _NEAR_TOKENS)
    first_size = min(needed * _BYTES_A_TOKEN + (steps.reach if steps else 0), 1 << 28)

    def attempt(whole: tf.Tensor, size: tf.Tensor | int) -> tuple[Rows, tf.Tensor, tf.Tensor]:
        """The rows, the excerpts, and the places of those that are too short."""
        excerpts, is_whole = (
            strings.end_of(whole, size, limit.from_end),
            strings.lengths(whole) <= size,
        )
        if steps:
            excerpts = steps.run(excerpts)
            sure = tf.maximum(strings.lengths(excerpts) - tf.where(is_whole, 0, steps.reach), 0)
            excerpts = strings.end_of(excerpts, sure, limit.from_end)
        if reach is None:  # a word's tokens depend on all of it, so the cut moves to a word's end
            long = strings.chosen(~is_whole, excerpts, None)
            words, is_safe = strings.cut_between(long, splitter.word_ends(), limit.from_end)
            excerpts = strings.chosen(is_whole, excerpts, words)
        else:
            edge = strings.end_of(excerpts, _NEAR_BYTES, not limit.from_end)
            is_safe = strings.holds(edge, _stable())
        found = encode(excerpts)
        is_done = is_whole | (is_safe & (arrays.lengths_of(found.splits) >= needed))
        return found, excerpts, tf.where(~is_done)

    if seam.is_portable():
        return _until_long_enough(texts, first_size, attempt)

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


def _until_long_enough(
    text: tf.Tensor, first_size: int, attempt: Callable[..., tuple[Rows, tf.Tensor, tf.Tensor]]
) -> tuple[Rows, tf.Tensor]:
    """For a portable graph, which has one text, and room for one copy of the rules."""

    def again(size: tf.Tensor, *_: object) -> tuple[object, ...]:
        rows, excerpt, short = attempt(text, size)
        found = tf.nest.map_structure(arrays.shaped, (rows, excerpt), shapes)
        return tf.minimum(size, 1 << 28) * 3, tf.size(short) > 0, *found

    nothing = (
        Rows(tf.zeros([1], tf.int32), tf.zeros([2], tf.int32)),
        strings.end_of(text, 1, False),
    )
    shapes = tf.nest.pack_sequence_as(nothing, [tf.TensorShape([None]), tf.TensorShape([2])] * 2)
    start, scalar = (tf.constant(first_size), tf.constant(True), *nothing), tf.TensorShape([])
    return tf.while_loop(
        lambda _, is_short, *__: is_short, again, start, shape_invariants=(scalar, scalar, *shapes)
    )[2:]
