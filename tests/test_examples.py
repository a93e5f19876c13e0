import csv
import os
import subprocess

import generate_text
import nbformat
import pytest
import sentence_pairs
import tag_tokens
import tf_idf
import translate
from support import ROOT, run_python, served

import kerasvocab as kv


@pytest.mark.slow
def test_the_demo_on_a_users_csv(tmp_path):
    with open(tmp_path / "mine.csv", "w", newline="") as file:
        rows = [("a wonderful film", "Pos"), ("dull, predictable and far too long", "neg")] * 300
        csv.writer(file, delimiter=";").writerows([("Review", "Label"), *rows])
    arguments = ["--csv", "mine.csv", "--text-column", "review", "--kind", "bpe"]
    printed = run_python(ROOT / "examples/train_imdb.py", *arguments, cwd=tmp_path)
    assert "Held-out accuracy: 100.0%" in printed
    assert [line.split()[0] for line in printed.splitlines()[-2:]] == ["pos", "neg"]


@pytest.mark.slow
def test_the_generator_takes_and_returns_text(tmp_path):
    model = generate_text.train(["one two three one two three"] * 200, units=32, epochs=8)
    kv.export(kv.Generate(model, max_tokens=9), tmp_path)
    assert list(served(tmp_path, ["one ", "one two thr"]).numpy()) == [b"two three", b"ee one tw"]


@pytest.mark.slow
def test_the_translator_learns():
    sources, targets = translate.dates(4)
    translator = translate.train(sources * 100, targets * 100, epochs=4)
    assert translator.predict(sources).tolist() == targets


@pytest.mark.slow
def test_the_tagger_learns(tmp_path):
    rows = ["We O\nmet O\nAda B-PER\nin O\nNew B-LOC\nYork I-LOC\n. O", "a O\nnew O\ntown O"]
    (tmp_path / "train.conll").write_text("\n\n".join(rows * 90))
    model = tag_tokens.train(*tag_tokens.read_conll(tmp_path / "train.conll"), size=40)
    found = tag_tokens.entities_in(model, "We met Ada in New  York.")
    assert found == [("Ada", "PER"), ("New  York", "LOC")]


@pytest.mark.slow
def test_the_model_on_pairs_learns():
    firsts, seconds, labels = sentence_pairs.date_pairs(10_500)
    model = sentence_pairs.train(firsts[500:], seconds[500:], labels[500:])
    found = model.predict_labels([firsts[:500], seconds[:500]])
    assert sum(a == b for a, b in zip(found, labels, strict=False)) > 450


@pytest.mark.slow
def test_a_backbone_gets_the_ids_of_its_own_tokenizer(tmp_path):
    if not (python := ROOT / ".venv-hub/bin/python").exists():
        pytest.skip("needs keras-hub: run `make test-slow`")
    done = subprocess.run(
        [python, ROOT / "tests/with_backbone.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT / "examples")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "destroy the mask" not in done.stderr


def test_the_baseline_sees_pairs_of_words():
    texts, labels = ["not bad, good", "not good, bad"], ["positive", "negative"]
    assert tf_idf.train(texts * 500, labels * 500, epochs=5).predict_labels(texts) == labels


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook, names = nbformat.read(ROOT / "examples/from_a_dataframe.ipynb", 4), {}
    nbformat.validate(notebook)
    exec("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"), names)
    assert names["labels"] == ["billing", "account"]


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
