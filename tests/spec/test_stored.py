"""Files that earlier releases wrote. They are never regenerated: a new format adds a folder."""

import json
import pickle

import keras
import pytest
import tensorflow as tf
from stored.write_v1 import RULES
from stored.write_v2 import answers
from support import CORPUS, ROOT, TEXTS, assert_close, classifier, untraced

import kerasvocab as kv

STORED = ROOT / "tests/stored/v1"
MORE = STORED / "more"
EXPECTED = json.loads((MORE / "expected.json").read_bytes())
PROBES = EXPECTED["texts"]


def unpickled(name):
    return pickle.loads((MORE / f"{name}.pickle").read_bytes())


def assert_is_model(model, name):
    assert_close(model(tf.constant(PROBES)), EXPECTED["models"][name]["scores"])


def test_version_1_opens_whole():
    expected = json.loads((STORED / "expected.json").read_bytes())
    vocab = kv.Vocab.load(STORED / "vocab.json")
    assert vocab.encode(TEXTS) == expected["ids"]
    assert kv.build_vocab(kv.Counts.load(STORED / "counts.json")) == vocab
    assert_close(keras.models.load_model(STORED / "model.keras")(TEXTS), expected["scores"])
    rebuilt = classifier(vocab)
    rebuilt.load_weights(STORED / "model.weights.h5")
    assert_close(rebuilt(TEXTS), expected["scores"])


@pytest.mark.parametrize("name", EXPECTED["vocabularies"])
def test_vocabularies_keep_their_ids_fingerprints_and_bytes(name, tmp_path):
    vocab = kv.Vocab.load(MORE / f"{name}.json")
    with untraced():
        assert vocab.encode(PROBES) == EXPECTED["vocabularies"][name]["ids"]
    assert vocab.fingerprint == EXPECTED["vocabularies"][name]["fingerprint"]
    vocab.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (MORE / f"{name}.json").read_bytes()


@pytest.mark.filterwarnings("ignore:.*does not support masking")
@pytest.mark.parametrize("name", EXPECTED["models"])
def test_models_keep_their_weights_and_scores(name):
    model = keras.models.load_model(MORE / f"{name}.keras")
    sums = [weights.sum() for weights in model.get_weights()]
    assert_close(sums, EXPECTED["models"][name]["weight_sums"])
    if name != "cnn":
        with untraced():
            assert_is_model(model, name)


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_stored_model_that_sees_padding_is_refused_until_it_is_upgraded():
    model = keras.models.load_model(MORE / "cnn.keras")
    with pytest.raises(kv.VocabError, match="Conv1D.*MaskedConv1D"):
        model.predict(PROBES)
    # The step that the changelog gives, with the width that the stored scores were made at.
    width = max(map(len, model.layers[1].vocab.encode(PROBES)))
    fixed = [kv.MaskedPad(width) if type(x) is kv.MaskedPad else x for x in model.layers[1:]]
    assert_is_model(kv.TextModel(fixed), "cnn")


def test_weights_and_checkpoints_load():
    model = keras.models.load_model(MORE / "marked.keras")
    for restore in (
        lambda: model.load_weights(MORE / "marked.weights.h5"),
        lambda: tf.train.Checkpoint(model=model).read(str(MORE / "marked")).expect_partial(),
    ):
        model.set_weights([0 * weights for weights in model.get_weights()])
        restore()
        assert_is_model(model, "marked")


def test_pickles_open_whole():
    vocab, rules, counts = map(unpickled, ("Vocab", "TextRules", "Counts"))
    assert vocab == kv.Vocab.load(MORE / "word.json")
    assert (rules, hash(rules), repr(rules)) == (RULES, hash(RULES), repr(RULES))
    assert counts + counts == kv.Counts(CORPUS * 2, rules=rules)
    assert kv.build_vocab(counts, size=12).with_start_end() == vocab
    assert unpickled("Tokenizer").texts_to_sequences(PROBES) == EXPECTED["tokenizer"]
    assert kv.unpack(unpickled("Packed")).to_list() == [[1], [2, 3]]
    assert_is_model(unpickled("TextModel"), "marked")
    assert_is_model(kv.TextModel(unpickled("layers")), "packed")
    report = unpickled("Report")
    assert report.figures == EXPECTED["figures"]
    assert "Corpus report" in report._repr_html_()


def opened(version):
    folder = ROOT / "tests/stored" / version
    expected = json.loads((folder / "expected.json").read_bytes())
    return folder, expected, *pickle.loads((folder / "everything.pickle").read_bytes())


def assert_are_whole(folder, expected, vocabs, models):
    """Each one from its own file, and from the pickle."""
    for name, facts in expected["vocabularies"].items():
        vocab = kv.Vocab.load(folder / f"{name}.json")
        with untraced():
            assert {"ids": vocab.encode(PROBES), "fingerprint": vocab.fingerprint} == facts
        assert vocab.to_json() == vocabs[name].to_json() == (folder / f"{name}.json").read_text()
    for name, facts in expected["models"].items():
        for model in (models[name], keras.models.load_model(folder / f"{name}.keras")):
            found = answers(model)
            assert found["labels"] == facts["labels"]
            assert_close(found["scores"], facts["scores"])


def test_version_2_opens_whole():
    folder, expected, vocabs, models, counts, tokenizer, report = opened("v2")
    models["cnn"].set_weights([0 * weights for weights in models["cnn"].get_weights()])
    models["cnn"].load_weights(folder / "cnn.weights.h5")
    assert_are_whole(folder, expected, vocabs, models)
    assert counts == kv.Counts.load(folder / "counts.json")
    assert kv.build_vocab(counts).to_json() == vocabs["ngrams"].to_json()
    assert tokenizer.texts_to_sequences(PROBES) == expected["tokenizer"]
    assert report.figures == expected["figures"]


def test_version_3_opens_whole():
    assert_are_whole(*opened("v3"))


MASKS = json.loads((ROOT / "tests/stored/v2/masks/expected.json").read_bytes())


@pytest.mark.parametrize("name", MASKS["models"])
def test_stock_and_migrated_models_treat_masks_as_they_did(name):
    model = keras.models.load_model(ROOT / f"tests/stored/v2/masks/{name}.keras")
    expected = MASKS["models"][name]
    assert_close(model(tf.constant(MASKS["texts"])), expected["scores"])
    if "labels" in expected:
        assert model.predict_labels(MASKS["texts"]) == expected["labels"]
