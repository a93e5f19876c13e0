"""The arithmetic of `MaskedPad`."""

import dataclasses
from typing import Literal

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, seam
from kerasvocab.graph.arrays import Rows
from kerasvocab.layers.origin import Origin

Side = Literal["pre", "post"]
# 16, 24, 32, 48...: few shapes for XLA to compile, at a third more steps at worst.
_COARSE_WIDTHS = np.array([base << power for power in range(3, 29) for base in (2, 3)], np.int32)


@dataclasses.dataclass(frozen=True)
class Padding:
    """A pad's settings, with what is known of one batch."""

    max_len: int | None = None
    padding: Side = "post"
    truncating: Side = "post"
    pad_to: str = "longest"
    pad_value: float | None = None
    fill_empty: bool = True
    origin: Origin | None = None  # if the rows are a vocabulary's ids
    coarse_width: bool = False  # round the longest row up, so that XLA sees few shapes

    @property
    def static_width(self) -> int | None:
        return self.max_len if self.pad_to == "max_len" else None

    def pad(self, rows: Rows) -> tuple[tf.Tensor, tf.Tensor]:
        """The dense rows and their mask."""
        steps, mask, width = self._grid(rows)
        values, origin = rows.values, self.origin
        pad_value = self._pad_value(values.dtype)
        is_plain = self.padding == self.truncating == "post" and values.dtype == tf.int32
        if origin and is_plain and origin.end_id is None and not seam.is_portable():
            empty_id = origin.empty_id if self.fill_empty else None
            dense = _copy_rows(rows, width, int(pad_value), empty_id)
        else:
            extras = [pad_value, origin.empty_id if origin else pad_value]
            dense = _gather(values, extras, self._sources(rows, steps, mask))
        shape = [None, self.static_width]
        return arrays.shaped(dense, [*shape, *values.shape[1:]]), arrays.shaped(mask, shape)

    def mask(self, rows: Rows) -> tf.Tensor:
        return arrays.shaped(self._grid(rows)[1], [None, self.static_width])

    def pad_like(self, labels: tf.Tensor, ids: Rows) -> tf.Tensor:
        """A flat tensor with one label for each id, cut and padded as the ids are, with zeros."""
        steps, mask, _ = self._grid(ids)
        dense = _gather(labels, [0, 0], self._sources(ids, steps, mask))
        return arrays.shaped(dense, [None, self.static_width, *labels.shape[1:]])

    def _kept(self, rows: Rows) -> tf.Tensor:
        lengths = arrays.lengths_of(rows.splits)
        return lengths if self.max_len is None else tf.minimum(lengths, self.max_len)

    def _width(self, kept: tf.Tensor) -> tf.Tensor | int:
        if self.static_width:
            return self.static_width
        width = tf.maximum(tf.reduce_max(kept), 1)
        if self.coarse_width:
            width = arrays.take(_COARSE_WIDTHS, arrays.search(_COARSE_WIDTHS, width)[0])
        return tf.minimum(width, self.max_len) if self.max_len else width

    def _grid(self, rows: Rows) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Each output step's place among its row's kept steps, the mask, and the width."""
        kept = self._kept(rows)
        visible = tf.maximum(kept, 1) if self.origin and self.fill_empty else kept
        width = self._width(kept)
        steps = tf.range(width)[None]
        if self.padding == "post":
            return steps, steps < visible[:, None], width
        steps -= (width - visible)[:, None]
        return steps, steps >= 0, width

    def _sources(self, rows: Rows, steps: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Which value each output step shows. The two past the end are padding and the filler."""
        starts, ends = rows.splits[:-1, None], rows.splits[1:, None]
        kept, origin = self._kept(rows)[:, None], self.origin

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

    def _pad_value(self, dtype: tf.DType) -> float | str:
        if self.pad_value is None and self.origin:
            return self.origin.pad_id
        if self.pad_value is None:
            return "" if dtype == tf.string else dtype.as_numpy_dtype(0)
        if dtype.is_integer and self.pad_value != int(self.pad_value):
            raise VocabError(f"pad_value={self.pad_value} cannot pad whole numbers.")
        return int(self.pad_value) if dtype.is_integer else self.pad_value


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
