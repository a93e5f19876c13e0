"""Sums of floating-point numbers that are not negative, rounded alike in every runtime."""

import numpy as np
import tensorflow as tf

from kerasvocab.graph.seam import has_portable_form

Numbers = tuple[tf.Tensor, ...]  # tensors of one shape, which hold the numbers between them


class Arithmetic:
    """The processor's own, in which numbers have one part."""

    infinity: tuple[float, ...] = (np.inf,)

    def parts(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        return (values,)

    def add(self, first: Numbers, second: Numbers) -> Numbers:
        return (first[0] + second[0],)

    def minimum(self, first: Numbers, second: Numbers) -> Numbers:
        return (tf.minimum(first[0], second[0]),)


NATIVE = Arithmetic()


@has_portable_form
def arithmetic_for(dtype: np.dtype) -> Arithmetic:
    return NATIVE
