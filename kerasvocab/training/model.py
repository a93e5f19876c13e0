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
from kerasvocab.inputs.columns import Inputs, Targets, Tensors
from kerasvocab.keras_compat import cudnn, internals
from kerasvocab.keras_compat.fingerprints import Fingerprinted
from kerasvocab.keras_compat.internals import layers_of, overriding
from kerasvocab.layers.bag import BagOfTokens
from kerasvocab.layers.base import OurLayer
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.models.plan import plan_of
from kerasvocab.spec import sealed_json
from kerasvocab.training import feeding, fused_updates, signature
from kerasvocab.training.answers import Answerer
from kerasvocab.training.heads.collection import Heads, Labels
from kerasvocab.training.heads.named import Name, Named
from kerasvocab.training.spans import Span
from kerasvocab.training.stages import Encoded, Stages
from kerasvocab.util import threads
from kerasvocab.vocab import Vocab

Verbosity = Literal["auto", 0, 1, 2]
Callbacks: TypeAlias = Sequence[keras.callbacks.Callback] | None
Scores: TypeAlias = np.ndarray | list[np.ndarray] | dict[str, np.ndarray]
# Weights by label or in the labels' order. For several outputs, a dict of those.
ClassWeight: TypeAlias = Mapping[Name, Any] | Sequence[float] | np.ndarray | None
Logs = float | list[float] | dict[str, float]


