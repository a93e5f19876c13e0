"""Between strings and one flat array of code points.

TensorFlow's own Unicode ops replace surrogates and noncharacters, which Python strings can hold.
"""

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows

# Both lie beyond Unicode, so that no character is reserved.
BOUNDARY = 0x110000  # stands before every text and after the last
RAW_BYTE = 0x110100  # plus a byte that is not UTF-8
POINT_COUNT = 0x110200
REPLACEMENT = 0xFFFD

_WIDTH_BY_LEAD = np.repeat(np.array([1, 0, 2, 3, 4, 0], np.int32), [0x80, 0x42, 0x1E, 0x10, 5, 11])
_FIRST_BY_WIDTH = np.array([BOUNDARY, 0, 0x80, 0x800, 0x10000], np.int32)


def decode(texts: tf.Tensor, *, keep_raw_bytes: bool = False) -> tf.Tensor:
    """The code points of all texts. A byte that is not UTF-8 becomes U+FFFD unless it is kept."""
    joined = tf.strings.reduce_join(tf.concat([[""], texts, ["   "]], 0), separator=" ")
    padded = tf.cast(tf.io.decode_raw(joined, tf.uint8), tf.int32)
    lead = padded[:-3]
    width = arrays.take(_WIDTH_BY_LEAD, lead)
    points = tf.where(width > 1, bitwise.bitwise_and(lead, bitwise.right_shift(0x7F, width)), lead)
    valid = tf.ones_like(lead, tf.bool)
    for offset, byte in enumerate([padded[1:-2], padded[2:-1], padded[3:]], start=1):
        bits, unused = bitwise.bitwise_xor(byte, 0x80), width <= offset
        valid &= unused | (bits < 0x40)
        points = tf.where(unused, points, points * 64 + bits)
    valid &= (points >= arrays.take(_FIRST_BY_WIDTH, width)) & (points < BOUNDARY)
    points = tf.where(valid, points, lead + RAW_BYTE if keep_raw_bytes else REPLACEMENT)

    boundaries = arrays.splits_of(tf.strings.length(texts) + 1)
    points = arrays.put(points, boundaries, tf.fill(tf.shape(boundaries), BOUNDARY))
    width = tf.pad(tf.where(valid, width, 1), [[3, 0]])
    is_first_byte = (width[2:-1] < 2) & (width[1:-2] < 3) & (width[:-3] < 4)
    return arrays.take(points, arrays.positions(is_first_byte))


def widths(points: tf.Tensor) -> tf.Tensor:
    """Each code point's bytes in UTF-8."""
    limits = np.array([-1, 0x7F, 0x7FF, 0xFFFF], np.int32)
    return tf.where(points >= RAW_BYTE, 1, arrays.search(limits, points))


def _encode(points: tf.Tensor, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The kept characters as one string, and each character's offset in it."""
    is_raw = points >= RAW_BYTE
    width = widths(points)
    packed = tf.where(is_raw, points - RAW_BYTE, points)
    tail = tf.zeros_like(points)
    for extra in (1, 2, 3):  # move six bits at a time into continuation bytes
        needed = width > extra
        tail = tf.where(needed, tail * 256 + bitwise.bitwise_and(packed, 0x3F) + 0x80, tail)
        packed = tf.where(needed, bitwise.right_shift(packed, 6), packed)
    packed += arrays.take(np.array([0, 0, 0xC0, 0xE0, 0xF0], np.int32), width) + bitwise.left_shift(
        tail, 8
    )

    starts = tf.range(tf.size(points)) * 4
    used = arrays.spans(starts, starts + tf.where(kept, width, 0))
    data = arrays.take(tf.reshape(tf.bitcast(packed, tf.uint8), [-1]), used.values)
    return arrays.as_string(data), used.splits


def _substrings(joined: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    return tf.strings.substr(joined, splits[:-1], arrays.lengths_of(splits))


def encode(points: tf.Tensor) -> tf.Tensor:
    """The inverse of `decode`."""
    is_boundary = tf.equal(points, BOUNDARY)
    joined, offsets = _encode(points, ~is_boundary)
    return _substrings(joined, arrays.take(offsets, arrays.positions(is_boundary)))


def encode_words(points: tf.Tensor, kept: tf.Tensor, starts_word: tf.Tensor) -> Rows:
    """Each text's words: the kept characters from one start to the next."""
    joined, offsets = _encode(points, kept)
    starts = arrays.positions(kept & starts_word)
    words = _substrings(joined, tf.concat([arrays.take(offsets, starts), offsets[-1:]], 0))
    return Rows(words, arrays.search(starts, arrays.positions(tf.equal(points, BOUNDARY))))
