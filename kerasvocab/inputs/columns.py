"""A model's inputs, labels and weights as users hold them, turned into tensors."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import sequences, texts
from kerasvocab.inputs.texts import Text

Batch: TypeAlias = tf.Tensor | tf.RaggedTensor
# One input's values, a list of those for several inputs, a dict or table of them, or a stream.
Inputs: TypeAlias = Text | Iterable[object] | Mapping[str, object] | keras.utils.PyDataset
# One label or weight for each text or token. For several outputs, a list or dict of those.
Targets: TypeAlias = Iterable[object] | Mapping[str, Iterable[object]]
# Tensors in the structure of a model's inputs or outputs: one, a tuple or a dict.
Nested: TypeAlias = Any


def model_inputs(model: keras.Model, x: Any) -> Nested:
    """`x` in the structure of the model's inputs."""
    declared = model.inputs
    is_keyed = isinstance(model.input, dict)
    names = sorted(model.input) if is_keyed else [tensor.name for tensor in declared]
    if present := list(x) if isinstance(x, Mapping) else texts.column_names(x):
        if missing := [name for name in names if name not in present]:
            raise VocabError(
                f"The model's input {missing[0]!r} is not among {present!r:.200}. Pass a column, "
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
    tensors = [_input(value, tensor) for value, tensor in zip(given, declared, strict=True)]
    return keras.tree.lists_to_tuples(keras.tree.pack_sequence_as(model.input, tensors))


def _input(value: Any, declared: keras.KerasTensor) -> Batch:
    if declared.dtype != "string":
        if tf.is_tensor(value):
            return value
        value = [value] if np.isscalar(value) else value
        return tf.cast(numbers(value, as_rows=declared.ragged), declared.dtype)
    strings = texts.as_tensor(value)
    if declared.shape[1:] not in ((), (1,)):
        return strings
    column = texts.as_column(strings)
    return column[:, None] if declared.shape[1:] else column


def numbers_in(y: Targets) -> Batch | dict[str, Batch]:
    """One column of numbers, or a dict of them."""
    if isinstance(y, Mapping):
        return {name: numbers(values) for name, values in y.items()}
    return numbers(y)


def numbers(values: Any, *, as_rows: bool = False) -> Batch:
    """Rows of unequal length become ragged. With `as_rows`, so do lists of one length."""
    if tf.is_tensor(values):
        return values
    if isinstance(values, Iterator) or hasattr(values, "to_pylist"):
        values = sequences.as_list(values)
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        return _with_keras_dtype(sequences.as_ragged(values))
    if array.dtype.kind not in "biuf":
        raise VocabError(
            f"Labels, weights and numeric inputs must be numbers, not {array.flat[0]!r:.40}."
        )
    tensor = _with_keras_dtype(tf.constant(array))
    if as_rows and array.ndim > 1 and sequences.is_listed(values):
        return tf.RaggedTensor.from_row_splits(*sequences.as_rows(tensor), validate=False)
    return tensor


def _with_keras_dtype(values: Batch) -> Batch:
    if values.dtype == tf.bool:
        return tf.cast(values, tf.int32)
    return tf.cast(values, keras.config.floatx()) if values.dtype.is_floating else values
