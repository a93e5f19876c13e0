"""A batch's words as numbers, for counting. Each distinct piece is split once."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.rules import stop_words
from kerasvocab.graph.rules.splitting import Splitter, splitter_for
from kerasvocab.graph.shortcuts.character_table import table_for
from kerasvocab.graph.shortcuts.one_pass import words_by
from kerasvocab.rules import TextRules

SPLIT_AT_ONCE_BYTES = 1 << 20  # the full rules need about a hundred times this much memory
_TRACED_BYTES = 1 << 18


class Indexed(NamedTuple):
    """Each text as a row of indexes into `words`, which may hold a word twice, or an unused one."""

    words: tf.Tensor
    texts: Rows

    def replacing(self, at: tf.Tensor, others: "Indexed") -> "Indexed":
        """With other rows for the texts at these ascending places."""
        shifted = Rows(others.texts.values + tf.size(self.words), others.texts.splits)
        return Indexed(
            tf.concat([self.words, others.words], 0), arrays.replace_rows(self.texts, at, shifted)
        )

    def renamed(self, words: tf.Tensor, is_kept: tf.Tensor | None = None) -> "Indexed":
        """With these in the place of the words, each listed once."""
        distinct, numbers = tf.unique(words)
        rows = self.texts
        if is_kept is not None:
            rows = arrays.keep(rows, take(is_kept, rows.values))
        return Indexed(distinct, Rows(take(numbers, rows.values), rows.splits))


def indexed_words(
    texts: tf.Tensor, rules: TextRules, set_aside: Callable[[tf.Tensor], None] | None = None
) -> Indexed:
    """Without the stop words, and with no word listed twice. Runs eagerly.

    The full rules have a high cost for each call, so `set_aside` can collect the texts that need
    them, for `indexed_in_full`. Their rows are then empty.
    """
    splitter = splitter_for(rules)
    with tf.device(arrays.HOST):
        texts = splitter.prepare(texts)
        short_cuts = _short_cuts(splitter)
        pays = table_for(splitter) and tf.reduce_sum(tf.strings.length(texts)) >= _TRACED_BYTES
        found, at = (short_cuts.traced if pays else short_cuts)(texts)
        if len(at) and set_aside:
            set_aside(take(texts, at))
        elif len(at):
            found = _finished(found.replacing(at, _in_full(take(texts, at), splitter)), rules)
        return found


def indexed_in_full(prepared: tf.Tensor, rules: TextRules) -> Indexed:
    with tf.device(arrays.HOST):
        return _finished(_in_full(prepared, splitter_for(rules)), rules)


@functools.lru_cache(maxsize=32)
def _short_cuts(splitter: Splitter) -> tracing.OnHost[tuple[Indexed, tf.Tensor]]:
    return tracing.OnHost(functools.partial(_by_short_cuts, splitter=splitter))


def _by_short_cuts(texts: tf.Tensor, splitter: Splitter) -> tuple[Indexed, tf.Tensor]:
    """The words, and the numbers of the texts whose rows are left empty for the full rules."""
    found, doubtful = (_by_pieces if splitter.can_cut else _in_one_pass)(texts, splitter)
    at = tf.unique(doubtful).y
    nothing = Rows(at[:0], tf.zeros([tf.size(at) + 1], tf.int32))
    return _finished(found.replacing(at, Indexed(texts[:0], nothing)), splitter.rules), at


def _finished(found: Indexed, rules: TextRules) -> Indexed:
    drops = rules.drops_tokens
    return found.renamed(found.words, stop_words.is_kept(found.words, rules) if drops else None)


def _in_full(texts: tf.Tensor, splitter: Splitter) -> Indexed:
    portions = np.cumsum(tf.strings.length(texts), dtype=np.int64) // SPLIT_AT_ONCE_BYTES
    sizes = np.unique(portions, return_counts=True)[1]
    parts = [splitter.words(part) for part in (tf.split(texts, sizes) if len(sizes) else [texts])]
    lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
    words, indexes = tf.unique(tf.concat([part.values for part in parts], 0))
    return Indexed(words, Rows(indexes, arrays.splits_of(lengths)))


def _in_one_pass(texts: tf.Tensor, splitter: Splitter) -> tuple[Indexed, tf.Tensor]:
    """The words, and the numbers of the texts for which they may be wrong."""
    table = table_for(splitter)
    if table is None:
        return _in_full(texts, splitter), tf.zeros([0], tf.int32)
    found = words_by(table)(texts)
    # A word of one character is its own number, which saves making a string of it.
    longer = arrays.positions(found.lengths > 1)
    numbers = tf.unique(found.spell(longer)).idx
    keys = arrays.put(-take(found.points, found.starts) - 1, longer, numbers)
    places, indexes = _first_of_each(keys)
    words = tf.strings.unicode_transcode(found.spell(places), "UTF-32-LE", "UTF-8")
    return Indexed(words, Rows(indexes, found.splits)), found.fallback.texts()


def _first_of_each(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A place of each distinct key, and each key's number among those."""
    distinct, indexes = tf.unique(keys)
    places = tf.math.unsorted_segment_max(tf.range(tf.size(keys)), indexes, tf.size(distinct))
    return places, indexes


def _by_pieces(texts: tf.Tensor, splitter: Splitter) -> tuple[Indexed, tf.Tensor]:
    batch = splitter.cut(texts)
    numbers = tf.unique(batch.spell(batch.too_long)).idx
    keys = arrays.put(batch.keys, batch.too_long, tf.cast(numbers, tf.int64) * 256)  # of no length
    places, indexes = _first_of_each(keys)
    spelled, rows = batch.spell(places), Rows(indexes, batch.splits)
    if splitter.ascii_pieces_are_words:
        unsplit = arrays.positions(arrays.may_be_beyond_ascii(spelled))
    else:
        unsplit = tf.range(tf.size(spelled))
    if tf.executing_eagerly() and not len(unsplit):
        return Indexed(spelled, rows), unsplit
    inner, unsure = _in_one_pass(take(spelled, unsplit), splitter)

    # Most pieces are one word, which takes the piece's place in the list. The others are spliced.
    is_simple = tf.equal(arrays.lengths_of(inner.texts.splits), 1)
    is_unsure = arrays.put(tf.zeros_like(is_simple), unsure, tf.ones_like(unsure, tf.bool))
    simple = arrays.positions(is_simple := is_simple & ~is_unsure)
    words = take(inner.words, take(inner.texts.values, take(inner.texts.splits, simple)))
    spelled = arrays.put(spelled, take(unsplit, simple), words)
    others = arrays.positions(~is_simple)
    order = arrays.put(tf.fill([tf.size(spelled)], -1), take(unsplit, others), others)
    at = arrays.positions(take(order >= 0, indexes))
    chosen = take(order, take(indexes, at))
    inserts = arrays.take_rows(
        Rows(inner.texts.values + tf.size(spelled), inner.texts.splits), chosen
    )
    found = Indexed(tf.concat([spelled, inner.words], 0), arrays.splice(rows, at, inserts))
    if table_for(splitter) is None:
        return found, splitter.uncuttable(texts)
    doubtful_pieces = take(at, arrays.positions(take(is_unsure, chosen)))
    return found, arrays.search(batch.splits[1:], doubtful_pieces + 1)
