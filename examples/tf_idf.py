"""TF-IDF over words and pairs of words: the baseline to try before any deeper model."""

import keras

import kerasvocab as kv


def train(texts: list[str], labels: list[str], *, epochs: int = 1) -> kv.TextModel:
    vocab = kv.build_vocab(texts, size=20_000, rules=kv.TextRules(ngrams=2))
    names = sorted(set(labels))
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.BagOfTokens(vocab, "tf_idf"),
            keras.layers.Dense(16, activation="relu"),
            keras.layers.Dense(len(names), activation="softmax"),
        ],
        labels=names,
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(texts, labels, batch_size=64, epochs=epochs, verbose=2)
    return model


if __name__ == "__main__":
    from imdb_data import load_imdb

    reviews, scores = load_imdb()
    moods = ["positive" if score else "negative" for score in scores]
    unseen = reviews[::5], moods[::5]
    del reviews[::5], moods[::5]
    _, accuracy = train(reviews, moods).evaluate(*unseen, verbose=0)
    print(f"Held-out accuracy: {accuracy:.1%}")
