"""Texts to ids, for every kind of vocabulary.

A splitter makes a stream of words, and the vocabulary's `WordEncoder` turns those into ids. Two
short cuts give the same ids: `pieces` cuts a batch at the byte level and leaves only the unusual
pieces to the full rules, and `plain` serves small batches.

Keep conditions and calls shallow: tf.data optimizes a function anew for every chain of calls that
reaches it, each time an iterator starts.
"""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, cleaning, pieces
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.plain import plain_splitter
from kerasvocab.graph.splitting import Splitter, splitter_for
from kerasvocab.graph.verbatim import VerbatimTokens
from kerasvocab.spec.lexicon import Lexicon, Verbatim
from kerasvocab.unicode import token_bytes

MAX_BATCH_BYTES = 250_000_000  # byte offsets into the ids, four bytes each, must fit in 32 bits
SMALL_BATCH_BYTES = 16_000  # below this, the number of ops counts for more than their work
_BRANCHES = 6  # string ops use one thread each, but branches of a graph run side by side
DROP, _UNSETTLED = -1, -2


class WordEncoder(tf.Module):
    """From rows of words to rows of ids.

    Args:
        known: The words that may be one token, with its id. The short cuts look these up.
        unknown: The id of every other word, or None if those are cut into several tokens.
        drops: Whether an id can be DROP.
    """

    def __init__(self, known: dict[bytes, int], unknown: int | None, *, drops: bool) -> None:
        super().__init__()
        self.known = lambda: known  # a function, because tf.Module would walk a dict
        self.unknown, self.drops = unknown, drops

    def __call__(self, words: Rows) -> Rows:
        raise NotImplementedError


class SubwordEncoder(WordEncoder):
    """Cuts each distinct word of a batch once."""

    def __init__(self, known: dict[bytes, int]) -> None:
        super().__init__(known, None, drops=False)

    def each_word(self, words: tf.Tensor) -> Rows:
        """One row of ids for each word."""
        raise NotImplementedError

    def __call__(self, words: Rows) -> Rows:
        distinct, indexes = tf.unique(words.values)
        ids = arrays.take_rows(self.each_word(distinct), indexes)
        return Rows(ids.values, take(ids.splits, words.splits))


def _finder(
    lexicon: Lexicon, tokens: tuple[Verbatim, ...], cleaner: Splitter | None
) -> VerbatimTokens | None:
    if not tokens:
        return None
    spellings = [token_bytes.to_bytes(lexicon.token(token.id)) for token in tokens]
    if cleaner:
        spellings = list(cleaner.fully_cleaned(arrays.string_tensor(spellings)).numpy())
    return VerbatimTokens(spellings, tokens)


