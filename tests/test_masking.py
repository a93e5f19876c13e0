"""Padding never changes a prediction. These tests fail on any Keras that loses the mask."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.backend.tensorflow import rnn
from support import LABELS, TEXTS, assert_close, front, stock_model

import kerasvocab as kv

pool = layers.GlobalAveragePooling1D
BODIES = {
    "gru": lambda x: layers.GRU(4)(x),
    "lstm": lambda x: layers.LSTM(4)(x),
    "stacked": lambda x: layers.GRU(4)(layers.LSTM(4, return_sequences=True)(x)),
    "bidirectional": lambda x: pool()(
        layers.Bidirectional(layers.GRU(4, return_sequences=True))(x)
    ),
    "time distributed": lambda x: pool()(layers.TimeDistributed(layers.Dense(3))(x)),
    "average": lambda x: pool()(x),
    "attention": lambda x: pool()(layers.Attention()([x, x])),
    "multi-head": lambda x: pool()(layers.MultiHeadAttention(2, 4)(x, x)),
}


def embedding_for(vocab, stock):
    return layers.Embedding(len(vocab), 8, mask_zero=True) if stock else kv.VocabEmbedding(vocab, 8)


@pytest.mark.parametrize("stock", [False, True], ids=["ours", "stock"])
@pytest.mark.parametrize("body", BODIES)
def test_padding_and_neighbours_change_nothing(light_vocab, body, stock, tmp_path):
    def build(pad):
        text = keras.Input((), dtype="string")
        x = embedding_for(light_vocab, stock)(pad(kv.VocabLookup(light_vocab)(text)))
        return keras.Model(text, layers.Dense(1)(BODIES[body](x)))

    tight, wide = build(kv.MaskedPad()), build(kv.MaskedPad(14))
    wide.set_weights(tight.get_weights())
    wide.save(tmp_path / "wide.keras")
    wide = keras.models.load_model(tmp_path / "wide.keras")
    wide.compile(loss="mse")
    strings = tf.constant(TEXTS)
    alone = np.concatenate([tight(strings[row : row + 1]) for row in range(len(TEXTS))])
    assert_close(tight(strings), alone)
    assert_close(wide(strings), alone)
    assert_close(wide(tf.constant(["", "!!!"])), alone[[2, 4]])
    loss = wide.compute_loss(y=tf.constant(LABELS, "float32"), y_pred=wide(strings))
    assert_close(loss, np.mean((alone[:, 0] - LABELS) ** 2))


@pytest.mark.parametrize("stock", [False, True], ids=["ours", "stock"])
def test_a_loss_per_token_ignores_padding(light_vocab, stock):
    body = [
        embedding_for(light_vocab, stock),
        layers.GRU(4, return_sequences=True),
        layers.Dense(2),
    ]
    losses = []
    for width in (9, 30):
        model = stock_model([kv.VocabLookup(light_vocab), kv.MaskedPad(width), *body])
        model.compile(loss="mse")
        losses.append(model.test_on_batch(tf.constant(TEXTS), np.ones((6, width, 2))))
    assert_close(*losses)


@pytest.mark.parametrize("stock", [False, True], ids=["ours", "stock"])
@pytest.mark.parametrize("batch", [TEXTS, ["", "!!!"]])
def test_cudnn_accepts_the_mask(vocab, stock, batch):
    vectors = embedding_for(vocab, stock)(kv.MaskedPad()(kv.VocabLookup(vocab)(batch)))
    assert rnn._is_sequence_right_padded(vectors._keras_mask)
    assert not rnn._has_fully_masked_sequence(vectors._keras_mask)


def test_ids_from_a_dataset_give_the_same_outputs(vocab):
    lookup, pad, embedding = front(vocab)
    dataset = tf.data.Dataset.from_tensors(TEXTS).map(lookup)
    expected = pool()(embedding(pad(lookup(TEXTS))))
    assert_close(pool()(embedding(pad(dataset.get_single_element()))), expected)
    assert_close(pool()(embedding(dataset.map(pad).get_single_element())), expected)
