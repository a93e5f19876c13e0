"""The guarantees that every kind of vocabulary gives."""

import copy
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import CORPUS, TEXTS, assert_close, classifier, front, served, stock_model, untraced

import kerasvocab as kv

HOSTILE = [
    b"a\x00b",
    b"\xff\xfe good \xe9",
    "\ud800 x",
    "a\u2028b\x85",
    "<PAD> <UNK>",
    "a" * 1_000_000,
]


@pytest.fixture(
    scope="module",
    params=[
        "word",
        "char",
        "bpe",
        "wordpiece",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("punctuation", "hashed")),
    ],
)
def vocab(request):
    if request.param == "punctuation":
        return kv.build_vocab(CORPUS, rules=kv.TextRules(keep_punctuation=True))
    if request.param == "hashed":
        return kv.build_vocab(
            CORPUS, oov_buckets=3, stem=lambda word: word.removesuffix("s")
        ).with_special_tokens(["[MASK]"])
    return kv.build_vocab(
        [*CORPUS, "<PAD>"], kind=request.param, min_count=1 + (request.param == "bpe")
    )


def test_the_layer_agrees_with_encode_everywhere(vocab):
    lookup, expected = kv.VocabLookup(vocab), vocab.encode(TEXTS)
    strings = tf.constant(TEXTS)
    dataset = tf.data.Dataset.from_tensor_slices(strings)
    assert lookup(TEXTS).to_list() == expected
    assert lookup(np.array(TEXTS)[:, None]).to_list() == expected
    assert tf.function(lambda x: lookup(x))(strings).to_list() == expected
    assert [row for batch in dataset.batch(4).map(lookup) for row in batch.to_list()] == expected
    assert [row.numpy().tolist() for row in dataset.map(lookup)] == expected
    assert lookup(strings[:0]).to_list() == []


def test_one_hostile_text_moves_no_other_row(vocab):
    expected = vocab.encode(TEXTS)
    for text in HOSTILE:
        *before, hostile, last = kv.VocabLookup(vocab)([*TEXTS, text, TEXTS[0]]).to_list()
        assert (before, last) == (expected, expected[0])
        assert hostile
        assert vocab.pad_id not in hostile


def test_decoding_in_the_graph_equals_decode(vocab):
    decode, rows = kv.VocabLookup(vocab, invert=True), vocab.encode(TEXTS)
    expected = vocab.decode(rows)
    for ids in (tf.ragged.constant(rows), kv.MaskedPad()(rows)):
        assert [text.decode() for text in tf.function(decode)(ids).numpy()] == expected
    assert expected[0] == "good film"


def test_start_and_end_tokens_survive_truncation(vocab):
    marked = vocab.with_start_end()
    ids, start, end = vocab.encode(TEXTS[1]), marked.start_id, marked.end_id
    rows = kv.VocabLookup(marked, start=True, end=True)([TEXTS[1], ""])
    assert rows.to_list() == [[start, *ids, end], [start, end]]
    for truncating, kept in [("post", ids[:2]), ("pre", ids[-2:])]:
        padded = kv.MaskedPad(4, truncating=truncating)(rows)
        assert padded.numpy().tolist() == [[start, *kept, end], [start, end, 0, 0]]


def test_the_vocabulary_travels_with_the_model(vocab, tmp_path):
    model = classifier(vocab, keras.layers.GlobalAveragePooling1D())
    model.save(tmp_path / "model.keras")
    rebuilt = [kv.TextModel.from_config(model.get_config()), keras.models.clone_model(model)]
    for other in rebuilt:
        other.set_weights(model.get_weights())
    copies = [
        keras.models.load_model(tmp_path / "model.keras"),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ]
    for other in rebuilt + copies:
        assert type(other) is kv.TextModel
        assert other.layers[1].vocab == vocab
        with untraced():
            assert_close(other(TEXTS), model(TEXTS))


@pytest.mark.slow  # test_old_runtime.py exports each kind too
def test_both_exports_predict_what_the_model_does(vocab, tmp_path):
    model = stock_model([*front(vocab), keras.layers.GlobalAveragePooling1D()])
    strings = tf.constant(TEXTS + ["café 你好"])
    kv.export(model, tmp_path / "ours")
    model.export(tmp_path / "stock", verbose=False)
    ours = tf.saved_model.load(tmp_path / "ours")
    assert_close(ours.signatures["serving_default"](text=strings)["output_0"], model(strings))
    assert_close(served(tmp_path / "stock", strings), model(strings))


def test_extending_moves_no_id_and_keeps_the_embedding(vocab):
    extended = vocab.extend(["zebra zebra zebra"], stem=str if vocab.lexicon.stems else None)
    assert extended.tokens[: len(vocab)] == vocab.tokens
    assert len(extended) > len(vocab)
    assert extended.decode(extended.encode("zebra")) == "zebra"
    embedding = kv.VocabEmbedding(vocab, 3)
    embedding.build()
    rows = embedding.grow(extended).get_weights()[0]
    assert rows.shape == (len(extended), 3)
    assert_close(rows[: len(vocab)], embedding.get_weights()[0], 0)
    with pytest.raises(kv.VocabError, match="does not begin with"):
        embedding.grow(kv.build_vocab(["other words"]))


def test_bags_of_ngrams_travel_and_export(tmp_path):
    vocab = kv.build_vocab(CORPUS, rules=kv.TextRules(ngrams=2))
    model = kv.TextModel([kv.VocabLookup(vocab), kv.BagOfTokens(vocab, "tf_idf")])
    model.save(tmp_path / "model.keras")
    kv.export(keras.models.load_model(tmp_path / "model.keras"), tmp_path / "served")
    for texts in (TEXTS, [*TEXTS, *HOSTILE[:2], TEXTS[0]]):
        assert_close(served(tmp_path / "served", texts)[:6], model(TEXTS))
