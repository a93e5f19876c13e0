"""Run with `pytest -m gpu` on a machine that has one."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import LABELS, TEXTS, assert_close, classifier, front, served

import kerasvocab as kv
from kerasvocab.keras_compat import cudnn

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="TensorFlow sees no GPU"),
]
TF32 = 2e-3


def test_ids_are_made_on_the_host_and_embedded_on_the_gpu(vocab):
    lookup, pad, embedding = front(vocab)
    ids = pad(lookup(TEXTS))
    assert "CPU" in ids.backing_device
    assert "GPU" in embedding(ids).backing_device


@pytest.mark.parametrize("padding", ["post", "pre"])
@pytest.mark.parametrize("kind", [layers.GRU, layers.LSTM])
def test_cpu_gpu_and_export_agree(vocab, kind, padding, tmp_path):
    model = classifier(
        vocab, layers.Bidirectional(kind(8, return_sequences=True)), kind(8), padding=padding
    )
    with tf.device("CPU:0"), cudnn.without_cudnn(model):
        expected = model(TEXTS)
    assert_close(model.predict(TEXTS, verbose=0), expected, TF32)
    kv.export(model, tmp_path / "served")
    assert_close(served(tmp_path / "served", TEXTS), expected, TF32)


@pytest.mark.parametrize("jit_compile", ["auto", True])
@pytest.mark.parametrize("texts", [TEXTS, ["", "!!!"] * 3])
def test_empty_rows_train(vocab, texts, jit_compile):
    model = classifier(vocab)
    model.compile(loss="binary_crossentropy", jit_compile=jit_compile)
    assert np.isfinite(model.fit(texts, LABELS, verbose=0).history["loss"]).all()
