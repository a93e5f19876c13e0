import concurrent.futures
import contextlib
import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import multi_worker
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from keras import layers
from support import (
    LABELS,
    TEXTS,
    assert_close,
    classifier,
    front,
    run_python,
    stock_model,
    two_devices,
)

import kerasvocab as kv
from kerasvocab.keras_compat import cudnn
from kerasvocab.training import datasets

HOLDERS = {
    "list": list,
    "tuple": tuple,
    "unicode": np.array,
    "column": lambda t: np.array(t)[:, None],
    "bytes": lambda t: np.char.encode(t, "utf-8"),
    "objects": lambda t: np.array(t, object)[:, None],
    "pandas": lambda t: pd.Series([text or None for text in t], index=range(len(t), 0, -1)),
    "tensor": tf.constant,
    "pyarrow": lambda t: pa.chunked_array([t[:2], [text or None for text in t[2:]]]),
    "generator": iter,
    "batches": lambda t: [t[:4], t[4:]],
}


def compiled(model, **options):
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy", metrics=["accuracy"], **options)
    return model


def twin(model, make):
    other = make()
    other.set_weights(model.get_weights())
    return other


@pytest.fixture(scope="module")
def pooled(vocab):
    return compiled(classifier(vocab, layers.GlobalAveragePooling1D()))


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_texts_as_users_hold_them(pooled, hold):
    expected = stock_model(pooled.layers[1:])(tf.constant(TEXTS)).numpy()
    assert_close(pooled(hold(TEXTS)), expected)
    assert_close(pooled.predict(hold(TEXTS), batch_size=4, verbose=0), expected)
    loss = keras.losses.binary_crossentropy(np.float32(LABELS), expected[:, 0])
    assert_close(pooled.evaluate(hold(TEXTS), pd.Series(LABELS), verbose=0)[0], loss)
    assert_close(pooled.fit(hold(TEXTS), LABELS, verbose=0).history["loss"][0], loss)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return TEXTS[index * 4 :][:4], LABELS[index * 4 :][:4]


def test_a_py_dataset_is_shuffled_like_an_array(pooled):
    class Recording(keras.utils.PyDataset):
        seen = []

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.seen.append(index)
            return TEXTS, LABELS

    for shuffle in (False, True):
        Recording.seen.clear()
        pooled.fit(Recording(), epochs=2, shuffle=shuffle, verbose=0)
        first, second = Recording.seen[1:9], Recording.seen[9:17]
        assert sorted(first) == sorted(second) == list(range(8))
        assert (first != second) == shuffle


def test_streams_and_single_batches(pooled):
    expected, loss = pooled(TEXTS).numpy(), pooled.evaluate(TEXTS, LABELS, verbose=0)[0]
    examples = tf.data.Dataset.from_tensor_slices((TEXTS, LABELS))
    for make in (
        lambda: examples,
        lambda: examples.batch(4),
        Batches,
        lambda: (Batches()[n] for n in (0, 1)),
    ):
        assert_close(pooled.predict(make(), verbose=0), expected)
        assert_close(pooled.evaluate(make(), verbose=0)[0], loss)
    assert_close(pooled.predict(TEXTS[0], verbose=0), expected[:1])
    assert_close(pooled.predict_on_batch(TEXTS), expected)
    assert_close(pooled.test_on_batch(TEXTS, LABELS)[0], loss)
    assert_close(pooled.train_on_batch(TEXTS, LABELS)[0], loss)


@pytest.mark.parametrize(
    "options",
    [
        {"validation_split": 0.34, "sample_weight": np.arange(6.0)},
        {
            "class_weight": {0: 1.0, 1: 3.0},
            "validation_data": (tf.constant(TEXTS[:2]), np.array(LABELS[:2])),
        },
    ],
)
def test_fit_options_match_stock_keras(light_vocab, options):
    model = compiled(classifier(light_vocab, layers.GlobalAveragePooling1D()))
    stock = compiled(
        twin(
            model,
            lambda: stock_model(
                classifier(light_vocab, layers.GlobalAveragePooling1D()).layers[1:]
            ),
        )
    )
    options = {**options, "batch_size": 2, "epochs": 2, "shuffle": False, "verbose": 0}
    expected = stock.fit(tf.constant(TEXTS), np.array(LABELS), **options).history
    history = model.fit(TEXTS, pd.Series(LABELS) == 1, **options).history
    assert history.keys() == expected.keys()
    for name in history:
        assert_close(history[name], expected[name])


def test_callbacks_summary_and_reload(light_vocab, tmp_path, capsys):
    model = compiled(classifier(light_vocab), jit_compile=True)
    model.fit(
        TEXTS,
        LABELS,
        verbose=0,
        callbacks=[
            keras.callbacks.ModelCheckpoint(tmp_path / "best.keras"),
            keras.callbacks.TensorBoard(tmp_path / "logs", embeddings_freq=1),
        ],
    )
    model.summary()
    assert "VocabLookup" in capsys.readouterr().out
    reloaded = keras.models.load_model(tmp_path / "best.keras")
    assert (type(reloaded), reloaded.jit_compile) == (kv.TextModel, True)
    assert_close(
        reloaded.evaluate(TEXTS, LABELS, verbose=0), model.evaluate(TEXTS, LABELS, verbose=0)
    )


