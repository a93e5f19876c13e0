"""Find out whether a text's output depends on the other texts in its batch, by trying.

Reading the graph would refuse models that are right, such as one that passes a mask by hand. So
short texts are run beside their like, and then beside a long one, and the outputs are compared.
"""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import cudnn, internals, mask_mends
from kerasvocab.keras_compat.graphs import FlatGraph, Step, Values, upstream
from kerasvocab.keras_compat.internals import AnyTensor, layers_of, mask_of
from kerasvocab.layers import samples
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad

_SHORT = (1, 3, 2)  # in tokens
_LONG = (19, 7, 4)  # the first that the model can take
_ROWS = 5
_LOST_MASK = re.compile(r"(Layer '.*?' \(of type \w+\)) was passed an input with a mask")
_DEPENDS = "A text's prediction depends on the other texts in its batch. "
_OTHER_MENDS = (
    " Or pad to a fixed length, as in MaskedPad(max_len=200), which then is part of the model."
)


def check(model: keras.Model, example: object) -> bool:
    """Raise for a model that fails. False means that it could not be run on made-up inputs."""
    pads = layers_of(model, MaskedPad)
    lookups = [layer for layer in layers_of(model, VocabLookup) if not layer.invert]
    if all(pad.pad_to != "longest" for pad in pads) and (pads or not lookups):
        return True
    is_stateful = any(layer.stateful for layer in layers_of(model, keras.layers.RNN))
    if is_stateful or not all(lookup.origin for lookup in lookups):
        return False
    # A new thread is outside whatever graph, tape, strategy and Keras call the caller is in.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_Trial(model, example, lookups).run, bool(pads)).result()


