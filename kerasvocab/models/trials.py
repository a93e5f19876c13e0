"""One run of a model on rows of chosen lengths, with a record of every step's tensors."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.graphs import HoldsModel
from kerasvocab.keras_compat.instances import Arguments, Call
from kerasvocab.keras_compat.internals import AnyTensor, layers_of, mask_of, with_mask
from kerasvocab.layers.base import OurLayer
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.models import probes
from kerasvocab.models.plan import Plan


def is_unknown(operation: object) -> bool:
    """Whether it runs code that is neither Keras's nor ours."""
    is_ours = type(operation).__module__.startswith("kerasvocab.")
    return not (internals.is_keras_own(operation) or is_ours) or isinstance(operation, HoldsModel)


@dataclasses.dataclass(eq=False)
class Record:
    """One call of a layer or operation."""

    operation: keras.Operation
    caller: "Record | None"
    inputs: list[AnyTensor]
    outputs: list[AnyTensor] | None = None  # None if it raised


@dataclasses.dataclass
class Run:
    # Each record twice, in the order of time: as its call begins, and then as it has ended.
    events: list[tuple[Record, bool]] = dataclasses.field(default_factory=list)
    error: Exception | None = None

    @property
    def records(self) -> list[Record]:
        return [record for record, has_ended in self.events if not has_ended]


@dataclasses.dataclass
class Trial:
    """A model, and the arguments whose rows it is tried on."""

    plan: Plan
    arguments: Arguments
    is_made_up: bool
    has_step_inputs: bool  # whether dense inputs have a row for each step, and are padded too
    is_precise: bool  # whether layers of mixed precision run in float32
    # Layers that draw a vector for each text at random, and what their outputs are like.
    samplers: dict[keras.Operation, Any] = dataclasses.field(default_factory=dict)

    def run(self, row: int, lengths: list[int]) -> Run:
        """The batch has copies of one row, which are cut or continued to these many tokens."""
        run = Run()

        def call_model() -> None:
            given = functools.partial(self._copies, row=row, lengths=lengths)
            args, kwargs = keras.tree.map_structure(given, self.arguments)
            recorder = _Recorder(
                run, lengths, self.samplers | (self._side_steps if self.is_made_up else {})
            )
            with recorder.watching(_operations_in(self.plan.model)):
                keras.Layer.__call__(self.plan.model, *args, **{**kwargs, "training": False})

        try:
            probes.isolated(
                self.plan.model,
                self.plan.wiring,
                call_model,
                self._trained_weights,
                self.is_precise,
            )
        except Exception as error:  # the user's layers can raise anything
            run.error = error
        return run

    def _copies(self, value: Any, row: int, lengths: list[int]) -> Any:
        if not (tf.is_tensor(value) and value.shape.rank) or isinstance(value, tf.SparseTensor):
            return value
        one = value[row % value.shape[0]]
        is_ragged = isinstance(value, tf.RaggedTensor)
        has_steps = is_ragged or (self.has_step_inputs and value.shape.rank > 1)
        if value.dtype == tf.string or not has_steps:
            copies = tf.gather(value, [row % value.shape[0]] * len(lengths))
            return tf.identity(copies)
        one = one.to_tensor() if isinstance(one, tf.RaggedTensor) else one
        one = one if len(one) else tf.ones([1, *one.shape[1:]], one.dtype)
        steps = tf.gather(one, np.concatenate([np.arange(n) % len(one) for n in lengths]))
        rows = tf.RaggedTensor.from_row_lengths(steps, lengths)
        if is_ragged:
            return rows
        side = self.plan.pads[0].padding if self.plan.pads else "post"
        return with_mask(MaskedPad(padding=side, pad_value=0, name="steps").call(rows), None)

    @functools.cached_property
    def _trained_weights(self) -> list[tuple[keras.Variable, tf.Tensor]]:
        """Weights that start at or near zero would hide what the padding will do later."""
        random, changed = np.random.default_rng(0), []
        with internals.eagerly():
            for weight in self.plan.model.trainable_weights:
                value = tf.convert_to_tensor(weight)
                if not value.dtype.is_floating:
                    continue
                is_small = (value == 0) | (tf.reduce_max(tf.abs(value)) < 1e-3)
                if tf.reduce_any(is_small):
                    # Noise for each column and a sign for each row vary a large matrix cheaply.
                    signs = random.choice([-1, 1], [*value.shape[:-1], 1][: value.shape.rank])
                    noise = signs * random.uniform(-0.2, 0.2, value.shape[-1:])
                    value = tf.where(is_small, tf.cast(noise, value.dtype), value)
                    changed.append(
                        (weight, weight.constraint(value) if weight.constraint else value)
                    )
        return changed

    @functools.cached_property
    def _side_steps(self) -> dict[keras.Operation, Any]:
        """The symbolic outputs of the steps that never meet a text, such as one on a year.

        Made-up inputs could make them fail, or give numbers so large that they drown the text.
        """
        on_path = {s for s in self.plan.steps if layers_of(s.operation, OurLayer)}
        for step in self.plan.steps:
            if any(slot.source in on_path for slot in step.inputs):
                on_path.add(step)
        busy = {step.operation for step in on_path}
        return {
            step.operation: step.outputs[0].tensor
            for step in self.plan.steps
            if step.operation not in busy and len(step.outputs) == 1
            if None not in step.outputs[0].tensor.shape[1:] and step.outputs[0].tensor.shape
        }


