"""An export, as programs other than Python's TensorFlow take it."""

import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest
import tensorflow as tf
from keras import layers
from support import CORPUS, ROOT, TEXTS, assert_close, front
from tensorflow.core.protobuf import saved_model_pb2

import kerasvocab as kv
from kerasvocab.graph.shortcuts.routes import Routes
from kerasvocab.serving import warm_up

SERVERS = ROOT / ".venv-servers"
SENTENCES = [*TEXTS, "CAFE\u0301 ΟΔΟΣ 你好 👍"]
needs_servers = pytest.mark.skipif(not SERVERS.exists(), reason="run `make servers` once")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    body = [layers.Bidirectional(layers.LSTM(3)), layers.Dense(1, "sigmoid")]
    model = kv.TextModel([*front(kv.build_vocab(CORPUS), max_len=9), *body], labels=["no", "yes"])
    kv.export(model, path := tmp_path_factory.mktemp("served") / "1")
    return model, path


def test_the_warm_up_file_has_a_request_for_each_route(exported, monkeypatch):
    log = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    model, path = exported
    records = tf.data.TFRecordDataset(str(path / warm_up.FILE)).as_numpy_iterator()
    requests = [log.PredictionLog.FromString(record).predict_log.request for record in records]
    assert {request.model_spec.signature_name for request in requests} == {"serving_default"}
    batches = [tf.constant(tf.make_ndarray(request.inputs["text"])) for request in requests]

    taken, routes = [], model.vocab.encoder._routes
    assert isinstance(routes, Routes)
    for name in ("_in_full", "_medium", "_large"):
        route = getattr(routes, name)
        monkeypatch.setitem(vars(routes), name, lambda t, n=name, r=route: taken.append(n) or r(t))
    monkeypatch.setitem(vars(routes), "_eagerly", routes._by_size)
    monkeypatch.setattr(tf.config, "functions_run_eagerly", lambda: True)
    by_request = []
    for batch in batches:
        model(batch)
        by_request.append(set(taken))
        taken.clear()
    assert by_request == [set(), {"_in_full"}, {"_medium"}, {"_medium", "_large"}]


def test_outputs_are_batch_first_and_of_one_width(light_vocab, tmp_path):
    pad = kv.MaskedPad(5, pad_to="longest", time_major=True)
    kv.export(kv.TextModel([kv.VocabLookup(light_vocab), pad]), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    ids = loaded.signatures["serving_default"](text=tf.constant(["good", "a film"]))["output_0"]
    good, a, film = light_vocab.encode("good a film")
    assert ids.numpy().tolist() == [[good, 0, 0, 0, 0], [a, film, 0, 0, 0]]


@pytest.mark.slow
@needs_servers
def test_from_c_on_libtensorflow(exported, tmp_path):
    model, path = exported
    home = SERVERS / "libtensorflow"
    flags = [f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-ltensorflow"]
    source = ROOT / "tests/serving/score.c"
    subprocess.run(
        ["cc", source, "-o", tmp_path / "score", *flags, "-ltensorflow_framework"], check=True
    )
    saved = saved_model_pb2.SavedModel.FromString((path / "saved_model.pb").read_bytes())
    signature = saved.meta_graphs[0].signature_def["serving_default"]
    feed, fetch = signature.inputs["text"].name, signature.outputs["output_0"].name
    command = [tmp_path / "score", path, feed[:-2], *fetch.split(":"), *SENTENCES]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert_close(list(map(float, printed.split())), model(SENTENCES)[:, 0])


WRAP = """
import sys, mlflow, numpy as np, tensorflow as tf
from mlflow.types import Schema, TensorSpec
signature = mlflow.models.ModelSignature(Schema([TensorSpec(np.dtype(str), (-1,))]))
module = tf.Module()
module.loaded = tf.saved_model.load(sys.argv[1])
module.__call__ = module.loaded.__call__
mlflow.tensorflow.save_model(module, sys.argv[2], signature=signature, pip_requirements=[])
"""


@pytest.mark.slow
@needs_servers
def test_behind_mlflows_rest_server(exported, tmp_path):
    model, path = exported
    programs = SERVERS / "bin"
    environment = {
        **os.environ,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    options = {"cwd": tmp_path, "env": environment}
    subprocess.run([programs / "python", "-c", WRAP, path, "model"], check=True, **options)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = f"mlflow models serve -m model --env-manager local -h 127.0.0.1 -p {port}"
    server = subprocess.Popen(command.split(), start_new_session=True, **options)
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations",
        json.dumps({"instances": SENTENCES}).encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for _ in range(120):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)) or server.poll() is not None:
                    break
            time.sleep(1)
        with direct.open(request, timeout=60) as response:
            assert_close(json.load(response)["predictions"], model(SENTENCES))
    finally:
        os.killpg(server.pid, 9)
