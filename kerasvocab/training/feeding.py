"""From the data that users pass to `fit` and `predict`, to batches for the device's stage."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import plain_errors
from kerasvocab.graph.tracing import Traced, spec_of
from kerasvocab.inputs import columns, nesting
from kerasvocab.inputs.columns import Examples, Inputs, Targets, Tensors
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.models.check import check
from kerasvocab.models.plan import plan_of
from kerasvocab.training import datasets, windows
from kerasvocab.training.batching import text_lengths
from kerasvocab.training.heads.base import Head, flat_values, require_each
from kerasvocab.training.stages import Encoded, Stages
from kerasvocab.util import forks, threads

_CHECKED_AT_ONCE = 1024


class Batches(NamedTuple):
    """Batches of (inputs, targets, weights), or of the first one or two, as tensors."""

    each: Callable[[], Iterable[Examples]]  # one pass
    spec: Examples
    size: int | None  # the number of batches
    dataset: tf.data.Dataset | None = None  # the same, where it needs no Python
    order: np.ndarray | None = None  # the rows' places in the user's data, if they were sorted

    @classmethod
    def of_dataset(cls, dataset: tf.data.Dataset) -> "Batches":
        count = int(dataset.cardinality())
        return cls(lambda: dataset, dataset.element_spec, count if count > 0 else None, dataset)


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
    """Its graphs depend on the loss, so each `compile` makes a new one."""

    def __init__(self, stages: Stages) -> None:
        self._stages, self._heads, self._model = stages, stages.heads, stages.plan.model
        self._encode = Traced(stages.encode)
        self._encode_run = Traced(_encode_run)
        self.first_alone = threads.FirstAlone()

    @property
    def _purposes(self) -> list[nesting.Purpose]:
        return self._stages.plan.purposes(any(head.tags_words for head in self._heads))

    def inputs(self, x: Inputs) -> Tensors:
        return columns.model_inputs(self._model.input, x, self._purposes)

    def examples(
        self,
        x: Inputs,
        y: Targets | None = None,
        sample_weight: Targets | None = None,
        *,
        first_row: tf.Tensor | int = 0,
    ) -> Examples:
        """The one way from the user's containers to checked tensors."""
        if y is None and sample_weight is not None:
            raise VocabError("sample_weight needs labels.")

        def weights(_: Head, values: Targets) -> columns.Batch:
            given = columns.numbers(values)
            is_finite = tf.math.is_finite(tf.cast(flat_values(given), tf.float32))
            return require_each(given, is_finite, first_row, "is no `sample_weight`.")

        parts = [
            (lambda head, values: head.targets(values, first_row), y),
            (weights, sample_weight),
        ]
        return self.inputs(x), *(self._heads.map(*part) for part in parts if part[1] is not None)

    def check(self, inputs: Tensors | None = None) -> None:
        """The padding check, which tries code that it does not know on the user's own batch."""
        with self.first_alone("check"):
            check(plan_of(self._model), None if inputs is None else ((inputs,), {}))

    def held(self, x: Inputs, y: Targets | None, sample_weight: Targets | None) -> Examples:
        """All examples at once. A wrong count of tags is refused while the rows are in order."""
        examples = self.examples(x, y, sample_weight)
        count = datasets.example_count(examples)
        self.check(examples[0])
        chunks = (
            (datasets.select(examples, np.arange(n, min(n + _CHECKED_AT_ONCE, count))), n)
            for n in range(0, count, _CHECKED_AT_ONCE)
        )
        if count and (pad := windows.pad_to_fill(self._heads, examples)):
            # Cut here, the windows are shuffled and batched like texts.
            with plain_errors():
                parts = [windows.cut(chunk, tf.constant(n), pad) for chunk, n in chunks]
            return tf.nest.map_structure(lambda *each: tf.concat(each, 0), *parts)
        if y is not None and any(head.has_tokens for head in self._heads):
            for chunk, first_row in chunks:
                self.encode(chunk, first_row)
        return examples

    def labelled(
        self,
        x: Inputs,
        y: Targets | None,
        sample_weight: Targets | None,
        batch_size: int | None,
        *,
        shuffle: bool = False,
        validation_split: float = 0.0,
        validation_batch_size: int | None = None,
    ) -> list[Batches]:
        """The batches. With a `validation_split`, also those of the last examples, as in Keras."""
        if is_stream(x := self._listed_unless_batches(x)):
            if y is not None or sample_weight is not None:
                raise VocabError(
                    "A dataset must yield its own labels and weights, as (texts, labels)."
                )
            if validation_split:
                raise VocabError("validation_split cannot divide a dataset. Pass validation_data.")
            return [self._stream(x, batch_size, shuffle, part_count=3)]
        examples = self.held(x, y, sample_weight)
        if not (count := datasets.example_count(examples)):
            raise VocabError("There are no examples: the inputs are empty.")
        cut = math.floor(count * (1.0 - validation_split))
        if validation_split and not 0 < cut < count:
            raise VocabError(
                f"validation_split={validation_split} leaves one side of {count} examples empty."
            )
        first, rest = tf.data.Dataset.range(cut), tf.data.Dataset.range(cut, count)
        first = first.shuffle(cut, seed=datasets.random_seed()) if shuffle else first
        sides = [
            first.batch(batch_size or 32),
            rest.batch(validation_batch_size or batch_size or 32),
        ]
        select = functools.partial(datasets.select, examples)
        return [
            Batches.of_dataset(datasets.untuned(rows.map(select)))
            for rows in sides[: 1 + bool(validation_split)]
        ]

    def unlabelled(self, x: Inputs, batch_size: int | None, *, may_sort: bool = True) -> Batches:
        """For predictions. It makes no dataset, which takes longer to start than a batch to run."""
        if is_stream(x := self._listed_unless_batches(x)):
            return self._stream(x, batch_size, False, part_count=1)
        examples, size = self.held(x, None, None), batch_size or 32
        count = datasets.example_count(examples)
        sorts = may_sort and count > size and self._gains_from_sorting()
        order = np.argsort(text_lengths(examples), kind="stable") if sorts else None
        rows = np.arange(count) if order is None else order

        def each() -> Iterator[Examples]:
            for start in range(0, count, size):
                yield (
                    examples
                    if count <= size
                    else datasets.select(examples, rows[start : start + size])
                )

        return Batches(each, spec_of(examples), math.ceil(count / size), order=order)

    def _listed_unless_batches(self, x: Inputs) -> Inputs:
        """A generator of single texts, or of lists of words, becomes a list."""
        forks.require_tensorflow()
        if not isinstance(x, Iterator):
            return x
        head = list(itertools.islice(x, 1))
        if not head:
            raise VocabError("There are no examples: the generator is empty or used up.")
        is_one = not isinstance(head[0], Iterable) or isinstance(head[0], str | bytes)
        if isinstance(head[0], list) and len(self._model.inputs) == 1:
            head += itertools.islice(x, nesting.SAMPLE_ROWS - 1)
            is_one = nesting.layout_of(head, self._purposes[0], is_stream=True) == "words"
        is_one = is_one or getattr(head[0], "shape", None) == ()
        return [*head, *x] if is_one else itertools.chain(head, x)

    def _stream(self, x: Any, batch_size: int | None, shuffle: bool, part_count: int) -> Batches:
        def converted(first_row: Any, batch: object) -> tuple[Any, Examples]:
            """The next batch's first row, and this one as tensors."""
            parts = batch if isinstance(batch, tuple) else (batch,)
            if len(self._model.inputs) > 1 and not keras.tree.is_nested(parts[0]):
                parts = (parts,)
            examples = self.examples(*parts[:part_count], first_row=first_row)
            return (first_row + datasets.size_of(examples)) % (1 << 30), examples

        if isinstance(x, tf.data.Dataset):
            self.check()
            if any(spec.shape.rank == 0 for spec in tf.nest.flatten(x.element_spec)):
                x = x.ragged_batch(batch_size or 32)
            return Batches.of_dataset(
                x.scan(0, tf.autograph.experimental.do_not_convert(converted))
            )
        if isinstance(x, keras.utils.PyDataset):
            first, count = x[0], x.num_batches
            random = np.random.default_rng(datasets.random_seed())
            raw = functools.partial(_epoch, x, random, shuffle)
        else:
            first, count = next(x), None
            raw = functools.partial(iter, itertools.chain([first], x))
        inputs, *targets = _with_float_targets(converted(0, first)[1])
        self.check(inputs)
        spec = (spec_of(inputs), *(self._heads.map(_of_any_width, spec_of(y)) for y in targets))

        def each() -> Iterator[Examples]:
            row = 0
            for batch in raw():
                row, examples = converted(row, batch)
                yield _fitting(_with_float_targets(examples), spec)

        return Batches(each, spec, count)

    def _options(self, exact_widths: bool = False, **options: Hashable) -> dict[str, Hashable]:
        """Widths are rounded up for XLA, unless a penalty on activity would count the padding."""
        layers = layers_of(self._model, keras.Layer) if self._model.jit_compile else []
        may_round = layers and not any(layer.activity_regularizer for layer in layers)
        return {**options, "coarse_widths": bool(may_round and not exact_widths)}

    def encode(self, batch: Examples, first_row: int = 0, **options: Any) -> Examples:
        """The host stage."""
        with plain_errors():
            return self._encode.run(batch, tf.constant(first_row), **self._options(**options))

    def encode_all(
        self, x: Inputs, y: Targets | None, sample_weight: Targets | None, **options: Any
    ) -> tuple[Tensors | None, ...]:
        """As one batch of inputs, targets and weights."""
        examples = self.examples(x, y, sample_weight)
        self.check(examples[0])
        return keras.utils.unpack_x_y_sample_weight(self.encode(examples, **options))

    def each_encoded(self, batches: Batches, **options: Any) -> Iterator[Examples]:
        first_row = 0
        for batch in batches.each():
            yield self.encode(batch, first_row, **options)
            first_row = (first_row + int(datasets.size_of(batch))) % (1 << 30)

    def dataset(self, batches: Batches, **options: Any) -> tf.data.Dataset:
        """Encoded batches for Keras's loops. The host stage runs outside the pipeline's graph.

        Inside it, a tokenizer would be optimized anew for every iterator, which adds about a
        second to each epoch.
        """
        encode = self._encode.graph(batches.spec, tf.constant(0), **self._options(**options))
        if has_several_workers(self._model):  # they shard a dataset by rewriting its graph
            raw = batches.dataset
            raw = datasets.generated(*batches[:3]) if raw is None else raw
            return raw.map(lambda *parts: encode(parts, tf.constant(0))).prefetch(4)
        spec = tf.nest.map_structure(tf.type_spec_from_value, encode.structured_outputs)  # type: ignore[attr-defined]
        if batches.dataset is not None and batches.size and self._suits_runs(batches):
            function = self._encode_run.graph(datasets.RUN, encode=encode)
            return datasets.mapped_in_runs(batches.dataset, function, spec, batches.size)
        return datasets.generated(lambda: self.each_encoded(batches, **options), spec, batches.size)

    def _suits_runs(self, batches: Batches) -> bool:
        """Many small batches. A tagger's errors need row numbers, which a run does not keep."""
        sizes = (part.shape[1:].num_elements() or 1 for part in tf.nest.flatten(batches.spec))
        is_many = (batches.size or 0) >= 4 * datasets.RUN_BATCHES
        return is_many and max(sizes) <= 1024 and not any(head.has_tokens for head in self._heads)

    def _gains_from_sorting(self) -> bool:
        is_stateful = any(layer.stateful for layer in layers_of(self._model, keras.layers.RNN))
        has_text = any(tensor.dtype == "string" for tensor in self._model.inputs)
        varies = any(pad.pad_to == "longest" for pad in self._stages.plan.pads)
        return varies and has_text and not is_stateful


