"""The short cut for any script: each character is looked up in the character table."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays, tables, tracing
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.shortcuts.character_table import (
    APOSTROPHE,
    CONFLICTS,
    FLAG_MASK,
    LETTER,
    POINT_MASK,
    ROLE,
    SEPARATOR,
    SINGLE,
    SIZE,
    TRAITS,
    CharacterTable,
)


class Fallback(NamedTuple):
    """The places at which a short cut may be wrong, whose texts go on to a slower route."""

    places: tf.Tensor  # of the code points or pieces, in a column
    splits: tf.Tensor  # which of those belong to which text

    @classmethod
    def of_texts(cls, numbers: tf.Tensor, texts: tf.Tensor) -> "Fallback":
        """For the texts with these numbers."""
        return cls(tf.cast(numbers, tf.int64)[:, None], tf.range(tf.size(texts) + 1))

    def redone(self, rows: Rows, texts: tf.Tensor, route: Callable[[tf.Tensor], Rows]) -> Rows:
        """`rows`, with those of these texts made again by `route`."""
        at = tf.unique(self.texts()).y
        return arrays.replace_rows(rows, at, route(take(texts, at)))

    def texts(self) -> tf.Tensor:
        """The numbers of the texts whose words may be wrong, with repeats."""
        return arrays.search(self.splits[1:], tf.cast(self.places, tf.int32) + 1)


Attempt: TypeAlias = tuple[Rows, Fallback]


class Words(NamedTuple):
    """A batch's words, as places in its cleaned code points."""

    points: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor
    splits: tf.Tensor  # which words belong to which text
    fallback: Fallback

    def spell(self, at: tf.Tensor | None = None) -> tf.Tensor:
        """All words or some, in UTF-32, for which no code point has to be encoded."""
        starts, lengths = (
            part if at is None else take(part, at) for part in (self.starts, self.lengths)
        )
        return arrays.slices_of(self.points, starts, lengths)


@functools.lru_cache(maxsize=32)
def words_by(table: CharacterTable) -> tracing.OnHost[Words]:
    """It uses no table of a vocabulary's, so its calls can be inlined and run side by side."""
    return tracing.OnHost(lambda texts: _words(texts, table))


def _edges(table: CharacterTable) -> list[np.ndarray]:
    """By the roles of four neighbours: whether a word ends in their middle, and if one starts."""
    roles = np.indices([4] * 4).reshape(4, -1)
    middle, is_letter = roles[1:3], roles == LETTER
    in_run = is_letter[1:3] | (middle == APOSTROPHE) & is_letter[:2] & is_letter[2:]
    is_kept = in_run | (middle >= (APOSTROPHE if table.keeps_apostrophes else SINGLE))
    return list(is_kept & ~in_run.all(axis=0))


def _words(texts: tf.Tensor, table: CharacterTable) -> Words:
    ended, end = tf.strings.join([texts, table.terminator]), ord(table.terminator)
    splits, raw = tf.raw_ops.UnicodeDecode(input=ended, input_encoding="UTF-8", Tsplits=tf.int32)
    entries = take(table.entries, tf.minimum(raw, SIZE - 1))
    ending = table.entries[end] & ((1 << ROLE) - 1)  # as a separator, also where it is a token
    if table.roles[end] != SEPARATOR:
        entries = arrays.put(entries, splits[1:] - 1, tf.fill(tf.shape(texts), ending))
    padded = tf.pad(entries, [[2, 1]], constant_values=ending)
    traits = bitwise.right_shift(padded[1:-2], TRAITS - CONFLICTS)
    clashes = bitwise.bitwise_and(bitwise.bitwise_and(traits, entries), FLAG_MASK << CONFLICTS)

    roles = bitwise.right_shift(padded, ROLE)
    pairs = roles[:-1] * 4 + roles[1:]
    fours = pairs[:-2] * 16 + pairs[2:]
    ends, starts = (arrays.positions(take(is_edge, fours)) for is_edge in _edges(table))
    points, fallback = bitwise.bitwise_and(entries, POINT_MASK), Fallback(tf.where(clashes), splits)
    return Words(points, starts, ends - starts, arrays.search(starts, splits), fallback)


class OnePassIds(tf.Module):
    """From texts to ids, for a vocabulary in which each word is one token."""

    def __init__(self, table: CharacterTable, spelled: dict[str, int], unknown: int) -> None:
        super().__init__()
        self.words = words_by(table)
        commonest = [ord(word[0]) for word in itertools.islice(spelled, 1000) if word] or [0]
        self.is_unspaced = np.mean(table.roles[np.minimum(commonest, SIZE - 1)] == SINGLE) > 0.3
        self._by_spelling = tables.string_table(
            {word.encode("utf-32-le", "surrogatepass"): id for word, id in spelled.items()}, unknown
        )
        if self.is_unspaced:  # where most words are one character, few strings have to be made
            single = {ord(word): id for word, id in spelled.items() if len(word) == 1}
            self._by_point = tables.int_table(single, unknown, np.int32)

    def __call__(self, texts: tf.Tensor) -> Attempt:
        words = self.words(texts)
        return Rows(self.ids_of(words), words.splits), words.fallback

    def ids_of(self, words: Words) -> tf.Tensor:
        if not self.is_unspaced:
            return self._by_spelling.lookup(words.spell())
        longer = arrays.positions(words.lengths > 1)
        ids = self._by_point.lookup(take(words.points, words.starts))
        return arrays.put(ids, longer, self._by_spelling.lookup(words.spell(longer)))
