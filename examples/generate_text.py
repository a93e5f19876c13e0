"""A character-level language model whose export takes prompts and returns the text that follows."""

import keras
import tensorflow as tf

import kerasvocab as kv


def train(
    texts: list[str], *, context: int = 64, units: int = 128, epochs: int = 5
) -> kv.TextModel:
    vocab = kv.build_vocab(texts, kind="char")
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(context, pad_to="longest"),
            kv.VocabEmbedding(vocab, 32),
            keras.layers.GRU(units, return_sequences=True),
            keras.layers.Dense(len(vocab), activation="softmax"),
        ],
        labels=vocab,
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(texts, texts, epochs=epochs, verbose=2)  # each step learns the next character
    return model


if __name__ == "__main__":
    from imdb_data import load_imdb

    reviews = load_imdb()[0][::50]  # each is learned whole, in windows of 64 characters
    generator = kv.Generate(train(reviews), max_tokens=60, temperature=0.5)
    kv.export(generator, "served/generator/1")
    loaded = tf.saved_model.load("served/generator/1")
    print("This movie is" + loaded.serve(tf.constant(["This movie is"])).numpy()[0].decode())
