"""From the data that users pass to `fit` and `predict`, to batches for the numeric stage."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import plain_errors
from kerasvocab.inputs import columns
from kerasvocab.inputs.columns import Inputs, Nested, Targets
from kerasvocab.inputs.texts import column_names
from kerasvocab.keras_compat.internals import layers_of
from kerasvocab.layers import whole_model
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training import datasets
from kerasvocab.training.batching import text_lengths
from kerasvocab.training.datasets import Examples
from kerasvocab.training.outputs import Output
from kerasvocab.training.stages import Encoded, Stages
from kerasvocab.util import forks

_CHECKED_AT_ONCE = 1024


class Batches(NamedTuple):
    """Raw batches of (inputs, *targets)."""

    each: Callable[[], Iterable[Examples]]  # one pass
    spec: Examples
    size: int | None  # the number of batches
    dataset: tf.data.Dataset | None = None  # the same, where it needs no Python


@dataclasses.dataclass
class Ready:
    """Examples that are tensors already, and have been checked."""

    examples: Examples


def _of_dataset(dataset: tf.data.Dataset) -> Batches:
    count = int(dataset.cardinality())
    return Batches(lambda: dataset, dataset.element_spec, count if count > 0 else None, dataset)


def settled(x: Inputs) -> Inputs:
    """A generator of single texts becomes a list. One of batches stays a stream."""
    forks.require_tensorflow()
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

    def forget(self) -> None:
        """The form of the labels depends on the loss, so a new `compile` needs new traces."""
        self._traced.clear()

    def examples(
        self, x: Inputs, y: Targets | None = None, sample_weight: Targets | None = None
    ) -> tuple[Examples, ...]:
        """(inputs, *targets) as tensors."""
        if y is None and sample_weight is not None:
            raise VocabError("sample_weight needs labels.")
        outputs, targets = self._stages.outputs, []
        if len(outputs) > 1 and column_names(y):
            y = {name: cast(Any, y)[name] for name in column_names(y)}
        if y is not None:
            targets.append(outputs.map(self._labels, y))
        if sample_weight is not None:
            targets.append(outputs.map(lambda rows, _: columns.numbers(rows), sample_weight))
        return self.inputs(x), *targets

    def inputs(self, x: Inputs) -> Nested:
        return columns.model_inputs(self._model.input, x, self._stages.is_tagger)

    def _labels(self, values: Targets, output: Output) -> columns.Batch:
        head, has_steps = output.head, self._stages.takes_token_labels(output)
        if head is None:
            if tf.is_tensor(values) and values.dtype == tf.string:  # type: ignore[union-attr]
                raise VocabError(
                    "To train on names, give them to the model: TextModel(..., labels=names)."
                )
            return columns.numbers(values, as_rows=has_steps)
        # Lists of whole numbers are names if the names are numbers, and else rows of 0 and 1.
        lists_names = head.multi_label and all(isinstance(name, int) for name in head.names)
        return head.targets(columns.labels(values, as_rows=has_steps or lists_names))

    def split(
        self, x: Inputs, y: Targets | None, sample_weight: Targets | None, share: float
    ) -> tuple["Ready", "Ready"]:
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
        return Ready(datasets.select(examples, first)), Ready(datasets.select(examples, rest))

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
            examples = x.examples if isinstance(x, Ready) else self.examples(x, y, sample_weight)
            count = _count(examples)
            if not isinstance(x, Ready):
                self._check_labels(examples)
            rows = tf.data.Dataset.range(count)
            rows = rows.shuffle(count, seed=datasets.random_seed()) if shuffle else rows
            chosen = rows.batch(batch_size or 32).map(functools.partial(datasets.select, examples))
            return _of_dataset(datasets.untuned(chosen))
        if y is not None or sample_weight is not None:
            raise VocabError("A dataset must yield its own labels and weights, as (texts, labels).")
        return self._stream(x, batch_size, shuffle, self._from_batch)

    def unlabelled(
        self, x: Nested, batch_size: int | None, *, may_sort: bool = True
    ) -> tuple[Batches, np.ndarray | None]:
        """For predictions, from a stream or from `inputs`. Also the order, if that has changed.

        It makes no dataset, which takes longer to start than a batch to run.
        """
        if is_stream(x):
            convert = functools.partial(self._from_batch, labelled=False)
            return self._stream(x, batch_size, False, convert), None
        examples, size = (x,), batch_size or 32
        count = _count(examples)
        sorts = may_sort and count > size and _gains_from_sorting(self._model)
        order = np.argsort(text_lengths(x), kind="stable") if sorts else None
        rows = np.arange(count) if order is None else order

        def each() -> Iterator[Examples]:
            if count <= size and order is None:
                yield examples
                return
            for start in range(0, count, size):
                yield datasets.select(examples, rows[start : start + size])

        return Batches(each, datasets.spec_of(examples), math.ceil(count / size)), order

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
        if len(examples) < 2 or not self._stages.is_tagger:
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
        if batches.dataset is not None and batches.size and self._suits_runs(batches):
            if encode not in self._traced:
                from_start = lambda batch: encode(batch, tf.constant(0))  # noqa: E731
                self._traced[encode] = datasets.for_runs(from_start, batches.spec)
            return datasets.mapped_in_runs(
                batches.dataset, self._traced[encode], spec, batches.size
            )
        each = functools.partial(self.each_encoded, batches, **options)
        return datasets.generated(each, spec, batches.size)

    def _suits_runs(self, batches: Batches) -> bool:
        """Many small batches. A tagger's errors need row numbers, which a run does not keep."""
        sizes = (part.shape[1:].num_elements() or 1 for part in tf.nest.flatten(batches.spec))
        is_many = (batches.size or 0) >= 4 * datasets.RUN_BATCHES
        return is_many and max(sizes) <= 1024 and not self._stages.is_tagger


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


def _gains_from_sorting(model: keras.Model) -> bool:
    is_stateful = any(layer.stateful for layer in layers_of(model, keras.layers.RNN))
    has_text = any(tensor.dtype == "string" for tensor in model.inputs)
    varies = any(pad.pad_to == "longest" for pad in layers_of(model, MaskedPad))
    return varies and has_text and not is_stateful


def _ignores_padding(model: keras.Model) -> bool:
    """The check compares outputs only, and a penalty on activity would count the padding too."""
    is_penalized = any(layer.activity_regularizer for layer in layers_of(model, keras.Layer))
    return whole_model.is_independent(model) and not is_penalized
