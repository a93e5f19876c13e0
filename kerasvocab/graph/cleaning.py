"""Cleaning whole texts, from strings to strings."""

import dataclasses

import tensorflow as tf

from kerasvocab.graph import arrays, normalize, utf8
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns


def substituted(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    if rules.substitutions:
        unchanged = TextRules(normalize=None, lowercase=False)
        texts = clean_texts(texts, unchanged if rules.substitute_first else rules)
        for substitution in rules.substitutions:
            pattern, rewrite = patterns.translate(*substitution)
            texts = tf.raw_ops.StaticRegexReplace(input=texts, pattern=pattern, rewrite=rewrite)
    return texts


def clean_texts(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Normalize, strip accents and lowercase. Only texts beyond ASCII are decoded."""
    at = arrays.positions(arrays.has_non_ascii(texts))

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
