"""ONNX and LiteRT files, against the same model on TextVectorization as a SavedModel."""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from imdb_data import load_imdb
from timing import over, race, seconds_of

import kerasvocab as kv

WORDS, MAX_LEN = 20_000, 500
BODIES = {"GRU(32)": lambda: keras.layers.GRU(32), "LSTM(64)": lambda: keras.layers.LSTM(64)}
BYTES = "import numpy, sys; utf8 = numpy.frombuffer(b'A wonderful film', 'uint8');"
FIRST_ANSWER = {
    "onnx": BYTES
    + "import onnxruntime as o; o.InferenceSession(sys.argv[1]).run(None, {'utf8': utf8})",
    "tflite": BYTES + "from ai_edge_litert.interpreter import Interpreter;"
    "Interpreter(sys.argv[1]).get_signature_runner()(utf8=utf8)",
    "peer": "import sys, tensorflow as tf;"
    "model = tf.saved_model.load(sys.argv[1]); model.serve(tf.constant(['A wonderful film']))",
}


def compare(
    name: str, vocab: kv.Vocab, layer: keras.Layer, reviews: list[str], folder: Path
) -> None:
    """Both cut a review to 500 tokens, and neither pads it."""
    front = [
        kv.VocabLookup(vocab),
        kv.MaskedPad(MAX_LEN, pad_to="longest"),
        kv.VocabEmbedding(vocab, 64),
    ]
    model = kv.TextModel([*front, BODIES[name](), keras.layers.Dense(1, "sigmoid")])
    paths = {
        "onnx": folder / "model.onnx",
        "tflite": folder / "model.tflite",
        "peer": folder / name,
    }
    for format in ("onnx", "tflite"):
        kv.export(model, paths[format])
    stock = [
        keras.Input((), dtype="string"),
        layer,
        keras.layers.Lambda(lambda ids: ids[:, :MAX_LEN]),
    ]
    stock += [keras.layers.Embedding(WORDS, 64, mask_zero=True), BODIES[name]()]
    keras.Sequential([*stock, keras.layers.Dense(1, "sigmoid")]).export(
        paths["peer"], verbose=False
    )

    peer = tf.saved_model.load(paths["peer"])
    session = onnxruntime.InferenceSession(paths["onnx"])
    runner = Interpreter(str(paths["tflite"])).get_signature_runner()
    answer = {
        "onnx": lambda text: session.run(None, {"utf8": np.frombuffer(text.encode(), np.uint8)}),
        "tflite": lambda text: runner(utf8=np.frombuffer(text.encode(), np.uint8)),
        "peer": lambda text: peer.serve(tf.constant([text])),
    }
    huge = ["A wonderful film! " * 560_000]

    def process(format: str) -> None:
        command = [sys.executable, "-c", FIRST_ANSWER[format], paths[format]]
        subprocess.run(command, check=True, capture_output=True)

    for format in ("onnx", "tflite"):
        both = (format, "peer")
        race(f"{name}, {len(reviews)} reviews", {x: over(answer[x], reviews) for x in both}, 5)
        race(f"{name}, a new process", {x: lambda x=x: process(x) for x in both}, 3)
        spare = paths[format].stat().st_size - 4 * model.count_params()
        print(f"  {spare / 1e6:.2f} MB beyond the weights")
        (seconds,) = seconds_of([over(answer[format], huge)], 0.5)
        print(f"  {seconds * 1000:.0f} ms for a text of 10 MB")


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    texts, _ = load_imdb()
    vectorizer = keras.layers.TextVectorization(WORDS)
    vectorizer.adapt(texts)
    with tempfile.TemporaryDirectory() as scratch:
        for body in BODIES:
            compare(
                body, kv.build_vocab(texts, size=WORDS), vectorizer, texts[::125], Path(scratch)
            )
