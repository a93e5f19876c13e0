"""A whole job, in a process of its own, leaves Keras and other people's models as they were."""

from support import run_python

JOB = """
import inspect, sys, warnings
import keras, numpy as np, tensorflow as tf
from keras import layers
warnings.simplefilter("ignore")

def members():
    found = {}
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if name.split(".")[0] == "keras" else ():
            if callable(value):
                found[name, key] = value
            if inspect.isclass(value) and value.__module__.startswith("keras."):
                found[name, key, "members"] = {
                    k: v for k, v in vars(value).items() if callable(v) or hasattr(v, "__get__")
                }
    return found

class Counting:
    calls = 0
    def __call__(self, *args, **kwargs):
        Counting.calls += 1
        return super().__call__(*args, **kwargs)

def other_model():
    keras.utils.set_random_seed(0)
    pool, ids = layers.GlobalAveragePooling1D, keras.Input((None,), dtype="int32")
    x = layers.Embedding(5, 4, mask_zero=True, embeddings_initializer="he_normal")(ids)
    return keras.Model(ids, [
        layers.GRU(4)(layers.GRU(4, return_sequences=True)(x)),
        pool()(layers.TimeDistributed(layers.Dense(3))(x)),
        layers.GRU(4)(x, initial_state=layers.GRU(4)(x)),
        layers.GRU(4)(layers.GRU(4, return_sequences=True, go_backwards=True)(x)),
        pool()(x),
        pool()(layers.Add()([x, layers.MultiHeadAttention(2, 4)(x, x)])),
    ])

batch = np.array([[1, 2, 0, 0], [0, 0, 0, 0], [3, 4, 1, 0]])
expected, before = other_model()(batch), members()

import kerasvocab as kv
rules = kv.TextRules(split="separator", separator="||", filters=" ", normalize=None)
vocab, texts = kv.build_vocab(["a b"], rules=rules), tf.constant(["a", "a b"])
front = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 2)]
model = kv.TextModel([*front, layers.GRU(2), layers.Dense(2, "softmax")], labels=["x", "y"])
model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(texts, ["x", "y"], verbose=0)
model.save("model.keras")
model.load_weights("model.keras")
keras.models.clone_model(model).summary()
keras.Sequential(model.layers)(texts)
kv.export(keras.models.load_model("model.keras"), "served")

after = members()
assert not (changed := [key for key, value in before.items() if after[key] != value]), changed
# Even ids from our pad do not change how another model treats its own masks.
for found, wanted in zip(other_model()(kv.MaskedPad(4)([[1, 2], [], [3, 4, 1]])), expected):
    np.testing.assert_array_equal(found, wanted)
class Mixed(keras.Model, Counting, keras.Layer):
    def call(self, x):
        return x
Mixed()(batch)
print(len(before), Counting.calls)
"""


def test_no_class_or_module_changes(tmp_path):
    compared, mixin_calls = run_python("-c", JOB, cwd=tmp_path).split()[-2:]
    assert int(compared) > 1000
    assert mixin_calls == "1"
