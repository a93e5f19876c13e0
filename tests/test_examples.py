import csv

import generate_text
import keras
import pytest
import tag_tokens
from support import ROOT, run_python, served

import kerasvocab as kv


def test_the_demo_on_a_users_csv(tmp_path):
    with open(tmp_path / "mine.csv", "w", newline="") as file:
        rows = [("a wonderful film", "Pos"), ("dull and long", "neg")] * 300
        csv.writer(file, delimiter=";").writerows([("Review", "Label"), *rows])
    arguments = ["--csv", "mine.csv", "--text-column", "review", "--kind", "bpe"]
    printed = run_python(ROOT / "examples/train_imdb.py", *arguments, cwd=tmp_path)
    assert "Held-out accuracy: 100.0%" in printed
    negative, positive, *_ = printed.splitlines()[-2].split()
    assert float(positive) > float(negative)


def test_the_generator_takes_and_returns_text(tmp_path):
    generate_text.train(
        "one two three " * 60, tmp_path / "served", context=6, units=32, epochs=10, length=9
    )
    assert list(served(tmp_path / "served", ["one ", "two thr"]).numpy()) == [
        b"one two three",
        b"two three one tw",
    ]


def test_the_tagger_learns():
    keras.utils.set_random_seed(0)
    model = tag_tokens.train(
        ["we met Ada in Paris", "Ada left", "it rained all day in Paris today"] * 60, epochs=3
    )
    assert tag_tokens.capitalize(model, "we met ada") == "we met Ada"


@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("word", [2, 1327, 85]),
        ("char", [29, 11, 3, 2, 16, 6, 24, 7, 3, 27, 8, 2, 19, 10, 3, 5, 4, 53]),
        ("bpe", [504, 362, 328, 602, 35]),
    ],
)
def test_saved_vocabularies_keep_their_ids(kind, ids):
    assert (
        kv.Vocab.load(ROOT / f"saved_vocabs/imdb_{kind}.json").encode("The movie's great!") == ids
    )


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "size"), [("word", 5002), ("char", None), ("bpe", 25_000)])
def test_saved_vocabularies_can_be_rebuilt(imdb, tmp_path, kind, size):
    path = ROOT / f"saved_vocabs/imdb_{kind}.json"
    kv.build_vocab(imdb, kind=kind, size=size).save(tmp_path / "rebuilt.json")
    assert (tmp_path / "rebuilt.json").read_text() == path.read_text()
