"""A tagger that trains on lists of words, and marks names in raw text.

The task needs no labelled data: a run of capitalized words inside a sentence counts as a name. The
model sees the words in lowercase.
"""

import re

import keras

import kerasvocab as kv

TAGS = ["O", "B-NAME", "I-NAME"]


def tagged(sentence: str) -> tuple[list[str], list[str]]:
    words, tags = re.findall(r"\w+(?:'\w+)*|\S", sentence), ["O"]
    for word in words[1:]:
        is_name = word.istitle() and word != "I"
        tags.append("O" if not is_name else "B-NAME" if tags[-1] == "O" else "I-NAME")
    return words, tags


def train(sentences: list[str], *, epochs: int = 2) -> kv.TextModel:
    words, tags = zip(*map(tagged, sentences), strict=True)
    vocab = kv.build_vocab(words, size=10_000, rules=kv.TextRules(keep_punctuation=True))
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(max_len=200, pad_to="longest"),
            kv.VocabEmbedding(vocab, 32),
            keras.layers.Bidirectional(keras.layers.GRU(32, return_sequences=True)),
            keras.layers.Dense(len(TAGS), activation="softmax"),
        ],
        labels=TAGS,
    )
    loss = "sparse_categorical_crossentropy"
    model.compile(keras.optimizers.Adam(0.01), loss, metrics=["accuracy"])
    model.fit(kv.batch_by_length(words, tags), epochs=epochs, verbose=2)
    return model


def names_in(model: kv.TextModel, text: str) -> list[str]:
    return [text[span.start : span.end] for span in model.predict_spans([text])[0]]


if __name__ == "__main__":
    from imdb_data import load_imdb

    reviews = " ".join(load_imdb()[0][::10]).replace("<br />", " ")
    tagger = train(re.split(r"(?<=[.!?])\s+", reviews.strip()))
    print(names_in(tagger, "i saw john wayne in new york, and it was great"))
