"""Two rows of ids as one, for a model that reads pairs of texts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph import arrays, tracing
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.checks import plain_errors, require
from kerasvocab.graph.shortcuts.excerpts import Limit
from kerasvocab.inputs import sequences
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.layers.origin import Origin, origin_of, require_same_vocabulary, with_origin
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.layers.padding import Padding
from kerasvocab.spec import pairs
from kerasvocab.spec.lexicon import FIRST, SECOND, Template
from kerasvocab.vocab import Vocab, require_vocab


@keras.saving.register_keras_serializable("kerasvocab")
class MaskedPairPad(MaskedPad):
    """Joins `[first, second]` into one padded row, and returns masked `(ids, segment_ids)`.

    The special tokens and the segment ids are those of the vocabulary's own template. One that
    was built here gets BERT's: start, first, end, second, end. The longer text is cut first.

    Args:
        vocab: The vocabulary of both lookups, which must add no start and end tokens themselves.
        max_len: The length that pairs are cut to, with their special tokens.
        pad_to: "max_len", or "longest" for the batch's longest pair.

    Example:
        >>> from kerasvocab import VocabLookup, build_vocab
        >>> vocab = build_vocab(["a b"]).with_start_end()
        >>> lookup = VocabLookup(vocab)
        >>> ids, segment_ids = MaskedPairPad(vocab, 7)([lookup(["a a"]), lookup(["b"])])
        >>> ids.numpy().tolist(), segment_ids.numpy().tolist()
        ([[4, 2, 2, 5, 3, 5, 0]], [[0, 0, 0, 0, 1, 1, 0]])
    """

    def __init__(
        self,
        vocab: Vocab,
        max_len: int,
        pad_to: Literal["max_len", "longest"] = "max_len",
        **kwargs: Any,
    ) -> None:
        if fixed := kwargs.keys() & MaskedPad.__init__.__kwdefaults__.keys():  # type: ignore[union-attr]
            raise VocabError(f"MaskedPairPad has no argument {min(fixed)!r}.")
        super().__init__(require_count("max_len", max_len), pad_to=pad_to, **kwargs)
        self._summary: _Summary = vocab if isinstance(vocab, _Summary) else _Summary.of(vocab)
        self._origin = self._summary.origin
        if _room(self._summary.template, max_len) < 2:
            raise VocabError(
                f"max_len must be at least {len(self._summary.template)}, to leave room for the "
                "special tokens and both texts."
            )

    def __call__(self, inputs: Any, **kwargs: object) -> tuple[AnyTensor, AnyTensor]:
        if not (isinstance(inputs, list | tuple) and len(inputs) == 2):
            raise VocabError("MaskedPairPad takes a list of two batches of ids: [first, second].")
        given = [sequences.as_ragged(x) if sequences.is_listed(x) else x for x in inputs]
        for ids in given:
            if len(ids.shape) != 2 or ids.dtype == "string":
                raise VocabError("MaskedPairPad takes rows of ids. Put VocabLookup before it.")
            self.settings(origin_of(ids))
        return super(MaskedPad, self).__call__(given, **kwargs)

    def settings(self, origin: Origin | None = None, coarse_width: bool = False) -> Padding:
        """For the joined ids. It refuses ids that do not fit."""
        require_same_vocabulary(origin, self._summary.origin.fingerprint, self.name)
        if origin and origin.marker_count:
            raise VocabError(
                f"Layer {self.name!r} adds the special tokens itself. Leave `start` and `end` out "
                "of the VocabLookup."
            )
        return super().settings(self._origin, coarse_width)

    @property
    def limit(self) -> Limit | None:
        """An odd token of room goes to the longer text, and only whole texts show which that is."""
        room = _room(self._summary.template, self.max_len)
        return None if room % 2 else Limit(room, from_end=False)

    def call(  # type: ignore[override]
        self,
        inputs: Sequence[AnyTensor],
        mask: Sequence[tf.Tensor | None] | None = None,
        coarse_width: bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Join, cut and pad."""
        first, second = map(sequences.as_rows, inputs, mask or [None, None])
        pad = _pad_eagerly if tf.executing_eagerly() else _padded
        with tf.device(arrays.HOST), plain_errors():
            ids, segment_ids, real = pad(
                first,
                second,
                template=self._summary.template,
                padding=self.settings(None, coarse_width),
            )
        ids = with_origin(internals.with_mask(ids, real), self._origin)
        return ids, internals.with_mask(segment_ids, real)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, Shape]:  # type: ignore[override]
        """(N, width) twice, where the width is None for the longest pair."""
        return ((input_shape[0][0], self.settings().static_width),) * 2

    def compute_output_spec(  # type: ignore[override]
        self, inputs: Sequence[keras.KerasTensor], mask: object = None, coarse_width: bool = False
    ) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        """The symbolic outputs, of which the ids know their vocabulary."""
        shapes = self.compute_output_shape([ids.shape for ids in inputs])
        ids, segment_ids = (keras.KerasTensor(shape, "int32") for shape in shapes)
        return with_origin(ids, self._origin), segment_ids

    def compute_mask(self, inputs: Any, previous_mask: Any) -> list[AnyTensor]:
        """True for the real steps, of both outputs."""
        if keras.backend.is_keras_tensor(inputs[0]):
            return [keras.KerasTensor(x.shape, "bool") for x in self.compute_output_spec(inputs)]
        return list(map(internals.mask_of, self(inputs, mask=previous_mask)))

    def get_config(self) -> dict[str, object]:
        """The arguments, with a summary in place of the vocabulary."""
        own = {"max_len": self.max_len, "pad_to": self.pad_to}
        summary = {**vars(self._summary.origin), "template": self._summary.template}
        return {**super(MaskedPad, self).get_config(), **own, "vocab": summary}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MaskedPairPad":
        """The reverse of `get_config`."""
        origin = dict(config["vocab"])
        template = tuple((id, segment) for id, segment in origin.pop("template"))
        settings: dict[str, Any] = {**config, "vocab": _Summary(Origin(**origin), template)}
        return cls(**settings)


