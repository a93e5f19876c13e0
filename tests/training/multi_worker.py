"""One of two local training processes. Run as a script, with its number and both ports."""

import json
import os
import sys

import keras
import tensorflow as tf
from support import CORPUS, LABELS, LIGHT_RULES, TEXTS, classifier

import kerasvocab as kv


def train(vocab, scope):
    with scope:
        model = classifier(vocab, keras.layers.GlobalAveragePooling1D())
        model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy")
    model.set_weights([tf.random.stateless_normal(w.shape, (1, 2)) for w in model.get_weights()])
    model.fit(TEXTS * 2, LABELS * 2, batch_size=4, epochs=2, shuffle=False, verbose=0)
    return model.get_weights()[-2].ravel().tolist()


if __name__ == "__main__":
    number, *ports = sys.argv[1:]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": cluster, "task": {"type": "worker", "index": int(number)}}
    )
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    print(json.dumps(train(kv.build_vocab(CORPUS, rules=LIGHT_RULES), strategy.scope())))