class _Trial:
    def __init__(self, model: keras.Model, example: object, lookups: list[VocabLookup]) -> None:
        self._model, self._graph = model, internals.graph_of(model)
        self._vocabs = list(dict.fromkeys(lookup.vocab for lookup in lookups))
        if self._graph:
            self._like = self._graph.input
        else:
            self._like = keras.KerasTensor([None], "string") if example is None else example
        flat = keras.tree.flatten(self._like)
        self._rows = (self._graph and flat[0].shape[0]) or _ROWS
        dtypes = {layer.compute_dtype for layer in layers_of(model, keras.Layer)}
        self._warnings: list[warnings.WarningMessage] = []
        self._share = 2e-2 if dtypes & {"float16", "bfloat16"} else 1e-3

    def run(self, has_pad: bool) -> bool:
        with (
            warnings.catch_warnings(record=True) as self._warnings,
            tf.device("/device:CPU:0"),  # GPUs round more coarsely
            mask_mends.mended(),
            cudnn.without_cudnn(self._model),
            internals.in_full_precision(self._model),
            keras.StatelessScope(list(self._as_after_training())),
        ):
            warnings.simplefilter("always")
            return self._compare_widths() if has_pad else self._try_empty_text()

    def _as_after_training(self) -> Iterator[tuple[keras.Variable, tf.Tensor]]:
        """Weights that start as zeros would hide what the padding will do later."""
        random = np.random.default_rng(0)
        for weight in self._model.trainable_weights:
            value = tf.convert_to_tensor(weight)
            if value.dtype.is_floating and tf.reduce_any(value == 0):
                noise = tf.cast(random.uniform(-0.2, 0.2, value.shape[-1:]), value.dtype)
                value = tf.where(value == 0, noise * _signs(value, random), value)
                yield weight, weight.constraint(value) if weight.constraint else value

    def _inputs(self, lengths: Sequence[int]) -> Any:
        lengths = list(itertools.islice(itertools.cycle(lengths), self._rows))
        return keras.tree.map_structure(
            lambda like: samples.made_up_input(like, lengths, self._vocabs), self._like
        )

    def _outputs(self, lengths: Sequence[int]) -> list[np.ndarray] | None:
        try:
            outputs = self._model(self._inputs(lengths), training=False)
            return list(map(_dense, keras.tree.flatten(outputs)))
        except Exception:  # the user's layers can raise anything, and will again on real data
            return None

    def _compare_widths(self) -> bool:
        for longest in _LONG:
            mixed = [longest, *_SHORT]
            if together := self._outputs(mixed):
                break
        else:
            return False
        again = self._outputs(mixed) or together
        rows = range(1, min(len(mixed), self._rows))
        apart = {row: self._outputs([mixed[row]]) for row in rows}
        for row, alone in apart.items():
            if alone is None:  # as with a text shorter than a convolution's window
                raise VocabError(self._blame(mixed, row))
        for number, padded in enumerate(together):
            if not _agree(padded, again[number], self._tolerance([padded])):
                continue  # sampled at random
            alone_by_row = {row: outputs[number] for row, outputs in apart.items() if outputs}
            tolerance = self._tolerance(list(alone_by_row.values()))
            for row, values in alone_by_row.items():
                if not self._row_agrees(values, padded, row, tolerance):
                    raise VocabError(self._blame(mixed, row))
        return True

    def _try_empty_text(self) -> bool:
        usual, empty = self._outputs(_SHORT), self._outputs([0, *_SHORT])
        if usual and empty and all(map(_is_finite, usual)) and not all(map(_is_finite, empty)):
            raise VocabError(
                'The model gives no number for a text without tokens, such as "!!!". '
                "Put MaskedPad after VocabLookup: it gives such a text one unknown token."
            )
        return bool(usual and empty)

    def _tolerance(self, outputs: list[np.ndarray]) -> float:
        """Well above rounding, and well below what tells one text from another."""
        if not outputs or outputs[0].dtype.kind != "f":
            return 0
        corner = tuple(map(slice, np.min([part.shape for part in outputs], axis=0)))
        values = np.nan_to_num(np.array([part[corner] for part in outputs]), posinf=0, neginf=0)
        spread, size = np.ptp(values, axis=0).max(initial=0), np.abs(values).max(initial=0)
        return max(self._share * spread, self._share * 1e-2 * size, 1e-6)

    def _row_agrees(self, alone: np.ndarray, padded: np.ndarray, row: int, limit: float) -> bool:
        """An output for each token is longer beside a long text, at one end or the other."""
        batch_axes = [
            axis
            for axis in range(min(alone.ndim, 2))
            if alone.shape[axis] == padded.shape[axis] == self._rows
        ]
        for axis in batch_axes:
            short, long = np.take(alone, [row], axis), np.take(padded, [row], axis)
            ends = [
                [slice(size)] if size == full else [slice(size), slice(full - size, None)]
                for size, full in zip(short.shape, long.shape, strict=True)
            ]
            if any(_agree(short, long[part], limit) for part in itertools.product(*ends)):
                return True
        return not batch_axes

    def _blame(self, mixed: list[int], row: int) -> str:
        """Name the first step whose output differs, and the one that dropped its mask."""
        if self._graph is None:  # its code cannot be followed, but Keras warns of a lost mask
            lost = (_LOST_MASK.match(str(warning.message)) for warning in self._warnings)
            name = next((found[1] for found in lost if found), f"A layer of {self._model.name!r}")
            return (
                f"{_DEPENDS}{name} drops the mask. Give custom layers "
                "`self.supports_masking = True`, and use MaskedConv1D, MaskedMaxPooling, "
                f"keras.layers.Add and GlobalAveragePooling1D, which honour the mask.{_OTHER_MENDS}"
            )
        graph = FlatGraph(self._graph)
        alone, padded = (
            dict(zip(graph.inputs, keras.tree.flatten(self._inputs(lengths)), strict=True))
            for lengths in ([mixed[row]], mixed)
        )
        seer = next((s for s in graph.steps if self._differs(s, alone, padded, row)), None)
        if seer is None:
            return f"{_DEPENDS}A layer sees the padding. Make it honour the mask.{_OTHER_MENDS}"
        culprit = _dropper_before(seer, padded) or seer
        if culprit is seer:
            cause = f"{_named(seer)} sees the padding."
        else:
            cause = f"{_named(culprit)} drops the mask, so {_named(seer, False)} sees the padding."
        return f"{_DEPENDS}{cause} {_mend(culprit.operation, culprit is seer)}{_OTHER_MENDS}"

    def _differs(self, step: Step, alone: Values, padded: Values, row: int) -> bool:
        options = step.training_option(False)
        try:
            step.run(padded, **options)
            step.run(alone, **options)
        except Exception:
            return True
        pairs = [(_dense(alone[slot]), _dense(padded[slot])) for slot in step.outputs]
        return not all(
            self._row_agrees(short, long, row, self._tolerance([short])) for short, long in pairs
        )


