"""A model whose output depends on batch neighbours is refused, and no other."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from support import LABELS, TEXTS, assert_close, classifier, front, served, stock_model

import kerasvocab as kv
from kerasvocab.models.check import check
from kerasvocab.models.plan import plan_of

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")
pool = layers.GlobalAveragePooling1D
LEAK, UNJUDGED = "^A text's prediction depends", "^It cannot be told"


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
    r"\(Mean\)": lambda x: pool()(x) - ops.mean(pool()(x), axis=0, keepdims=True),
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


def test_a_deep_cnn_that_short_texts_cannot_pass_is_refused(light_vocab):
    body = [layers.Conv1D(4, 5), layers.MaxPooling1D(4), layers.Conv1D(4, 5), layers.LSTM(2)]
    with pytest.raises(kv.VocabError, match=f"{LEAK}.*MaskedConv1D.*max_len"):
        classifier(light_vocab, *body, max_len=100, pad_to="longest").predict(TEXTS)


class Fused(keras.Layer):
    """Pools, and adds a year, in code that cannot be followed."""

    def __init__(self, honours_mask):
        super().__init__()
        self.honours_mask, self.supports_masking = honours_mask, True

    def call(self, x, year, x_mask=None):
        is_real = x_mask if self.honours_mask and x_mask is not None else ops.ones_like(x[..., 0])
        weights = ops.cast(is_real, x.dtype)[..., None]
        pooled = ops.sum(x * weights, axis=1) / ops.sum(weights, axis=1)
        return ops.sigmoid(20 * pooled + (year - 2015) / 5)

    def compute_mask(self, inputs, mask):
        return None


def scaled(year):
    return layers.Normalization(mean=2015, variance=25)(year)


def joined(pooled, year):
    return layers.Dense(1, "sigmoid", kernel_initializer="ones")(
        layers.Concatenate()([pooled, scaled(year)])
    )


def with_year(vocab, body, make=kv.TextModel):
    year = keras.Input((1,), name="year")
    return build(vocab, lambda x: body(x, year), lambda text, y: make([text, year], y))


YEARS = [tf.constant(TEXTS), tf.fill([6, 1], 2016.0)]


class WithYear(keras.Model):
    def __init__(self, vocab, honours_mask):
        super().__init__()
        self.front, self.pool = keras.Sequential(front(vocab)), pool() if honours_mask else None
        self.scale, self.last = (
            layers.Normalization(mean=2015, variance=25),
            layers.Dense(1, "sigmoid"),
        )
        self.scale.build((None, 1))

    def call(self, inputs):
        x = self.front(inputs[0])
        pooled = self.pool(x) if self.pool else ops.mean(x, axis=1)
        return self.last(ops.concatenate([pooled, self.scale(inputs[1])], -1))


@pytest.mark.parametrize("is_right", [False, True])
@pytest.mark.parametrize("form", ["stock", "fused", "subclassed"])
def test_another_input_hides_no_leak_and_fails_no_right_model(light_vocab, form, is_right):
    conv, pooling = (
        (kv.MaskedConv1D, pool) if is_right else (layers.Conv1D, layers.GlobalMaxPooling1D)
    )
    model = {
        "stock": lambda: with_year(
            light_vocab,
            lambda x, y: joined(pooling()(conv(4, 3, padding="same")(x)), y),
            keras.Model,
        ),
        "fused": lambda: with_year(light_vocab, Fused(is_right)),
        "subclassed": lambda: WithYear(light_vocab, is_right),
    }[form]()
    if is_right:
        assert_close(model.predict(YEARS, verbose=0)[:1], model([part[:1] for part in YEARS]))
    else:
        with pytest.raises(kv.VocabError, match=LEAK):
            model.predict(YEARS, verbose=0)


def test_code_that_made_up_inputs_silence_needs_a_real_batch(light_vocab):
    model = with_year(light_vocab, Fused(True), keras.Model)
    with pytest.raises(kv.VocabError, match=f"{UNJUDGED}.*model.batch.*max_len"):
        model.predict(YEARS, verbose=0)
    assert_close(model(YEARS), model.predict(YEARS, verbose=0))


def test_a_side_input_that_rejects_made_up_values_is_no_obstacle(light_vocab):
    shop = keras.Input((1,), dtype="string")
    lookup = layers.StringLookup(vocabulary=["x", "y"], num_oov_indices=0, output_mode="multi_hot")
    model = build(
        light_vocab,
        lambda x: layers.Concatenate()([pool()(x), layers.Dense(1)(lookup(shop))]),
        lambda text, y: keras.Model([text, shop], y),
    )
    assert model.predict([tf.constant(TEXTS), tf.constant([["x"]] * 6)], verbose=0).shape == (6, 9)


class Narrow(keras.Layer):
    """Right up to a width of 30, beyond which it leaks or fails."""

    def __init__(self, fails):
        super().__init__()
        self.fails, self.supports_masking = fails, True

    def call(self, x):
        if self.fails:
            return x + tf.ones([30, 1])[: tf.shape(x)[1]]
        return x * tf.where(tf.shape(x)[1] > 30, 2.0, 1.0)


@pytest.mark.parametrize(("fails", "message"), [(False, LEAK), (True, f"{UNJUDGED}.*Narrow")])
def test_unknown_code_is_tried_up_to_max_len(light_vocab, fails, message):
    assert (
        len(classifier(light_vocab, Narrow(fails), pool(), max_len=30, pad_to="longest")(TEXTS))
        == 6
    )
    with pytest.raises(kv.VocabError, match=f"{message}.*fixed length"):
        classifier(light_vocab, Narrow(fails), pool(), max_len=40, pad_to="longest")(TEXTS)


def test_random_steps_are_refused_and_a_random_code_is_not(light_vocab):
    noisy = layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x)), output_shape=lambda s: s)
    assert len(classifier(light_vocab, pool(), noisy)(TEXTS)) == 6
    with pytest.raises(kv.VocabError, match=f"{UNJUDGED}.*at random"):
        classifier(light_vocab, noisy, pool())(TEXTS)


def test_padding_without_a_pad_is_judged_too(light_vocab):
    dense = layers.Lambda(
        lambda ids: tf.pad(ids.to_tensor(), [[1, 0]] * 2)[1:], output_shape=(None,)
    )
    model = kv.TextModel([kv.VocabLookup(light_vocab), dense, layers.Embedding(30, 2), pool()])
    with pytest.raises(kv.VocabError, match=LEAK):
        model(TEXTS)


@pytest.mark.parametrize("is_right", [False, True])
def test_a_stateful_model_is_judged_and_keeps_its_state(light_vocab, is_right, tmp_path):
    text, gru = keras.Input(batch_shape=(2,), dtype="string"), layers.GRU(2, stateful=True)
    model = kv.TextModel([text, *front(light_vocab), Doubling(is_right), gru])
    with pytest.raises(kv.VocabError, match="stateful=True.*set_weights"):
        kv.export(model, tmp_path)
    if is_right:
        assert_close(model(TEXTS[:2]), kv.TextModel(stateless(model)).predict(TEXTS[:2], verbose=0))
    else:
        with pytest.raises(kv.VocabError, match=LEAK):
            model(TEXTS[:2])


def stateless(model):
    gru = layers.GRU(2)
    gru.build((None, None, 8))
    gru.set_weights(model.layers[-1].get_weights())
    return [*model.layers[1:-1], gru]


class Own(keras.Layer):
    def __init__(self, function, inner=None):
        super().__init__()
        self.function, self.inner, self.supports_masking = function, inner, True

    def call(self, x, mask=None):
        return self.function(self, x, mask)


def attending(layer, x, mask):
    weights = layer.inner(x[..., :1]) * tf.cast(mask, x.dtype)[..., None]
    return tf.reduce_sum(x * weights, 1) / tf.reduce_sum(weights, 1)


def decoding_a_sample(x):
    drawn = Own(lambda _, z, __: z + tf.random.normal(tf.shape(z)))(layers.GRU(4)(x))
    return layers.GRU(4, return_sequences=True)(x, initial_state=drawn)


@pytest.mark.parametrize(
    "body",
    [
        decoding_a_sample,
        lambda x: Own(attending, layers.Activation(lambda z: tf.nn.softmax(z, 1)))(x),
    ],
)
def test_unusual_right_models_pass(light_vocab, body):
    assert np.isfinite(build(light_vocab, body).predict(TEXTS, verbose=0)).all()


def test_code_that_names_its_precision_is_judged_in_it(light_vocab):
    def summed(use_mask):
        layer = Own(
            lambda _, x, m: tf.reduce_sum(x * tf.cast(m | ~use_mask, tf.float16)[..., None], 1)
        )
        layer.dtype_policy = "mixed_float16"
        return build(light_vocab, layer)

    assert summed(np.True_).predict(TEXTS, verbose=0).shape == (6, 8)
    with pytest.raises(kv.VocabError, match=LEAK):
        summed(np.False_).predict(TEXTS)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: pool()(x[:, -20:], mask=x._keras_mask[:, -20:]),
        lambda x: pool()(x) + layers.Dense(8)(ops.mean(x, 1)) * 1e-7,
    ],
    ids=["far slice", "tiny branch"],
)
def test_leaks_that_are_hard_to_see(light_vocab, body):
    with pytest.raises(kv.VocabError, match=LEAK):
        build(light_vocab, body, max_len=100, pad_to="longest").predict(TEXTS)


def test_frozen_vectors_that_are_mostly_positive_hide_no_leak(light_vocab):
    vectors = np.arange(len(light_vocab))[:, None] * [[1.0, 2.0]]
    vectors[-1] = -1
    embedding = layers.Embedding(*vectors.shape, weights=[vectors], trainable=False)
    start = [kv.VocabLookup(light_vocab), kv.MaskedPad(), embedding]
    with pytest.raises(kv.VocabError, match=LEAK):
        kv.TextModel([*start, layers.GlobalMaxPooling1D()]).predict(TEXTS)
    assert kv.TextModel([*start, Summing()]).predict(TEXTS, verbose=0).shape == (6, 2)


def test_checks_in_several_threads_leave_the_process_as_it_was(light_vocab):
    models, filters = [classifier(light_vocab, pool()) for _ in range(4)], list(warnings.filters)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda model: check(plan_of(model)), models))
    assert not tf.config.functions_run_eagerly()
    assert warnings.filters == filters
