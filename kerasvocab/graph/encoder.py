"""Texts to ids, for every kind of vocabulary.

There are three routes, which give the same ids: `split` has the rules in full, `pieces` cuts a
batch at the byte level and leaves only the unusual pieces to them, and `plain` serves small
batches.

Keep conditions and calls shallow: tf.data optimizes a function anew for every chain of calls that
reaches it, each time an iterator starts.
"""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, pieces, split, stop_words
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.bpe import BytePairs
from kerasvocab.graph.plain import plain_splitter
from kerasvocab.graph.verbatim import VerbatimTokens
from kerasvocab.graph.wordpiece import WordPiece
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import Lexicon, Verbatim
from kerasvocab.unicode import token_bytes

MAX_BATCH_BYTES = 250_000_000  # byte offsets into the ids, four bytes each, must fit in 32 bits
SMALL_BATCH_BYTES = 16_000  # below this, the number of ops counts for more than their work
_BRANCHES = 6  # string ops use one thread each, but branches of a graph run side by side
_DROP, _UNSETTLED = -1, -2


def _finder(
    lexicon: Lexicon, tokens: tuple[Verbatim, ...], cleaning: TextRules | None
) -> VerbatimTokens | None:
    if not tokens:
        return None
    spellings = [token_bytes.to_bytes(lexicon.token(token.id)) for token in tokens]
    if cleaning:
        spellings = list(split.fully_cleaned(arrays.string_tensor(spellings), cleaning).numpy())
    return VerbatimTokens(spellings, tokens)


