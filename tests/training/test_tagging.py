"""Taggers on lists of words, and their spans in the raw text."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers
from support import assert_close, front, signature_of

import kerasvocab as kv
from kerasvocab.training.spans import spans_of

TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
WORDS = [["Hello", ",", "Jean-Luc", "Smith"], ["Zoë", "sat", "in", "Rome"], ["Rome"]]
Y = [["O", "O", "B-PER", "I-PER"], ["B-PER", "O", "O", "B-LOC"], ["B-LOC"]]
TAG_OF = {"jean": 1, "zoë": 1, "luc": 2, "smith": 2, "rome": 3}


@pytest.fixture(scope="module")
def vocab():
    return kv.build_vocab(WORDS).with_start_end()


def knowing(vocab, max_len=None, markers=False, **padding):
    """A tagger that has the answers in its embedding."""
    lookup = kv.VocabLookup(vocab, start=markers, end=markers)
    front = [lookup, kv.MaskedPad(max_len, **padding), kv.VocabEmbedding(vocab, 4)]
    model = kv.TextModel([*front, layers.Dense(4, "softmax", use_bias=False)], labels=TAGS)
    model.set_weights([np.eye(4)[[TAG_OF.get(token, 0) for token in vocab]], 3 * np.eye(4)])
    return model


@pytest.mark.parametrize("options", [{}, {"max_len": 9, "markers": True, "padding": "pre"}])
def test_each_word_has_one_tag(vocab, options):
    """ "Jean-Luc" is two tokens, and the comma is none."""
    model = knowing(vocab, **options)
    assert model.predict_labels(WORDS, batch_size=2) == Y
    assert model.predict(WORDS, 2, verbose=0).argmax(-1)[:2].tolist() == [
        [0, 0, 1, 2],
        [1, 0, 0, 3],
    ]
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    assert_close(model.evaluate(WORDS, Y, verbose=0), [np.log(1 + 3 * np.exp(-3)), 1])
    wrong = [["O", "O", "O", "I-PER"], *Y[1:]]
    assert_close(model.evaluate(kv.batch_by_length(WORDS, wrong), verbose=0)[1], 8 / 9)
    with pytest.raises(kv.VocabError, match="Row 2 .* 1 words and 2 labels"):
        model.fit(WORDS, [*Y[:2], ["O", "O"]], verbose=0)


def test_spans_and_the_export_point_into_the_raw_text(vocab, tmp_path):
    model = knowing(vocab, 6, markers=True, pad_to="longest")
    texts = ["ﬁne 👍🏽, ZOË  Smith!", "", "Rome, Jean-Luc in Rome"]  # the last word is cut off
    found = [
        [(text[start:end], label) for start, end, label in spans]
        for text, spans in zip(texts, model.predict_spans(texts), strict=True)
    ]
    assert found == [[("ZOË  Smith", "PER")], [], [("Rome", "LOC"), ("Jean-Luc", "PER")]]
    answer = signature_of(model, tmp_path)(text=["Zoë, Rome", ""])
    assert answer["length"] == [2, 0]
    assert answer["label"] == [["B-PER", "B-LOC", "", "", "", ""], [""] * 6]
    assert (answer["start"][0], answer["end"][0]) == ([0, 5, 0, 0, 0, 0], [3, 9, 0, 0, 0, 0])
    assert np.shape(answer["output_0"]) == (2, 6, 4)


@pytest.mark.slow
def test_a_subword_tagger_marks_whole_words():
    vocab = kv.build_vocab(WORDS, kind="bpe", size=262)
    body = [layers.Bidirectional(layers.GRU(8, return_sequences=True)), layers.Dense(4, "softmax")]
    front = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 8)]
    model = kv.TextModel(front + body, labels=TAGS)
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    model.fit(WORDS * 40, Y * 40, batch_size=3, verbose=0)
    assert model.predict_spans(["Zoë sat in Rome"]) == [[(0, 3, "PER"), (11, 15, "LOC")]]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-A B-A I-A", [(0, 1, "A"), (1, 3, "A")]),
        ("I-A I-B O I-B", [(0, 1, "A"), (1, 2, "B"), (3, 4, "B")]),
        ("S-A B-A E-A I-A", [(0, 1, "A"), (1, 3, "A"), (3, 4, "A")]),
        ("LOC LOC O", [(0, 2, "LOC")]),
    ],
)
def test_tagging_schemes(tags, expected):
    assert spans_of(
        tags.split(), range(0, 9, 2), range(1, 10, 2), [1] * 9, " " * 9, tags.split()
    ) == [(2 * a, 2 * b - 1, label) for a, b, label in expected]


def test_word_lists_and_batches_are_never_confused(vocab):
    assert vocab.encode([["in", "Rome"], ["sat"]]) == vocab.encode(["in Rome", "sat"])
    batches = [["in Rome", "Zoë sat"], ["sat"]]
    assert vocab.encode(batches) == vocab.encode(["in Rome", "Zoë sat", "sat"])
    unclear = [["in", "New York", *["sat"] * 20], ["Rome"]]
    for call in (vocab.encode, kv.build_vocab, knowing(vocab).predict_labels):
        with pytest.raises(kv.VocabError, match="unclear.*'New York' holds a space"):
            call(unclear)
    assert list(map(len, knowing(vocab).predict_labels(tf.ragged.constant(unclear)))) == [22, 1]


def test_word_lists_as_tables_hold_them(vocab):
    model, arrays = knowing(vocab), [np.array(row, object) for row in WORDS]
    for rows in (pd.Series(arrays), list(map(tuple, WORDS))):
        assert model.predict_labels(rows) == Y
    assert model.predict_labels(pd.Series([None, "in Rome"]).str.split()) == [[], ["O", "B-LOC"]]
    assert model.predict_labels([["Jean-Luc"]]) == [["B-PER"]]
    assert kv.build_vocab(arrays).to_json() == kv.build_vocab(WORDS).to_json()


def test_a_list_with_a_few_spaces_is_refused_alike_everywhere(vocab):
    rows, lookup = [["new york", "film"], ["plot", "bad"]], kv.VocabLookup(vocab)
    model = kv.TextModel([lookup, kv.MaskedPad()])
    for call in (vocab.encode, lookup, kv.VocabLookup().adapt, model.predict, kv.batch_by_length):
        for held in (rows, np.array(rows)):
            with pytest.raises(kv.VocabError, match="unclear"):
                call(held)
    ours, stock = kv.VocabLookup(), layers.TextVectorization()
    for layer in (ours, stock):  # Keras takes a generator's lists for batches
        layer.adapt(iter([*rows, ["unseen"]]), steps=2)
    assert set(ours.vocab.tokens[2:]) == set(stock.get_vocabulary()[2:])


def test_nested_values_are_looked_up_as_by_string_lookup():
    stock = layers.StringLookup(vocabulary=["x", "y", "z", "new york"])
    vocab = kv.import_vocab(stock)
    lookup = kv.VocabLookup(vocab)
    model = kv.TextModel([lookup])
    for rows in ([["x", "y"], ["z"]], [["new york", "x"], ["y", "?"]]):
        expected = stock(tf.ragged.constant(rows)).to_list()
        dense = [np.array(rows), tf.constant(rows)] if len(rows[1]) == 2 else []
        for held in (rows, tf.ragged.constant(rows), *dense):
            assert vocab.encode(held) == lookup(held).to_list() == model(held).to_list() == expected
    assert set(kv.build_vocab(rows, rules=vocab.rules).tokens[2:]) == {"new york", "x", "y", "?"}


def test_only_a_tagger_has_a_token_for_each_word(vocab):
    model = kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad()])
    words, expected = [["sat", ",", "in"]], [vocab.encode("sat , in")]
    for held in (words, iter(words)):
        assert model.predict(held, verbose=0).tolist() == expected


def test_raw_text_is_split_as_the_lists_were(tmp_path):
    words = [["Germany", "'s", "team", "did", "n't", "see", "O'Neil"], ["l'", "équipe", "'s"]]
    text, rules = "GERMANY’S team didn't see O'Neil", kv.TextRules(keep_punctuation=True)
    vocab = kv.build_vocab(words, rules=rules)
    assert vocab.rules.clitics == ("'s", "l'", "n't")
    assert vocab.encode([text, "L'équipe's"]) == vocab.encode(words)
    parts = [text[start:end] for start, end in vocab.offsets(text)]
    assert parts == ["GERMANY", "’", "S", "team", "did", "n't", "see", "O'Neil"]
    kv.Counts(words[:1], rules=rules).save(tmp_path / "counts.json")
    shards = kv.Counts.load(tmp_path / "counts.json") + kv.Counts(words[1:], rules=rules)
    assert kv.Vocab.from_json(kv.build_vocab(shards).to_json()) == vocab
    assert not kv.build_vocab([["it's", "don't", "'em"], ["a", "b"]]).rules.clitics


@pytest.mark.parametrize("tag", ["B-SUM", "S-SUM", "U-SUM"])
def test_a_word_of_several_tokens_is_one_span(tag):
    vocab = kv.build_vocab(["pay 4.210,55 7"])
    front = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 2)]
    model = kv.TextModel([*front, layers.Softmax()], labels=["O", tag])
    model.set_weights([np.eye(2)[[int(token.isdigit()) for token in vocab]]])
    assert model.predict_spans(["pay 4.210,55 7"]) == [[(4, 12, "SUM"), (13, 14, "SUM")]]


@pytest.mark.parametrize("form", ["ragged", "dense", "names"])
def test_a_row_of_features_for_each_word_is_aligned_as_the_tags_are(vocab, form):
    """The features spell the tags out, and the model repeats them."""
    text, markers = keras.Input((), dtype="string"), {"start": True, "end": True}
    x = kv.VocabEmbedding(vocab, 4, embeddings_initializer="zeros")(
        kv.MaskedPad()(kv.VocabLookup(vocab, **markers)(text))
    )
    features = [np.eye(4)[list(map(TAGS.index, row))].tolist() for row in Y]
    if form == "names":
        names = kv.build_vocab(
            TAGS, rules=kv.TextRules(split="whole", lowercase=False)
        ).with_start_end()
        side, features = keras.Input((), dtype="string"), Y
        embedding = kv.VocabEmbedding(names, vectors=dict(zip(TAGS, np.eye(4), strict=True)))
        y = embedding(kv.MaskedPad()(kv.VocabLookup(names, **markers)(side)))
    else:
        side = keras.Input((None, 4), ragged=form == "ragged")
        y = kv.MaskedPad()(side) if form == "ragged" else side
    model = kv.TextModel([side, text], layers.Softmax()(layers.Add()([y, x])), labels=TAGS)
    assert model.predict_labels([features, WORDS]) == Y
    model.compile("sgd", "sparse_categorical_crossentropy")
    # Of ten tokens only "Luc" is wrong: it has its word's features, and has to continue the tag.
    assert_close(model.evaluate([features, WORDS], Y, verbose=0), np.log(1 + 3 / np.e) + 1 / 10)
    with pytest.raises(kv.VocabError, match="words"):
        model.predict_labels([features[::-1], WORDS])
    if form not in ("names", "ragged"):
        with pytest.raises(kv.VocabError, match="lists of words too"):
            model.predict_spans([features, list(map(" ".join, WORDS))])


def test_spans_do_not_depend_on_which_lookup_comes_first(vocab):
    patterns = [("[A-Z]", "X"), ("[a-z]+", "x")]
    rules = kv.TextRules(keep_punctuation=True, lowercase=False, substitutions=patterns)
    shapes, text = kv.build_vocab(["Ada left."], rules=rules), keras.Input((), dtype="string")
    branches = [keras.Sequential(front(each, 2))(text) for each in (vocab, shapes)]
    for order in (branches, branches[::-1]):
        scores = keras.layers.Dense(2, "softmax")(keras.layers.Concatenate()(order))
        model = kv.TextModel(text, scores, labels=["B-A", "B-B"])
        assert [span[:2] for span in model.predict_spans([" Ada  left"])[0]] == [(1, 4), (6, 10)]
