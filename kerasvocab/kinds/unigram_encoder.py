"""Unigram: of all ways to cut a word into pieces, the one whose scores have the highest sum."""

import re
import string

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, floats, seam, strings
from kerasvocab.graph.arrays import Rows, previous, take
from kerasvocab.graph.word_encoders import SubwordEncoder
from kerasvocab.kinds import viterbi
from kerasvocab.kinds.trie import Trie
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes

SPACE = "▁"
_UNKNOWN_PENALTY = 10
_KNOWN_WORDS = 80_000  # files list the commonest first, and more would delay the first text
_ROUNDS = 8  # of cutting close words again, before their texts are gone through whole


class UnigramEncoder(SubwordEncoder):
    """As `tokenizers`, which adds scores in float64, from the start of each word."""

    dtype: type = np.float64

    def __init__(self, lexicon: Lexicon) -> None:
        assert lexicon.unk_id is not None
        scores, self._unk_id = lexicon.scores, lexicon.unk_id
        # Cleaning can make a special token's spelling, which `tokenizers` then takes as a piece.
        ids = [*lexicon.ids.values(), *(token.id for token in lexicon.verbatim)]
        pieces = {
            token.replace(SPACE, " "): id
            for id in ids
            if id < len(scores)
            and scores[id] is not None
            and " " not in (token := lexicon.token(id))
        }
        pieces.pop("", None)
        costs: np.ndarray = -np.array(scores, np.float64).astype(self.dtype)
        unknown_cost = np.nanmax(costs, initial=0) + self.dtype(_UNKNOWN_PENALTY)
        # An unknown character has the id after the last here, as the unknown token can be a piece.
        self._unknown = len(costs)
        self._costs = np.append(np.nan_to_num(costs), unknown_cost)
        self._longest = max(map(len, pieces), default=1)
        self._trie = Trie(pieces, len(self._costs), self._unknown)
        # The short cut looks up "▁film" and "," for "film," if no piece could join the two.
        joined = set(re.findall(r"(?<=[a-zA-Z])[^a-zA-Z\n]", "\n".join(pieces)))
        signs = [sign for sign in string.punctuation if sign in pieces and sign not in joined]
        words = [piece for piece in pieces if piece[0] == " "][:_KNOWN_WORDS] + signs
        super().__init__({token_bytes.to_bytes(word): pieces[word] for word in words}, [])
        self.lone_endings = "".join(signs).encode()

    def each_word(self, words: tf.Tensor) -> Rows:
        return self._fused(self._paths(words).ids)

    def _paths(
        self, words: tf.Tensor, initial: tf.Tensor | None = None, **options: bool
    ) -> viterbi.Paths:
        lattices, arithmetic = self._trie.lattices(words), floats.arithmetic_for(self._costs.dtype)
        costs = tuple(take(part, lattices.ids) for part in arithmetic.parts(self._costs))
        if initial is None:
            first = tuple(tf.zeros_like(lattices.splits[1:], part.dtype) for part in costs)
        else:
            first = (tf.pad(initial, [[1, 0]]),)
        ids, margins = viterbi.best_paths(lattices, costs, first, arithmetic=arithmetic, **options)
        rows = Rows(ids.values, ids.splits[1:])
        return viterbi.Paths(rows, None if margins is None else margins[1:])

    def _fused(self, ids: Rows) -> Rows:
        """Unknown characters in a row are one token."""
        values = tf.where(ids.values == self._unknown, self._unk_id, ids.values)
        is_unknown = tf.pad(values, [[0, 1]], constant_values=-1) == self._unk_id
        size = tf.size(is_unknown)
        opens_row = tf.math.unsorted_segment_sum(tf.ones_like(ids.splits), ids.splits, size) > 0
        is_kept = opens_row | ~(is_unknown & previous(is_unknown))
        return arrays.keep(Rows(values, ids.splits), is_kept[:-1])


class SentencePieceEncoder(UnigramEncoder):
    """As `sentencepiece`, which adds scores in float32, from the start of each text.

    The rounding of that sum decides between close paths. Going through a whole text is slow, so
    each distinct word is cut alone, and only those with a close second are cut again in place.
    """

    dtype = np.float32
    looks_back = True

    def __call__(self, words: Rows) -> Rows:
        if seam.is_portable():
            return self._fused(self._whole_texts(words))
        distinct, indexes = strings.distinct(words.values)
        alone, margins = self._paths(distinct, with_margins=True)
        ids, texts = arrays.take_rows(alone, indexes), arrays.row_numbers(words.splits)
        before, after = self._running_costs(ids, words.splits, texts)
        is_long = after > viterbi.RESET_COST * 0.99 - self._longest * self._costs[-1]
        # Two paths, in two runs, each err by at most 2^-24 of the sum for each token.
        error = tf.cast(strings.lengths(words.values), tf.float32) * after * 2**-21
        close = arrays.positions((take(margins, indexes) <= error) & ~is_long)

        def again(ids: Rows, before: tf.Tensor, _: tf.Tensor) -> tuple[object, ...]:
            ids = arrays.replace_rows(
                ids, close, self._paths(take(words.values, close), before).ids
            )
            return ids, take(self._running_costs(ids, words.splits, texts)[0], close), before

        # Another cut can change the sum before later words in its last bit.
        before, vector = take(before, close), tf.TensorShape([None])
        ids, before, used = tf.while_loop(
            lambda _, before, used: tf.reduce_any(before != used),
            again,
            (ids, before, tf.zeros_like(before)),
            shape_invariants=(Rows(vector, vector), vector, vector),
            maximum_iterations=_ROUNDS,
        )
        unsettled = [arrays.positions(is_long), take(close, arrays.positions(before != used))]
        at = tf.unique(take(texts, tf.concat(unsettled, 0))).y

        def redone(rows: Rows) -> Rows:
            return arrays.replace_rows(rows, at, self._whole_texts(arrays.take_rows(words, at)))

        rows = Rows(ids.values, take(ids.splits, words.splits))
        return self._fused(arrays.when(tf.size(at) > 0, redone, rows))

    def _whole_texts(self, words: Rows) -> Rows:
        return self._paths(strings.join(words, b""), resets=True).ids

    def _running_costs(
        self, ids: Rows, splits: tf.Tensor, texts: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The sum before and after each word. Adding a huge number and its negative resets it."""
        firsts = take(ids.splits, splits)
        shifts = tf.range(tf.size(firsts)) * 2
        places = tf.range(firsts[-1]) + arrays.row_numbers(firsts) * 2 + 2
        terms = arrays.scattered(
            firsts[-1] + shifts[-1] + 2,
            tf.constant(-(2.0**100)),
            tf.concat([firsts + shifts, places], 0),
            tf.concat([tf.fill(tf.shape(firsts), 2.0**100), take(self._costs, ids.values)], 0),
        )
        sums, offsets = tf.cumsum(terms), texts * 2 + 1
        return take(sums, ids.splits[:-1] + offsets), take(sums, ids.splits[1:] + offsets)
