import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import SHARED, TEXTS, assert_close, served

import kerasvocab as kv
from kerasvocab.interop import reference

PRE = ["--padding", "pre", "--truncating", "pre"]


def old_model(library, *middle, rows=30, length=6):
    layers = library.layers
    body = [layers.Embedding(rows, 4), *(middle or [layers.LSTM(3)]), layers.Dense(2)]
    return library.Sequential([library.Input((length,)), *body])


def test_the_vocabulary_alone(cli, tokenizer):
    cli("migrate", "tokenizer.pickle", "-o", "vocab.json", "--substitute", "movie", "film")
    assert (
        kv.Vocab.load("vocab.json").encode("good movie")
        == tokenizer.texts_to_sequences(["good film"])[0]
    )


@pytest.mark.parametrize(
    ("library", "name", "sides"),
    [
        (keras, "model.keras", {}),
        (tf_keras, "model.h5", {"padding": "post"}),
        (tf_keras, "folder", {"truncating": "post"}),
    ],
)
def test_the_export_predicts_what_the_old_pipeline_did(cli, tokenizer, library, name, sides):
    model = old_model(library, *([library.layers.Flatten()] if name == "folder" else []))
    model.save(name)
    summary = cli(
        "migrate",
        "tokenizer.pickle",
        "--model",
        name,
        "-o",
        "served/1",
        *PRE,
        *(f"--{k}={v}" for k, v in sides.items()),
    )
    assert f"padding     {sides.get('padding', 'pre')}" in summary
    assert float(summary.split("largest difference ")[1].split()[0]) < 1e-5
    expected = model(keras.utils.pad_sequences(tokenizer.texts_to_sequences(TEXTS), 6, **sides))
    printed = cli("predict", "served/1", stdin="\n".join(TEXTS))
    assert_close([json.loads(line) for line in printed.splitlines()], expected)


def test_ids_beyond_the_embedding_are_caught_and_mended(cli, tokenizer, tmp_path):
    model = old_model(keras, keras.layers.GlobalMaxPooling1D(), rows=8, length=None)
    model.save("model.h5")
    command = ["migrate", "tokenizer.pickle", "--model", "model.h5", "-o", "served", *PRE]
    assert "--max-len" in cli(*command, fails=True)
    assert "--num-words 8" in cli(*command, "--max-len", 5, fails=True)
    (tmp_path / "samples.txt").write_text("The café was good\nawful, awful")
    (tmp_path / "stop.txt").write_text("the")
    mends = [
        "--max-len",
        5,
        "--num-words",
        8,
        "--samples",
        "samples.txt",
        "--stop-words",
        "stop.txt",
    ]
    assert "compared    2 texts" in cli(*command, *mends)
    tokenizer.num_words = 8
    rows = tokenizer.texts_to_sequences([text.replace("the", "") for text in TEXTS])
    assert_close(served("served", TEXTS), model(keras.utils.pad_sequences(rows, 5)))


def test_a_model_that_may_not_take_ids_is_refused(cli, tokenizer):
    command = ["migrate", "tokenizer.pickle", "--model", "model.keras", "-o", "served", *PRE]
    keras.Sequential([keras.Input((20,)), keras.layers.Dense(1)]).save("model.keras")
    assert "texts_to_matrix" in cli(*command, fails=True)
    with pytest.warns(UserWarning, match="not yet been built"):
        keras.Sequential([keras.layers.Embedding(30, 2)]).save("model.keras")
    assert "no weights" in cli(*command, fails=True)


def test_a_keras_3_model_keeps_the_masks_that_it_was_trained_with(cli, tokenizer):
    ids = keras.Input((6,))
    x = keras.layers.Embedding(30, 4, mask_zero=True)(ids)
    x = keras.layers.Add()([x, keras.layers.MultiHeadAttention(1, 2)(x, x)])
    model = keras.Model(ids, keras.layers.GlobalAveragePooling1D()(x))
    model.save("model.keras")
    cli("migrate", "tokenizer.pickle", "--model", "model.keras", "-o", "served", *PRE)
    rows = keras.utils.pad_sequences(tokenizer.texts_to_sequences(TEXTS[:2]), 6)
    assert_close(served("served", TEXTS[:2]), model(rows))


