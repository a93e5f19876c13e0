"""TF-IDF over words and pairs of words: the baseline to try before any deeper model."""

import keras

import kerasvocab as kv


def train(texts: list[str], labels: list[str], *, epochs: int = 5) -> kv.TextModel:
    vocab = kv.build_vocab(texts, size=20_000, rules=kv.TextRules(ngrams=2))
    names = sorted(set(labels))
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.BagOfTokens(vocab, "tf_idf"),
            # A narrow hidden layer would choke many classes. From zeros, rare words add no noise.
            keras.layers.Dense(len(names), activation="softmax", kernel_initializer="zeros"),
        ],
        labels=names,
    )
    loss = "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(0.002), loss, metrics=["accuracy"])
    model.fit(texts, labels, epochs=epochs, verbose=2)
    return model


if __name__ == "__main__":
    from imdb_data import load_imdb

    reviews, scores = load_imdb()
    moods = ["positive" if score else "negative" for score in scores]
    unseen = reviews[::5], moods[::5]
    del reviews[::5], moods[::5]
    _, accuracy = train(reviews, moods).evaluate(*unseen, verbose=0)
    print(f"Held-out accuracy: {accuracy:.1%}")
