"""Run by test_examples.py in the environment that has keras-hub."""

import re
from pathlib import Path

import fine_tune
import keras
import numpy as np
import tensorflow as tf
import tokenizers

import kerasvocab as kv

TEXTS = ["A wonderful film!", "Dull, and far too long. " * 9, "", "Très ennuyeux 你好"]

model = fine_tune.classifier(["bad", "good"], max_len=24)
before = model.get_layer("backbone").get_weights()[-3]
model.fit(TEXTS * 2, ["good", "bad", "good", "bad"] * 2, batch_size=4, verbose=0)
backbone = model.get_layer("backbone")
assert not np.array_equal(before, backbone.get_weights()[-3])
model.save("model.keras")
kv.export(keras.saving.load_model("model.keras"), "served")
serve = tf.saved_model.load("served").signatures["serving_default"]
found = serve(text=tf.constant(TEXTS))["output_0"].numpy()

reference = tokenizers.Tokenizer.from_pretrained(fine_tune.NAME)
reference.no_padding()
reference.enable_truncation(24)
for text, scores in zip(TEXTS, found, strict=True):
    ids = np.int32([reference.encode(text).ids])
    given = {"token_ids": ids, "padding_mask": np.ones_like(ids), "segment_ids": ids * 0}
    mean = tf.reduce_mean(backbone(given)["sequence_output"], 1)
    np.testing.assert_allclose(scores, model.get_layer("scores")(mean)[0], atol=1e-4)

page = (Path(__file__).parents[1] / "docs/pretrained.md").read_text("utf-8")
(code,) = re.findall(r"(?ms)^```py\n(.*?)^```", page)
exec(code, {})
