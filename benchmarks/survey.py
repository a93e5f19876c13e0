"""Every public function and command, on one text and on 20,000, in Ukrainian.

Each stands beside what a user would call without kerasvocab. Arguments pick rows by their words.
"""

import collections
import csv
import functools
import itertools
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
import tokenizers
from corpora import corpus
from keras import layers
from keras.src.legacy.preprocessing import text as legacy_text
from keras.utils import pad_sequences
from timing import seconds_of
from words import adapted, fitted

import kerasvocab as kv

keras.config.disable_interactive_logging()
Work = Callable[[], Any]
Row = tuple[str, str, Work, Work]  # what is timed, the peer's name, ours, and the peer's
LEGACY, STOCK = "The legacy Tokenizer", "The model on TextVectorization"
SIZE, LENGTH, NAMES = 5002, 64, ["a", "b", "c"]
SEEN = corpus("uk", 20_000)
VOCAB, LAYER = kv.build_vocab(SEEN, size=SIZE), adapted(SEEN, LENGTH)
OLD, NEW = fitted(legacy_text.Tokenizer, SEEN), fitted(kv.Tokenizer, SEEN)


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def counted(texts: list[str]) -> collections.Counter:
    return collections.Counter(itertools.chain.from_iterable(map(words_of, texts)))


def vocabularies(texts: list[str], folder: Path) -> Iterator[Row]:
    ids, old_ids = VOCAB.encode(texts), OLD.texts_to_sequences(texts)
    yield "build_vocab", LEGACY, lambda: kv.build_vocab(texts), lambda: fitted(type(OLD), texts)
    yield "Counts", "re and Counter", lambda: kv.Counts(texts), lambda: counted(texts)
    yield "Report", "re and Counter", lambda: kv.Report(texts), lambda: counted(texts)
    yield "extend", LEGACY, lambda: VOCAB.extend(texts), lambda: fitted(type(OLD), texts)
    yield "encode", LEGACY, lambda: VOCAB.encode(texts), lambda: OLD.texts_to_sequences(texts)
    yield "decode", LEGACY, lambda: VOCAB.decode(ids), lambda: OLD.sequences_to_texts(old_ids)
    yield "tokenize", "re", lambda: VOCAB.tokenize(texts), lambda: list(map(words_of, texts))
    spans = lambda: [[m.span() for m in re.finditer(r"\w+", t)] for t in texts]  # noqa: E731
    yield "offsets", "re", lambda: VOCAB.offsets(texts), spans

    whole, old = kv.build_vocab(texts), fitted(type(OLD), texts)
    path, pickled = folder / "whole.json", folder / "whole.pickle"
    dump, load = (
        lambda: pickled.write_bytes(pickle.dumps(old)),
        lambda: pickle.loads(pickled.read_bytes()),
    )  # noqa: E731
    whole.save(path), dump()
    yield "Vocab.save", "pickle", lambda: whole.save(path), dump
    yield "Vocab.load", "pickle", lambda: kv.Vocab.load(path), load
    yield "import_vocab", "pickle", lambda: kv.import_vocab(pickled), load
    yield (
        "Vocab.load and encode",
        "pickle and " + LEGACY,
        lambda: kv.Vocab.load(path).encode(texts[0]),
        lambda: load().texts_to_sequences(texts[:1]),
    )
    yield "with_tokens", "pickle", lambda: whole.with_tokens(["qqq"]), load
    yield "without_tokens", "pickle", lambda: whole.without_tokens(whole.tokens[2:3]), load
    yield "with_special_tokens", "pickle", lambda: whole.with_special_tokens(["[M]"]), load
    counts = kv.Counts(texts)
    counts.save(folder / "counts.json")
    yield "Counts.save", "pickle", lambda: counts.save(folder / "counts.json"), dump
    yield "Counts.load", "pickle", lambda: kv.Counts.load(folder / "counts.json"), load
    table = folder / "texts.csv"
    yield (
        "read_texts",
        "pandas",
        lambda: list(kv.read_texts(table, column="text")),
        lambda: pd.read_csv(table)["text"].tolist(),
    )
    vectors = folder / "vectors.txt"
    vectors.write_text("".join(f"{t} {'0.12345 ' * 99}0.1\n" for t in whole.tokens[2:]))

    def by_hand() -> object:
        with vectors.open() as lines:
            return {w: np.array(v, np.float32) for w, *v in map(str.split, lines)}

    yield (
        "VocabEmbedding(vectors=file)",
        "NumPy",
        lambda: kv.VocabEmbedding(whole, vectors=vectors),
        by_hand,
    )


def subwords(texts: list[str], folder: Path) -> Iterator[Row]:
    for kind in ("bpe", "wordpiece"):
        vocab = kv.build_vocab(SEEN, kind=kind, size=SIZE)
        vocab.save_hugging_face(folder / kind)
        peer, ids = (
            tokenizers.Tokenizer.from_file(str(folder / kind / "tokenizer.json")),
            vocab.encode(texts),
        )
        yield (
            f"{kind}: encode",
            "tokenizers",
            lambda v=vocab: v.encode(texts),
            lambda p=peer: [e.ids for e in p.encode_batch(texts)],
        )
        yield (
            f"{kind}: offsets",
            "tokenizers",
            lambda v=vocab: v.offsets(texts),
            lambda p=peer: [e.offsets for e in p.encode_batch(texts)],
        )
        yield (
            f"{kind}: decode",
            "tokenizers",
            lambda v=vocab, i=ids: v.decode(i),
            lambda p=peer, i=ids: p.decode_batch(i),
        )


