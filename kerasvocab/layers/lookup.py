"""Strings to ids, and back."""

import itertools
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.inputs import sequences, texts
from kerasvocab.inputs.sequences import Sequences
from kerasvocab.inputs.texts import Texts
from kerasvocab.keras_compat.internals import AnyTensor, Shape
from kerasvocab.keras_compat.saving_mends import Fingerprinted
from kerasvocab.layers import hints
from kerasvocab.layers.origin import (
    LOOKUPS_IN_DATASETS,
    Origin,
    is_in_dataset_function,
    with_origin,
)
from kerasvocab.rules import Kind, TextRules, rules_for
from kerasvocab.spec import sealed_json
from kerasvocab.unicode import token_bytes
from kerasvocab.util import forks
from kerasvocab.vocab import Vocab, build_vocab, require_vocab


@keras.saving.register_keras_serializable("kerasvocab")
class VocabLookup(Fingerprinted, keras.Layer):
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
        self._rules = rules_for(kind, rules) if vocab is None else vocab.rules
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
            data = itertools.islice(data, steps * (batch_size or 32))  # type: ignore[assignment]
        markers = 2 if self.start or self.end else 0
        size = self._size and self._size - markers
        vocab = build_vocab(data, size=size, min_count=self._min_count, rules=self._rules)
        self._use(vocab.with_start_end() if markers else vocab)

    def __call__(self, inputs: AnyTensor | Texts | Sequences, **kwargs: object) -> AnyTensor:
        forks.require_tensorflow()
        if not (tf.is_tensor(inputs) or keras.backend.is_keras_tensor(inputs)):
            inputs = _as_ids(sequences.as_list(inputs)) if self.invert else texts.as_tensor(inputs)
        return super().__call__(inputs, **kwargs)

    def call(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> AnyTensor:
        """Encode, or with `invert` decode."""
        vocab = self.vocab
        self._is_traced |= not tf.executing_eagerly()
        if self.invert:
            return self._tables(inputs if mask is None else tf.ragged.boolean_mask(inputs, mask))
        if is_in_dataset_function():
            LOOKUPS_IN_DATASETS.add(self)
        if isinstance(inputs, tf.RaggedTensor):  # each text's words
            separator = token_bytes.to_bytes(vocab.rules.separator)
            inputs = tf.strings.reduce_join(inputs, axis=-1, separator=separator)
        with tf.device(arrays.HOST):
            ids = self._with_markers(vocab.encoder(texts.as_column(inputs), hints.limit_for(self)))
        return with_origin(ids.values if inputs.shape.rank == 0 else ids, self.origin)

    def __repr__(self) -> str:
        return f"<VocabLookup name={self.name}, vocab={self._vocab}>"

    def _with_markers(self, ids: tf.RaggedTensor) -> tf.RaggedTensor:
        if not (self.start or self.end):
            return ids
        column = [ids.nrows(), 1]
        before = [tf.fill(column, self.vocab.start_id)] if self.start else []
        after = [tf.fill(column, self.vocab.end_id)] if self.end else []
        return tf.concat([*before, ids, *after], axis=1)

    def encode_words(self, words: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
        """Each text's ids, and the place of each word's first id among all ids of the batch.

        A word that the rules leave no token of gets the unknown one, so that it can have a tag.
        """
        vocab, (flat, splits) = self.vocab, sequences.as_rows(words)
        if vocab.rules.ngrams:
            raise VocabError(
                "The tokens of a vocabulary with ngrams do not belong to one word each."
            )
        with tf.device(arrays.HOST):
            text_numbers = arrays.row_numbers(splits)
            if vocab.keeps_spaces:
                is_first = tf.range(tf.size(flat)) == arrays.take(splits, text_numbers)
                flat = tf.where(is_first, flat, " " + flat)
            rows = sequences.as_rows(self._tables(flat))
            lengths = arrays.lengths_of(rows.splits)
            word_splits = arrays.splits_of(tf.maximum(lengths, 1))
            places = arrays.spans(word_splits[:-1], word_splits[:-1] + lengths).values
            filled = tf.fill(word_splits[-1:], Origin.of(vocab).empty_id)
            values = tf.ensure_shape(arrays.put(filled, places, rows.values), [None])
            ids = tf.RaggedTensor.from_row_splits(
                values, arrays.take(word_splits, splits), validate=False
            )
            firsts = word_splits[:-1] + text_numbers * (self.start + self.end) + self.start
            first_ids = tf.RaggedTensor.from_row_splits(firsts, splits, validate=False)
            return with_origin(self._with_markers(ids), self.origin), first_ids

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
        texts.check_column(tf.as_dtype(inputs.dtype), tf.TensorShape(inputs.shape))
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
            "rules": sealed_json.store_rules(self._rules),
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


def _as_ids(rows: list[Any]) -> AnyTensor:
    """`tf.ragged.constant` takes any nesting, but many times as long."""
    if set(map(type, rows)) == {list} and set(map(type, itertools.chain(*rows))) == {int}:
        return sequences.as_ragged(rows)
    return tf.ragged.constant(rows, tf.int64)
