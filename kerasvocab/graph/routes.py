"""Prepared texts to ids, by the quickest of three routes that give the same ids.

The splitter has the rules in full. `one_pass` takes any script at one table lookup a character.
`pieces` cuts a large batch at the byte level, and leaves only the unknown pieces to those two.
Each short cut names the texts that it is unsure of, and only those take the full rules.

Keep conditions and calls shallow: tf.data optimizes a function anew for every chain of calls that
reaches it, each time an iterator starts.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, pieces
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.checks import require
from kerasvocab.graph.one_pass import OnePassIds, one_pass_for
from kerasvocab.graph.splitting import Splitter
from kerasvocab.graph.word_encoders import WordEncoder
from kerasvocab.rules import TextRules
from kerasvocab.unicode import unicode_tables

MAX_BATCH_BYTES = 250_000_000  # byte offsets into the ids, four bytes each, must fit in 32 bits
_FEW_BYTES = 1000  # so few that picking out the doubtful texts would cost more than it saves
SMALL_BATCH_BYTES = 12_000  # below this, the number of ops counts for more than their work
# String ops use one thread each, but branches of a graph run side by side. Large batches get more
# of them, because an op on over 15,000 elements wakes a second pool of threads.
LARGE_BATCH_BYTES = 120_000
_BRANCHES = (2, 6)
_MISSING = -2
Branch: TypeAlias = tuple[tf.Tensor, tf.Tensor]  # the number of its first text, and the texts


class Routes(tf.Module):
    def __init__(self, splitter: Splitter, words: WordEncoder) -> None:
        super().__init__()
        self._splitter, self._words = splitter, words
        one_pass = None if words.unknown is None else one_pass_for(splitter)
        self._one_pass = (
            OnePassIds(one_pass, words.known(), words.unknown or 0) if one_pass else None
        )
        # Chinese has no spaces, so no piece of it would be a word.
        suits_pieces = not self._one_pass.is_unspaced if self._one_pass else words.unknown is None
        self._cuts = splitter.can_cut and suits_pieces
        if self._cuts:
            whole = self._whole_pieces(words.known())
            self._is_ascii = bool(self._one_pass and self._one_pass.is_ascii)
            missing = (words.unknown or 0) if self._is_ascii else _MISSING
            keys = {pieces.key_of(w): id for w, id in whole.items() if len(w) <= pieces.KEY_BYTES}
            self._by_key = arrays.int_table(keys, missing, np.int64)
            longer = {word: id for word, id in whole.items() if len(word) > pieces.KEY_BYTES}
            self._by_piece = arrays.string_table(longer, missing)
        self._in_full = arrays.subgraph(self._encode_in_full)
        self._pieces_in_full = arrays.subgraph(lambda p: words(splitter.stream_of_pieces(p)))
        self._medium, self._large = (
            arrays.subgraph(functools.partial(self._encode_in_branches, count=count))
            for count in _BRANCHES
        )
        self._by_size = arrays.subgraph(self._encode_by_size)

    def __call__(self, texts: tf.Tensor) -> Rows:
        if self._one_pass is None:
            return self._encode_by_size(texts)
        # A branch that is not taken still costs time for each op, so all else is in one call.
        is_small = _size_of(texts) < SMALL_BATCH_BYTES
        rows, doubts = self._one_pass(texts[: tf.where(is_small, tf.int32.max, 0)])
        is_done = is_small & tf.equal(tf.size(doubts.places), 0)
        return tf.cond(is_done, lambda: rows, lambda: self._by_size(texts))

    def _encode_by_size(self, texts: tf.Tensor) -> Rows:
        if not (self._cuts or self._one_pass):
            with _within_limit(texts):
                return self._in_full(tf.identity(texts))
        limits = np.array([_FEW_BYTES if self._one_pass else 0, LARGE_BATCH_BYTES], np.int64)
        routes = [functools.partial(r, texts) for r in (self._in_full, self._medium, self._large)]
        return tf.switch_case(tf.reduce_sum(tf.cast(_size_of(texts) >= limits, tf.int32)), routes)

    def _encode_in_branches(self, texts: tf.Tensor, count: int) -> Rows:
        with _within_limit(texts):
            branches = _branches(tf.identity(texts), count)
        rows, doubtful = (self._by_pieces if self._cuts else self._by_one_pass)(branches)
        if not self._one_pass:
            doubtful = self._splitter.uncuttable(texts)

        def settle(rows: Rows) -> Rows:
            at = tf.unique(doubtful).y
            return arrays.replace_rows(rows, at, self._in_full(take(texts, at)))

        return arrays.when(tf.size(doubtful) > 0, settle, rows)

    def _encode_in_full(self, texts: tf.Tensor) -> Rows:
        return self._words(self._splitter.stream(texts))

    def _whole_pieces(self, words: dict[bytes, int]) -> dict[bytes, int]:
        """The spellings that the full rules turn into one word, so that a table can answer."""
        splitter, is_ascii_sure = self._splitter, self._splitter.ascii_pieces_are_words
        known = {**(_other_spellings(words, splitter.rules) if self._one_pass else {}), **words}
        doubtful = [word for word in known if not (is_ascii_sure and word.isascii())]
        # A piece reaches the table with its ASCII capitals lowercased already.
        cases: list[Callable[[bytes], bytes]] = [bytes]
        cases += [bytes.upper] if splitter.rules.lowercase and is_ascii_sure else []
        unfit: set[bytes] = set()
        for case in cases:
            tried = doubtful if case is bytes else [word for word in doubtful if case(word) != word]
            for start in range(0, len(tried), 100_000):
                batch = tried[start : start + 100_000]
                found = self._encode_in_full(arrays.string_tensor(list(map(case, batch))))
                ids, splits = np.append(found.values, _MISSING), found.splits.numpy()
                is_same = ids[splits[:-1]] == [known[word] for word in batch]
                unfit.update(itertools.compress(batch, (np.diff(splits) != 1) | ~is_same))
        return {word: id for word, id in known.items() if word not in unfit}

    def _by_one_pass(self, branches: list[Branch]) -> tuple[Rows, tf.Tensor]:
        """The ids, and the numbers of the texts for which they may be wrong."""
        assert self._one_pass is not None
        found = [(first, *self._one_pass(texts)) for first, texts in branches]
        doubtful = tf.concat([first + doubts.texts() for first, _, doubts in found], 0)
        return _joined([rows for _, rows, _ in found]), doubtful

    def _by_pieces(self, branches: list[Branch]) -> tuple[Rows, tf.Tensor | None]:
        """Tables answer for most pieces. The rest take one pass, or else the full rules."""
        parts, places, unsettled = zip(*(self._look_up(t) for _, t in branches), strict=True)
        firsts = itertools.accumulate((tf.size(part.values) for part in parts), initial=0)
        at = tf.concat([place + first for place, first in zip(places, firsts, strict=False)], 0)
        rows, spelled = _joined(parts), tf.concat(unsettled, 0)
        if self._one_pass is None:
            distinct, indexes = tf.unique(spelled)
            found = arrays.take_rows(self._pieces_in_full(distinct), indexes)
            return arrays.splice(rows, at, found), None
        found, doubts = self._one_pass(spelled)
        doubtful = arrays.search(rows.splits[1:], take(at, doubts.texts()) + 1)
        return arrays.splice(rows, at, found), doubtful

    def _look_up(self, texts: tf.Tensor) -> tuple[Rows, tf.Tensor, tf.Tensor]:
        """An id for each piece, and the places and spellings of those whose id is not settled."""
        batch = self._splitter.cut(texts)
        long_ids = self._by_piece.lookup(batch.spell(batch.too_long))
        ids = arrays.put(self._by_key.lookup(batch.keys), batch.too_long, long_ids)
        if self._is_ascii:  # other characters are so rare that all pieces near one are set aside
            at = batch.near_other_characters()
            return Rows(ids, batch.splits), at, batch.spell(at)
        at = arrays.positions(is_missing := tf.equal(ids, _MISSING))
        spelled = batch.spell(at)
        if self._one_pass:  # a missing piece that is plainly one word is an unknown word
            ids = tf.where(is_missing, self._words.unknown, ids)
            odd = arrays.positions(~self._one_pass.is_plain_word(spelled))
            at, spelled = take(at, odd), take(spelled, odd)
        return Rows(ids, batch.splits), at, spelled


def _within_limit(texts: tf.Tensor) -> contextlib.AbstractContextManager[None]:
    message = f"A batch may hold at most {MAX_BATCH_BYTES:,} bytes of text. Use smaller batches."
    return require(_size_of(texts) <= MAX_BATCH_BYTES, message)


def _size_of(texts: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.int64), axis=0)


def _other_spellings(words: dict[bytes, int], rules: TextRules) -> dict[bytes, int]:
    """Guesses: each word with a capital beyond ASCII, and signs such as "№" that spell one."""
    spellings = {}
    for word, id in words.items() if rules.lowercase is True else ():
        # A sigma by itself is final or not by what stands before the piece.
        if not word[:1].isascii() and len(text := word.decode("utf-8", "replace")) > 1:
            is_safe = text[0].isalpha() and (text[0] not in "σς" or text[1].islower())
            spellings.update({(text[0].upper() + text[1:]).encode(): id} if is_safe else {})
    for sign, *parts in unicode_tables.load(rules.tables)["compatible"] if rules.normalize else ():
        if max(parts) < 0x80 and bytes(parts).isalpha() and (word := bytes(parts).lower()) in words:
            spellings[chr(sign).encode()] = words[word]
    return spellings


def _branches(texts: tf.Tensor, count: int) -> list[Branch]:
    """Runs of texts with about as many bytes each."""
    offsets = arrays.splits_of(tf.strings.length(texts) + 1)
    shares = tf.cast(offsets[-1], tf.int64) * np.arange(count + 1) // count
    cuts = tf.unstack(arrays.search(offsets, tf.cast(shares, tf.int32)), count + 1)
    return [(start, texts[start:end]) for start, end in itertools.pairwise(cuts)]


def _joined(parts: Sequence[Rows]) -> Rows:
    lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
    return Rows(arrays.joined_ids([part.values for part in parts]), arrays.splits_of(lengths))
