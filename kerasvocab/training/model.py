"""A Keras model that takes strings as users hold them."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.keras_compat import cudnn
from kerasvocab.keras_compat.internals import CUDNN_LAYERS, layers_of, overriding
from kerasvocab.training import feeding, token_targets
from kerasvocab.training.batching import text_lengths
from kerasvocab.training.stages import Encoded, Stages


@keras.saving.register_keras_serializable("kerasvocab")
class TextModel(keras.Model):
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
        self, inputs: Any, outputs: Any = None, name: str | None = None, **kwargs: Any
    ) -> None:
        if outputs is None:
            inputs, outputs = _chain(inputs)
        super().__init__(inputs, outputs, name=name, **kwargs)
        self._stages = Stages(self)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        is_symbolic = any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs)))
        if not (is_symbolic or isinstance(inputs, Encoded)):
            inputs = feeding.input_tensors(self, inputs)
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not isinstance(inputs, Encoded):
            return super().call(inputs, training=training, mask=mask)
        with cudnn.without_cudnn(self) if self.jit_compile else contextlib.nullcontext():
            return self._stages.finish(inputs)

    def _assert_input_compatibility(self, inputs: Any) -> None:
        if not isinstance(inputs, Encoded):
            super()._assert_input_compatibility(inputs)

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Under a strategy, Keras averages the replicas' first batches, which masks do not allow.
        if iterator is not None and self._distribute_strategy is not None:
            _, _, batches = next(iter(iterator))
            data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
        super()._maybe_symbolic_build(data_batch=data_batch)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Any]:
        y_pred = keras.tree.map_structure(token_targets.counting_each_token, y_pred)
        logs = super().compute_metrics(x, y, y_pred, sample_weight)
        if not self._has_several_workers:
            return logs
        # Across workers, Keras averages each log along a first axis, which a scalar lacks.
        return keras.tree.map_structure(lambda value: value[None], logs)

    @functools.wraps(keras.Model.compile)
    def compile(self, *args: Any, **kwargs: Any) -> None:
        # XLA cannot compile cuDNN's ops: "auto" keeps cuDNN, and True gives it up.
        exempt = self._stages.host_layers
        if kwargs.get("jit_compile") is True:
            exempt += layers_of(self, CUDNN_LAYERS)
        with overriding(exempt, "supports_jit", True):
            super().compile(*args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras skips this step for any model that overrides `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> keras.callbacks.History:
        """As `keras.Model.fit`."""
        if validation_split and validation_data is None:
            training, validation_data = self._split(x, y, sample_weight, validation_split)
            x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(training)
        if validation_data is not None:
            texts, labels, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
            batches = self._batches(texts, labels, weights, validation_batch_size or batch_size)
            validation_data = self._encoded(batches)
        batches = self._encoded(
            self._batches(x, y, sample_weight, batch_size, shuffle), training=True
        )
        is_tagger = len(self.outputs) == 1 and token_targets.is_per_token(self.outputs[0])
        if class_weight and is_tagger and len(batches.element_spec) == 2:
            weigh = functools.partial(token_targets.class_weights, class_weight=class_weight)
            batches, class_weight = batches.map(lambda x, y: (x, y, weigh(y))), None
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
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """As `keras.Model.evaluate`."""
        if not _yields_encoded(x):  # `fit` passes its validation data back
            x = self._encoded(self._batches(x, y, sample_weight, batch_size))
        return super().evaluate(x, None, None, verbose, None, *args, **kwargs)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """As `keras.Model.predict`. One string counts as a list of one."""
        order = None
        if feeding.is_stream(x):
            batches = self._batches(x, None, None, batch_size).map(lambda *parts: parts[:1])
        else:
            inputs = feeding.input_tensors(self, x)
            is_stateful = any(layer.stateful for layer in layers_of(self, keras.layers.RNN))
            if self._stages.pads_to_longest and not (is_stateful or steps or callbacks):
                order = np.argsort(text_lengths(inputs), kind="stable")
            batches = feeding.batched((inputs,), batch_size, order=order)
        batches = self._encoded(batches, exact_widths=self._stages.has_token_outputs)
        # Keras joins the steps of one execution as dense tensors, which needs equal widths.
        is_uneven = self._stages.pads_to_longest and self._stages.has_token_outputs
        with overriding([self] if is_uneven else [], "steps_per_execution", 1):
            outputs = super().predict(batches, verbose=verbose, steps=steps, callbacks=callbacks)
        places = slice(None) if order is None else np.argsort(order)
        return keras.tree.map_structure(lambda output: self._dense(output)[places], outputs)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        parts = feeding.run_on_batch(
            self._encoder(training=True), self._examples(x, y, sample_weight)
        )
        return super().train_on_batch(*keras.utils.unpack_x_y_sample_weight(parts), *args, **kwargs)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        parts = feeding.run_on_batch(self._encoder(), self._examples(x, y, sample_weight))
        return super().test_on_batch(*keras.utils.unpack_x_y_sample_weight(parts), *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        encode = self._encoder(exact_widths=self._stages.has_token_outputs)
        (encoded,) = feeding.run_on_batch(encode, self._examples(x))
        return super().predict_on_batch(encoded)

    @functools.wraps(keras.Model.export)
    def export(
        self, filepath: Any, format: str = "tf_saved_model", *args: Any, **kwargs: Any
    ) -> None:
        with (cudnn.portable if format == "tf_saved_model" else cudnn.without_cudnn)(self):
            super().export(filepath, format, *args, **kwargs)

    def _examples(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, ...]:
        if y is None and sample_weight is not None:
            raise VocabError("sample_weight needs labels.")
        given = [part for part in (y, sample_weight) if part is not None]
        targets = [feeding.target_tensors(part, len(self.outputs)) for part in given]
        return feeding.input_tensors(self, x), *targets

    def _split(self, x: Any, y: Any, sample_weight: Any, share: float) -> tuple[Any, Any]:
        """The last examples are held out, as in Keras."""
        if feeding.is_stream(x):
            raise VocabError("validation_split cannot divide a dataset. Pass validation_data.")
        examples = self._examples(x, y, sample_weight)
        count = feeding.example_count(examples)
        cut = math.floor(count * (1.0 - share))
        if not 0 < cut < count:
            raise VocabError(f"validation_split={share} leaves one side of {count} examples empty.")
        return feeding.select(examples, np.arange(cut)), feeding.select(
            examples, np.arange(cut, count)
        )

    def _batches(
        self, x: Any, y: Any, sample_weight: Any, batch_size: int | None, shuffle: bool = False
    ) -> tf.data.Dataset:
        if not feeding.is_stream(x):
            return feeding.batched(self._examples(x, y, sample_weight), batch_size, shuffle=shuffle)
        if y is not None or sample_weight is not None:
            raise VocabError("A dataset must yield its own labels and weights, as (texts, labels).")

        def convert(batch: Any) -> tuple[Any, ...]:
            parts = batch if isinstance(batch, tuple) else (batch,)
            holds_inputs_alone = len(self.inputs) > 1 and not keras.tree.is_nested(parts[0])
            return self._examples(parts) if holds_inputs_alone else self._examples(*parts)

        if not isinstance(x, tf.data.Dataset):
            tokens = self._stages.token_targets
            return feeding.dataset_from(
                x, (lambda b: tokens.ragged(convert(b))) if tokens else convert
            )
        if any(spec.shape.rank == 0 for spec in tf.nest.flatten(x.element_spec)):
            x = x.ragged_batch(batch_size or 32)
        return x.map(tf.autograph.experimental.do_not_convert(lambda *parts: convert(parts)))

    def _encoder(self, training: bool = False, exact_widths: bool = False) -> Any:
        coarse = bool(self.jit_compile and self._stages.ignores_padding and not exact_widths)
        return self._stages.encoder(training=training, coarse_widths=coarse)

    def _encoded(self, batches: tf.data.Dataset, **options: bool) -> tf.data.Dataset:
        encode = self._encoder(**options)
        if self._has_several_workers:  # they shard a dataset by rewriting its graph
            return batches.map(lambda *parts: encode(parts)).prefetch(4)
        return feeding.untuned(feeding.mapped_outside(batches, encode).prefetch(4))

    @property
    def _has_several_workers(self) -> bool:
        return isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy)

    def _dense(self, output: Any) -> Any:
        """Batches of unequal width, padded to the widest."""
        if not isinstance(output, tf.RaggedTensor):
            return output
        if self._stages.pads_before:
            return tf.reverse(output, [1]).to_tensor().numpy()[:, ::-1]
        return output.to_tensor().numpy()


def _yields_encoded(data: Any) -> bool:
    return isinstance(data, tf.data.Dataset) and isinstance(
        keras.utils.unpack_x_y_sample_weight(data.element_spec)[0], Encoded
    )


def _chain(layers: Any) -> tuple[Any, Any]:
    if not isinstance(layers, list | tuple) or not layers:
        raise VocabError("TextModel takes (inputs, outputs), or a list of layers.")
    first, *rest = layers
    if isinstance(first, keras.layers.InputLayer):
        first = first.output
    if not keras.backend.is_keras_tensor(first):
        first, rest = keras.Input((), dtype="string", name="text"), list(layers)
    return first, functools.reduce(lambda tensor, layer: layer(tensor), rest, first)
