"""Padding never changes a prediction. These tests fail on any Keras that loses the mask."""

import contextlib
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import LABELS, TEXTS, assert_close, front, stock_model

import kerasvocab as kv
from kerasvocab.keras_compat import cudnn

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
    "residual": lambda x: pool()(layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)])),
    "initial state": lambda x: layers.GRU(4)(x, initial_state=layers.GRU(4)(x)),
    "initial states": lambda x: layers.Bidirectional(kv.PackedRNN(layers.GRUCell(4)))(
        x, initial_state=[layers.GRU(4)(x)] * 2
    ),
    "backward": lambda x: layers.GRU(4)(layers.GRU(4, return_sequences=True, go_backwards=True)(x)),
    "mask by hand": lambda x: layers.GRU(4)(x * 2, mask=x._keras_mask),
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
    weights = [np.random.normal(0, 0.5, old.shape) for old in tight.get_weights()]  # with biases
    tight.set_weights(weights)
    wide.set_weights(weights)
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
    assert cudnn.rnn._is_sequence_right_padded(vectors._keras_mask)
    assert not cudnn.rnn._has_fully_masked_sequence(vectors._keras_mask)


@pytest.mark.parametrize("body", ["residual", "mask by hand", "backward"])
def test_the_training_step_gets_the_masks_too(light_vocab, body):
    text = keras.Input((), dtype="string")
    lookup, pad, embedding = front(light_vocab)
    # cuDNN would reject a backward layer's mask, so the model has to do without it.
    with cudnn.assuming_gpu() if body == "backward" else contextlib.nullcontext():
        model = kv.TextModel(text, BODIES[body](embedding(pad(lookup(text)))))
        model.compile(jit_compile=body == "residual")
        together = model.predict(TEXTS, verbose=0)
    assert_close(together, np.concatenate([model([text]) for text in TEXTS]))


def test_ids_from_a_dataset_give_the_same_outputs(vocab):
    lookup, _, embedding = front(vocab)
    pad, dataset = kv.MaskedPad(vocab=vocab), tf.data.Dataset.from_tensors(TEXTS).map(lookup)
    expected = pool()(embedding(pad(lookup(TEXTS))))
    assert_close(pool()(embedding(pad(dataset.get_single_element()))), expected)
    assert_close(pool()(embedding(dataset.map(pad).get_single_element())), expected)


def test_a_layer_shared_with_another_model_is_mended_in_ours_alone(light_vocab):
    first, second = layers.GRU(3, return_sequences=True, go_backwards=True), layers.GRU(2)
    ids, batch = keras.Input((None,), dtype="int32"), np.array([[2, 3, 0, 0], [4, 0, 0, 0]])
    theirs = keras.Model(ids, second(first(embedding_for(light_vocab, stock=True)(ids))))
    before = theirs(batch)
    ours = stock_model([*front(light_vocab), first, second])
    assert_close(ours(tf.constant(TEXTS))[:1], ours(tf.constant(TEXTS[:1])))
    assert_close(theirs(batch), before, 0)


@pytest.mark.filterwarnings("error:.*does not support masking")
@pytest.mark.parametrize("body", ["stacked", "bidirectional", "time distributed", "mask by hand"])
def test_keras_has_no_lost_mask_to_warn_of(light_vocab, body):
    text = keras.Input((), dtype="string")
    x = functools.reduce(lambda x, layer: layer(x), front(light_vocab), text)
    assert keras.Model(text, BODIES[body](x))(tf.constant(TEXTS)).shape[0] == len(TEXTS)


def test_a_fault_that_keras_has_fixed_is_not_mended_twice(light_vocab):
    class Fixed(layers.GRU):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.supports_masking = True

        def compute_mask(self, inputs, mask):
            return keras.ops.flip(mask, 1)

    backward = Fixed(3, return_sequences=True, go_backwards=True)
    model = stock_model([*front(light_vocab), backward, layers.GRU(2)])
    assert_close(model(tf.constant(TEXTS))[:1], model(tf.constant(TEXTS[:1])))


@pytest.mark.parametrize("wrap", [lambda layer: layer, layers.TimeDistributed])
@pytest.mark.parametrize("texts", [["good", "a good film"], ["good", "bad", "a good film was"]])
def test_a_softmax_layer_takes_no_padding_for_classes(light_vocab, wrap, texts):
    zeros = layers.Dense(3, kernel_initializer="zeros")
    scores = kv.TextModel([*front(light_vocab), zeros, wrap(layers.Softmax())])(texts)
    assert_close(scores[0, 0], [1 / 3] * 3)


def test_a_softmax_over_the_steps_leaves_padding_out(light_vocab):
    zeros = layers.Dense(1, kernel_initializer="zeros")
    scores = kv.TextModel([*front(light_vocab), zeros, layers.Softmax(axis=1)])(["a b", "a b c d"])
    assert_close(scores[0, :, 0], [0.5, 0.5, 0, 0])


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("base", [keras.Model, tf.Module, object])
def test_any_method_of_the_owner_gets_the_mends(light_vocab, base, traced):
    class Owner(base):
        def __init__(self):
            super().__init__()
            self.lookup, self.pad, self.embedding = front(light_vocab)
            self.first, self.second = layers.GRU(3, return_sequences=True), layers.GRU(3)

        def encode(self, texts):
            return self.second(self.first(self.embedding(self.pad(self.lookup(texts)))))

    owner = Owner()
    alone = owner.encode(tf.constant(TEXTS[:1]))
    encode = tf.function(owner.encode) if traced else owner.encode
    assert_close(encode(tf.constant(TEXTS))[:1], alone)
