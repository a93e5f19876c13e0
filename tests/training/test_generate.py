"""Texts as targets, and generation, against plain Python loops."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import CORPUS, TEXTS, assert_close, signature_of

import kerasvocab as kv

PROMPTS = ["good film", "the plot was bad and the music", "", "zzz"]


def randomized(model):
    model.set_weights([np.random.normal(size=old.shape) for old in model.get_weights()])
    return model


def language_model(vocab, *, each_step=True, activation=None, **padding):
    front = [
        kv.VocabLookup(vocab, start=True),
        kv.MaskedPad(**padding),
        kv.VocabEmbedding(vocab, 6),
    ]
    body = [layers.GRU(6, return_sequences=each_step), layers.Dense(len(vocab), activation)]
    return randomized(kv.TextModel(front + body, labels=vocab))


def translator(vocab):
    source, target = (keras.Input((), dtype="string", name=n) for n in ("source", "target"))
    x = kv.VocabEmbedding(vocab, 6)(kv.MaskedPad()(kv.VocabLookup(vocab)(source)))
    y = kv.VocabEmbedding(vocab, 6)(kv.MaskedPad()(kv.VocabLookup(vocab, start=True)(target)))
    y = layers.GRU(6, return_sequences=True)(y, initial_state=layers.GRU(6)(x))
    return randomized(kv.TextModel([source, target], layers.Dense(len(vocab))(y), labels=vocab))


def greedy(vocab, scores_after, ids, count):
    new = []
    for _ in range(count):
        scores = np.array(scores_after(ids + new))
        scores[[vocab.pad_id, vocab.start_id]] = -np.inf
        if scores.argmax() == vocab.end_id:
            break
        new.append(int(scores.argmax()))
    return vocab.decode(new)


@pytest.fixture(scope="module")
def marked(light_vocab):
    return light_vocab.with_start_end()


@pytest.mark.parametrize("is_translator", [False, True])
def test_the_loss_is_that_of_each_next_token(marked, is_translator):
    model = translator(marked) if is_translator else language_model(marked, padding="pre")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss)
    x, losses = [TEXTS[::-1], TEXTS] if is_translator else TEXTS, []
    for source, text in zip(TEXTS[::-1], TEXTS, strict=True):
        chances = tf.nn.log_softmax(model([[source], [text]] if is_translator else [text]))[0]
        losses += [-chances[n, id] for n, id in enumerate([*marked.encode(text), marked.end_id])]
    assert_close(model.evaluate(x, TEXTS, verbose=0), np.mean(losses), 1e-4)
    assert_close(model.fit(x, TEXTS, verbose=0).history["loss"], [np.mean(losses)], 1e-4)
    with pytest.raises(kv.VocabError, match="unshifted"):
        model.fit(x, [f"a {text}" for text in TEXTS], verbose=0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("word", {}),
        ("word", {"each_step": False, "max_len": 4, "padding": "pre", "activation": "softmax"}),
        ("char", {"max_len": 5}),
    ],
)
def test_greedy_output_equals_the_plain_loop(marked, kind, options):
    vocab = marked if kind == "word" else kv.build_vocab(CORPUS, kind=kind).with_start_end()
    model = language_model(vocab, **options)
    embedding, gru, dense = model.layers[-3:]
    dense.bias.assign_add(3.0 * np.isin(range(len(vocab)), [vocab.pad_id, vocab.start_id]))

    def scores_after(ids):
        window = [vocab.start_id, *ids[1 - options.get("max_len", 99) :]]
        scores = dense(gru(embedding(tf.constant([window]))))[0]
        return scores[-1] if gru.return_sequences else scores

    expected = [greedy(vocab, scores_after, vocab.encode(prompt), 5) for prompt in PROMPTS]
    assert any(expected)
    assert kv.Generate(model, max_tokens=5).predict(PROMPTS, 3).tolist() == expected


def test_a_translator_stops_each_row_saves_and_exports(marked, tmp_path):
    model = translator(marked)
    sources, targets = ["good", "bad film", "story"], ["the||cast||was||great", "awful", ""]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.1), loss)
    model.fit([sources * 80, targets * 80], targets * 80, batch_size=3, verbose=0)
    generator = kv.Generate(model, max_tokens=9)
    generator.save(tmp_path / "generator.keras")
    loaded = keras.models.load_model(tmp_path / "generator.keras")
    assert loaded.predict(sources).tolist() == targets
    assert signature_of(generator, tmp_path / "served")(text=sources) == {"text": targets}


def test_sampling_follows_the_temperature_top_k_and_seed(marked):
    model = language_model(marked)
    logits = np.full(len(marked), -1.0)
    logits[[marked["good"], marked["bad"], marked.pad_id]] = 2, 0, 9
    model.layers[-1].set_weights([np.zeros((6, len(marked))), logits])

    def drawn(seed):
        generator = kv.Generate(model, max_tokens=20, temperature=2, top_k=2, seed=seed)
        return "||".join(generator.predict([""] * 100)).split("||")

    words = drawn(1)
    assert set(words) == {"good", "bad"}
    assert words.count("good") / 2000 == pytest.approx(1 / (1 + np.exp(-1)), abs=0.04)
    assert drawn(1) == words != drawn(2)


class Decoder(keras.Layer):
    def __init__(self, units):
        super().__init__()
        self.attention, self.last = layers.MultiHeadAttention(1, 4), layers.Dense(units)
        self.supports_masking = True

    def call(self, context, x=None):
        context, x = context if x is None else (context, x)
        return self.last(layers.Add()([x, self.attention(x, context)]))


@pytest.mark.parametrize(("as_pair", "max_len"), [(False, None), (True, None), (False, 10)])
def test_a_decoder_that_takes_the_source_first(marked, as_pair, max_len):
    source, target = (keras.Input((), dtype="string", name=n) for n in ("source", "target"))
    embedding = kv.VocabEmbedding(marked, 6)
    x, y = (
        embedding(kv.MaskedPad(max_len)(kv.VocabLookup(marked, start=True)(text)))
        for text in (source, target)
    )
    decoder = Decoder(len(marked))
    scores = decoder((x, y)) if as_pair else decoder(x, y)
    model = randomized(kv.TextModel([target, source], scores, labels=marked))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ids = [*marked.encode(TEXTS[0]), marked.end_id]
    chances = tf.nn.log_softmax(model([TEXTS[:1], TEXTS[1:2]]))[0]
    expected = -np.mean([chances[place, id] for place, id in enumerate(ids)])
    assert_close(model.test_on_batch([TEXTS[:1], TEXTS[1:2]], TEXTS[:1]), expected, 1e-4)

    def scores_after(ids):
        context = embedding(tf.constant([[marked.start_id, *marked.encode(TEXTS[1])]]))
        return decoder(context, embedding(tf.constant([[marked.start_id, *ids]])))[0, -1]

    written = kv.Generate(model, max_tokens=3).predict(TEXTS[1:2])
    assert written.tolist() == [greedy(marked, scores_after, [], 3)]


def test_text_that_stops_inside_a_character_is_still_utf_8():
    vocab = kv.build_vocab(["a"], kind="bpe", size=258, min_count=1)
    first_byte = vocab.encode("你")[0]
    bias = keras.initializers.Constant(9.0 * (np.arange(len(vocab)) == first_byte))
    front = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 2)]
    model = kv.TextModel([*front, layers.Dense(len(vocab), bias_initializer=bias)], labels=vocab)
    written = kv.Generate(model, max_tokens=2)(["a"]).numpy()[0]
    assert written.decode() == b"\xe4\xe4".decode(errors="replace")
