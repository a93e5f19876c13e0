"""What TensorFlow's own placer and optimizer do with our models, where they see a GPU."""

import keras
import mock_gpu
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import layers
from keras.src.legacy.preprocessing.text import Tokenizer
from support import CORPUS, LIGHT_RULES, assert_close, classifier, front

import kerasvocab as kv

TEXTS = ["good film", "the plot was bad and the music was awful"]
VOCAB = kv.build_vocab(CORPUS, rules=LIGHT_RULES)
SIDES = {"padding": "pre", "truncating": "pre"}


def stepwise(units, labels, *first):
    body = [*first, layers.LSTM(4, return_sequences=True), layers.Dense(units)]
    return kv.TextModel([*front(VOCAB, max_len=12), *body], labels=labels, from_logits=True)


def generator(*first):
    return kv.Generate(stepwise(len(VOCAB), VOCAB, *first), max_tokens=3)


MODELS = {
    "GRU": lambda: classifier(VOCAB),
    "LSTM": lambda: classifier(VOCAB, layers.LSTM(4)),
    "bidirectional": lambda: classifier(VOCAB, layers.Bidirectional(layers.GRU(4))),
    "tagger": lambda: stepwise(3, ["O", "B-X", "I-X"]),
    "generator": lambda: generator(kv.PositionEmbedding(12)),
    "generator with state": generator,
}


def in_python(path, output):
    loaded = tf.saved_model.load(path)
    return loaded.signatures["serving_default"](text=tf.constant(TEXTS))[output].numpy()


def in_a_session(path, output):
    """As TensorFlow Serving loads it."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = graph.signature_def["serving_default"]
        return session.run(signature.outputs[output].name, {signature.inputs["text"].name: TEXTS})


@pytest.mark.parametrize("name", MODELS)
def test_both_loaders_use_cudnn(name, tmp_path):
    """Except where the state is carried: single steps are products, which the GPU makes too."""
    model, output = MODELS[name](), "text" if "generator" in name else "output_0"
    kv.export(model, tmp_path)
    with tf.device("CPU:0"):
        on_cpu = in_python(tmp_path, output)
    for load in (in_python, in_a_session):
        mock_gpu.ops_since_last_call()
        answer = load(tmp_path, output)
        on_gpu = mock_gpu.ops_since_last_call()
        assert on_gpu["MatMul" if "state" in name else "CudnnRNNV3"], (load.__name__, on_gpu)
        (np.testing.assert_array_equal if output == "text" else assert_close)(answer, on_cpu)


@pytest.fixture
def tokenizer():
    legacy = Tokenizer(filters=" ,!", split="||")
    legacy.fit_on_texts(CORPUS)
    return legacy


def old_model(library, words):
    parts = library.layers
    body = [parts.Embedding(words, 32), parts.LSTM(32), parts.Dense(1)]
    model = library.Sequential([library.Input((6,)), *body])
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    return model


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_migrate_finds_ids_beyond_the_embedding(tokenizer, library):
    with pytest.raises(kv.VocabError, match="num_words"):
        kv.migrate(tokenizer, old_model(library, 5), **SIDES)


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_tf32_does_not_disturb_a_migration(tokenizer, library, capsys, tmp_path):
    mock_gpu.use_tf32(True)
    try:
        model = kv.migrate(tokenizer, old_model(library, 30), **SIDES)
        kv.export(model, tmp_path)
    finally:
        mock_gpu.use_tf32(False)
    assert "frozen" not in capsys.readouterr().err


def test_a_migrated_model_uses_cudnn(tokenizer):
    model = kv.migrate(tokenizer, old_model(tf_keras, 30), **SIDES)
    model.compile(loss="mse")
    assert not model.jit_compile
    mock_gpu.ops_since_last_call()
    model.predict(TEXTS, verbose=0)
    assert mock_gpu.ops_since_last_call()["CudnnRNNV3"]


@pytest.mark.parametrize(("padding", "uses_xla"), [("post", False), ("pre", True)])
def test_auto_takes_xla_where_cudnn_cannot_run(padding, uses_xla):
    model = classifier(VOCAB, padding=padding)
    model.compile(loss="binary_crossentropy")
    assert model.jit_compile == uses_xla


def test_no_sparse_product_is_used_under_determinism():
    def trained():
        keras.utils.set_random_seed(0)
        bag = kv.BagOfTokens(VOCAB, "tf_idf")
        model = kv.TextModel([kv.VocabLookup(VOCAB), bag, layers.Dense(1)])
        model.compile("sgd", "mse")
        mock_gpu.ops_since_last_call()
        model.fit([*TEXTS, ""], [0.0, 1.0, 1.0], verbose=0)
        return mock_gpu.ops_since_last_call()["SparseTensorDenseMatMul"], model.get_weights()[0]

    products, usual = trained()
    assert products
    tf.config.experimental.enable_op_determinism()  # which stays on, so this test is the last
    products, deterministic = trained()
    assert not products
    assert_close(deterministic, usual)
