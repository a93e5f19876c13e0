"""The Tokenizer's work on a whole corpus, in the graph, where Python would touch every word."""

import itertools
from collections import Counter
from collections.abc import Callable, Sized
from typing import Any

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.counting.tally import Tally, Totals
from kerasvocab.graph.counting.word_stream import Indexed
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.rules import TextRules
from kerasvocab.unicode import token_bytes
from kerasvocab.util import forks

MIN_CHARACTERS = 4_000_000  # for fewer, setting the graph up takes longer than it saves


def corpus_in(texts: object) -> list[str] | None:
    """The texts, if they are many, all strings, and TensorFlow can run here."""
    is_column = isinstance(texts, list | tuple) or getattr(texts, "ndim", None) == 1
    if not (is_column and isinstance(texts, Sized)) or len(texts) < 100 or forks.is_stranded():
        return None
    listed = list(text_inputs.each_item(texts))
    are_strings = all(isinstance(text, str) for text in listed)
    return listed if are_strings and sum(map(len, listed)) >= MIN_CHARACTERS else None


def counted(corpus: list[str], rules: TextRules) -> tuple[Counter[Any], Counter[Any]]:
    """How often each word occurs, in the order of first sight, and in how many texts."""
    tally = Tally(rules)

    def count(batch: tf.Tensor) -> Totals:
        words, (values, splits) = tally.words(batch)
        with tf.device(arrays.HOST):
            seen, numbers = tf.unique(values)
            return tally.count_words(
                Indexed(arrays.take(words, seen), arrays.Rows(numbers, splits))
            )

    for totals in text_inputs.map_batches(count, corpus, "Counting"):
        tally.add(totals)
    items, numbers, _ = tally.totals()
    words = token_bytes.all_from_bytes(items.numpy().tolist())
    counts, documents = (Counter(dict(zip(words, row, strict=True))) for row in numbers.tolist())
    return counts, documents


def encoded(
    corpus: list[str], rules: TextRules, ids_of: Callable[[list[str]], list[int | None]]
) -> list[list[int]]:
    """`ids_of` sees each distinct word once, and gives None for one that is dropped."""
    batches = list(text_inputs.map_batches(Tally(rules).words, corpus, "Encoding"))
    with tf.device(arrays.HOST):
        distinct, numbers = tf.unique(tf.concat([batch.words for batch in batches], 0))
    # Objects, so that all rows share the index's own integers.
    table = np.array(ids_of(token_bytes.all_from_bytes(distinct.numpy().tolist())), object)
    has_id, rows = np.not_equal(table, np.array(None)), []
    firsts = np.cumsum([len(batch.words) for batch in batches])
    for batch, own in zip(batches, np.split(numbers.numpy(), firsts[:-1]), strict=True):
        values, splits = own[batch.texts.values.numpy()], batch.texts.splits.numpy()
        if not has_id.all():
            kept = np.flatnonzero(has_id[values])
            values, splits = values[kept], np.searchsorted(kept, splits)
        ids = table[values]
        rows += [ids[start:end].tolist() for start, end in itertools.pairwise(splits.tolist())]
    return rows
