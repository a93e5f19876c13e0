"""MaskedPairPad against the `tokenizers` library, and in models."""

import functools
import itertools
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, TEXTS, assert_close, download, signature_of, untraced

import kerasvocab as kv
from kerasvocab.serving.portable import litert_files, onnx_files

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
T5, GPT2 = "google-t5/t5-small", "openai-community/gpt2"
SECONDS = TEXTS[1:] + TEXTS[:1]


@functools.cache
def both(model):
    return kv.import_vocab(download(model)), tokenizers.Tokenizer.from_file(download(model))


def expected(model, pairs, max_len, pad_to="max_len"):
    vocab, peer = both(model)
    peer.enable_truncation(max_len)
    peer.enable_padding(length=max_len if pad_to == "max_len" else None, pad_id=vocab.pad_id)
    rows = peer.encode_batch(pairs)
    peer.no_truncation()
    peer.no_padding()
    return [[getattr(x, name) for x in rows] for name in ("ids", "type_ids", "attention_mask")]


def listed(ids, segment_ids):
    assert np.array_equal(ids._keras_mask, segment_ids._keras_mask)
    return [np.int32(part).tolist() for part in (ids, segment_ids, ids._keras_mask)]


@pytest.mark.parametrize("model", [BERT, ROBERTA, T5, GPT2])
@given(max_len=st.integers(6, 16), pad_to=st.sampled_from(["max_len", "longest"]))
def test_every_cut_equals_that_of_tokenizers(model, max_len, pad_to):
    vocab, peer = both(model)
    texts = [
        " ".join(
            [
                "the",
                "of",
                "and",
                "to",
                "in",
                "is",
                "it",
                "for",
                "on",
                "was",
                "he",
                "as",
                "with",
                "by",
                "at",
            ][:n]
        )
        for n in range(16)
    ]
    pairs = list(itertools.product(texts, texts))[model == GPT2 :]  # an empty row is filled
    rows = {text: peer.encode(text, add_special_tokens=False).ids for text in texts}
    sides = [[rows[text] for text in side] for side in zip(*pairs, strict=True)]
    with untraced():
        found = kv.MaskedPairPad(vocab, max_len, pad_to)(sides)
    assert listed(*found) == expected(model, pairs, max_len, pad_to)


def front(vocab, max_len, pad_to="max_len"):
    texts = [keras.Input((), dtype="string", name=name) for name in ("first", "second")]
    lookup = kv.VocabLookup(vocab)
    return texts, kv.MaskedPairPad(vocab, max_len, pad_to)(list(map(lookup, texts)))


@pytest.mark.slow
@pytest.mark.parametrize("max_len", [12, 13])
def test_long_texts_in_a_model_that_reads_only_what_it_needs(max_len):
    pairs = [("good " * a, "bad " * b) for a, b in [(900, 901), (901, 900), (2, 900), (0, 1)]]
    model = keras.Model(*front(both(BERT)[0], max_len))
    with untraced():
        found = model([tf.constant(side) for side in zip(*pairs, strict=True)])
    assert listed(*found) == expected(BERT, pairs, max_len)


def test_the_template_is_stored_but_moves_no_fingerprint(tmp_path):
    vocab = both(ROBERTA)[0]
    assert vocab.fingerprint == "ff12eef5592f06851e5a8128370e28f993720445b7b38ca6d095ba4252fcd320"
    vocab.save_hugging_face(tmp_path)
    for again in (kv.Vocab.from_json(vocab.to_json()), kv.import_vocab(tmp_path)):
        ids, _ = kv.MaskedPairPad(again, 6)([[[5]], [[6]]])
        assert ids.numpy().tolist() == [[0, 5, 2, 2, 6, 2]]
    download(ROBERTA, "merges.txt")
    with pytest.raises(kv.VocabError, match="tokenizer.json"):
        kv.MaskedPairPad(kv.import_vocab(download(ROBERTA, "vocab.json")), 7)


