"""Running Keras's own lookup layers, to compare an import with."""

import dataclasses
from collections.abc import Iterable
from typing import Any, cast

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.inputs.texts import Texts
from kerasvocab.interop.containers import Fields
from kerasvocab.interop.from_lookup_layer import is_custom, mode_of, rules_of
from kerasvocab.layers.bag import BagOfTokens, Mode
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.unicode import token_bytes
from kerasvocab.vocab import Vocab


def live_layer(saved: Fields, vocab: Vocab) -> keras.Layer | None:
    """Keras's own layer, to compare with, unless the user's rules differ on purpose."""
    config = saved["config"]
    if is_custom(config):
        return saved.get("layer")
    if dataclasses.replace(vocab.rules, ngrams=None) != rules_of(config):
        return None
    if "layer" in saved or "standardize" not in config or mode_of(config) != "int":
        return saved.get("layer")
    settings = {name: config.get(name, "whitespace") for name in ("standardize", "split")}
    return keras.layers.TextVectorization(
        vocabulary=list(vocab.tokens), ngrams=vocab.rules.ngrams, **settings
    )


def ids_from(layer: keras.Layer, batch: list[str]) -> list[list[int]]:
    """The ids that a live layer gives, without its padding."""
    found = layer(texts.as_tensor(batch))
    if isinstance(found, tf.RaggedTensor):
        return found.to_list()
    rows = np.asarray(found).reshape(len(batch), -1)
    return (
        [np.trim_zeros(row, "b").tolist() for row in rows]
        if "standardize" in layer.get_config()
        else rows.tolist()
    )


def check_on_samples(saved: Fields, vocab: Vocab, samples: Texts | None) -> None:
    """Rules that stand in for Python code must be seen to do the same."""
    layer = live_layer(saved, vocab) if samples is not None else None
    if layer is None or samples is None:
        if "layer" in saved and is_custom(saved["config"]):
            raise VocabError(
                "This layer has a custom function, so give `samples` to check the `rules` on."
            )
        return
    mode, length = mode_of(saved["config"]), saved["config"].get("output_sequence_length")
    lookup = VocabLookup(vocab)
    for batch in texts.batches(samples):
        listed = token_bytes.all_from_bytes(list(batch.numpy()))
        for part in (listed[start : start + 256] for start in range(0, len(listed), 256)):
            ours: Iterable[Any]
            theirs: Iterable[Any]
            if mode == "int":
                ours, theirs = (
                    [row[:length] for row in vocab.encode(part)],
                    [row[:length] for row in ids_from(layer, part)],
                )
            else:
                ours = BagOfTokens(vocab, cast(Mode, mode))(lookup(part)).numpy()
                theirs = bags_from(layer, part)
            for text, new, old in zip(part, ours, theirs, strict=True):
                if len(new) != len(old) or not np.allclose(new, old, rtol=1e-5 * (mode != "int")):
                    raise VocabError(
                        f"The rules do not do what the layer does with {text!r:.80}: they give "
                        f"{vocab.tokenize(text)!r:.200}."
                    )


def bags_from(layer: keras.Layer, batch: list[str]) -> np.ndarray:
    return keras.ops.convert_to_numpy(layer(texts.as_tensor(batch)[:, None]))