def _operations_in(model: keras.Layer) -> list[keras.Operation]:
    """The model and all that it calls, but for the insides of Keras's layers and ours."""
    found: dict[keras.Operation, None] = {}
    pending = [model]
    while pending:
        operation = pending.pop()
        if operation not in found and (graph := internals.graph_of(operation)):
            pending += graph.operations
        elif operation not in found and (
            is_unknown(operation) or isinstance(operation, keras.Model)
        ):
            is_holder = not isinstance(operation, keras.layers.RNN)
            pending += internals.sublayers_of(operation) if is_holder else []
        found[operation] = None
    return list(found)


class _Recorder:
    def __init__(self, run: Run, lengths: list[int], stand_ins: dict[keras.Operation, Any]) -> None:
        self._run, self._lengths, self._stand_ins = run, lengths, stand_ins
        self._thread, self._open = threading.get_ident(), list[Record]()

    @contextlib.contextmanager
    def watching(self, operations: list[keras.Operation]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for operation in operations:
                is_quantized = getattr(operation, "quantization_mode", None)
                call = getattr(operation, name := "quantized_call" if is_quantized else "call")
                watched = functools.wraps(call)(functools.partial(self._call, operation, call))
                stack.enter_context(internals.overriding([operation], name, watched))
            yield

    def _call(self, operation: keras.Operation, call: Call, /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != self._thread or not tf.executing_eagerly():
            return call(*args, **kwargs)
        caller = self._open[-1] if self._open else None
        record = Record(operation, caller, _tensors((args, kwargs)))
        self._run.events.append((record, False))
        self._open.append(record)
        if "training" in kwargs:  # as for dropout that stays on
            kwargs["training"] = False
        try:
            if operation in self._stand_ins:
                like = self._stand_ins[operation]
                results = tf.gather(probes.made_up(like, [""]), [0] * len(self._lengths))
            else:
                results = self._changed(record, call(*args, **kwargs))
        finally:
            self._open.pop()
        record.outputs = _tensors(results)
        self._run.events.append((record, True))
        return results

    def _changed(self, record: Record, results: Any) -> Any:
        operation = record.operation
        if isinstance(operation, VocabLookup) and isinstance(results, tf.RaggedTensor):
            return self._resized(operation, results.to_list())
        if not isinstance(operation, keras.layers.Embedding):
            return results
        own = mask_of(results)
        if (mask := mask_of(record.inputs[0]) if own is None else own) is None:
            return results
        # Padding that is small by chance would lose every maximum, and so go unnoticed.
        if operation.trainable:
            noise = np.random.default_rng(0).normal(0, 3, results.shape) * np.std(results)
            changed = tf.where(mask[..., None], results, tf.cast(noise, results.dtype))
        else:  # its zeros for padding stay zeros, which a sum may rely on
            changed = tf.where(mask[..., None], -tf.abs(results), results)
        return with_mask(changed, own)

    def _resized(self, lookup: VocabLookup, rows: list[list[int]]) -> tf.RaggedTensor:
        """Only the last row is the neighbour, also where a model parts its texts into more."""
        lengths, resized = [self._lengths[0]] * (len(rows) - 1) + self._lengths[-1:], []
        for row, length in zip(rows, lengths, strict=True):
            length = max(length - lookup.start - lookup.end, 0)
            own = row[lookup.start : len(row) - lookup.end]
            resized.append([*own, *probes.sample_ids(lookup.vocab, [length])[0]][:length])
        return lookup.with_markers(tf.ragged.constant(resized, tf.int32, ragged_rank=1))


def _tensors(values: object) -> list[AnyTensor]:
    return [value for value in keras.tree.flatten(values) if tf.is_tensor(value)]
