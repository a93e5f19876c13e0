"""Old models of every form, against their own Keras."""

import pickle
import re

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from oracle import cudnn_model
from support import CORPUS, ROOT, TEXTS, assert_close, served
from tf_keras.src.layers.rnn.cudnn_gru import CuDNNGRU
from tf_keras.src.layers.rnn.cudnn_lstm import CuDNNLSTM

import kerasvocab as kv

SIDES = {"padding": "post", "truncating": "pre"}
SAMPLES = [text for text in TEXTS if text.strip("!")]
L = tf_keras.layers


def padded(tokenizer, texts=SAMPLES, length=6):
    return keras.utils.pad_sequences(tokenizer.texts_to_sequences(texts), length, **SIDES)


def migrated(*given, **options):
    return kv.migrate(*given, **{**SIDES, "samples": SAMPLES, **options})


def keras_2(body, mask_zero=False):
    ids = tf_keras.Input((6,))
    model = tf_keras.Model(ids, L.Dense(2)(body(L.Embedding(30, 4, mask_zero=mask_zero)(ids))))
    model.set_weights(
        [np.random.uniform(-1, 1, w.shape) ** 2 - 0.2 * (w.std() > 0) for w in model.get_weights()]
    )
    return model


def chain(*layers):
    return lambda x: tf_keras.Sequential(list(layers))(x)


def attending(x):
    x = L.LayerNormalization()(L.Add()([x, L.MultiHeadAttention(2, 2)(x, x)]))
    return (x := L.GlobalAveragePooling1D()(x)) + tf.abs(x)


BODIES = {
    "hard sigmoid": lambda: L.LSTM(3, recurrent_activation="hard_sigmoid", recurrent_dropout=0.1),
    "stacked": lambda: chain(
        L.SpatialDropout1D(0.1),
        L.Bidirectional(L.GRU(2, return_sequences=True, reset_after=False)),
        L.TimeDistributed(L.Dense(2)),
        L.SimpleRNN(2),
    ),
    "convolution": lambda: chain(
        L.Conv1D(3, 2, kernel_regularizer="l2"),
        L.BatchNormalization(),
        L.LeakyReLU(0.1),
        L.MaxPooling1D(),
        L.Flatten(),
    ),
    "attention": lambda: attending,
}


@pytest.mark.parametrize("name", BODIES)
def test_keras_2_layers_are_rebuilt(tokenizer, name, capsys):
    old = keras_2(BODIES[name](), mask_zero=name != "convolution")
    model = migrated(tokenizer, old)
    assert "model       Keras 2, rebuilt in Keras 3" in capsys.readouterr().err.splitlines()
    model.save("new.keras")
    loaded = keras.models.load_model("new.keras")
    assert_close(loaded(SAMPLES), old(padded(tokenizer)))
    if name == "hard sigmoid":
        kv.export(loaded, "served")
        assert_close(served("served", SAMPLES), old(padded(tokenizer)))
        loaded.compile("sgd", "mse")
        losses = loaded.fit(SAMPLES, np.ones((4, 2)), epochs=9, verbose=0).history["loss"]
        assert losses[-1] < losses[0]


class Doubling(L.Layer):
    def call(self, x):
        return 2 * x


def test_a_custom_layer_is_named_and_the_advised_route_works(tokenizer, capsys):
    old = keras_2(chain(Doubling(), L.LSTM(2)))
    old.save("model.h5")
    with pytest.raises(kv.VocabError, match="custom layer 'Doubling'.*custom_objects.*kv.migrate"):
        migrated(tokenizer, "model.h5")
    opened = tf_keras.models.load_model("model.h5", custom_objects={"Doubling": Doubling})
    migrated(tokenizer, opened).save("new.keras")
    assert "frozen" in capsys.readouterr().err
    kv.export(keras.models.load_model("new.keras"), "served")
    assert_close(served("served", SAMPLES), old(padded(tokenizer)))


