"""What the last layer, the loss and the targets mean: known, or refused."""

import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers, ops
from sklearn.utils.class_weight import compute_class_weight
from support import TEXTS, assert_close, front

import kerasvocab as kv

MOODS = ["pos", "neg"]
Y = ["pos", "neg", "neg", "pos", "neg", "neg"]
SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"


def constant(vocab, bias, activation=None, *after, loss=None, labels=MOODS, **options):
    """A model whose last Dense gives `bias` for every text."""
    zeros = {"kernel_initializer": "zeros", "bias_initializer": keras.initializers.Constant(bias)}
    body = [layers.GlobalAveragePooling1D(), layers.Dense(len(bias), activation, **zeros), *after]
    model = kv.TextModel([*front(vocab), *body], labels=labels, **options)
    if loss:
        model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def answer(model):
    """What the export's signature gives for one text."""
    found = model.signature_outputs(tf.constant(["good"]))[1]
    return found["label"].numpy()[0].decode(), float(found["score"][0])


def halved(x):
    return ops.sigmoid(x / 2)


@pytest.mark.parametrize(
    "ending",
    [
        [tf.nn.softmax],
        [ops.softmax],
        ["log_softmax"],
        [None],
        [None, layers.Softmax],
        [None, lambda: layers.Lambda(tf.nn.softmax), lambda: layers.Dropout(0.5)],
        [None, lambda: keras.Sequential([layers.Activation("softmax")])],
    ],
)
def test_an_activation_is_known_by_identity(light_vocab, ending):
    model = constant(light_vocab, [0.0, 3.0], ending[0], *(make() for make in ending[1:]))
    assert answer(model) == ("neg", pytest.approx(1 / (1 + np.exp(-3))))


def test_an_unknown_activation_needs_the_loss_or_from_logits(light_vocab, tmp_path):
    def sigmoid(x):  # only its name is Keras's
        return 5 * x

    for activation in (halved, sigmoid):
        with pytest.raises(kv.VocabError, match="from_logits="):
            constant(light_vocab, [-2.0], activation).predict_labels(TEXTS)
    expected = ("pos", pytest.approx(1 / (1 + np.exp(-1))))
    assert answer(constant(light_vocab, [-2.0], halved, from_logits=False)) == expected
    constant(light_vocab, [-2.0], halved, loss=BINARY).save(tmp_path / "a.keras")
    loaded = keras.models.load_model(tmp_path / "a.keras", {"halved": halved}, compile=False)
    assert answer(loaded) == answer(copy_of(loaded)) == expected


def copy_of(model):
    with keras.saving.custom_object_scope({"halved": halved}):
        return keras.models.clone_model(model)


def test_a_linear_unit_under_a_squared_error_is_no_logit(light_vocab):
    model = constant(light_vocab, [0.2], loss="mse")
    for use in (lambda: model.fit(TEXTS, Y), lambda: model.predict_labels(TEXTS)):
        with pytest.raises(kv.VocabError, match="from_logits="):
            use()
    told = constant(light_vocab, [0.2], loss="mse", from_logits=False)
    assert answer(told) == ("pos", pytest.approx(0.8))


