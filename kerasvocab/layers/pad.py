"""Rows of any length to one dense tensor with a mask."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.inputs import sequences
from kerasvocab.keras_compat import internals, mask_mends
from kerasvocab.layers.mask_of import MaskOf
from kerasvocab.layers.origin import Origin, origin_of, with_origin

# 16, 24, 32, 48...: few shapes for XLA to compile, at a third more steps at worst.
_COARSE_WIDTHS = np.array([base << power for power in range(3, 29) for base in (2, 3)], np.int32)


def _copy_rows(rows: Rows, width: Any, pad_id: int, empty_id: int | None) -> tf.Tensor:
    """The common case, ten times as fast as a gather: decoding strings pads them with zeros."""
    ids = rows.values - pad_id if pad_id else rows.values
    packed = arrays.id_slices(arrays.as_string(ids), rows.splits[:-1], rows.splits[1:])
    if empty_id is not None:
        packed = tf.where(tf.equal(packed, b""), np.int32(empty_id - pad_id).tobytes(), packed)
    dense = tf.io.decode_raw(packed, tf.int32, fixed_length=width * 4)
    return dense + pad_id if pad_id else dense


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedPad(keras.Layer):
    """Pads and truncates rows of ids or of feature vectors, and attaches a Keras mask.

    It takes a ragged tensor, a list of sequences, or a dense batch with or without a mask. Ids
    straight from `VocabLookup` are padded with their vocabulary's pad id, and keep their start and
    end tokens when they are cut.

    Args:
        max_len: Longer rows are cut to this length.
        padding: "post" pads after a row and "pre" before it.
        truncating: "post" drops a long row's end and "pre" its beginning.
        pad_to: "max_len" (the default, given one) or "longest", the batch's longest row.
        pad_value: What to pad with, in place of the vocabulary's pad id, or else zero.
        fill_empty: Give an empty text one unknown token. A row with no step at all makes average
            pooling return NaN, and cuDNN rejects it.
        time_major: Return (steps, N, ...) in place of (N, steps, ...).

    Example:
        >>> MaskedPad(3)([[5, 6, 7, 8], [9]]).numpy().tolist()
        [[5, 6, 7], [9, 0, 0]]
    """

    def __init__(
        self,
        max_len: int | None = None,
        *,
        padding: str = "post",
        truncating: str = "post",
        pad_to: str | None = None,
        pad_value: float | None = None,
        fill_empty: bool = True,
        time_major: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.max_len = None if max_len is None else require_count("max_len", max_len)
        self.pad_to = pad_to or ("longest" if max_len is None else "max_len")
        require_choice("padding", padding, ("post", "pre"))
        require_choice("truncating", truncating, ("post", "pre"))
        require_choice("pad_to", self.pad_to, ("longest", "max_len"))
        if self.pad_to == "max_len" and max_len is None:
            raise VocabError('pad_to="max_len" needs a max_len.')
        self.padding, self.truncating, self.pad_value = padding, truncating, pad_value
        self.fill_empty, self.time_major = fill_empty, time_major
        self.supports_jit = False
        self.built = True

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if sequences.is_listed(inputs):
            inputs = sequences.as_ragged(inputs)
        outputs = super().__call__(inputs, **kwargs)
        if keras.backend.is_keras_tensor(outputs):
            internals.with_mask(outputs, MaskOf()(outputs))
        return outputs

    def call(self, inputs: Any, mask: Any = None, coarse_width: bool = False) -> Any:
        origin = origin_of(inputs)
        self.protect(internals.running_model() or self, origin)
        is_one_row = inputs.shape.rank == 1
        rows = sequences.as_rows(inputs[None] if is_one_row else inputs, mask)
        if origin is None:
            dense, mask = self.pad(rows, None, coarse_width)
        else:
            with tf.device(arrays.HOST):
                dense, mask = self.pad(rows, origin, coarse_width)
        if is_one_row:
            dense, mask = dense[0], mask[0]
        elif self.time_major:
            dense, mask = sequences.swap_time_and_batch(dense), tf.transpose(mask)
        return with_origin(internals.with_mask(dense, mask), origin)

    def protect(self, model: keras.Layer, origin: Origin | None) -> None:
        """Deal with the layers that would otherwise misread this layer's padding."""
        if origin and self.max_len and self.max_len < origin.has_start + origin.has_end:
            raise VocabError("max_len must leave room for the start and end tokens.")
        for layer in internals.consumers_of(self) if origin and origin.pad_id else ():
            if type(layer) is keras.layers.Embedding and layer.mask_zero:
                raise VocabError(
                    f"Layer {layer.name!r} masks id 0, which is a real token in this vocabulary. "
                    "Use VocabEmbedding in place of Embedding(mask_zero=True)."
                )
        both_ways = internals.layers_of(model, keras.layers.Bidirectional)
        paired = [
            inner for pair in both_ways for inner in (pair.forward_layer, pair.backward_layer)
        ]
        is_reversed = any(  # which moves the padding to the front
            mask_mends.reverses_steps(layer) and layer not in paired
            for layer in internals.layers_of(model, keras.layers.RNN)
        )
        if self.padding == "pre" or is_reversed:
            for layer in internals.layers_of(model, internals.CUDNN_LAYERS):
                if layer.use_cudnn is True:
                    raise VocabError(
                        f"Layer {layer.name!r} has use_cudnn=True, but cuDNN rejects padding "
                        'before the text. Leave use_cudnn out, or use MaskedPad(padding="post") '
                        "and no backward layer that returns sequences."
                    )
                layer.use_cudnn = False

    def pad(
        self, rows: Rows, origin: Origin | None, coarse_width: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The dense rows and their mask."""
        lengths = arrays.lengths_of(rows.splits)
        kept = lengths if self.max_len is None else tf.minimum(lengths, self.max_len)
        fills = origin is not None and self.fill_empty
        visible = tf.maximum(kept, 1) if fills else kept
        width = self._width(kept, coarse_width)
        steps = tf.range(width)[None]
        if self.padding == "pre":
            steps -= (width - visible)[:, None]
            mask = steps >= 0
        else:
            mask = steps < visible[:, None]

        pad_value = self._pad_value(rows.values.dtype, origin)
        if origin and self.padding == self.truncating == "post" and not origin.has_end:
            dense = _copy_rows(rows, width, int(pad_value), origin.empty_id if fills else None)
        else:
            sources = rows.splits[:-1, None] + self._source_steps(steps, lengths, kept, origin)
            size = tf.shape(rows.values)[0]
            sources = tf.where(mask, tf.where((kept > 0)[:, None], sources, size + 1), size)
            extras = tf.constant(
                [pad_value, origin.empty_id if origin else pad_value], rows.values.dtype
            )
            extras = tf.reshape(extras, [2] + [1] * (rows.values.shape.rank - 1))
            extras = tf.broadcast_to(extras, tf.concat([[2], tf.shape(rows.values)[1:]], 0))
            dense = tf.gather(tf.concat([rows.values, extras], 0), sources)
        shape = [None, self._static_width]
        return tf.ensure_shape(dense, shape + list(rows.values.shape[1:])), tf.ensure_shape(
            mask, shape
        )

    def pad_like(
        self, labels: tf.RaggedTensor, ids: tf.RaggedTensor, coarse_width: bool
    ) -> tf.Tensor:
        """One label for each id, cut and padded as the ids are, but with zeros."""
        values, splits = sequences.as_rows(labels)
        origin = origin_of(ids)
        origin = origin and origin._replace(pad_id=0, empty_id=0)
        layout = self.from_config({**self.get_config(), "pad_value": 0})
        places, _ = layout.pad(
            Rows(tf.range(tf.shape(values)[0]) + 1, splits), origin, coarse_width
        )
        zero = tf.zeros(tf.concat([[1], tf.shape(values)[1:]], 0), values.dtype)
        return tf.gather(tf.concat([zero, values], 0), places)

    def _pad_value(self, dtype: tf.DType, origin: Origin | None) -> Any:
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

    def _width(self, kept: tf.Tensor, coarse: bool) -> Any:
        if self._static_width:
            return self._static_width
        width = tf.maximum(tf.reduce_max(kept), 1)
        if coarse:
            width = arrays.take(_COARSE_WIDTHS, arrays.search(_COARSE_WIDTHS, width)[0])
        return tf.minimum(width, self.max_len) if self.max_len else width

    def _source_steps(
        self, steps: tf.Tensor, lengths: tf.Tensor, kept: tf.Tensor, origin: Origin | None
    ) -> tf.Tensor:
        """Which step of its row each output step shows."""
        dropped = (lengths - kept)[:, None]
        if self.truncating == "pre":
            return (
                tf.where(tf.equal(steps, 0), 0, steps + dropped)
                if origin and origin.has_start
                else steps + dropped
            )
        if origin and origin.has_end:
            return tf.where(tf.equal(steps, kept[:, None] - 1), steps + dropped, steps)
        return steps

    def compute_output_shape(self, input_shape: Any) -> Any:
        leading = (input_shape[0], self._static_width)
        return (*(leading[::-1] if self.time_major else leading), *input_shape[2:])

    def compute_output_spec(
        self, inputs: Any, mask: Any = None, coarse_width: bool = False
    ) -> keras.KerasTensor:
        if inputs.dtype == "string" and len(inputs.shape) < 2:
            raise VocabError("MaskedPad takes ids, not raw texts. Put VocabLookup before it.")
        outputs = keras.KerasTensor(self.compute_output_shape(inputs.shape), inputs.dtype)
        return with_origin(outputs, origin_of(inputs))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        if keras.backend.is_keras_tensor(inputs):
            return keras.KerasTensor(self.compute_output_shape(inputs.shape)[:2], "bool")
        return internals.mask_of(self(inputs, mask=previous_mask))

    def get_config(self) -> dict[str, Any]:
        names = (
            "max_len",
            "padding",
            "truncating",
            "pad_to",
            "pad_value",
            "fill_empty",
            "time_major",
        )
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
