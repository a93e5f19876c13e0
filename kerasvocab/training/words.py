"""Lists of words for a tagger, in which every word gets at least one token."""

import functools
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.checks import require
from kerasvocab.inputs.sequences import as_rows
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.origin import Origin


class Words(NamedTuple):
    """Where a batch's words are among its ids."""

    firsts: tf.Tensor  # the place of each word's first id
    splits: tf.Tensor  # which words belong to which text


def encode_words(given: dict[VocabLookup, tf.RaggedTensor]) -> tuple[list[tf.RaggedTensor], Words]:
    """Each lookup's ids, such that a word has as many in all of them.

    A word without a token gets the unknown one, and one with too few repeats its last.
    """
    with tf.device(arrays.HOST):
        splits, *others = (as_rows(words).splits for words in given.values())
        are_equal = tf.reduce_all([tf.reduce_all(other == splits) for other in others] or True)
        with require(are_equal, "The inputs of a tagger must list as many words as each other."):
            splits = tf.identity(splits)
        texts = arrays.row_numbers(splits)
        each = [_ids_of_each(lookup, words.values, splits) for lookup, words in given.items()]
        lengths = functools.reduce(tf.maximum, (arrays.lengths_of(x.splits) for x in each), 1)
        word_splits = arrays.splits_of(lengths)
        owners = arrays.row_numbers(word_splits)
        within = tf.range(tf.size(owners)) - take(word_splits, owners)
        found = []
        for lookup, ids in zip(given, each, strict=True):
            starts, ends = take(ids.splits, owners), take(ids.splits, owners + 1)
            places = tf.where(
                ends > starts, tf.minimum(starts + within, ends - 1), tf.size(ids.values)
            )
            values = take(tf.concat([ids.values, [Origin.of(lookup.vocab).empty_id]], 0), places)
            rows = tf.RaggedTensor.from_row_splits(
                values, take(word_splits, splits), validate=False
            )
            found.append(lookup.with_markers(rows))
        firsts = word_splits[:-1] + texts * (lookup.start + lookup.end) + lookup.start
        return found, Words(firsts, splits)


def _ids_of_each(lookup: VocabLookup, words: tf.Tensor, splits: tf.Tensor) -> Rows:
    vocab = lookup.vocab
    if vocab.rules.ngrams:
        raise VocabError("The tokens of a vocabulary with ngrams do not belong to one word each.")
    if vocab.keeps_spaces:
        is_first = tf.range(tf.size(words)) == take(splits, arrays.row_numbers(splits))
        words = tf.where(is_first, words, " " + words)
    return vocab.encoder.rows(words)
