"""Rows of any length to one dense tensor with a mask."""

import dataclasses
import weakref
from collections.abc import MutableMapping
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.inputs import sequences
from kerasvocab.inputs.sequences import Sequences
from kerasvocab.keras_compat import internals, mask_mends
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.layers.mask_of import MaskOf
from kerasvocab.layers.origin import (
    LOOKUPS_IN_DATASETS,
    Origin,
    is_in_dataset_function,
    origin_of,
    require_same_vocabulary,
    with_origin,
)
from kerasvocab.vocab import Vocab, require_vocab

Side = Literal["pre", "post"]
# 16, 24, 32, 48...: few shapes for XLA to compile, at a third more steps at worst.
_COARSE_WIDTHS = np.array([base << power for power in range(3, 29) for base in (2, 3)], np.int32)
_SETTINGS = ("max_len", "padding", "truncating", "pad_to", "pad_value", "fill_empty", "time_major")
# For eager calls. It is kept off the layer, which Keras would walk and pickle.
_traced: MutableMapping["MaskedPad", dict[object, arrays.Traced[Any]]] = weakref.WeakKeyDictionary()


def _copy_rows(rows: Rows, width: tf.Tensor | int, pad_id: int, empty_id: int | None) -> tf.Tensor:
    """The common case, ten times as fast as a gather: decoding strings pads them with zeros."""
    ids = rows.values - pad_id if pad_id else rows.values
    packed = arrays.slices_of(ids, rows.splits[:-1], arrays.lengths_of(rows.splits))
    if empty_id is not None:
        packed = tf.where(tf.equal(packed, b""), np.int32(empty_id - pad_id).tobytes(), packed)
    dense = tf.io.decode_raw(packed, tf.int32, fixed_length=width * 4)
    return dense + pad_id if pad_id else dense


