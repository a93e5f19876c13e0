"""Strings to ids, and back."""

import itertools
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.building import build_vocab
from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs import nesting, sequences, texts
from kerasvocab.inputs.sequences import Sequences
from kerasvocab.inputs.texts import Texts
from kerasvocab.keras_compat import instances
from kerasvocab.keras_compat.fingerprints import Fingerprinted
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.kinds import rules_for
from kerasvocab.layers.base import OurLayer, Wiring, current_wiring
from kerasvocab.layers.origin import HOLDS_LOOKUP, Origin, with_origin
from kerasvocab.rules import Kind, TextRules
from kerasvocab.spec import sealed_json
from kerasvocab.util import forks
from kerasvocab.vocab import Vocab, require_vocab


@keras.saving.register_keras_serializable("kerasvocab")
class VocabLookup(OurLayer, Fingerprinted, keras.Layer):
    """Turns strings of shape (N,) or (N, 1) into ragged int32 ids, one row a text.

    Args:
        vocab: The vocabulary. Without one, call `adapt` before use.
        start: Put the vocabulary's start token before each text.
        end: Put its end token after each text.
        invert: Turn ids, dense or ragged, into one string a row instead.
        kind, size, min_count, rules: What `adapt` passes to `build_vocab`.

    Example:
        >>> lookup = VocabLookup(size=1000)
        >>> lookup.adapt(["the film", "the plot"])
        >>> lookup(["The plot", "film"]).to_list()
        [[2, 4], [3]]
    """

    def __init__(
        self,
        vocab: Vocab | None = None,
        *,
        start: bool = False,
        end: bool = False,
        invert: bool = False,
        kind: Kind | None = None,
        size: int | None = None,
        min_count: int = 1,
        rules: TextRules | None = None,
        **kwargs: object,
    ) -> None:
        # Sequential takes its input's dtype from its first layer's.
        super().__init__(**{**kwargs, "dtype": "int32" if invert else "string"})
        self.supports_jit = False
        self.supports_masking = invert
        self.start, self.end, self.invert = bool(start), bool(end), bool(invert)
        self._size, self._min_count = size, min_count
        self._vocab: Vocab | None = None
        self._is_traced = False
        if vocab is not None:
            if (kind, size, min_count, rules) != (None, None, 1, None):
                raise VocabError(
                    "kind, size, min_count and rules are for adapt. Leave them or vocab out."
                )
            self._use(require_vocab(vocab))
        self.rules = rules_for(kind, rules) if vocab is None else vocab.rules
        self.built = True

    @property
    def vocab(self) -> Vocab:
        """The vocabulary that was given, or built by `adapt`."""
        if self._vocab is None:
            raise VocabError(
                f"Layer {self.name!r} has no vocabulary yet. Pass one, or call adapt(texts)."
            )
        return self._vocab

    def _use(self, vocab: Vocab) -> None:
        if (self.start and vocab.start_id is None) or (self.end and vocab.end_id is None):
            raise VocabError(
                "This vocabulary has no start and end tokens. Use vocab.with_start_end()."
            )
        self._vocab = vocab
        self._tables = vocab.decoder if self.invert else vocab.encoder

    def adapt(self, data: Texts, batch_size: int | None = None, steps: int | None = None) -> None:
        """Build the vocabulary from `data`, or from its first `steps` batches."""
        if self._is_traced:
            raise VocabError(
                f"Layer {self.name!r} has run in a graph, which would keep the old ids. "
                "Adapt a new layer."
            )
        if steps is not None and isinstance(data, tf.data.Dataset):
            data = data.take(steps)
        elif steps is not None:
            data = _first_batches(data, steps, batch_size or 32)
        markers = 2 if self.start or self.end else 0
        size = self._size and self._size - markers
        vocab = build_vocab(data, size=size, min_count=self._min_count, rules=self.rules)
        self._use(vocab.with_start_end() if markers else vocab)

    def __call__(self, inputs: AnyTensor | Texts | Sequences, **kwargs: object) -> AnyTensor:
        forks.require_tensorflow()
        if not (self.invert or keras.backend.is_keras_tensor(inputs)):
            inputs = texts.as_tensor(inputs, texts.purpose_of(self.rules))
        elif not (tf.is_tensor(inputs) or keras.backend.is_keras_tensor(inputs)):
            inputs = _as_ids(sequences.as_list(inputs))
        return super().__call__(inputs, **kwargs)

    def call(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> AnyTensor:
        """Encode, or with `invert` decode."""
        vocab = self.vocab
        self._is_traced |= not tf.executing_eagerly()
        if self.invert:
            return self._tables(inputs if mask is None else tf.ragged.boolean_mask(inputs, mask))
        instances.mark_traced_function(HOLDS_LOOKUP)
        limit = (current_wiring() or Wiring()).limits.get(self)
        with tf.device(arrays.HOST):
            given = inputs if isinstance(inputs, tf.RaggedTensor) else texts.as_column(inputs)
            ids = self.with_markers(vocab.encoder(given, limit))
        return with_origin(ids.values, self.origin) if inputs.shape.rank == 0 else ids

    def __repr__(self) -> str:
        return f"<VocabLookup name={self.name}, vocab={self._vocab}>"

    def with_markers(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        """Rows of its vocabulary's ids as this layer returns them, with start and end tokens."""
        if self.start or self.end:
            before, after = [self.vocab.start_id] * self.start, [self.vocab.end_id] * self.end
            values, splits = arrays.framed(sequences.as_rows(ids), before, after)
            splits = tf.cast(splits, ids.row_splits.dtype)
            ids = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        return with_origin(ids, self.origin)

    @property
    def origin(self) -> Origin | None:
        """What the layers that follow need to know of these ids."""
        return (
            None if self._vocab is None else Origin.of(self._vocab, start=self.start, end=self.end)
        )

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        """Ragged rows and strings need none."""
        return

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """(N, None) for ids, and (N,) for texts."""
        return tuple(input_shape[:-1]) if self.invert else (input_shape[0], None)

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: object = None
    ) -> keras.KerasTensor:
        """The symbolic output, which knows its vocabulary."""
        shape = self.compute_output_shape(inputs.shape)
        if self.invert:
            return keras.KerasTensor(shape, "string")
        declared = inputs.shape[: 1 if self.rules.split == "whole" else None]
        texts.check_column(tf.as_dtype(inputs.dtype), tf.TensorShape(declared))
        return with_origin(keras.KerasTensor(shape, "int32", ragged=True), self.origin)

    def stored_fingerprint(self) -> str | None:
        """What weights files and checkpoints record of the vocabulary."""
        return None if self._vocab is None else self._vocab.fingerprint

    def get_config(self) -> dict[str, object]:
        """The arguments and the whole vocabulary, for saving."""
        return {
            **super().get_config(),
            "start": self.start,
            "end": self.end,
            "invert": self.invert,
            "size": self._size,
            "min_count": self._min_count,
            "rules": sealed_json.store_rules(self.rules),
            # In the config and not in assets, so that from_config and clone_model keep it.
            "vocab": self._vocab and self._vocab.to_json(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "VocabLookup":
        """The reverse of `get_config`."""
        settings: dict[str, Any] = {
            **config,
            "vocab": None,
            "rules": sealed_json.restore_rules(config["rules"]),
        }
        layer = cls(**settings)
        if config["vocab"] is not None:
            layer._use(Vocab.from_json(config["vocab"], f"The vocabulary of layer {layer.name!r}"))
        return layer


def _first_batches(data: Any, steps: int, batch_size: int) -> Texts:
    """As in Keras, each item of a generator is a step, unless it is a single text."""
    items = iter(data)
    first = list(itertools.islice(items, 1))
    has_batches = items is data and any(map(nesting.is_row, first))
    taken = itertools.islice(
        itertools.chain(first, items), steps * (1 if has_batches else batch_size)
    )
    return taken if items is data else list(taken)


def _as_ids(rows: list[Any]) -> AnyTensor:
    """`tf.ragged.constant` takes any nesting, but many times as long."""
    if set(map(type, rows)) == {list} and set(map(type, itertools.chain(*rows))) == {int}:
        return sequences.as_ragged(rows)
    return tf.ragged.constant(rows, tf.int64)
