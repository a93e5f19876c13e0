"""Texts to ids, for every kind of vocabulary.

The stages are: added tokens, the steps that see a whole text, a splitter's stream of words, the
token model's `WordEncoder`, and n-grams.
"""

from collections.abc import Callable

import tensorflow as tf

from kerasvocab.graph import arrays, offsets, seam, strings, tables, tracing
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules import cleaning
from kerasvocab.graph.rules.ngrams import Ngrams
from kerasvocab.graph.rules.splitting import Splitter, splitter_for
from kerasvocab.graph.rules.verbatim import VerbatimTokens
from kerasvocab.graph.shortcuts import excerpts
from kerasvocab.graph.shortcuts.excerpts import Limit, WholeTextSteps
from kerasvocab.graph.shortcuts.routes import Routes
from kerasvocab.graph.word_encoders import WordEncoder
from kerasvocab.rules import MAX_NGRAM
from kerasvocab.spec.lexicon import Lexicon, Verbatim
from kerasvocab.unicode import token_bytes
from kerasvocab.util import forks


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
        forks.require_tensorflow()
        super().__init__()
        rules = lexicon.rules
        self._cleaner = splitter_for(rules)
        if lexicon.cleaned_verbatim:  # which are looked for between cleaning and splitting
            rules = cleaning.without_cleaning(rules)
        self._splitter = splitter = splitter_for(rules)
        with tf.init_scope(), tf.device(arrays.HOST):
            self._verbatim = _finder(lexicon, lexicon.verbatim, None)
            self._cleaned_verbatim = _finder(lexicon, lexicon.cleaned_verbatim, self._cleaner)
            self._stems = None
            self._longest_stemmed = max(
                (len(word + stem) for word, stem in lexicon.stems), default=0
            )
            if rules.pieces_first and lexicon.stems:
                pieces, stems = (
                    arrays.string_tensor(list(map(token_bytes.to_bytes, column)))
                    for column in zip(*lexicon.stems, strict=True)
                )
                self._stems = tables.Table(pieces, stems, b" ")
            self._ngrams = Ngrams(lexicon, splitter.words_hold_spaces) if rules.ngrams else None
            self.words = word_encoder(self._ngrams.words() if self._ngrams else lexicon)
            self._routes = Routes(splitter, self.words)
        self._traced_ngrams = tracing.OnHost(self._ngrams).traced if self._ngrams else None

    def __call__(self, texts: tf.Tensor, limit: Limit | None = None) -> tf.RaggedTensor:
        """With a `limit`, a row may lack the tokens beyond it."""
        with tf.device(arrays.HOST):
            values, splits = self.rows(texts, limit)
            # Some of TensorFlow's own ops take only 64-bit row splits.
            return tf.RaggedTensor.from_row_splits(
                values, tf.cast(splits, tf.int64), validate=False
            )

    def rows(self, texts: tf.Tensor | tf.RaggedTensor, limit: Limit | None = None) -> Rows:
        """The ids of each text, or of each ragged row of words."""
        if isinstance(texts, tf.RaggedTensor):
            rules = self._cleaner.rules
            if rules.split == "whole":  # joined, they would be one token
                values, splits = self.rows(texts.values)
                return Rows(values, arrays.take(splits, texts.row_splits))
            separator = token_bytes.to_bytes(rules.separator)
            texts = tf.strings.reduce_join(texts, axis=-1, separator=separator)
        with tf.device(arrays.HOST):
            return self._encode_batch(strings.given(texts), limit)

    def locator(self) -> Callable[[tf.Tensor], offsets.Located]:
        return offsets.locator(self._cleaner.rules, self.words, self._routes.one_pass)

    def beginnings(self, texts: tf.Tensor, limit: Limit | None) -> tf.Tensor:
        """Enough of each raw text for the limit. It is for rules that allow offsets."""
        if limit is None or limit.from_end:
            return texts
        with tf.device(arrays.HOST):
            given, reach = strings.given(texts), self.words.reach
            return strings.returned(
                excerpts.encode_excerpts(given, limit, reach, self._splitter, self._encode_texts)[1]
            )

    def _encode_batch(self, texts: tf.Tensor, limit: Limit | None) -> Rows:
        encode = self._clean_and_encode if self._cleaned_verbatim else self._encode_texts
        if limit and self._ngrams:  # a row begins with all its n-grams of the first length
            is_known = not (limit.from_end or self._ngrams.drops)
            limit = Limit(limit.tokens + MAX_NGRAM, from_end=False) if is_known else None
        limit = None if limit and limit.from_end and self.words.looks_back else limit
        is_plain = not (self._verbatim or self._cleaned_verbatim)
        if limit and is_plain and self._splitter.can_excerpt:
            # Only TensorFlow's regular expressions are quick enough to see all of a huge text.
            reach = self._reach(limit.from_end) if seam.is_portable() else None
            steps = WholeTextSteps(self._prepare, reach) if reach else None
            prepared = texts if steps else self._prepare(texts)
            rows, _ = excerpts.encode_excerpts(
                prepared, limit, self.words.reach, self._splitter, self._encode_prepared, steps
            )
        else:
            rows = self._verbatim(texts, encode) if self._verbatim else encode(texts)
        rows = self._traced_ngrams(rows) if self._traced_ngrams else rows
        size = 2 if seam.is_portable() else None
        return Rows(arrays.shaped(rows.values, [None]), arrays.shaped(rows.splits, [size]))

    def _reach(self, from_end: bool) -> int | None:
        return cleaning.reach(self._splitter.rules, self._longest_stemmed, from_end)

    def _clean_and_encode(self, texts: tf.Tensor) -> Rows:
        assert self._cleaned_verbatim is not None
        texts = self._cleaner.fully_cleaned(cleaning.substituted(texts, self._cleaner.rules))
        return self._cleaned_verbatim(texts, self._encode_texts)

    def _prepare(self, texts: tf.Tensor) -> tf.Tensor:
        """The steps that see a whole text."""
        texts, table = self._splitter.prepare(texts), self._stems
        if table is None:
            return texts

        def stemmed(pieces: tf.Tensor) -> tf.Tensor:
            stems = table.lookup(pieces)
            return strings.chosen(strings.is_among(stems, [b" "]), pieces, stems)

        return cleaning.with_changed_pieces(texts, stemmed)

    def _encode_texts(self, texts: tf.Tensor) -> Rows:
        return self._encode_prepared(self._prepare(texts))

    def _encode_prepared(self, texts: tf.Tensor) -> Rows:
        rows = self._routes(texts)
        return arrays.keep(rows, rows.values >= 0) if self.words.drops else rows
