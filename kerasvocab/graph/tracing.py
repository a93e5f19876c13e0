"""The one cache of traced graphs."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import tensorflow as tf

from kerasvocab.graph import seam
from kerasvocab.graph.arrays import HOST

Value = TypeVar("Value")
UNTRACED_CALLS = 12


def spec_of(batch: object) -> Any:
    """The specs of a structure of tensors or specs, for batches of any size."""

    def spec(part: tf.Tensor | tf.RaggedTensor | tf.TypeSpec) -> tf.TypeSpec:
        shape = [] if part.shape.rank == 0 else [None, *(part.shape[1:] if part.shape else ())]
        if isinstance(part, tf.RaggedTensor):
            part = tf.type_spec_from_value(part)
        if isinstance(part, tf.RaggedTensorSpec):
            return tf.RaggedTensorSpec(shape, part.dtype, part.ragged_rank, part.row_splits_dtype)
        return tf.TensorSpec(shape, part.dtype)

    return tf.nest.map_structure(spec, batch)


def _form_of(value: Any) -> Hashable:
    """What decides `spec_of(value)`, in a fraction of the time."""
    if isinstance(value, list | tuple):
        return tuple(map(_form_of, value))
    if isinstance(value, dict):
        return frozenset((key, _form_of(part)) for key, part in value.items())
    if isinstance(value, tf.RaggedTensor | tf.RaggedTensorSpec):
        return spec_of(value)
    return value.dtype, tuple(value.shape)[1:] if value.shape else ()


class Traced(Generic[Value]):
    """`function(*tensors, **options)`, traced once for each form of tensors and set of options.

    It stands in for `tf.function`, which would trace again for each batch size. That also counts
    traces by source code, and so would warn of retracing at each new vocabulary.

    Args:
        untraced_calls: This many eager calls run op by op first. Tracing takes as long as a dozen
            of them, as it covers the branches not taken too.
        attributes: For TensorFlow's optimizer.
    """

    def __init__(
        self, function: Callable[..., Value], untraced_calls: int = 0, **attributes: bool
    ) -> None:
        self._function, self._attributes = function, attributes
        self._untraced_calls = untraced_calls
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._graphs: dict[Hashable, Callable[..., Value]] = {}
        self._lock = threading.RLock()

    def __call__(self, *tensors: object, **options: Hashable) -> Value:
        if seam.is_portable():
            return self._function(*tensors, **options)
        if tf.executing_eagerly():
            key = (_form_of(tensors), *options.items())
            self._calls[key] += 1
            is_early = key not in self._graphs and self._calls[key] <= self._untraced_calls
            if is_early or tf.config.functions_run_eagerly():
                return self._function(*tensors, **options)
        return self.graph(*tensors, **options)(*tensors)

    def graph(self, *tensors: object, **options: Hashable) -> Callable[..., Value]:
        """The concrete function for these tensors, or specs of them."""
        key = (_form_of(tensors), *options.items())
        with self._lock:
            if key not in self._graphs:
                function = tf.function(
                    lambda *given: self._function(*given, **options),
                    autograph=False,
                    experimental_attributes=self._attributes,
                )
                with tf.init_scope():
                    self._graphs[key] = function.get_concrete_function(*spec_of(tensors))
            return self._graphs[key]


def on_host(function: Callable[..., Value], **attributes: bool) -> Traced[Value]:
    """A part of the tokenizer, which runs on the CPU and is traced once that pays."""

    def pinned(*tensors: object, **options: Hashable) -> Value:
        with tf.device(HOST):
            return function(*tensors, **options)

    return Traced(pinned, UNTRACED_CALLS, **attributes)


def subgraph(function: Callable[..., Value]) -> Traced[Value]:
    """A part of the tokenizer that stays one node in its caller's graph.

    Inlined, each use is a copy to optimize, and a branch not taken still costs time.
    """
    # The second attribute has it optimized at its first call only, and not with its caller too.
    return on_host(function, _noinline=True, _tf_data_function=True)
