"""An embedding that knows its vocabulary."""

import dataclasses
from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from numpy.typing import ArrayLike

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.fingerprints import Fingerprinted
from kerasvocab.keras_compat.internals import AnyTensor
from kerasvocab.layers.base import OurLayer
from kerasvocab.layers.origin import Origin, origin_of, require_same_vocabulary
from kerasvocab.layers.pretrained import pretrained_rows
from kerasvocab.spec import sealed_json
from kerasvocab.util import files
from kerasvocab.vocab import Vocab, require_vocab


@dataclasses.dataclass(frozen=True)
class _Summary:
    """All that the layer needs of a vocabulary, which only the lookup has to store in full."""

    size: int
    tokens_sha256: str
    fingerprint: str
    pad_id: int
    empty_id: int
    start_id: int | None = None
    end_id: int | None = None


def _tokens_digest(vocab: Vocab, size: int) -> str:
    """Of the first tokens, as if none had been retired, since that moves no row."""
    tokens = list(vocab.tokens)
    for token, id in vocab.lexicon.retired:
        tokens[id] = token
    return sealed_json.digest(list(map(sealed_json.store_text, tokens[:size])))


@keras.saving.register_keras_serializable("kerasvocab")
class VocabEmbedding(OurLayer, Fingerprinted, keras.layers.Embedding):
    """A `keras.layers.Embedding` with a row for each id, which passes the incoming mask on.

    Args:
        vocab: The vocabulary that the ids come from.
        output_dim: The length of a vector. `vectors` can set it instead.
        vectors: Pretrained vectors to start from: a token-to-vector mapping, or the path of a GloVe
            or word2vec text file. Tokens without one keep their random start.
        **kwargs: As for `keras.layers.Embedding`.

    Example:
        >>> from kerasvocab import build_vocab
        >>> layer = VocabEmbedding(build_vocab(["good"]), vectors={"good": [1.0, 2.0]})
        >>> layer(np.array([[2]])).numpy().tolist()
        [[[1.0, 2.0]]]
    """

    def __init__(
        self,
        vocab: Vocab,
        output_dim: int | None = None,
        *,
        vectors: Mapping[str, ArrayLike] | files.StrPath | None = None,
        **kwargs: object,
    ) -> None:
        summary: _Summary
        if isinstance(vocab, _Summary):
            summary = vocab
        else:
            size = len(require_vocab(vocab))
            summary = _Summary(size, _tokens_digest(vocab, size), **vars(Origin.of(vocab)))
        if vectors is not None:
            ids, rows = pretrained_rows(vocab, vectors)
            if output_dim not in (None, rows.shape[1]):
                raise VocabError(
                    f"output_dim is {output_dim}, but the vectors have {rows.shape[1]} numbers."
                )
            output_dim = rows.shape[1]
        if output_dim is None:
            raise VocabError("VocabEmbedding needs an output_dim, or vectors.")
        super().__init__(summary.size, output_dim, **{**kwargs, "mask_zero": False})
        self.supports_masking = True
        self._summary = summary
        if vectors is not None:
            self._set_rows(ids, rows)

    def _set_rows(self, ids: list[int] | slice, rows: np.ndarray) -> None:
        self.build()
        table = ops.convert_to_numpy(self.embeddings)
        table[ids] = rows
        self.embeddings.assign(table)

    def grow(self, vocab: Vocab) -> "VocabEmbedding":
        """A new layer for an extended vocabulary, which starts with this layer's rows."""
        size = self._summary.size
        if _tokens_digest(require_vocab(vocab), size) != self._summary.tokens_sha256:
            raise VocabError(
                "That vocabulary does not begin with this layer's tokens. Use vocab.extend."
            )
        self.build()
        grown = self.from_config({**self.get_config(), "vocab": vocab, "lora_rank": None})
        grown._set_rows(slice(size), ops.convert_to_numpy(self.embeddings))
        return grown

    @property
    def origin(self) -> Origin:
        """What a pad before this layer needs to know of its ids."""
        known = self._summary
        return Origin(known.fingerprint, known.pad_id, known.empty_id, known.start_id, known.end_id)

    def require_origin(self, origin: Origin | None) -> None:
        """Refuse ids that are known to come from another vocabulary."""
        require_same_vocabulary(origin, self._summary.fingerprint, self.name)

    def __call__(self, inputs: AnyTensor, **kwargs: object) -> AnyTensor:
        self.require_origin(origin_of(inputs))
        return super().__call__(inputs, **kwargs)

    def call(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> AnyTensor:
        """Each id's row."""
        return self._embed(super().call, inputs, mask)

    def quantized_call(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> AnyTensor:
        """The same, for a quantized layer."""
        return self._embed(super().quantized_call, inputs, mask)

    def _embed(
        self, rows_of: Callable[[tf.Tensor], tf.Tensor], inputs: AnyTensor, mask: tf.Tensor | None
    ) -> AnyTensor:
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_flat_values(rows_of(inputs.flat_values))
        inputs = ops.cast(inputs, "int32")
        if mask is None:  # as for ids from tf.data
            mask = self.compute_mask(inputs)
            if len(inputs.shape) == 2:  # MaskedPad may have filled an empty row with the pad id
                is_empty = ~tf.reduce_any(mask, axis=1, keepdims=True)
                filled = is_empty & tf.equal(tf.range(tf.shape(inputs)[1]), 0)
                inputs, mask = tf.where(filled, self._summary.empty_id, inputs), mask | filled
        inputs = tf.where(mask, inputs, self._summary.pad_id)  # a pad value need not be an id
        return internals.with_mask(rows_of(inputs), mask)

    def compute_mask(self, inputs: AnyTensor, mask: AnyTensor | None = None) -> AnyTensor | None:
        """The incoming mask, or else one that leaves the pad id out."""
        if isinstance(inputs, tf.RaggedTensor) or getattr(inputs, "ragged", False):
            return None
        return ops.not_equal(inputs, self._summary.pad_id) if mask is None else mask

    def compute_output_spec(
        self, inputs: keras.KerasTensor, mask: object = None
    ) -> keras.KerasTensor:
        """The symbolic output."""
        return super().compute_output_spec(inputs)

    def __repr__(self) -> str:
        summary = self._summary
        return (
            f"<VocabEmbedding name={self.name}, {summary.size:,} ids of {summary.fingerprint[:8]}>"
        )

    def stored_fingerprint(self) -> str:
        """What weights files and checkpoints record of the vocabulary."""
        return self._summary.fingerprint

    def get_config(self) -> dict[str, object]:
        """The arguments, with a summary in place of the vocabulary."""
        config = {**super().get_config(), "vocab": dataclasses.asdict(self._summary)}
        del config["input_dim"], config["mask_zero"]
        return config

    @classmethod
    def from_config(cls, config: dict[str, object]) -> "VocabEmbedding":
        """The reverse of `get_config`."""
        vocab = config["vocab"]
        return super().from_config(
            {**config, "vocab": _Summary(**vocab) if isinstance(vocab, dict) else vocab}
        )
