"""Which words a batch holds: each distinct piece is split once, however often it occurs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, stop_words
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.splitting import splitter_for
from kerasvocab.rules import TextRules

SPLIT_AT_ONCE_BYTES = 1 << 20  # the full rules need about a hundred times this much memory


class Distinct(NamedTuple):
    """A batch's distinct pieces, in the order first seen, and each text as indexes into them."""

    pieces: tf.Tensor
    is_word: tf.Tensor  # the others have yet to be split
    texts: Rows
    keys: tf.Tensor  # a key for each piece that was left out of the rest, and 0 for the others


def _distinct(texts: tf.Tensor, rules: TextRules, use_keys: bool) -> Distinct:
    splitter = splitter_for(rules)
    texts, no_keys = splitter.prepare(texts), tf.zeros([0], tf.int64)

    def whole_texts() -> Distinct:
        places = tf.range(tf.size(texts) + 1)
        return Distinct(texts, tf.zeros_like(texts, tf.bool), Rows(places[:-1], places), no_keys)

    if not splitter.can_cut:
        return whole_texts()
    batch = splitter.cut(texts)
    keys, odd = no_keys, tf.constant([], tf.string)
    if use_keys:
        batch, keys = batch.without_short_ascii()
    spelled = batch.spell()
    if splitter.ascii_pieces_are_words:
        at = batch.near_non_ascii
        at = take(at, arrays.positions(arrays.has_non_ascii(take(spelled, at))))
        odd = batch.in_context(at)
        spelled = arrays.put(spelled, at, odd)
    spelled, indexes = tf.unique(spelled)
    is_word = ~arrays.has_non_ascii(spelled) & splitter.ascii_pieces_are_words
    found = Distinct(spelled, is_word, Rows(indexes, batch.splits), keys)
    needs_whole = splitter.needs_whole_texts(texts, tf.unique(odd).y)
    return tf.cond(needs_whole, whole_texts, lambda: found)


@functools.lru_cache(maxsize=32)
def distinct_pieces(rules: TextRules, use_keys: bool = False) -> Callable[[tf.Tensor], Distinct]:
    """With `use_keys`, short ASCII pieces come as keys alone, which are quicker to count."""
    return arrays.subgraph(lambda texts: _distinct(texts, rules, use_keys))


def words_of(spelled: tf.Tensor, is_word: tf.Tensor, rules: TextRules) -> Rows:
    """One row of words for each piece, without the stop words. Runs eagerly."""
    with tf.device(arrays.HOST):
        rows = Rows(spelled, tf.range(tf.size(spelled) + 1))
        at = arrays.positions(~is_word)
        if len(at):
            unsplit = take(spelled, at)
            portions = np.cumsum(tf.strings.length(unsplit), dtype=np.int64) // SPLIT_AT_ONCE_BYTES
            sizes = np.unique(portions, return_counts=True)[1]
            parts = [splitter_for(rules).traced_words(part) for part in tf.split(unsplit, sizes)]
            lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
            words = Rows(tf.concat([part.values for part in parts], 0), arrays.splits_of(lengths))
            rows = arrays.splice(rows, at, words)
        return (
            arrays.keep(rows, stop_words.is_kept(rows.values, rules)) if rules.stop_words else rows
        )


def indexed_words(texts: tf.Tensor, rules: TextRules) -> tuple[list[bytes], np.ndarray, np.ndarray]:
    """A batch's distinct words in the order first seen, every word as an index, and row splits."""
    with tf.device(arrays.HOST):
        found = distinct_pieces(rules)(texts)
        words = words_of(found.pieces, found.is_word, rules)
        distinct, numbers = tf.unique(words.values)
        # Nearly every piece is one word, so only the others are gathered as rows.
        firsts = take(tf.pad(numbers, [[0, 1]]), words.splits[:-1])
        sole = take(tf.where(arrays.lengths_of(words.splits) == 1, firsts, -1), found.texts.values)
        at = arrays.positions(sole < 0)
        others = arrays.take_rows(Rows(numbers, words.splits), take(found.texts.values, at))
        indexes, splits = arrays.splice(Rows(sole, found.texts.splits), at, others)
    return distinct.numpy().tolist(), indexes.numpy(), splits.numpy()
