"""Train a small classifier of reviews, and export it beside the page that runs it."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from imdb_data import load_imdb

import kerasvocab as kv

NAMES = ["negative", "positive"]


def train(texts: Sequence[str], labels: Sequence[int], epochs: int = 2) -> kv.TextModel:
    rules = kv.TextRules(substitutions=[("<br />", " ")])
    vocab = kv.build_vocab(texts, size=10_000, rules=rules)
    front = [
        kv.VocabLookup(vocab),
        kv.MaskedPad(400, pad_to="longest"),
        kv.VocabEmbedding(vocab, 32),
    ]
    body = [kv.MaskedConv1D(64, 3, activation="relu"), kv.MaskedMaxPooling()]
    model = kv.TextModel([*front, *body, keras.layers.Dense(1, "sigmoid")], labels=NAMES)
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    model.fit(texts, np.array(labels), epochs=epochs, verbose=2)
    return model


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    kv.export(train(*load_imdb()), Path(__file__).with_name("model.onnx"))