def test_several_inputs_share_a_nested_encoder(light_vocab):
    inputs = [keras.Input((), dtype="string", name=name) for name in ("title", "body")]
    stars = keras.Input((1,), name="stars")
    encoder = stock_model([*front(light_vocab), layers.GlobalAveragePooling1D()])
    joined = layers.Concatenate()([*map(encoder, inputs), stars])
    model = kv.TextModel([*inputs, stars], [layers.Dense(1)(joined), layers.Dense(2)(joined)])
    model.compile(loss=["mse", "mse"], jit_compile=True)
    assert model.jit_compile is True
    columns = {"title": TEXTS, "body": TEXTS[::-1], "stars": list(range(6))}
    model.fit(columns, [LABELS, np.ones((6, 2))], validation_split=0.3, verbose=0)
    expected = keras.Model(model.inputs, model.outputs)(
        [tf.constant(TEXTS), tf.constant(TEXTS[::-1]), tf.range(6.0)[:, None]]
    )
    assert_close(model({name: column[0] for name, column in columns.items()})[0], expected[0][:1])
    assert len(kv.batch_by_length(pd.DataFrame(columns), LABELS, batch_size=4)) == 2
    dataset = tf.data.Dataset.from_tensor_slices(tuple(columns.values())).batch(4)
    for x in (columns, pd.DataFrame(columns), list(columns.values()), dataset):
        for actual, wanted in zip(model.predict(x, batch_size=4, verbose=0), expected, strict=True):
            assert_close(actual, wanted)


class Spy(keras.Layer):
    """Fails unless XLA compiles it."""

    def __init__(self):
        super().__init__()
        self.supports_masking = True

    def compute_output_shape(self, shape):
        return shape

    def call(self, x):
        assert tf.executing_eagerly() or tf.__internal__.get_enclosing_xla_context() is not None
        return x


def test_xla_compiles_the_numeric_part_with_few_shapes(light_vocab):
    texts, labels = ["good bad " * length for length in range(1, 17)], [0, 1] * 8
    plain = compiled(classifier(light_vocab))
    with cudnn.assuming_gpu():  # the GRU must give up cuDNN
        fast = compiled(
            twin(plain, lambda: classifier(light_vocab, Spy(), layers.GRU(4))), jit_compile=True
        )
        losses = fast.fit(texts, labels, batch_size=2, shuffle=False, verbose=0).history["loss"]
    assert_close(
        losses,
        plain.fit(texts, labels, batch_size=2, shuffle=False, verbose=0).history["loss"],
        1e-4,
    )
    assert_close(fast.predict(texts[:4], verbose=0), plain.predict(texts[:4], verbose=0), 1e-4)
    batches = fast._feeder.dataset(*fast._feeder.labelled(texts, labels, None, 2))
    assert {keras.tree.flatten(x)[0].shape[1] for x, _ in batches} == {16, 24, 32}


def test_xla_adds_no_padding_that_a_layer_would_see(light_vocab):
    def loss(jit_compile):
        keras.utils.set_random_seed(0)
        penalized = layers.Dense(2, activity_regularizer="l1")
        model = classifier(light_vocab, penalized, layers.GlobalAveragePooling1D())
        return compiled(model, jit_compile=jit_compile).test_on_batch(TEXTS, LABELS)

    assert_close(loss(True), loss(False))


