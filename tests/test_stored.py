"""Files that earlier releases wrote. They are never regenerated: a new format adds a folder."""

import json

import keras
from support import ROOT, TEXTS, assert_close, classifier

import kerasvocab as kv

STORED = ROOT / "tests/stored/v1"


def test_version_1_opens_whole():
    expected = json.loads((STORED / "expected.json").read_bytes())
    vocab = kv.Vocab.load(STORED / "vocab.json")
    assert vocab.encode(TEXTS) == expected["ids"]
    assert kv.build_vocab(kv.Counts.load(STORED / "counts.json")) == vocab
    assert_close(keras.models.load_model(STORED / "model.keras")(TEXTS), expected["scores"])
    rebuilt = classifier(vocab)
    rebuilt.load_weights(STORED / "model.weights.h5")
    assert_close(rebuilt(TEXTS), expected["scores"])
