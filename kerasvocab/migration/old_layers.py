"""The layers in which an old model stands inside a new one."""

import base64
import functools
import re
import warnings
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs.columns import Tensors
from kerasvocab.keras_compat import freezing, internals, loading_mends
from kerasvocab.keras_compat.graphs import FlatGraph, HoldsModel, upstream
from kerasvocab.models import masks
from kerasvocab.models.activations import Activation, activation_behind
from kerasvocab.serving.saved_model import ops_of

_UNSAFE_OPS = re.compile(
    r".*PyFunc.*|Debug.*|Print.*|.*(Dataset|File|Files|Reader|Summary|Checkpoint|Rpc|Send|Recv).*|"
    r"(Save|Restore|Merge|Load).*|ImmutableConst|Abort"
)

_ACTIVATIONS: dict[str, Activation] = {
    "Softmax": "softmax",
    "Sigmoid": "sigmoid",
    "BiasAdd": "linear",
    "MatMul": "linear",
}


def unsafe_op_in(graph: tf.compat.v1.GraphDef) -> str | None:
    """One that would run Python, or touch files or the network."""
    return next(filter(_UNSAFE_OPS.fullmatch, sorted(ops_of(graph))), None)


@keras.saving.register_keras_serializable("kerasvocab")
def keras_2_hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """The gate of Keras 2's early LSTMs. Keras 3's function of that name has another slope."""
    return tf.clip_by_value(0.2 * x + 0.5, 0, 1)


@keras.saving.register_keras_serializable("kerasvocab")
class OldModel(HoldsModel, keras.Layer):
    """Gives a model the bare arrays that it used to get, and masks as its own Keras did."""

    def __init__(self, old_model: keras.Model, keras_version: str, **kwargs: object) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.old_model, self.keras_version = old_model, keras_version
        self.supports_masking = True
        self.built = True

    def call(self, inputs: list[tf.Tensor], training: bool = False) -> Tensors:
        """The model's outputs, without masks."""
        graph = internals.graph_of(self.old_model)
        bare = [tf.identity(part) for part in inputs]
        if graph:
            bare = [
                tf.cast(part, like.dtype) for part, like in zip(bare, graph.inputs, strict=True)
            ]
        with masks.as_in_keras(self.keras_version, self.old_model):
            outputs = self.old_model(
                keras.tree.pack_sequence_as(graph.input, bare) if graph else bare[0],
                training=training,
            )
        return keras.tree.map_structure(lambda part: internals.with_mask(part, None), outputs)

    @property
    def leading_inputs(self) -> list[int] | None:
        """For each output, the place of the input whose steps it would have."""
        if (functional := internals.graph_of(self.old_model)) is None:
            return None
        graph = FlatGraph(functional)
        firsts = (list(upstream(output))[-1] for output in graph.outputs)
        return [graph.inputs.index(slot) if slot in graph.inputs else 0 for slot in firsts]

    def activation_of(self, place: int) -> Activation | None:
        """That of the old model's output."""
        functional = internals.graph_of(self.old_model)
        return functional and activation_behind(FlatGraph(functional).outputs[place])

    def compute_mask(self, inputs: object, previous_mask: object) -> None:
        """None."""
        return

    def get_config(self) -> dict[str, object]:
        """The model and its version, for saving."""
        model = keras.saving.serialize_keras_object(self.old_model)
        return {**super().get_config(), "old_model": model, "keras_version": self.keras_version}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "OldModel":
        """The reverse of `get_config`."""
        settings = dict(config)
        # Keras would warn of lost masks, which `call` treats as the old Keras did.
        with (
            warnings.catch_warnings(action="ignore"),
            loading_mends.for_files_of(config["keras_version"]),
        ):
            return cls(keras.saving.deserialize_keras_object(settings.pop("old_model")), **settings)


@keras.saving.register_keras_serializable("kerasvocab")
class FrozenGraph(HoldsModel, keras.Layer):
    """A model that Keras 3 cannot rebuild, as a graph with its weights as constants."""

    def __init__(
        self,
        graph: str,
        input_names: list[str],
        output_names: list[str],
        leading_inputs: list[int],
        **kwargs: object,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self._graph, self._names = graph, (tuple(input_names), tuple(output_names))
        self._leading_inputs = tuple(leading_inputs)
        if op := unsafe_op_in(self._definition()):
            raise VocabError(f"The frozen model holds the op {op}, which is more than arithmetic.")
        self.supports_jit = False
        self.built = True

    @classmethod
    def of(
        cls, function: tf.types.experimental.ConcreteFunction, leading_inputs: list[int]
    ) -> "FrozenGraph":
        """From a function of flat tensors."""
        definition, inputs, outputs = freezing.frozen(function)
        return cls(
            base64.b64encode(definition.SerializeToString()).decode(),
            inputs,
            outputs,
            leading_inputs,
        )

    @property
    def leading_inputs(self) -> tuple[int, ...]:
        """For each output, the place of the input whose steps it would have."""
        return self._leading_inputs

    def activation_of(self, place: int) -> Activation | None:
        """By the last op that changes the values."""
        nodes = {node.name: node for node in self._definition().node}
        node = nodes[self._names[1][place].partition(":")[0]]
        while node.op in ("Identity", "EnsureShape", "Reshape"):
            node = nodes[node.input[0].partition(":")[0]]
        return _ACTIVATIONS.get(node.op)

    def _definition(self) -> tf.compat.v1.GraphDef:
        return tf.compat.v1.GraphDef.FromString(base64.b64decode(self._graph))

    def call(self, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        """Run the graph."""
        return self._function(inputs)

    @functools.cached_property
    def _function(self) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
        with tf.init_scope():
            return freezing.thawed(self._definition(), *self._names)

    def get_config(self) -> dict[str, object]:
        """The graph, for saving."""
        inputs, outputs = map(list, self._names)
        names = {
            "input_names": inputs,
            "output_names": outputs,
            "leading_inputs": list(self.leading_inputs),
        }
        return {**super().get_config(), "graph": self._graph, **names}
