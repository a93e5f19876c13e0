"""Tokens that are found in the text before it is split, such as an opted-in "[MASK]"."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, strings, tables
from kerasvocab.graph.arrays import Rows, put, take
from kerasvocab.spec.lexicon import Verbatim
from kerasvocab.unicode import patterns, unicode_tables


class VerbatimTokens(tf.Module):
    """Of matches that overlap, the leftmost wins, and of those the longest."""

    def __init__(self, spellings: Sequence[bytes], tokens: Sequence[Verbatim]) -> None:
        super().__init__()
        # Two tokens may be cleaned to one spelling. The first is then found.
        spelled = list(dict(reversed(list(zip(spellings, tokens, strict=True)))).items())
        if not all(text for text, _ in spelled):
            raise VocabError("An added token is empty once the text rules have cleaned it.")
        spelled.sort(key=lambda pair: len(pair[0]))  # the highest number is the longest match
        self._numbers = tables.string_table({text: n for n, (text, _) in enumerate(spelled)}, -1)
        self._lengths = np.array([len(text) for text, _ in spelled], np.int32)
        self._ids, self._strips_left, self._strips_right = np.array(
            [t for _, t in spelled], np.int32
        ).T
        self._is_first_byte = np.isin(np.arange(256), [text[0] for text, _ in spelled]).astype(
            np.int32
        )

    def __call__(self, texts: tf.Tensor, encode: Callable[[tf.Tensor], Rows]) -> Rows:
        """Encode the stretches between the tokens, and put the tokens' ids between them."""
        joined, text_splits = strings.joined(texts), arrays.splits_of(strings.lengths(texts))
        starts, rows, numbers = self._find(joined, text_splits)
        first_stretches = arrays.search(rows, tf.range(tf.size(text_splits))) + tf.range(
            tf.size(text_splits)
        )
        before = rows + tf.range(tf.size(rows))  # the stretch before each token
        zeros = tf.zeros(first_stretches[-1:], tf.int32)
        begins = put(zeros, first_stretches[:-1], text_splits[:-1])
        begins = put(begins, before + 1, starts + take(self._lengths, numbers))
        ends = put(put(zeros, first_stretches[1:] - 1, text_splits[1:]), before, starts)
        stretches = strings.substrings(joined, begins, ends - begins)

        space = patterns.class_of(unicode_tables.characters(unicode_tables.TOKENIZERS, "space"))
        for strips, side, pattern in [
            (self._strips_left, before, space + r"+\Z"),
            (self._strips_right, before + 1, rf"\A{space}+"),
        ]:
            at = take(side, arrays.positions(take(strips, numbers)))
            if strips.any():
                stretches = put(stretches, at, strings.replaced(take(stretches, at), (pattern, "")))

        # Each stretch and each token is one slot, to be replaced by its ids or left as it is.
        slots = (
            put(
                tf.zeros([tf.size(zeros) + tf.size(rows)], tf.int32),
                before + tf.range(tf.size(rows)) + 1,
                take(self._ids, numbers) + 1,
            )
            - 1
        )
        slot_splits = 2 * first_stretches - tf.range(tf.size(text_splits))
        return arrays.splice(
            Rows(slots, slot_splits), arrays.positions(slots < 0), encode(stretches)
        )

    def _find(
        self, joined: tf.Tensor, text_splits: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        data = strings.bytes_of(joined)
        starts = arrays.positions(take(self._is_first_byte, data))
        rows = arrays.search(text_splits, starts + 1) - 1
        room = take(text_splits, rows + 1) - starts
        numbers = -tf.ones_like(starts)
        for length in np.unique(self._lengths):
            tried = strings.substrings(joined, starts, tf.minimum(room, int(length)))
            numbers = tf.maximum(numbers, self._numbers.lookup(tried))
        found = arrays.positions(numbers >= 0)
        begins = take(starts, found)
        ends = begins + take(self._lengths, take(numbers, found))
        overlap = tf.reduce_any(ends[:-1] > begins[1:])
        found = arrays.when(overlap, lambda at: take(at, arrays.leftmost(begins, ends)), found)
        return take(starts, found), take(rows, found), take(numbers, found)
