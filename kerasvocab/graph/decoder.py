"""Ids to text in the graph."""

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, tables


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
            surfaces = tf.ragged.map_flat_values(self._surfaces.lookup, tf.cast(ids, tf.int64))
            texts = tf.strings.reduce_join(surfaces, axis=-1)
            if self._may_be_broken:
                texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")
            if not self._joiner:
                return texts
            width = len(self._joiner)
            skipped = tf.where(tf.equal(tf.strings.substr(texts, 0, width), self._joiner), width, 0)
            return tf.strings.substr(texts, skipped, tf.strings.length(texts))