@pytest.mark.parametrize(("library", "weights"), [(tf_keras, "w.h5"), (keras, "w.weights.h5")])
def test_an_architecture_with_a_weights_file(tokenizer, tmp_path, library, weights):
    layers = library.layers
    old = library.Sequential([library.Input((6,)), layers.Embedding(30, 2), layers.GRU(2)])
    (tmp_path / "model.json").write_text(old.to_json())
    old.save_weights(weights)
    with pytest.raises(kv.VocabError, match="architecture alone"):
        migrated(tokenizer, "model.json")
    with pytest.raises(kv.VocabError, match="weights alone"):
        migrated(tokenizer, weights)
    assert_close(
        migrated(tokenizer, "model.json", weights=weights)(SAMPLES), old(padded(tokenizer))
    )


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_recurrent_model_of_keras_3_3(suffix):
    folder = ROOT / "tests/migration/keras_3_3"
    model = migrated({"a": 1, "bc": 2}, folder / f"model.{suffix}")
    assert_close(model(["a bc", "bc bc bc a"]), np.loadtxt(folder / "scores.txt"))


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_two_tokenizers_beside_numbers(tokenizer, library):
    other, layers = Legacy(filters="", split="||"), library.layers
    other.fit_on_texts(SAMPLES)
    inputs = [library.Input((n,), name=name) for name, n in [("body", 6), ("age", 2), ("title", 3)]]
    pooled = [layers.Flatten()(layers.Embedding(30, 2)(ids)) for ids in inputs[::2]]
    old = library.Model(inputs, layers.Dense(2)(layers.Concatenate()([*pooled, inputs[1]])))
    model = migrated({"title": other, "body": tokenizer}, old, labels=["x", "y"])
    ages = np.random.random((4, 2)).astype("float32")
    expected = old([padded(tokenizer), ages, padded(other, SAMPLES[::-1], 3)])
    assert_close(model({"body": SAMPLES, "age": ages, "title": SAMPLES[::-1]}), expected)


@pytest.mark.parametrize(
    ("library", "options"),
    [
        (keras, {"output_sequence_length": 5}),
        (tf_keras, {}),
        (
            keras,
            {"output_mode": "tf_idf", "ngrams": 2, "max_tokens": 90, "pad_to_max_tokens": True},
        ),
    ],
)
def test_a_model_that_holds_a_text_vectorization(library, options, tmp_path):
    layers = library.layers
    vectorizer = layers.TextVectorization(**options)
    vectorizer.adapt(CORPUS[:4])
    body = [layers.Embedding(30, 2, mask_zero=True), layers.GRU(2)]
    body = [layers.Dense(2)] if "output_mode" in options else body
    old = library.Sequential([library.Input((1,), dtype="string"), vectorizer, *body])
    old.save(path := str(tmp_path / "old.keras"))
    assert_close(kv.migrate(path)(SAMPLES), old(tf.constant(SAMPLES)[:, None]))


def test_a_model_of_texts_to_matrix_rows(cli, tokenizer):
    rows = tokenizer.texts_to_matrix(TEXTS, "tfidf")
    old = tf_keras.Sequential([L.Dense(2, input_shape=rows.shape[1:])])
    old.save("model.h5")
    cli(
        "migrate", "tokenizer.pickle", "--model", "model.h5", "--matrix", "tfidf", "-o", "new.keras"
    )
    assert_close(keras.models.load_model("new.keras")(TEXTS), old(rows))
    again = "migrate tokenizer.pickle --model model.h5 --matrix tfidf -o new.keras"
    assert "would be lost" in cli(*again.split(), fails=True)


