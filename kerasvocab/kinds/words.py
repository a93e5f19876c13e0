"""Each common word is a token."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import seam, tables
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules import stop_words
from kerasvocab.graph.word_encoders import DROP, WordEncoder
from kerasvocab.kinds.base import TokenModel, Trained, ranked
from kerasvocab.rules import WORD_SPLITS, Split, TextRules
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.unicode import token_bytes


class Words(TokenModel):
    splits: tuple[Split, ...] = WORD_SPLITS
    default_rules = TextRules()
    takes_stems = True

    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        tokens, totals = list(lexicon.tokens), [0] * len(lexicon.tokens)
        left_out, retired = [], dict(lexicon.retired)
        for word, count in ranked(counts):
            if word in lexicon.ids:
                totals[lexicon.ids[word]] += count
            elif count >= min_count and len(tokens) != size and word not in retired:
                tokens.append(word)
                totals.append(count)
            else:
                left_out.append(count)
        grown = dataclasses.replace(lexicon, tokens=tuple(tokens))
        return Trained(grown, Frequencies.of(totals, left_out))

    def word_encoder(self, lexicon: Lexicon) -> WordEncoder:
        return _WordTable(lexicon)


_HASHED = -3


class _WordTable(WordEncoder):
    def __init__(self, lexicon: Lexicon) -> None:
        self._first_bucket, self._buckets = lexicon.unk_id, lexicon.oov_buckets
        missing = DROP if lexicon.unk_id is None else lexicon.unk_id
        stems = () if lexicon.rules.pieces_first else lexicon.stems
        ids = {
            **lexicon.ids,
            **{word: _id_of_stem(stem, lexicon, missing) for word, stem in stems},
        }
        known = {token_bytes.to_bytes(token): id for token, id in ids.items()}
        known.update(dict.fromkeys(stop_words.cleaned(lexicon.rules), DROP))
        is_hashed = self._buckets > 1
        super().__init__(
            known, None if is_hashed else missing, drops=DROP in (missing, *known.values())
        )
        self._table = tables.string_table(known, _HASHED if is_hashed else missing)

    def __call__(self, words: Rows) -> Rows:
        ids = self._table.lookup(words.values)
        if self._buckets > 1:
            ids = tf.where(
                ids == _HASHED, self._first_bucket + _bucket(words.values, self._buckets), ids
            )
        return Rows(ids, words.splits)


def _bucket(words: tf.Tensor, count: int) -> tf.Tensor:
    """As StringLookup hashes. TensorFlow promises never to change this function."""
    if seam.is_portable():
        raise VocabError("ONNX and LiteRT cannot hash unknown words. Leave `oov_buckets` out.")
    return tf.cast(tf.strings.to_hash_bucket_fast(words, count), tf.int32)


def _id_of_stem(stem: str, lexicon: Lexicon, missing: int) -> int:
    if not stem:
        return DROP
    if stem in lexicon.ids or lexicon.oov_buckets == 1:
        return lexicon.ids.get(stem, missing)
    return missing + int(_bucket(tf.constant(token_bytes.to_bytes(stem)), lexicon.oov_buckets))
