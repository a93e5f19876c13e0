"""A function as a graph whose variables are constants. TensorFlow has no public call for it."""

from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def frozen(
    function: tf.types.experimental.ConcreteFunction,
) -> tuple[tf.compat.v1.GraphDef, list[str], list[str]]:
    """The graph, and the names of its inputs and outputs."""
    constant = convert_variables_to_constants_v2(
        function, lower_control_flow=False, aggressive_inlining=True
    )
    inputs, outputs = ([part.name for part in side] for side in (constant.inputs, constant.outputs))
    return constant.graph.as_graph_def(add_shapes=True), inputs, outputs


def thawed(
    definition: tf.compat.v1.GraphDef, inputs: Sequence[str], outputs: Sequence[str]
) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
    feeds, fetches = (
        [wrapped.graph.get_tensor_by_name(n) for n in side] for side in (inputs, outputs)
    )
    function = wrapped.prune(feeds, fetches)
    return lambda given: function(*given)
