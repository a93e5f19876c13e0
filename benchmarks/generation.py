"""`Generate`, against the loop of TensorFlow's tutorial: a traced step that carries the state."""

import tempfile
import time

import keras
import tensorflow as tf
from imdb_data import load_imdb
from timing import race

import kerasvocab as kv

PROMPT, TOKENS, UNITS = "The film ", 300, 256
BODIES = {
    "GRU": [keras.layers.GRU],
    "LSTM": [keras.layers.LSTM],
    "2 LSTMs": [keras.layers.LSTM] * 2,
}


def by_hand(vocab: kv.Vocab, kinds: list[type]):
    characters = list(vocab.tokens[2:])
    ids_of = keras.layers.StringLookup(vocabulary=characters)
    characters_of = keras.layers.StringLookup(vocabulary=characters, invert=True)
    embedding, dense = keras.layers.Embedding(len(vocab), 64), keras.layers.Dense(len(vocab) - 1)
    recurrent = [kind(UNITS, return_sequences=True, return_state=True) for kind in kinds]

    @tf.function
    def step(text, states):
        x, new = embedding(ids_of(tf.strings.unicode_split(text, "UTF-8")).to_tensor()), []
        for layer, state in zip(recurrent, states, strict=True):
            x, *state = layer(x, initial_state=state)
            new.append(state)
        return characters_of(tf.argmax(dense(x[:, -1]), -1)), new

    def write():
        text, states, written = tf.constant([PROMPT]), [None] * len(kinds), []
        for _ in range(TOKENS):
            text, states = step(text, states)
            written.append(text)
        return tf.strings.join(written)

    return write


def compare(vocab: kv.Vocab, name: str, max_len: int | None) -> None:
    front = [
        kv.VocabLookup(vocab),
        kv.MaskedPad(max_len, pad_to="longest"),
        kv.VocabEmbedding(vocab, 64),
    ]
    body = [kind(UNITS, return_sequences=True) for kind in BODIES[name]]
    model = kv.TextModel([*front, *body, keras.layers.Dense(len(vocab))], labels=vocab)
    generator, peer = kv.Generate(model, max_tokens=TOKENS), by_hand(vocab, BODIES[name])
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        kv.export(generator, folder)
        title = f"{name}, max_len {max_len}, exported in {time.perf_counter() - start:.0f} s"
        loaded = tf.saved_model.load(folder)
    race(title, {"live": lambda: generator.predict([PROMPT], verbose=0), "by hand": peer})
    race(title, {"exported": lambda: loaded.serve(tf.constant([PROMPT])), "by hand": peer})


if __name__ == "__main__":
    characters = kv.build_vocab(load_imdb()[0][:2000], kind="char", size=100)
    for body in BODIES:
        for length in (None, 100):
            compare(characters, body, length)
