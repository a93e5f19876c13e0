"""An encoder and a decoder that translate dates, such as "3 March 2021" to "2021-03-03"."""

import datetime
import random

import keras

import kerasvocab as kv


def dates(count: int) -> tuple[list[str], list[str]]:
    pick, first = random.Random(0), datetime.date(1990, 1, 1)
    days = [first + datetime.timedelta(pick.randrange(14_000)) for _ in range(count)]
    forms = ["{0.day} {0:%B %Y}", "{0:%b} {0.day}, {0:%Y}", "{0:%d.%m.%Y}"]
    return [pick.choice(forms).format(day) for day in days], [day.isoformat() for day in days]


def train(sources: list[str], targets: list[str], *, epochs: int = 6) -> kv.Generate:
    source_vocab = kv.build_vocab(sources, kind="char")
    target_vocab = kv.build_vocab(targets, kind="char").with_start_end()

    source = keras.Input((), dtype="string", name="source")
    x = kv.MaskedPad()(kv.VocabLookup(source_vocab)(source))
    x = kv.VocabEmbedding(source_vocab, 32)(x)
    meaning = keras.layers.Bidirectional(keras.layers.GRU(48))(x)

    target = keras.Input((), dtype="string", name="target")
    y = kv.MaskedPad()(kv.VocabLookup(target_vocab, start=True)(target))
    y = kv.VocabEmbedding(target_vocab, 32)(y)
    y = keras.layers.GRU(96, return_sequences=True)(y, initial_state=meaning)
    scores = keras.layers.Dense(len(target_vocab), activation="softmax")(y)

    model = kv.TextModel([source, target], scores, labels=target_vocab)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit([sources, targets], targets, epochs=epochs, verbose=2)
    return kv.Generate(model, max_tokens=20)


if __name__ == "__main__":
    translator = train(*dates(5000))
    print(translator.predict(["3 March 2021", "Dec 24, 1999"]))
    kv.export(translator, "served/translator/1")