class Encoder(tf.Module):
    """Holds a vocabulary's tables. Calling it gives a ragged int32 tensor, one row a text."""

    def __init__(self, lexicon: Lexicon) -> None:
        super().__init__()
        self._cleaning = rules = lexicon.rules
        if lexicon.cleaned_verbatim:  # which are looked for between cleaning and splitting
            rules = split.without_cleaning(rules)
        self._rules = rules
        self._unknown = _DROP if lexicon.unk_id is None else lexicon.unk_id
        self._drops = (lexicon.unk_id is None and rules.kind != "bpe") or bool(rules.stop_words)
        with tf.init_scope(), tf.device(arrays.HOST):
            self._verbatim = _finder(lexicon, lexicon.verbatim, None)
            self._cleaned_verbatim = _finder(lexicon, lexicon.cleaned_verbatim, lexicon.rules)
            self._plain = plain_splitter(rules)
            self._build_tables(lexicon)
        self._general = arrays.subgraph(
            self._encode_by_pieces if pieces.can_cut(rules) else self._encode_in_full
        )
        self._encode = arrays.Traced(self._encode_batch)

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        with tf.device(arrays.HOST):
            encode = self._encode if tf.executing_eagerly() else self._encode_batch
            return tf.RaggedTensor.from_row_splits(*encode(texts), validate=False)

    def _build_tables(self, lexicon: Lexicon) -> None:
        rules = self._rules
        if rules.kind == "char":
            ids = {ord(token): id for token, id in lexicon.ids.items() if len(token) == 1}
            self._table = arrays.hash_table(
                np.array(list(ids), np.int32), np.array(list(ids.values()), np.int32), self._unknown
            )
            return
        to_bytes = token_bytes.from_byte_alphabet if rules.kind == "bpe" else token_bytes.to_bytes
        words = {to_bytes(token): id for token, id in lexicon.ids.items()}
        if rules.kind == "word":
            if rules.stop_words:
                words.update(dict.fromkeys(stop_words.cleaned(rules), _DROP))
            self._table = arrays.string_table(words, self._unknown)
        else:
            self._subwords = BytePairs(lexicon) if rules.kind == "bpe" else WordPiece(lexicon)
        if pieces.can_cut(rules):
            missing = self._unknown if rules.kind == "word" else _UNSETTLED
            whole = self._whole_pieces(words)
            self._by_piece = arrays.string_table(whole, missing)
            keys = {pieces.key_of(w): id for w, id in whole.items() if len(w) <= pieces.KEY_BYTES}
            self._by_key = arrays.hash_table(
                np.array(list(keys), np.int64), np.array(list(keys.values()), np.int32), missing
            )

    def _whole_pieces(self, words: dict[bytes, int]) -> dict[bytes, int]:
        """The words that the full rules would leave whole, so that a table can answer for them."""
        known = dict(words)
        doubtful = [word for word in known if self._rules.kind != "word" or not word.isascii()]
        # A piece reaches the table with its ASCII capitals lowercased already.
        cases: list[Callable[[bytes], bytes]] = (
            [bytes, bytes.upper]
            if self._rules.lowercase and self._rules.kind == "word"
            else [bytes]
        )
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
            rows = arrays.keep(rows, rows.values >= 0) if self._drops else rows
            return Rows(*(tf.ensure_shape(part, [None]) for part in rows))

    def _clean_and_encode(self, texts: tf.Tensor) -> Rows:
        assert self._cleaned_verbatim is not None
        texts = split.fully_cleaned(split.substituted(texts, self._cleaning), self._cleaning)
        return self._cleaned_verbatim(texts, self._encode_texts)

    def _encode_texts(self, texts: tf.Tensor) -> Rows:
        size = tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.int64), axis=0)
        message = (
            f"A batch may hold at most {MAX_BATCH_BYTES:,} bytes of text. Use smaller batches."
        )
        with tf.control_dependencies(
            [tf.raw_ops.Assert(condition=size <= MAX_BATCH_BYTES, data=[message])]
        ):
            texts = split.prepare(tf.identity(texts), self._rules)
        if self._plain is None:
            return self._general(texts)
        is_small = size < SMALL_BATCH_BYTES
        is_plain = is_small & self._plain.can_split(texts[: tf.where(is_small, tf.size(texts), 0)])
        return tf.cond(is_plain, lambda: self._encode_plain(texts), lambda: self._general(texts))

    def _encode_plain(self, texts: tf.Tensor) -> Rows:
        assert self._plain is not None
        words = self._plain(texts)
        return Rows(self._table.lookup(words.values), words.splits)

    def _encode_in_full(self, texts: tf.Tensor) -> Rows:
        kind = self._rules.kind
        words = (split.characters if kind == "char" else self._words)(texts, self._rules)
        if kind in ("word", "char"):
            return Rows(self._table.lookup(words.values), words.splits)
        return self._encode_words(words)

    @staticmethod
    def _words(texts: tf.Tensor, rules: TextRules) -> Rows:
        # Eager calls come once a vocabulary, and take less time than tracing would.
        if tf.executing_eagerly():
            return split.words(texts, rules)
        return split.splitter(rules)(texts)

    def _encode_words(self, words: Rows) -> Rows:
        distinct, indexes = tf.unique(words.values)
        ids = arrays.take_rows(self._subwords(distinct), indexes)
        return Rows(ids.values, take(ids.splits, words.splits))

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

        needs_whole = pieces.need_whole_texts(texts, distinct, self._rules)
        settled = self._encode_unsettled(tf.cond(needs_whole, lambda: texts, lambda: distinct))
        return tf.cond(
            needs_whole,
            lambda: settled,
            lambda: arrays.splice(rows, at, arrays.take_rows(settled, indexes)),
        )

    def _look_up_pieces(self, texts: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """An id for each piece, the pieces in each text, and those that need the full rules."""
        batch = pieces.cutter(self._rules)(texts)
        long_ids = self._by_piece.lookup(batch.spell(batch.too_long))
        ids = arrays.put(self._by_key.lookup(batch.keys), batch.too_long, long_ids)
        if self._rules.kind == "word":
            # Looked up a second time, so that settling them need not wait for all the others.
            near = batch.near_non_ascii
            at = take(
                near,
                arrays.positions(tf.equal(self._by_piece.lookup(batch.spell(near)), self._unknown)),
            )
            spelled = batch.in_context(at)
        else:
            at = arrays.positions(tf.equal(ids, _UNSETTLED))
            spelled = batch.spell(at)
        return ids, arrays.lengths_of(batch.splits), at, spelled

    def _encode_unsettled(self, spelled: tf.Tensor) -> Rows:
        if self._rules.kind == "wordpiece":  # a piece of letters and digits is a word already
            odd = arrays.positions(~tf.strings.regex_full_match(spelled, "[a-zA-Z0-9]+"))
            words = Rows(spelled, tf.range(tf.size(spelled) + 1))
            return self._encode_words(
                arrays.splice(words, odd, self._words(take(spelled, odd), self._rules))
            )
        if self._plain is None:
            return self._encode_in_full(spelled)
        is_plain = self._plain.can_split(spelled)
        return tf.cond(
            is_plain, lambda: self._encode_plain(spelled), lambda: self._encode_in_full(spelled)
        )
