"""Word vocabularies on IMDB, with the default rules, against Keras's own tools."""

import gzip
import json
import pickle
import tempfile
import time
from pathlib import Path

import keras
import tensorflow as tf
from imdb_data import load_imdb
from keras.src.legacy.preprocessing.text import Tokenizer as Legacy
from timing import in_graph, race

import kerasvocab as kv

UDHR = Path(__file__).parent / "../../shared/data/udhr.jsonl.gz"


def adapted(texts: list[str], length: int | None = 500) -> keras.Layer:
    layer = keras.layers.TextVectorization(5002, output_sequence_length=length)
    layer.adapt(tf.data.Dataset.from_tensor_slices(texts).batch(1024))
    return layer


def fitted(kind: type, texts: list[str]):
    tokenizer = kind(num_words=5002, oov_token="<OOV>")
    tokenizer.fit_on_texts(texts)
    return tokenizer


def padded(tokenizer, texts: list[str]):
    return keras.utils.pad_sequences(tokenizer.texts_to_sequences(texts), 500)


def encoding(title: str, texts: list[str], singles: bool) -> None:
    lookup, pad = kv.VocabLookup(kv.build_vocab(texts, size=5002)), kv.MaskedPad(500)
    layers = {"kerasvocab": lambda batch: pad(lookup(batch)), "TextVectorization": adapted(texts)}
    race(
        f"{title}, batches of 256, padded to 500",
        {name: in_graph(f, texts, 256) for name, f in layers.items()},
        15,
    )
    legacy = fitted(Legacy, texts)
    ours = in_graph(layers["kerasvocab"], texts, 256, from_strings=True)
    race(
        "The same, from Python's strings",
        {"kerasvocab": ours, "legacy Tokenizer and pad_sequences": lambda: padded(legacy, texts)},
        3,
    )
    if singles:
        race(
            "1,000 reviews, one a call",
            {name: in_graph(f, texts[::25], 1) for name, f in layers.items()},
            15,
        )


def importing(folder: Path) -> None:
    path, words = folder / "tokenizer.pickle", [f"w{number}" for number in range(335_000)]
    path.write_bytes(pickle.dumps(fitted(Legacy, words), 0))
    contenders = {
        "import_vocab": lambda: kv.import_vocab(path),
        "pickle.load": lambda: pickle.loads(path.read_bytes()),
    }
    race("Importing a protocol 0 pickle of 335,000 words", contenders, 5)


def scaling(folder: Path) -> None:
    print("\nSeconds to build, save, load and export a vocabulary")
    for size in (250_000, 1_000_000):
        words, marks = [f"w{number}" for number in range(size)], [time.perf_counter()]
        vocab = kv.build_vocab(words)
        marks.append(time.perf_counter())
        vocab.save(folder / "vocab.json")
        marks.append(time.perf_counter())
        vocab = kv.Vocab.load(folder / "vocab.json")
        marks.append(time.perf_counter())
        kv.export(kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad(8)]), folder / "served")
        marks.append(time.perf_counter())
        print(
            f"  {size:9,} tokens",
            *(f"{b - a:6.1f}" for a, b in zip(marks, marks[1:], strict=False)),
        )


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    reviews, _ = load_imdb()
    encoding("IMDB", reviews, singles=True)
    race(
        "Building 5,002 words",
        {
            "build_vocab": lambda: kv.build_vocab(reviews, size=5002),
            "TextVectorization.adapt": lambda: adapted(reviews),
            "legacy fit_on_texts": lambda: fitted(Legacy, reviews),
        },
        7,
    )
    if UDHR.exists():
        with gzip.open(UDHR, "rt", encoding="utf-8") as lines:
            encoding("202 languages", [json.loads(line)["text"] for line in lines], singles=False)
    else:
        print(f"\nNo figures for other languages: {UDHR} is absent.")
    with tempfile.TemporaryDirectory() as scratch:
        importing(Path(scratch))
        scaling(Path(scratch))
