"""Tokens and their places in the raw text."""

import dataclasses
import functools
import json
import random

import oracle
import pytest
import tensorflow as tf
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from support import AWKWARD, CORPUS, download, texts_of

import kerasvocab as kv
from kerasvocab.graph import offsets
from kerasvocab.inputs import texts

batches = st.lists(texts_of(), min_size=1, max_size=8)


def test_places_are_code_points_of_the_raw_text(vocab, cli, tmp_path):
    assert vocab.offsets("ﬁne, İs 👍🏽 ok") == [(0, 3), (5, 7), (8, 10), (11, 13)]
    assert vocab.offsets(["", "CAFE\u0301 你好"]) == [[], [(0, 5), (6, 7), (7, 8)]]
    assert vocab.tokenize("CAFE\u0301 zzz") == ["café", "<UNK>"]
    vocab.save(tmp_path / "v.json")
    assert json.loads(cli("encode", tmp_path / "v.json", "--offsets", "ﬁlm!")) == [["film", 0, 3]]


@functools.cache
def under(rules):
    vocab = kv.build_vocab(CORPUS, rules=rules)
    vocab.locator = getattr(vocab.locator, "traced", vocab.locator)  # as a model runs it
    return vocab


@pytest.mark.parametrize(
    "rules",
    [
        kv.TextRules(),
        kv.TextRules(keep_punctuation=True, strip_accents=True, stop_words=["the"]),
        kv.TextRules.keras(),
        kv.TextRules(split="characters"),
    ],
)
@given(batch=batches)
def test_each_token_is_made_of_its_part_of_the_text(rules, batch):
    def plain(text):  # a sigma's form and an apostrophe's depend on what stands around them
        return text.replace("ς", "σ").translate(dict.fromkeys(map(ord, "'‘’")))

    for text, places in zip(batch, under(rules).offsets(batch), strict=True):
        assert places == sorted(places)
        for word, (start, end) in zip(oracle.words(text, rules), places, strict=True):
            assert 0 <= start < end <= len(text)
            cleaned = iter(plain(oracle.clean(text[start:end], rules)))
            assert all(character in cleaned for character in plain(word))
            if text.isascii():
                assert text[start:end].lower() == word


@functools.cache
def published(model):
    return kv.import_vocab(download(model)), tokenizers.Tokenizer.from_file(download(model))


@pytest.mark.parametrize(
    "model",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "openai-community/gpt2",
    ],
)
@given(batch=batches)
def test_subwords_have_the_places_that_tokenizers_gives(model, batch):
    vocab, reference = published(model)
    rows = reference.encode_batch(batch, add_special_tokens=False)
    assert vocab.offsets(batch) == [row.offsets for row in rows]


def test_what_cannot_be_traced_back_is_refused():
    vocab = kv.build_vocab(CORPUS, rules=kv.TextRules(substitutions=[("a", "bb")]))
    with pytest.raises(kv.VocabError, match="under substitutions"):
        vocab.offsets("a film")


@pytest.mark.parametrize("split", ["words", "separator", "characters"])
def test_one_pass_finds_the_places_that_the_full_rules_do(split):
    pick = random.Random(0)
    batch = ["".join(pick.choices(AWKWARD, k=pick.randrange(7))) for _ in range(3000)]
    batch.append("a…\u05bc")
    rules = kv.TextRules(split=split, stop_words=[] if split == "characters" else ["a", "the"])
    rules = dataclasses.replace(rules, filters="." * (split == "separator"))
    vocab, column = kv.build_vocab(CORPUS, rules=rules), texts.as_tensor(batch)
    expected = offsets.locator(rules, vocab.encoder.words, None)(column)
    in_graph = tf.function(vocab.locator.__call__, autograph=False)
    for found in (vocab.locator(column), in_graph(column)):
        assert [part.numpy().tolist() for part in found] == [p.numpy().tolist() for p in expected]
