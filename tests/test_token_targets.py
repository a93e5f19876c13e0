"""A label for each token."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import TEXTS, assert_close, front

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
    with pytest.raises(tf.errors.InvalidArgumentError, match="one label for each"):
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
    with pytest.raises(tf.errors.InvalidArgumentError, match="one label for each"):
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
