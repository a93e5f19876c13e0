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
from kerasvocab.interop.label_files import read_labels
from kerasvocab.interop.old_scripts import Script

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


def settings_in(path, code):
    path.write_text(code)
    return [Script(path).setting(name)[0] for name in ("max_len", "padding", "truncating")]


@pytest.mark.parametrize(
    "code",
    [
        "raise SystemExit\nsequence.pad_sequences(x, maxlen=20, padding='post')",
        "N, SIDE = 20, 'post'\npad_sequences(x, N, 'int32', SIDE)\npad_sequences(y, N, "
        "padding=SIDE)",
        "from a import pad_sequences as p\ndef f(x, n=20):\n  return p(x, n, padding='post')",
        "class A:\n  def f(self):\n    self.n = 20\n    pad_sequences(x, self.n, padding='post')",
        "class Config:\n  N = 20\npad_sequences(x, Config.N, padding='post')",
        "print 'old'\npad_sequences(x, maxlen=20, padding='post')",
    ],
)
def test_scripts(tmp_path, code):
    cells = [{"cell_type": "code", "source": ["%time\n!ls\n", code]}]
    assert settings_in(tmp_path / "app.py", code) == [20, "post", "pre"]
    assert settings_in(tmp_path / "app.ipynb", json.dumps({"cells": cells})) == [20, "post", "pre"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "pad_sequences(x, 5)\npad_sequences(x, 5, padding='post')",
            "'pre' at line 1.*'post' at line 2",
        ),
        ("n = max(map(len, x))\npad_sequences(x, n)", "maxlen: computed at line 2"),
        ("n = 5\nn += 1\npad_sequences(x, n)", "computed"),
        ("pad_sequences(x, 5, **options)", "padding: computed"),
        ("padding = 'post'\npad_sequences(x, 5, padding=args.padding)", "padding: computed"),
        ("def f(n=5): pad_sequences(x, n)\nf(**options)", "computed"),
        ("def f(n=5): pad_sequences(x, n)\nf()\npartial(f, n=6)", "5 at line 1.*6 at line 1"),
        ("class A:\n def __init__(self, n=5): pad_sequences(x, n)\nA(6), A()", "5 at .*6 at"),
        ("x = 1", "no call of pad_sequences"),
    ],
)
def test_scripts_without_one_answer(tmp_path, code, message):
    with pytest.raises(kv.VocabError, match=message):
        settings_in(tmp_path / "app.py", code)


def test_cleaning_calls_are_listed(tmp_path):
    cleaning = ["re.sub('a', '', t)", "df.a.apply(remove_emoji)", "[w for w in t if w not in stop]"]
    (tmp_path / "app.py").write_text("\n".join([*cleaning, "print(t)", "pad_sequences(x)"]))
    assert [line.code for line in Script(tmp_path / "app.py").cleaning_calls()] == cleaning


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
def test_samples_of_any_form_add_their_stems(container):
    samples = container(["filming", "films"])
    vocab = kv.import_vocab({"film": 1}, stem=lambda w: w[:4], corpus=["film"], samples=samples)
    assert vocab.encode("filming films filmed") == [1, 1]