def test_what_would_give_wrong_ids_is_refused(light_vocab, vocab):
    marked = light_vocab.with_start_end()
    pad, text = kv.MaskedPairPad(marked, 8), keras.Input((), dtype="string")
    ids = kv.VocabLookup(marked)(text)
    for message, attempt in {
        "with_start_end": lambda: kv.MaskedPairPad(light_vocab, 8),
        "at least 5": lambda: kv.MaskedPairPad(marked, 4),
        "no argument 'padding'": lambda: kv.MaskedPairPad(marked, 8, padding="pre"),
        "list of two": lambda: pad(ids),
        "Put VocabLookup": lambda: pad([ids, text]),
        "Leave `start`": lambda: pad([ids, kv.VocabLookup(marked, end=True)(text)]),
        "another vocabulary": lambda: pad([ids, kv.VocabLookup(vocab)(text)]),
        "as many first": lambda: pad([[[2], [3]], [[2]]]),
    }.items():
        with pytest.raises(kv.VocabError, match=message):
            attempt()


def classifier(vocab, pooling=keras.layers.GlobalAveragePooling1D, pad_to="longest"):
    texts, (ids, segment_ids) = front(vocab, 12, pad_to)
    x = [kv.VocabEmbedding(vocab, 4)(ids), keras.layers.Embedding(2, 4)(segment_ids)]
    x = pooling()(keras.layers.Add()(x))
    return kv.TextModel(texts, keras.layers.Dense(1, activation="sigmoid")(x))


@pytest.fixture(scope="module")
def trained(light_vocab):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*does not support masking")
        model = classifier(light_vocab.with_start_end())
        model.compile("adam", "binary_crossentropy")
        model.fit([TEXTS, SECONDS], LABELS, verbose=0)
    return model, model.predict([TEXTS, SECONDS], verbose=0)


def test_padding_changes_nothing_and_a_leak_is_refused(trained, light_vocab):
    model, scores = trained
    fixed = classifier(light_vocab.with_start_end(), pad_to="max_len")
    fixed.set_weights(model.get_weights())
    assert_close(fixed([tf.constant(TEXTS), tf.constant(SECONDS)]), scores)
    with pytest.raises(kv.VocabError, match="padding"), warnings.catch_warnings(action="ignore"):
        leaky = classifier(light_vocab.with_start_end(), keras.layers.GlobalMaxPooling1D)
        leaky.predict([TEXTS, SECONDS], verbose=0)


def test_keras_files_and_saved_models(trained, tmp_path):
    model, scores = trained
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    served = signature_of(loaded, tmp_path / "served")(first=TEXTS, second=SECONDS)
    assert_close(served["output_0"], scores)


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "files"), [("onnx", onnx_files), ("tflite", litert_files)])
@pytest.mark.parametrize("max_len", [12, 13])
def test_onnx_and_litert(tmp_path, suffix, files, max_len):
    path, pairs = tmp_path / f"model.{suffix}", [*zip(TEXTS, SECONDS, strict=True), ("", "")]
    kv.export(kv.TextModel(*front(both(T5)[0], max_len)), path)
    run = files.FORMAT.load(path.read_bytes())
    for pair, ids, segment_ids, _ in zip(pairs, *expected(T5, pairs, max_len), strict=True):
        first, second = (np.frombuffer(text.encode(), np.uint8) for text in pair)
        found = run(first=first, second=second)
        assert [found[f"output_{n}"][0].tolist() for n in (0, 1)] == [ids, segment_ids]


def test_padded_steps_get_no_label(light_vocab):
    vocab = light_vocab.with_start_end()
    texts, (ids, _) = front(vocab, 9)
    scores = keras.layers.Dense(2, "softmax")(kv.VocabEmbedding(vocab, 2)(ids))
    with untraced():
        rows = kv.TextModel(texts, scores, labels=["a", "b"]).predict_labels(
            [["a", "a"], ["", "a"]]
        )
    assert list(map(len, rows)) == [4, 5]


def test_a_subclassed_model(light_vocab):
    vocab = light_vocab.with_start_end()

    class Pairs(keras.Model):
        def __init__(self):
            super().__init__()
            self.lookup, self.pad = kv.VocabLookup(vocab), kv.MaskedPairPad(vocab, 20, "longest")
            self.segments = keras.layers.Embedding(2, 1, keras.initializers.Constant([[0], [1]]))
            self.pool = keras.layers.GlobalAveragePooling1D()

        def call(self, texts):
            return self.pool(self.segments(self.pad([self.lookup(x) for x in texts])[1]))

    found = Pairs()([tf.constant(["good", "good"]), tf.constant(["bad", "bad"])])
    assert_close(found, [[2 / 5]] * 2)
