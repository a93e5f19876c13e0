"""The GPU twin of each recurrent loop, run through a NumPy model of cuDNN's documented layout."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from oracle import cudnn_model
from support import assert_close, classifier
from tensorflow.core.protobuf import saved_model_pb2

import kerasvocab as kv
from kerasvocab.keras_compat import cudnn
from kerasvocab.serving.saved_model import ops_of


@pytest.fixture(params=["cpu", "cuda", "rocm"])
def build(request, monkeypatch):
    info = {"is_cuda_build": request.param == "cuda", "is_rocm_build": request.param == "rocm"}
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: info)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("kind", [layers.GRU, layers.LSTM])
def test_the_twin_computes_what_the_portable_loop_does(kind, backwards, build, monkeypatch):
    calls = []

    def op(*, input, input_h, input_c, params, rnn_mode, sequence_lengths, time_major, **_):
        assert not time_major
        calls.append(rnn_mode)
        given = (input, input_h, input_c, params, sequence_lengths)
        return *map(tf.constant, cudnn_model(rnn_mode, *map(np.asarray, given))), None, None

    def as_on_a_gpu(function, *, experimental_attributes, **_):
        """Runs each implementation eagerly, and keeps its results."""
        if "api_implements" not in experimental_attributes:
            return function

        class Eager:
            def __call__(self, *arguments):
                results[experimental_attributes["api_preferred_device"]] = function(*arguments)
                return results["CPU"]

            def get_concrete_function(self, *arguments):
                self(*arguments)
                return self

            def add_to_graph(self):
                pass

        return Eager()

    results = {}
    layer = kind(3, return_sequences=True, go_backwards=backwards, zero_output_for_mask=backwards)
    padded = kv.MaskedPad()([np.random.normal(size=(n, 2)).astype("float32") for n in (4, 1, 2)])
    layer.build(padded.shape)
    layer.set_weights([np.random.normal(size=old.shape) for old in layer.get_weights()])
    monkeypatch.setattr(tf.raw_ops, "CudnnRNNV3", op)
    monkeypatch.setattr(tf, "function", as_on_a_gpu)
    with cudnn.portable(layer):
        layer(padded)
    assert calls == [kind.__name__.lower()]
    (_, *twin), (_, *loop) = results["GPU"], results["CPU"]
    for on_gpu, on_cpu in zip(*map(tf.nest.flatten, (twin, loop)), strict=True):
        assert_close(on_gpu, on_cpu)
    if not backwards:
        assert_close(results["GPU"][0], results["CPU"][0])


def test_the_saved_graph_has_cudnns_gate_order(light_vocab, tmp_path, monkeypatch):
    info = {"is_cuda_build": False, "is_rocm_build": False}  # as tensorflow-cpu has it
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: info)
    model = classifier(light_vocab)
    kv.export(model, tmp_path)
    saved = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    functions = saved.meta_graphs[0].graph_def.library.function
    twins = [f for f in functions if any(node.op == "CudnnRNNV3" for node in f.node_def)]
    assert twins
    for twin in twins:
        nodes = {node.name: node for node in twin.node_def}

        def part_of_split(name, nodes=nodes):
            node = nodes[name.split(":")[0]]
            return int(name[-1]) if node.op == "Split" else part_of_split(node.input[0])

        op = next(node for node in twin.node_def if node.op == "CudnnRNNV3")
        joined = nodes[op.input[3].split(":")[0]].input[:-1]
        # Keras stores update, reset, new; cuDNN reads reset, update, new.
        assert list(map(part_of_split, joined)) == [1, 0, 2, 1, 0, 2, 1, 0, 2, 4, 3, 5]


@pytest.mark.parametrize("has_own_loop", [False, True])
def test_a_subclass_gets_the_twin_unless_it_has_its_own_loop(has_own_loop):
    def inner_loop(self, *args, **kwargs):
        return layers.GRU.inner_loop(self, *args, **kwargs)

    layer = type("Own", (layers.GRU,), {"inner_loop": inner_loop} if has_own_loop else {})(2)
    layer.build((None, None, 3))
    with cudnn.portable(layer):
        traced = tf.function(lambda x: layer(x)).get_concrete_function(
            tf.TensorSpec([None, None, 3])
        )
    assert ("CudnnRNNV3" in ops_of(traced.graph.as_graph_def())) != has_own_loop
