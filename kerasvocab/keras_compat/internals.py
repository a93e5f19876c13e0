"""The parts of Keras that have no public interface. A renamed one fails here, and loudly."""

import collections
import contextlib
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import keras
import tensorflow as tf
from keras.src.backend.common import AutocastScope, global_state
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.legacy.preprocessing import text as legacy_text
from keras.src.models.functional import Functional
from keras.src.ops.node import Node
from keras.src.trainers.compile_utils import CompileMetrics, MetricsList
from keras.src.trainers.data_adapters.py_dataset_adapter import OrderedEnqueuer
from tensorflow.python.framework.config import is_op_determinism_enabled

from kerasvocab.errors import VocabError

if keras.backend.backend() != "tensorflow":
    raise ImportError("kerasvocab needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")

VocabError._keras_call_info_injected = True  # type: ignore[attr-defined]  # keeps messages short

__all__ = [
    "CompileMetrics",
    "Functional",
    "MetricsList",
    "Node",
    "in_symbolic_scope",
    "is_op_determinism_enabled",
    "legacy_text",
]
AnyTensor: TypeAlias = tf.Tensor | tf.RaggedTensor | keras.KerasTensor
Shape = tuple[int | None, ...]
Kind = TypeVar("Kind")


def mask_of(tensor: object) -> tf.Tensor | None:
    return get_keras_mask(tensor)


def with_mask(tensor: AnyTensor, mask: tf.Tensor | None) -> AnyTensor:
    set_keras_mask(tensor, mask)
    return tensor


def layers_of(layer: object, kind: type[Kind] | tuple[type[Kind], ...]) -> list[Kind]:
    """The layers of a kind within `layer`, at any depth. An operation such as `+` holds none."""
    if not (isinstance(layer, keras.Layer) or is_keras_2(layer)) or not hasattr(
        layer, "_flatten_layers"
    ):
        return []
    return [inner for inner in layer._flatten_layers() if isinstance(inner, kind)]  # type: ignore[attr-defined]


def sublayers_of(layer: keras.Operation) -> list[keras.Layer]:
    return layer._flatten_layers(False, False) if isinstance(layer, keras.Layer) else []


def is_keras_2(value: object) -> bool:
    return any(cls.__module__.startswith("tf_keras.") for cls in type(value).__mro__)


def inner_lookup(vectorizer: keras.layers.TextVectorization) -> keras.layers.StringLookup:
    return vectorizer._lookup_layer


def graph_of(operation: object) -> Functional | None:
    """The Functional model that `operation` is or wraps."""
    if isinstance(operation, keras.Sequential):
        return operation._functional
    return operation if isinstance(operation, Functional) else None


def has_stock_call(model: keras.Model) -> bool:
    """Whether calling a Functional or Sequential model does no more than run its graph."""
    is_stock = type(model).call in (Functional.call, keras.Sequential.call)
    return is_stock or isinstance(model, TwoStageModel)


def nodes_of(graph: Functional) -> list[Node]:
    """A Functional model's calls, in an order in which they can run."""
    by_depth = graph._nodes_by_depth
    return [
        node
        for depth in sorted(by_depth, reverse=True)
        for node in by_depth[depth]
        if not node.is_input
    ]


def named(result: keras.KerasTensor, name: str) -> keras.KerasTensor:
    """Name the operation that made a tensor, as `keras.ops` offers no way to."""
    result._keras_history.operation.name = name
    return result


def takes_training(operation: object) -> bool:
    return isinstance(operation, keras.Layer) and operation._call_has_training_arg


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """For reading variables as they are stored, from within a graph or a mixed-precision call."""
    with tf.init_scope(), AutocastScope(None):
        yield


def has_values(model: keras.Layer) -> bool:
    """Not during the trace that makes its variables."""
    with eagerly():
        return all(tf.compat.v1.is_variable_initialized(x.value) for x in model.weights)


def is_distributed(model: keras.Model) -> bool:
    return model._distribute_strategy is not None


def takes_mask(layer: keras.Layer) -> bool:
    return layer._call_has_mask_arg


def is_keras_own(operation: object) -> bool:
    """As opposed to code that we do not know, which a Lambda holds too."""
    is_lambda = isinstance(operation, keras.layers.Lambda)
    return type(operation).__module__.startswith("keras.") and not is_lambda


