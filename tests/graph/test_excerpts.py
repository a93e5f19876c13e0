"""A model tokenizes only what it keeps, and gets the ids of the whole text."""

import random

import pytest
import tensorflow as tf
from support import AWKWARD, CORPUS, untraced

import kerasvocab as kv
from kerasvocab.graph.routes import Routes

PARTS = [*AWKWARD, *[" ", "good ", " film"] * 12, "a" * 60, " " * 90, "\u0301" * 30, "\xad" * 30]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rules": kv.TextRules(stop_words=["good"], keep_punctuation=True, strip_accents=True)},
        {"rules": kv.TextRules.keras(substitutions=[("film.*?good", "x")])},
        {"rules": kv.TextRules(split="characters")},
        {"kind": "bpe", "size": 400},
        {"kind": "wordpiece"},
    ],
    ids=["words", "stop words", "keras", "characters", "bpe", "wordpiece"],
)
def test_the_kept_ids_are_those_of_the_whole_text(options):
    pick = random.Random(0)
    texts = ["".join(pick.choices(PARTS, k=pick.randrange(300))) for _ in range(400)]
    vocab = kv.build_vocab(texts, **options)
    rows = vocab.encode(texts)
    for length, side in [(3, "post"), (17, "post"), (3, "pre"), (17, "pre")]:
        pad = kv.MaskedPad(length, truncating=side, fill_empty=False)
        with untraced():
            found = kv.TextModel([kv.VocabLookup(vocab), pad])(texts).numpy().tolist()
        kept = [row[:length] if side == "post" else row[-length:] for row in rows]
        assert found == [row + [0] * (length - len(row)) for row in kept]


@pytest.mark.parametrize("unit", ["the film ", "\ufdfa", "你好"])
def test_the_rest_of_a_long_text_is_not_tokenized(unit, monkeypatch):
    vocab, sizes, original = kv.build_vocab(CORPUS), [], Routes.__call__
    model = kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad(128)])
    expected = vocab.encode(unit * 200)[:128]
    monkeypatch.setattr(
        Routes, "__call__", lambda *a: sizes.append(len(a[1].numpy()[0])) or original(*a)
    )
    with untraced():
        assert model(tf.constant([unit * 1_000_000])).numpy().tolist() == [expected]
    assert 0 < sum(sizes) < 10_000
