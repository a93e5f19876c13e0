"""An old model, ready to stand behind new layers, and still runnable as it was."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.graph.arrays import HOST
from kerasvocab.interop import from_lookup_layer
from kerasvocab.keras_compat import cudnn, internals, keras_2
from kerasvocab.keras_compat.graphs import FlatGraph
from kerasvocab.migration import old_files, rebuilding
from kerasvocab.models import masks
from kerasvocab.util import files

TOLERANCE = 1e-4


class Original:
    """A Keras 2 or Keras 3 model, as a function of flat inputs."""

    def __init__(self, model: Any, keras_version: str) -> None:
        self.model, self.keras_version = model, keras_version
        self.is_keras_2 = internals.is_keras_2(model)
        self._graph: Any = model if self.is_keras_2 else internals.graph_of(model)
        if not model.built:
            raise VocabError("The model has not been built, so it holds no weights.")
        inputs = self._symbolic_inputs() or [keras.KerasTensor([None, None], "int32", name="text")]
        self.inputs = [
            tf.TensorSpec(
                [None, *like.shape[1:]], like.dtype, like.name.split(":")[0].replace("/", "_")
            )
            for like in inputs
        ]

    @classmethod
    def of(cls, model: object, weights: files.StrPath | None, allow_code: bool) -> "Original":
        if isinstance(model, str | os.PathLike):
            return cls(*old_files.load(model, weights, allow_code))
        if not (isinstance(model, keras.Model) or internals.is_keras_2(model)):
            raise VocabError(f"`model` is a path or a Keras model, not a {type(model).__name__}.")
        if any("CuDNN" in type(layer).__name__ for layer in internals.layers_of(model, object)):
            raise VocabError(
                "CuDNN layers cannot run here. Save the model as .h5, and pass that file."
            )
        if weights is not None:
            raise VocabError("`weights` goes with an architecture file. Use model.load_weights.")
        return cls(model, "2" if internals.is_keras_2(model) else keras.version())

    def _symbolic_inputs(self) -> list[Any]:
        return list(self._graph.inputs or ()) if self._graph else []

    def __call__(self, flat: list[np.ndarray]) -> list[np.ndarray]:
        """Predict as the Keras that saved the model did."""
        given = [tf.cast(part, like.dtype) for part, like in zip(flat, self.inputs, strict=True)]
        structure = self._graph.input if self._symbolic_inputs() else None
        inputs = (
            tf.nest.pack_sequence_as(structure, given) if tf.nest.is_nested(structure) else given[0]
        )
        # On the CPU, as a GPU rounds more coarsely.
        with (
            masks.as_in_keras(self.keras_version, self.model),
            tf.device(HOST),
            cudnn.without_cudnn(self.model),
            self._checking_ids(),
        ):
            outputs = self.model(inputs, training=False)
            return [np.asarray(part, np.float64) for part in tf.nest.flatten(outputs)]

    @contextlib.contextmanager
    def _checking_ids(self) -> Iterator[None]:
        """An Embedding whose weights are on a GPU gives zeros for an id beyond them."""

        def checked(rows: int, call: Any, ids: Any, *args: object, **kwargs: object) -> object:
            if (
                isinstance(ids, tf.Tensor)
                and tf.executing_eagerly()
                and np.any(ids.numpy() >= rows)
            ):
                raise ValueError(f"An id is not in [0, {rows})")
            return call(ids, *args, **kwargs)

        with contextlib.ExitStack() as stack:
            for layer in internals.layers_of(self.model, object):
                if type(layer).__name__ == "Embedding":
                    call = functools.partial(checked, layer.input_dim, layer.call)  # type: ignore[attr-defined]
                    stack.enter_context(internals.overriding([layer], "call", call))
            yield

    def embedded_inputs(self) -> list[int]:
        """The places of the inputs that look like rows of ids."""
        rows = [
            n
            for n, like in enumerate(self.inputs)
            if like.shape.rank == 2 and like.dtype != tf.string
        ]
        layers = internals.layers_of(self.model, object)
        if not any(map(_embeds, layers)):
            return []
        if len(self.inputs) == 1:
            return rows
        if self.is_keras_2:
            calls = [
                (c.layer, tf.nest.flatten(c.args), tf.nest.flatten(c.outputs))
                for c in keras_2.calls_of(self.model)
            ]
        else:
            calls = [
                (n.operation, n.input_tensors, n.outputs) for n in internals.nodes_of(self._graph)
            ]
        embedded: set[int] = set()
        for layer, given, results in reversed(calls):
            holds_embedding = any(map(_embeds, internals.layers_of(layer, object)))
            passes_on = len(given) == 1 and not embedded.isdisjoint(map(id, results))
            if holds_embedding or passes_on:
                embedded.update(
                    id(tensor) for tensor in given if len(getattr(tensor, "shape", ())) == 2
                )
        symbolic = self._symbolic_inputs()
        # One id for each example is a category, such as a user.
        return [n for n in rows if id(symbolic[n]) in embedded and self.inputs[n].shape[1] != 1]

    def output_names(self) -> list[str] | None:
        graph = self._graph
        if not self._symbolic_inputs():
            return None
        is_keyed = isinstance(graph.output, dict)
        return sorted(graph.output) if is_keyed else list(graph.output_names)

    def in_keras_3(self, example: list[np.ndarray]) -> tuple[keras.Model, str]:
        """A model that gives the same outputs for `example`, and a line that says what it is."""
        if not self.is_keras_2:
            return self.model, f"Keras {self.keras_version}, as it was"
        expected = self(example)
        try:
            model = rebuilding.rebuilt(self.model)
            if largest_difference(expected, Original(model, "2")(example)) <= TOLERANCE:
                return model, "Keras 2, rebuilt in Keras 3"
            reason = "its Keras 3 layers give other numbers"
        except Exception as error:  # any of Keras 3's layers may refuse an old setting
            reason = gist_of(error).rstrip(".")
        account = f"Keras 2, frozen, so it cannot be trained: {reason}"
        return rebuilding.frozen(self.model, self.inputs), account

    def without_vectorizers(self) -> tuple["Original", dict[str, Any]]:
        """The model after its TextVectorization layers, and those by their input's name."""
        found = [
            x for x in internals.layers_of(self.model, object) if from_lookup_layer.is_layer(x)
        ]
        if not found or not self._symbolic_inputs():
            raise VocabError(
                "Alone, the first argument must be a Functional or Sequential model that holds a "
                "TextVectorization. Else give the old model too, with `model`."
            )
        with contextlib.suppress(ValueError, KeyError):
            rest, layers = self._cut_keras_2() if self.is_keras_2 else self._cut_keras_3()
            after = Original(rest, self.keras_version)
            if all(like.dtype != tf.string for like in after.inputs):
                return after, dict(zip((like.name for like in after.inputs), layers, strict=True))
        raise VocabError(
            "Each text input must go straight into one TextVectorization. Pass that layer and the "
            "rest of the model instead, with any cleaning as rules."
        )

    def _cut_keras_3(self) -> tuple[keras.Model, list[Any]]:
        functional = self._graph
        graph = FlatGraph(
            functional, lambda inner: internals.layers_of(inner, from_lookup_layer.LAYERS)
        )
        takers = {s.inputs[0]: s for s in graph.steps if from_lookup_layer.is_layer(s.operation)}
        starts = [takers[slot].outputs[0] if slot in takers else slot for slot in graph.inputs]
        inputs = []
        for slot, start in zip(graph.inputs, starts, strict=True):
            # For texts in a column, Keras 3 declares an axis that the real rows do not have.
            shape = start.tensor.shape[-1 if slot in takers else 1 :]
            inputs.append(keras.Input(shape, dtype=start.tensor.dtype, name=slot.tensor.name))
        values = dict(zip(starts, inputs, strict=True))
        for step in graph.steps:
            if step not in takers.values():
                step.run(values)
        outputs = keras.tree.pack_sequence_as(
            functional.output, [values[slot] for slot in graph.outputs]
        )
        layers = [takers[slot].operation if slot in takers else None for slot in graph.inputs]
        return keras.Model(inputs if len(inputs) > 1 else inputs[0], outputs), layers

    def _cut_keras_2(self) -> tuple[Any, list[Any]]:
        library, calls = old_files.keras_2_library("The model"), list(keras_2.calls_of(self.model))
        takers = {
            id(call.args[0]): call for call in calls if from_lookup_layer.is_layer(call.layer)
        }
        values, inputs, layers = {}, [], []
        for old, like in zip(self.model.inputs, self.inputs, strict=True):
            taker = takers.get(id(old))
            start = taker.outputs if taker else old
            inputs.append(library.Input(start.shape[1:], dtype=start.dtype, name=like.name))
            layers.append(taker and taker.layer)
            values[id(start)] = inputs[-1]

        def new(parts: rebuilding.Structure) -> rebuilding.Structure:
            return tf.nest.map_structure(lambda part: values.get(id(part), part), parts)

        for call in calls:
            if not from_lookup_layer.is_layer(call.layer):
                results = tf.nest.flatten(call.layer(*new(call.args), **new(call.kwargs)))
                values.update(zip(map(id, tf.nest.flatten(call.outputs)), results, strict=True))
        return library.Model(inputs, new(self.model.output)), layers


def _embeds(layer: object) -> bool:
    return "Embedding" in type(layer).__name__


def largest_difference(old: list[np.ndarray], new: list[np.ndarray]) -> float:
    """An old model may give NaN for an empty text. The new one then has to as well."""
    largest = 0.0
    for before, after in zip(old, new, strict=True):
        if before.shape != after.shape:
            return np.inf
        differences = np.where(np.isnan(before) & np.isnan(after), 0, np.abs(before - after))
        largest = max(largest, float(np.nan_to_num(differences, nan=np.inf).max(initial=0)))
    return largest
