"""Prepared texts to ids, by the quickest of three routes that give the same ids.

The splitter has the rules in full. `one_pass` takes any script at one table lookup a character.
`pieces` cuts a large batch at the byte level, and leaves only the unknown pieces to those two.
Each short cut names the texts that it is unsure of, and only those take the full rules.

Keep conditions and calls shallow: tf.data optimizes a function anew for every chain of calls that
reaches it, each time an iterator starts.
"""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, pieces
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.one_pass import OnePassIds, one_pass_for
from kerasvocab.graph.splitting import Splitter
from kerasvocab.graph.word_encoders import WordEncoder

SMALL_BATCH_BYTES = 16_000  # below this, the number of ops counts for more than their work
_BRANCHES = 4  # string ops use one thread each, but branches of a graph run side by side
_MISSING = -2


class Routes(tf.Module):
    def __init__(self, splitter: Splitter, words: WordEncoder) -> None:
        super().__init__()
        self._splitter, self._words = splitter, words
        one_pass = None if words.unknown is None else one_pass_for(splitter)
        self._one_pass = (
            OnePassIds(one_pass, words.known(), words.unknown or 0) if one_pass else None
        )
        self._cuts = splitter.can_cut and (words.unknown is None or one_pass is not None)
        if self._cuts:
            whole = self._whole_pieces(words.known())
            keys = {pieces.key_of(w): id for w, id in whole.items() if len(w) <= pieces.KEY_BYTES}
            self._by_key = arrays.int_table(keys, _MISSING, np.int64)
            longer = {word: id for word, id in whole.items() if len(word) > pieces.KEY_BYTES}
            self._by_piece = arrays.string_table(longer, _MISSING)
        self._in_full = arrays.subgraph(self._encode_in_full)
        self._large = arrays.subgraph(
            self._by_pieces if self._one_pass else self._by_distinct_pieces
        )

    def __call__(self, texts: tf.Tensor, size: tf.Tensor) -> Rows:
        """`size` is about that of the texts, in bytes."""
        one_pass = self._one_pass
        if one_pass and self._cuts:
            is_small = size < SMALL_BATCH_BYTES
            rows, doubtful = tf.cond(is_small, lambda: one_pass(texts), lambda: self._large(texts))
        elif one_pass or self._cuts:
            rows, doubtful = (one_pass or self._large)(texts)
        else:
            return self._in_full(texts)

        def settle(rows: Rows) -> Rows:
            at = tf.unique(doubtful).y
            return arrays.replace_rows(rows, at, self._in_full(take(texts, at)))

        return arrays.when(tf.size(doubtful) > 0, settle, rows)

    def _encode_in_full(self, texts: tf.Tensor) -> Rows:
        return self._words(self._splitter.stream(texts))

    def _whole_pieces(self, words: dict[bytes, int]) -> dict[bytes, int]:
        """The words that the full rules would leave whole, so that a table can answer for them."""
        known, is_ascii_sure = dict(words), self._splitter.ascii_pieces_are_words
        doubtful = [word for word in known if not (is_ascii_sure and word.isascii())]
        # A piece reaches the table with its ASCII capitals lowercased already.
        cases: list[Callable[[bytes], bytes]] = [bytes]
        cases += [bytes.upper] if self._splitter.rules.lowercase and is_ascii_sure else []
        for case in cases:
            tried = doubtful if case is bytes else [word for word in doubtful if case(word) != word]
            for start in range(0, len(tried), 100_000):
                batch = tried[start : start + 100_000]
                found = self._encode_in_full(arrays.string_tensor(list(map(case, batch))))
                ids, splits = np.append(found.values, _MISSING), found.splits.numpy()
                is_whole = (np.diff(splits) == 1) & (
                    ids[splits[:-1]] == [words[word] for word in batch]
                )
                for index in np.flatnonzero(~is_whole):
                    known.pop(batch[index], None)
        return known

    def _look_up(self, texts: tf.Tensor) -> tuple[pieces.Pieces, tf.Tensor, tf.Tensor]:
        """The pieces, an id for each, and the places of those that no table has."""
        batch = self._splitter.cut(texts)
        long_ids = self._by_piece.lookup(batch.spell(batch.too_long))
        ids = arrays.put(self._by_key.lookup(batch.keys), batch.too_long, long_ids)
        return batch, ids, arrays.positions(tf.equal(ids, _MISSING))

    def _by_pieces(self, texts: tf.Tensor) -> tuple[Rows, tf.Tensor]:
        """For whole words. A missing piece of ASCII is unknown, and others take one pass."""
        assert self._one_pass is not None
        parts, doubtful = [], []
        for first, branch in _branches(texts):
            batch, ids, missing = self._look_up(branch)
            at = take(missing, arrays.positions(batch.may_be_beyond_ascii(missing)))
            found, unsure = self._one_pass(batch.spell(at))
            ids = tf.where(tf.equal(ids, _MISSING), self._words.unknown, ids)
            parts.append(arrays.splice(Rows(ids, batch.splits), at, found))
            doubtful.append(first + arrays.search(batch.splits[1:], take(at, unsure) + 1))
        return _joined(parts), tf.concat(doubtful, 0)

    def _by_distinct_pieces(self, texts: tf.Tensor) -> tuple[Rows, tf.Tensor]:
        """For subwords and hashed words. Each distinct missing piece takes the full rules once."""
        parts, places, spelled, count = [], [], [], 0
        for _, branch in _branches(texts):
            batch, ids, missing = self._look_up(branch)
            parts.append(Rows(ids, batch.splits))
            places.append(count + missing)
            spelled.append(batch.spell(missing))
            count += tf.size(ids)
        distinct, indexes = tf.unique(tf.concat(spelled, 0))
        settled = arrays.take_rows(self._words(self._splitter.stream_of_pieces(distinct)), indexes)
        rows = arrays.splice(_joined(parts), tf.concat(places, 0), settled)
        return rows, self._splitter.uncuttable(texts)


def _branches(texts: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Runs of texts with about as many bytes each, and the number of each run's first text."""
    offsets = arrays.splits_of(tf.strings.length(texts) + 1)
    shares = tf.cast(offsets[-1], tf.int64) * np.arange(_BRANCHES + 1) // _BRANCHES
    cuts = tf.unstack(arrays.search(offsets, tf.cast(shares, tf.int32)), _BRANCHES + 1)
    return [(start, texts[start:end]) for start, end in itertools.pairwise(cuts)]


def _joined(parts: list[Rows]) -> Rows:
    lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
    return Rows(arrays.joined_ids([part.values for part in parts]), arrays.splits_of(lengths))
