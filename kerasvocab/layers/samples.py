"""Made-up inputs on which to try a model."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.inputs import texts
from kerasvocab.keras_compat.internals import AnyTensor
from kerasvocab.vocab import Vocab

_ODD_TEXTS = ["", "!!!", "Don’t STOP, café 你好 👍", "a\x00b <PAD> \ud800"]


def sample_texts(vocab: Vocab, count: int, longest: int = 40) -> list[str]:
    """Repeatable texts of the vocabulary's tokens, mostly short, and a few awkward ones."""
    random = np.random.default_rng(0)
    ids = np.fromiter(vocab.lexicon.ids.values(), np.int64)
    if not len(ids):
        return _ODD_TEXTS
    lengths = np.geomspace(1, longest, count).astype(int)
    # Ranks are drawn on a log scale, so that both common and rare tokens appear.
    ranks = [(len(ids) + 1) ** random.random(length) - 1 for length in lengths]
    return [*_ODD_TEXTS, *(vocab.decode(ids[row.astype(int)]) for row in ranks)]


def _text_of(length: int, vocabs: Sequence[Vocab]) -> str:
    """About `length` tokens of each vocabulary, and others for each length."""
    parts = []
    for vocab in vocabs if length else ():
        known = itertools.islice(vocab.lexicon.ids.items(), 400)
        plain = [id for token, id in known if token.isascii() and token.isalnum()]
        ids = plain or list(itertools.islice(vocab.lexicon.ids.values(), 400))
        parts.append(vocab.decode(np.random.default_rng(length).choice(ids, length)) if ids else "")
    return " ".join(parts)


def made_up_input(like: AnyTensor, lengths: Sequence[int], vocabs: Sequence[Vocab]) -> AnyTensor:
    """A batch with the dtype and shape of `like`, whose texts or rows have these lengths."""
    dtype, inner = tf.as_dtype(like.dtype), [size or 1 for size in like.shape[1:]]
    if dtype == tf.string:
        column = texts.as_tensor([_text_of(length, vocabs) for length in lengths])
        return tf.reshape(column, [-1] + [1] * len(inner))
    if not (isinstance(like, tf.RaggedTensor) or getattr(like, "ragged", False)):
        numbers = np.random.default_rng(0).random([len(lengths), *inner])
        return tf.cast(numbers, dtype)  # zeros where the input is an index
    rows = [np.random.default_rng(n).uniform(1, 3, [n, *inner[1:]]) for n in lengths]
    return tf.RaggedTensor.from_row_lengths(tf.cast(np.concatenate(rows), dtype), lengths)