def test_a_disagreement_writes_nothing(cli, tokenizer, tmp_path, monkeypatch):
    old_model(keras, keras.layers.Flatten()).save("model.keras")
    monkeypatch.setattr(reference, "_by_rules", lambda *_: "the")
    assert "other tokens" in cli(
        "migrate", "tokenizer.pickle", "--model", "model.keras", "-o", "served", *PRE, fails=True
    )
    assert not (tmp_path / "served").exists()


@pytest.mark.parametrize(
    ("library", "name"), [(keras, "model.keras"), (tf_keras, "folder"), (tf_keras, "model.h5")]
)
def test_a_lambda_needs_consent(cli, tokenizer, library, name):
    old_model(library, library.layers.Lambda(lambda x: x[:, 0], output_shape=(4,))).save(name)
    command = ["migrate", "tokenizer.pickle", "--model", name, "-o", "served", *PRE]
    assert "Lambda" in cli(*command, fails=True)
    if name == "model.h5":
        assert "same ids" in cli(*command, "--allow-code")


def test_a_wrapped_tensorflow_call_needs_consent(cli, tokenizer):
    ids = tf_keras.Input((6,))
    tf_keras.Model(ids, tf.strings.length(tf.strings.as_string(ids))).save("model.h5")
    assert "a call to tf.strings" in cli(
        "migrate", "tokenizer.pickle", "--model", "model.h5", "-o", "served", *PRE, fails=True
    )


@pytest.mark.slow
@pytest.mark.skipif(
    not (SHARED / "legacy").exists(),
    reason="needs legacy/ in a folder named shared beside the checkout",
)
def test_a_published_model(cli, tmp_path):
    real = SHARED / "legacy/real"
    cli(
        "migrate",
        real / "epar.pickle",
        "--model",
        real / "epar.h5",
        "-o",
        tmp_path / "served",
        *PRE,
    )
    cases = json.loads((real.parent / "cases.json").read_bytes())
    case = next(case for case in cases if case["file"] == "real/epar.pickle")
    expected = tf_keras.models.load_model(real / "epar.h5", compile=False)(
        keras.utils.pad_sequences(case["ids"], 100)
    )
    assert np.abs(served(tmp_path / "served", case["texts"]) - expected).max() < 1e-5


def test_the_sides_are_never_guessed(cli, tokenizer):
    old_model(keras).save("model.keras")
    command = ["migrate", "tokenizer.pickle", "--model", "model.keras", "-o", "served"]
    assert "give --padding and --truncating. Find them" in cli(*command, fails=True)
    assert "give --truncating. Find" in cli(*command, "--padding", "post", fails=True)


def test_a_word_list_is_not_said_to_be_compared_and_inputs_survive(cli, tokenizer, tmp_path):
    model = old_model(keras, keras.layers.Flatten())
    model.export("proj", verbose=False)
    model.save("proj/old.keras")
    (tmp_path / "proj/words.txt").write_text("\n[UNK]\ngood")
    summary = cli("migrate", "proj/words.txt", "--model", "proj/old.keras", "-o", "proj", *PRE)
    assert "compared" not in summary
    assert "same ids" not in summary
    assert {"old.keras", "words.txt"} < {path.name for path in (tmp_path / "proj").iterdir()}
    (tmp_path / "rows.csv").write_text("id,review\n1,Good!\n")
    scores = json.loads(cli("predict", "proj", "rows.csv", "--column", "review"))
    assert_close(scores, model(np.array([[0, 0, 0, 0, 0, 2]]))[0])
    assert "is a file" in cli("predict", "proj", "rows.csv", fails=True)
