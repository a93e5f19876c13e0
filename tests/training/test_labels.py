"""Names in the model, against the same model trained on numbers."""

import json
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers
from support import TEXTS, assert_close, front, signature_of

import kerasvocab as kv

NAMES = ["sad", "glad", "näh"]
NUMBERS = np.array([1, 0, 2, 1, 2, 0])
Y = [NAMES[number] for number in NUMBERS]


def pooled(vocab, units=3, activation="softmax", **options):
    keras.utils.set_random_seed(0)
    body = [layers.GlobalAveragePooling1D(), layers.Dense(units, activation)]
    model = kv.TextModel([*front(vocab), *body], **options)
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    return model


def loss_of(model, *data, **options):
    return model.evaluate(*data, verbose=0, **options)


def test_every_container_of_names(light_vocab):
    model = pooled(light_vocab, labels=NAMES)
    model.compile("sgd", "sparse_categorical_crossentropy")
    expected = -np.log(model.predict(TEXTS, verbose=0)[range(6), NUMBERS]).mean()
    # The categorical's own codes are in another order than the model's names.
    for y in (Y, np.array(Y), np.array(Y)[:, None], pd.Series(Y), pd.Categorical(Y), NUMBERS):
        assert_close(loss_of(model, TEXTS, y), expected)
    for batches in (
        tf.data.Dataset.from_tensor_slices((TEXTS, Y)).batch(3),
        kv.batch_by_length(TEXTS, pd.Series(Y, dtype="category"), batch_size=3),
        ((TEXTS[n : n + 3], Y[n : n + 3]) for n in (0, 3)),
    ):
        assert_close(loss_of(model, batches), expected)


@pytest.mark.parametrize(
    ("names", "units", "loss", "numeric"),
    [
        (NAMES, 3, "categorical_crossentropy", np.eye(3)[NUMBERS]),
        (NAMES, 3, lambda y, p: -tf.reduce_sum(y * tf.math.log(p), -1), np.eye(3)[NUMBERS]),
        (NAMES, 3, lambda y, p: keras.ops.sparse_categorical_crossentropy(y, p), NUMBERS),
        ([5, 1, 2], 3, "sparse_categorical_crossentropy", NUMBERS),
        (["yes", "no"], 1, "binary_crossentropy", NUMBERS % 2),
        ([1, 0], 1, "binary_crossentropy", NUMBERS % 2),
    ],
)
def test_training_on_names_equals_training_on_numbers(light_vocab, names, units, loss, numeric):
    activation = "sigmoid" if units == 1 else "softmax"
    named, plain = (pooled(light_vocab, units, activation, labels=n) for n in (names, None))
    y = [names[number] for number in NUMBERS % len(names)]
    for model, targets, weights in [(named, y, {names[1]: 3.0}), (plain, numeric, {1: 3.0})]:
        model.compile("sgd", loss)
        model.fit(TEXTS, targets, class_weight=weights, shuffle=False, verbose=0)
    assert_close(named(TEXTS), plain(TEXTS))


def test_names_that_do_not_fit_are_named(light_vocab):
    for labels, message in [
        (NAMES[:2], "3 units, but 2 labels"),
        (["a", "b", "a"], "'a' twice"),
        ({"a", "b", "c"}, "not a set"),
        (["a", 1, 2], "all strings or all whole"),
    ]:
        with pytest.raises(kv.VocabError, match=message):
            pooled(light_vocab, labels=labels)
    model = pooled(light_vocab, labels=NAMES)
    model.compile("sgd", "sparse_categorical_crossentropy")
    odd = [*Y[:5], "mäd"]
    for data in [(TEXTS, odd), (kv.batch_by_length(TEXTS, odd),)]:
        with pytest.raises(kv.VocabError, match='"mäd" is not among'):
            model.fit(*data, verbose=0)
    with pytest.raises(kv.VocabError, match='"mad" is not among'):
        model.fit(TEXTS, Y, class_weight={"mad": 2}, verbose=0)
    with pytest.raises(kv.VocabError, match="has no labels"):
        pooled(light_vocab).predict_labels(TEXTS)


@pytest.mark.parametrize("activation", ["softmax", None])
def test_one_of_many(light_vocab, activation, tmp_path):
    model = pooled(light_vocab, activation=activation, labels=NAMES)
    scores = model.predict(TEXTS, verbose=0)
    chances = scores if activation else np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    ranked = np.array(NAMES)[np.argsort(-scores)]
    assert model.predict_labels(TEXTS, batch_size=2) == ranked[:, 0].tolist()
    assert model.predict_labels(TEXTS, top_k=2) == ranked[:, :2].tolist()
    answer = signature_of(model, tmp_path)(text=TEXTS)
    assert answer["label"] == ranked[:, 0].tolist()
    assert_close(answer["score"], chances.max(1))
    assert_close(answer["output_0"], scores)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded(tf.constant(TEXTS)), scores)
    assert loaded.serve(tf.constant(TEXTS)).keys() == answer.keys()


