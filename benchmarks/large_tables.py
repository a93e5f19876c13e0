"""An epoch of models that are mostly one large table, against the same on TextVectorization."""

import keras
import numpy as np
import tensorflow as tf
from imdb_data import load_imdb
from timing import race

import kerasvocab as kv
from kerasvocab.training.datasets import untuned

WORDS, CLASSES, TEXTS = 20_000, 77, 10_000


def compare(title: str, texts: list[str], fronts: dict[str, list[keras.Layer]]) -> None:
    """The labels are random, which the time does not depend on."""
    labels = np.random.randint(CLASSES, size=TEXTS)
    examples = tf.data.Dataset.from_tensor_slices((texts[:TEXTS], labels))
    batches = untuned(examples.shuffle(TEXTS).batch(32).prefetch(4))
    epochs = {}
    for (name, front), make in zip(fronts.items(), [kv.TextModel, keras.Sequential], strict=True):
        end = keras.layers.Dense(CLASSES, "softmax")
        model = make([keras.Input((), dtype="string"), *front, end])
        model.compile("adam", "sparse_categorical_crossentropy")
        epochs[name] = lambda model=model: model.fit(batches, shuffle=False, verbose=0)
    race(f"{title}: an epoch of {TEXTS:,} texts, after the first", epochs, 3)


def adapted(texts: list[str], **options: object) -> keras.Layer:
    layer = keras.layers.TextVectorization(WORDS, **options)
    layer.adapt(tf.data.Dataset.from_tensor_slices(texts).batch(1024))
    return layer


if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    keras.utils.set_random_seed(0)
    reviews = list(np.random.permutation(np.array(load_imdb()[0], object)))[:10_000]
    vocab, pooling = kv.build_vocab(reviews, size=WORDS), keras.layers.GlobalAveragePooling1D
    ours = [kv.VocabLookup(vocab), kv.MaskedPad(500, pad_to="longest")]
    theirs = [adapted(reviews), keras.layers.Lambda(lambda ids: ids[:, :500])]
    ours += [kv.VocabEmbedding(vocab, 128), pooling()]
    theirs += [keras.layers.Embedding(WORDS, 128, mask_zero=True), pooling()]
    compare("Embedding(128) and pooling", reviews, {"TextModel": ours, "TextVectorization": theirs})

    openings = [" ".join(review.split()[:14]) for review in reviews]
    for title, texts in [("TF-IDF of 14 words", openings), ("TF-IDF of reviews", reviews)]:
        vocab = kv.build_vocab(texts, size=WORDS, rules=kv.TextRules(ngrams=2))
        ours = [kv.VocabLookup(vocab), kv.BagOfTokens(vocab, "tf_idf")]
        theirs = [adapted(texts, ngrams=2, output_mode="tf_idf")]
        compare(title, texts, {"TextModel": ours, "TextVectorization": theirs})
