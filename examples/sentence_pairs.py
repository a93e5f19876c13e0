"""A small transformer that reads two texts at once, and says whether they name the same date."""

import datetime
import random

import keras

import kerasvocab as kv


def date_pairs(count: int) -> tuple[list[str], list[str], list[str]]:
    """Half of the pairs agree. The others differ in the day or in the month."""
    pick = random.Random(0)
    firsts, seconds, labels = [], [], []
    for _ in range(count):
        date = other = datetime.date(2024, pick.randint(1, 12), pick.randint(1, 28))
        if pick.random() < 0.5:
            other = pick.choice(
                [date.replace(day=pick.randint(1, 28)), date.replace(month=pick.randint(1, 12))]
            )
        firsts.append(f"We meet on {date.day} {date:%B}.")
        seconds.append(f"{other:%B} {other.day}{pick.choice(['', ', then?', ' suits me'])}")
        labels.append("same" if date == other else "different")
    return firsts, seconds, labels


def train(
    firsts: list[str], seconds: list[str], labels: list[str], *, epochs: int = 14
) -> kv.TextModel:
    vocab = kv.build_vocab(firsts + seconds).with_start_end()
    texts = [keras.Input((), dtype="string", name=name) for name in ("first", "second")]
    lookup = kv.VocabLookup(vocab)
    ids, segment_ids = kv.MaskedPairPad(vocab, 32, pad_to="longest")(list(map(lookup, texts)))

    x = keras.layers.Add()(
        [kv.VocabEmbedding(vocab, 64)(ids), keras.layers.Embedding(2, 64)(segment_ids)]
    )
    x = keras.layers.LayerNormalization()(x)
    x = keras.layers.Add()([x, keras.layers.MultiHeadAttention(4, 16)(x, x)])
    x = keras.layers.Dense(64, activation="relu")(x)
    x = keras.layers.GlobalAveragePooling1D()(x)
    scores = keras.layers.Dense(2, activation="softmax")(x)

    model = kv.TextModel(texts, scores, labels=["different", "same"])
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit([firsts, seconds], labels, epochs=epochs, validation_split=0.1, verbose=2)
    return model


if __name__ == "__main__":
    model = train(*date_pairs(10_000))
    print(model.predict_labels([["We meet on 3 March."] * 2, ["March 3 suits me", "May 3"]]))
    kv.export(model, "served/pairs/1")