def _gather(values: tf.Tensor, extras: list[float | str], sources: tf.Tensor) -> tf.Tensor:
    """From `values`, with a step that is filled with each of `extras` appended."""
    column = tf.reshape(tf.constant(extras, values.dtype), [-1] + [1] * (values.shape.rank - 1))
    steps = tf.broadcast_to(column, tf.concat([[len(extras)], tf.shape(values)[1:]], 0))
    return tf.gather(tf.concat([values, steps], 0), sources)


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedPad(internals.OurLayer, keras.Layer):
    """Pads and truncates rows of ids or of feature vectors, and attaches a Keras mask.

    It takes a ragged tensor, a list of sequences, or a dense batch with or without a mask. Ids are
    padded with their vocabulary's pad id, and keep their start and end tokens when they are cut.
    The layer learns those ids from the `VocabLookup` that feeds it, and remembers them.

    Args:
        max_len: Longer rows are cut to this length.
        padding: "post" pads after a row and "pre" before it.
        truncating: "post" drops a long row's end and "pre" its beginning.
        pad_to: "max_len" (the default, given one) or "longest", the batch's longest row.
        pad_value: What to pad with, in place of the vocabulary's pad id, or else zero.
        fill_empty: Give an empty text one unknown token. A row with no step at all makes average
            pooling return NaN, and cuDNN rejects it.
        time_major: Return (steps, N, ...) in place of (N, steps, ...).
        vocab: Where the ids come from, for a layer that never meets their lookup, as in
            `dataset.map(lookup).map(pad)`.

    Example:
        >>> MaskedPad(3)([[5, 6, 7, 8], [9]]).numpy().tolist()
        [[5, 6, 7], [9, 0, 0]]
    """

    def __init__(
        self,
        max_len: int | None = None,
        *,
        padding: Side = "post",
        truncating: Side = "post",
        pad_to: Literal["max_len", "longest"] | None = None,
        pad_value: float | None = None,
        fill_empty: bool = True,
        time_major: bool = False,
        vocab: Vocab | None = None,
        **kwargs: object,
    ) -> None:
        # A Sequential casts its input to its first layer's dtype, and float16 would round ids.
        super().__init__(**{"dtype": keras.config.floatx(), **kwargs, "autocast": False})
        self.max_len = None if max_len is None else require_count("max_len", max_len)
        self.pad_to = pad_to or ("longest" if max_len is None else "max_len")
        require_choice("padding", padding, ("post", "pre"))
        require_choice("truncating", truncating, ("post", "pre"))
        require_choice("pad_to", self.pad_to, ("longest", "max_len"))
        if self.pad_to == "max_len" and max_len is None:
            raise VocabError('pad_to="max_len" needs a max_len.')
        self.padding, self.truncating, self.pad_value = padding, truncating, pad_value
        self.fill_empty, self.time_major = fill_empty, time_major
        self._given = None if vocab is None else Origin.of(require_vocab(vocab))
        self._learned: frozenset[Origin] = frozenset()
        self.supports_jit = False
        self.built = True

    def __call__(self, inputs: AnyTensor | Sequences, **kwargs: object) -> AnyTensor:
        if sequences.is_listed(inputs):
            inputs = sequences.as_ragged(inputs)
        outputs = super().__call__(inputs, **kwargs)
        if keras.backend.is_keras_tensor(outputs):
            mask_mends.mark_as_ours(internals.with_mask(outputs, MaskOf()(outputs)))
        return outputs

    @property
    def knows_vocabulary(self) -> bool:
        """Whether the layer has been given one, or has met a lookup."""
        return bool(self._given or self._learned)

    def learn(self, origin: Origin) -> None:
        """Remember a lookup's special ids, for ids that arrive by another way."""
        if self._given:
            require_same_vocabulary(origin, self._given.fingerprint, self.name)
        markers = (origin.start_id is not None) + (origin.end_id is not None)
        if self.max_len and self.max_len < markers:
            raise VocabError("max_len must leave room for the start and end tokens.")
        self._learned |= {dataclasses.replace(origin, fingerprint=None)}

    def _origin_for(self, inputs: AnyTensor, values: tf.Tensor) -> Origin | None:
        if origin := origin_of(inputs):
            self.learn(origin)
            return origin
        is_cast = values.dtype.is_floating and mask_mends.is_in_our_model()
        if values.shape.rank != 1 or not (values.dtype.is_integer or is_cast):
            return None
        if self._given:
            return self._given
        if len(self._learned) == 1:
            return next(iter(self._learned))
        may_be_lost = LOOKUPS_IN_DATASETS and self.pad_value is None and is_in_dataset_function()
        if self._learned or (may_be_lost and not is_cast):
            raise VocabError(
                f"Layer {self.name!r} cannot tell which vocabulary these ids come from, and so "
                "what to pad with. Give each vocabulary a MaskedPad(..., vocab=vocab) of its own. "
                "For numbers that are no ids, use a new MaskedPad(..., pad_value=0)."
            )
        return None

    def call(
        self, inputs: AnyTensor, mask: tf.Tensor | None = None, coarse_width: bool = False
    ) -> tf.Tensor:
        """Pad and cut. `coarse_width` rounds the longest row up, so that XLA sees few shapes."""
        is_one_row = inputs.shape.rank == 1
        rows = sequences.as_rows(inputs[None] if is_one_row else inputs, mask)
        origin = self._origin_for(inputs, rows.values)
        if origin is None:
            dense, mask = self.pad(rows, None, coarse_width)
        else:
            dense, mask = self._pad_ids(rows, origin, coarse_width)
        if is_one_row:
            dense, mask = dense[0], mask[0]
        elif self.time_major:
            dense, mask = sequences.swap_time_and_batch(dense), tf.transpose(mask)
        return with_origin(internals.with_mask(dense, mask), origin)

    def _pad_ids(self, rows: Rows, origin: Origin, coarse: bool) -> tuple[tf.Tensor, tf.Tensor]:
        if not tf.executing_eagerly():
            with tf.device(arrays.HOST):
                return self.pad(rows, origin, coarse)
        settings = [getattr(self, name) for name in _SETTINGS]
        key = (repr(settings), origin, coarse, rows.values.dtype, *rows.values.shape[1:])
        if key not in (traced := _traced.setdefault(self, {})):
            layer = weakref.proxy(self)
            traced[key] = arrays.Traced(lambda rows: layer.pad(rows, origin, coarse))
        return traced[key](rows)

    def pad(
        self, rows: Rows, origin: Origin | None, coarse_width: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The dense rows and their mask."""
        steps, mask, width = self._grid(rows, origin, coarse_width)
        values = rows.values
        pad_value = self._pad_value(values.dtype, origin)
        is_plain = self.padding == self.truncating == "post" and values.dtype == tf.int32
        if origin and is_plain and origin.end_id is None:
            dense = _copy_rows(
                rows, width, int(pad_value), origin.empty_id if self.fill_empty else None
            )
        else:
            extras = [pad_value, origin.empty_id if origin else pad_value]
            dense = _gather(values, extras, self._sources(rows, origin, steps, mask))
        shape = [None, self._static_width]
        return tf.ensure_shape(dense, [*shape, *values.shape[1:]]), tf.ensure_shape(mask, shape)

    def pad_like(self, labels: tf.Tensor, ids: tf.RaggedTensor, coarse_width: bool) -> tf.Tensor:
        """A flat tensor with one label for each id, cut and padded as the ids are, with zeros."""
        rows = sequences.as_rows(ids, internals.mask_of(ids))
        origin = self._origin_for(ids, rows.values)
        steps, mask, _ = self._grid(rows, origin, coarse_width)
        dense = _gather(labels, [0, 0], self._sources(rows, origin, steps, mask))
        return tf.ensure_shape(dense, [None, self._static_width, *labels.shape[1:]])

    def _kept(self, rows: Rows) -> tf.Tensor:
        lengths = arrays.lengths_of(rows.splits)
        return lengths if self.max_len is None else tf.minimum(lengths, self.max_len)

    def _grid(
        self, rows: Rows, origin: Origin | None, coarse_width: bool
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each output step's place among its row's kept steps, the mask, and the width."""
        kept = self._kept(rows)
        visible = tf.maximum(kept, 1) if origin and self.fill_empty else kept
        width = self._width(kept, coarse_width)
        steps = tf.range(width)[None]
        if self.padding == "post":
            return steps, steps < visible[:, None], width
        steps -= (width - visible)[:, None]
        return steps, steps >= 0, width

    def _sources(
        self, rows: Rows, origin: Origin | None, steps: tf.Tensor, mask: tf.Tensor
    ) -> tf.Tensor:
        """Which value each output step shows. The two past the end are padding and the filler."""
        starts, ends, kept = (
            rows.splits[:-1, None],
            rows.splits[1:, None],
            self._kept(rows)[:, None],
        )

        def holds(places: tf.Tensor, id: int) -> tf.Tensor:
            return tf.gather(tf.pad(rows.values, [[1, 1]]), places + 1) == id

        if self.truncating == "pre":
            sources = ends - kept + steps
            if origin and origin.start_id is not None:
                sources = tf.where((steps == 0) & holds(starts, origin.start_id), starts, sources)
        else:
            sources = starts + steps
            if origin and origin.end_id is not None:
                is_end = (steps == kept - 1) & holds(ends - 1, origin.end_id)
                sources = tf.where(is_end, ends - 1, sources)
        size = tf.shape(rows.values)[0]
        return tf.where(mask, tf.where(kept > 0, sources, size + 1), size)

    def _pad_value(self, dtype: tf.DType, origin: Origin | None) -> float | str:
        if self.pad_value is None:
            return (
                origin.pad_id if origin else "" if dtype == tf.string else dtype.as_numpy_dtype(0)
            )
        if dtype.is_integer and self.pad_value != int(self.pad_value):
            raise VocabError(f"pad_value={self.pad_value} cannot pad whole numbers.")
        return int(self.pad_value) if dtype.is_integer else self.pad_value

    @property
    def _static_width(self) -> int | None:
        return self.max_len if self.pad_to == "max_len" else None

    def _width(self, kept: tf.Tensor, coarse: bool) -> tf.Tensor | int:
        if self._static_width:
            return self._static_width
        width = tf.maximum(tf.reduce_max(kept), 1)
        if coarse:
            width = arrays.take(_COARSE_WIDTHS, arrays.search(_COARSE_WIDTHS, width)[0])
        return tf.minimum(width, self.max_len) if self.max_len else width

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """(N, width, ...), where the width is None for the longest row."""
        leading = (input_shape[0], self._static_width)
        return (*(leading[::-1] if self.time_major else leading), *input_shape[2:])

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: object = None, coarse_width: bool = False
    ) -> keras.KerasTensor:
        """The symbolic output, which knows where its ids come from."""
        if inputs.dtype == "string" and len(inputs.shape) < 2:
            raise VocabError("MaskedPad takes ids, not raw texts. Put VocabLookup before it.")
        if origin := origin_of(inputs):
            self.learn(origin)
        outputs = keras.KerasTensor(self.compute_output_shape(inputs.shape), inputs.dtype)
        return with_origin(outputs, origin)

    def compute_mask(self, inputs: AnyTensor, previous_mask: AnyTensor | None) -> AnyTensor:
        """True for the real steps."""
        if keras.backend.is_keras_tensor(inputs):
            return keras.KerasTensor(self.compute_output_shape(inputs.shape)[:2], "bool")
        return internals.mask_of(self(inputs, mask=previous_mask))

    def get_config(self) -> dict[str, object]:
        """The arguments, for saving."""
        settings = {name: getattr(self, name) for name in _SETTINGS}
        given = {"vocab": dataclasses.asdict(self._given)} if self._given else {}
        return {**super().get_config(), **settings, **given}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MaskedPad":
        """The reverse of `get_config`."""
        layer = cls(**{name: value for name, value in config.items() if name != "vocab"})
        layer._given = Origin(**config["vocab"]) if "vocab" in config else None
        return layer
