"""Batches of texts of about the same length, so that little of a batch is padding."""

from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.inputs import columns
from kerasvocab.inputs import texts as text_inputs
from kerasvocab.inputs.columns import Inputs, Targets, Tensors
from kerasvocab.training import datasets

_BATCHES_PER_POOL = 100  # sorted together: more pads less, and fewer mixes the batches more


def text_lengths(inputs: Tensors) -> tf.Tensor:
    """Each example's bytes of text: a stand-in for its tokens that needs no vocabulary."""
    strings = [part for part in keras.tree.flatten(inputs) if part.dtype == tf.string]
    if not strings:
        raise VocabError("There are no texts to group by: no input holds strings.")
    lengths = [tf.strings.length(part) for part in strings]
    return tf.add_n([tf.reduce_sum(part, list(range(1, part.shape.rank))) for part in lengths])


def batch_by_length(
    texts: Inputs,
    labels: Targets | None = None,
    *,
    sample_weight: Targets | None = None,
    batch_size: int = 32,
    seed: int | None = None,
) -> tf.data.Dataset:
    """A dataset of raw texts and labels, grouped by length and shuffled anew for each epoch.

    Every example appears once an epoch. Use it with `MaskedPad(max_len, pad_to="longest")`.

    Args:
        texts: The texts, or a dict or DataFrame of a model's inputs. Or an unbatched
            `tf.data.Dataset` of examples, which is shuffled within a window of 400 batches.
        labels: A number or a name for each text, or a list of them, or a dict or DataFrame of
            such columns.
        sample_weight: One weight a text.
        batch_size: The number of examples in a batch. One batch may have fewer.
        seed: Makes the order repeatable.

    Example:
        >>> batches = batch_by_length(["a", "long", "b", "longer"], [0, 1, 0, 1], batch_size=2)
        >>> sorted(labels.numpy().tolist() for _, labels in batches)
        [[0, 0], [1, 1]]
    """
    pool_size = require_count("batch_size", batch_size) * _BATCHES_PER_POOL
    seed = datasets.random_seed() if seed is None else seed
    if isinstance(texts, tf.data.Dataset):
        if labels is not None or sample_weight is not None:
            raise VocabError("Put the labels and weights into the dataset, as (text, label) pairs.")
        specs = [spec for spec in tf.nest.flatten(texts.element_spec) if spec.dtype == tf.string]
        if any(spec.shape.rank and spec.shape[0] != 1 for spec in specs):
            raise VocabError("The dataset is batched already. Call .unbatch() on it first.")
        count = int(texts.cardinality())
        pools = texts.shuffle(4 * pool_size, seed=seed).ragged_batch(pool_size)
    else:
        examples = _examples(texts, labels, sample_weight)
        count = datasets.example_count(examples)
        rows = tf.data.Dataset.range(count).shuffle(max(count, 1), seed=seed)
        pools = rows.batch(pool_size).map(lambda batch: datasets.select(examples, batch))

    def cut(*parts: Tensors) -> tf.data.Dataset:
        pool = parts[0] if len(parts) == 1 else parts
        order = tf.argsort(text_lengths(parts[0]), stable=True)
        rows = tf.data.Dataset.from_tensor_slices(order).batch(batch_size)
        return rows.map(lambda batch: datasets.select(pool, batch))

    is_in_memory = not isinstance(texts, tf.data.Dataset)
    window = count // batch_size + 1 if is_in_memory else 4 * _BATCHES_PER_POOL
    batches = pools.flat_map(cut).shuffle(window, seed=seed)
    if is_in_memory:  # the user's own pipeline may need its tuning
        batches = datasets.untuned(batches)
    if count < 0:
        return batches
    return batches.apply(tf.data.experimental.assert_cardinality(-(-count // batch_size)))


def _examples(texts: Any, labels: Targets | None, sample_weight: Targets | None) -> Tensors:
    if labels is None and sample_weight is not None:
        raise VocabError("sample_weight needs labels.")
    if names := list(texts) if isinstance(texts, dict) else text_inputs.column_names(texts):
        inputs: Tensors = {name: _column(texts[name]) for name in names}
    else:
        inputs = text_inputs.as_tensor(text_inputs.many(texts))
        inputs = inputs if isinstance(inputs, tf.RaggedTensor) else text_inputs.as_column(inputs)
    targets = [
        columns.as_columns(part) or columns.labels(part)
        for part in (labels, sample_weight)
        if part is not None
    ]
    return (inputs, *targets) if targets else inputs


def _column(values: Any) -> tf.Tensor:
    values = list(values) if isinstance(values, Iterator) else values
    try:
        return columns.numbers(values)
    except VocabError:  # not numbers
        return text_inputs.as_tensor(values)
