"""Five old projects, each from its files to the served answer."""

import csv
import json
import pickle
import re
from pathlib import Path

import joblib
import keras
import numpy as np
import pytest
import snowballstemmer
import tf_keras
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from keras.utils import pad_sequences
from sklearn.preprocessing import LabelEncoder
from support import CORPUS, assert_close, signature_of


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved_tokenizer(texts, **options):
    tokenizer = Legacy(**options)
    tokenizer.fit_on_texts(texts)
    Path("tokenizer.pickle").write_bytes(pickle.dumps(tokenizer))
    return tokenizer


def saved_model(model, name):
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    model.save(name)
    return model


def test_sentiment_with_cleaning_and_stemming(cli):
    stem, stop_words = snowballstemmer.stemmer("english").stemWord, ["the", "was"]

    def clean(text):
        kept = " ".join(word for word in text.split() if word not in stop_words)
        return " ".join(map(stem, re.sub(r"@\w+|[^a-z]", " ", kept.lower()).split()))

    corpus = ["The acting was amazing", "@ann loved the films", "acted, loving it", "was, boring"]
    tokenizer, layers = saved_tokenizer(map(clean, corpus), oov_token="?"), tf_keras.layers
    body = [layers.Embedding(20, 4, input_length=7), layers.LSTM(3), layers.Dense(1, "sigmoid")]
    old = saved_model(tf_keras.Sequential(body), "model.h5")
    Path("corpus.txt").write_text("\n".join(corpus))
    Path("stop.txt").write_text("\n".join(stop_words))
    Path("app.py").write_text(
        "SIZE = 7\ntext = ' '.join(w for w in input().split() if w not in stopwords.words())\n"
        "words = [stemmer.stem(w) for w in re.sub(r'@\\w+|[^a-z]', ' ', text.lower()).split()]\n"
        "rows = tokenizer.texts_to_sequences([' '.join(words)])\nx = pad_sequences(rows, SIZE)"
    )
    summary = cli(
        *[
            "migrate",
            "tokenizer.pickle",
            "--model",
            "model.h5",
            "--script",
            "app.py",
            "-o",
            "served/1",
        ],
        *[
            "--stop-words",
            "stop.txt",
            "--stem",
            "english",
            "--corpus",
            "corpus.txt",
        ],
        *["--labels", "bad,good", "--threshold", 0.4],
    )
    assert summary.count("line 5: pad_sequences(rows, SIZE)") == 1
    assert "stemmer.stem(w)" in summary
    texts = ["The films was, Amazing! @bob", "the acting", "loving zzz", ""]
    chances = old(pad_sequences(tokenizer.texts_to_sequences(map(clean, texts)), 7)).numpy()
    answer = signature_of(None, "served/1")(text=texts)
    assert_close(answer["output_0"], chances)
    assert answer["label"] == ["good" if chance > 0.4 else "bad" for chance in chances[:, 0]]


def test_intents_with_a_label_encoder(cli):
    tokenizer, layers = saved_tokenizer(CORPUS, num_words=15, oov_token="<OOV>"), tf_keras.layers
    encoder = LabelEncoder().fit(["thanks", "=greeting", "adiós"])
    joblib.dump(encoder, "encoder.joblib")
    body = [layers.Embedding(15, 8, input_length=5), layers.GlobalAveragePooling1D()]
    old = saved_model(tf_keras.Sequential([*body, layers.Dense(3, "softmax")]), "chat_model")
    cli(
        *[
            "migrate",
            "tokenizer.pickle",
            "--model",
            "chat_model",
            "--labels",
            "encoder.joblib",
            "-o",
            "served",
        ],
        *["--padding", "pre", "--truncating", "post"],
    )
    texts = [*CORPUS, "=1+1", "-good\nfilm", ""]
    with open("rows.csv", "w", encoding="utf-8-sig", newline="") as file:
        rows = [("Label", "Message"), *((f"-00{n}", text) for n, text in enumerate(texts))]
        csv.writer(file, delimiter=";").writerows(rows)
    cli(*["predict", "served", "--input", "rows.csv", "--column", "message", "-o", "scored.csv"])
    with open("scored.csv", encoding="utf-8", newline="") as file:
        scored = list(csv.DictReader(file))
    chances = old(pad_sequences(tokenizer.texts_to_sequences(texts), 5, truncating="post")).numpy()
    names = [name.replace("=", "'=") for name in encoder.inverse_transform(chances.argmax(1))]
    assert [row["predicted_label"] for row in scored] == names
    assert_close([float(row["score"]) for row in scored], chances.max(1))
    assert [row["Message"] for row in scored] == [*CORPUS, "'=1+1", "'-good\nfilm", ""]
    assert scored[1]["Label"] == "-001"
    for output in ("rows.csv", "mine.csv"):
        Path("mine.csv").write_text("name,score\nmine,1\n")
        command = f"predict served -i rows.csv --column message -o {output}"
        assert "would be lost" in cli(*command.split(), fails=True)
    cli(*["predict", "served", "-i", "rows.csv", "--column", "2", "-o", "scored.csv"])


