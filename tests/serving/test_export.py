import json
import os
import sys
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from keras import layers
from support import ROOT, TEXTS, assert_close, classifier, front, run_python, served, stock_model
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import kernels, op_def_registry

import kerasvocab as kv
from kerasvocab.keras_compat import cudnn

SENTENCES = [*TEXTS, "Café 你好 ΟΔΟΣ"]


def meta_graph(path):
    return saved_model_pb2.SavedModel.FromString(
        (path / "saved_model.pb").read_bytes()
    ).meta_graphs[0]


def all_nodes(graph):
    return [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]


def recurrent_model(vocab):
    both_ways = layers.Bidirectional(layers.LSTM(3, return_sequences=True))
    return classifier(vocab, both_ways, layers.GRU(3, return_sequences=True), layers.GRU(3))


@pytest.fixture(scope="module")
def exported(vocab, tmp_path_factory):
    """Made where Keras believes that it has a GPU, and then moved."""
    folder = tmp_path_factory.mktemp("export")
    with cudnn.assuming_gpu():
        model = recurrent_model(vocab)
        kv.export(model, folder / "first")
    (folder / "first").rename(folder / "moved")
    return folder / "moved", model(SENTENCES).numpy()[:, 0]


def test_it_runs_without_kerasvocab_or_a_gpu(exported, tmp_path):
    script = """
import json, sys
sys.modules["kerasvocab"] = None
import tensorflow as tf
loaded = tf.saved_model.load(sys.argv[1])
scores = loaded.signatures["serving_default"](text=tf.constant(sys.argv[2:]))["output_0"]
print(json.dumps(scores[:, 0].numpy().tolist()))
"""
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert_close(
        json.loads(
            run_python("-c", script, exported[0], *SENTENCES, cwd=tmp_path, env=environment)
        ),
        exported[1],
    )


@pytest.mark.skipif(sys.platform != "linux", reason="loads the Linux wheel's shared libraries")
def test_it_runs_through_the_c_loader(exported):
    signature = meta_graph(exported[0]).signature_def["serving_default"]
    assert list(signature.inputs) == ["text"]
    assert [dimension.size for dimension in signature.inputs["text"].tensor_shape.dim] == [-1]
    names = signature.inputs["text"].name, signature.outputs["output_0"].name
    assert_close(
        json.loads(run_python(ROOT / "tests/serving/c_loader.py", exported[0], *names, *SENTENCES)),
        exported[1],
    )


def test_it_needs_no_xla_python_or_other_device(exported):
    graph = meta_graph(exported[0]).graph_def
    nodes = all_nodes(graph)
    assert not [node.op for node in nodes if "PyFunc" in node.op or node.op.startswith("Xla")]
    assert not [
        item for item in [*nodes, *graph.library.function] if item.attr["_XlaMustCompile"].b
    ]
    assert {node.device for node in nodes} <= {"", "/device:CPU:0", "/device:CPU:*", "cpu:0"}


