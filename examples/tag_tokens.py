"""A named-entity tagger that trains on a CoNLL file, and marks entities in raw text.

    python examples/tag_tokens.py train.conll test.conll

A tagger needs each word's case and spelling, above all for names that it has never seen. A small
WordPiece vocabulary that keeps case gives it both, in one lookup: an unseen "Zabaleta" becomes
"Z", "##ab", "##al" and "##eta", where a word vocabulary has only <UNK>.
"""

import argparse
import itertools
from pathlib import Path

import keras

import kerasvocab as kv

Rows = list[list[str]]


def read_conll(path: str, encoding: str = "utf-8") -> tuple[Rows, Rows]:
    """Each line has a word first and its tag last. An empty line ends a sentence."""
    lines = [line.split() for line in Path(path).read_text(encoding).split("\n")]
    sentences = [list(rows) for is_filled, rows in itertools.groupby(lines, bool) if is_filled]
    return tuple([[row[column] for row in rows] for rows in sentences] for column in (0, -1))


def train(words: Rows, tags: Rows, *, size: int = 3000, epochs: int = 8) -> kv.TextModel:
    vocab = kv.build_vocab(words, kind="wordpiece", size=size, rules=kv.TextRules(lowercase=False))
    names = sorted(set(itertools.chain(*tags)))
    model = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(),
            kv.VocabEmbedding(vocab, 64),
            keras.layers.Dropout(0.3),
            keras.layers.Bidirectional(keras.layers.GRU(64, return_sequences=True)),
            keras.layers.Dense(len(names), activation="softmax"),
        ],
        labels=names,
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy")
    model.fit(kv.batch_by_length(words, tags), epochs=epochs, verbose=2)
    return model


def entities_in(model: kv.TextModel, text: str) -> list[tuple[str, str]]:
    return [(text[span.start : span.end], span.label) for span in model.predict_spans([text])[0]]


if __name__ == "__main__":
    from seqeval.metrics import f1_score

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--encoding", default="utf-8")
    given = parser.parse_args()
    tagger = train(*read_conll(given.train, given.encoding))
    unseen, expected = read_conll(given.test, given.encoding)
    print(f"Entity F1: {f1_score(expected, tagger.predict_labels(unseen)):.1%}")
    print(entities_in(tagger, " ".join(unseen[0])))
