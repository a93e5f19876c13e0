"""Cutting a batch into pieces by looking at its bytes alone.

A cut is made only where the full rules could never look across it, so each piece can be handled by
itself. Most pieces are one known word, and a table answers for them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import take
from kerasvocab.graph.rules.splitting.lanes import Lanes

KEY_BYTES = 7


def key_of(piece: bytes) -> int:
    """A short piece as one integer: its length in the lowest byte, and its bytes in the highest."""
    return int.from_bytes(piece.rjust(8, b"\0"), "little", signed=True) + len(piece)


class Pieces(NamedTuple):
    """The pieces of a batch of prepared texts. Under word rules, an ASCII piece is one word."""

    lowered: tf.Tensor  # the batch as one string, with ASCII lowercased if the rules say so
    starts: tf.Tensor
    lengths: tf.Tensor
    splits: tf.Tensor  # which pieces belong to which text
    keys: tf.Tensor  # each piece as `key_of` has it
    too_long: tf.Tensor  # the positions of the pieces that fit no key
    high_lanes: tf.Tensor  # where those start that hold a byte beyond ASCII

    def spell(self, at: tf.Tensor) -> tf.Tensor:
        """These pieces, from the lowercased text."""
        return tf.strings.substr(self.lowered, take(self.starts, at), take(self.lengths, at))

    def near_other_characters(self) -> tf.Tensor:
        """The ascending places of the pieces that share a lane with a byte beyond ASCII."""
        firsts = tf.maximum(arrays.search(self.starts, self.high_lanes + 1) - 1, 0)
        return tf.unique(
            arrays.spans(firsts, arrays.search(self.starts, self.high_lanes + 8)).values
        ).y


def cut(
    texts: tf.Tensor,
    edges: Callable[[Lanes], Sequence[tf.Tensor]],
    blank: bytes,
    *,
    lowercase: bool,
) -> Pieces:
    """`edges` finds where pieces start and end, and `blank` is a byte that none of them holds."""
    text_starts = arrays.splits_of(tf.strings.length(texts) + 1) + 1
    padding = tf.strings.substr(blank * 16, 0, 8 + bitwise.bitwise_and(-text_starts[-1], 7))
    text = tf.strings.reduce_join(tf.concat([[""], texts, [padding]], 0), separator=blank)
    lowered = tf.strings.lower(text) if lowercase else text
    data = Lanes(lowered)
    starts, ends = edges(data)
    lengths = ends - starts
    return Pieces(
        lowered,
        starts,
        lengths,
        splits=arrays.search(starts, text_starts),
        keys=_keys(data.values, starts, lengths),
        too_long=arrays.positions(lengths > KEY_BYTES),
        high_lanes=arrays.positions(tf.bitcast(data.high, tf.int64)) * 8,
    )


def _keys(values: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Nine in ten pieces fit in a key, and then no string has to be made, hashed and compared."""
    lane = bitwise.right_shift(starts, 3)
    skipped_bits = tf.cast(starts * 8 - lane * 64, tf.uint64)
    head = bitwise.right_shift(take(values, lane), skipped_bits)
    # In two steps, because a shift by 64 bits is clamped to 63.
    tail = bitwise.left_shift(take(values[1:] * np.uint64(2), lane), np.uint64(63) - skipped_bits)
    lengths = tf.cast(lengths, tf.int64)
    return bitwise.left_shift(tf.bitcast(head + tail, tf.int64), 64 - lengths * 8) + lengths
