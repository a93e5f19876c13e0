"""Bags, n-grams and hashed words, against Keras's live layers and its legacy Tokenizer."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from support import CORPUS, LABELS, TEXTS, assert_close, served, stock_model, two_devices, untraced

import kerasvocab as kv

words = st.sampled_from(["a", "b", "B", "c,", "don't", "é", "É", "!", "好", "\t", "a"])
corpora = st.lists(st.lists(words, max_size=7).map(" ".join), min_size=1, max_size=6)


def bags(vocab, mode, texts):
    with untraced():
        return kv.BagOfTokens(vocab, mode)(kv.VocabLookup(vocab)(texts)).numpy()


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "output_mode": st.sampled_from(["int", "multi_hot", "count", "tf_idf"]),
            "ngrams": st.sampled_from([None, 2, 3, (2,), (3, 1)]),
            "max_tokens": st.sampled_from([4, 30]),
            "split": st.sampled_from(["whitespace", "character"]),
        }
    ),
    st.booleans(),
    corpora,
    corpora,
)
def test_text_vectorization_in_every_mode(options, is_padded, corpus, others):
    mode = options["output_mode"]
    extra = {"ragged": True} if mode == "int" else {"pad_to_max_tokens": is_padded}
    layer = layers.TextVectorization(**options, **extra)
    layer.adapt([*corpus, "a b a"])
    vocab, texts = kv.import_vocab(layer), corpus + others
    if mode == "int":
        with untraced():
            assert vocab.encode(texts) == layer(texts).to_list()
    else:
        assert_close(bags(vocab, mode, texts), layer(texts))


@settings(max_examples=20)
@given(
    st.integers(1, 4), st.sampled_from([None, "", "b"]), st.booleans(), st.lists(words, min_size=1)
)
def test_string_lookup_with_several_unknown_ids(buckets, mask, is_bag, values):
    mode = "count" if is_bag else "int"
    layer = layers.StringLookup(
        vocabulary=["é", "a"], num_oov_indices=buckets, mask_token=mask, output_mode=mode
    )
    vocab, expected = kv.import_vocab(layer), layer(np.array(values, object)[:, None])
    with untraced():
        assert_close(bags(vocab, mode, values) if is_bag else vocab.encode(values), expected)


@settings(max_examples=25)
@given(
    st.sampled_from(["binary", "count", "freq", "tfidf"]),
    st.sampled_from([None, 3, 40]),
    st.sampled_from([None, "?"]),
    corpora,
    corpora,
)
def test_texts_to_matrix(mode, num_words, oov_token, corpus, others):
    legacy = Legacy(num_words, oov_token=oov_token)
    legacy.fit_on_texts([*corpus, "a"])
    vocab = kv.import_vocab(legacy, matrix=mode)
    assert_close(bags(vocab, mode, others), legacy.texts_to_matrix(others, mode))


def test_our_own_tf_idf_is_text_vectorizations_from_any_sharding():
    corpus, rules = ["a b a c", "b a", "", "c d a b"], kv.TextRules(ngrams=2)
    vocab = kv.build_vocab(corpus, rules=rules)
    shards = sum(kv.Counts([text], rules=rules) for text in corpus[::-1])
    assert kv.build_vocab(shards).to_json() == vocab.to_json()
    layer = layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    layer.adapt(corpus)
    columns = [1, *(vocab[token] for token in layer.get_vocabulary()[1:])]
    texts = ["a b z a b", ""]
    assert_close(bags(vocab, "tf_idf", texts)[:, columns], layer(texts))


def test_a_custom_standardize_is_checked_on_samples():
    def standardize(texts):
        return tf.strings.regex_replace(tf.strings.lower(texts), "<br>|,", " ")

    layer = layers.TextVectorization(standardize=standardize, ragged=True)
    layer.adapt(CORPUS)
    plain = {"normalize": None, "lowercase": "ascii", "split": "spaces"}
    rules, samples = kv.TextRules(substitutions=[("<br>|,", " ")], **plain), ["Good<br>film, awful"]
    vocab = kv.import_vocab(layer, rules=rules, samples=samples)
    assert vocab.encode(CORPUS) == layer(CORPUS).to_list()
    with pytest.raises(kv.VocabError, match="give `samples`"):
        kv.import_vocab(layer, rules=rules)
    with pytest.raises(kv.VocabError, match="do not do what the layer does with 'Good<br>"):
        kv.import_vocab(layer, rules=kv.TextRules(**plain), samples=samples)


def test_unknown_words_are_hashed_as_string_lookup_does():
    vocab = kv.build_vocab(["good good film"], oov_buckets=3)
    layer = layers.StringLookup(vocabulary=["good", "film"], num_oov_indices=3, mask_token="")
    listed = ["good", "é", "film", *(f"w{number}" for number in range(20))]
    expected = layer(listed).numpy().tolist()
    assert vocab.encode(" ".join(listed).upper()) == expected
    assert kv.Vocab.from_json(vocab.to_json()).encode(" ".join(listed * 300)) == expected * 300


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
def test_a_bag_feeds_dense_without_a_dense_row(light_vocab, make, tmp_path, monkeypatch):
    rows, y = bags(light_vocab, "tf_idf", TEXTS), np.array(LABELS)
    model = make(
        [kv.VocabLookup(light_vocab), kv.BagOfTokens(light_vocab, "tf_idf"), layers.Dense(1)]
    )
    plain = keras.Sequential([keras.Input(rows.shape[1:]), layers.Dense(1)])
    plain.set_weights(model.get_weights())
    monkeypatch.delattr(tf.sparse, "to_dense")
    for each, x in [(model, tf.constant(TEXTS)), (plain, rows)]:
        each.compile("adam", "mse")
        each.fit(x, y, epochs=2, verbose=0)
    model.save(tmp_path / "model.keras")
    kv.export(keras.models.load_model(tmp_path / "model.keras"), tmp_path / "served")
    assert_close(served(tmp_path / "served", TEXTS), plain(rows))


def test_sparse_padded_compiled_and_stock_bags(light_vocab):
    lookup, expected = kv.VocabLookup(light_vocab), bags(light_vocab, "count", TEXTS)
    sparse = kv.BagOfTokens(light_vocab, "count", sparse=True)(lookup(TEXTS))
    assert_close(tf.sparse.to_dense(sparse), expected)
    counter = kv.BagOfTokens(light_vocab, "count")
    assert_close(
        kv.TextModel([lookup, kv.MaskedPad(20, fill_empty=False), counter])(TEXTS), expected
    )
    stock = layers.CategoryEncoding(len(light_vocab), "count")
    assert_close(kv.TextModel([lookup, stock]).predict(TEXTS, verbose=0), expected)
    model = kv.TextModel([lookup, counter, dense := layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=True)
    assert_close(model.predict(TEXTS, verbose=0), dense(expected))


def test_tf_idf_without_document_frequencies_needs_adapt():
    vocab = kv.build_vocab(CORPUS, kind="bpe", size=260)
    bag = kv.BagOfTokens(vocab, "tf_idf")
    with pytest.raises(kv.VocabError, match="adapt"):
        bag([[2]])
    bag.adapt(["q", "qq", "z"])
    assert_close(bag([[vocab["q"]]])[0, vocab["q"]], np.log(1 + 3 / 3))


@pytest.mark.parametrize("sparse", [False, True])
def test_bags_on_two_devices(light_vocab, sparse):
    weights = []
    for strategy in (
        tf.distribute.get_strategy(),
        two_devices(),
    ):
        with strategy.scope():
            bag = kv.BagOfTokens(light_vocab, "count", sparse=sparse)
            dense = layers.Dense(1, kernel_initializer="ones")
            model = kv.TextModel([kv.VocabLookup(light_vocab), bag, dense])
            model.compile("sgd", "mse")
        model.fit(TEXTS, LABELS, shuffle=False, verbose=0)
        weights.append(model.predict(TEXTS[:5], 4, verbose=0))  # the last batch leaves one idle
    assert_close(*weights)


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_bag_before_other_layers(light_vocab, make, sparse):
    rows = bags(light_vocab, "count", TEXTS)
    for body in (
        [keras.Sequential([layers.Dense(1)])],
        [layers.Dropout(0.5), layers.Dense(1)],
        [layers.BatchNormalization(), layers.Dense(1)],
    ):
        bag = kv.BagOfTokens(light_vocab, "count", sparse=sparse)
        model = make([kv.VocabLookup(light_vocab), bag, *body])
        model.compile("sgd", "mse")
        model.train_on_batch(tf.constant(TEXTS), np.array(LABELS))
        assert_close(model(tf.constant(TEXTS)), keras.Sequential(body)(rows))