class Encoder(tf.Module):
    """Holds a vocabulary's tables. Calling it gives a ragged int32 tensor, one row a text."""

    def __init__(self, lexicon: Lexicon, word_encoder: Callable[[Lexicon], WordEncoder]) -> None:
        super().__init__()
        rules = lexicon.rules
        self._cleaner = splitter_for(rules)
        if lexicon.cleaned_verbatim:  # which are looked for between cleaning and splitting
            rules = cleaning.without_cleaning(rules)
        self._splitter = splitter = splitter_for(rules)
        with tf.init_scope(), tf.device(arrays.HOST):
            self._verbatim = _finder(lexicon, lexicon.verbatim, None)
            self._cleaned_verbatim = _finder(lexicon, lexicon.cleaned_verbatim, self._cleaner)
            self._plain = plain_splitter(rules)
            self._words = word_encoder(lexicon)
            if splitter.can_cut:
                self._build_piece_tables()
        self._general = arrays.subgraph(
            self._encode_by_pieces if splitter.can_cut else self._encode_in_full
        )
        self._encode = arrays.Traced(self._encode_batch)

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        with tf.device(arrays.HOST):
            encode = self._encode if tf.executing_eagerly() else self._encode_batch
            return tf.RaggedTensor.from_row_splits(*encode(texts), validate=False)

    def _build_piece_tables(self) -> None:
        missing = _UNSETTLED if self._words.unknown is None else self._words.unknown
        whole = self._whole_pieces(self._words.known())
        self._by_piece = arrays.string_table(whole, missing)
        keys = {pieces.key_of(w): id for w, id in whole.items() if len(w) <= pieces.KEY_BYTES}
        self._by_key = arrays.hash_table(
            np.array(list(keys), np.int64), np.array(list(keys.values()), np.int32), missing
        )

    def _whole_pieces(self, words: dict[bytes, int]) -> dict[bytes, int]:
        """The words that the full rules would leave whole, so that a table can answer for them."""
        known, is_ascii_sure = dict(words), self._splitter.ascii_pieces_are_words
        doubtful = [word for word in known if not (is_ascii_sure and word.isascii())]
        # A piece reaches the table with its ASCII capitals lowercased already.
        cases: list[Callable[[bytes], bytes]] = [bytes]
        cases += [bytes.upper] if self._splitter.rules.lowercase and is_ascii_sure else []
        for case in cases:
            for start in range(0, len(doubtful), 100_000):
                batch = doubtful[start : start + 100_000]
                found = self._encode_in_full(arrays.string_tensor(list(map(case, batch))))
                ids, splits = np.append(found.values, _UNSETTLED), found.splits.numpy()
                is_whole = (np.diff(splits) == 1) & (
                    ids[splits[:-1]] == [words[word] for word in batch]
                )
                for index in np.flatnonzero(~is_whole):
                    known.pop(batch[index], None)
        return known

    def _encode_batch(self, texts: tf.Tensor) -> Rows:
        with tf.device(arrays.HOST):
            encode = self._clean_and_encode if self._cleaned_verbatim else self._encode_texts
            rows = self._verbatim(texts, encode) if self._verbatim else encode(texts)
            rows = arrays.keep(rows, rows.values >= 0) if self._words.drops else rows
            return Rows(*(tf.ensure_shape(part, [None]) for part in rows))

    def _clean_and_encode(self, texts: tf.Tensor) -> Rows:
        assert self._cleaned_verbatim is not None
        texts = self._cleaner.fully_cleaned(cleaning.substituted(texts, self._cleaner.rules))
        return self._cleaned_verbatim(texts, self._encode_texts)

    def _encode_texts(self, texts: tf.Tensor) -> Rows:
        size = tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.int64), axis=0)
        message = (
            f"A batch may hold at most {MAX_BATCH_BYTES:,} bytes of text. Use smaller batches."
        )
        with tf.control_dependencies(
            [tf.raw_ops.Assert(condition=size <= MAX_BATCH_BYTES, data=[message])]
        ):
            texts = self._splitter.prepare(tf.identity(texts))
        if self._plain is None:
            return self._general(texts)
        is_small = size < SMALL_BATCH_BYTES
        is_plain = is_small & self._plain.can_split(texts[: tf.where(is_small, tf.size(texts), 0)])
        return tf.cond(is_plain, lambda: self._encode_plain(texts), lambda: self._general(texts))

    def _encode_plain(self, texts: tf.Tensor) -> Rows:
        assert self._plain is not None
        return self._words(self._plain(texts))

    def _encode_in_full(self, texts: tf.Tensor) -> Rows:
        return self._words(self._splitter.stream(texts))

    def _encode_by_pieces(self, texts: tf.Tensor) -> Rows:
        offsets = arrays.splits_of(tf.strings.length(texts) + 1)
        shares = tf.cast(offsets[-1], tf.int64) * np.arange(_BRANCHES + 1) // _BRANCHES
        cuts = tf.unstack(arrays.search(offsets, tf.cast(shares, tf.int32)), _BRANCHES + 1)
        branches = [
            self._look_up_pieces(texts[start:end]) for start, end in itertools.pairwise(cuts)
        ]
        ids, lengths, unsettled, spelled = map(list, zip(*branches, strict=True))
        firsts = arrays.splits_of(tf.stack([tf.size(part) for part in ids]))
        at = tf.concat([part + firsts[number] for number, part in enumerate(unsettled)], 0)
        rows = Rows(arrays.joined_ids(ids), arrays.splits_of(tf.concat(lengths, 0)))
        distinct, indexes = tf.unique(tf.concat(spelled, 0))

        needs_whole = self._splitter.needs_whole_texts(texts, distinct)
        settled = self._encode_unsettled(tf.cond(needs_whole, lambda: texts, lambda: distinct))
        return tf.cond(
            needs_whole,
            lambda: settled,
            lambda: arrays.splice(rows, at, arrays.take_rows(settled, indexes)),
        )

    def _look_up_pieces(self, texts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """An id for each piece, the pieces in each text, and those that need the full rules."""
        batch = self._splitter.cut(texts)
        long_ids = self._by_piece.lookup(batch.spell(batch.too_long))
        ids = arrays.put(self._by_key.lookup(batch.keys), batch.too_long, long_ids)
        if self._splitter.ascii_pieces_are_words:
            # Looked up a second time, so that settling them need not wait for all the others.
            near = batch.near_non_ascii
            at = take(
                near,
                arrays.positions(
                    tf.equal(self._by_piece.lookup(batch.spell(near)), self._words.unknown)
                ),
            )
            spelled = batch.in_context(at)
        else:
            at = arrays.positions(tf.equal(ids, _UNSETTLED))
            spelled = batch.spell(at)
        return ids, arrays.lengths_of(batch.splits), at, spelled

    def _encode_unsettled(self, spelled: tf.Tensor) -> Rows:
        if self._plain is None:
            return self._words(self._splitter.stream_of_pieces(spelled))
        is_plain = self._plain.can_split(spelled)
        return tf.cond(
            is_plain, lambda: self._encode_plain(spelled), lambda: self._encode_in_full(spelled)
        )
