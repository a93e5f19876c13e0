"""A Keras model that takes strings as users hold them."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph.checks import plain_errors
from kerasvocab.inputs import columns
from kerasvocab.inputs.columns import Inputs, Nested, Targets
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.keras_compat.internals import layers_of, overriding
from kerasvocab.layers import whole_model
from kerasvocab.layers.pad import MaskedPad
from kerasvocab.training import feeding, token_targets
from kerasvocab.training.batching import text_lengths
from kerasvocab.training.stages import Encoded, Stages
from kerasvocab.util import threads

Verbosity = Literal["auto", 0, 1, 2]
Callbacks: TypeAlias = Sequence[keras.callbacks.Callback] | None
Scores: TypeAlias = np.ndarray | list[np.ndarray] | dict[str, np.ndarray]
Logs = float | list[float] | dict[str, float]


@keras.saving.register_keras_serializable("kerasvocab")
class TextModel(internals.TwoStageModel):
    """A Functional model with string inputs, made from `(inputs, outputs)` or a list of layers.

    `fit`, `evaluate` and `predict` tokenize in `tf.data`, on the host and ahead of the step. The
    step sees numbers only, so it can run under XLA or a distribution strategy.

    Example:
        >>> import kerasvocab as kv
        >>> vocab = kv.build_vocab(["good film", "bad film"])
        >>> layers = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 8)]
        >>> TextModel([*layers, keras.layers.GRU(4)]).predict(["good film"], verbose=0).shape
        (1, 4)
    """

    def __init__(
        self,
        inputs: Nested | Sequence[keras.Layer],
        outputs: Nested = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        if outputs is None:
            inputs, outputs = _chain(inputs)
        super().__init__(inputs, outputs, name=name, **kwargs)
        self._stages = Stages(self)
        self._feeder = feeding.Feeder(self, self._stages)
        whole_model.wire(self)

    def __call__(self, inputs: Inputs | Encoded, *args: object, **kwargs: object) -> Nested:
        is_symbolic = any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs)))
        if not (is_symbolic or isinstance(inputs, Encoded)):
            inputs = columns.model_inputs(self, inputs)
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Nested, training: bool | None = None, mask: Nested = None) -> Nested:
        """Run the whole model, or the numeric stage on what the host stage handed over."""
        if not isinstance(inputs, Encoded):
            return super().call(inputs, training=training, mask=mask)
        with cudnn.without_cudnn(self) if self.jit_compile else contextlib.nullcontext():
            return self._stages.finish(inputs)

    def _is_half_processed(self, inputs: object) -> bool:
        return isinstance(inputs, Encoded)

    def compute_metrics(
        self, x: Encoded, y: Nested, y_pred: Nested, sample_weight: Nested = None
    ) -> dict[str, tf.Tensor]:
        """As `keras.Model.compute_metrics`."""
        logs = super().compute_metrics(x, y, y_pred, sample_weight)
        if not feeding.has_several_workers(self):
            return logs
        # Across workers, Keras averages each log along a first axis, which a scalar lacks.
        return keras.tree.map_structure(lambda value: value[None], logs)

    @functools.wraps(keras.Model.compile)
    def compile(self, *args: object, **kwargs: object) -> None:
        # XLA cannot compile cuDNN's ops: "auto" keeps cuDNN, and True gives it up.
        exempt = self._stages.host_layers
        if kwargs.get("jit_compile") is True:
            exempt += layers_of(self, cudnn.CUDNN_LAYERS)
        with overriding(exempt, "supports_jit", True):
            super().compile(*args, **kwargs)

    def compile_from_config(self, config: dict[str, object]) -> None:
        """Restore the optimizer, loss and metrics of a saved model."""
        # Keras skips this step for any model that overrides `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(
        self,
        x: Inputs = None,
        y: Targets | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Verbosity = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Inputs = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Targets | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """As `keras.Model.fit`."""
        feeder, x = self._feeder, feeding.settled(x)
        if validation_split and validation_data is None:
            training, validation_data = feeder.split(x, y, sample_weight, validation_split)
            x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(training)
        if validation_data is not None:
            texts, labels, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
            validation_data = feeder.encoded(
                feeder.batches(texts, labels, weights, validation_batch_size or batch_size)
            )
        batches = feeder.encoded(
            feeder.batches(x, y, sample_weight, batch_size, shuffle=shuffle), training=True
        )
        is_tagger = len(self.outputs) == 1 and self._stages.outputs[0].has_steps
        if class_weight and is_tagger and len(batches.element_spec) == 2:
            weigh = functools.partial(token_targets.class_weights, class_weight=class_weight)
            batches, class_weight = batches.map(lambda x, y: (x, y, weigh(y))), None
        with _running(callbacks):
            return super().fit(
                batches,
                epochs=epochs,
                verbose=verbose,
                callbacks=callbacks,
                validation_data=validation_data,
                shuffle=False,
                class_weight=class_weight,
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                validation_freq=validation_freq,
            )

    def evaluate(
        self,
        x: Inputs = None,
        y: Targets | None = None,
        batch_size: int | None = None,
        verbose: Verbosity = "auto",
        sample_weight: Targets | None = None,
        *args: object,
        **kwargs: object,
    ) -> Logs:
        """As `keras.Model.evaluate`."""
        if not feeding.yields_encoded(x):  # `fit` passes its validation data back
            x = self._feeder.encoded(self._feeder.batches(x, y, sample_weight, batch_size))
        with _running(kwargs.get("callbacks")):
            return super().evaluate(x, None, None, verbose, None, *args, **kwargs)

    def predict(
        self,
        x: Inputs,
        batch_size: int | None = None,
        verbose: Verbosity = "auto",
        steps: int | None = None,
        callbacks: Callbacks = None,
    ) -> Scores:
        """As `keras.Model.predict`. One string counts as a list of one."""
        x, order = feeding.settled(x), None
        if not feeding.is_stream(x):
            x = columns.model_inputs(self, x)
            is_one_batch = keras.tree.flatten(x)[0].shape[0] <= (batch_size or 32)
            if not (is_one_batch or steps or callbacks) and self._gains_from_sorting():
                order = np.argsort(text_lengths(x), kind="stable")
        batches = self._feeder.unlabelled(x, batch_size, order)
        with _running(callbacks):
            results = list(self._predict_each(batches, steps, verbose, callbacks))
        if not results:
            raise VocabError("There are no examples: the dataset is empty.")
        by_output = zip(
            self._stages.outputs, zip(*map(keras.tree.flatten, results), strict=True), strict=True
        )
        joined = [output.join(list(parts), order) for output, parts in by_output]
        return keras.tree.pack_sequence_as(results[0], joined)

    def _gains_from_sorting(self) -> bool:
        is_stateful = any(layer.stateful for layer in layers_of(self, keras.layers.RNN))
        has_text = any(tensor.dtype == "string" for tensor in self.inputs)
        varies = any(pad.pad_to == "longest" for pad in layers_of(self, MaskedPad))
        return varies and has_text and not is_stateful

    @property
    def _has_steps(self) -> bool:
        return any(output.has_steps for output in self._stages.outputs)

    def _predict_each(
        self, batches: feeding.Batches, steps: int | None, verbose: Verbosity, callbacks: Any
    ) -> Iterator[Nested]:
        """Keras's own loop would join the batches as if all had one width and the batch first."""
        if internals.is_distributed(self):
            dataset = self._feeder.encoded(batches, exact_widths=self._has_steps)
            encoded = self.distribute_strategy.experimental_distribute_dataset(dataset)
        else:
            encoded = self._feeder.each_encoded(batches, exact_widths=self._has_steps)
            encoded = encoded if batches.size == 1 else threads.ahead(encoded)
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = keras.callbacks.CallbackList(
                callbacks,
                add_progbar=verbose != 0,
                verbose=verbose,
                epochs=1,
                steps=steps or batches.size,
                model=self,
            )
        self.make_predict_function()
        self.stop_predicting = False
        callbacks.on_predict_begin()
        for number, batch in enumerate(itertools.islice(encoded, steps)):
            callbacks.on_predict_batch_begin(number)
            outputs = self.predict_function([batch])
            callbacks.on_predict_batch_end(number, {"outputs": outputs})
            yield outputs
            if self.stop_predicting:
                break
        callbacks.on_predict_end()

    def train_on_batch(
        self,
        x: Inputs,
        y: Targets | None = None,
        sample_weight: Targets | None = None,
        *args: object,
        **kwargs: object,
    ) -> Logs:
        """As `keras.Model.train_on_batch`."""
        parts = self._feeder.encode_one(self._feeder.examples(x, y, sample_weight), training=True)
        return super().train_on_batch(*keras.utils.unpack_x_y_sample_weight(parts), *args, **kwargs)

    def test_on_batch(
        self,
        x: Inputs,
        y: Targets | None = None,
        sample_weight: Targets | None = None,
        *args: object,
        **kwargs: object,
    ) -> Logs:
        """As `keras.Model.test_on_batch`."""
        parts = self._feeder.encode_one(self._feeder.examples(x, y, sample_weight))
        return super().test_on_batch(*keras.utils.unpack_x_y_sample_weight(parts), *args, **kwargs)

    def predict_on_batch(self, x: Inputs) -> Scores:
        """As `keras.Model.predict_on_batch`."""
        (encoded,) = self._feeder.encode_one(self._feeder.examples(x), exact_widths=self._has_steps)
        return super().predict_on_batch(encoded)


def _running(callbacks: object) -> contextlib.AbstractContextManager[None]:
    # TensorBoard needs its folder for embeddings, but makes it only for Keras's own model classes.
    for callback in keras.tree.flatten(callbacks):
        if isinstance(callback, keras.callbacks.TensorBoard):
            tf.io.gfile.makedirs(callback.log_dir)
    return plain_errors()


def _chain(layers: object) -> tuple[keras.KerasTensor, Nested]:
    if not isinstance(layers, list | tuple) or not layers:
        raise VocabError("TextModel takes (inputs, outputs), or a list of layers.")
    first, *rest = layers
    if isinstance(first, keras.layers.InputLayer):
        first = first.output
    if not keras.backend.is_keras_tensor(first):
        first, rest = keras.Input((), dtype="string", name="text"), list(layers)
    if odd := [layer for layer in rest if not callable(layer) or isinstance(layer, type)]:
        raise VocabError(f"TextModel takes layers, such as Dense(1), and not {odd[0]!r:.60}.")
    return first, functools.reduce(lambda tensor, layer: layer(tensor), rest, first)
