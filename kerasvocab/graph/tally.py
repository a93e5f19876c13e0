"""Which words a corpus holds: each distinct piece is split once, however often it occurs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, pieces, split
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.rules import TextRules

_SPLIT_AT_ONCE_BYTES = 1 << 20  # the full rules need about a hundred times this much memory


class Distinct(NamedTuple):
    """A batch's distinct pieces, in the order first seen, and each text as indexes into them."""

    pieces: tf.Tensor
    is_word: tf.Tensor  # the others have yet to be split
    texts: Rows


def _distinct(texts: tf.Tensor, rules: TextRules) -> Distinct:
    texts = split.prepare(texts, rules)

    def whole_texts() -> Distinct:
        places = tf.range(tf.size(texts) + 1)
        return Distinct(texts, tf.zeros_like(texts, tf.bool), Rows(places[:-1], places))

    if not pieces.can_cut(rules):
        return whole_texts()
    batch = pieces.cutter(rules)(texts)
    spelled, odd = batch.spell(), tf.constant([], tf.string)
    if rules.kind == "word":
        at = batch.near_non_ascii
        at = take(at, arrays.positions(arrays.has_non_ascii(take(spelled, at))))
        odd = batch.in_context(at)
        spelled = arrays.put(spelled, at, odd)
    spelled, indexes = tf.unique(spelled)
    is_word = ~arrays.has_non_ascii(spelled) & (rules.kind == "word")
    found = Distinct(spelled, is_word, Rows(indexes, batch.splits))
    needs_whole = pieces.need_whole_texts(texts, tf.unique(odd).y, rules)
    return tf.cond(needs_whole, whole_texts, lambda: found)


@functools.lru_cache(maxsize=32)
def distinct_pieces(rules: TextRules) -> Callable[[tf.Tensor], Distinct]:
    return arrays.subgraph(lambda texts: _distinct(texts, rules))


def words_of(spelled: tf.Tensor, is_word: tf.Tensor, rules: TextRules) -> Rows:
    """One row of words for each piece, without the stop words. Runs eagerly."""
    with tf.device(arrays.HOST):
        rows = Rows(spelled, tf.range(tf.size(spelled) + 1))
        at = arrays.positions(~is_word)
        if len(at):
            unsplit = take(spelled, at)
            portions = np.cumsum(tf.strings.length(unsplit), dtype=np.int64) // _SPLIT_AT_ONCE_BYTES
            sizes = np.unique(portions, return_counts=True)[1]
            parts = [split.splitter(rules)(part) for part in tf.split(unsplit, sizes)]
            lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
            words = Rows(tf.concat([part.values for part in parts], 0), arrays.splits_of(lengths))
            rows = arrays.splice(rows, at, words)
        return arrays.keep(rows, _is_kept(rows.values, rules)) if rules.stop_words else rows


def _is_kept(words: tf.Tensor, rules: TextRules) -> tf.Tensor:
    if not rules.stop_words:
        return tf.ones_like(words, tf.bool)
    stop_words = _stop_words(rules)
    return tf.unique(tf.concat([stop_words, words], 0)).idx[len(stop_words) :] >= len(stop_words)


@functools.lru_cache(maxsize=32)
def _stop_words(rules: TextRules) -> tf.Tensor:
    return arrays.string_tensor(sorted(set(split.clean_stop_words(rules))))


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


class Tally:
    """Running totals, kept in tensors so that Python touches each distinct word once."""

    def __init__(self, rules: TextRules) -> None:
        self._rules = rules
        self._find = distinct_pieces(rules)
        self._words, self._totals = arrays.string_tensor([]), tf.zeros([0], tf.int64)
        self._pending: list[tuple[tf.Tensor, tf.Tensor, tf.Tensor]] = []
        self._pending_bytes = 0

    def count(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """A batch's pieces and their counts, for `add`. Threads may call this at the same time."""
        with tf.device(arrays.HOST):
            found = self._find(texts)
            counts = np.bincount(found.texts.values, minlength=len(found.pieces))
            return found.pieces, found.is_word, tf.constant(counts, tf.int64)

    def add(self, counted: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> None:
        self._pending.append(counted)
        self._pending_bytes += int(np.sum(tf.strings.length(counted[0])))
        if self._pending_bytes > max(4 * _SPLIT_AT_ONCE_BYTES, 16 * len(self._words)):
            self._settle()

    def _settle(self) -> None:
        with tf.device(arrays.HOST):
            spelled, is_word, counts = (
                tf.concat(part, 0) for part in zip(*self._pending, strict=True)
            )
            words, totals = [self._words], [self._totals]
            at = arrays.positions(is_word)
            words.append(take(spelled, at))
            totals.append(take(counts, at))
            at = arrays.positions(~is_word)
            unsplit, counts = _summed(take(spelled, at), take(counts, at))
            rows = words_of(unsplit, tf.zeros_like(unsplit, tf.bool), self._rules)
            words.append(rows.values)
            totals.append(take(counts, arrays.row_numbers(rows.splits)))
            self._words, self._totals = _summed(tf.concat(words, 0), tf.concat(totals, 0))
        self._pending, self._pending_bytes = [], 0

    def totals(self) -> tuple[list[bytes], list[int]]:
        if self._pending:
            self._settle()
        with tf.device(arrays.HOST):
            at = arrays.positions(_is_kept(self._words, self._rules))
            return take(self._words, at).numpy().tolist(), take(self._totals, at).numpy().tolist()


def _summed(words: tf.Tensor, counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    distinct, indexes = tf.unique(words)
    return distinct, tf.math.unsorted_segment_sum(counts, indexes, tf.size(distinct))
