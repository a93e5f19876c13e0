"""A kind of vocabulary is one class, and one line that lists it."""

import dataclasses

import keras
import pytest
from support import CORPUS, LIGHT_RULES, untraced

import kerasvocab as kv
from kerasvocab import kinds
from kerasvocab.kinds.words import Words


class Scored(Words):
    """It shares its split with another kind, keeps a number for each token, and decodes by that."""

    splits = ("separator",)
    default_rules = LIGHT_RULES

    def train(self, lexicon, counts, size, min_count):
        grown, frequencies = super().train(lexicon, counts, size, min_count)
        scores = tuple(map(float, frequencies.counts))
        return dataclasses.replace(grown, scores=scores), frequencies

    def surfaces(self, lexicon):
        return [b"%d" % score for score in lexicon.scores]


def test_a_new_kind_needs_no_other_change(monkeypatch, tmp_path, cli):
    monkeypatch.setitem(kinds.MODELS, "scored", Scored())
    with untraced():
        vocab = kv.build_vocab(CORPUS, kind="scored")
        assert vocab.decode(vocab.encode("the film")) == "42"
        assert vocab == kv.build_vocab(kv.Counts(CORPUS, kind="scored"))
        assert vocab != kv.build_vocab(CORPUS, rules=LIGHT_RULES)
        lookup = kv.VocabLookup(kind="scored")
        lookup = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(lookup))
        lookup.adapt(CORPUS)
        assert lookup.vocab == vocab
        (tmp_path / "texts.txt").write_text("\n".join(CORPUS), "utf-8")
        cli("build", tmp_path / "texts.txt", "--kind", "scored", "-o", tmp_path / "vocab.json")
    loaded = kv.Vocab.load(tmp_path / "vocab.json")
    assert (loaded.kind, loaded.lexicon) == ("scored", vocab.lexicon)
    with pytest.raises(kv.VocabError, match="cannot use split='spaces'"):
        kv.build_vocab(CORPUS, kind="scored", rules=kv.TextRules(split="spaces"))
    monkeypatch.undo()
    with pytest.raises(kv.VocabError, match="kind.*'scored'"):
        kv.Vocab.load(tmp_path / "vocab.json")