def moments_of(adam: keras.optimizers.Adam, variable: tf.Variable) -> list[tf.Variable]:
    index = adam._get_variable_index(variable)
    return [adam._momentums[index].value, adam._velocities[index].value]


def compiled_metrics(model: keras.Model) -> CompileMetrics | None:
    return vars(model).get("_compile_metrics")


def metric_lists(compiled: CompileMetrics) -> list[MetricsList]:
    return list(filter(None, [*compiled._flat_metrics, *compiled._flat_weighted_metrics]))


def wrapped_function(metric: keras.metrics.MeanMetricWrapper) -> Callable[..., tf.Tensor]:
    return functools.partial(metric._fn, **metric._fn_kwargs)


def batches_by_workers(stream: keras.utils.PyDataset, shuffle: bool, seed: int) -> Iterator[object]:
    """One pass, on the threads or processes that the dataset asks for."""
    enqueuer = OrderedEnqueuer(
        stream, stream.workers, stream.use_multiprocessing, stream.max_queue_size, shuffle
    )
    enqueuer.start(*[seed for _ in inspect.signature(enqueuer.start).parameters])  # since 3.16
    try:
        yield from itertools.islice(enqueuer.get(), stream.num_batches)
    finally:
        enqueuer.stop()


@contextlib.contextmanager
def overriding(objects: Sequence[object], name: str, value: object) -> Iterator[None]:
    """Set an attribute for a while, without Keras tracking the value."""
    unset = object()
    before = [vars(item).get(name, unset) for item in objects]
    for item in objects:
        getattr(item, name)  # fails if Keras has renamed it
    try:
        for item in objects:
            vars(item)[name] = value
        yield
    finally:
        for item, old in zip(objects, before, strict=True):
            if old is unset:
                vars(item).pop(name, None)
            else:
                vars(item)[name] = old


def mixed_layers(model: keras.Layer) -> list[keras.Layer]:
    mixed = ("mixed_float16", "mixed_bfloat16")
    return [x for x in layers_of(model, keras.Layer) if x.dtype_policy.name in mixed]


def in_full_precision(model: keras.Layer) -> contextlib.AbstractContextManager[None]:
    return overriding(mixed_layers(model), "_dtype_policy", keras.DTypePolicy("float32"))


def reserve_names(names: Sequence[str]) -> None:
    """Keep Keras from giving these to the operations that it names by itself."""
    counts = global_state.get_global_attribute(
        "object_name_uids", collections.defaultdict(int), set_to_default=True
    )
    for name in names:
        stem, number = re.fullmatch(r"(?s)(.*?)(?:_(\d+))?", name).groups()  # type: ignore[union-attr]
        counts[stem] = max(counts[stem], int(number or 0) + 1)


@contextlib.contextmanager
def dropout_rows(cell: keras.Layer, count: tf.Tensor) -> Iterator[None]:
    """Cut the dropout masks that a cell has drawn for the whole batch down to its first rows."""
    with contextlib.ExitStack() as stack:
        for inner in layers_of(cell, keras.Layer):
            for name in ("_dropout_mask", "_recurrent_dropout_mask"):
                masks = vars(inner).get(name)  # Keras sets these only once it has drawn them
                if masks is not None:
                    rows = [m[:count] for m in masks] if isinstance(masks, list) else masks[:count]
                    stack.enter_context(overriding([inner], name, rows))
        yield


class TwoStageModel(Functional):
    """Private hooks for a Functional model with its own settings and half-processed batches."""

    def _run_through_graph(self, inputs: object, *args: object, **kwargs: object) -> object:
        """`clone_model` gives the clone's constructor only tensors, so one names this model."""
        outputs = super()._run_through_graph(inputs, *args, **kwargs)
        first = keras.tree.flatten(outputs)[0]
        if "call_fn" in kwargs and keras.backend.is_keras_tensor(first):
            first.kerasvocab_cloned_from = self
        return outputs

    def _cloned_from(self) -> Any:
        return vars(self.outputs[0]).pop("kerasvocab_cloned_from", None)

    def _is_half_processed(self, inputs: object) -> bool:
        raise NotImplementedError

    def _assert_input_compatibility(self, inputs: object) -> None:
        if not self._is_half_processed(inputs):
            super()._assert_input_compatibility(inputs)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: object = None) -> None:
        # Under a strategy, Keras averages the replicas' first batches, which masks do not allow.
        if iterator is not None and is_distributed(self):
            _, _, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
        super()._maybe_symbolic_build(data_batch=data_batch)
