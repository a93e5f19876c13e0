"""Reading an old project's labels, script and stemming."""

import io
import json
import os
import pickle
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import snowballstemmer
from hypothesis import given
from keras.src.legacy.preprocessing import text as legacy_text
from sklearn import preprocessing
from support import CORPUS, any_text

import kerasvocab as kv
from kerasvocab.migration.label_files import read_labels

NAMES = ["b c", "ä", "a"]


def dumped(value):
    joblib.dump(value, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.txt", "b c\nä\na\n"),
        ("labels.TXT", "\ufeffb c\r\n\r\nä \r\na"),
        ("labels.txt", "b c, ä, a"),
        ("labels.txt", "0 b c\n1 ä\n2 a"),
        ("labels.txt", "2: a\n0: b c\n1: ä"),
        ("labels.csv", "label\nb c\nä\na"),
        ("labels.csv", "id;name\n1;ä\n0;b c\n2;a"),
        ("labels.csv", "Our labels\nsep=,\nname,id\nä,1\n,\nb c,0\na,2\n"),
        ("labels.txt", str({"a": 2, "ä": 1, "b c": 0})),
        ("labels.json", json.dumps(NAMES)),
        ("labels.json", json.dumps({"a": 2, "ä": 1, "b c": 0})),
        ("config.json", json.dumps({"id2label": {"1": "ä", "2": "a", "0": "b c"}, "other": 1})),
        ("labels.pkl", pickle.dumps(dict(enumerate(NAMES)))),
        ("labels.pkl", pickle.dumps(np.array(NAMES))),
    ],
)
def test_label_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert read_labels(tmp_path / name) == (NAMES, False)


@pytest.mark.parametrize("y", [NAMES, pd.Series(NAMES), [5, 1, 3]], ids=["list", "column", "ints"])
@pytest.mark.parametrize("dump", [pickle.dumps, dumped])
def test_scikit_learn_encoders(tmp_path, y, dump):
    for encoder, is_multi in [
        (preprocessing.LabelEncoder().fit(y), False),
        (preprocessing.LabelBinarizer().fit(y), False),
        (preprocessing.MultiLabelBinarizer().fit([list(y)]), True),
        (preprocessing.OneHotEncoder().fit(np.array(y)[:, None]), False),
    ]:
        (tmp_path / "encoder").write_bytes(dump(encoder))
        assert read_labels(tmp_path / "encoder") == read_labels(encoder) == (sorted(y), is_multi)


