"""Small tools for tf.data pipelines over examples: any nesting of tensors with one length."""

import functools
from collections.abc import Callable, Iterable
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Examples, Tensors

Structure = TypeVar("Structure", bound=Tensors)
RUN_BATCHES = 16
RUN = tf.TensorSpec([None, None], tf.string)


def example_count(examples: Tensors) -> int:
    sizes = {int(part.shape[0]) for part in keras.tree.flatten(examples)}
    if len(sizes) > 1:
        raise VocabError(
            f"Inputs, labels and weights must have one length, but they have {sorted(sizes)}."
        )
    return sizes.pop()


def size_of(batch: Tensors) -> tf.Tensor | int:
    first = tf.nest.flatten(batch)[0]
    if first.shape[0] is not None:
        return first.shape[0]
    return first.nrows(tf.int32) if isinstance(first, tf.RaggedTensor) else tf.shape(first)[0]


def select(examples: Structure, rows: tf.Tensor | np.ndarray) -> Structure:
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


def map_run(function: Callable[[Examples], Examples], run: tf.Tensor, spec: Examples) -> tf.Tensor:
    """`function` on each of some serialized batches, which can differ in their shapes."""
    return tf.map_fn(
        lambda batch: _serialized(function(_parsed(batch, spec))),
        run,
        parallel_iterations=1,
        infer_shape=False,
    )


def mapped_in_runs(
    batches: tf.data.Dataset, function: Callable[[tf.Tensor], tf.Tensor], spec: Examples, count: int
) -> tf.data.Dataset:
    """As `generated`, with one call of Python for several batches. `function` takes a run."""
    plain = tf.autograph.experimental.do_not_convert
    runs = untuned(batches.map(plain(lambda *batch: _serialized(batch))).batch(RUN_BATCHES))
    done = tf.data.Dataset.from_generator(lambda: map(function, runs), output_signature=RUN)
    dataset = done.prefetch(1).unbatch().map(plain(lambda batch: _parsed(batch, spec)))
    return untuned(dataset.apply(tf.data.experimental.assert_cardinality(count)).prefetch(2))


def _serialized(batch: Examples) -> tf.Tensor:
    return tf.stack(
        list(map(tf.io.serialize_tensor, tf.nest.flatten(batch, expand_composites=True)))
    )


def _parsed(serialized: tf.Tensor, spec: Examples) -> Examples:
    parts = [
        tf.ensure_shape(tf.io.parse_tensor(serialized[number], part.dtype), part.shape)
        for number, part in enumerate(tf.nest.flatten(spec, expand_composites=True))
    ]
    return tf.nest.pack_sequence_as(spec, parts, expand_composites=True)
