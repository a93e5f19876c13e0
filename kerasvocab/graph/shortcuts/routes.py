"""Prepared texts to ids, by the quickest of the routes, which all give the same ids.

The splitter has the rules in full. `spaced` splits at separators and looks up spellings. `one_pass`
takes any script at one table lookup a character. `piece_ids` cuts a large batch at the byte level.
Each short cut names the texts that it is unsure of, and only those go on to a slower route.

Keep conditions and calls shallow: tf.data optimizes a function anew for every chain of calls that
reaches it, each time an iterator starts.
"""

import contextlib
import functools
import itertools

import tensorflow as tf

from kerasvocab.graph import seam, tracing
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.checks import require
from kerasvocab.graph.rules.splitting import Splitter
from kerasvocab.graph.shortcuts import branches, spaced
from kerasvocab.graph.shortcuts.character_table import table_for
from kerasvocab.graph.shortcuts.one_pass import Attempt, Fallback, OnePassIds
from kerasvocab.graph.shortcuts.piece_ids import PieceIds
from kerasvocab.graph.word_encoders import WordEncoder
from kerasvocab.unicode.token_bytes import all_from_bytes

MAX_BATCH_BYTES = 250_000_000  # byte offsets into the ids, four bytes each, must fit in 32 bits
SMALL_BATCH_BYTES = 12_000  # below this, the number of ops counts for more than their work
LARGE_BATCH_BYTES = 120_000
# Large batches get more, because an op on over 15,000 elements wakes a second pool of threads.
_MEDIUM_BRANCHES, _LARGE_BRANCHES = 2, 6


class Routes(tf.Module):
    def __init__(self, splitter: Splitter, words: WordEncoder) -> None:
        super().__init__()
        self._splitter, self._words = splitter, words
        self.one_pass: OnePassIds | None = None
        self._quickest: OnePassIds | spaced.SpacedIds | None = None
        suits_pieces = words.unknown is None
        if words.unknown is not None and (table := table_for(splitter)):
            ids = words.known()
            known = dict(zip(all_from_bytes(list(ids)), ids.values(), strict=True))
            self._quickest = self.one_pass = OnePassIds(table, known, words.unknown)
            suits_pieces = all(map(str.isascii, itertools.islice(known, 200)))
            if splitter.can_cut and spaced.suits(table.rules) and not self.one_pass.is_unspaced:
                self._quickest = spaced.SpacedIds(table, known, words.unknown, self._encode_in_full)
        is_cut = splitter.can_cut and suits_pieces
        self._pieces = PieceIds(splitter, words, self.one_pass) if is_cut else None
        self._medium = tracing.subgraph(self._encode_medium)
        self._usual = tracing.OnHost(self._quickest) if self._quickest else self._medium
        self._large = tracing.subgraph(self._encode_large)
        self._in_full = tracing.subgraph(self._encode_in_full)
        self._redo = tracing.subgraph(self._redone)
        self._has_run = False

    def __call__(self, texts: tf.Tensor) -> Rows:
        if seam.is_portable():  # the short cuts are made of string ops
            return self._encode_in_full(texts)
        if not (self._quickest or self._pieces):
            with _within_limit(texts):
                return self._in_full.traced(tf.identity(texts))
        return self._eagerly(texts) if tf.executing_eagerly() else self._by_size(texts)

    def _by_size(self, texts: tf.Tensor) -> Rows:
        # A branch that is not taken still costs time for each op, so the rarer work is in calls.
        size = _size_of(texts)

        def larger() -> Attempt:
            is_large = size >= LARGE_BATCH_BYTES
            return tf.cond(is_large, lambda: self._large(texts), lambda: self._medium(texts))

        small = self._quickest and functools.partial(self._quickest, texts)
        rows, fallback = tf.cond(size < SMALL_BATCH_BYTES, small, larger) if small else larger()
        is_unsure = tf.size(fallback.places) > 0
        return tf.cond(is_unsure, lambda: self._redo(texts, rows, fallback), lambda: rows)

    def _eagerly(self, texts: tf.Tensor) -> Rows:
        """All tracing is done at the first call, so that no later one stalls."""
        if self.one_pass and not self._has_run:  # vocabularies with equal rules share these two
            self.one_pass.words.traced(nothing := texts[:0])
            self._splitter.stream.traced(nothing)
        self._has_run = True
        size = int(tf.strings.length(texts).numpy().sum(dtype="int64"))
        rows, fallback = (self._large if size > MAX_BATCH_BYTES else self._usual.traced)(texts)
        return self._redo(texts, rows, fallback) if len(fallback.places) else rows

    def _encode_medium(self, texts: tf.Tensor) -> Attempt:
        route = self._pieces if self._pieces and not self._quickest else self._in_branches
        return route(texts, _MEDIUM_BRANCHES)

    def _encode_large(self, texts: tf.Tensor) -> Attempt:
        with _within_limit(texts):
            return (self._pieces or self._in_branches)(tf.identity(texts), _LARGE_BRANCHES)

    def _in_branches(self, texts: tf.Tensor, branch_count: int) -> Attempt:
        assert self._quickest is not None
        found = [(n, *self._quickest(part)) for n, part in branches.divided(texts, branch_count)]
        doubtful = tf.concat([first + fallback.texts() for first, _, fallback in found], 0)
        return branches.joined([rows for _, rows, _ in found]), Fallback.of_texts(doubtful, texts)

    def _redone(self, texts: tf.Tensor, rows: Rows, fallback: Fallback) -> Rows:
        """`rows`, with those that may be wrong made again by the next slower route."""
        route = self._encode_in_full if self.one_pass is self._quickest else self._by_one_pass
        return fallback.redone(rows, texts, route)

    def _by_one_pass(self, texts: tf.Tensor) -> Rows:
        assert self.one_pass is not None
        rows, fallback = self.one_pass(texts)
        redo = functools.partial(fallback.redone, rows, texts, self._in_full)
        return tf.cond(tf.size(fallback.places) > 0, redo, lambda: rows)

    def _encode_in_full(self, texts: tf.Tensor) -> Rows:
        return self._words(self._splitter.stream(texts))


def _within_limit(texts: tf.Tensor) -> contextlib.AbstractContextManager[None]:
    message = f"A batch may hold at most {MAX_BATCH_BYTES:,} bytes of text. Use smaller batches."
    return require(_size_of(texts) <= MAX_BATCH_BYTES, message)


def _size_of(texts: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.int64), axis=0)
