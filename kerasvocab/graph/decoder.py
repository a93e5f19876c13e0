"""Ids to text in the graph."""

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings, tables, utf8
from kerasvocab.graph.arrays import Rows


class Decoder(tf.Module):
    """Joins the last axis of dense or ragged ids. An id outside the vocabulary is unknown."""

    def __init__(self, surfaces: list[bytes], joiner: bytes, unk_id: int | None) -> None:
        super().__init__()
        unknown = b"" if unk_id is None else surfaces[unk_id]
        with tf.init_scope(), tf.device(arrays.HOST):
            ids = np.arange(len(surfaces), dtype=np.int64)
            self._surfaces = tables.Table(ids, arrays.string_tensor(surfaces), unknown)
        self._joiner = joiner
        # A byte-level token can be half a character, which would spoil a server's whole JSON reply.
        self._may_be_broken = any(x != x.decode(errors="ignore").encode() for x in surfaces)

    def __call__(self, ids: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        with tf.device(arrays.HOST):
            if isinstance(ids, tf.RaggedTensor) and ids.shape.rank > 2:
                return ids.with_values(self(ids.values))
            if isinstance(ids, tf.RaggedTensor):
                return self.of_rows(Rows(ids.values, tf.cast(ids.row_splits, tf.int32)))
            shape = tf.shape(ids)
            splits = tf.range(tf.reduce_prod(shape[:-1]) + 1) * shape[-1]
            texts = tf.reshape(self.of_rows(Rows(tf.reshape(ids, [-1]), splits)), shape[:-1])
            return arrays.shaped(texts, ids.shape[:-1])

    def of_rows(self, ids: Rows) -> tf.Tensor:
        with tf.device(arrays.HOST):
            surfaces = self._surfaces.lookup(tf.cast(ids.values, tf.int64))
            texts = strings.join(Rows(surfaces, ids.splits), b"")
            texts = utf8.repaired(texts) if self._may_be_broken else texts
            if self._joiner:
                is_joiner = strings.is_among(
                    strings.end_of(texts, len(self._joiner), False), [self._joiner]
                )
                sizes = strings.lengths(texts) - tf.where(is_joiner, len(self._joiner), 0)
                texts = strings.end_of(texts, sizes, True)
            return strings.returned(texts)
