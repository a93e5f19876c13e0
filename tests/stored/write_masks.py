"""How v2/masks was written, with commit fd2799b on the path. It is a record: never run it again.

Each stock model leans on one of the mask mends. Each migrated one treats masks as its Keras did.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from keras import layers
from keras.src.legacy.preprocessing.text import Tokenizer
from support import CORPUS, LIGHT_RULES, TEXTS

import kerasvocab as kv

pool = layers.GlobalAveragePooling1D


def backward(x):
    return layers.GRU(2)(layers.GRU(2, return_sequences=True, go_backwards=True)(x))


BODIES = {
    "stacked": lambda x: layers.GRU(2)(layers.LSTM(2, return_sequences=True)(x)),
    "bidirectional": lambda x: pool()(
        layers.Bidirectional(layers.GRU(2, return_sequences=True))(x)
    ),
    "time_distributed": lambda x: pool()(layers.TimeDistributed(layers.Dense(2))(x)),
    "initial_state": lambda x: layers.GRU(2)(x, initial_state=layers.GRU(2)(x)),
    "backward": backward,
    "attention": lambda x: pool()(layers.Add()([x, layers.MultiHeadAttention(1, 2)(x, x)])),
    "mask_by_hand": lambda x: layers.GRU(2)(x * 2, mask=x._keras_mask),
}


def stock_models():
    vocab, text = kv.build_vocab(CORPUS, rules=LIGHT_RULES), keras.Input((), dtype="string")

    def vectors(*pad):
        ids = kv.VocabLookup(vocab)(text)
        return kv.VocabEmbedding(vocab, 3)(pad[0](ids) if pad else ids)

    outputs = {name: body(vectors(kv.MaskedPad(12))) for name, body in BODIES.items()}
    outputs["empty_average"] = pool()(vectors(kv.MaskedPad(fill_empty=False)))
    outputs["ragged_maximum"] = layers.GlobalMaxPooling1D()(vectors())
    bag = kv.BagOfTokens(vocab, "count")(kv.VocabLookup(vocab)(text))
    outputs["sparse_bag"] = layers.Dense(2)(bag)
    return {name: randomized(keras.Model(text, output)) for name, output in outputs.items()}


def old_model(library, last=None):
    ids, old = library.Input((9,), dtype="int32"), library.layers
    x = old.Embedding(40, 3, mask_zero=True)(ids)
    y = old.GRU(2, return_sequences=True)(x, initial_state=old.GRU(2)(x))
    y = old.LSTM(2)(old.GRU(2, return_sequences=True, go_backwards=True)(y))
    return randomized(library.Model(ids, old.Dense(3, "softmax")(last(y) if last else y)))


def migrated_models():
    tokenizer = Tokenizer()
    tokenizer.fit_on_texts(CORPUS)
    olds = {
        "keras_2": old_model(tf_keras),
        "keras_2_frozen": old_model(tf_keras, tf_keras.layers.Lambda(lambda x: 2 * x)),
        "keras_3_16": old_model(keras),
    }
    options = {"padding": "post", "truncating": "pre", "labels": ["a", "b", "c"]}
    return {name: kv.migrate(tokenizer, old, **options) for name, old in olds.items()}


def randomized(model):
    model.set_weights([np.random.normal(0, 0.8, old.shape) for old in model.get_weights()])
    return model


def main(folder):
    keras.utils.set_random_seed(0)
    folder.mkdir()
    expected = {}
    for name, model in (stock_models() | migrated_models()).items():
        model.save(folder / f"{name}.keras")
        expected[name] = {"scores": model(tf.constant(TEXTS)).numpy().tolist()}
        if isinstance(model, kv.TextModel):
            expected[name]["labels"] = model.predict_labels(TEXTS)
    (folder / "expected.json").write_text(json.dumps({"texts": TEXTS, "models": expected}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