def tokenizer(texts: list[str], folder: Path) -> Iterator[Row]:
    ids = OLD.texts_to_sequences(texts)
    yield (
        "Tokenizer.fit_on_texts",
        LEGACY,
        lambda: fitted(type(NEW), texts),
        lambda: fitted(type(OLD), texts),
    )
    calls = {
        "texts_to_sequences": (texts,),
        "sequences_to_texts": (ids,),
        "texts_to_matrix": (texts[:5000], "tfidf"),
    }
    for name, given in calls.items():
        yield (
            f"Tokenizer.{name}",
            LEGACY,
            *(functools.partial(getattr(t, name), *given) for t in (NEW, OLD)),
        )
    splitters = (kv.text_to_word_sequence, legacy_text.text_to_word_sequence)
    yield "text_to_word_sequence", LEGACY, *(lambda f=f: list(map(f, texts)) for f in splitters)
    stored = fitted(type(OLD), texts).to_json()
    readers = (
        (kv.tokenizer_from_json, legacy_text.tokenizer_from_json)
        if hasattr(legacy_text, "tokenizer_from_json")
        else ()
    )
    if readers:
        yield "tokenizer_from_json", LEGACY, *(lambda f=f: f(stored) for f in readers)


def eager_layers(texts: list[str], folder: Path) -> Iterator[Row]:
    lookup, pad, column = kv.VocabLookup(VOCAB), kv.MaskedPad(LENGTH), tf.constant(texts)
    yield (
        "VocabLookup and MaskedPad, eagerly",
        "TextVectorization",
        lambda: pad(lookup(column)),
        lambda: LAYER(column),
    )
    rows = VOCAB.encode(texts)
    yield (
        "MaskedPad on lists",
        "pad_sequences",
        lambda: pad(rows),
        lambda: pad_sequences(rows, LENGTH),
    )
    yield (
        "pack and unpack",
        "tf.ragged.constant",
        lambda: kv.unpack(kv.pack(rows)),
        lambda: tf.ragged.constant(rows),
    )
    invert, padded = kv.VocabLookup(VOCAB, invert=True), pad(rows)
    inverse = layers.StringLookup(vocabulary=VOCAB.tokens[1:], invert=True)
    join = lambda ids: tf.strings.reduce_join(inverse(ids), -1, separator=" ")  # noqa: E731
    yield "VocabLookup(invert=True)", "StringLookup", lambda: invert(padded), lambda: join(padded)
    yield (
        "VocabLookup(invert=True) on lists",
        "StringLookup",
        lambda: invert(rows),
        lambda: join(tf.ragged.constant(rows)),
    )
    bag = kv.BagOfTokens(VOCAB, "count")
    counter = layers.TextVectorization(output_mode="count", vocabulary=VOCAB.tokens[2:])
    yield (
        "BagOfTokens, eagerly",
        "TextVectorization",
        lambda: bag(lookup(column[:5000])),
        lambda: counter(column[:5000]),
    )
    data = tf.data.Dataset.from_tensor_slices(column)
    mapped = [data.batch(32).map(f) for f in (lambda x: pad(lookup(x)), LAYER)]
    yield "In tf.data", "TextVectorization", *(lambda d=d: list(d) for d in mapped)
    labels = np.zeros(len(texts))
    yield (
        "batch_by_length",
        "bucket_by_sequence_length",
        lambda: list(kv.batch_by_length(texts, labels)),
        lambda: list(
            tf.data.Dataset.from_tensor_slices((texts, labels))
            .shuffle(len(texts))
            .bucket_by_sequence_length(lambda x, _: tf.strings.length(x), [50, 100, 200], [32] * 4)
        ),
    )


def pair(body: Callable[[], list[keras.Layer]], **labels: Any) -> tuple[kv.TextModel, keras.Model]:
    front = [kv.VocabLookup(VOCAB), kv.MaskedPad(LENGTH), kv.VocabEmbedding(VOCAB, 32)]
    stock = [keras.Input((), dtype="string"), LAYER, layers.Embedding(SIZE, 32, mask_zero=True)]
    both = kv.TextModel(front + body(), **labels), keras.Sequential(stock + body())
    for model in both:
        model.compile("adam", "sparse_categorical_crossentropy")
    return both


def classifier() -> list[keras.Layer]:
    return [layers.GlobalAveragePooling1D(), layers.Dense(3, "softmax")]


