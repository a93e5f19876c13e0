"""Running totals of a corpus's tokens, kept in tensors so that Python touches each one once."""

import queue
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import take
from kerasvocab.graph.counting.word_stream import Indexed, indexed_in_full, indexed_words
from kerasvocab.rules import TextRules
from kerasvocab.util import forks

Rename = Callable[[list[bytes]], list[bytes]]


class Totals(NamedTuple):
    items: tf.Tensor
    counts: np.ndarray  # two rows: how often each occurs, and in how many texts
    texts: int

    def at(self, places: np.ndarray) -> "Totals":
        return Totals(take(self.items, places), self.counts[:, places], self.texts)


def _count(found: Indexed, rules: TextRules) -> Totals:
    """A batch's words, or its n-grams."""
    numbers, splits = found.texts.values.numpy(), found.texts.splits.numpy()
    rows = np.repeat(np.arange(len(splits) - 1, dtype=np.int32), np.diff(splits))
    items = found.words
    if rules.ngrams:
        items, numbers, rows = _ngrams(items, numbers, rows, rules.lengths)
    fits = (len(splits) * len(items)) < 1 << 31  # half the bytes sort twice as fast
    pairs = np.sort(rows.astype(np.int32 if fits else np.int64) * len(items) + numbers)
    once_a_text = pairs[np.diff(pairs, prepend=-1) > 0] % max(len(items), 1)
    counts = np.stack([np.bincount(part, minlength=len(items)) for part in (numbers, once_a_text)])
    return Totals(items, counts, len(splits) - 1).at(np.flatnonzero(counts[0]))


def _ngrams(
    words: tf.Tensor, numbers: np.ndarray, rows: np.ndarray, lengths: tuple[int, ...]
) -> tuple[tf.Tensor, np.ndarray, np.ndarray]:
    """The distinct n-grams, and each occurrence's number and row."""
    runs = {1: (words, numbers, np.arange(len(numbers)))}
    for length in range(2, max(lengths) + 1):
        shorter, run_numbers, starts = runs[length - 1]
        ends = np.minimum(starts + length - 1, len(rows) - 1)
        goes_on = (starts + length - 1 == ends) & (rows[starts] == rows[ends])
        keys, indexes = tf.unique(
            run_numbers[goes_on].astype(np.int64) << 32 | numbers[ends[goes_on]]
        )
        firsts, lasts = np.divmod(keys.numpy(), 1 << 32)
        spelled = tf.strings.join([take(shorter, firsts), take(words, lasts)], " ")
        runs[length] = (spelled, indexes.numpy(), starts[goes_on])
    parts = [runs[length] for length in lengths]
    offsets = np.cumsum([0, *(len(spelled) for spelled, _, _ in parts)])
    # Where words hold spaces, two runs can spell the same token.
    items, merged = tf.unique(tf.concat([spelled for spelled, _, _ in parts], 0))
    every = np.concatenate([part[1] + offset for part, offset in zip(parts, offsets, strict=False)])
    return items, merged.numpy()[every], np.concatenate([rows[starts] for _, _, starts in parts])


class Tally:
    """`rename` changes a batch's distinct words before they are counted. It drops by giving b""."""

    def __init__(self, rules: TextRules, rename: Rename | None = None) -> None:
        forks.require_tensorflow()
        self._rules, self._rename = rules, rename
        self._aside: queue.SimpleQueue[tf.Tensor] = queue.SimpleQueue()
        self._parts = [Totals(arrays.string_tensor([]), np.zeros((2, 0), np.int64), 0)]

    def words(self, texts: tf.Tensor, *, may_set_aside: bool = False) -> Indexed:
        set_aside = self._aside.put if may_set_aside else None
        return self._renamed(indexed_words(texts, self._rules, set_aside))

    def _renamed(self, found: Indexed) -> Indexed:
        if self._rename is None:
            return found
        with tf.device(arrays.HOST):
            used = np.bincount(found.texts.values, minlength=len(found.words)) > 0
            words = found.words.numpy()
            words[used] = np.array(self._rename(words[used].tolist()), object)
            return found.renamed(tf.constant(words, tf.string), words != b"")

    def count_words(self, found: Indexed) -> Totals:
        with tf.device(arrays.HOST):
            return _count(found, self._rules)

    def count(self, texts: tf.Tensor) -> Totals:
        """A batch's counts, for `add`. Threads may call this at the same time."""
        return self.count_words(self.words(texts, may_set_aside=True))

    def add(self, counted: Totals) -> None:
        self._parts.append(counted)
        if self._aside.qsize() >= 16:
            self._count_aside()
        settled, *pending = (len(part.items) for part in self._parts)
        if sum(pending) > max(4 * settled, 500_000):
            self.totals()

    def _count_aside(self) -> None:
        if waiting := [self._aside.get() for _ in range(self._aside.qsize())]:
            with tf.device(arrays.HOST):
                found = indexed_in_full(tf.concat(waiting, 0), self._rules)
            counted = self.count_words(self._renamed(found))
            self._parts.append(counted._replace(texts=0))  # their batches have counted them

    def totals(self) -> Totals:
        self._count_aside()
        with tf.device(arrays.HOST):
            items, indexes = tf.unique(tf.concat([part.items for part in self._parts], 0))
            counts = np.concatenate([part.counts for part in self._parts], axis=1)
            summed = np.stack(
                [tf.math.unsorted_segment_sum(row, indexes, len(items)) for row in counts]
            )
        self._parts = [Totals(items, summed, sum(part.texts for part in self._parts))]
        return self._parts[0]
