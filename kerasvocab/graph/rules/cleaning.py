"""Cleaning whole texts, from strings to strings."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence

import tensorflow as tf

from kerasvocab.graph import arrays, seam, strings, tracing, utf8
from kerasvocab.graph.rules import normalize
from kerasvocab.graph.rules.untouched import untouched_characters
from kerasvocab.rules import SUBWORD_SPLITS, TextRules
from kerasvocab.unicode import patterns, simple_patterns, token_bytes, unicode_tables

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


def reach(rules: TextRules, longest_stemmed: int, from_end: bool) -> int | None:
    """How many bytes of a prepared text can change if the raw text goes on. None: any number.

    It is for the substitutions that `simple_patterns` knows.
    """
    listed = (*rules.raw_substitutions, *rules.substitutions, *rules.mapped_substitutions)
    pairs = [simple_patterns.parsed(*pair) for pair in listed]
    if from_end and any(pattern.can_overlap for pattern in pairs):
        return None
    is_subword = rules.split in SUBWORD_SPLITS and rules != without_cleaning(rules)
    if not (
        pairs or rules.stop_words_first or rules.pieces_first or rules.prefix_space or is_subword
    ):
        return 0
    longest = max([longest_stemmed, *map(len, rules.stop_words)])
    characters = 64 + longest
    for pattern in pairs:  # each may be cut short, and may lengthen what the earlier ones changed
        read = max(len(pattern.classes), pattern.least_run)
        written = sum(read if part is None else len(part) for part in pattern.replacement)
        characters = math.ceil((characters + read) * max(1, written / read))
    return min(4 * (characters + longest), 1 << 27)


def _substituted(
    texts: tf.Tensor, pairs: Sequence[tuple[str, str]], before: TextRules
) -> tf.Tensor:
    # Cleaning runs again afterwards, so what the patterns cannot notice may wait until then.
    readers, written = zip(*pairs, strict=True)
    texts = clean_texts(texts, before, readers if "".join(written).isascii() else None)
    return strings.replaced(texts, *pairs)


def with_changed_pieces(texts: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """`" ".join(filter(None, map(change, text.split())))`, where `change` takes all at once."""
    spaces = unicode_tables.characters(unicode_tables.UNICODE, "space").replace(" ", "")
    pieces, splits = strings.split(strings.replaced(texts, (patterns.class_of(spaces), " ")), b" ")
    pieces = change(pieces)
    return strings.join(arrays.keep(arrays.Rows(pieces, splits), strings.lengths(pieces)), b" ")


def _without_stop_words(texts: tf.Tensor, words: Collection[str], case: TextRules) -> tf.Tensor:
    """Pieces and stop words are compared as `case` cleans them."""
    with tf.init_scope():
        listed = arrays.string_tensor(list(map(token_bytes.to_bytes, words)))
        listed = sorted(set(clean_texts(listed, case).numpy()))

    def dropped(pieces: tf.Tensor) -> tf.Tensor:
        compared = clean_texts(pieces, case) if case.lowercase and not case.pieces_first else pieces
        return strings.chosen(~strings.is_among(compared, listed), pieces, None)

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
    if seam.is_portable():
        return _in_full(texts, only_cleaning)
    untouched = patterns.any_in(untouched_characters(only_cleaning, readers))
    at = _traced_others(texts, pattern=untouched + "*")

    def clean(others: tf.Tensor) -> tf.Tensor:
        return arrays.put(others, at, _cleaner(only_cleaning)(arrays.take(texts, at)))

    return arrays.when(
        tf.size(at) > 0, clean, tf.strings.lower(texts) if rules.lowercase else texts
    )


def _others(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    """The numbers of the texts that are neither ASCII nor a match."""
    at = arrays.positions(arrays.may_be_beyond_ascii(texts))
    is_plain = tf.strings.regex_full_match(arrays.take(texts, at), pattern)
    return arrays.take(at, arrays.positions(~is_plain))


_traced_others = tracing.OnHost(_others).traced


def _in_full(texts: tf.Tensor, rules: TextRules) -> tf.Tensor:
    return utf8.encode(normalize.clean(utf8.decode(texts), rules))


@functools.lru_cache(maxsize=32)
def _cleaner(rules: TextRules) -> tracing.Traced[tf.Tensor]:
    return tracing.subgraph(lambda texts: _in_chunks(lambda part: _in_full(part, rules), texts))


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
        character_map="",
        mapped_substitutions=(),
    )
