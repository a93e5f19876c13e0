"""The seam between splitting and a token model: rows of words in, rows of ids out."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings
from kerasvocab.graph.arrays import Rows, take

DROP = -1  # the id of a word that leaves no token
MISSING = -2  # in the table of a short cut


class WordEncoder(tf.Module):
    """From rows of words to rows of ids.

    Args:
        known: The words that may be one token, with its id. The short cuts look these up.
        unknown: The one id of every other word, or None if it takes more to find their ids.
        drops: Whether an id can be DROP.
    """

    # How many of a text's last ids can change if the text goes on. None: any number.
    reach: int | None = 1
    lone_endings = b""  # ASCII signs that are a token of their own at a word's end, after a letter
    looks_back = False  # whether a word's ids depend on all the words before it
    byte_lengths: np.ndarray | None = None  # of each id's part of its word, if there can be several

    def __init__(self, known: dict[bytes, int], unknown: int | None, *, drops: bool) -> None:
        super().__init__()
        self.known = lambda: known  # a function, because tf.Module would walk a dict
        self.unknown, self.drops = unknown, drops

    def __call__(self, words: Rows) -> Rows:
        raise NotImplementedError


class SubwordEncoder(WordEncoder):
    """Cuts each distinct word of a batch once."""

    reach: int | None = None

    def __init__(self, known: dict[bytes, int], byte_lengths: list[int]) -> None:
        super().__init__(known, None, drops=False)
        self.byte_lengths = np.array(byte_lengths, np.int32)

    def each_word(self, words: tf.Tensor) -> Rows:
        """One row of ids for each word."""
        raise NotImplementedError

    def __call__(self, words: Rows) -> Rows:
        distinct, indexes = strings.distinct(words.values)
        ids = arrays.take_rows(self.each_word(distinct), indexes)
        return Rows(ids.values, take(ids.splits, words.splits))


def single_ids(texts: list[bytes], encode: Callable[[tf.Tensor], Rows]) -> dict[bytes, int]:
    """The ids of those texts that are one token. Runs eagerly."""
    single: dict[bytes, int] = {}
    for start in range(0, len(texts), 100_000):
        batch = texts[start : start + 100_000]
        ids, splits = map(np.asarray, encode(arrays.string_tensor(batch)))
        pairs = zip(batch, np.append(ids, 0)[splits[:-1]].tolist(), strict=True)
        single.update(itertools.compress(pairs, np.diff(splits) == 1))
    return single