def has_gpu_kernel(node):
    def fits(constraint):
        value = node.attr[constraint.name]
        if constraint.allowed_values.list.s:
            return value.s in constraint.allowed_values.list.s
        return all(
            t in constraint.allowed_values.list.type for t in value.list.type or [value.type]
        )

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(fits, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


def nodes_after_the_ids(path):
    """What `serve` runs, less what is pinned to the host."""
    loaded = tf.saved_model.load(path)
    graph = loaded.serve.concrete_functions[0].graph.as_graph_def()
    library = {f.signature.name: f for f in graph.library.function}
    twins = [f for f in all_functions(path) if f.attr["api_preferred_device"].s == b"GPU"]
    library.update({f.signature.name: f for f in all_functions(path)})
    pending = [*graph.node, *(node for twin in twins for node in twin.node_def)]
    while pending:
        node = pending.pop()
        if not node.device and node.op != "Placeholder":
            yield node
            called = [value.func.name for value in node.attr.values() if value.HasField("func")]
            pending += [inner for name in called for inner in library[name].node_def]


def all_functions(path):
    return meta_graph(path).graph_def.library.function


def with_defaults(node):
    for attribute in op_def_registry.get(node.op).attr:
        if attribute.name not in node.attr and attribute.HasField("default_value"):
            node.attr[attribute.name].CopyFrom(attribute.default_value)
    return node


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build registers no GPU kernels")
@pytest.mark.parametrize("packed", [False, True])
def test_every_op_after_the_ids_has_a_gpu_kernel(exported, light_vocab, packed, tmp_path):
    path = exported[0]
    if packed:
        path = tmp_path / "packed"
        kv.export(
            classifier(
                light_vocab,
                kv.PackedRNN(layers.LSTMCell(3), return_sequences=True),
                layers.GlobalAveragePooling1D(),
            ),
            path,
        )
    # The message of Keras's own check on cuDNN's mask stays in host memory.
    nodes = [with_defaults(node) for node in nodes_after_the_ids(path) if "Assert" not in node.name]
    assert "MatMul" in {node.op for node in nodes}
    assert [node.name for node in nodes if not has_gpu_kernel(node)] == []
    string = tf.string.as_datatype_enum
    assert [n.name for n in nodes if any(value.type == string for value in n.attr.values())] == []


def test_each_recurrent_layer_has_a_twin_for_cudnn(exported):
    twins = [f for f in all_functions(exported[0]) if f.attr["api_preferred_device"].s == b"GPU"]
    assert len({twin.attr["api_implements"].s for twin in twins}) == 4


@pytest.mark.parametrize("make", [kv.TextModel, stock_model])
def test_stock_export_is_portable_too(light_vocab, tmp_path, make):
    model = make([*front(light_vocab), layers.GRU(2)])
    with cudnn.assuming_gpu():
        model.export(tmp_path / "stock", verbose=False)
    assert_close(served(tmp_path / "stock", TEXTS), model(tf.constant(TEXTS)))


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_a_prediction_that_depends_on_neighbours_is_refused(light_vocab, tmp_path):
    def convolution(**padding):
        return classifier(
            light_vocab,
            layers.Conv1D(4, 3, padding="same", name="conv"),
            layers.GlobalMaxPooling1D(),
            **padding,
        )

    kv.export(convolution(max_len=12), tmp_path / "served")
    before = (tmp_path / "served/saved_model.pb").read_bytes()
    with pytest.raises(kv.VocabError, match=r"'conv'.*sees the padding.*MaskedPad\(max_len="):
        kv.export(convolution(), tmp_path / "served")
    unpadded = classifier(light_vocab, layers.Conv1D(2, 5), layers.GlobalMaxPooling1D())
    with pytest.raises(kv.VocabError, match="sees the padding"):
        kv.export(unpadded, tmp_path / "served")
    assert (tmp_path / "served/saved_model.pb").read_bytes() == before
    assert os.listdir(tmp_path) == ["served"]


def test_an_export_that_differs_from_the_model_is_refused(light_vocab, tmp_path):
    differs = layers.Lambda(lambda x: x + float(tf.executing_eagerly()), output_shape=(8,))
    with pytest.raises(kv.VocabError, match="does not predict what the live model does"):
        kv.export(
            stock_model([*front(light_vocab), layers.GlobalAveragePooling1D(), differs]),
            tmp_path / "served",
        )


def test_another_folder_is_never_replaced(vocab, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(kv.VocabError, match="not a SavedModel"):
        kv.export(classifier(vocab), tmp_path)


def test_several_inputs_and_named_outputs(light_vocab, tmp_path):
    text, stars = keras.Input((1,), dtype="string", name="review"), keras.Input((2,), name="stars")
    tokens = keras.Sequential(front(light_vocab, padding="pre"))(text)
    joined = layers.Concatenate()([layers.GlobalAveragePooling1D()(tokens), stars])
    model = keras.Model([text, stars], {"score": layers.Dense(1)(joined), "tokens": tokens})
    kv.export(model, tmp_path / "served")
    loaded = tf.saved_model.load(tmp_path / "served")
    outputs = loaded.signatures["serving_default"](text=tf.constant(TEXTS), stars=tf.ones((6, 2)))
    assert_close(outputs["score"], model([tf.constant(TEXTS), tf.ones((6, 2))])["score"])


def pooled(vocab):
    return classifier(vocab, layers.GlobalAveragePooling1D())


def test_an_export_keeps_other_files_and_stays_loadable_throughout(
    light_vocab, tmp_path, monkeypatch
):
    path, old, new = tmp_path / "served", pooled(light_vocab), classifier(light_vocab)
    kv.export(old, path)
    mine = ["notes.txt", "assets.extra/tf_serving_warmup_requests", "variables/mine", "assets/a"]
    for name in mine:
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(name)
    (path / "variables/variables.data-00001-of-00002").write_text("a stale shard")
    monkeypatch.chdir(path)
    states, replace = set(), os.replace

    def state():
        assert [(path / name).read_text() for name in mine] == mine
        own = ["saved_model.pb", "variables/variables.index"]
        return tuple((path / name).read_bytes() for name in own)

    before = state()
    monkeypatch.setattr(os, "replace", lambda *pair: (replace(*pair), states.add(state())))
    kv.export(new, ".")
    assert states == {before, state()} or sys.platform == "win32"
    assert_close(served(".", TEXTS), new(TEXTS))
    assert len(os.listdir("variables")) == 3
    assert os.listdir(tmp_path) == ["served"]


def test_a_keras_2_model_is_never_replaced(light_vocab, tmp_path):
    (tmp_path / "saved_model.pb").touch()
    (tmp_path / "keras_metadata.pb").touch()
    with pytest.raises(kv.VocabError, match="Keras 2 model"):
        kv.export(pooled(light_vocab), tmp_path)


def test_remote_and_home_paths(light_vocab, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    model = pooled(light_vocab)
    kv.export(model, "ram://models/1")
    tf.io.gfile.GFile("ram://models/1/notes.txt", "w").write("good film")
    kv.export(model, "ram://models/1")
    assert_close(json.loads(cli("predict", "ram://models/1", "good")), model(["good"])[0])
    assert list(kv.read_texts("ram://models/1/notes.txt", "ram://models")) == ["good film"] * 2
    for path in ("ram://vocabs/v.json", Path("ram://vocabs/w.json"), "~/v.json"):
        light_vocab.save(path)
        assert kv.Vocab.load(path) == kv.import_vocab(path) == light_vocab
    with pytest.raises(kv.VocabError, match="nowhere"):
        light_vocab.save("nowhere://a/v.json")
    assert os.listdir() == ["home"]


def test_what_cannot_be_exported_is_named(light_vocab, tmp_path):
    class TwoInputs(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = pooled(light_vocab)

        def call(self, inputs):
            return self.inner(inputs["a"])

    python = layers.Lambda(lambda x: tf.numpy_function(abs, [x], tf.float32), output_shape=(8,))
    for model, message in [
        (light_vocab, "takes a Keras model"),
        (TwoInputs(), "one string tensor"),
        (stock_model([kv.VocabLookup(), kv.MaskedPad()]), "call adapt"),
        (stock_model([*front(light_vocab), layers.GlobalAveragePooling1D(), python]), "Python"),
    ]:
        with pytest.raises(kv.VocabError, match=message):
            kv.export(model, tmp_path / "served")
    with pytest.raises(kv.VocabError, match="no string ops.*kv.export"):
        pooled(light_vocab).export(tmp_path / "model.onnx", format="onnx")
    assert os.listdir(tmp_path) == []