def _signs(value: tf.Tensor, random: np.random.Generator) -> tf.Tensor:
    """With noise along the last axis, this varies a matrix without drawing every element."""
    return tf.cast(random.choice([-1, 1], [*value.shape[:-1], 1][: value.shape.rank]), value.dtype)


def _dense(output: AnyTensor) -> np.ndarray:
    if isinstance(output, tf.RaggedTensor):
        output = output.to_tensor()
    elif isinstance(output, tf.SparseTensor):
        output = tf.sparse.to_dense(output)
    is_float = tf.is_tensor(output) and output.dtype.is_floating
    return np.asarray(tf.cast(output, tf.float64) if is_float else output)


def _is_finite(output: np.ndarray) -> bool:
    return output.dtype.kind != "f" or bool((np.abs(output) < 1e30).all())


def _agree(first: np.ndarray, second: np.ndarray, limit: float) -> bool:
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=0, atol=limit, equal_nan=True)


def _dropper_before(seer: Step, values: Values) -> Step | None:
    """The step that lost the mask which `seer` would have honoured."""
    if not (isinstance(seer.operation, keras.Layer) and _can_use_masks(seer.operation)):
        return None
    for given in seer.inputs:
        if mask_of(values[given]) is None and len(given.tensor.shape) > 2:
            for slot, earlier in itertools.pairwise(upstream(given)):
                if mask_of(values[earlier]) is not None:
                    return slot.source
    return None


def _can_use_masks(layer: keras.Layer) -> bool:
    recurrent = isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional)
    return recurrent or layer.supports_masking


def _named(step: Step, opens_sentence: bool = True) -> str:
    operation = step.operation
    kind = "layer" if isinstance(operation, keras.Layer) else "operation"
    name = f"{operation.name!r} ({type(operation).__name__})"
    return f"{kind.capitalize() if opens_sentence else kind} {name}"


def _mend(operation: keras.Operation, sees_padding: bool) -> str:
    layers = keras.layers
    if isinstance(operation, layers.Conv1D):
        return "Use MaskedConv1D, and MaskedMaxPooling after it."
    if isinstance(operation, layers.GlobalMaxPooling1D | layers.MaxPooling1D):
        return "Use MaskedMaxPooling."
    if isinstance(operation, layers.Embedding):
        return "Use VocabEmbedding, or PositionEmbedding for positions."
    if not isinstance(operation, keras.Layer):
        if sees_padding:
            return "Use a layer that honours the mask: GlobalAveragePooling1D or MaskedMaxPooling."
        return (
            "Use keras.layers.Add, Multiply or Concatenate, or put it in a layer with "
            "`self.supports_masking = True`."
        )
    if isinstance(operation, layers.Lambda):
        return "Make it a layer of your own, with `self.supports_masking = True`."
    if type(operation).__module__.startswith("keras."):
        return "Use a layer that honours the mask."
    if sees_padding:
        return (
            "Give its `call` a `mask` argument, and leave the masked steps out. Inside it, "
            "operators such as `+` drop the mask."
        )
    return "If it treats each step by itself, set `self.supports_masking = True` in its __init__."
