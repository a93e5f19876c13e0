import dataclasses
import json
import os
import pickle
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import AWKWARD, CORPUS, LIGHT_RULES, ROOT, any_text, run_python, untraced

import kerasvocab as kv
from kerasvocab.graph.rules import normalize
from kerasvocab.inputs import texts
from kerasvocab.spec import sealed_json
from kerasvocab.util.progress import Progress

SAMPLE = ["b a", "c a", "", "é"]


@pytest.mark.parametrize(
    "hold",
    [
        tuple,
        iter,
        np.array,
        lambda t: np.array(t, object)[:, None],
        lambda t: np.char.encode(t, "utf-8"),
        lambda t: pd.Series([*t, None]),
        lambda t: pd.Series([*t, pd.NA], dtype="string"),
        lambda t: [*t, float("nan"), None],
        tf.constant,
        lambda t: pa.array([*t, None]),
        lambda t: [t[:1], t[1:]],
        lambda t: (np.array(batch) for batch in (t[:3], t[3:])),
        tf.data.Dataset.from_tensor_slices,
        lambda t: tf.data.Dataset.from_tensor_slices(t).batch(3),
    ],
)
def test_any_iterable_of_texts(hold, vocab):
    assert kv.build_vocab(hold(SAMPLE)).tokens == ("<PAD>", "<UNK>", "a", "b", "c", "é")
    assert vocab.encode(hold(SAMPLE))[:4] == kv.VocabLookup(vocab)(hold(SAMPLE)).to_list()[:4]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kv.build_vocab("one text"), r"\[text\]"),
        (lambda: kv.build_vocab(pd.DataFrame({"review": SAMPLE})), "one column.*review"),
        (lambda: kv.build_vocab([("text", 1)]), "without labels"),
        (lambda: kv.build_vocab(tf.data.Dataset.from_tensors(("a", 1))), "strings alone"),
        (lambda: kv.build_vocab(tf.data.Dataset.from_tensors("a").repeat()), "never ends"),
        (lambda: kv.build_vocab(SAMPLE, size=1), "smallest possible size is 2"),
        (lambda: kv.build_vocab(SAMPLE, size=2.5), "size must be"),
        (lambda: kv.build_vocab(SAMPLE, kind="words"), "kind must be"),
        (
            lambda: kv.build_vocab(SAMPLE, kind="bpe", rules=kv.TextRules.keras()),
            "cannot use split",
        ),
        (lambda: kv.build_vocab(kv.Counts(SAMPLE), kind="char"), r"Counts\(texts, kind='char'\)"),
        (lambda: kv.Counts(SAMPLE) + kv.Counts(SAMPLE, kind="char"), "different rules"),
        (lambda: kv.build_vocab(SAMPLE).decode([99]), "from 0 to 5"),
    ],
)
def test_mistakes_say_what_to_do(make, message):
    with pytest.raises(kv.VocabError, match=message):
        make()


def test_size_min_count_and_coverage():
    corpus = ["a a a a b b b c c d"]
    assert kv.build_vocab(corpus, min_count=3).tokens[2:] == ("a", "b")
    vocab = kv.build_vocab(corpus, size=3)
    assert (len(vocab), vocab["a"], "b" in vocab, vocab.counts["a"]) == (3, 2, False, 4)
    assert [vocab.coverage(), vocab.coverage(3), vocab.coverage(99)] == [0.4, 0.9, 1]


