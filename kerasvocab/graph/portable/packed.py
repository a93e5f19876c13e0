"""The string helpers, on strings that lie end to end in an array of bytes."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, seam, strings
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.portable.numbers import Packed, concatenated, count, spans, take
from kerasvocab.graph.seam import portable_form_of

_RESHAPING = ("Identity", "Reshape", "Squeeze", "ExpandDims", "StridedSlice", "EnsureShape")
_SPACE = ord(" ")


def of_text(data: tf.Tensor) -> Packed:
    return Packed(data, tf.stack([0, tf.size(data)]))


@portable_form_of(strings.returned)
def returned(texts: Packed) -> tf.Tensor:
    """Keras passes only tensors around, so an empty string stands in for the bytes."""
    stand_in = tf.constant([""])
    seam.memory()[stand_in.ref()] = texts
    return stand_in


@portable_form_of(strings.given)
def given(texts: tf.Tensor | Packed) -> Packed:
    if isinstance(texts, Packed):
        return texts
    while texts.ref() not in seam.memory():
        if texts.op.type not in _RESHAPING or texts.shape.num_elements() not in (1, None):
            raise string_op_error(texts.op)
        texts = texts.op.inputs[0]
    return seam.memory()[texts.ref()]


def string_op_error(op: tf.Operation) -> VocabError:
    return VocabError(
        f"ONNX and LiteRT have no strings, and the model has the op {op.type} on them, at "
        f"{op.name!r}. Give each text straight to a VocabLookup, and clean it with TextRules."
    )


@portable_form_of(strings.constant)
def constant(texts: Sequence[bytes]) -> Packed:
    data = np.frombuffer(b"".join(texts) + b" ", np.uint8)  # LiteRT gathers from nothing empty
    return Packed(data, np.cumsum([0, *map(len, texts)], dtype=np.int32))


@portable_form_of(strings.blanks)
def blanks(shape: Sequence[int]) -> tf.Tensor:
    return tf.reshape(returned(Packed(tf.zeros([0], tf.uint8), tf.zeros([2], tf.int32))), shape)


@portable_form_of(strings.lengths)
def lengths(texts: Packed) -> tf.Tensor:
    return arrays.lengths_of(texts.splits)


@portable_form_of(strings.joined)
def joined(texts: Packed) -> tf.Tensor:
    return texts.data


@portable_form_of(strings.substrings)
def substrings(whole: tf.Tensor, starts: tf.Tensor, sizes: tf.Tensor) -> Packed:
    if starts.shape[0] == 1:
        return of_text(tf.slice(whole, starts, sizes))
    places = spans(starts, starts + sizes)
    return Packed(take(whole, places.values), places.splits)


@portable_form_of(strings.bytes_of)
def bytes_of(whole: tf.Tensor) -> tf.Tensor:
    return tf.cast(whole, tf.int32)


@portable_form_of(strings.of_bytes)
def of_bytes(data: tf.Tensor, splits: tf.Tensor) -> Packed:
    return Packed(tf.cast(data, tf.uint8), splits)


def _prefixed(texts: Packed, prefix: bytes, flags: tf.Tensor) -> Packed:
    """With `prefix` before those that are flagged."""
    size, added = tf.size(texts.data), tf.cast(flags, tf.int32) * len(prefix)
    starts = tf.stack([tf.zeros_like(added) + size, texts.splits[:-1]], 1)
    limits = tf.stack([added + size, texts.splits[1:]], 1)
    places = spans(tf.reshape(starts, [-1]), tf.reshape(limits, [-1]))
    pool = tf.concat([texts.data, np.frombuffer(prefix, np.uint8)], 0)
    return Packed(take(pool, places.values), texts.splits + arrays.splits_of(added))


@portable_form_of(strings.spaced_bytes)
def spaced_bytes(texts: Packed) -> tf.Tensor:
    if texts.splits.shape[0] == 2:
        return tf.concat([[_SPACE], bytes_of(texts.data), [_SPACE] * 4], 0)
    return tf.concat([bytes_of(_prefixed(texts, b" ", lengths(texts) >= 0).data), [_SPACE] * 4], 0)


@portable_form_of(strings.end_of)
def end_of(texts: Packed, size: tf.Tensor | int, is_last: bool) -> Packed:
    sizes = tf.minimum(lengths(texts), size)
    return substrings(texts.data, texts.splits[1:] - sizes if is_last else texts.splits[:-1], sizes)


@portable_form_of(strings.chosen)
def chosen(flags: tf.Tensor, first: Packed, second: Packed | None) -> Packed:
    if second is None:
        return substrings(first.data, first.splits[:-1], lengths(first) * tf.cast(flags, tf.int32))
    places = tf.range(size := count(first))
    return take(concatenated(first, second), tf.where(flags, places, places + size))


@portable_form_of(strings.with_leading_space)
def with_leading_space(texts: Packed) -> Packed:
    first = take(tf.pad(bytes_of(texts.data), [[0, 1]]), texts.splits[:-1])
    return _prefixed(texts, b" ", (lengths(texts) > 0) & (first != _SPACE))


@portable_form_of(strings.distinct)
def distinct(texts: Packed) -> tuple[Packed, tf.Tensor]:
    """One text has too few repeats to be worth finding."""
    return texts, tf.range(count(texts))


@portable_form_of(strings.join)
def join(parts: Rows, separator: bytes) -> Packed:
    texts = parts.values
    if separator:
        firsts = take(parts.splits, arrays.row_numbers(parts.splits))
        texts = _prefixed(texts, separator, tf.range(count(texts)) > firsts)
    return Packed(texts.data, take(texts.splits, parts.splits))