def test_a_next_word_predictor(cli):
    tokenizer, layers = saved_tokenizer(CORPUS), keras.layers
    size = len(tokenizer.word_index) + 1
    body = [layers.Embedding(size, 8), layers.LSTM(8), layers.Dense(size, "softmax")]
    old = saved_model(keras.Sequential([keras.Input((3,)), *body]), "model.keras")
    cli(
        *[
            "migrate",
            "tokenizer.pickle",
            "--model",
            "model.keras",
            "--generate",
            "4",
            "-o",
            "served",
        ],
        *["--padding", "pre", "--truncating", "pre"],
    )
    for prompt in ["The plot was bad and", "zzz"]:
        words = []
        for _ in range(4):
            ids = pad_sequences(tokenizer.texts_to_sequences([" ".join([prompt, *words])]), 3)
            words.append(tokenizer.index_word[1 + int(old(ids).numpy()[0, 1:].argmax())])
        assert json.loads(cli("predict", "served", prompt)) == " ".join(words)


@pytest.mark.slow
def test_a_matcher_of_two_questions(cli):
    tokenizer, layers = saved_tokenizer(CORPUS), tf_keras.layers
    inputs = [tf_keras.Input((4,), name=name) for name in ("left", "right")]
    embedding, gru = layers.Embedding(30, 4), layers.GRU(3)
    left, right = (gru(embedding(ids)) for ids in inputs)
    score = layers.Dense(1, "sigmoid")(layers.Subtract()([left, right]))
    old = saved_model(tf_keras.Model(inputs, score), "weights.h5")
    old.save_weights("weights.h5")
    Path("model.json").write_text(old.to_json())
    Path("tokenizer.json").write_text(tokenizer.to_json())
    cli(
        *[
            "migrate",
            "tokenizer.json",
            "--model",
            "model.json",
            "--weights",
            "weights.h5",
            "-o",
            "served",
        ],
        *["--padding", "post", "--truncating", "post", "--labels", "different", "same"],
    )
    pairs = [{"id": n, "q1": CORPUS[n], "q2": CORPUS[n - 1]} for n in range(5)]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    cli(
        *[
            "predict",
            "served",
            "-i",
            "pairs.jsonl",
            "--column",
            "left=q1",
            "--column",
            "right=q2",
            "-o",
            "out.jsonl",
        ]
    )
    scored = list(map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines()))
    rows = [tokenizer.texts_to_sequences([pair[key] for pair in pairs]) for key in ("q1", "q2")]
    chances = old([pad_sequences(r, 4, padding="post", truncating="post") for r in rows]).numpy()
    for row, pair, (chance,) in zip(scored, pairs, chances, strict=True):
        assert_close(row.pop("score"), max(chance, 1 - chance))
        assert row == {**pair, "label": "same" if chance > 0.5 else "different"}


@pytest.mark.slow
def test_a_tagger_on_token_lists(cli):
    sentences = [["Ada", "left", "the", "U.S.", "!"], ["Rome", "is", "n't", "near"]]
    tokenizer, layers = saved_tokenizer(sentences, lower=False, oov_token="UNK"), tf_keras.layers
    tags = {"O": 0, "B-LOC": 2, "B-PER": 1}
    Path("tag2idx.json").write_text(json.dumps(tags))
    body = [layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.Dense(3, "softmax")]
    old = saved_model(tf_keras.Sequential([layers.Embedding(12, 4, input_length=6), *body]), "m.h5")
    cli(
        *[
            "migrate",
            "tokenizer.pickle",
            "--model",
            "m.h5",
            "--split",
            "spaces",
            "--labels",
            "tag2idx.json",
        ],
        *["--padding", "post", "--truncating", "post", "-o", "served"],
    )
    text = "Ada is near  the U.S. !"
    ids = pad_sequences(tokenizer.texts_to_sequences([text.split()]), 6, padding="post")
    answer = json.loads(cli("predict", "served", text))
    assert answer["label"] == [sorted(tags, key=tags.get)[n] for n in old(ids).numpy()[0].argmax(1)]
    assert [text[a:b] for a, b in zip(answer["start"], answer["end"], strict=True)] == text.split()