@dataclasses.dataclass(frozen=True)
class _Summary:
    origin: Origin
    template: Template

    @classmethod
    def of(cls, vocab: Vocab) -> "_Summary":
        template = pairs.template_of(require_vocab(vocab).lexicon)
        return cls(Origin.of(vocab, start=False, end=False), template)


def _room(template: Template, max_len: int | None) -> int:
    assert max_len is not None
    return max_len - len(template) + 2


def _padded(
    first: Rows, second: Rows, template: Template, padding: Padding
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The ids, the segment ids and the mask."""
    room = _room(template, padding.max_len)
    one, other = (arrays.lengths_of(rows.splits) for rows in (first, second))
    with require(
        tf.size(one) == tf.size(other), "A pair needs as many first texts as second ones."
    ):
        one = tf.identity(one)
    share = room // 2 + room % 2 * tf.cast(one > other, tf.int32)
    one = tf.minimum(one, tf.maximum(room - other, share))
    texts = {
        FIRST: (first.splits[:-1] + len(template), one),
        SECOND: (
            second.splits[:-1] + len(template) + tf.size(first.values),
            tf.minimum(other, room - one),
        ),
    }
    zeros = tf.zeros_like(one)
    parts = [texts.get(id, (zeros + place, zeros + 1)) for place, (id, _) in enumerate(template)]
    starts, sizes = (tf.reshape(tf.stack(side, 1), [-1]) for side in zip(*parts, strict=True))
    specials, segments = (tf.constant(column) for column in zip(*template, strict=True))
    pool = [specials, *(tf.cast(rows.values, tf.int32) for rows in (first, second))]
    part_splits = arrays.splits_of(sizes)
    splits = arrays.take(part_splits, tf.range(arrays.count(first.splits)) * len(template))
    joined = Rows(arrays.joined_slices(pool, starts, starts + sizes), splits)
    segment_ids = arrays.take(segments, arrays.row_numbers(part_splits) % len(template))
    ids, mask = padding.pad(joined)
    return ids, padding.pad_like(segment_ids, joined), mask


_pad_eagerly = tracing.OnHost(_padded).traced
