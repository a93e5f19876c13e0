"""Refuse a model in which a text's output depends on the other texts in its batch.

A text is run beside its copies, and then beside a longer one, which pads it. Every step's tensors
are compared, so that neither another input nor a later layer can hide a difference. What cannot be
judged in that way is refused too.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.instances import Arguments
from kerasvocab.keras_compat.internals import AnyTensor, layers_of, mask_of
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.positions import PositionEmbedding
from kerasvocab.models import advice, probes
from kerasvocab.models.plan import Plan
from kerasvocab.models.trials import Record, Run, Trial, is_unknown

_WIDEST = 256  # tokens, where no max_len says how long a text can be
_SLICES = ("GetItem", "Slice", "Take", "Cropping1D")  # which may reach only far into the padding


class _Unjudged(Exception):
    """These arguments could not show whether padding matters. Others may."""


@dataclasses.dataclass(eq=False)
class _Pair:
    """The same tensor in two runs."""

    record: Record  # of the second run
    is_output: bool
    first: AnyTensor
    second: AnyTensor


def check(plan: Plan, arguments: Arguments | None = None) -> None:
    """`arguments` are those of a call. If they are symbolic, only their form is used."""
    with plan.lock:
        if not plan.is_checked:
            for lookup in plan.lookups:
                lookup.vocab  # noqa: B018  (raises unless it is adapted)
            _Check(plan).run(arguments)
            plan.is_checked = True


class _Check:
    def __init__(self, plan: Plan) -> None:
        self._plan, model = plan, plan.model
        layers = layers_of(model, keras.Layer)
        self._has_unknown_code = any(map(is_unknown, layers))
        self._has_slices = any(type(s.operation).__name__ in _SLICES for s in plan.steps)
        stateful = [layer for layer in layers_of(model, keras.layers.RNN) if layer.stateful]
        sizes = [keras.tree.flatten(layer.states)[0].shape[0] for layer in stateful if layer.built]
        sizes += [tensor.shape[0] for tensor in plan.functional.inputs] if plan.functional else []
        self._batch_size = next(filter(None, sizes), None)
        limits = [pad.max_len or _WIDEST for pad in plan.pads if pad.pad_to == "longest"]
        positions = [layer.max_len for layer in layers_of(model, PositionEmbedding)]
        self._widest = min([max(limits, default=_WIDEST), *positions])
        self._shortest = max([1, *(lookup.start + lookup.end for lookup in plan.lookups)])
        self._is_half = any(layer.variable_dtype in ("float16", "bfloat16") for layer in layers)
        self._share = 0.0  # of a value, by which the current trial's rounding may change it

    def run(self, arguments: Arguments | None) -> None:
        plan = self._plan
        has_no_pad = bool(plan.lookups) and not plan.pads
        if has_no_pad and not layers_of(plan.model, BagOfTokens):
            self._try_empty_text(next(self._trials(arguments)))
        pads_to_longest = any(pad.pad_to == "longest" for pad in plan.pads)
        may_be_padded = pads_to_longest or (has_no_pad and self._has_unknown_code)
        has_loose_lookup = self._has_unknown_code and len(plan.lookups) > len(plan.pads)
        if (
            not (may_be_padded or has_loose_lookup)
            or self._batch_size == 1
            or self._widest <= self._shortest
        ):
            return
        reasons = []
        for trial in self._trials(arguments):
            self._share = 3e-4 if trial.is_precise and not self._is_half else 2e-2
            try:
                self._judge(trial)
                return
            except _Unjudged as reason:
                reasons.append(str(reason))
        if may_be_padded:  # else the lookups share fixed pads, as far as anything shows
            raise VocabError(advice.unjudged(reasons[0]))

    def _trials(self, arguments: Arguments | None) -> Iterator[Trial]:
        """On the caller's batch where unknown code might need it, and then on a made-up one."""
        if self._plan.functional:
            likes: Arguments = ((self._plan.functional.input,), {})
        else:
            likes = arguments or ((keras.KerasTensor([None], "string"),), {})

        def made_up(like: object) -> object:
            is_batch = isinstance(like, tf.Tensor | tf.RaggedTensor | keras.KerasTensor)
            return probes.made_up(like, [""]) if is_batch else like

        with tf.init_scope():
            choices = [(keras.tree.map_structure(made_up, likes), True)]
        given = list(filter(tf.is_tensor, keras.tree.flatten(arguments)))
        if arguments and self._has_unknown_code and all(map(_has_rows, given)):
            choices.insert(0, (arguments, False))
        # Code that names float16 itself runs only in its own precision.
        precisions = [True, False][: 1 + bool(internals.mixed_layers(self._plan.model))]
        for is_precise, (chosen, is_made_up) in itertools.product(precisions, choices):
            for has_step_inputs in [False, True][: len(keras.tree.flatten(likes[0]))]:
                yield Trial(self._plan, chosen, is_made_up, has_step_inputs, is_precise)

    def _run_both(self, trial: Trial, row: int, length: int, width: int) -> tuple[Run, Run]:
        width = min(width, self._widest)
        length = max(self._shortest, min(length, width - 1))
        # Batches of two sizes also show a step that mixes the rows.
        alone = [length] * (self._batch_size or 2)
        padded = [length] * ((self._batch_size or 3) - 1) + [width]
        runs = trial.run(row, alone), trial.run(row, padded)
        for number, pair in enumerate(_pairs(*runs)):
            if not self._differs(pair) or _may_be_scaled_again(pair):
                continue
            repeated, record = list(_pairs(runs[0], trial.run(row, alone))), pair.record
            if number >= len(repeated) or not self._differs(repeated[number]):
                raise VocabError(advice.leak(record, pair.is_output, runs[1]))
            # Drawing at random is harmless once the axis of steps is gone.
            if not any(map(_has_steps, itertools.islice(_pairs(*runs), number, None))):
                break
            is_sampler = pair.is_output and len(record.outputs or ()) == 1 and not _has_steps(pair)
            if not is_sampler or record.operation in trial.samplers:
                raise _Unjudged(f"{advice.named(record.operation)} draws at random.")
            trial.samplers[record.operation] = pair.first
            return self._run_both(trial, row, length, width)
        return runs

    def _judge(self, trial: Trial) -> None:
        """Keras's layers show a leak on short texts. Unknown code may need long ones."""
        lengths = (self._shortest, self._shortest + 3)
        runs = [self._run_both(trial, 0, length, 12) for length in lengths]
        if (
            self._has_unknown_code
            or self._has_slices
            or any(run.error for pair in runs for run in pair)
        ):
            lengths = (self._shortest + 3, self._widest * 2 // 3)
            runs += [self._run_both(trial, -n, x, self._widest) for n, x in enumerate(lengths)]
        for run in (run for pair in runs for run in pair if run.error):
            failed = [record for record in run.records if record.outputs is None]
            raise _Unjudged(advice.failure(failed[-1:], gist_of(run.error)))  # type: ignore[arg-type]
        if len(runs[0][0].records[0].inputs) > 1:
            self._require_text_to_show(list(_pairs(runs[0][0], runs[1][0])))

    def _differs(self, pair: _Pair) -> bool:
        """Whole numbers on the way may be places or widths, so only the model's own count."""
        is_final = pair.is_output and pair.record.caller is None
        is_vectors = isinstance(pair.first, tf.Tensor) and pair.first.dtype.is_floating
        if not (is_final or is_vectors) or pair.first.shape.rank == 0:
            return False
        alone, padded = _array(pair.first), _array(pair.second)
        is_time_major = any(pad.time_major for pad in self._plan.pads)
        return not any(
            _agree(*parts, self._share) for parts in _alignments(alone, padded, pair, is_time_major)
        )

    def _require_text_to_show(self, pairs: list[_Pair]) -> None:
        """Unknown code that gives the same for two texts would hide their padding as well."""
        pooled = [p for p in pairs if not _has_steps(p) and p.first.dtype.is_floating]
        shown = [
            p for p in pooled if not _agree(_array(p.first), _array(p.second), 10 * self._share)
        ]
        for record in dict.fromkeys(p.record for p in pairs if is_unknown(p.record.operation)):
            inputs = [p for p in pairs if p.record is record and not p.is_output]
            outputs = [p for p in pairs if p.record is record and p.is_output]
            is_mixing = any(map(_has_steps, inputs)) and any(p in pooled for p in inputs)
            pools = (is_mixing or record.caller is None) and not any(map(_has_steps, outputs))
            if pools and not any(_is_within(p.record, record) for p in shown if p not in inputs):
                raise _Unjudged(advice.insensitive(record.operation))

    def _try_empty_text(self, trial: Trial) -> None:
        size = self._batch_size or 2
        usual, empty = (trial.run(0, [length] * size) for length in (self._shortest + 3, 0))
        if _is_finite(usual) and not (empty.error or _is_finite(empty)):
            raise VocabError(
                'The model gives no number for a text without tokens, such as "!!!". '
                "Put MaskedPad after VocabLookup: it gives such a text one unknown token."
            )


def _has_rows(tensor: AnyTensor) -> bool:
    values = tensor.flat_values if isinstance(tensor, tf.RaggedTensor) else tensor
    return not tf.is_symbolic_tensor(values) and tensor.shape[:1] != [0]


def _pairs(first: Run, second: Run) -> Iterator[_Pair]:
    """A layer that is called once for each step has no counterpart, and its caller answers."""
    by_operation = [collections.defaultdict[object, list[Record]](list) for _ in range(2)]
    for run, calls in zip((first, second), by_operation, strict=True):
        for record in run.records:
            calls[record.operation].append(record)
    twins = {
        later: earlier
        for operation, calls in by_operation[1].items()
        if len(calls) == len(by_operation[0][operation])
        for earlier, later in zip(by_operation[0][operation], calls, strict=True)
    }
    for record, has_ended in second.events:
        if twin := twins.get(record):
            sides = (twin.outputs, record.outputs) if has_ended else (twin.inputs, record.inputs)
            for tensors in zip(sides[0] or (), sides[1] or (), strict=False):
                yield _Pair(record, has_ended, *tensors)


def _may_be_scaled_again(pair: _Pair) -> bool:
    """Own code may take a softmax over all steps, and then mask and scale it again."""
    caller, kinds = pair.record.caller, (keras.layers.Activation, keras.layers.Softmax)
    is_own_code = caller is not None and is_unknown(caller.operation)
    return is_own_code and pair.is_output and isinstance(pair.record.operation, kinds)


def _has_steps(pair: _Pair) -> bool:
    return pair.first.shape[1:] != pair.second.shape[1:] or isinstance(pair.first, tf.RaggedTensor)


def _is_within(inner: Record | None, outer: Record) -> bool:
    while inner and inner is not outer:
        inner = inner.caller
    return inner is outer


def _alignments(
    alone: np.ndarray, padded: np.ndarray, pair: _Pair, is_time_major: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The first text in both runs. Its steps are those of the mask, or lie at one end."""
    if alone.ndim != padded.ndim:
        return
    first_mask, second_mask = mask_of(pair.first), mask_of(pair.second)
    shapes = [None if mask is None else tuple(mask.shape) for mask in (first_mask, second_mask)]
    if shapes == [alone.shape[:2], padded.shape[:2]] and not is_time_major:
        yield alone[0][np.array(first_mask, bool)[0]], padded[0][np.array(second_mask, bool)[0]]
    ends = [
        [slice(size)] if size == full else [slice(size), slice(full - size, None)]
        for size, full in zip(alone.shape[1:], padded.shape[1:], strict=True)
    ]
    for first in [slice(1), slice(-1, None)][: 1 + is_time_major]:
        for others in itertools.product(*ends):
            yield alone[first], padded[(first, *others)]


def _array(tensor: AnyTensor) -> np.ndarray:
    if isinstance(tensor, tf.RaggedTensor):
        tensor = tensor[:1].to_tensor()
    elif isinstance(tensor, tf.SparseTensor):
        tensor = tf.sparse.to_dense(tf.sparse.reorder(tensor), validate_indices=False)
    array = np.asarray(tensor)
    return array.astype(np.float32) if tensor.dtype.is_floating else array


def _agree(first: np.ndarray, second: np.ndarray, share: float) -> bool:
    """Within a share of each value or of a typical one. So a large value hides no small one."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    sizes = np.abs(first[np.isfinite(first) & (first != 0)])
    typical = np.median(sizes) if sizes.size else 0
    return np.allclose(first, second, rtol=share, atol=share * typical + 1e-7, equal_nan=True)


def _is_finite(run: Run) -> bool:
    arrays = [] if run.error else list(map(_array, run.records[0].outputs or ()))
    return bool(arrays) and all(a.dtype.kind != "f" or (np.abs(a) < 1e30).all() for a in arrays)