def test_weights_in_a_keras_2_checkpoint(tokenizer, tmp_path):
    old = keras_2(L.Flatten())
    old.save_weights("saved/weights")
    (tmp_path / "model.json").write_text(old.to_json())
    model = migrated(tokenizer, "model.json", weights="saved/weights")
    assert_close(model(SAMPLES), old(padded(tokenizer)))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_an_encoder_and_a_decoder_generate_as_the_old_loop(tokenizer, is_frozen):
    source, target = inputs = [tf_keras.Input((6,)) for _ in range(2)]
    embedding = L.Embedding(22, 8)
    x = L.GRU(8, return_sequences=True)(
        embedding(target), initial_state=L.GRU(8)(embedding(source))
    )
    old = tf_keras.Model(inputs, L.Dense(22)(Doubling()(x) if is_frozen else x))
    old.set_weights([np.random.normal(size=w.shape) for w in old.get_weights()])
    expected = []
    for text in SAMPLES:
        words = ["story"]
        while len(words) < 6 and words[-1] != "was":
            rows = [padded(tokenizer, [text]), padded(tokenizer, [" ".join(words)])]
            scores = old(rows).numpy()[0, len(words) - 1]
            scores[[0, tokenizer.word_index["story"]]] = -np.inf
            words.append(tokenizer.index_word[scores.argmax()])
        expected.append("||".join(word for word in words[1:] if word != "was"))
    model = migrated(tokenizer, old)
    with pytest.raises(kv.VocabError, match="no token to start from"):
        kv.Generate(model, max_tokens=5)
    kv.Generate(model, max_tokens=5, start_word="story", end_word="was").save("new.keras")
    assert keras.models.load_model("new.keras").predict(SAMPLES).tolist() == expected


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_file_of_cudnns_own_layers(tokenizer, kind):
    """The expected values come from the weights in cuDNN's layout, through its formulas."""
    embedding, layer = L.Embedding(30, 4), {"GRU": CuDNNGRU, "LSTM": CuDNNLSTM}[kind](3)
    old = tf_keras.Sequential([tf_keras.Input((6,)), embedding, layer])
    old.set_weights([np.random.normal(size=w.shape) for w in old.get_weights()])
    old.save("model.h5")
    gates, order = (3, [1, 0, 2]) if kind == "GRU" else (4, [0, 1, 2, 3])
    kernel, recurrent, bias = layer.get_weights()
    parts = [
        np.split(w, gates, -1)[n] for w in (kernel, recurrent, *np.split(bias, 2)) for n in order
    ]
    inputs, zeros = embedding(padded(tokenizer)).numpy(), np.zeros((len(SAMPLES), 1, 3))
    params = np.concatenate([part.ravel() for part in parts])
    state = cudnn_model(kind.lower(), inputs, zeros, zeros, params, [6] * len(SAMPLES))[1]
    assert_close(migrated(tokenizer, "model.h5")(SAMPLES), state[:, 0])


def test_a_gru_from_before_reset_after(tokenizer):
    old = keras_2(L.GRU(2, reset_after=False))
    old.save("model.h5")
    with h5py.File("model.h5", "r+") as file:
        config = file.attrs["model_config"]
        assert '"reset_after": false' in config
        file.attrs["model_config"] = re.sub(', "reset_after": false', "", config)
    assert_close(migrated(tokenizer, "model.h5")(SAMPLES), old(padded(tokenizer)))


def test_a_pickled_text_vectorization_of_characters_that_cuts_its_rows(tmp_path):
    vectorizer = keras.layers.TextVectorization(split="character", output_sequence_length=6)
    vectorizer.adapt(CORPUS)
    old = keras.Sequential([keras.Input((6,)), keras.layers.Embedding(50, 2), keras.layers.GRU(2)])
    parts = {"config": vectorizer.get_config(), "vocabulary": vectorizer.get_vocabulary()}
    (path := tmp_path / "vectorizer.pickle").write_bytes(pickle.dumps(parts))
    for samples in (None, CORPUS):
        assert_close(kv.migrate(path, old, samples=samples)(CORPUS), old(vectorizer(CORPUS)))


def test_the_summary_says_what_it_assumes(tokenizer, capsys):
    migrated(tokenizer, keras_2(L.GRU(2, return_sequences=True)), labels=["bad", "good"])
    lines = capsys.readouterr().err.splitlines()
    assert "assumes no cleaning" in lines[0]
    assert "taken for a tagger" in lines[-1]
