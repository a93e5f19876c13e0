"""Inputs and labels as users hold them, turned into tensors and batched datasets."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.inputs.sequences import as_ragged


def is_stream(data: Any) -> bool:
    """Whether `data` yields batches, as opposed to holding all examples."""
    return isinstance(data, tf.data.Dataset | keras.utils.PyDataset | Iterator)


def input_tensors(model: keras.Model, x: Any) -> Any:
    """`x` in the structure of the model's inputs."""
    declared = model.inputs
    names = (
        sorted(model.input)
        if isinstance(model.input, dict)
        else [tensor.name for tensor in declared]
    )
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        if missing := [name for name in names if name not in x]:
            raise VocabError(
                f"The model's input {missing[0]!r} is not among {list(x)!r:.200}. Pass a column, "
                "or name the keras.Input."
            )
        given = [x[name] for name in names]
    elif len(declared) == 1:
        is_wrapped = (
            isinstance(x, list | tuple) and len(x) == 1 and len(getattr(x[0], "shape", ())) > 0
        )
        given = [x[0] if is_wrapped else x]
    elif isinstance(x, list | tuple) and len(x) == len(declared):
        given = list(x)
    else:
        raise VocabError(
            f"The model has {len(declared)} inputs. Pass a list of that many, "
            f"or a dict with the keys {names}."
        )
    tensors = [_input_tensor(value, tensor) for value, tensor in zip(given, declared, strict=True)]
    return keras.tree.lists_to_tuples(keras.tree.pack_sequence_as(model.input, tensors))


def _input_tensor(value: Any, declared: keras.KerasTensor) -> Any:
    if declared.dtype != "string":
        return (
            value
            if tf.is_tensor(value)
            else tf.cast(_array([value] if np.isscalar(value) else value), declared.dtype)
        )
    strings = texts.as_tensor(value)
    if declared.shape[1:] not in ((), (1,)):
        return strings
    column = texts.as_column(strings)
    return column[:, None] if declared.shape[1:] else column


def target_tensors(y: Any, output_count: int = 1) -> Any:
    """Labels or weights: an array-like for each output. Rows of unequal length become ragged."""
    if isinstance(y, Mapping):
        return {name: _array(value) for name, value in y.items()}
    if (
        output_count > 1
        and isinstance(y, list | tuple)
        and len(y) == output_count
        and not np.isscalar(y[0])
    ):
        return tuple(map(_array, y))
    return None if y is None else _array(y)


def _array(values: Any) -> Any:
    if tf.is_tensor(values):
        return values
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        return as_ragged(list(values))
    if array.dtype.kind not in "biuf":
        raise VocabError(
            f"Labels, weights and numeric inputs must be numbers, not {array.flat[0]!r:.40}."
        )
    array = array.astype(np.int32) if array.dtype == bool else array
    return tf.constant(array, keras.config.floatx() if array.dtype.kind == "f" else None)


def example_count(examples: Any) -> int:
    sizes = {int(part.shape[0]) for part in keras.tree.flatten(examples)}
    if len(sizes) > 1:
        raise VocabError(
            f"Inputs, labels and weights must have one length, but they have {sorted(sizes)}."
        )
    return sizes.pop()


def select(examples: Any, rows: Any) -> Any:
    return tf.nest.map_structure(lambda part: tf.gather(part, rows), examples)


def random_seed() -> int:
    """A seed that follows `keras.utils.set_random_seed`."""
    return int(np.random.randint(2**31))


def batched(
    examples: Any, batch_size: int | None, *, shuffle: bool = False, order: Any = None
) -> tf.data.Dataset:
    count = example_count(examples)
    if not count:
        raise VocabError("There are no examples: the inputs are empty.")
    rows = (
        tf.data.Dataset.range(count) if order is None else tf.data.Dataset.from_tensor_slices(order)
    )
    if shuffle:
        rows = rows.shuffle(count, seed=random_seed())
    return untuned(rows.batch(batch_size or 32).map(lambda batch: select(examples, batch)))


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Without the autotuning thread, whose sleep can hold up the end of a pass by seconds."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def mapped_outside(dataset: tf.data.Dataset, function: Any) -> tf.data.Dataset:
    """`dataset.map` for a tf.function, called from a thread of the pipeline.

    Inside the pipeline's graph, a tokenizer would be optimized anew for every iterator, which adds
    about a second to each epoch and to each call of `predict`.
    """
    concrete = function.get_concrete_function(dataset.element_spec)
    signature = tf.nest.map_structure(tf.type_spec_from_value, concrete.structured_outputs)

    def results() -> Iterator[Any]:
        try:
            yield from map(concrete, dataset)
        except tf.errors.InvalidArgumentError as error:  # tf.data would report it as unknown
            raise VocabError(error.message) from None

    mapped = tf.data.Dataset.from_generator(results, output_signature=signature)
    count = dataset.cardinality()
    return mapped.apply(tf.data.experimental.assert_cardinality(count)) if count > 0 else mapped


def _batch_spec(part: Any) -> tf.TypeSpec:
    shape = [None, *part.shape[1:]]
    if isinstance(part, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, part.dtype, part.ragged_rank, part.row_splits.dtype)
    return tf.TensorSpec(shape, part.dtype)


def run_on_batch(function: Any, batch: Any) -> Any:
    """Call a tf.function, without a new trace for each batch size."""
    return function.get_concrete_function(tf.nest.map_structure(_batch_spec, batch))(batch)


def dataset_from(stream: Any, convert: Any) -> tf.data.Dataset:
    """A dataset of `convert(batch)` for the batches of a generator or PyDataset."""
    if isinstance(stream, keras.utils.PyDataset):
        first = stream[0]

        def epoch() -> Iterable[Any]:
            stream.on_epoch_begin()
            yield from map(
                stream.__getitem__,
                range(stream.num_batches) if stream.num_batches else itertools.count(),
            )
            stream.on_epoch_end()
    else:
        first = next(stream)
        remaining = itertools.chain([first], stream)

        def epoch() -> Iterable[Any]:
            return remaining

    signature = tf.nest.map_structure(_batch_spec, convert(first))
    dataset = untuned(
        tf.data.Dataset.from_generator(lambda: map(convert, epoch()), output_signature=signature)
    )
    count = getattr(stream, "num_batches", None)
    return dataset.apply(tf.data.experimental.assert_cardinality(count)) if count else dataset