def models(texts: list[str], folder: Path) -> Iterator[Row]:
    ours, peer = pair(classifier, labels=NAMES)
    numbers = np.arange(len(texts)) % 3
    names, column = [NAMES[n] for n in numbers], lambda: tf.constant(texts)
    yield (
        "fit",
        STOCK,
        lambda: ours.fit(texts, names, verbose=0),
        lambda: peer.fit(column(), numbers, verbose=0),
    )
    yield (
        "evaluate",
        STOCK,
        lambda: ours.evaluate(texts, names, verbose=0),
        lambda: peer.evaluate(column(), numbers, verbose=0),
    )
    stock = lambda model=peer: model.predict(column(), verbose=0)  # noqa: E731
    yield "predict", STOCK, lambda: ours.predict(texts, verbose=0), stock
    yield "predict_labels", STOCK, lambda: ours.predict_labels(texts), stock
    yield "A direct call", STOCK, lambda: ours(texts), lambda: peer(column())
    yield (
        "train_on_batch",
        STOCK,
        lambda: ours.train_on_batch(texts, names),
        lambda: peer.train_on_batch(column(), numbers),
    )
    yield (
        "predict_on_batch",
        STOCK,
        lambda: ours.predict_on_batch(texts),
        lambda: peer.predict_on_batch(column()),
    )
    tagger, stock_tagger = pair(lambda: [layers.Dense(3, "softmax")], labels=["O", "B-X", "I-X"])
    yield (
        "A tagger's predict_labels",
        STOCK,
        lambda: tagger.predict_labels(texts),
        lambda: stock(stock_tagger),
    )
    yield "predict_spans", STOCK, lambda: tagger.predict_spans(texts), lambda: stock(stock_tagger)


def files(texts: list[str], folder: Path) -> Iterator[Row]:
    """The size is that of the vocabulary."""
    vocab, layer = kv.build_vocab(texts), layers.TextVectorization(output_sequence_length=LENGTH)
    layer.adapt(texts)
    ours = kv.TextModel(
        [kv.VocabLookup(vocab), kv.MaskedPad(LENGTH), kv.VocabEmbedding(vocab, 32), *classifier()]
    )
    embedding = layers.Embedding(layer.vocabulary_size(), 32, mask_zero=True)
    peer = keras.Sequential([keras.Input((), dtype="string"), layer, embedding, *classifier()])
    saves = [lambda m=m, n=n: m.save(folder / n) for m, n in [(ours, "a.keras"), (peer, "b.keras")]]
    for save in saves:
        save()
    yield "model.save", STOCK, *saves

    def first(name: str) -> object:
        return keras.models.load_model(folder / name).predict(tf.constant(texts[:1]), verbose=0)

    yield "load_model and predict", STOCK, lambda: first("a.keras"), lambda: first("b.keras")
    stock_export = lambda: peer.export(folder / "stock", verbose=False)  # noqa: E731
    yield "export", STOCK, lambda: kv.export(ours, folder / "served"), stock_export
    yield (
        "migrate",
        "Loading it",
        lambda: kv.migrate(folder / "b.keras", verbose=False),
        lambda: first("b.keras"),
    )


def commands(texts: list[str], folder: Path) -> Iterator[Row]:
    """Whole processes, beside one that imports Keras and does nothing."""
    VOCAB.save(folder / "vocab.json")
    kv.export(pair(classifier, labels=NAMES)[0], folder / "labelled")
    (folder / "old.pickle").write_bytes(pickle.dumps(fitted(type(OLD), texts)))
    ids = "\n".join(" ".join(map(str, row)) for row in VOCAB.encode(texts))

    def python(arguments: list[str], lines: str = "") -> Work:
        command = [sys.executable, *arguments]
        return lambda: subprocess.run(
            command, input=lines.encode(), cwd=folder, capture_output=True, check=True
        )

    for line, given in {
        "build texts.csv --column text -o built.json": "",
        "report texts.csv --column text -o report.html": "",
        "encode vocab.json": "\n".join(texts),
        "decode vocab.json": ids,
        "inspect vocab.json": "",
        "migrate old.pickle -o migrated.json": "",
        "predict labelled --input texts.csv --column text -o scored.csv": "",
    }.items():
        ours = python(["-m", "kerasvocab_cli", *line.split()], given)
        yield f"kerasvocab {line.split()[0]}", "import keras", ours, python(["-c", "import keras"])


GROUPS = [vocabularies, subwords, tokenizer, eager_layers, models, files, commands]


def measured(group: Callable[..., Iterator[Row]], count: int) -> Iterator[tuple[str, str, str]]:
    texts = corpus("uk", count, seed=1)
    with tempfile.TemporaryDirectory() as scratch:
        with open(Path(scratch, "texts.csv"), "w", newline="") as file:
            csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
        for name, peer, *works in group(texts, Path(scratch)):
            if not sys.argv[1:] or any(word in f"{group.__name__} {name}" for word in sys.argv[1:]):
                own, theirs = seconds_of(works, budget=0.5)
                yield name, peer, f"{own * 1000:9.2f} ms {theirs / own:6.2f}"


if __name__ == "__main__":
    print(f"{'Our time, and the ratio':40}{'One text':>19}{'20,000 texts':>19}  Peer")
    for each in GROUPS:
        for (title, against, small), (*_, large) in zip(
            measured(each, 1), measured(each, 20_000), strict=True
        ):
            print(f"{title:40}{small}{large}  {against}", flush=True)
