"""Rows of any length to one dense tensor with a mask."""

import dataclasses
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.graph import arrays, tracing
from kerasvocab.graph.shortcuts.excerpts import Limit
from kerasvocab.inputs import sequences
from kerasvocab.inputs.sequences import Sequences
from kerasvocab.keras_compat import instances, internals
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.layers.base import OurLayer, Wiring, current_wiring
from kerasvocab.layers.origin import (
    HOLDS_LOOKUP,
    Origin,
    origin_of,
    require_same_vocabulary,
    with_origin,
)
from kerasvocab.layers.padding import Padding, Side
from kerasvocab.vocab import Vocab, require_vocab

_SETTINGS = ("max_len", "padding", "truncating", "pad_to", "pad_value", "fill_empty")
_pad_eagerly = tracing.OnHost(lambda rows, padding: padding.pad(rows)).traced


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedPad(OurLayer, keras.Layer):
    """Pads and truncates rows of ids or of feature vectors, and attaches a Keras mask.

    It takes a ragged tensor, a list of sequences, or a dense batch with or without a mask. Ids are
    padded with their vocabulary's pad id, and keep their start and end tokens when they are cut.
    That holds for ids that come straight from a `VocabLookup`, or from one in the same model.

    Args:
        max_len: Longer rows are cut to this length.
        padding: "post" pads after a row and "pre" before it.
        truncating: "post" drops a long row's end and "pre" its beginning.
        pad_to: "max_len" (the default, given one) or "longest", the batch's longest row.
        pad_value: What to pad with, in place of the vocabulary's pad id, or else zero.
        fill_empty: Give an empty text one unknown token. A row with no step at all makes average
            pooling return NaN, and cuDNN rejects it.
        time_major: Return (steps, N, ...) in place of (N, steps, ...).
        vocab: Where the ids come from, if they arrive by any other way, as in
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
        self.padding, self.truncating = padding, truncating
        self.pad_value = None if pad_value is None else np.asarray(pad_value).item()
        self.fill_empty, self.time_major = fill_empty, time_major
        self._origin = None if vocab is None else Origin.of(require_vocab(vocab))
        self.supports_jit = False
        self.built = True

    def __call__(self, inputs: AnyTensor | Sequences, **kwargs: object) -> AnyTensor:
        if sequences.is_listed(inputs):
            inputs = sequences.as_ragged(inputs)
        return super().__call__(inputs, **kwargs)

    def settings(self, origin: Origin | None = None, coarse_width: bool = False) -> Padding:
        """For ids of this origin, or for other values. It refuses ids that do not fit."""
        if origin and self._origin:
            require_same_vocabulary(origin, self._origin.fingerprint, self.name)
        if origin and self.max_len and self.max_len < origin.marker_count:
            raise VocabError("max_len must leave room for the start and end tokens.")
        own = {name: getattr(self, name) for name in _SETTINGS}
        return Padding(**own, origin=origin, coarse_width=coarse_width)

    @property
    def limit(self) -> Limit | None:
        """How much of each text it needs, if not all."""
        return Limit(self.max_len, from_end=self.truncating == "pre") if self.max_len else None

    def origin_for(self, inputs: AnyTensor) -> Origin | None:
        """By the ids themselves, or else by `vocab`, or else by the model that is running."""
        if origin := origin_of(inputs):
            return origin
        wiring = current_wiring()
        is_cast = inputs.dtype.is_floating and wiring is not None  # as by a nested Sequential
        if inputs.shape.rank > 2 or not (inputs.dtype.is_integer or is_cast):
            return None
        origins = {self._origin} if self._origin else (wiring or Wiring()).origins.get(self, set())
        if len(origins) == 1:
            return next(iter(origins))
        if self.pad_value is None and (origins or instances.pipeline_has_mark(HOLDS_LOOKUP)):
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
        padding = self.settings(origin := self.origin_for(inputs), coarse_width)
        if origin is None:
            dense, mask = padding.pad(rows)
        elif tf.executing_eagerly():
            dense, mask = _pad_eagerly(rows, padding=padding)
        else:
            with tf.device(arrays.HOST):
                dense, mask = padding.pad(rows)
        if is_one_row:
            dense, mask = dense[0], mask[0]
        elif self.time_major:
            dense, mask = sequences.swap_time_and_batch(dense), tf.transpose(mask)
        return with_origin(internals.with_mask(dense, mask), origin)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """(N, width, ...), where the width is None for the longest row."""
        leading = (input_shape[0], self.settings().static_width)
        return (*(leading[::-1] if self.time_major else leading), *input_shape[2:])

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: object = None, coarse_width: bool = False
    ) -> keras.KerasTensor:
        """The symbolic output, which knows where its ids come from."""
        if inputs.dtype == "string" and len(inputs.shape) < 2:
            raise VocabError("MaskedPad takes ids, not raw texts. Put VocabLookup before it.")
        origin = self.settings(origin_of(inputs)).origin
        outputs = keras.KerasTensor(self.compute_output_shape(inputs.shape), inputs.dtype)
        return with_origin(outputs, origin)

    def compute_mask(self, inputs: AnyTensor, previous_mask: AnyTensor | None) -> AnyTensor:
        """True for the real steps."""
        if keras.backend.is_keras_tensor(inputs):
            return keras.KerasTensor(self.compute_output_shape(inputs.shape)[:2], "bool")
        return internals.mask_of(self(inputs, mask=previous_mask))

    def get_config(self) -> dict[str, object]:
        """The arguments, for saving."""
        settings = {name: getattr(self, name) for name in (*_SETTINGS, "time_major")}
        given = {"vocab": dataclasses.asdict(self._origin)} if self._origin else {}
        return {**super().get_config(), **settings, **given}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MaskedPad":
        """The reverse of `get_config`."""
        layer = cls(**{name: value for name, value in config.items() if name != "vocab"})
        layer._origin = Origin(**config["vocab"]) if "vocab" in config else None
        return layer
