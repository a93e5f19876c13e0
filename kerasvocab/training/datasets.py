"""Small tools for tf.data pipelines over examples: any nesting of tensors with one length."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Nested

Examples: TypeAlias = Nested  # tensors that all have one length


def example_count(examples: Examples) -> int:
    sizes = {int(part.shape[0]) for part in keras.tree.flatten(examples)}
    if len(sizes) > 1:
        raise VocabError(
            f"Inputs, labels and weights must have one length, but they have {sorted(sizes)}."
        )
    return sizes.pop()


def select(examples: Examples, rows: tf.Tensor | np.ndarray) -> Examples:
    def chosen(part: tf.Tensor | tf.RaggedTensor) -> tf.Tensor | tf.RaggedTensor:
        if isinstance(part, tf.Tensor):  # several times as quick to call
            return tf.raw_ops.GatherV2(params=part, indices=rows, axis=0)
        return tf.gather(part, rows)

    return tf.nest.map_structure(chosen, examples)


def random_seed() -> int:
    """A seed that follows `keras.utils.set_random_seed`."""
    return int(np.random.randint(2**31))


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Without the autotuning thread, whose sleep can hold up the end of a pass by seconds."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def spec_of(batch: Examples) -> Examples:
    """For batches of any size."""

    def spec(part: tf.Tensor | tf.RaggedTensor) -> tf.TypeSpec:
        shape = [None, *part.shape[1:]]
        if isinstance(part, tf.RaggedTensor):
            return tf.RaggedTensorSpec(shape, part.dtype, part.ragged_rank, part.row_splits.dtype)
        return tf.TensorSpec(shape, part.dtype)

    return tf.nest.map_structure(spec, batch)


def generated(
    batches: Callable[[], Iterable[Examples]], spec: Examples, count: int | None
) -> tf.data.Dataset:
    """What `batches()` yields, made a few steps ahead on a thread of the pipeline."""
    # Ragged and sparse tensors cross as their parts, or each would be serialized on the way.
    parts = functools.partial(tf.nest.flatten, expand_composites=True)
    dataset = tf.data.Dataset.from_generator(
        lambda: (tuple(parts(batch)) for batch in batches()), output_signature=tuple(parts(spec))
    )
    whole = functools.partial(tf.nest.pack_sequence_as, spec, expand_composites=True)
    dataset = dataset.map(tf.autograph.experimental.do_not_convert(lambda *flat: whole(flat)))
    if count:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    return untuned(dataset.prefetch(4))
