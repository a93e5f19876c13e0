"""A model tokenizes only what it keeps, and gets the ids of the whole text."""

import random

import pytest
import tensorflow as tf
from support import AWKWARD, CORPUS, untraced

import kerasvocab as kv
from kerasvocab.graph.shortcuts.routes import Routes

PARTS = [
    *AWKWARD,
    *[" ", "good ", " film"] * 12,
    "，",
    "。",
    "б",
    "a" * 60,
    " " * 90,
    "\u0301" * 30,
    "\xad" * 30,
]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rules": kv.TextRules(stop_words=["good"], keep_punctuation=True, strip_accents=True)},
        {"rules": kv.TextRules.keras(substitutions=[("film.*?good", "x")])},
        {"rules": kv.TextRules(split="characters")},
        {"rules": kv.TextRules(ngrams=(3, 1))},
        {"kind": "bpe", "size": 400},
        {"kind": "wordpiece"},
    ],
    ids=["words", "stop words", "keras", "characters", "ngrams", "bpe", "wordpiece"],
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


@pytest.mark.parametrize(
    ("kind", "unit"),
    [
        ("word", "the film "),
        ("word", "\ufdfa"),
        ("word", "你好"),
        ("bpe", "хлеб "),
        ("bpe", "中文，"),
    ],
)
def test_the_rest_of_a_long_text_is_not_tokenized(kind, unit, monkeypatch):
    vocab, sizes = kv.build_vocab(CORPUS, kind=kind), []
    front, text = [kv.VocabLookup(vocab), kv.MaskedPad(128)], tf.constant([unit * 1_000_000])
    tagger = kv.TextModel([*front, kv.VocabEmbedding(vocab, 2)], labels=["a", "b"])
    ids, places = vocab.encode(unit * 200)[:128], vocab.offsets(unit * 200)[:128]

    def measuring(function, place):
        return lambda *given: sizes.append(len(given[place].numpy()[0])) or function(*given)

    with untraced():
        tagger.signature_outputs(tf.constant(["warm"]))
        monkeypatch.setattr(Routes, "__call__", measuring(Routes.__call__, 1))
        monkeypatch.setattr(vocab, "locator", measuring(vocab.locator, 0))
        assert kv.TextModel(front)(text).numpy().tolist() == [ids]
        answer = tagger.signature_outputs(text)[1]
    assert list(zip(answer["start"].numpy()[0], answer["end"].numpy()[0], strict=True)) == places
    assert 0 < max(sizes) < 10_000
