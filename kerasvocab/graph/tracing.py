"""The one cache of traced graphs."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import tensorflow as tf

from kerasvocab.graph import seam
from kerasvocab.graph.arrays import HOST
from kerasvocab.util import threads

Value = TypeVar("Value")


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
        attributes: For TensorFlow's optimizer.
    """

    def __init__(self, function: Callable[..., Value], **attributes: bool) -> None:
        self._function, self._attributes = function, attributes
        self._graphs: dict[Hashable, Callable[..., Value]] = {}
        self._lock, self._first_alone = threading.RLock(), threads.FirstAlone()

    def __call__(self, *tensors: object, **options: Hashable) -> Value:
        if seam.is_portable() or (tf.executing_eagerly() and tf.config.functions_run_eagerly()):
            return self._function(*tensors, **options)
        return self.run(*tensors, **options)

    def run(self, *tensors: object, **options: Hashable) -> Value:
        """As a graph, even where functions are set to run eagerly."""
        graph = self.graph(*tensors, **options)
        if not tf.executing_eagerly():
            return graph(*tensors)
        with self._first_alone(id(graph)):  # or each thread would optimize it anew
            return graph(*tensors)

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


class OnHost(Traced[Value]):
    """A part of the tokenizer, which runs on the CPU.

    Tracing would stall an eager call, so that runs op by op until the part has been run as
    `traced`, which its caller does where a wait is expected.
    """

    def __init__(self, function: Callable[..., Value], **attributes: bool) -> None:
        def pinned(*tensors: object, **options: Hashable) -> Value:
            with tf.device(HOST):
                return function(*tensors, **options)

        super().__init__(pinned, **attributes)
        self._ready: set[Hashable] = set()  # the options with which its graph has run

    def __call__(self, *tensors: object, **options: Hashable) -> Value:
        would_wait = tf.executing_eagerly() and tuple(options.items()) not in self._ready
        return (self._function if would_wait else self.traced)(*tensors, **options)

    def traced(self, *tensors: object, **options: Hashable) -> Value:
        if tf.executing_eagerly() and not tf.config.functions_run_eagerly():
            self._ready.add(tuple(options.items()))
        return super().__call__(*tensors, **options)


def subgraph(function: Callable[..., Value]) -> OnHost[Value]:
    """A part of the tokenizer that stays one node in its caller's graph.

    Inlined, each use is a copy to optimize, and a branch not taken still costs time.
    """
    # The second attribute has it optimized at its first call only, and not with its caller too.
    return OnHost(function, _noinline=True, _tf_data_function=True)
