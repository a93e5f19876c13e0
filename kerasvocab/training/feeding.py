"""From the data that users pass to `fit` and `predict`, to batches for the numeric stage."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import plain_errors
from kerasvocab.inputs import columns
from kerasvocab.inputs.columns import Inputs, Targets
from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.layers import whole_model
from kerasvocab.training import datasets
from kerasvocab.training.datasets import Examples
from kerasvocab.training.outputs import Output
from kerasvocab.training.stages import Encoded, Stages

_CHECKED_AT_ONCE = 1024


class Batches(NamedTuple):
    """Raw batches of (inputs, *targets)."""

    each: Callable[[], Iterable[Examples]]  # one pass
    spec: Examples
    size: int | None  # the number of batches
    dataset: tf.data.Dataset | None = None  # the same, where it needs no Python


def _of_dataset(dataset: tf.data.Dataset) -> Batches:
    count = int(dataset.cardinality())
    return Batches(lambda: dataset, dataset.element_spec, count if count > 0 else None, dataset)


def settled(x: Inputs) -> Inputs:
    """A generator of single texts becomes a list. One of batches stays a stream."""
    if not isinstance(x, Iterator):
        return x
    first = list(itertools.islice(x, 1))
    if not first:
        raise VocabError("There are no examples: the generator is empty or used up.")
    is_batch = isinstance(first[0], Iterable) and not isinstance(first[0], str | bytes)
    is_batch = is_batch and getattr(first[0], "shape", None) != ()
    return itertools.chain(first, x) if is_batch else [*first, *x]


def is_stream(data: object) -> bool:
    """Whether `data` yields batches, as opposed to holding all examples."""
    return isinstance(data, tf.data.Dataset | keras.utils.PyDataset | Iterator)


def yields_encoded(data: object) -> bool:
    return isinstance(data, tf.data.Dataset) and isinstance(
        keras.utils.unpack_x_y_sample_weight(data.element_spec)[0], Encoded
    )


def has_several_workers(model: keras.Model) -> bool:
    return isinstance(model.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy)


class Feeder:
    def __init__(self, model: keras.Model, stages: Stages) -> None:
        self._model, self._stages = model, stages
        self._traced: dict[object, Callable[..., Examples]] = {}

    def examples(
        self, x: Inputs, y: Targets | None = None, sample_weight: Targets | None = None
    ) -> tuple[Examples, ...]:
        """(inputs, *targets) as tensors."""
        if y is None and sample_weight is not None:
            raise VocabError("sample_weight needs labels.")
        stages, targets = self._stages, []
        if y is not None:
            targets.append(
                stages.outputs.map(
                    lambda rows, out: columns.numbers(rows, as_rows=stages.takes_token_labels(out)),
                    y,
                )
            )
        if sample_weight is not None:
            targets.append(stages.outputs.map(lambda rows, _: columns.numbers(rows), sample_weight))
        return columns.model_inputs(self._model, x), *targets

    def split(
        self, x: Inputs, y: Targets | None, sample_weight: Targets | None, share: float
    ) -> tuple[Examples, Examples]:
        """The last examples are held out, as in Keras."""
        if is_stream(x):
            raise VocabError("validation_split cannot divide a dataset. Pass validation_data.")
        examples = self.examples(x, y, sample_weight)
        count = datasets.example_count(examples)
        cut = math.floor(count * (1.0 - share))
        if not 0 < cut < count:
            raise VocabError(f"validation_split={share} leaves one side of {count} examples empty.")
        self._check_labels(examples)
        first, rest = np.split(np.arange(count), [cut])
        return datasets.select(examples, first), datasets.select(examples, rest)

    def batches(
        self,
        x: Inputs,
        y: Targets | None,
        sample_weight: Targets | None,
        batch_size: int | None,
        *,
        shuffle: bool = False,
    ) -> Batches:
        x = settled(x)
        if not is_stream(x):
            examples = self.examples(x, y, sample_weight)
            count = _count(examples)
            self._check_labels(examples)
            rows = tf.data.Dataset.range(count)
            rows = rows.shuffle(count, seed=datasets.random_seed()) if shuffle else rows
            chosen = rows.batch(batch_size or 32).map(functools.partial(datasets.select, examples))
            return _of_dataset(datasets.untuned(chosen))
        if y is not None or sample_weight is not None:
            raise VocabError("A dataset must yield its own labels and weights, as (texts, labels).")
        return self._stream(x, batch_size, shuffle, self._from_batch)

    def unlabelled(self, x: Inputs, batch_size: int | None, order: np.ndarray | None) -> Batches:
        """For `predict`. Without a dataset, which takes longer to start than a batch to run."""
        if is_stream(x):
            return self._stream(x, batch_size, False, lambda b: self._from_batch(b, labelled=False))
        examples, size = (x,), batch_size or 32
        count = _count(examples)
        rows = np.arange(count) if order is None else order

        def each() -> Iterator[Examples]:
            if count <= size and order is None:
                yield examples
                return
            for start in range(0, count, size):
                yield datasets.select(examples, rows[start : start + size])

        return Batches(each, datasets.spec_of(examples), math.ceil(count / size))

    def _from_batch(self, batch: object, labelled: bool = True) -> tuple[Examples, ...]:
        parts = batch if isinstance(batch, tuple) else (batch,)
        if len(self._model.inputs) > 1 and not keras.tree.is_nested(parts[0]):
            return self.examples(parts)
        return self.examples(*parts if labelled else parts[:1])

    def _stream(
        self, x: Any, batch_size: int | None, shuffle: bool, convert: Callable[[object], Examples]
    ) -> Batches:
        if isinstance(x, tf.data.Dataset):
            if any(spec.shape.rank == 0 for spec in tf.nest.flatten(x.element_spec)):
                x = x.ragged_batch(batch_size or 32)
            return _of_dataset(
                x.map(tf.autograph.experimental.do_not_convert(lambda *parts: convert(parts)))
            )
        if isinstance(x, keras.utils.PyDataset):
            first, count = x[0], x.num_batches
            each = functools.partial(
                _epoch, x, np.random.default_rng(datasets.random_seed()), shuffle
            )
        else:
            first, count = next(x), None
            each = functools.partial(iter, itertools.chain([first], x))

        def uniform(batch: object) -> Examples:
            """Python's numbers may be whole in one batch and not in the next."""
            inputs, *targets = convert(batch)
            return inputs, *tf.nest.map_structure(_as_floats, targets)

        inputs, *targets = datasets.spec_of(uniform(first))
        targets = [self._stages.outputs.map(self._of_any_width, target) for target in targets]
        spec = (inputs, *targets)
        return Batches(lambda: (_fitting(uniform(batch), spec) for batch in each()), spec, count)

    def _of_any_width(self, spec: tf.TypeSpec, output: Output) -> tf.TypeSpec:
        """Labels for each token may be padded batch by batch."""
        is_table = isinstance(spec, tf.TensorSpec) and spec.shape.rank > 1
        if is_table and self._stages.takes_token_labels(output) and output.shape[1] is None:
            return tf.TensorSpec([None, None, *spec.shape[2:]], spec.dtype)
        return spec

    def _check_labels(self, examples: tuple[Examples, ...]) -> None:
        """A wrong count is refused before training, and while the rows are in the user's order."""
        if len(examples) < 2 or not any(map(self._stages.takes_token_labels, self._stages.outputs)):
            return
        encode = self._encoder(datasets.spec_of(examples))
        rows = np.arange(datasets.example_count(examples))
        for start in range(0, len(rows), _CHECKED_AT_ONCE):
            with plain_errors():
                batch = datasets.select(examples, rows[start : start + _CHECKED_AT_ONCE])
                encode(batch, tf.constant(start))

    def _encoder(
        self, spec: Examples, *, training: bool = False, exact_widths: bool = False
    ) -> Callable[..., Examples]:
        """The host stage as a function of a batch and its first row's number."""
        model = self._model
        whole_model.check(model)
        coarse = bool(model.jit_compile) and not exact_widths and _ignores_padding(model)
        key = (repr(spec), training, coarse)
        if key not in self._traced:
            encode = functools.partial(self._stages.encode, training=training, coarse_widths=coarse)
            function = tf.function(lambda *given: encode(*given), autograph=False)
            self._traced[key] = function.get_concrete_function(spec, tf.TensorSpec([], tf.int32))
        return self._traced[key]

    def encode_one(self, batch: Examples, **options: bool) -> Examples:
        with plain_errors():
            return self._encoder(datasets.spec_of(batch), **options)(batch, tf.constant(0))

    def each_encoded(self, batches: Batches, **options: bool) -> Iterator[Examples]:
        encode, first_row = self._encoder(batches.spec, **options), 0
        for batch in batches.each():
            with plain_errors():
                encoded = encode(batch, tf.constant(first_row))
            yield encoded
            first_row = (first_row + tf.nest.flatten(batch)[0].shape[0]) % (1 << 30)

    def encoded(self, batches: Batches, **options: bool) -> tf.data.Dataset:
        """The host stage runs outside the pipeline's graph.

        Inside it, a tokenizer would be optimized anew for every iterator, which adds about a
        second to each epoch.
        """
        encode = self._encoder(batches.spec, **options)
        if has_several_workers(self._model):  # they shard a dataset by rewriting its graph
            raw = batches.dataset
            raw = (
                datasets.generated(batches.each, batches.spec, batches.size) if raw is None else raw
            )
            return raw.map(lambda *parts: encode(parts, tf.constant(0))).prefetch(4)
        spec = tf.nest.map_structure(tf.type_spec_from_value, encode.structured_outputs)  # type: ignore[attr-defined]
        each = functools.partial(self.each_encoded, batches, **options)
        return datasets.generated(each, spec, batches.size)


