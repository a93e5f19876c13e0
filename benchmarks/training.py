"""Training and prediction without work on padding, on IMDB."""

import keras
import numpy as np
import tensorflow as tf
from imdb_data import load_imdb
from timing import over, race
from words import adapted

import kerasvocab as kv
from kerasvocab.training.datasets import untuned

BATCH = 64


def head() -> list[keras.Layer]:
    return [keras.layers.GRU(32), keras.layers.Dense(1, activation="sigmoid")]


def whole_models(texts: np.ndarray, labels: np.ndarray) -> None:
    vocab = kv.build_vocab(texts[5000:], size=5002)
    ours = kv.TextModel(
        [
            kv.VocabLookup(vocab),
            kv.MaskedPad(500, pad_to="longest"),
            kv.VocabEmbedding(vocab, 64),
            *head(),
        ]
    )
    front = [
        keras.Input((), dtype="string"),
        adapted(list(texts[5000:])),
        keras.layers.Embedding(5002, 64, mask_zero=True),
    ]
    peer = keras.Sequential(front + head())
    unpadded = keras.Sequential(
        [
            keras.Input((), dtype="string"),
            adapted(list(texts[5000:]), None),
            keras.layers.Lambda(lambda ids: ids[:, :500]),
            keras.layers.Embedding(5002, 64, mask_zero=True),
            *head(),
        ]
    )
    by_length = kv.batch_by_length(texts[5000:], labels[5000:], batch_size=BATCH)
    examples = tf.data.Dataset.from_tensor_slices((texts[5000:], labels[5000:]))
    runs = {
        "TextModel": (ours, by_length),
        "TextVectorization, in our batches by length": (unpadded, by_length),
        # Untuned like ours, so that no stall at the end of an epoch counts against the peer.
        "TextVectorization, padded to 500": (
            peer,
            untuned(examples.shuffle(20_000).batch(BATCH).prefetch(4)),
        ),
    }
    for model, _ in runs.values():
        model.compile("adam", "binary_crossentropy")
    held_out = tf.constant(texts[:5000])
    predictions = {
        name: lambda m=model: m.predict(held_out, BATCH, verbose=0)
        for name, (model, _) in runs.items()
    }
    after_each_epoch = {name: [] for name in runs}

    def epoch(name: str) -> None:
        model, batches = runs[name]
        model.fit(batches, shuffle=False, verbose=0)
        after_each_epoch[name].append(model.get_weights())

    race(
        "A GRU epoch on 20,000 raw reviews, after the first",
        {name: lambda n=name: epoch(n) for name in runs},
        2,
    )
    for name, (model, _) in runs.items():
        accuracies = []
        for weights in after_each_epoch[name]:
            model.set_weights(weights)
            accuracies.append(f"{np.mean((predictions[name]()[:, 0] > 0.5) == labels[:5000]):.1%}")
        print(f"  {name}, held-out accuracy after each epoch:", *accuracies)
    race("predict on 5,000 raw reviews", predictions, 5)


def packed_rnn(texts: np.ndarray) -> None:
    vocab = kv.build_vocab(texts, size=5002)
    embed = kv.TextModel([kv.VocabLookup(vocab), kv.MaskedPad(500), kv.VocabEmbedding(vocab, 64)])
    batches = [embed(texts[start : start + BATCH]) for start in range(0, 8 * BATCH, BATCH)]
    batches = [(batch, batch._keras_mask) for batch in batches]
    masked = keras.layers.GRU(256)
    masked.build((None, 500, 64))
    layers = {"PackedRNN": kv.PackedRNN(masked.cell), "masked GRU": masked}

    def forward(layer, batch):
        return layer(batch[0], mask=batch[1])

    def backward(layer, batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(forward(layer, batch))
        return tape.gradient(loss, masked.trainable_weights)

    for title, step in [("forward", forward), ("forward and backward", backward)]:
        traced = {
            name: tf.function(lambda batch, a=layer, f=step: f(a, batch))
            for name, layer in layers.items()
        }
        race(
            f"256 units, 8 unsorted batches of 64, {title}",
            {n: over(f, batches) for n, f in traced.items()},
            3,
        )


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    keras.utils.set_random_seed(0)
    reviews, scores = load_imdb()
    order = np.random.permutation(len(reviews))
    shuffled = np.array(reviews, object)[order]
    whole_models(shuffled, np.array(scores)[order])
    packed_rnn(shuffled)