def test_mirrored_strategy_matches_one_device(vocab):
    def train(model):
        options = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0}
        history = model.fit(
            TEXTS * 2, LABELS * 2, validation_data=(TEXTS[:4], LABELS[:4]), **options
        ).history
        return (
            history["loss"],
            history["val_loss"],
            model.predict(TEXTS[:5], batch_size=4, verbose=0),
        )

    single = compiled(classifier(vocab))
    with two_devices().scope():
        mirrored = compiled(twin(single, lambda: classifier(vocab)))
    assert mirrored.distribute_strategy.num_replicas_in_sync == 2
    for actual, expected in zip(train(mirrored), train(single), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
def test_left_padding_trains_where_keras_would_use_cudnn(light_vocab, make):
    def build(padding):
        return compiled(
            make(
                [
                    *front(light_vocab, padding=padding),
                    layers.Bidirectional(layers.GRU(3)),
                    layers.Dense(1, "sigmoid"),
                ]
            )
        )

    right = build("post")
    with cudnn.assuming_gpu():
        left = twin(right, lambda: build("pre"))
        losses = left.fit(tf.constant(TEXTS), np.array(LABELS), epochs=2, verbose=0).history["loss"]
    assert_close(
        losses, right.fit(tf.constant(TEXTS), np.array(LABELS), epochs=2, verbose=0).history["loss"]
    )


def test_left_padding_with_forced_cudnn_is_refused(vocab):
    with pytest.raises(kv.VocabError, match='padding="post"'):
        classifier(vocab, layers.GRU(3, use_cudnn=True), padding="pre")


@pytest.mark.parametrize("from_dataset", [False, True])
def test_batch_by_length_drops_nothing_and_pads_little(from_dataset):
    lengths = np.random.default_rng(0).integers(1, 200, 1003)
    texts, numbers = ["x" * length for length in lengths], np.arange(1003)
    given = (
        [tf.data.Dataset.from_tensor_slices((texts, numbers))] if from_dataset else [texts, numbers]
    )
    dataset = kv.batch_by_length(*given, batch_size=8)
    first, second = ([(x.numpy(), y.numpy()) for x, y in dataset] for _ in range(2))
    assert len(dataset) == len(first) == 126
    assert sorted(np.concatenate([y for _, y in first])) == list(numbers)
    assert all(list(map(len, x)) == list(lengths[y]) for x, y in first)
    assert sum(len(y) * lengths[y].max() for _, y in first) < 1.05 * lengths.sum()
    assert {tuple(y) for _, y in first} != {tuple(y) for _, y in second}
    widths = [lengths[y].max() for _, y in first[:50]]
    assert widths != sorted(widths)


def test_mistakes_are_named(pooled):
    with pytest.raises(kv.VocabError, match="one length"):
        pooled.fit(TEXTS, LABELS[:3])
    with pytest.raises(kv.VocabError, match="must be numbers"):
        pooled.fit(TEXTS, ["pos"] * 6)
    with pytest.raises(kv.VocabError, match="Put MaskedPad"):
        kv.TextModel([pooled.layers[1], pooled.layers[3], layers.GRU(2)])
    with pytest.raises(kv.VocabError, match="batched already"):
        kv.batch_by_length(tf.data.Dataset.from_tensor_slices(TEXTS).batch(2))


@pytest.mark.slow
def test_two_worker_processes_match_one_device(light_vocab):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        ports = [listener.getsockname()[1] for listener in (first, second)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with ThreadPoolExecutor(2) as pool:
        printed = pool.map(
            lambda number: run_python(
                multi_worker.__file__, number, *ports, timeout=150, env=environment
            ),
            (0, 1),
        )
        expected = multi_worker.train(light_vocab, contextlib.nullcontext())
        for weights in printed:
            assert_close(json.loads(weights), expected)


def test_predict_shows_the_step_the_batchs_real_shape(light_vocab):
    model = classifier(light_vocab, keras.layers.SimpleRNN(2, unroll=True))
    assert_close(model.predict(TEXTS, verbose=0), model(TEXTS))


@pytest.mark.parametrize("body", ["steps", "bag"])
def test_many_batches_train_as_they_would_one_by_one(light_vocab, body, monkeypatch):
    texts, names, weights = TEXTS * 23, ["a", "b", "b"] * 46, np.arange(138) / 100
    bag = [kv.VocabLookup(light_vocab), kv.BagOfTokens(light_vocab, "count")]
    pooled = [*front(light_vocab), keras.layers.GlobalAveragePooling1D()]
    layers = [*(bag if body == "bag" else pooled), keras.layers.Dense(2, "softmax")]
    model, results = kv.TextModel(layers, labels=["a", "b"]), []
    model.compile("sgd", "sparse_categorical_crossentropy")
    first = model.get_weights()
    with pytest.raises(kv.VocabError, match='"c" is not among'):
        model.fit(
            tf.data.Dataset.from_tensor_slices((texts, [*names[1:], "c"])).batch(2), verbose=0
        )
    for run_batches in (datasets.RUN_BATCHES, 1000):
        monkeypatch.setattr(datasets, "RUN_BATCHES", run_batches)
        model.set_weights(first)
        model.fit(texts, names, 2, 2, sample_weight=weights, shuffle=False, verbose=0)
        results.append([*model.get_weights(), model.evaluate(texts, names, 2, verbose=0)])
    for in_runs, one_by_one in zip(*results, strict=True):
        assert_close(in_runs, one_by_one)


def test_a_py_datasets_workers_run_side_by_side(pooled):
    together = threading.Barrier(4, timeout=20)

    class Waiting(keras.utils.PyDataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            if threading.current_thread() is not threading.main_thread():
                together.wait()
            return TEXTS[index : index + 1]

    assert_close(pooled.predict(Waiting(workers=4), verbose=0), pooled(TEXTS[:4]))


def test_threads_on_a_fresh_model_trace_once(light_vocab):
    traces = []

    class Counting(kv.TextModel):
        def predict_step(self, data):
            traces.append(data)
            return super().predict_step(data)

    model = Counting([*front(light_vocab), kv.MaskedMaxPooling()])
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: model.predict(["good"], verbose=0).tolist(), range(8))
    assert others == [first] * 7
    assert len(traces) == 1