@pytest.mark.parametrize(
    ("bias", "activation", "options"),
    [
        ([0.0], "softmax", {"loss": BINARY}),
        ([0.0], "sigmoid", {"loss": SPARSE}),
        ([0.0], "relu", {"loss": keras.losses.BinaryCrossentropy(from_logits=True)}),
        ([0.0, 0.0], None, {"loss": SPARSE}),
        ([0.0, 0.0], "softmax", {"loss": BINARY, "multi_label": True}),
        ([0.0, 0.0], "sigmoid", {"loss": "categorical_crossentropy", "multi_label": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_what_cannot_express_the_labels_is_refused(light_vocab, bias, activation, options):
    with pytest.raises(kv.VocabError, match="cannot express"):
        constant(light_vocab, bias, activation, **options).fit(TEXTS, Y)


def test_a_threshold_on_one_of_many_means_none_of_these(light_vocab):
    for threshold, label in [(None, 7), (0.7, 7), (0.9, None)]:
        model = constant(light_vocab, [1.0, 0.0], "softmax", labels=[7, 3], threshold=threshold)
        assert kv.TextModel.from_config(model.get_config()).predict_labels(["a"]) == [label]
    assert model.predict_labels(["a"], top_k=2) == [[]]
    assert answer(model) == ("", pytest.approx(1 / (1 + np.exp(-1))))


def test_the_threshold_that_format_2_stored_and_ignored_is_still_ignored(light_vocab):
    config = constant(light_vocab, [0.1, 0, 0], labels=["a", "b", "c"], threshold=0.5).get_config()
    del config["from_logits"]
    assert kv.TextModel.from_config(config).predict_labels(["a"]) == ["a"]


@pytest.mark.parametrize("units", [1, 2])
def test_named_columns_go_by_name(light_vocab, units):
    bias, loss = ([2.0], BINARY) if units == 1 else ([0.0, 2.0], "categorical_crossentropy")
    model = constant(light_vocab, bias, "sigmoid" if units == 1 else "softmax", loss=loss)
    expected = np.mean([np.log1p(np.exp(2 if name == "pos" else -2)) for name in Y])
    table = pd.get_dummies(Y)
    for y in [table, table[MOODS], *[table[["pos"]], table["pos"], table["neg"]] * (units == 1)]:
        assert_close(model.test_on_batch(TEXTS, y), expected)
    assert_close(model.evaluate(kv.batch_by_length(TEXTS, table), verbose=0), expected)
    with pytest.raises(kv.VocabError, match="columns .'is_neg', 'is_pos'.*to_numpy"):
        model.test_on_batch(TEXTS, table.add_prefix("is_"))


def test_a_target_that_is_none_is_refused_by_its_row(light_vocab):
    one = constant(light_vocab, [0.0], "sigmoid", loss=BINARY)
    two = constant(light_vocab, [0.0, 0.0], "softmax", loss="categorical_crossentropy")
    plain = constant(light_vocab, [0.0], "sigmoid", loss=BINARY, labels=None)
    for model, good, bad in [
        *((one, "pos", bad) for bad in (None, np.nan, "")),
        *((model, 1.0, bad) for bad in (2.0, np.nan, None) for model in (one, plain)),
        (two, [0, 1], [np.nan, 1]),
    ]:
        with pytest.raises(kv.VocabError, match="In row 4,"):
            model.fit(TEXTS, [good] * 4 + [bad, good], verbose=0)
    with pytest.raises(kv.VocabError, match='In row 4, "2"'):
        one.fit(tf.data.Dataset.from_tensor_slices((TEXTS, [1.0, 1, 1, 1, 2, 1])).batch(3))
    with pytest.raises(kv.VocabError, match="In row 1.*sample_weight"):
        one.fit(TEXTS[:2], Y[:2], sample_weight=[1, np.nan])


def test_class_weights_by_name_in_each_form(light_vocab):
    weights = compute_class_weight("balanced", classes=np.unique(Y), y=Y)
    losses = np.array([np.log1p(np.exp(2 if name == "neg" else -2)) for name in Y])
    expected = np.mean(losses * [weights[int(name == "pos")] for name in Y])
    model = constant(light_vocab, [2.0], "sigmoid", loss=BINARY, labels=sorted(MOODS))
    by_name = dict(zip(sorted(MOODS), weights, strict=True))
    for given in (weights, by_name, pd.Series(by_name)[::-1]):
        assert_close(model.train_on_batch(TEXTS, Y, class_weight=given), expected)
    with pytest.raises(kv.VocabError, match=r"dict\(zip"):
        constant(light_vocab, [2.0], "sigmoid", loss=BINARY).fit(TEXTS, Y, class_weight=weights)

    outputs = {name: layers.Identity()(model.output) for name in "ab"}
    both = kv.TextModel(model.input, outputs, labels=dict.fromkeys("ab", sorted(MOODS)))
    both.compile(keras.optimizers.SGD(0.0), dict.fromkeys("ab", BINARY))
    history = both.fit(TEXTS, {"a": Y, "b": Y}, class_weight={"b": by_name}, verbose=0).history
    assert_close([history["a_loss"], history["b_loss"]], [[losses.mean()], [expected]])


def test_many_labels_that_are_not_given_take_no_memory(light_vocab):
    names = list(map("label {}".format, range(1000)))
    model = constant(light_vocab, [-9.0] * 1000, "sigmoid", labels=names, multi_label=True)
    model.predict_labels(["a"])
    tracemalloc.start()
    assert model.predict_labels(["a"] * 4000, batch_size=200) == [[]] * 4000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


def test_a_linear_unit_without_a_loss_is_not_taken_for_a_logit(light_vocab):
    with pytest.raises(kv.VocabError, match="from_logits"):
        constant(light_vocab, [0.2]).predict_labels(["good"])
    trained = constant(light_vocab, [0.2], loss=keras.losses.BinaryCrossentropy(from_logits=True))
    assert kv.TextModel.from_config(trained.get_config()).predict_labels(["good"]) == ["neg"]


def test_from_logits_cannot_contradict_what_is_known(light_vocab):
    with pytest.raises(kv.VocabError, match="says otherwise"):
        answer(constant(light_vocab, [0, 9], "softmax", from_logits=True))


def test_an_own_loss_trains_and_names_but_gives_no_score(light_vocab):
    def loss(y, scores):
        return keras.losses.sparse_categorical_crossentropy(y, scores)

    model = constant(light_vocab, [0, 9], lambda x: ops.softmax(x), loss=loss)
    model.fit(TEXTS, Y, verbose=0)
    assert model.predict_labels(["good"]) == ["neg"]
    with pytest.raises(kv.VocabError, match="from_logits"):
        answer(model)


def test_dummies_in_other_forms(light_vocab):
    one_column = pd.get_dummies(pd.DataFrame({"y": Y}), drop_first=True)
    with pytest.raises(kv.VocabError, match="y_pos"):
        constant(light_vocab, [1], "sigmoid", loss=BINARY).fit(TEXTS, one_column)
    model = constant(light_vocab, [0, 2], "softmax", loss=SPARSE)
    assert_close(*(model.evaluate(TEXTS, y, verbose=0) for y in (pd.get_dummies(Y), Y)))
