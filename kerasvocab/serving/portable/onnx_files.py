"""Converting a graph to ONNX's standard ops with tf2onnx, and running the result."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import convert_to_constants

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.keras_compat import quick_loops
from kerasvocab.keras_compat.quick_loops import Tensors
from kerasvocab.serving.portable import recurrent
from kerasvocab.serving.portable.writing import Format, Runner
from kerasvocab.util import extras

OPSET = 18
_FLOAT, _INT32, _INT64, _BOOL = 1, 6, 7, 9  # as ONNX numbers its types


def _require_libraries() -> None:
    for module in ("tf2onnx", "onnxruntime"):
        extras.imported(module, "onnx", "An .onnx file")


def _recur(
    layer: keras.layers.RNN,
    flat: tf.Tensor,
    places: tf.Tensor,
    lengths: tf.Tensor,
    states: Tensors,
    weights: Tensors,
) -> recurrent.Histories:
    """ONNX's own GRU or LSTM, which tf2onnx seldom finds in a loop. cuDNN's op stands for it."""
    cell, is_lstm = layer.cell, len(states) == 2
    if not (quick_loops.has_usual_gates(cell) and getattr(cell, "reset_after", True)):
        return recurrent.in_a_loop(layer, flat, places, lengths, states, weights)
    order = [0, 3, 1, 2] if is_lstm else [0, 1, 2]  # of Keras's gates
    with tf.init_scope():
        kernel, inner, bias = cell.get_weights()
    bias = np.stack([bias, np.zeros_like(bias)]) if is_lstm else bias
    parts = [np.split(matrix.T, len(order))[n] for matrix in (kernel, inner, *bias) for n in order]
    steps, hidden, memory, *_ = tf.raw_ops.CudnnRNNV3(
        input=tf.gather(flat, places),
        input_h=arrays.shaped(states[0][None], [1, None, cell.units]),
        input_c=states[-1][None],
        params=np.concatenate([part.ravel() for part in parts]),
        sequence_lengths=tf.maximum(lengths, 1),
        rnn_mode="lstm" if is_lstm else "gru",
    )
    last = [tf.reshape(state, [-1, cell.units]) for state in (hidden, memory)[: len(states)]]
    return recurrent.histories([steps] * layer.return_sequences, last, tf.shape(places)[0])


def _recurrent(graph: Any, node: Any, name: str, _: object) -> None:
    steps, hidden, memory, _, lengths = node.input
    is_lstm, units = node.get_attr_str("rnn_mode") == "lstm", graph.get_shape(hidden)[-1]
    width, params = units * (4 if is_lstm else 3), node.inputs[3].get_tensor_value(as_list=False)
    kernel, inner, bias = np.split(params, [-width * (units + 2), -width * 2])
    matrices = {
        "W": kernel.reshape(1, width, -1),
        "R": inner.reshape(1, width, -1),
        "B": bias[None],
    }
    given = [graph.make_const(f"{name}/{key}", part).output[0] for key, part in matrices.items()]
    outputs, dtypes = node.output[: 2 + is_lstm], node.output_dtypes[: 2 + is_lstm]
    graph.remove_node(name)
    graph.make_node(
        "LSTM" if is_lstm else "GRU",
        [steps, *given, lengths, hidden, *[memory] * is_lstm],
        attr={"hidden_size": units} | ({} if is_lstm else {"linear_before_reset": 1}),
        name=name,
        outputs=outputs,
        shapes=[[-1, 1, -1, units], *[[1, -1, units]] * (1 + is_lstm)],
        dtypes=dtypes,
    )


def _replace(graph: Any, node: Any, op: str, inputs: list[str], **attributes: object) -> None:
    shapes, dtypes, outputs = node.output_shapes, node.output_dtypes, node.output
    graph.remove_node(node.name)
    graph.make_node(
        op, inputs, attributes, name=node.name, outputs=outputs, shapes=shapes, dtypes=dtypes
    )


def _select(graph: Any, node: Any, *_: object) -> None:
    """tf2onnx multiplies both sides by the condition, which is slow, and spreads a NaN."""
    condition, first, second = node.input
    if graph.get_dtype(first) != _BOOL:
        return _replace(graph, node, "Where", [condition, first, second])
    sides = [(condition, first), (graph.make_node("Not", [condition]).output[0], second)]
    return _replace(graph, node, "Or", [graph.make_node("And", list(x)).output[0] for x in sides])


def _over_segments(graph: Any, node: Any, *_: object) -> None:
    """tf2onnx would make a table of each segment against each value."""
    from onnx import helper, numpy_helper
    from tf2onnx.onnx_opset.reduction import SegmentSum

    values, segments, count = node.input
    dtype = helper.tensor_dtype_to_np_dtype(graph.get_dtype(values))
    limits = np.iinfo(dtype) if dtype.kind == "i" else np.finfo(dtype)
    reduction, start = {"Sum": ("add", 0), "Max": ("max", limits.min), "Min": ("min", limits.max)}[
        node.type[-3:]
    ]
    if graph.get_rank(values) != 1:
        return SegmentSum.any_version(OPSET, graph, node)
    vector = graph.make_const(f"{node.name}/shape", np.array([1])).output[0]
    size = graph.make_node("Cast", [count], attr={"to": _INT64}).output[0]
    shape = graph.make_node("Reshape", [size, vector]).output[0]
    filling = {"value": numpy_helper.from_array(np.array([start], dtype))}
    filled = graph.make_node("ConstantOfShape", [shape], attr=filling).output[0]
    return _replace(graph, node, "ScatterElements", [filled, segments, values], reduction=reduction)


def _comparison(graph: Any, node: Any, *_: object) -> None:
    """tf2onnx would compare whole numbers as floats, and so miss a small difference."""
    for given in list(node.input):
        if graph.get_dtype(given) == _INT32 and not graph.get_rank(node.output[0]):
            graph.insert_new_node_on_input(node, "Cast", given, to=_INT64)  # as a loop's counter is


def _top_k(graph: Any, node: Any, *_: object) -> None:
    """tf2onnx would sort whole numbers as floats, too."""
    from tf2onnx.onnx_opset.tensor import TopKV2

    dtype = graph.get_dtype(node.input[0])
    graph.set_dtype(node.output[0], _FLOAT)  # which is what it asks
    TopKV2.any_version_after10(OPSET, graph, node)
    graph.set_dtype(node.output[0], dtype)
    node.type = "TopK"


def _erfc(graph: Any, node: Any, *_: object) -> None:
    """For GELU."""
    one = graph.make_const(f"{node.name}/one", np.float32(1)).output[0]
    _replace(graph, node, "Sub", [one, graph.make_node("Erf", node.input[:1]).output[0]])


_HANDLERS = {
    "CudnnRNNV3": (_recurrent, []),
    "Erfc": (_erfc, []),
    "TopKV2": (_top_k, []),
    "SelectV2": (_select, []),
    **{f"UnsortedSegment{name}": (_over_segments, []) for name in ("Sum", "Max", "Min")},
    **{name: (_comparison, [name]) for name in ("Less", "Greater")},
}


def _frozen(function: tf.types.experimental.ConcreteFunction) -> tf.compat.v1.GraphDef:
    """The public function would register the loops by names that clash in a second export."""
    data = convert_to_constants._FunctionConverterDataInEager(function, False, True)
    return convert_to_constants._replace_variables_by_constants(data)[0]


def _convert(function: tf.types.experimental.ConcreteFunction) -> bytes:
    import onnx
    import tf2onnx

    specs, outputs = function.structured_input_signature[0], function.outputs
    inputs = dict(zip((part.name for part in function.inputs), specs, strict=False))
    names = dict(
        zip((part.name for part in outputs), sorted(function.structured_outputs), strict=True)
    )
    model, _ = tf2onnx.convert.from_graph_def(
        _frozen(function),
        input_names=list(inputs),
        output_names=list(names),
        tensors_to_rename=names | {name: spec.name for name, spec in inputs.items()},
        opset=OPSET,
        custom_op_handlers=dict(_HANDLERS),
    )
    ops = {node.op_type for node in _nodes_in(model.graph)}
    if unknown := sorted(op for op in ops if not onnx.defs.has(op)):
        raise VocabError(f"ONNX has no standard op for this model's {', '.join(unknown)}.")
    used = [opset for opset in model.opset_import if not opset.domain]
    del model.opset_import[:]
    model.opset_import.extend(used)
    _share_constants(model.graph, model.graph, {})
    for loop in (node for node in _nodes_in(model.graph) if node.op_type == "Loop"):
        # tf2onnx can lose the fact that a loop's counter and condition are scalars.
        for scalar in onnx.helper.get_node_attr_value(loop, "body").input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
    model.producer_name, model.producer_version = "kerasvocab", ""
    return model.SerializeToString()


def _share_constants(top: Any, graph: Any, names: dict[bytes, str]) -> None:
    """Store each large constant once. tf2onnx copies it into every branch that uses it."""
    import onnx

    for tensor in [tensor for tensor in graph.initializer if tensor.ByteSize() > 1000]:
        own, tensor.name = tensor.name, ""
        content = tensor.SerializeToString()
        graph.initializer.remove(tensor)
        if content not in names:
            names[content] = tensor.name = f"constant_{len(names)}"
            top.initializer.append(tensor)
        graph.node.insert(0, onnx.helper.make_node("Identity", [names[content]], [own]))
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        _share_constants(top, attribute.g, names)


def _nodes_in(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes_in(attribute.g)


def _load(data: bytes) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    session = onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


FORMAT = Format("ONNX", b"kerasvocab", _require_libraries, _recur, _convert, _load)
