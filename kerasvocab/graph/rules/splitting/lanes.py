"""Byte tests on eight bytes at a time, held in the lanes of 64-bit integers.

A test's result is a flag: the top bit of each byte. With an eighth of the elements, TensorFlow
also keeps each op on one thread, where waking another would cost more than the op.
"""

import functools
from collections.abc import Collection

import numpy as np
import tensorflow as tf
from tensorflow import bitwise


def repeated(byte: int) -> np.uint64:
    return np.uint64(byte * 0x0101010101010101)


def all_of(*flags: tf.Tensor) -> tf.Tensor:
    return functools.reduce(bitwise.bitwise_and, flags)


def any_of(*flags: tf.Tensor) -> tf.Tensor:
    return functools.reduce(bitwise.bitwise_or, flags)


def negated(flags: tf.Tensor) -> tf.Tensor:
    return bitwise.bitwise_xor(flags, repeated(0x80))


def before(flags: tf.Tensor) -> tf.Tensor:
    """The flag of the byte before each byte."""
    carried = tf.concat([np.zeros(1, np.uint64), flags[:-1]], 0)
    return any_of(bitwise.left_shift(flags, 8), bitwise.right_shift(carried, 56))


def after(flags: tf.Tensor) -> tf.Tensor:
    carried = tf.concat([flags[1:], np.zeros(1, np.uint64)], 0)
    return any_of(bitwise.right_shift(flags, 8), bitwise.left_shift(carried, 56))


def as_bytes(lanes: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.bitcast(lanes, tf.uint8), [-1])


class Lanes:
    def __init__(self, text: tf.Tensor) -> None:
        """`text` is one string whose length is a multiple of eight."""
        self.values = tf.bitcast(tf.io.decode_raw(text, tf.int64), tf.uint64)
        self.high = all_of(self.values, repeated(0x80))
        self._low_bits = all_of(self.values, repeated(0x7F))

    def ascii_in(self, members: Collection[int], *, or_high: bool = False) -> tf.Tensor:
        if or_high:
            return all_of(any_of(self._low_bits_in(members), self.high), repeated(0x80))
        return all_of(self._low_bits_in(members), negated(self.high))

    def high_in(self, members: Collection[int]) -> tf.Tensor:
        return all_of(self._low_bits_in({byte - 0x80 for byte in members}), self.high)

    def _low_bits_in(self, members: Collection[int]) -> tf.Tensor:
        # Adding 128 - edge sets the top bit from `edge` up. Members pass an odd count of edges.
        edges = sorted((set(members) ^ {byte + 1 for byte in members}) - {0x80})
        reached = [self._low_bits + repeated(0x80 - edge) for edge in edges]
        return functools.reduce(bitwise.bitwise_xor, reached or [self._low_bits])