def test_label_files_that_are_unclear_or_hold_code(tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, message in [
        (Runs(), "Nothing in it was run"),
        (preprocessing.LabelEncoder(), "never fitted"),
        ({"a": 0, "b": 2}, "does not number"),
        ({0: 1, 1: 2, 2: 0}, "reads both ways"),
    ]:
        (tmp_path / "labels").write_bytes(pickle.dumps(content))
        with pytest.raises(kv.VocabError, match=message):
            read_labels(tmp_path / "labels")
    assert not (tmp_path / "ran").exists()


def test_rare_classes_share_an_encoders_last_column(tmp_path):
    encoder = preprocessing.OneHotEncoder(min_frequency=2).fit(np.array([*"abbcdd"])[:, None])
    (tmp_path / "encoder").write_bytes(pickle.dumps(encoder))
    expected = [name.removeprefix("x0_") for name in encoder.get_feature_names_out()]
    assert read_labels(tmp_path / "encoder").names == read_labels(encoder).names == expected


def test_labels_saved_beside_other_things(tmp_path):
    (tokenizer := legacy_text.Tokenizer()).fit_on_texts(CORPUS)
    for held in (
        (tokenizer, 26, dict(enumerate(NAMES))),
        {"word_index": tokenizer.word_index, "max_len": 26, "classes": np.array(NAMES)},
    ):
        (tmp_path / "all.pkl").write_bytes(pickle.dumps(held))
        assert read_labels(tmp_path / "all.pkl").names == read_labels(held).names == NAMES
    with pytest.raises(kv.VocabError, match="several lists"):
        read_labels((NAMES, NAMES[::-1]))


def test_stems_in_a_new_vocabulary(tmp_path):
    stem = snowballstemmer.stemmer("english").stemWord
    texts = ["Loved the films", "loving film"]
    kv.build_vocab(texts, stem=stem).save(tmp_path / "vocab.json")
    vocab = kv.Vocab.load(tmp_path / "vocab.json")
    assert vocab.counts == {"<PAD>": 0, "<UNK>": 0, "film": 2, "love": 2, "the": 1}
    assert vocab.tokenize("LOVING films, love loves") == ["love", "film", "love", "<UNK>"]
    assert vocab == kv.build_vocab(kv.Counts(texts), stem=stem)
    assert vocab.extend(["loves"], stem=stem).tokenize("loves") == ["love"]
    assert "love film" in kv.build_vocab(texts, stem=stem, rules=kv.TextRules(ngrams=2))
    with pytest.raises(kv.VocabError, match="pass the `stem`"):
        vocab.extend(["loves"])


@pytest.mark.slow
def test_the_reported_share_of_stems_holds_on_new_reviews(imdb, capsys):
    stemmer = snowballstemmer.stemmer("english")
    seen, unseen = imdb[::50], imdb[1::250]

    def stemmed(texts):
        return [stemmer.stemWords(legacy_text.text_to_word_sequence(text)) for text in texts]

    old = legacy_text.Tokenizer(num_words=3000, oov_token="?")
    old.fit_on_texts(stemmed(seen))
    vocab = kv.import_vocab(old, stem=stemmer.stemWord, corpus=seen)
    reported = float(re.search(r"([\d.]+)% of held-out", capsys.readouterr().err)[1])
    assert vocab.encode(seen) == old.texts_to_sequences(stemmed(seen))
    ours, theirs = map(
        np.concatenate, (vocab.encode(unseen), old.texts_to_sequences(stemmed(unseen)))
    )
    assert 100 * np.mean(ours == theirs) == pytest.approx(reported, abs=0.3)


@given(any_text)
def test_text_to_word_sequence(text):
    assert kv.text_to_word_sequence(text) == legacy_text.text_to_word_sequence(text)


def test_tokenizer_from_json():
    old = legacy_text.Tokenizer(num_words=6)
    old.fit_on_texts(CORPUS)
    ours = kv.tokenizer_from_json(old.to_json())
    assert ours.texts_to_sequences(CORPUS) == old.texts_to_sequences(CORPUS)


@pytest.mark.parametrize("container", [pd.Series, np.array, iter])
def test_samples_stay_out_of_the_stem_table_and_show_its_misses(container, capsys):
    samples = container(["filming", "film", "zzz"])
    vocab = kv.import_vocab({"film": 1}, stem=lambda w: w[:4], corpus=["film"], samples=samples)
    assert vocab.encode("filming") == []
    assert "1 of 2 held-out texts" in capsys.readouterr().err


def test_the_old_function_is_the_reference():
    stem = snowballstemmer.stemmer("english").stemWord

    def clean(text):
        return " ".join(stem(word) for word in text.lower().split() if word != "the")

    corpus = ["The dogs, the cats", "well-loved dogs bark, the, end"]
    (old := legacy_text.Tokenizer()).fit_on_texts(map(clean, corpus))
    options = {"clean": clean, "samples": corpus, "corpus": corpus, "stem": "english"}
    with pytest.raises(
        kv.VocabError, match=r"'The dogs, the cats'.*\['dogs', 'cat'\].*\['dog', 'cat'"
    ):
        kv.import_vocab(old, stop_words=["the"], **options)
    vocab = kv.import_vocab(old, stop_words=["the"], stem_first=True, **options)
    stored = kv.Vocab.from_json(vocab.to_json())
    assert stored.encode(corpus) == old.texts_to_sequences(map(clean, corpus))
    with pytest.raises(kv.VocabError, match="needs `samples`"):
        kv.import_vocab(old, clean=clean)
