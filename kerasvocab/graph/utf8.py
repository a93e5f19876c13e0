"""Between strings and one flat array of code points.

TensorFlow's own Unicode ops replace surrogates and noncharacters, which Python strings can hold.
"""

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, strings
from kerasvocab.graph.arrays import Rows

# Both lie beyond Unicode, so that no character is reserved.
BOUNDARY = 0x110000  # stands before every text and after the last
RAW_BYTE = 0x110100  # plus a byte that is not UTF-8
POINT_COUNT = 0x110200
REPLACEMENT = 0xFFFD

_WIDTH_BY_LEAD = np.repeat(np.array([1, 0, 2, 3, 4, 0], np.int32), [0x80, 0x42, 0x1E, 0x10, 5, 11])
_FIRST_BY_WIDTH = np.array([BOUNDARY, 0, 0x80, 0x800, 0x10000], np.int32)
_BYTES = np.arange(256, dtype=np.int32)
_BITS_BY_LEAD = np.where(_WIDTH_BY_LEAD > 1, _BYTES & (0x7F >> _WIDTH_BY_LEAD), _BYTES)

# The ways to write a code point: the first that is written so, its number of bytes, and what is
# added to the last four groups of six bits to make them.
_FORMS = [
    (0, 1, [0, 0, 0, 0]),
    (0x40, 1, [0, 0, 0, 0x40]),
    (0x80, 2, [0, 0, 0xC0, 0x80]),
    (0x800, 3, [0, 0xE0, 0x80, 0x80]),
    (0x10000, 4, [0xF0, 0x80, 0x80, 0x80]),
    (RAW_BYTE + 0x80, 1, [0, 0, 0, 0x80]),
    (RAW_BYTE + 0xC0, 1, [0, 0, 0, 0xC0]),
]
_FIRSTS, _WIDTHS, _MARKERS = (np.array(column, np.int32) for column in zip(*_FORMS, strict=True))
_FORM_BY_BLOCK = np.repeat(
    np.arange(len(_FORMS), dtype=np.uint8), np.diff([*_FIRSTS, POINT_COUNT]) // 64
)


def decode(texts: tf.Tensor, *, keep_raw_bytes: bool = False) -> tf.Tensor:
    """The code points of all texts. A byte that is not UTF-8 becomes U+FFFD unless it is kept."""
    padded, boundaries = strings.spaced_bytes(texts), arrays.splits_of(strings.lengths(texts) + 1)

    def bounded(points: tf.Tensor) -> tf.Tensor:
        return arrays.put(points, boundaries, tf.fill(tf.shape(boundaries), BOUNDARY))

    def in_full() -> tf.Tensor:
        points, is_first_byte = _from_each_byte(padded, keep_raw_bytes)
        return arrays.take(bounded(points), arrays.positions(is_first_byte))

    return arrays.unless_ascii(padded, in_full, lambda: bounded(padded[:-3]))


def _from_each_byte(padded: tf.Tensor, keep_raw_bytes: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The character that would start at each but the last three, and whether one does."""
    lead, tail = padded[:-3], arrays.take(_BYTES ^ 0x80, padded)
    width, points = arrays.take(_WIDTH_BY_LEAD, lead), arrays.take(_BITS_BY_LEAD, lead)
    valid = width > 0
    for offset, bits in enumerate([tail[1:-2], tail[2:-1], tail[3:]], start=1):
        unused = width <= offset
        valid &= unused | (bits < 0x40)
        points = tf.where(unused, points, points * 64 + bits)
    valid &= (points >= arrays.take(_FIRST_BY_WIDTH, width)) & (points < BOUNDARY)
    points = tf.where(valid, points, lead + RAW_BYTE if keep_raw_bytes else REPLACEMENT)
    width = tf.pad(tf.where(valid, width, 1), [[3, 0]])
    return points, (width[2:-1] < 2) & (width[1:-2] < 3) & (width[:-3] < 4)


def _forms(points: tf.Tensor) -> tf.Tensor:
    return tf.cast(arrays.take(_FORM_BY_BLOCK, arrays.shifted_right(points, 6)), tf.int32)


def widths(points: tf.Tensor) -> tf.Tensor:
    """Each code point's bytes in UTF-8."""
    return arrays.take(_WIDTHS, _forms(points))


def _encode(points: tf.Tensor, kept: tf.Tensor) -> Rows:
    """Each character's bytes, or none if it is not kept."""

    def if_ascii() -> Rows:
        splits = arrays.splits_of(tf.cast(kept, tf.int32))
        return Rows(arrays.take(points, arrays.positions(kept)), splits)

    return arrays.unless_ascii(tf.where(kept, points, 0), lambda: _bytes(points, kept), if_ascii)


def _bytes(points: tf.Tensor, kept: tf.Tensor) -> Rows:
    forms = _forms(points)
    groups = arrays.shifted_right(points[:, None], np.array([18, 12, 6, 0], np.int32))
    fours = arrays.low_bits(groups, 6) + arrays.take(_MARKERS, forms)
    ends = tf.range(1, tf.size(points) + 1) * 4
    used = arrays.spans(ends - tf.where(kept, arrays.take(_WIDTHS, forms), 0), ends)
    return Rows(arrays.take(tf.reshape(fours, [-1]), used.values), used.splits)


def encode(points: tf.Tensor) -> tf.Tensor:
    """The inverse of `decode`."""
    is_boundary = tf.equal(points, BOUNDARY)
    data, offsets = _encode(points, ~is_boundary)
    return strings.of_bytes(data, arrays.take(offsets, arrays.positions(is_boundary)))


def encode_words(points: tf.Tensor, kept: tf.Tensor, starts_word: tf.Tensor) -> Rows:
    """Each text's words: the kept characters from one start to the next."""
    data, offsets = _encode(points, kept)
    starts = arrays.positions(kept & starts_word)
    words = strings.of_bytes(data, tf.concat([arrays.take(offsets, starts), offsets[-1:]], 0))
    return Rows(words, arrays.search(starts, arrays.positions(tf.equal(points, BOUNDARY))))


def repaired(texts: tf.Tensor) -> tf.Tensor:
    """With U+FFFD for each byte that is not UTF-8, and for each surrogate."""
    points = decode(texts)
    return encode(tf.where((points >= 0xD800) & (points <= 0xDFFF), REPLACEMENT, points))
