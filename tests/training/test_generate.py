"""Texts as targets, and generation, against plain Python loops."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support import TEXTS, assert_close, signature_of

import kerasvocab as kv
from kerasvocab.training.generation.carrying import can_carry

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
        scores[barred(vocab)] = -np.inf
        if scores.argmax() == vocab.end_id:
            break
        new.append(int(scores.argmax()))
    return vocab.decode(new)


def barred(vocab):
    return [id for id in (vocab.pad_id, vocab.start_id, vocab.unk_id) if id is not None]


def beam_search(vocab, scores_after, ids, count, width):
    beams = [(0.0, [])]
    for _ in range(count):
        longer = [beam for beam in beams if vocab.end_id in beam[1]]
        for total, new in (beam for beam in beams if beam not in longer):
            chances = tf.nn.log_softmax(scores_after(ids + new)).numpy()
            allowed = set(range(len(vocab))) - set(barred(vocab))
            longer += [(total + chances[id], [*new, id]) for id in allowed]
        beams = sorted(longer, key=lambda x: -x[0] / ((5 + len(x[1])) / 6) ** 0.6)[:width]
    return vocab.decode(beams[0][1])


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


def stacked(x, _):
    first = layers.LSTM(6, return_sequences=True)(x)
    return layers.GRU(6, return_sequences=True)(layers.Concatenate()([x, layers.Dense(5)(first)]))


def attending(x, source):
    context, *state = layers.LSTM(6, return_sequences=True, return_state=True)(source)
    x = layers.LSTM(6, return_sequences=True)(x, initial_state=state)
    x = layers.LayerNormalization()(layers.Add()([x, layers.MultiHeadAttention(1, 4)(x, context)]))
    return layers.SimpleRNN(6, return_sequences=True)(x)


def causal(x, _):
    return layers.Add()([x, layers.MultiHeadAttention(1, 4)(x, x, use_causal_mask=True)])


# The body, whether the state is carried, whether there is a start token, and the pad's settings.
BODIES = {
    "gru": (lambda x, _: layers.GRU(6, return_sequences=True)(x), True, False, {}),
    "stacked": (stacked, True, True, {"max_len": 5, "pad_to": "longest"}),
    "last step": (lambda x, _: layers.GRU(6)(x), True, False, {"max_len": 4, "padding": "pre"}),
    "translator": (attending, True, True, {"max_len": 4}),
    "transformer": (causal, False, True, {"max_len": 5}),
    "both ways": (
        lambda x, _: layers.Bidirectional(layers.GRU(4))(x),
        False,
        False,
        {"max_len": 4},
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_greedy_and_beam_search_equal_plain_loops(marked, name):
    body, is_carried, start, padding = BODIES[name]
    text, source = (keras.Input((), dtype="string", name=n) for n in ("text", "source"))
    padded = kv.MaskedPad(**padding, truncating="pre")(kv.VocabLookup(marked, start=start)(text))
    context = kv.VocabEmbedding(marked, 6)(kv.MaskedPad()(kv.VocabLookup(marked)(source)))
    x = body(kv.VocabEmbedding(marked, 6)(padded), context)
    inputs = [source, text] if name == "translator" else text
    model = randomized(kv.TextModel(inputs, [layers.Dense(len(marked))(x), x]))
    model.layers[-1].bias.assign_add(3.0 * np.isin(range(len(marked)), barred(marked)))
    run = tf.function(
        lambda *texts: model(list(texts) if len(texts) > 1 else texts[0])[0], autograph=False
    )

    def after(prompt):
        def scores_after(ids):
            texts = [prompt] * (name == "translator") + ["||".join(marked.tokens[n] for n in ids)]
            scores = run(*(tf.constant([each]) for each in texts))[0]
            kept = min(max(len(ids) + start, 1), padding.get("max_len", 99))
            return scores[kept - 1] if scores.ndim == 2 else scores

        return scores_after, [] if name == "translator" else marked.encode(prompt)

    generator = kv.Generate(model, max_tokens=9)
    assert can_carry(generator._next_token) == is_carried
    expected = [greedy(marked, *after(prompt), 9) for prompt in PROMPTS]
    assert max(text.count("||") for text in expected) > 5
    assert (
        generator.predict(PROMPTS, 4).tolist() == generator.predict(PROMPTS, 1).tolist() == expected
    )
    if name in ("stacked", "translator", "transformer"):
        expected = [beam_search(marked, *after(prompt), 6, 3) for prompt in PROMPTS]
        assert kv.Generate(model, max_tokens=6, beams=3).predict(PROMPTS).tolist() == expected


def constant_model(vocab, chances):
    model, logits = language_model(vocab), np.full(len(vocab), -30.0)
    logits[[vocab[token] if isinstance(token, str) else token for token in chances]] = np.log(
        [*chances.values()]
    )
    model.layers[-1].set_weights([np.zeros((6, len(vocab))), logits])
    return model


def test_top_p_draws_among_the_fewest_tokens_that_reach_it(marked):
    model = constant_model(marked, {"good": 0.5, "bad": 0.3, "film": 0.15, "the": 0.05})
    generator = kv.Generate(model, max_tokens=20, temperature=1, top_p=0.7, seed=0)
    words = "||".join(generator.predict([""] * 100)).split("||")
    assert set(words) == {"good", "bad"}
    assert words.count("good") / 2000 == pytest.approx(0.5 / 0.8, abs=0.04)
    for options in ({"top_p": 0.7}, {"beams": 2, "temperature": 1}):
        with pytest.raises(kv.VocabError, match="`temperature`"):
            kv.Generate(model, max_tokens=1, **options)


def test_the_unknown_token_is_chosen_only_on_request_or_as_stored(marked):
    generator = kv.Generate(constant_model(marked, {marked.unk_id: 0.6, "good": 0.4}), max_tokens=1)
    assert generator.predict([""]).tolist() == ["good"]
    config = generator.get_config()
    del config["allow_unknown"]
    assert kv.Generate.from_config(config).allow_unknown
    generator.allow_unknown = True
    assert generator.predict([""]).tolist() == ["<UNK>"]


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


@pytest.mark.parametrize("has_markers", [False, True])
def test_a_long_text_is_learned_whole_in_windows(has_markers):
    books, weights = ["abcdefghij", "", "jih"], np.float32([1, 2, 3])
    vocab = kv.build_vocab(books, kind="char")
    vocab = vocab.with_start_end() if has_markers else vocab
    front = [kv.VocabLookup(vocab, start=has_markers), kv.MaskedPad(4), kv.VocabEmbedding(vocab, 2)]
    seen = []

    class Recording(kv.TextModel):
        def train_step(self, data):
            x, targets, weights = data
            rows = zip(x.values[0], targets, *[x.masks[m] for m in x.masks][:2], strict=True)
            seen.extend(
                (ids[real].numpy().tolist(), wanted[counts].numpy().tolist(), weight[0].numpy())
                for (ids, wanted, real, counts), weight in zip(rows, weights, strict=True)
            )
            return super().train_step(data)

    model = Recording([*front, keras.layers.Dense(len(vocab), "softmax")], labels=vocab)
    model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    model.fit(books, books, sample_weight=weights, batch_size=2, shuffle=False, verbose=0)
    expected, start = [], [vocab.start_id] * has_markers
    for book, weight in zip(books, weights, strict=True):
        ids, room = vocab.encode(book), 4 - has_markers
        after = ids + [vocab.end_id] * has_markers
        for at in range(0, max(len(ids), 1), room):
            first = at if has_markers and at == 0 else at + 1
            window = start + ids[at : at + room] or [vocab.unk_id]
            expected.append((window, after[first : at + room + 1], weight))
    assert seen == expected
    assert int(model.optimizer.iterations) == -(-len(expected) // 2)
    seen.clear()
    model.train_on_batch(books, books, weights)
    assert seen == expected
