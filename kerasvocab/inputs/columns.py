"""A model's inputs, labels and weights as users hold them, turned into tensors."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import sequences, texts, word_lists
from kerasvocab.inputs.texts import Text
from kerasvocab.util import forks

Batch: TypeAlias = tf.Tensor | tf.RaggedTensor
# One input's values, a list of those for several inputs, a dict or table of them, or a stream.
Inputs: TypeAlias = Text | Iterable[object] | Mapping[str, object] | keras.utils.PyDataset
# One label or weight for each text or token. For several outputs, a list or dict of those.
Targets: TypeAlias = Iterable[object] | Mapping[str, Iterable[object]]
# Tensors in the structure of a model's inputs or outputs: one, a tuple or a dict.
Nested: TypeAlias = Any


def model_inputs(structure: Nested, x: Any, for_tagger: bool = False) -> Nested:
    """`x` in the structure of a model's symbolic inputs."""
    forks.require_tensorflow()
    declared = keras.tree.flatten(structure)
    is_keyed = isinstance(structure, dict)
    keys = keras.tree.flatten({key: key for key in structure}) if is_keyed else []
    names = keys or [tensor.name for tensor in declared]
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
        if is_wrapped and for_tagger and isinstance(x[0], np.ndarray):  # or one sentence's words
            is_wrapped = not word_lists.are_word_lists(x)
        given = [x[0] if is_wrapped else x]
    elif isinstance(x, list | tuple) and len(x) == len(declared):
        given = list(x)
    else:
        raise VocabError(
            f"The model has {len(declared)} inputs. Pass a list of that many, "
            f"or a dict with the keys {names}."
        )
    tensors = [
        _input(value, tensor, for_tagger) for value, tensor in zip(given, declared, strict=True)
    ]
    return keras.tree.lists_to_tuples(keras.tree.pack_sequence_as(structure, tensors))


def _input(value: Any, declared: keras.KerasTensor, for_tagger: bool) -> Batch:
    if declared.dtype != "string":
        if tf.is_tensor(value):
            return value
        value = [value] if np.isscalar(value) else value
        return tf.cast(numbers(value, as_rows=declared.ragged), declared.dtype)
    strings = texts.as_tensor(value, for_tagger=for_tagger)
    if isinstance(strings, tf.RaggedTensor) or declared.shape[1:] not in ((), (1,)):
        return strings
    column = texts.as_column(strings)
    return column[:, None] if declared.shape[1:] else column


def labels(values: Any, *, as_rows: bool = False) -> Batch:
    """Numbers as `numbers` gives them, or names: a column, or ragged rows."""
    if (
        tf.is_tensor(values)
        or getattr(values, "ndim", 1) > 1
        and np.asarray(values).dtype.kind in "biuf"
    ):
        return numbers(values, as_rows=as_rows)
    values = values.to_numpy() if texts.column_names(values) else values
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return texts.as_tensor(values)
    listed = sequences.as_list(values)
    has_rows = any(map(_is_row, listed[:1]))
    if has_rows:
        listed = [sequences.as_list(row) if _is_row(row) else [row] for row in listed]
    flat = [name for row in listed for name in row] if has_rows else listed
    if not any(isinstance(name, str | bytes) for name in flat):
        return numbers(listed, as_rows=as_rows)
    names = texts.as_tensor([str(name) if isinstance(name, Integral) else name for name in flat])
    if not has_rows:
        return names
    return tf.RaggedTensor.from_row_lengths(names, np.array(list(map(len, listed)), np.int32))


def _is_row(item: object) -> bool:
    return isinstance(item, list | tuple | set | frozenset) or len(getattr(item, "shape", ())) > 0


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
            f"Labels, weights and numeric inputs must be numbers, not {array.flat[0]!r:.40}. "
            "To train on names, give them to the model: TextModel(..., labels=names)."
        )
    tensor = _with_keras_dtype(tf.constant(array))
    if as_rows and array.ndim > 1 and sequences.is_listed(values):
        return tf.RaggedTensor.from_row_splits(*sequences.as_rows(tensor), validate=False)
    return tensor


def _with_keras_dtype(values: Batch) -> Batch:
    if values.dtype == tf.bool:
        return tf.cast(values, tf.int32)
    return tf.cast(values, keras.config.floatx()) if values.dtype.is_floating else values
