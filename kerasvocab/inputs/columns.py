"""A model's inputs, labels and weights as users hold them, turned into tensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import nesting, sequences, texts
from kerasvocab.inputs.nesting import Purpose
from kerasvocab.inputs.texts import Text, column_names
from kerasvocab.util import forks

Batch: TypeAlias = tf.Tensor | tf.RaggedTensor
# One input's values, a list of those for several inputs, a dict or table of them, or a stream.
Inputs: TypeAlias = Text | Iterable[object] | Mapping[str, object] | keras.utils.PyDataset
# One label or weight for each text or token. For several outputs, a list or dict of those.
Targets: TypeAlias = Iterable[object] | Mapping[str, Iterable[object]]
# Tensors in the structure of a model's inputs or outputs: one, a tuple or a dict.
Tensors: TypeAlias = Batch | Sequence["Tensors"] | Mapping[str, "Tensors"]
Examples: TypeAlias = tuple[Tensors, ...]  # inputs, and maybe targets and weights, of one length

_NAMES_ADVICE = "To train on names, give them to the model: TextModel(..., labels=names)."


def model_inputs(structure: Tensors, x: Any, purposes: Sequence[Purpose]) -> Tensors:
    """`x` in the structure of a model's symbolic inputs."""
    forks.require_tensorflow()
    declared = keras.tree.flatten(structure)
    keys = keras.tree.flatten({k: k for k in structure}) if isinstance(structure, dict) else []
    names = keys or [tensor.name for tensor in declared]
    if present := list(x) if isinstance(x, Mapping) else column_names(x):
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
        if is_wrapped and nesting.is_row(x[0]) and declared[0].dtype == "string":
            is_wrapped = purposes[0] != "tagging" or nesting.layout_of(x, "tagging") != "words"
        given = [x[0] if is_wrapped else x]
    elif isinstance(x, list | tuple) and len(x) == len(declared):
        given = list(x)
    else:
        raise VocabError(
            f"The model has {len(declared)} inputs. Pass a list of that many, "
            f"or a dict with the keys {names}."
        )
    tensors = list(map(_input, given, declared, purposes))
    return keras.tree.lists_to_tuples(keras.tree.pack_sequence_as(structure, tensors))


def _input(value: Any, declared: keras.KerasTensor, purpose: Purpose) -> Batch:
    if declared.dtype != "string":
        if tf.is_tensor(value):
            return value
        value = [value] if np.isscalar(value) else value
        return tf.cast(numbers(value, as_rows=declared.ragged), declared.dtype)
    if declared.shape[1:] not in ((), (1,)) and not declared.ragged and purpose != "whole":
        return texts.as_table(value)
    strings = texts.as_tensor(value, purpose)
    if isinstance(strings, tf.RaggedTensor) or declared.ragged:
        return strings
    column = texts.as_column(strings)
    return column[:, None] if declared.shape[1:] else column


def as_columns(values: Any) -> dict[Any, Batch]:
    """The columns of a table or a dict, in their order. None for anything else."""
    names = list(values) if isinstance(values, Mapping) else column_names(values)
    return {name: labels(values[name]) for name in names}


def stacked(table: Mapping[Any, tf.Tensor]) -> tf.Tensor:
    dtypes = {column.dtype for column in table.values()}
    if len(dtypes) > 1 and tf.string in dtypes:
        raise VocabError(
            f"The targets {list(table)!r:.100} mix names and numbers. Pass one column."
        )
    dtype = dtypes.pop() if len(dtypes) == 1 else keras.config.floatx()
    return tf.stack([tf.cast(column, dtype) for column in table.values()], -1)


def labels(values: Any, *, as_rows: bool = False, allows_missing: bool = False) -> Batch:
    """Numbers as `numbers` gives them, or names: a column, or ragged rows."""
    kind = values.dtype.kind if isinstance(getattr(values, "dtype", None), np.dtype) else "O"
    if tf.is_tensor(values):
        return values
    if kind in "biuf":
        return numbers(values, as_rows=as_rows)
    listed = sequences.as_list(values)
    if not allows_missing:
        _require_present(listed)
    has_rows = any(map(_is_row, listed[:1]))
    if has_rows:
        listed = [sequences.as_list(row) if _is_row(row) else [row] for row in listed]
    flat = [name for row in listed for name in row] if has_rows else listed
    if not any(isinstance(name, str | bytes) for name in flat):
        return numbers(listed, as_rows=as_rows)
    names = texts.as_tensor([str(name) if isinstance(name, Integral) else name for name in flat])
    if not has_rows:
        return names
    if getattr(values, "ndim", 1) == 2 or (not as_rows and set(map(len, listed)) == {1}):
        return tf.reshape(names, [len(listed), -1])
    return tf.RaggedTensor.from_row_lengths(names, np.array(list(map(len, listed)), np.int32))


def _require_present(rows: Iterable[Any]) -> None:
    for number, row in enumerate(rows):
        if type(row) is not str and any(map(nesting.is_missing, row if _is_row(row) else [row])):
            raise VocabError(f"In row {number}, a value is missing: {row!r:.60}. Drop that row.")


def _is_row(item: object) -> bool:
    return isinstance(item, list | tuple | set | frozenset) or len(getattr(item, "shape", ())) > 0


def numbers(values: Any, *, as_rows: bool = False) -> Batch:
    """Rows of unequal length become ragged. With `as_rows`, so do lists of one length."""
    if tf.is_tensor(values) and values.dtype == tf.string:
        raise VocabError(_NAMES_ADVICE)
    if tf.is_tensor(values):
        return values
    if isinstance(values, Iterator) or hasattr(values, "to_pylist"):
        values = sequences.as_list(values)
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        _require_present(values)
        return _with_keras_dtype(sequences.as_ragged(values))
    if array.dtype.kind not in "biuf":
        _require_present(array)
        raise VocabError(
            f"Labels, weights and numeric inputs must be numbers, not {array.flat[0]!r:.40}. "
            + _NAMES_ADVICE
        )
    tensor = _with_keras_dtype(tf.constant(array))
    if as_rows and array.ndim > 1 and sequences.is_listed(values):
        return tf.RaggedTensor.from_row_splits(*sequences.as_rows(tensor), validate=False)
    return tensor


def _with_keras_dtype(values: Batch) -> Batch:
    if values.dtype == tf.bool:
        return tf.cast(values, tf.int32)
    return tf.cast(values, keras.config.floatx()) if values.dtype.is_floating else values
