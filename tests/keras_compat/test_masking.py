"""Padding never changes a prediction. These tests fail on any Keras that loses the mask."""

import contextlib
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.backend.tensorflow import rnn
from support import LABELS, TEXTS, assert_close, front, run_python, stock_model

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
    assert rnn._is_sequence_right_padded(vectors._keras_mask)
    assert not rnn._has_fully_masked_sequence(vectors._keras_mask)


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


OTHER_MODELS = """
import json, sys, warnings
import keras, numpy as np, tensorflow as tf
from keras import layers
warnings.simplefilter("ignore")
if sys.argv[1] == "ours":
    import kerasvocab as kv
    kv.VocabEmbedding(kv.build_vocab(["a"]), 2)(kv.MaskedPad()([[2], [2, 2]]))
keras.utils.set_random_seed(0)
pool, ids = layers.GlobalAveragePooling1D, keras.Input((None,), dtype="int32")
embed = layers.Embedding(5, 4, mask_zero=True, embeddings_initializer="he_normal")
first, second = layers.GRU(4, return_sequences=True), layers.GRU(4)
x = embed(ids)
outputs = [
    second(first(x)),
    pool()(layers.Bidirectional(layers.GRU(2, return_sequences=True))(x)),
    pool()(layers.TimeDistributed(layers.Dense(3))(x)),
    layers.GRU(4)(x, initial_state=layers.GRU(4)(x)),
    layers.GRU(4)(layers.GRU(4, return_sequences=True, go_backwards=True)(x)),
    pool()(x),
    pool()(layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)])),
]
batch = np.array([[1, 2, 0, 0], [0, 0, 0, 0], [3, 4, 1, 0]])
tagger = keras.Model(ids, layers.Dense(1, "sigmoid", bias_initializer="ones")(x))
tagger.compile(loss="mse", metrics=[keras.metrics.Precision(), "mae"])
# Even ids from our pad do not change how another model treats its own masks.
padded = kv.MaskedPad(4)([[1, 2], [], [3, 4, 1]]) if sys.argv[1] == "ours" else tf.constant(batch)
results = [
    *keras.Model(ids, outputs)(batch),
    keras.Model(ids, outputs[0])(padded),
    second(first(embed(batch))),
    tagger.test_on_batch(batch, np.int32(batch > 0)[..., None]),
    first.supports_masking,
    first(x)._keras_mask is None if hasattr(first(x), "_keras_mask") else None,
]
print(json.dumps([np.asarray(result).tolist() for result in results]))
"""


def test_importing_us_changes_no_other_model():
    assert run_python("-c", OTHER_MODELS, "ours") == run_python("-c", OTHER_MODELS, "stock")


def test_layers_called_one_by_one_keep_our_mask(light_vocab):
    lookup, pad, _ = front(light_vocab)
    steps = [embedding_for(light_vocab, stock=True), layers.GRU(3, return_sequences=True), pool()]

    def run(texts):
        return functools.reduce(lambda x, layer: layer(x), [lookup, pad, *steps], texts)

    assert_close(run(TEXTS)[:1], run(TEXTS[:1]))


def test_ids_from_a_dataset_give_the_same_outputs(vocab):
    lookup, pad, embedding = front(vocab)
    dataset = tf.data.Dataset.from_tensors(TEXTS).map(lookup)
    expected = pool()(embedding(pad(lookup(TEXTS))))  # from which the pad learns its ids
    assert_close(pool()(embedding(pad(dataset.get_single_element()))), expected)
    assert_close(pool()(embedding(dataset.map(pad).get_single_element())), expected)
