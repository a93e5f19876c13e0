"""Build a vocabulary, train a GRU on raw strings, export it, and score text in a fresh process."""

import argparse
import subprocess
import sys

import keras
import numpy as np
from imdb_data import load_imdb

import kerasvocab as kv

SENTENCES = ["A wonderful film, I loved every minute!", "Dull, predictable and far too long."]

# This runs with TensorFlow alone: it never imports kerasvocab.
SCORE = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
answers = model.signatures["serving_default"](text=tf.constant(sys.argv[2:]))
for text, label, score in zip(sys.argv[2:], answers["label"].numpy(), answers["score"].numpy()):
    print(f"{label.decode()} ({score:.1%}): {text}")
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--csv", help="your own labelled texts, in place of IMDB")
    parser.add_argument("--text-column", default="text")
    parser.add_argument("--label-column", default="label")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--kind", choices=["word", "char", "bpe", "wordpiece"], default="word")
    parser.add_argument("--size", type=int, help="default: 5,002 words, or up to 25,000 subwords")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", default="served/1")
    return parser.parse_args()


def load(options: argparse.Namespace) -> tuple[list[str], list[str]]:
    if not options.csv:
        texts, labels = load_imdb()
        return texts, ["positive" if label else "negative" for label in labels]
    texts, labels = (
        list(kv.read_texts(options.csv, column=column, encoding=options.encoding))
        for column in (options.text_column, options.label_column)
    )
    labels = [label.strip().casefold() for label in labels]
    if len(texts) < 5 or "" in labels or len(set(labels)) < 2:
        raise kv.VocabError("Training needs five rows or more, each with a label, and two classes.")
    return texts, labels


def main(options: argparse.Namespace) -> None:
    keras.utils.set_random_seed(0)
    texts, labels = (np.array(column, object) for column in load(options))
    names = sorted(set(labels))
    held_out, training = np.split(np.random.permutation(len(texts)), [len(texts) // 5])

    size = options.size or (5002 if options.kind == "word" else None)
    vocab = kv.build_vocab(texts, kind=options.kind, size=size)
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(max_len=500, pad_to="longest"),
            kv.VocabEmbedding(vocab, 64),
            keras.layers.GRU(32, return_sequences=True),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(len(names), activation="softmax"),
        ],
        labels=names,
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    batches = kv.batch_by_length(texts[training], labels[training], batch_size=64)
    model.fit(batches, epochs=options.epochs, verbose=2)
    guesses = model.predict_labels(texts[held_out], batch_size=128)
    print(f"Held-out accuracy: {np.mean(guesses == labels[held_out]):.1%}")

    kv.export(model, options.output)
    print(f"Answers from {options.output}, in a fresh process:", flush=True)
    subprocess.run([sys.executable, "-c", SCORE, options.output, *SENTENCES], check=True)


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except kv.VocabError as error:
        sys.exit(str(error))
