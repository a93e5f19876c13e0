"""A label for each token."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import TEXTS, assert_close, front, stock_model

import kerasvocab as kv


@pytest.mark.parametrize(("padding", "jit"), [("post", True), ("pre", False)])
def test_labels_for_each_token(light_vocab, padding, jit):
    texts = [text for text in TEXTS if light_vocab.encode(text)]
    tags = [[id % 2 for id in row] for row in light_vocab.encode(texts)]
    model = kv.TextModel(
        [
            *front(light_vocab, max_len=5, pad_to="longest", padding=padding),
            layers.Dense(2, "softmax"),
        ]
    )
    model.compile(loss="sparse_categorical_crossentropy", jit_compile=jit)
    alone = [model([text]).numpy()[0] for text in texts]
    expected = np.mean(
        [
            -np.log(step[tag])
            for steps, row in zip(alone, tags, strict=True)
            for step, tag in zip(steps, row, strict=False)
        ]
    )
    assert_close(model.evaluate(texts, tags, verbose=0), expected)
    dense = keras.utils.pad_sequences(tags, 5, padding=padding, truncating="post")
    assert_close(model.evaluate(texts, dense, verbose=0), expected)
    for row, steps in zip(model.predict(texts, batch_size=2, verbose=0), alone, strict=True):
        assert_close(row[: len(steps)] if padding == "post" else row[-len(steps) :], steps)
    with pytest.raises(kv.VocabError, match="Row 0 .* tokens and . labels"):
        model.evaluate(texts, tags[::-1], verbose=0)


def tagger(vocab, steps_per_execution=1, **padding):
    model = kv.TextModel([*front(vocab, **padding), layers.Dense(9, "softmax")])
    model.compile(
        keras.optimizers.SGD(0.0),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        steps_per_execution=steps_per_execution,
    )
    return model


def token_losses(model, text, labels):
    return [-np.log(step[label]) for step, label in zip(model([text])[0], labels, strict=False)]


@pytest.mark.parametrize(
    ("padding", "kept"),
    [
        ({"max_len": 3, "truncating": "pre"}, [3, 4, 5]),
        ({"max_len": 3, "padding": "pre", "pad_to": "longest"}, [1, 2, 3]),
        ({"max_len": 8}, [1, 2, 3, 4, 5]),
    ],
)
def test_rows_of_one_length_are_cut_like_the_ids(light_vocab, padding, kept):
    model, text = tagger(light_vocab, **padding), "a good film was good"
    loss, _ = model.test_on_batch([text], [[1, 2, 3, 4, 5]])
    assert_close(loss, np.mean(token_losses(model, text, kept)))
    with pytest.raises(kv.VocabError, match="Row 0 .* tokens and . labels"):
        model.test_on_batch([text], [[1, 2]])


def test_weights_streams_and_metrics(light_vocab):
    model = tagger(light_vocab, steps_per_execution=2)
    texts, tags = ["good film", "bad"], [[1, 2], [0]]
    losses = [*token_losses(model, texts[0], tags[0]), *token_losses(model, texts[1], tags[1])]
    for weights in ([2.0, 1.0], [[2.0], [1.0]], [[2.0, 2.0], [1.0]]):
        loss, _ = model.test_on_batch(texts, tags, weights, return_dict=False)
        assert_close(loss, np.dot(losses, [2, 2, 1]) / 3)
        model.reset_metrics()
    history = model.fit(texts, tags, class_weight={2: 5.0}, verbose=0).history
    assert_close(history["loss"], np.dot(losses, [1, 5, 1]) / 3)

    texts = ["the plot was bad", "good", "a", "film"]
    guesses = model.predict(texts, batch_size=1, verbose=0).argmax(-1).tolist()
    tags = [guesses[0], *([(row[0] + 1) % 9] for row in guesses[1:])]
    stream = iter([(texts[2:], tags[2:]), (texts[:2], tags[:2])])
    assert_close(model.evaluate(stream, verbose=0)[1], 4 / 7)


WORDS = ["Hello , John Smith", "Mary sat in Rome"]


@pytest.mark.parametrize("max_len", [None, 4])
def test_labels_for_words_are_not_taken_for_padded_ones(light_vocab, max_len):
    model, tags = tagger(light_vocab, max_len=max_len), [[0, 0, 2, 2], [2, 0, 0, 1]]
    message = r'^Row 0 \("Hello , John Smith"\) has 3 tokens and 4 labels'
    dataset = tf.data.Dataset.from_tensor_slices((WORDS, tags))
    for given in [(WORDS, tags), (WORDS, np.array(tags)), (dataset,), (iter([(WORDS, tags)]),)]:
        with pytest.raises(kv.VocabError, match=message) as caught:
            model.fit(*given, verbose=0)
        assert len(str(caught.value)) < 160
    with pytest.raises(kv.VocabError, match='Row 2000 ."é, b". has 2 tokens and 3 labels'):
        model.fit(["a"] * 2000 + ["é, b"], [[1]] * 2000 + [[1, 0, 0]], verbose=0)


@pytest.mark.parametrize("drops_mask", [False, True])
@pytest.mark.parametrize("max_len", [None, 3, 30])
def test_flat_labels_and_precision(light_vocab, max_len, drops_mask):
    always = layers.Dense(1, "sigmoid", kernel_initializer="zeros", bias_initializer="ones")
    body = [layers.Conv1D(2, 1)] * drops_mask
    model = kv.TextModel([*front(light_vocab, max_len=max_len), *body, always])
    model.compile(loss="binary_crossentropy", metrics=[keras.metrics.Precision()])
    loss, precision = model.evaluate(["a good film", "bad"], [[1, 0, 1], [1]], verbose=0)
    score = 1 / (1 + np.exp(-1))
    assert_close([loss, precision], [-(3 * np.log(score) + np.log(1 - score)) / 4, 0.75])


def one_hot_metrics():
    m = keras.metrics
    at = [m.PrecisionAtRecall, m.RecallAtPrecision, m.SensitivityAtSpecificity]
    plain = [m.AUC, m.Recall, m.FalseNegatives, m.TrueNegatives, m.RootMeanSquaredError, m.R2Score]
    means = [m.CategoricalAccuracy, m.MeanAbsoluteError, m.KLDivergence, m.CosineSimilarity]
    others = [m.F1Score(average="macro"), m.OneHotMeanIoU(3), m.TopKCategoricalAccuracy(2)]
    return [*(cls(0.5) for cls in at), *(cls() for cls in plain + means), *others]


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
def test_no_metric_counts_padding(light_vocab, make):
    texts = [text for text in TEXTS if light_vocab.encode(text)]
    tags = [[id % 3 for id in row] for row in light_vocab.encode(texts)]
    model = make([*front(light_vocab, max_len=12), layers.Dense(3, "softmax")])
    model.set_weights([np.random.normal(0, 1, old.shape) for old in model.get_weights()])
    model.compile(loss="categorical_crossentropy", metrics=one_hot_metrics())
    labels = np.eye(3, dtype="float32")[keras.utils.pad_sequences(tags, 12, padding="post")]
    found = model.evaluate(tf.constant(texts), labels, batch_size=3, verbose=0, return_dict=True)
    scores = model(tf.constant(texts))
    is_real = scores._keras_mask.numpy()
    for metric in one_hot_metrics():
        name = next(
            name
            for name in found
            if name.rstrip("_0123456789") == metric.name.rstrip("_0123456789")
        )
        assert_close(found[name], metric(labels[is_real], scores.numpy()[is_real]), 1e-4)


@pytest.mark.parametrize("jit", [False, True])
def test_a_metric_may_give_one_number_or_one_for_each_text(light_vocab, jit):
    def share_of_zeros(y, scores):
        return tf.reduce_mean(tf.cast(y == 0, tf.float32))

    def first_label(y, scores):
        return y[:, 0]

    model = kv.TextModel([*front(light_vocab), layers.Dense(3, "softmax")])
    metrics = [share_of_zeros, first_label]
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=metrics, jit_compile=jit)
    found = model.evaluate(["a good film", "bad", "a"], [[1, 0, 1], [2], [0]], 2, verbose=0)
    assert_close(found[1:], [2 / 5, 1])