@keras.saving.register_keras_serializable("kerasvocab")
class TextModel(OurLayer, Fingerprinted, signature.HasSignature, internals.TwoStageModel):
    """A Functional model with string inputs, which can hold the names of its answers.

    `fit`, `evaluate` and `predict` tokenize on the host, ahead of the step. The step sees numbers
    only, so it can run under XLA or a distribution strategy.

    Args:
        inputs: A list of layers, or with `outputs` the inputs of a Functional model.
        outputs: The outputs of a Functional model.
        labels: The names of the output's units, in order; two names for one sigmoid unit; or a
            `Vocab`, for a model that predicts tokens. For several outputs, a dict of these.
        multi_label: A text can have any number of the labels. For several outputs, also a dict.
        threshold: The probability above which such a label, or the second of two, is given; 0.5
            by default. With one label of many, none is given below it.
        from_logits: Whether the last layer gives logits, or scores from 0 to 1. It is needed only
            where neither its activation nor the loss tells.

    Example:
        >>> import kerasvocab as kv
        >>> vocab = kv.build_vocab(["good film", "bad film"])
        >>> layers = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 8)]
        >>> layers += [keras.layers.GRU(4), keras.layers.Dense(2, bias_initializer="ones")]
        >>> model = TextModel(layers, labels=["negative", "positive"])
        >>> sorted(model.predict_labels(["good film"], top_k=2)[0])
        ['negative', 'positive']
    """

    def __init__(
        self,
        inputs: Tensors | Sequence[keras.Layer],
        outputs: Tensors | None = None,
        name: str | None = None,
        *,
        labels: Labels | Mapping[str, Labels] | None = None,
        multi_label: bool | Mapping[str, bool] = False,
        threshold: float | Mapping[str, float] | None = None,
        from_logits: bool | Mapping[str, bool] | None = None,
        **kwargs: object,
    ) -> None:
        if outputs is None:
            inputs, outputs = _chain(inputs)
        super().__init__(inputs, outputs, name=name, **kwargs)
        plan, original = plan_of(self), self._cloned_from()
        if original is None:
            heads = Heads(plan, labels, multi_label, threshold, from_logits)
        else:
            heads = Heads(plan, **original.heads.arguments([x.name for x in plan.outputs]))
        self.heads, self._stages = heads, Stages(plan, heads)
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        self._feeder = feeding.Feeder(self._stages)
        self._answerer = Answerer(self._stages, self._feeder)

    @property
    def labels(self) -> list[Name] | Vocab | dict[str, list[Name] | Vocab] | None:
        """The names in the order of the units, or the `Vocab`. For several outputs, a dict."""
        named = {head.output.name: head.labels for head in self.heads.named}
        return (named if len(self.outputs) > 1 else next(iter(named.values()), None)) or None

    @property
    def vocab(self) -> Vocab:
        """The vocabulary, where the model has one only. Else ask each lookup for its own."""
        vocabs = {lookup.vocab for lookup in layers_of(self, VocabLookup)}
        if len(vocabs) != 1:
            names = [lookup.name for lookup in layers_of(self, VocabLookup)]
            raise VocabError(
                f"The model has {len(vocabs)} vocabularies. Use model.get_layer(name).vocab, "
                f"with a name among {names}."
            )
        return vocabs.pop()

    def get_config(self) -> dict[str, object]:
        """The layers and the labels, for saving."""
        return {**super().get_config(), **self.heads.config()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "TextModel":
        """The reverse of `get_config`."""
        is_version_2 = "from_logits" not in config
        # Keras 3.15 adds operations on masks to the graph, whose names must not clash.
        internals.reserve_names([x["name"] for x in config["layers"] if "concatenate" in x["name"]])
        model = super().from_config(config, custom_objects)
        for head in model.heads.named if is_version_2 else ():
            head.is_version_2 = True
            # That format has a threshold for every output, which one label of many ignored.
            head.threshold = None if head.is_one_of_many else head.threshold
        return model

    def stored_fingerprint(self) -> str | None:
        """What weights files and checkpoints record of the labels."""
        heads = [head.identity if isinstance(head, Named) else None for head in self.heads]
        return sealed_json.digest(heads) if any(heads) else None

    def check_fingerprint(self, found: str | None) -> None:
        """Refuse weights that were trained under other names, or under these in another order."""
        if found and self.stored_fingerprint() not in (None, found):
            raise VocabError(
                "These weights were saved with other labels, or with these in another order. Build "
                "the model with the labels that they were trained with, or load the .keras model."
            )

    def __call__(self, inputs: Inputs | Encoded, *args: object, **kwargs: object) -> Tensors:
        is_symbolic = any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs)))
        if not (is_symbolic or isinstance(inputs, Encoded)):
            inputs = self._feeder.inputs(inputs)
            if self._stages.has_words(inputs):
                self._feeder.check(inputs)
                return self._answerer.scores_of_words(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def call(
        self, inputs: Tensors, training: bool | None = None, mask: Tensors | None = None
    ) -> Tensors:
        """Run the whole model, or the numeric stage on what the host stage handed over."""
        if not isinstance(inputs, Encoded):
            return super().call(inputs, training=training, mask=mask)
        with cudnn.without_cudnn(self) if self.jit_compile else contextlib.nullcontext():
            return self._stages.finish(inputs)

    def _is_half_processed(self, inputs: object) -> bool:
        return isinstance(inputs, Encoded)

    def train_step(self, data: Tensors) -> dict[str, tf.Tensor]:
        """As `keras.Model.train_step`."""
        with fused_updates.applied(self):
            return super().train_step(data)

    def compute_metrics(
        self, x: Encoded, y: Tensors, y_pred: Tensors, sample_weight: Tensors | None = None
    ) -> dict[str, tf.Tensor]:
        """As `keras.Model.compute_metrics`."""
        if isinstance(x, Encoded):
            y_pred = self._stages.masked(y_pred, x, "metrics")
        logs = super().compute_metrics(x, y, y_pred, sample_weight)
        if not feeding.has_several_workers(self):
            return logs
        # Across workers, Keras averages each log along a first axis, which a scalar lacks.
        return keras.tree.map_structure(lambda value: value[None], logs)

    @functools.wraps(keras.Model.compile)
    def compile(self, *args: object, **kwargs: object) -> None:
        self._forget_graphs()
        # XLA cannot compile cuDNN's ops: "auto" keeps cuDNN, and True gives it up.
        exempt = self._stages.host_layers
        # Nor has it sparse tensors, which "auto" keeps too.
        bags = layers_of(self, BagOfTokens)
        if kwargs.get("jit_compile") is True:
            exempt = [layer for layer in exempt if not (layer in bags and layer.sparse)]
            exempt += layers_of(self, cudnn.CUDNN_LAYERS)
        else:
            exempt = [layer for layer in exempt if layer not in bags]
            if not plan_of(self).wiring.suits_cudnn:  # so XLA costs nothing
                exempt += layers_of(self, cudnn.CUDNN_LAYERS)
        with overriding(exempt, "supports_jit", True):
            super().compile(*args, **kwargs)

    @functools.wraps(keras.Model.quantize)
    def quantize(self, *args: object, **kwargs: object) -> None:
        super().quantize(*args, **kwargs)
        self._forget_graphs()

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
        class_weight: ClassWeight = None,
        sample_weight: Targets | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | list[int] = 1,
    ) -> keras.callbacks.History:
        """As `keras.Model.fit`. With `labels`, `y` and the keys of `class_weight` are names."""
        options, feeder = self._training_options(class_weight), self._feeder
        share = validation_split if validation_data is None else 0.0
        batches, *held_out = feeder.labelled(
            x,
            y,
            sample_weight,
            batch_size,
            shuffle=shuffle,
            validation_split=share,
            validation_batch_size=validation_batch_size,
        )
        if validation_data is not None:
            texts, labels, weights = keras.utils.unpack_x_y_sample_weight(validation_data)
            held_out = feeder.labelled(texts, labels, weights, validation_batch_size or batch_size)
        with _running(callbacks):
            return super().fit(
                feeder.dataset(batches, **options),
                epochs=epochs,
                verbose=verbose,
                callbacks=callbacks,
                validation_data=feeder.dataset(held_out[0]) if held_out else None,
                shuffle=False,
                initial_epoch=initial_epoch,
                steps_per_epoch=steps_per_epoch,
                validation_steps=validation_steps,
                validation_freq=validation_freq,
            )

    def _training_options(self, class_weight: ClassWeight) -> dict[str, Any]:
        for head in self.heads:
            head.require_trainable()
        return {"training": True, "class_weights": self.heads.class_weights(class_weight)}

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
            x = self._feeder.dataset(*self._feeder.labelled(x, y, sample_weight, batch_size))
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
        batches = self._feeder.unlabelled(x, batch_size, may_sort=not (steps or callbacks))
        with _running(callbacks):
            results = list(self._predict_each(batches, steps, verbose, callbacks))
        if not results:
            raise VocabError("There are no examples: the inputs are empty.")
        by_output = zip(*map(keras.tree.flatten, results), strict=True)
        of_words = self._stages.has_words(batches.spec)
        joined = [
            signature.joined(head.output, list(parts), batches.order, of_words and head.tags_words)
            for head, parts in zip(self.heads, by_output, strict=True)
        ]
        return keras.tree.pack_sequence_as(results[0], joined)

    def predict_labels(
        self, texts: Inputs, top_k: int | None = None, *, batch_size: int | None = None
    ) -> list[Any] | dict[str, list[Any]]:
        """A name for each text. For several outputs, a dict of such lists.

        A text has a list of names with `top_k` (the likeliest first), with `multi_label` (those
        above the threshold), and for a tagger (one for each token, or each word that was given).
        """
        return self._answerer.labels(texts, top_k, batch_size)

    def predict_spans(self, texts: Inputs, *, batch_size: int | None = None) -> list[list[Span]]:
        """For each text, the `(start, end, label)` of what its B-, I- and O tags mark.

        `text[start:end]` is the marked part of the raw text.
        """
        return self._answerer.spans(texts, batch_size)

    @property
    def declared_input(self) -> Tensors:
        """For `kv.export`: the symbolic inputs."""
        return self.input

    def signature_outputs(self, inputs: Tensors) -> tuple[Tensors, dict[str, tf.Tensor]]:
        """For `kv.export`: the model's outputs, and all that its signature returns, by name."""
        return self._answerer.for_export(self._feeder.inputs(inputs))

    def rankings(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
        """For `kv.export`: functions from the signature's scores to all labels, in order."""
        return self._answerer.rankings()

    def _predict_each(
        self, batches: feeding.Batches, steps: int | None, verbose: Verbosity, callbacks: Any
    ) -> Iterator[Tensors]:
        """Keras's own loop would join the batches as if all had one width and the batch first."""
        step = self._predict_step
        has_steps = any(head.output.has_steps for head in self.heads)
        if self._stages.has_words(batches.spec):
            encoded = batches.each()
            step = lambda batch: self._answerer.traced_scores_of_words(*batch)  # noqa: E731
        elif internals.is_distributed(self):
            dataset = self._feeder.dataset(batches, exact_widths=has_steps)
            encoded = self.distribute_strategy.experimental_distribute_dataset(dataset)
        else:
            # Two calls a batch cost more than one, but the step then sees the batch's real shape.
            encoded = self._feeder.each_encoded(batches, exact_widths=has_steps)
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
        self.stop_predicting = False
        callbacks.on_predict_begin()
        for number, batch in enumerate(itertools.islice(encoded, steps)):
            callbacks.on_predict_batch_begin(number)
            outputs = step(batch)
            callbacks.on_predict_batch_end(number, {"outputs": outputs})
            yield outputs
            if self.stop_predicting:
                break
        callbacks.on_predict_end()

    def _predict_step(self, batch: Tensors) -> Tensors:
        with self._feeder.first_alone("predict"):
            self.make_predict_function()
            return self.predict_function([batch])

    def train_on_batch(
        self,
        x: Inputs,
        y: Targets | None = None,
        sample_weight: Targets | None = None,
        class_weight: ClassWeight = None,
        return_dict: bool = False,
    ) -> Logs:
        """As `keras.Model.train_on_batch`, with targets and `class_weight` as in `fit`."""
        parts = self._feeder.encode_all(x, y, sample_weight, **self._training_options(class_weight))
        return super().train_on_batch(*parts, return_dict=return_dict)

    def test_on_batch(
        self,
        x: Inputs,
        y: Targets | None = None,
        sample_weight: Targets | None = None,
        *args: object,
        **kwargs: object,
    ) -> Logs:
        """As `keras.Model.test_on_batch`."""
        parts = self._feeder.encode_all(x, y, sample_weight)
        return super().test_on_batch(*parts, *args, **kwargs)

    def predict_on_batch(self, x: Inputs) -> Scores:
        """As `keras.Model.predict_on_batch`."""
        inputs = self._feeder.inputs(x)
        return self.predict(inputs, keras.tree.flatten(inputs)[0].shape[0], verbose=0)


def _running(callbacks: object) -> contextlib.AbstractContextManager[None]:
    # TensorBoard needs its folder for embeddings, but makes it only for Keras's own model classes.
    for callback in keras.tree.flatten(callbacks):
        if isinstance(callback, keras.callbacks.TensorBoard):
            tf.io.gfile.makedirs(callback.log_dir)
    return plain_errors()


def _chain(layers: object) -> tuple[keras.KerasTensor, Tensors]:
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
