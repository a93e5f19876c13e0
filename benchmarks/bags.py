"""TF-IDF over 20,000 words and bigrams of IMDB, against TextVectorization."""

import keras
import numpy as np
import tensorflow as tf
from imdb_data import load_imdb
from timing import in_graph, race

import kerasvocab as kv

if __name__ == "__main__":
    keras.config.disable_interactive_logging()
    keras.utils.set_random_seed(0)
    order = np.random.permutation(25_000)
    texts = np.array(load_imdb()[0], object)[order]
    seen, made = list(texts[5000:]), {}

    def build() -> None:
        made["vocab"] = kv.build_vocab(seen, size=20_000, rules=kv.TextRules(ngrams=2))

    def adapt() -> None:
        made["layer"] = keras.layers.TextVectorization(20_000, ngrams=2, output_mode="tf_idf")
        made["layer"].adapt(tf.data.Dataset.from_tensor_slices(seen).batch(1024))

    race("Building from 20,000 reviews", {"build_vocab": build, "adapt": adapt}, 2)
    lookup, bag = kv.VocabLookup(made["vocab"]), kv.BagOfTokens(made["vocab"], "tf_idf")
    fronts = {"kerasvocab": lambda batch: bag(lookup(batch)), "TextVectorization": made["layer"]}
    race(
        "5,000 reviews to dense rows, batches of 256",
        {name: in_graph(front, list(texts[:5000]), 256) for name, front in fronts.items()},
    )