def _encode_run(run: tf.Tensor, encode: tf.types.experimental.ConcreteFunction) -> tf.Tensor:
    spec = encode.structured_input_signature[0][0]
    return datasets.map_run(lambda batch: encode(batch, tf.constant(0)), run, spec)


def _of_any_width(head: Head, spec: tf.TypeSpec) -> tf.TypeSpec:
    """Labels for each token may be padded batch by batch."""
    is_table = isinstance(spec, tf.TensorSpec) and spec.shape.rank > 1
    if is_table and head.has_tokens and head.output.shape[1] is None:
        return tf.TensorSpec([None, None, *spec.shape[2:]], spec.dtype)
    return spec


def _with_float_targets(examples: Examples) -> Examples:
    """Python's numbers may be whole in one batch and not in the next."""

    def as_floats(target: columns.Batch) -> columns.Batch:
        return target if target.dtype == tf.string else tf.cast(target, keras.config.floatx())

    return examples[0], *tf.nest.map_structure(as_floats, examples[1:])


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


def _epoch(
    stream: keras.utils.PyDataset, random: np.random.Generator, shuffle: bool
) -> Iterator[object]:
    stream.on_epoch_begin()
    count = stream.num_batches
    if stream.workers > 1 or stream.use_multiprocessing:
        yield from internals.batches_by_workers(stream, shuffle, int(random.integers(1 << 31)))
    else:
        numbers = itertools.count() if count is None else range(count)
        yield from map(
            stream.__getitem__, random.permutation(count).tolist() if shuffle and count else numbers
        )
    stream.on_epoch_end()
