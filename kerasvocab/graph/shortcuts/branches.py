"""String ops use one thread each, but the branches of a graph run side by side."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows


def divided(texts: tf.Tensor, count: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Runs of texts with about as many bytes each, after the number of their first text."""
    offsets = arrays.splits_of(tf.strings.length(texts) + 1)
    shares = tf.cast(offsets[-1], tf.int64) * np.arange(count + 1) // count
    cuts = tf.unstack(arrays.search(offsets, tf.cast(shares, tf.int32)), count + 1)
    return [(start, texts[start:end]) for start, end in itertools.pairwise(cuts)]


def joined(parts: Sequence[Rows]) -> Rows:
    lengths = tf.concat([arrays.lengths_of(part.splits) for part in parts], 0)
    return Rows(arrays.joined_ids([part.values for part in parts]), arrays.splits_of(lengths))
