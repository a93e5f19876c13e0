"""Running totals of a corpus's words, kept in tensors so that Python touches each word once."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, distinct, pieces, stop_words
from kerasvocab.graph.arrays import take
from kerasvocab.graph.splitting import splitter_for
from kerasvocab.rules import TextRules


class Totals(NamedTuple):
    items: tf.Tensor
    counts: tf.Tensor

    def where(self, flags: tf.Tensor) -> "Totals":
        at = arrays.positions(flags)
        return Totals(take(self.items, at), take(self.counts, at))


class Counted(NamedTuple):
    keys: Totals  # short ASCII pieces, as `pieces.key_of` has them
    words: Totals
    unsplit: Totals  # pieces that need the full rules


def _summed(*parts: Totals) -> Totals:
    items, counts = (tf.concat(column, 0) for column in zip(*parts, strict=True))
    items, indexes = tf.unique(items)
    return Totals(items, tf.math.unsorted_segment_sum(counts, indexes, tf.size(items)))


class Tally:
    def __init__(self, rules: TextRules) -> None:
        self._rules = rules
        self._find = distinct.distinct_pieces(rules, use_keys=True)
        nothing = tf.zeros([0], tf.int64)
        self._keys = Totals(nothing, nothing)
        self._words = Totals(arrays.string_tensor([]), nothing)
        self._pending: list[Counted] = []
        self._pending_bytes = 0

    def count(self, texts: tf.Tensor) -> Counted:
        """A batch's counts, for `add`. Threads may call this at the same time."""
        with tf.device(arrays.HOST):
            found = self._find(texts)
            counts = np.bincount(found.texts.values, minlength=len(found.pieces))
            spelled = Totals(found.pieces, tf.constant(counts, tf.int64))
            # NumPy's sort is several times as fast as a hash table here.
            keys, counts = np.unique(found.keys.numpy(), return_counts=True)
            keyed = Totals(*(tf.constant(part[keys != 0], tf.int64) for part in (keys, counts)))
            return Counted(keyed, spelled.where(found.is_word), spelled.where(~found.is_word))

    def add(self, counted: Counted) -> None:
        self._pending.append(counted)
        self._pending_bytes += 4 * len(counted.keys.items) + sum(
            int(np.sum(tf.strings.length(part.items))) for part in counted[1:]
        )
        held = len(self._keys.items) + len(self._words.items)
        if self._pending_bytes > max(4 * distinct.SPLIT_AT_ONCE_BYTES, 16 * held):
            self._settle()

    def _settle(self) -> None:
        keys, words, unsplit = zip(*self._pending, strict=True)
        with tf.device(arrays.HOST):
            self._keys = _summed(self._keys, *keys)
            self._words = _summed(self._words, *words, self._split(_summed(*unsplit)))
        self._pending, self._pending_bytes = [], 0

    def _split(self, unsplit: Totals) -> Totals:
        rows = distinct.words_of(unsplit.items, tf.zeros_like(unsplit.items, tf.bool), self._rules)
        return Totals(rows.values, take(unsplit.counts, arrays.row_numbers(rows.splits)))

    def totals(self) -> tuple[list[bytes], list[int]]:
        if self._pending:
            self._settle()
        with tf.device(arrays.HOST):
            short = Totals(pieces.spell_keys(self._keys.items), self._keys.counts)
            are_words = splitter_for(self._rules).ascii_pieces_are_words
            words = _summed(self._words, short if are_words else self._split(short))
            words = words.where(stop_words.is_kept(words.items, self._rules))
            return words.items.numpy().tolist(), words.counts.numpy().tolist()
