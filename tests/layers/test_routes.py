"""Every route from a lookup to a pad gives the same ids, or an error."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import LIGHT_RULES, served, stock_model

import kerasvocab as kv

TEXTS = ["good film good film good", "", "film"]
PAD, START, END = 3, 4, 5
EXPECTED = [[START, 0, 2, END], [START, END, PAD, PAD], [START, 2, END, PAD]]


@pytest.fixture(scope="module")
def vocab():
    index = {"good": 0, "<UNK>": 1, "film": 2, "<PAD>": PAD}
    return kv.import_vocab(index, rules=LIGHT_RULES).with_start_end()


@pytest.fixture
def lookup(vocab):
    return kv.VocabLookup(vocab, start=True, end=True)


class Holder(keras.Layer):
    def __init__(self, pad, has_weights):
        super().__init__()
        self.pad = pad
        self.unused = self.add_weight(()) if has_weights else None

    def call(self, ids):
        return self.pad(ids)

    def compute_output_spec(self, ids):
        return keras.KerasTensor((None, 4), "int32")


ROUTES = {
    "nested": lambda: keras.Sequential([kv.MaskedPad(4)]),
    "time major": lambda: kv.MaskedPad(4, time_major=True, pad_to="longest"),
    "custom": lambda: Holder(kv.MaskedPad(4), False),
    "custom with weights": lambda: Holder(kv.MaskedPad(4), True),
    "longest": lambda: kv.MaskedPad(4, pad_to="longest"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_calls_predictions_and_exports_agree(lookup, route, tmp_path):
    expected = np.transpose(EXPECTED).tolist() if route == "time major" else EXPECTED
    model = kv.TextModel([lookup, ROUTES[route]()])
    for batch_size in (1, 32):
        assert model.predict(TEXTS, batch_size, verbose=0).tolist() == expected
    assert model(TEXTS).numpy().tolist() == expected
    assert stock_model([lookup, ROUTES[route]()])(tf.constant(TEXTS)).numpy().tolist() == expected
    kv.export(model, tmp_path)
    assert served(tmp_path, TEXTS).numpy().tolist() == expected


def test_two_steps_of_a_dataset(lookup, vocab):
    single = tf.data.Dataset.from_tensor_slices(TEXTS).map(lookup)
    batched = tf.data.Dataset.from_tensors(TEXTS).map(lookup)
    for dataset in (single, batched):
        with pytest.raises(kv.VocabError, match="vocab=vocab"):
            dataset.map(kv.MaskedPad(4))
    pad = kv.MaskedPad.from_config(kv.MaskedPad(4, vocab=vocab).get_config())
    assert batched.map(pad).get_single_element().numpy().tolist() == EXPECTED
    assert [row.numpy().tolist() for row in single.map(pad)] == EXPECTED
    assert pad(lookup(TEXTS)[:2]).numpy().tolist() == EXPECTED[:2]
    integers = tf.data.Dataset.from_tensors(tf.ragged.constant([[2], [7, 7]]))
    assert integers.map(kv.MaskedPad(2)).get_single_element().numpy().tolist() == [[2, 0], [7, 7]]


def test_a_model_without_its_lookup_asks_its_embedding(lookup, vocab):
    embedding = kv.VocabEmbedding(vocab, vectors={t: [id] for id, t in enumerate(vocab.tokens)})
    ids = keras.Input((None,), dtype="int32", ragged=True)
    model = keras.Model(ids, embedding(kv.MaskedPad(4)(ids)))
    dataset = tf.data.Dataset.from_tensors(TEXTS).map(lookup)
    assert model.predict(dataset, verbose=0)[..., 0].tolist() == EXPECTED


def test_a_pad_remembers_nothing(lookup, light_vocab):
    pad = kv.MaskedPad(4)
    assert pad(kv.VocabLookup(light_vocab)([""])).numpy().tolist() == [[1, 0, 0, 0]]
    assert kv.TextModel([lookup, pad])(TEXTS).numpy().tolist() == EXPECTED
    for each in (pad, kv.MaskedPad.from_config(pad.get_config())):
        assert each([[2]]).numpy().tolist() == [[2, 0, 0, 0]]
    with pytest.raises(kv.VocabError, match="another vocabulary"):
        kv.MaskedPad(vocab=light_vocab)(lookup(TEXTS))


def test_rows_without_a_pad_are_filled_with_the_pad_id(lookup):
    assert kv.TextModel([lookup]).predict(TEXTS[1:], verbose=0).tolist() == [
        row[:3] for row in EXPECTED[1:]
    ]


def test_eager_calls_follow_a_changed_setting(lookup):
    pad = kv.MaskedPad(4, pad_value=np.array(PAD))
    assert pad(lookup(TEXTS)).numpy().tolist() == EXPECTED
    pad.max_len = 2
    assert pad(lookup(TEXTS)).numpy().tolist() == [[START, END]] * 3
