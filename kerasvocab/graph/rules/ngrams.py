"""N-grams on ids: a run of words is found word by word, so no string is joined."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tables
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.word_encoders import DROP
from kerasvocab.spec.lexicon import UNK, Lexicon


def _readings(token: str, length: int, words_hold_spaces: bool) -> Iterator[Sequence[str]]:
    """The runs of `length` words that spell this token."""
    if not words_hold_spaces:
        yield from [words] if len(words := token.split(" ")) == length else []
        return
    spaces = [place for place, character in enumerate(token) if character == " "]
    for cuts in itertools.islice(itertools.combinations(spaces, length - 1), 10_000):
        words = [
            token[start + 1 : end] for start, end in itertools.pairwise((-1, *cuts, len(token)))
        ]
        yield from [words] if all(words) else []


class Ngrams(tf.Module):
    """`words` is the lexicon of the single words, whose rows of ids this turns into tokens' ids."""

    def __init__(self, lexicon: Lexicon, words_hold_spaces: bool) -> None:
        super().__init__()
        self._lengths = lengths = lexicon.rules.lengths
        unknown = DROP if lexicon.unk_id is None else lexicon.unk_id
        numbers: dict[str, int] = {}  # 0 is any other word, and any run that no token begins with
        steps: dict[int, int] = {}  # from a run's number and the next word's to the longer run's
        ids: dict[int, dict[int, int]] = {1: {}, 2: {}}
        for (token, id), length in itertools.product(lexicon.ids.items(), set(lengths)):
            for words in _readings(token, length, words_hold_spaces):
                run, *rest = (numbers.setdefault(word, len(numbers) + 1) for word in words)
                for depth, word in enumerate(rest):
                    run = steps.setdefault(_key(run, word, depth), len(steps) + 1)
                ids[min(length, 2)][run] = id
        self._steps = tables.int_table(steps, 0, np.int64)
        self._word_ids, self._run_ids = (
            np.array([ids[kind].get(number, unknown) for number in range(size + 1)], np.int32)
            for kind, size in [(1, len(numbers)), (2, len(steps))]
        )
        self.drops = unknown == DROP
        made = dataclasses.replace(
            lexicon,
            rules=dataclasses.replace(lexicon.rules, ngrams=None),
            tokens=(UNK, *numbers),
            pad_id=0,
            unk_id=0,
            start_id=None,
            end_id=None,
            reserved_ids=(0,),
            aliases=(),
            retired=(),
        )
        self.words = lambda: made  # a function, because tf.Module would walk its tuples

    def __call__(self, words: Rows) -> Rows:
        """Each row's n-grams, length by length, as in TextVectorization."""
        values, splits = words
        ids, run = {1: take(self._word_ids, values)}, values
        for depth in range(max(self._lengths) - 1):
            coming = tf.cast(tf.pad(values, [[0, depth + 1]])[depth + 1 :], tf.int64)
            run = self._steps.lookup(_key(tf.cast(run, tf.int64), coming, depth))
            ids[depth + 2] = take(self._run_ids, run)
        # A row's runs of each length are one slice, which leaves out those that cross its end.
        starts = splits[:-1, None] + tf.range(len(self._lengths)) * tf.size(values)
        counts = tf.maximum(arrays.lengths_of(splits)[:, None] + 1 - tf.constant(self._lengths), 0)
        parts = [ids[length] for length in self._lengths]
        starts, limits = tf.reshape(starts, [-1]), tf.reshape(starts + counts, [-1])
        joined = arrays.joined_slices(parts, starts, limits)
        rows = Rows(joined, arrays.splits_of(tf.reduce_sum(counts, 1)))
        return arrays.keep(rows, joined >= 0) if self.drops else rows


def _key(run: tf.Tensor | int, word: tf.Tensor | int, depth: int) -> tf.Tensor:
    return run * (1 << 32) + word * 16 + depth
