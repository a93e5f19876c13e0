"""Cleaning whole texts, from strings to strings."""

import dataclasses

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, normalize, utf8
from kerasvocab.rules import SUBWORD_SPLITS, TextRules
from kerasvocab.unicode import patterns, token_bytes, unicode_tables


def substituted(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """After the stop words that go first, and the substitutions."""
    if rules.stop_words_first:
        texts = _without_stop_words(texts, rules)
    if rules.substitutions:
        unchanged = TextRules(normalize=None, lowercase=False)
        texts = clean_texts(texts, unchanged if rules.substitute_first else rules)
        for substitution in rules.substitutions:
            pattern, rewrite = patterns.translate(*substitution)
            texts = tf.raw_ops.StaticRegexReplace(input=texts, pattern=pattern, rewrite=rewrite)
    return texts


def _without_stop_words(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """`" ".join(word for word in text.split() if word not in stop_words)`."""
    spaces = unicode_tables.characters(unicode_tables.UNICODE, "space").replace(" ", "")
    texts = tf.strings.regex_replace(texts, patterns.any_of(spaces), " ")
    places, words, _ = tf.raw_ops.StringSplitV2(input=texts, sep="")
    case = TextRules(normalize=None, lowercase=rules.stop_words_first == "lowercased")
    with tf.init_scope():
        listed = arrays.string_tensor(list(map(token_bytes.to_bytes, rules.stop_words)))
        listed = np.unique(clean_texts(listed, case).numpy())
    compared = clean_texts(words, case) if case.lowercase else words
    at = arrays.positions(~arrays.is_among(compared, tf.constant(listed, tf.string)))
    rows, count = arrays.take(places[:, 0], at), tf.size(texts)
    return tf.strings.unsorted_segment_join(arrays.take(words, at), rows, count, separator=" ")


def clean_texts(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Normalize, strip accents and lowercase. Most texts need only their ASCII lowercased."""
    only_cleaning = TextRules(
        normalize=rules.normalize,
        strip_accents=rules.strip_accents,
        lowercase=rules.lowercase,
        split=rules.split if rules.split in SUBWORD_SPLITS else "words",
    )
    untouched = patterns.any_in(normalize.untouched_characters(only_cleaning))
    at = arrays.positions(arrays.may_be_beyond_ascii(texts))
    is_plain = tf.strings.regex_full_match(arrays.take(texts, at), untouched + "*")
    at = arrays.take(at, arrays.positions(~is_plain))

    def clean(others: tf.Tensor) -> tf.Tensor:
        points = normalize.clean(utf8.decode(arrays.take(texts, at)), rules)
        return arrays.put(others, at, utf8.encode(points))

    return arrays.when(
        tf.size(at) > 0, clean, tf.strings.lower(texts) if rules.lowercase else texts
    )


def without_cleaning(rules: TextRules) -> TextRules:
    return dataclasses.replace(
        rules, normalize=None, strip_accents=False, lowercase=False, substitutions=()
    )
