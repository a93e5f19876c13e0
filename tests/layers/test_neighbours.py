"""A model whose output depends on batch neighbours is refused, and no other."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from support import LABELS, TEXTS, assert_close, classifier, front, served, stock_model

import kerasvocab as kv

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")
pool = layers.GlobalAveragePooling1D


class Doubling(keras.Layer):
    def __init__(self, supports_masking=False):
        super().__init__(name="mine")
        self.supports_masking = supports_masking

    def call(self, x):
        return x * 2


class Summing(keras.Layer):
    def call(self, x):
        return ops.sum(x, axis=1)


class OwnMean(keras.Layer):
    """Uses the mask, though Keras warns that it does not."""

    def call(self, x, mask=None):
        weights = ops.ones_like(x) if mask is None else ops.cast(mask, x.dtype)[..., None]
        return ops.sum(x * weights, axis=1) / ops.sum(weights, axis=1)


def build(vocab, body, make=kv.TextModel, **padding):
    text = keras.Input((), dtype="string")
    lookup, pad, embedding = front(vocab, **padding)
    return make(text, body(embedding(pad(lookup(text)))))


def zero_start(x):
    return layers.Dense(1, "sigmoid", kernel_initializer="zeros")(ops.mean(x, axis=1))


WRONG = {
    r"Operation 'add.*drops the mask.*keras.layers.Add": lambda x: pool()(x + layers.Dense(8)(x)),
    r"Operation 'mean.*GlobalAveragePooling1D": zero_start,
    r"\(Conv1D\).*MaskedConv1D": lambda x: layers.GlobalMaxPooling1D()(layers.Conv1D(4, 3)(x)),
    r"\(GlobalMaxPooling1D\).*MaskedMaxPooling": lambda x: layers.GlobalMaxPooling1D()(x),
    r"'mine'.*drops the mask.*supports_masking = True": lambda x: layers.GRU(2)(Doubling()(x)),
    r"'mine'": lambda x: keras.Sequential([Doubling(), pool()])(x),
    r"\(Summing\).*`mask` argument": lambda x: Summing()(x),
    r"\(Subtract\)": lambda x: pool()(x) - ops.mean(pool()(x), axis=0, keepdims=True),
}
RIGHT = {
    "marked": lambda x: pool()(Doubling(True)(x)),
    "own mean": lambda x: OwnMean()(x),
    "by hand": lambda x: pool()(x + layers.Dense(8)(x), mask=x._keras_mask),
    "each token": lambda x: layers.Conv1D(2, 3, padding="causal")(x * 2),
    "first token": lambda x: layers.MultiHeadAttention(2, 4)(x, x)[:, 0],
    "scores": lambda x: layers.MultiHeadAttention(2, 4)(x, x, return_attention_scores=True)[1],
    "random": lambda x: pool()(layers.Dropout(0.5)(x, training=True)),
    "normalized": lambda x: pool()(layers.BatchNormalization()(layers.LayerNormalization()(x))),
    "classes": lambda x: ops.argmax(layers.GRU(8)(x), axis=-1),
}


@pytest.mark.parametrize("message", WRONG)
def test_the_layer_and_its_mend_are_named(light_vocab, message):
    with pytest.raises(kv.VocabError, match=message):
        build(light_vocab, WRONG[message]).predict(TEXTS)
    assert len(build(light_vocab, WRONG[message], max_len=9)(TEXTS)) == len(TEXTS)


@pytest.mark.parametrize("body", RIGHT)
def test_a_right_model_is_not_refused(light_vocab, body):
    assert len(build(light_vocab, RIGHT[body])(TEXTS)) == len(TEXTS)


class Subclassed(keras.Model):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return x


@pytest.mark.parametrize("make", [kv.TextModel, stock_model, keras.Sequential, Subclassed])
def test_every_route_refuses_before_any_weight_moves(light_vocab, make, tmp_path):
    model = make([*front(light_vocab), Doubling(), pool(), layers.Dense(1)])
    model.compile(loss="mse")
    x, y = tf.constant(TEXTS), np.array(LABELS)
    for use in (
        lambda: model.fit(x, y, verbose=0),
        lambda: model.evaluate(x, y, verbose=0),
        lambda: model.predict(x, verbose=0),
        lambda: model.train_on_batch(x, y),
        lambda: model(x),
        lambda: model.export(tmp_path / "a"),
        lambda: kv.export(model, tmp_path / "a"),
    ):
        with pytest.raises(kv.VocabError, match="depends on the other texts.*supports_masking"):
            use()
    assert model.optimizer.iterations == 0
    assert model(x[:1]).shape == (1, 1)
    assert not list(tmp_path.iterdir())


def test_half_precision_hides_nothing_and_refuses_nothing(light_vocab):
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    try:
        wrong, right = classifier(light_vocab, Doubling(), pool()), classifier(light_vocab)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert right(TEXTS).dtype == tf.bfloat16
    with pytest.raises(kv.VocabError, match="'mine'"):
        wrong(TEXTS)


def cnn(x):
    convolved = [kv.MaskedConv1D(4, size, activation="relu")(x) for size in (2, 5)]
    x = kv.MaskedConv1D(4, 3, padding="causal")(layers.Concatenate()(convolved))
    return layers.Dense(1, "sigmoid")(kv.MaskedMaxPooling()(x))


def transformer(x):
    x = kv.PositionEmbedding(12)(x)
    x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)]))
    x = layers.Add()([x, layers.Dense(8)(layers.Dense(16, "relu")(x))])
    return layers.Dense(1, "sigmoid")(pool()(x))


@pytest.mark.parametrize(("body", "padding"), [(cnn, "post"), (transformer, "pre")])
def test_common_architectures_train_under_xla_save_and_export(light_vocab, body, padding, tmp_path):
    model = build(light_vocab, body, padding=padding)
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", jit_compile=True)
    losses = model.fit(TEXTS[:4], LABELS[:4], epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "model.keras")
    kv.export(keras.models.load_model(tmp_path / "model.keras"), tmp_path / "served")
    alone = np.concatenate([model([text]) for text in TEXTS])
    assert_close(served(tmp_path / "served", TEXTS), alone)
    assert_close(model.predict(TEXTS, verbose=0), alone)


def test_the_new_layers_equal_plain_arithmetic_on_each_row():
    rows = [np.random.normal(-3, 1, (length, 2)).astype("float32") for length in (1, 4, 2)]
    padded = kv.MaskedPad(padding="pre", pad_value=9.0)(rows)
    ours, stock = kv.MaskedConv1D(3, 3), layers.Conv1D(3, 3, padding="same")
    positions = kv.PositionEmbedding(4)
    convolved, placed, pooled = ours(padded), positions(padded), kv.MaskedMaxPooling()(padded)
    stock.build(padded.shape)
    stock.set_weights(ours.get_weights())
    for number, row in enumerate(rows):
        assert_close(convolved[number, -len(row) :], stock(row[None])[0])
        assert_close(placed[number, -len(row) :], row + positions.get_weights()[0][: len(row)])
        assert_close(pooled[number], row.max(axis=0))
    with pytest.raises(kv.VocabError, match=r"MaskedPad\(max_len=3\)"):
        kv.PositionEmbedding(3)(padded)
    with pytest.raises(kv.VocabError, match="strides=1"):
        kv.MaskedConv1D(3, 3, strides=2)


@pytest.mark.parametrize("pooling", [pool, layers.GlobalMaxPooling1D, kv.MaskedMaxPooling])
def test_a_text_without_tokens_pools_to_zeros(light_vocab, pooling):
    lookup, _, embedding = front(light_vocab)
    model = kv.TextModel([lookup, embedding, pooling()])
    assert_close(model.predict(["!!!", "good"], verbose=0)[0], np.zeros(8), 0)


def test_other_pooling_without_a_pad_is_refused(light_vocab):
    lookup, _, embedding = front(light_vocab)
    mean = layers.Lambda(lambda x: tf.reduce_mean(x, axis=1), output_shape=(8,))
    with pytest.raises(kv.VocabError, match="Put MaskedPad"):
        kv.TextModel([lookup, embedding, mean]).predict(TEXTS)


def test_an_unfilled_empty_text_stays_empty_and_trains(light_vocab):
    model = kv.TextModel([*front(light_vocab, fill_empty=False), pool()])
    model.compile(loss="mse")
    model.fit(TEXTS, np.ones((6, 8)), verbose=0)
    assert_close(model.predict(["", "good"], verbose=0)[0], np.zeros(8), 0)
    assert np.isfinite(model.get_weights()[0]).all()