def _as_floats(target: columns.Batch) -> columns.Batch:
    return target if target.dtype == tf.string else tf.cast(target, keras.config.floatx())


def _fitting(batch: Examples, spec: Examples) -> Examples:
    specs, parts = tf.nest.flatten(spec), tf.nest.flatten(batch)
    if len(specs) != len(parts) or not all(
        wanted.is_compatible_with(part) for wanted, part in zip(specs, parts, strict=True)
    ):
        raise VocabError(
            "A batch has another form than the first one. Yield the same parts each time, "
            "as all lists or all arrays."
        )
    return batch


def _count(examples: Examples) -> int:
    if not (count := datasets.example_count(examples)):
        raise VocabError("There are no examples: the inputs are empty.")
    return count


def _epoch(
    stream: keras.utils.PyDataset, random: np.random.Generator, shuffle: bool
) -> Iterator[object]:
    stream.on_epoch_begin()
    count = stream.num_batches
    numbers = itertools.count() if count is None else range(count)
    yield from map(
        stream.__getitem__, random.permutation(count).tolist() if shuffle and count else numbers
    )
    stream.on_epoch_end()


def _ignores_padding(model: keras.Model) -> bool:
    """The check compares outputs only, and a penalty on activity would count the padding too."""
    is_penalized = any(layer.activity_regularizer for layer in layers_of(model, keras.Layer))
    return whole_model.is_independent(model) and not is_penalized