def test_a_corpus_is_streamed_with_progress(monkeypatch, capsys):
    monkeypatch.setattr(Progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(texts, "BATCH_BYTES", 100)
    seen_early = []

    def corpus():
        yield from ["some words"] * 500
        seen_early.append(capsys.readouterr().err)
        yield "more"

    assert kv.build_vocab(corpus()).counts["some"] == 500
    assert "Counting" in seen_early[0]


@pytest.fixture(scope="module")
def characters():
    return kv.build_vocab([*AWKWARD, "\ud83d"], kind="char")


@given(st.lists(st.sampled_from([*AWKWARD, "\ud83d"])).map("".join))
def test_characters_are_lossless(characters, text):
    assert characters.decode(characters.encode(text)) == text


def test_imdb_under_keras_rules(imdb):
    vocab = kv.build_vocab(imdb, rules=kv.TextRules.keras(), size=5002)
    assert (vocab.total_count, vocab.distinct_count) == (5_942_841, 88_582)
    assert (vocab.counts["the"], vocab.counts["br"]) == (336_148, 101_871)
    assert [round(vocab.coverage(n), 4) for n in (1000, 2000, 5000, 10_000)] == [
        0.7637,
        0.8285,
        0.9004,
        0.9425,
    ]
    assert vocab.encode("the movie is great and i loved it") == [2, 18, 7, 85, 3, 11, 445, 10]


@pytest.mark.parametrize("kind", ["word", "char", "bpe", "wordpiece"])
def test_any_order_and_sharding_gives_the_same_file(tmp_path, imdb, kind):
    corpus = imdb[:60] + CORPUS
    kv.build_vocab(corpus, kind=kind, size=400).save(tmp_path / "whole.json")
    random.Random(0).shuffle(corpus)
    for number in range(3):
        kv.Counts(corpus[number::3], kind=kind).save(tmp_path / f"{number}.json")
    counts = sum(kv.Counts.load(tmp_path / f"{number}.json") for number in range(3))
    kv.build_vocab(counts, size=400).save(tmp_path / "sharded.json")
    assert (tmp_path / "whole.json").read_bytes() == (tmp_path / "sharded.json").read_bytes()


@given(st.lists(any_text, max_size=5))
def test_any_token_survives_the_file(tmp_path, corpus):
    with untraced():
        vocab = kv.build_vocab(
            [*corpus, "\ud83d\ude00", "😀"],
            rules=kv.TextRules(split="whole", normalize=None, lowercase=False),
        )
    path = tmp_path / "vocab.json"
    vocab.save(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    for copy in (kv.Vocab.load(path), pickle.loads(pickle.dumps(vocab))):
        assert (copy.tokens, copy.counts, copy.rules) == (vocab.tokens, vocab.counts, vocab.rules)


def test_the_file_is_the_same_in_an_ascii_locale(tmp_path, vocab):
    vocab.save(tmp_path / "a.json")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    script = "import kerasvocab as kv; kv.Vocab.load('a.json').save('b.json')"
    run_python("-c", script, cwd=tmp_path, env={**os.environ, **locale, "PYTHONPATH": str(ROOT)})
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def resealed(text, **changes):
    content = {
        k: v for k, v in json.loads(text).items() if k not in ("format", "version", "sha256")
    }
    return sealed_json.dumps("kerasvocab vocabulary", {**content, **changes})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "cut off"),
        (lambda text: text.replace('["film", 2],\n', ""), "checksum"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "version 99, newer"),
        (lambda text: '{"the": 1}', "import_vocab"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: resealed(text, pad_id=999), "999 is not the id"),
        (lambda text: resealed(text, tokens=[["a", 1]] * 4), "listed twice"),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, vocab, damage, message):
    path = tmp_path / "vocab.json"
    vocab.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(kv.VocabError, match=message):
        kv.Vocab.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, vocab, monkeypatch):
    path = tmp_path / "vocab.json"
    kv.build_vocab(["earlier"]).save(path)

    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        vocab.save(path)
    assert "earlier" in kv.Vocab.load(path)
    assert os.listdir(tmp_path) == ["vocab.json"]


def test_no_file_of_another_kind_is_overwritten(tmp_path):
    counts, bpe = kv.Counts(SAMPLE), kv.build_vocab(SAMPLE, kind="bpe")
    counts.save(tmp_path / "counts.json")
    bpe.save(tmp_path / "vocab.json")
    (tmp_path / "page.html").write_text("<!doctype html>mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for save in (
        lambda: bpe.save(tmp_path / "counts.json"),
        lambda: counts.save(tmp_path / "vocab.json"),
        lambda: kv.Report(SAMPLE).save(tmp_path / "page.html"),
        lambda: bpe.save_hugging_face(tmp_path),
    ):
        with pytest.raises(kv.VocabError, match="would be lost"):
            save()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_new_rule_moves_nothing_until_it_is_used(monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Later(kv.TextRules):
        novelty: bool = False

    first = sealed_json.store_rules(kv.TextRules())
    used = sealed_json.store_rules(Later(novelty=True))
    assert sealed_json.store_rules(Later()) == first
    assert '"version": 2' in sealed_json.dumps("name", {"rules": used})
    with pytest.raises(kv.VocabError, match="'novelty' is newer"):
        sealed_json.restore_rules(used)
    monkeypatch.setattr(sealed_json, "TextRules", Later)
    assert list(map(sealed_json.restore_rules, (first, used))) == [Later(), Later(novelty=True)]


def test_many_vocabularies_set_off_no_warning(caplog):
    for number in range(7):
        assert kv.build_vocab([f"a{number}"], rules=LIGHT_RULES).encode(f"a{number}") == [2]
    assert "retracing" not in caplog.text


def test_decode_takes_any_whole_numbers_and_nothing_else(vocab):
    ids = vocab.encode("good film")
    assert vocab.decode(list(tf.constant(ids))) == "good film"
    with pytest.raises(kv.VocabError, match="3.0 is not an id"):
        vocab.decode([2, 3.0])


@given(st.lists(any_text, max_size=8), st.integers(2, 9))
def test_a_size_keeps_the_first_of_the_whole_ranking(texts, size):
    counts = kv.Counts(texts, rules=kv.TextRules.keras())
    cut = kv.build_vocab(texts, size=size, rules=counts.rules)
    assert cut.to_json() == kv.build_vocab(counts, size=size).to_json()


@pytest.mark.parametrize("options", [{}, {"kind": "bpe"}, {"rules": kv.TextRules(ngrams=2)}])
def test_no_call_after_the_first_waits_for_a_graph(options, monkeypatch):
    vocab = kv.build_vocab(CORPUS, **options)
    first = vocab.encode("good")
    monkeypatch.setattr(tf, "function", None)
    monkeypatch.setattr(normalize, "clean", None)  # which would take 20 ms op by op
    assert all(vocab.encode("good") == first for _ in range(20))
    assert len(vocab.encode([*AWKWARD, "good " * 40_000])) == len(AWKWARD) + 1
