"""float64 sums on whole numbers, as LiteRT has no such type."""

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import floats
from kerasvocab.graph.floats import Arithmetic, Numbers
from kerasvocab.graph.portable.numbers import take
from kerasvocab.graph.seam import portable_form_of

_HIGH_BITS, _LOW_BITS = 20, 40
_CARRY = 1 << _LOW_BITS
_SPACINGS = 1 << np.arange(_LOW_BITS, dtype=np.int64)  # of doubles, in units of the low part
_LARGEST = (_SPACINGS[1:] << (52 - _LOW_BITS)) - 1  # the high parts beyond which spacings double


class _FixedPoint(Arithmetic):
    """Two parts, in units of 2^-20 and 2^-60. Sums below 2^32 are rounded as a double's are."""

    infinity = (1 << 60, 0)

    def parts(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        high, rest = np.divmod(values * (1 << _HIGH_BITS), 1)
        if (rest * _CARRY % 1).any():
            raise VocabError("A score is too near zero for an ONNX or LiteRT file.")
        return high.astype(np.int64), (rest * _CARRY).astype(np.int64)

    def add(self, first: Numbers, second: Numbers) -> Numbers:
        high, low = _carried(first[0] + second[0], first[1] + second[1])
        steps = tf.reduce_sum(tf.cast(tf.expand_dims(high, -1) > _LARGEST, tf.int32), -1)
        spacing = take(_SPACINGS, steps)
        rest = low % spacing
        is_odd = tf.cast(low % (spacing * 2) > rest, tf.int64)  # a half goes to the even side
        return _carried(high, low - rest + tf.cast(rest * 2 + is_odd > spacing, tf.int64) * spacing)

    def minimum(self, first: Numbers, second: Numbers) -> Numbers:
        is_less = first[0] < second[0] + tf.cast(first[1] < second[1], tf.int64)
        return tuple(tf.where(is_less, a, b) for a, b in zip(first, second, strict=True))


def _carried(high: tf.Tensor, low: tf.Tensor) -> Numbers:
    carry = tf.cast(low > _CARRY - 1, tf.int64)
    return high + carry, low - carry * _CARRY


FIXED_POINT = _FixedPoint()


@portable_form_of(floats.arithmetic_for)
def arithmetic_for(dtype: np.dtype) -> Arithmetic:
    return FIXED_POINT if dtype == np.float64 else floats.NATIVE
