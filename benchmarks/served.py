"""An export, against the same model on TextVectorization as Keras exports it."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf
from imdb_data import load_imdb
from timing import in_batches, over, race
from words import adapted

import kerasvocab as kv

BODIES = {
    "LSTM(64)": lambda: keras.layers.LSTM(64),
    "Bidirectional(LSTM(64))": lambda: keras.layers.Bidirectional(keras.layers.LSTM(64)),
    "GRU(32)": lambda: keras.layers.GRU(32),
}
# Through a session, as a server loads it.
START = """
import sys, time, tensorflow as tf
session = tf.compat.v1.Session(graph=tf.Graph())
marks = [time.perf_counter()]
signature = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1]).signature_def
default = signature["serving_default"]
(feed,), outputs = default.inputs.values(), default.outputs
marks.append(time.perf_counter())
for text in ["A wonderful film!", "Très bien 你好 👍🏽"]:
    session.run(outputs["output_0"].name, {feed.name: [text]})
    marks.append(time.perf_counter())
print(*(b - a for a, b in zip(marks, marks[1:])))
"""


def exported(name: str, vocab: kv.Vocab, layer: keras.Layer, folder: Path) -> dict[str, Path]:
    """Both pad to the longest text of a request, and neither cuts one."""
    paths = {"kerasvocab": folder / f"ours {name}", "TextVectorization": folder / f"peer {name}"}
    ours = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 64)]
    kv.export(kv.TextModel([*ours, BODIES[name](), keras.layers.Dense(1)]), paths["kerasvocab"])
    stock = [
        keras.Input((), dtype="string"),
        layer,
        keras.layers.Embedding(5002, 64, mask_zero=True),
    ]
    peer = keras.Sequential([*stock, BODIES[name](), keras.layers.Dense(1)])
    peer.export(paths["TextVectorization"], verbose=False)
    return paths


def requests(title: str, paths: dict[str, Path], reviews: list[str]) -> None:
    loaded = {name: tf.saved_model.load(path) for name, path in paths.items()}
    for size, count in [(1, 60), (64, 256)]:
        batches = list(map(tf.constant, in_batches(reviews[:count], size)))
        race(
            f"{title}, {count} reviews, {size} a request",
            {name: over(m.signatures["serving_default"], batches) for name, m in loaded.items()},
            5,
        )


def starting(paths: dict[str, Path]) -> None:
    print("\nSeconds to load, for a first English request, and for one with Chinese and emoji")
    totals = []
    for name, path in paths.items():
        command = [sys.executable, "-c", START, path]
        runs = [
            subprocess.check_output(command, stderr=subprocess.DEVNULL).split() for _ in range(3)
        ]
        seconds = [statistics.median(map(float, step)) for step in zip(*runs, strict=True)]
        totals.append(sum(seconds))
        print(f"  {name:20}", *(f"{value:6.2f}" for value in seconds))
    print(f"  ours is {totals[1] / totals[0]:.2f}x as fast")


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    reviews, _ = load_imdb()
    vocab, layer = kv.build_vocab(reviews, size=5002), adapted(reviews, None)
    with tempfile.TemporaryDirectory() as scratch:
        for body in BODIES:
            both = exported(body, vocab, layer, Path(scratch))
            requests(body, both, reviews[::97])
        starting(both)
