"""How v1/more was written, with commit e217f2a on the path. It is a record: never run it again."""

import json
import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from support import CORPUS, LABELS, LIGHT_RULES, TEXTS

import kerasvocab as kv

PROBES = [*TEXTS, "Café <b>NAÏVE</b> 你好 хлеб 👍 don’t"]
RULES = kv.TextRules(strip_accents=True, substitutions=[("<[^>]+>", " ")], stop_words=["the"])


def vocabularies():
    index = {"<PAD>": 3, "<UNK>": 1, "good": 0, "fine": 0, "film": 6}
    return {
        "word": kv.build_vocab(CORPUS, rules=RULES, size=12).with_start_end(),
        "char": kv.build_vocab(CORPUS, kind="char"),
        "bpe": kv.build_vocab(CORPUS, kind="bpe", size=280),
        "wordpiece": kv.build_vocab(CORPUS, kind="wordpiece", size=90),
        "imported": kv.import_vocab(index),
    }


def models(imported):
    vocab = kv.build_vocab(CORPUS, rules=LIGHT_RULES).with_start_end()

    def model(*body, vocab=vocab, marks=False, make=kv.TextModel, **padding):
        front = [kv.VocabLookup(vocab, start=marks, end=marks), kv.MaskedPad(**padding)]
        first = keras.Input((), dtype="string")
        return make([first, *front, kv.VocabEmbedding(vocab, 3), *body, layers.Dense(1)])

    def stack():
        both_ways = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
        return both_ways, layers.GRU(2, return_sequences=True), layers.GRU(2)

    return {
        "stacked": model(*stack()),
        "stacked_before": model(*stack(), padding="pre", make=keras.Sequential),
        "marked": model(layers.GRU(2), marks=True, max_len=4),
        "packed": model(kv.PackedRNN(layers.GRUCell(2))),
        "cnn": model(layers.Conv1D(2, 3, padding="same"), layers.GlobalMaxPooling1D()),
        "imported": model(layers.Flatten(), vocab=imported, max_len=3),
    }


def main(folder):
    keras.utils.set_random_seed(0)
    folder.mkdir()
    made, expected = vocabularies(), {"texts": PROBES, "vocabularies": {}, "models": {}}
    for name, vocab in made.items():
        vocab.save(folder / f"{name}.json")
        facts = {"ids": vocab.encode(PROBES), "fingerprint": vocab._fingerprint}
        expected["vocabularies"][name] = facts
    built = models(made["imported"])
    for name, model in built.items():
        model.set_weights([np.random.normal(0, 0.5, old.shape) for old in model.get_weights()])
        if name == "marked":
            model.compile("adam", "mse")
            model.fit(TEXTS, LABELS, verbose=0)
            model.save_weights(folder / "marked.weights.h5")
            tf.train.Checkpoint(model=model).write(str(folder / "marked"))
        model.save(folder / f"{name}.keras")
        expected["models"][name] = {
            "scores": model(tf.constant(PROBES)).numpy().tolist(),
            "weight_sums": [float(weights.sum()) for weights in model.get_weights()],
        }
    tokenizer = kv.Tokenizer(num_words=9, oov_token="<OOV>")
    tokenizer.fit_on_texts(CORPUS)
    expected["tokenizer"] = tokenizer.texts_to_sequences(PROBES)
    report = kv.Report(CORPUS)
    expected["figures"] = report.figures
    pickled = {
        "Vocab": made["word"],
        "TextRules": RULES,
        "Counts": kv.Counts(CORPUS, rules=RULES),
        "Tokenizer": tokenizer,
        "TextModel": built["marked"],
        "layers": built["packed"].layers[1:],
        "Packed": kv.pack([[1], [2, 3]]),
        "Report": report,
    }
    for name, value in pickled.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
