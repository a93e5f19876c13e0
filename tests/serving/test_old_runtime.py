"""Exports run on an older TensorFlow than the one that made them, with nothing of ours."""

import json
import subprocess

import pytest
from keras import layers
from support import CORPUS, ROOT, TEXTS, assert_close, front

import kerasvocab as kv

PYTHON = ROOT / ".venv-runtime/bin/python"
SCRIPT = """
import json, sys
import tensorflow as tf
assert tf.__version__.startswith("2.15.")
results = []
for path in sys.argv[1:]:
    loaded = tf.saved_model.load(path)
    serve = loaded.signatures["serving_default"]
    outputs = [serve(text=tf.constant(batch)) for batch in json.load(open("batches.json"))]
    results.append([[part.numpy().tolist() for _, part in sorted(o.items())] for o in outputs])
print(json.dumps(results))
"""
# Small and large, plain and unusual, so that every route runs.
BATCHES = [TEXTS[:1], ["Café ΟΔΟΣ 你好 👍🏽 e\u0301", *TEXTS], [" ".join(CORPUS)] * 400]


@pytest.mark.skipif(not PYTHON.exists(), reason="needs TensorFlow 2.15: run `make runtime` once")
def test_every_kind_runs_on_tensorflow_2_15(tmp_path):
    bodies = {
        "word": layers.Bidirectional(layers.LSTM(2)),
        "char": layers.GRU(2),
        "bpe": layers.GlobalAveragePooling1D(),
        "wordpiece": kv.MaskedMaxPooling(),
    }
    models = {}
    for kind, body in bodies.items():
        lookup, pad, embedding = front(
            kv.build_vocab(CORPUS, kind=kind), max_len=30, pad_to="longest"
        )
        text = layers.Input((), dtype="string")
        ids = pad(lookup(text))
        models[kind] = kv.TextModel(text, [ids, body(embedding(ids))])
        kv.export(models[kind], tmp_path / kind)
    (tmp_path / "batches.json").write_text(json.dumps(BATCHES))
    done = subprocess.run([PYTHON, "-I", "-c", SCRIPT, *models], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    for model, results in zip(models.values(), json.loads(done.stdout), strict=True):
        for batch, (ids, scores) in zip(BATCHES, results, strict=True):
            expected_ids, expected_scores = model(batch)
            assert ids == [row + [0] * (30 - len(row)) for row in expected_ids.numpy().tolist()]
            assert_close(scores, expected_scores)
