"""Large tables are updated by another route, which must give stock Keras's weights."""

import functools

import keras
import numpy as np
import pytest
from keras import layers, optimizers
from support import CORPUS, assert_close

import kerasvocab as kv
from kerasvocab.training import fused_updates


def pooled(vocab):
    front = [kv.VocabLookup(vocab), kv.MaskedPad(9)]
    return front, lambda: [kv.VocabEmbedding(vocab, 4), layers.GlobalAveragePooling1D()]


def bags(vocab, **options):
    front = [kv.VocabLookup(vocab), kv.BagOfTokens(vocab, "tf_idf")]
    return front, lambda: [layers.Dense(3, **options)]


@pytest.mark.parametrize(
    ("parts", "optimizer"),
    [
        (pooled, lambda: optimizers.Adam(0.05)),
        (pooled, lambda: optimizers.AdamW(0.05, 0.1, amsgrad=True, global_clipnorm=0.1)),
        (bags, lambda: optimizers.Adam(optimizers.schedules.CosineDecay(0.05, 9), clipnorm=0.1)),
        (functools.partial(bags, kernel_regularizer="l2"), lambda: optimizers.Adam(0.05)),
        (bags, lambda: optimizers.RMSprop(0.01, gradient_accumulation_steps=2)),
    ],
)
def test_ten_steps_give_stock_weights(parts, optimizer, light_vocab, monkeypatch):
    compiled, real = [], fused_updates._compiled
    monkeypatch.setattr(fused_updates, "LARGE", 20)
    monkeypatch.setattr(fused_updates, "_compiled", lambda f: compiled.append(f) or real(f))
    front, body = parts(light_vocab)
    texts = [f"{CORPUS[n % len(CORPUS)]} good good" for n in range(20)]
    numbers, targets = kv.TextModel(front).predict(texts, verbose=0), np.arange(20) % 2
    ours = kv.TextModel([*front, *body(), layers.Dense(1)])
    plain = body()
    if parts is pooled:
        plain[0] = layers.Embedding(len(light_vocab), 4, mask_zero=True)
    stock = keras.Sequential([keras.Input(numbers.shape[1:]), *plain, layers.Dense(1)])
    stock.set_weights(ours.get_weights())
    for model, x in [(ours, texts), (stock, numbers)]:
        model.compile(optimizer(), "mse")
        model.fit(x, targets, batch_size=2, shuffle=False, verbose=0)
    assert compiled
    for found, expected in zip(ours.get_weights(), stock.get_weights(), strict=True):
        assert_close(found, expected, 1e-4)