def test_one_unit_with_two_names_and_a_threshold(light_vocab, tmp_path):
    chances = tf.sigmoid(pooled(light_vocab, 1, None)(TEXTS)).numpy()[:, 0]
    threshold = float(np.unique(chances)[:2].mean())
    model = pooled(light_vocab, 1, None, labels=[7, 3], threshold=threshold, from_logits=True)
    expected = np.where(chances > threshold, 3, 7).tolist()
    answer = signature_of(model, tmp_path)(text=TEXTS)
    assert model.predict_labels(TEXTS) == answer["label"] == expected
    assert_close(answer["score"], np.where(chances > threshold, chances, 1 - chances))


def test_several_labels_a_text(light_vocab, tmp_path):
    model = pooled(light_vocab, 3, "sigmoid", labels=NAMES, multi_label=True, threshold=0.4)
    model.compile("sgd", "binary_crossentropy")
    y = [["sad", "näh"], [], ["glad"], {"sad"}, NAMES, ["näh"]]
    table = np.array([[name in row for name in NAMES] for row in y], float)
    scores = model.predict(TEXTS, verbose=0)
    expected = -np.log(np.where(table, scores, 1 - scores)).mean()
    for data in [(TEXTS, y), (TEXTS, table), (kv.batch_by_length(TEXTS, y),)]:
        assert_close(loss_of(model, *data), expected)
    chosen = [[NAMES[n] for n in np.argsort(-row) if row[n] > 0.4] for row in scores]
    assert model.predict_labels(TEXTS) == chosen
    served = signature_of(model, tmp_path)(text=TEXTS)["label"]
    assert served == [row + [""] * (3 - len(row)) for row in chosen]


def test_several_outputs(light_vocab, tmp_path, cli):
    text = keras.Input((), dtype="string")
    lookup, pad, embedding = front(light_vocab)
    x = layers.GlobalAveragePooling1D()(embedding(pad(lookup(text))))
    outputs = [layers.Dense(3, name="mood")(x), layers.Dense(1, "sigmoid", name="spam")(x)]
    labels = {"mood": NAMES, "spam": ["ham", "spam"]}
    model = kv.TextModel(text, outputs, labels=labels)
    sparse = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", {"mood": sparse, "spam": "binary_crossentropy"})
    named = loss_of(model, TEXTS, {"mood": Y, "spam": ["ham", "spam"] * 3})
    assert_close(named, loss_of(model, TEXTS, [NUMBERS, np.array([0, 1] * 3)]))
    assert_close(
        named, loss_of(model, TEXTS, pd.DataFrame({"spam": ["ham", "spam"] * 3, "mood": Y}))
    )
    found, answer = model.predict_labels(TEXTS), signature_of(model, tmp_path)(text=TEXTS)
    assert found["mood"] == answer["mood_label"] == [NAMES[n] for n in np.argmax(answer["mood"], 1)]
    assert found["spam"] == answer["spam_label"]
    assert keras.models.clone_model(model).labels == labels
    kv.export(kv.TextModel(text, outputs, labels={"mood": NAMES}), tmp_path)
    assert sorted(json.loads(cli("predict", tmp_path, "a"))) == ["mood_label", "mood_score", "spam"]


def test_names_travel_and_guard_the_weights(light_vocab, tmp_path):
    model = pooled(light_vocab, 3, "sigmoid", labels=NAMES, multi_label=True, threshold=0.3)
    model.save(tmp_path / "model.keras")
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    copies = [keras.models.load_model(tmp_path / "model.keras"), pickle.loads(pickle.dumps(model))]
    for other in [clone, *copies]:
        assert other.predict_labels(TEXTS) == model.predict_labels(TEXTS)
    model.save_weights(tmp_path / "a.weights.h5")
    checkpoint = tf.train.Checkpoint(model).write(str(tmp_path / "checkpoint"))
    other = pooled(light_vocab, labels=sorted(NAMES))
    other.set_weights([0 * weights for weights in other.get_weights()])
    for name in ("a.weights.h5", "model.keras"):
        with pytest.raises(kv.VocabError, match="other labels"):
            other.load_weights(tmp_path / name)
    assert not any(weights.any() for weights in other.get_weights())
    with pytest.raises(kv.VocabError, match="other labels"):
        tf.train.Checkpoint(other).read(checkpoint)
    pooled(light_vocab, labels=NAMES).load_weights(tmp_path / "a.weights.h5")
