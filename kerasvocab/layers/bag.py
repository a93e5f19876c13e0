"""Rows of ids to bags: one column for each id."""

import base64
import dataclasses
from typing import Any, Literal, get_args

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_choice
from kerasvocab.graph import arrays, seam
from kerasvocab.inputs import sequences
from kerasvocab.inputs.sequences import Sequences
from kerasvocab.inputs.texts import Texts, map_batches
from kerasvocab.keras_compat.fingerprints import Fingerprinted
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.layers.base import OurLayer, Wiring, current_wiring
from kerasvocab.layers.origin import Origin, origin_of, require_same_vocabulary
from kerasvocab.spec import sealed_json
from kerasvocab.vocab import Vocab, require_vocab

Mode = Literal["multi_hot", "count", "tf_idf", "binary", "freq", "tfidf"]
_ADDITIVE = ("count", "freq", "tf_idf")
_WEIGHTED = ("tf_idf", "tfidf")


@dataclasses.dataclass(frozen=True)
class _Summary:
    """All that the layer needs of a vocabulary, which only the lookup has to store in full."""

    size: int
    fingerprint: str
    idf: str | None  # float32 in base64


@keras.saving.register_keras_serializable("kerasvocab")
class BagOfTokens(OurLayer, Fingerprinted, keras.Layer):
    """Turns the ids of `VocabLookup` into rows of shape (N, len(vocab)), one column for each id.

    Where it feeds only `Dense` layers, no dense row is ever made.

    Args:
        vocab: The vocabulary that the ids come from.
        mode: As in TextVectorization: "multi_hot", "count", or "tf_idf", which is the count times
            log(1 + texts / (1 + texts with the token)). Or as in the legacy `texts_to_matrix`:
            "binary", "freq", or "tfidf", which takes 1 + log(count) for the count.
        sparse: Return a `tf.SparseTensor`.

    Example:
        >>> from kerasvocab import VocabLookup, build_vocab
        >>> vocab = build_vocab(["good film", "good"])
        >>> BagOfTokens(vocab, "count")(VocabLookup(vocab)(["Good, good plot"])).numpy().tolist()
        [[0.0, 1.0, 2.0, 0.0]]
    """

    def __init__(
        self, vocab: Vocab, mode: Mode = "multi_hot", *, sparse: bool = False, **kwargs: object
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        require_choice("mode", mode, get_args(Mode))
        self.mode, self.sparse = mode, bool(sparse)
        self._vocab = None if isinstance(vocab, _Summary) else require_vocab(vocab)
        self._summary: _Summary
        if isinstance(vocab, _Summary):
            self._summary = vocab
        else:
            self._summary = _Summary(len(vocab), vocab.fingerprint, None)
            _, _, texts, documents, idf = vocab.frequencies
            if mode in _WEIGHTED and (idf or documents):
                self._use(idf or self._weights_from(np.array(documents), texts))
        self.supports_jit = False
        self.supports_masking = True
        self.built = True

    def _weights_from(self, documents: np.ndarray, texts: int) -> np.ndarray:
        weights = np.log(1 + texts / (1 + documents))
        if self._vocab and self.mode == "tf_idf":  # TextVectorization gives unknown words the mean
            lexicon = self._vocab.lexicon
            known = weights[list(lexicon.ids.values())]
            weights[list(lexicon.reserved_ids)] = 0
            if lexicon.unk_id is not None:
                weights[lexicon.unk_id : lexicon.unk_id + lexicon.oov_buckets] = (
                    known.mean() if len(known) else 0
                )
        return weights

    def _use(self, weights: object) -> None:
        spelled = base64.b64encode(np.asarray(weights, "<f4").tobytes()).decode()
        self._summary = dataclasses.replace(self._summary, idf=spelled)

    def adapt(self, texts: Texts) -> None:
        """Weigh the tokens by these texts, for a vocabulary that holds no document frequencies."""
        if self._vocab is None or self.mode not in _WEIGHTED:
            raise VocabError("adapt is for a new layer with a TF-IDF mode.")
        size = self._summary.size
        documents, count = np.zeros(size, np.int64), 0
        for ids in map_batches(self._vocab.encoder, texts, "Counting", self._vocab.rules):
            pairs = np.unique(ids.value_rowids().numpy() * size + ids.values.numpy())
            documents += np.bincount(pairs % size, minlength=size)
            count += int(ids.nrows())
        self._use(self._weights_from(documents, count))

    def require_origin(self, origin: Origin | None) -> None:
        """Refuse ids that are known to come from another vocabulary."""
        require_same_vocabulary(origin, self._summary.fingerprint, self.name)

    def __call__(self, inputs: AnyTensor | Sequences, **kwargs: object) -> AnyTensor:
        if self.mode in _WEIGHTED and self._summary.idf is None:
            raise VocabError(
                "TF-IDF needs to know in how many texts each token occurs, and this vocabulary "
                "does not: it has subwords, or was imported or saved without them. Call this "
                "layer's adapt(texts) first."
            )
        inputs = sequences.as_ragged(inputs) if sequences.is_listed(inputs) else inputs
        self.require_origin(origin_of(inputs))
        return super().__call__(inputs, **kwargs)

    def call(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> tf.Tensor | tf.SparseTensor:
        """The bags of ragged ids, or of padded ones with their mask."""
        if inputs.shape.rank == 1:  # one text of an unbatched dataset
            bags = self.call(inputs[None], mask if mask is None else mask[None])
            return tf.sparse.reshape(bags, [-1]) if self.sparse else bags[0]
        size = self._summary.size
        feeds_dense = self in (current_wiring() or Wiring()).sparse_bags
        with tf.device(arrays.HOST):
            ids, splits = sequences.as_rows(inputs, mask)
            rows, columns = arrays.row_numbers(splits), tf.cast(ids, tf.int32)
            counts = tf.ones_like(columns)
            if seam.is_portable():  # which has one text, and no sparse tensors
                counts = tf.math.unsorted_segment_sum(tf.cast(counts, tf.float32), columns, size)
                values = self._values(counts, tf.zeros([size], tf.int32), tf.range(size), splits)
                return tf.cast(tf.where(counts > 0, values, 0.0), self.compute_dtype)[None]
            # A product adds up the entries of a cell, so it needs no counting where they are equal.
            if self.sparse or not feeds_dense or self.mode not in _ADDITIVE:
                cells, _, counts = tf.unique_with_counts(arrays.pair_keys(rows, columns))
                columns, rows = tf.unstack(tf.bitcast(cells, tf.int32), axis=1)
            values = self._values(tf.cast(counts, tf.float32), rows, columns, splits)
            shape = tf.stack([tf.cast(tf.size(splits) - 1, tf.int64), size])
            bags = tf.SparseTensor(
                tf.cast(tf.stack([rows, columns], 1), tf.int64),
                tf.cast(values, self.compute_dtype),
                shape,
            )
            if self.sparse or feeds_dense:
                bags = tf.sparse.reorder(bags) if self.sparse else bags
                bags.set_shape([None, size])
                return bags
            return tf.ensure_shape(tf.sparse.to_dense(bags, validate_indices=False), [None, size])

    def _values(
        self, counts: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor, splits: tf.Tensor
    ) -> tf.Tensor:
        if self.mode in ("multi_hot", "binary"):
            return tf.ones_like(counts)
        if self.mode == "freq":
            return counts / arrays.take(tf.cast(arrays.lengths_of(splits), tf.float32), rows)
        if self.mode == "count":
            return counts
        weights = arrays.take(
            np.frombuffer(base64.b64decode(self._summary.idf or ""), "<f4"), columns
        )
        return weights * (counts if self.mode == "tf_idf" else 1 + tf.math.log(counts))

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        """The steps are gone, and so is their mask."""
        return

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """(N, len(vocab))."""
        return (input_shape[0], self._summary.size)

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: object = None
    ) -> keras.KerasTensor:
        """The symbolic output."""
        if inputs.dtype == "string":
            raise VocabError("BagOfTokens takes ids, not raw texts. Put VocabLookup before it.")
        return keras.KerasTensor(
            self.compute_output_shape(inputs.shape), self.compute_dtype, sparse=self.sparse
        )

    def __repr__(self) -> str:
        summary = self._summary
        return f"<BagOfTokens name={self.name}, {summary.size:,} ids of {summary.fingerprint[:8]}>"

    def stored_fingerprint(self) -> str:
        """What weights files and checkpoints record of the vocabulary, the mode and its weights."""
        return sealed_json.digest([self._summary.fingerprint, self.mode, self._summary.idf])

    def get_config(self) -> dict[str, object]:
        """The arguments, with a summary in place of the vocabulary."""
        settings = {
            "vocab": dataclasses.asdict(self._summary),
            "mode": self.mode,
            "sparse": self.sparse,
        }
        return {**super().get_config(), **settings}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "BagOfTokens":
        """The reverse of `get_config`."""
        return super().from_config({**config, "vocab": _Summary(**config["vocab"])})
