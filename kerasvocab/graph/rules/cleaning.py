"""Cleaning whole texts, from strings to strings."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tracing, utf8
from kerasvocab.graph.rules import normalize
from kerasvocab.graph.rules.untouched import untouched_characters
from kerasvocab.rules import SUBWORD_SPLITS, TextRules
from kerasvocab.unicode import patterns, token_bytes, unicode_tables

CHUNK_BYTES = 1 << 17
_UNCHANGED = TextRules(normalize=None, lowercase=False)


def substituted(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """After the substitutions, and the stop words that are dropped from whole texts."""
    if rules.stop_words_first:
        case = TextRules(normalize=None, lowercase=rules.stop_words_first == "lowercased")
        texts = _without_stop_words(texts, rules.stop_words, case)
    if rules.raw_substitutions:
        texts = _substituted(texts, rules.raw_substitutions, _UNCHANGED)
    if rules.substitutions:
        texts = _substituted(
            texts, rules.substitutions, _UNCHANGED if rules.substitute_first else rules
        )
    if rules.pieces_first:
        texts = clean_texts(texts, rules)
    if rules.pieces_first and rules.stop_words and not rules.stop_words_first:
        texts = _without_stop_words(texts, rules.stop_words, rules)
    return texts


def _substituted(
    texts: tf.Tensor, pairs: Sequence[tuple[str, str]], before: TextRules
) -> tf.Tensor:
    # Cleaning runs again afterwards, so what the patterns cannot notice may wait until then.
    readers, written = zip(*pairs, strict=True)
    texts = clean_texts(texts, before, readers if "".join(written).isascii() else None)
    for pair in pairs:
        pattern, rewrite = patterns.translate(*pair)
        texts = tf.raw_ops.StaticRegexReplace(input=texts, pattern=pattern, rewrite=rewrite)
    return texts


def with_changed_pieces(texts: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """`" ".join(filter(None, map(change, text.split())))`, where `change` takes all at once."""
    spaces = unicode_tables.characters(unicode_tables.UNICODE, "space").replace(" ", "")
    texts = tf.strings.regex_replace(texts, patterns.any_of(spaces), " ")
    places, pieces, _ = tf.raw_ops.StringSplitV2(input=texts, sep="")
    at = arrays.positions((pieces := change(pieces)) != "")
    rows, count = arrays.take(places[:, 0], at), tf.size(texts)
    return tf.strings.unsorted_segment_join(arrays.take(pieces, at), rows, count, separator=" ")


def _without_stop_words(texts: tf.Tensor, words: Collection[str], case: TextRules) -> tf.Tensor:
    """Pieces and stop words are compared as `case` cleans them."""
    with tf.init_scope():
        listed = arrays.string_tensor(list(map(token_bytes.to_bytes, words)))
        listed = np.unique(clean_texts(listed, case).numpy())

    def dropped(pieces: tf.Tensor) -> tf.Tensor:
        compared = clean_texts(pieces, case) if case.lowercase and not case.pieces_first else pieces
        return tf.where(arrays.is_among(compared, tf.constant(listed, tf.string)), "", pieces)

    return with_changed_pieces(texts, dropped)


def clean_texts(
    texts: tf.Tensor, rules: TextRules, readers: tuple[str, ...] | None = None
) -> tf.Tensor:
    """Normalize, strip accents and lowercase. Most texts need only their ASCII lowercased.

    With `readers`, a text may be left partly cleaned if these patterns cannot tell.
    """
    only_cleaning = TextRules(
        normalize=rules.normalize,
        strip_accents=rules.strip_accents,
        lowercase=rules.lowercase,
        split=rules.split if rules.split in SUBWORD_SPLITS else "words",
    )
    untouched = patterns.any_in(untouched_characters(only_cleaning, readers))
    at = arrays.positions(arrays.may_be_beyond_ascii(texts))
    is_plain = tf.strings.regex_full_match(arrays.take(texts, at), untouched + "*")
    at = arrays.take(at, arrays.positions(~is_plain))

    def clean(others: tf.Tensor) -> tf.Tensor:
        return arrays.put(others, at, _cleaner(only_cleaning)(arrays.take(texts, at)))

    return arrays.when(
        tf.size(at) > 0, clean, tf.strings.lower(texts) if rules.lowercase else texts
    )


@functools.lru_cache(maxsize=32)
def _cleaner(rules: TextRules) -> tracing.Traced[tf.Tensor]:
    def clean(texts: tf.Tensor) -> tf.Tensor:
        return utf8.encode(normalize.clean(utf8.decode(texts), rules))

    return tracing.subgraph(lambda texts: _in_chunks(clean, texts))


def _in_chunks(clean: Callable[[tf.Tensor], tf.Tensor], texts: tf.Tensor) -> tf.Tensor:
    """Cleaning takes many times a text's memory, so long ones are cut between stable characters."""
    joined, splits = tf.strings.reduce_join(texts), arrays.splits_of(tf.strings.length(texts))
    marks = tf.range(0, splits[-1], CHUNK_BYTES)
    stable = patterns.any_in(normalize.stable_characters())
    leads = tf.strings.regex_replace(
        tf.strings.substr(joined, marks, tf.fill(tf.shape(marks), 256)),
        rf"\A(?:(\C*?{stable}){stable})?\C*\z",
        r"\1",
    )
    lengths = tf.strings.length(leads)
    cuts = arrays.take(marks + lengths, arrays.positions((lengths > 0) & (marks > 0)))
    bounds = tf.sort(tf.concat([splits, cuts], 0))
    parts = tf.strings.substr(joined, bounds[:-1], arrays.lengths_of(bounds))
    firsts = tf.concat([arrays.search(bounds[:-1], marks), [tf.size(parts)]], 0)

    def step(number: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return number + 1, done.write(number, clean(parts[firsts[number] : firsts[number + 1]]))

    room = tf.TensorArray(tf.string, tf.size(marks), element_shape=[None], infer_shape=False)
    _, done = tf.while_loop(lambda n, _: n < tf.size(marks), step, (0, room), parallel_iterations=1)
    owners = arrays.search(splits, bounds[:-1] + 1) - 1
    return tf.strings.unsorted_segment_join(done.concat(), owners, tf.size(texts))


def without_cleaning(rules: TextRules) -> TextRules:
    return dataclasses.replace(
        rules,
        normalize=None,
        strip_accents=False,
        lowercase=False,
        substitutions=(),
        raw_substitutions=(),
    )
