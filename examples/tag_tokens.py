"""A tagger with one label a token, whose loss and accuracy ignore padding.

The task needs no labelled data: from lowercased words, tell which ones had a capital.
"""

import keras

import kerasvocab as kv


def train(sentences: list[str], *, epochs: int = 2) -> kv.TextModel:
    # With split="spaces", tokens are the words that the labels were made for.
    vocab = kv.build_vocab(
        sentences, size=10_000, rules=kv.TextRules(split="spaces", normalize=None)
    )
    tags = [[int(word[0].isupper()) for word in sentence.split()] for sentence in sentences]
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(max_len=200, pad_to="longest"),
            kv.VocabEmbedding(vocab, 32),
            keras.layers.Bidirectional(keras.layers.GRU(32, return_sequences=True)),
            keras.layers.Dense(2, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.01),
        "sparse_categorical_crossentropy",
        weighted_metrics=["accuracy"],
    )
    model.fit(kv.batch_by_length(sentences, tags), epochs=epochs, verbose=2)
    return model


def capitalize(model: kv.TextModel, sentence: str) -> str:
    tags = model.predict(sentence, verbose=0)[0].argmax(axis=-1)
    return " ".join(
        word.title() if tag else word for word, tag in zip(sentence.split(), tags, strict=False)
    )


if __name__ == "__main__":
    from imdb_data import load_imdb

    print(capitalize(train(load_imdb()[0][::5]), "i saw john wayne in new york. it was great"))
