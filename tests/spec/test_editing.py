"""Copies of a vocabulary in which no other id moves."""

import pytest
from support import CORPUS, TEXTS, classifier

import kerasvocab as kv


def test_special_tokens_never_come_from_text(vocab):
    edited = kv.Vocab.from_json(vocab.with_special_tokens(["[MASK]", "zebra"]).to_json())
    assert edited.tokens == (*vocab.tokens, "[MASK]", "zebra")
    assert edited.encode("[MASK] zebra") == [1, 1]
    with pytest.raises(kv.VocabError, match="ordinary token already"):
        vocab.with_special_tokens(["film"])


def test_added_words_must_be_possible(vocab):
    assert vocab.with_tokens(["zebra", "film"]).encode("Zebra film") == [len(vocab), vocab["film"]]
    for word, made in [("[MASK]", "'mask'"), ("Zebra", "'zebra'"), ("new york", "'new'")]:
        with pytest.raises(kv.VocabError, match=f"No text can yield.*{made}"):
            vocab.with_tokens([word])


def test_a_retired_word_is_unknown_and_can_return(vocab):
    edited = kv.Vocab.from_json(vocab.without_tokens(["film"]).to_json())
    expected = [[1 if id == vocab["film"] else id for id in row] for row in vocab.encode(TEXTS)]
    assert edited.encode(TEXTS) == expected
    assert (len(edited), edited.total_count) == (len(vocab), vocab.total_count)
    assert "film" not in edited.extend(["film"])
    assert edited.with_tokens(["film"]) == vocab
    with pytest.raises(kv.VocabError, match="not an ordinary token"):
        vocab.without_tokens(["<PAD>"])


@pytest.mark.parametrize(("kind", "token"), [("bpe", "Ġfilm"), ("wordpiece", "film")])
def test_a_retired_subword_is_spelled_in_pieces(kind, token):
    edited = kv.build_vocab(CORPUS, kind=kind).without_tokens([token])
    assert token not in edited.tokenize("a film")
    assert edited.decode(edited.encode("a film")) == "a film"


def test_a_model_shows_its_vocabulary(light_vocab):
    model, lines = classifier(light_vocab), []
    model.summary(print_fn=lines.append)
    assert model.vocab == light_vocab
    assert light_vocab.fingerprint[:8] in lines[-1]
