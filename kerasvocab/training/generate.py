"""A model that writes text, made from one that predicts the next token."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph import arrays
from kerasvocab.graph.checks import plain_errors
from kerasvocab.graph.tracing import Traced
from kerasvocab.inputs import columns, texts
from kerasvocab.inputs.columns import Inputs, Tensors
from kerasvocab.models.adoption import ChecksItself
from kerasvocab.models.check import check
from kerasvocab.models.plan import plan_of
from kerasvocab.training import datasets
from kerasvocab.training.next_token import NextToken
from kerasvocab.training.signature import HasSignature
from kerasvocab.unicode import token_bytes
from kerasvocab.util.progress import Progress


@keras.saving.register_keras_serializable("kerasvocab")
class Generate(ChecksItself, HasSignature, keras.Model):
    """Takes prompts and returns the new text alone. Its export's output is `text`.

    A row stops at its vocabulary's end token, or after `max_tokens`. The model sees the last
    `max_len` tokens. Pad and start tokens are never chosen.

    Args:
        model: It scores the next token, after each step or after the last. A sole input
            takes the prompts. Of several, one takes the text so far, starting empty, and the
            others are this model's inputs, as a translator's source is.
        max_tokens: The most tokens to add.
        temperature: 0 takes the likeliest token. Above 0, tokens are drawn, more freely the higher.
        top_k: Draw among this many of the likeliest tokens only.
        seed: With one, the same batch always gives the same texts.
        start_word, end_word: For an old model whose texts began and ended with ordinary words, such
            as "sos" and "eos". The first goes before the text so far, and the second stops a row.

    Example:
        >>> import kerasvocab as kv
        >>> vocab = kv.build_vocab(["ab"], kind="char")
        >>> bias = keras.initializers.Constant([0, 0, 0, 9])
        >>> always_b = keras.layers.Dense(4, bias_initializer=bias)
        >>> layers = [kv.VocabLookup(vocab), kv.MaskedPad(), kv.VocabEmbedding(vocab, 2), always_b]
        >>> Generate(kv.TextModel(layers, labels=vocab), max_tokens=3).predict(["a"]).tolist()
        ['bbb']
    """

    def __init__(
        self,
        model: keras.Model,
        *,
        max_tokens: int,
        temperature: float = 0.0,
        top_k: int | None = None,
        seed: int | None = None,
        start_word: str | None = None,
        end_word: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        if not isinstance(temperature, int | float | np.number) or not 0 <= temperature < np.inf:
            raise VocabError(f"temperature must be a number from 0 up, not {temperature!r}.")
        self.max_tokens = require_count("max_tokens", max_tokens)
        self.temperature = float(temperature)
        self.top_k = None if top_k is None else require_count("top_k", top_k)
        self.seed = None if seed is None else require_count("seed", seed, minimum=0)
        self.model = model
        self.start_word, self.end_word = start_word, end_word
        self._next_token = NextToken(model, start_word, end_word)
        self._traced = Traced(lambda x, row, settings: self(x, first_row=row))
        self._decoder = self._next_token.vocab.decoder
        self.supports_jit = False
        self.built = True

    @property
    def checked_model(self) -> keras.Model:
        """Keras stores weights under the first attribute that holds them, which is this one."""
        return self.model

    @property
    def declared_input(self) -> Tensors:
        """The symbolic inputs that the prompts stand for."""
        tensors = [slot.tensor for slot in self._next_token.prompted]
        return tensors[0] if len(tensors) == 1 else tensors

    def __call__(self, inputs: Inputs, **kwargs: object) -> tf.Tensor:
        if any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs))):
            return super().__call__(inputs, **kwargs)
        prompts = self._prompts(inputs)
        if not tf.executing_eagerly() or self.run_eagerly:
            return super().__call__(prompts, **kwargs)
        return self._in_graph(prompts, 0)

    def _in_graph(self, prompts: Tensors, first_row: int) -> tf.Tensor:
        """A loop that ran eagerly would take a hundred times as long."""
        settings = (self.max_tokens, self.temperature, self.top_k, self.seed)
        given = (prompts, tf.constant(first_row, tf.int64))
        with plain_errors():
            return self._traced.graph(*given, settings=settings)(*given)

    def _prompts(self, x: Inputs) -> Tensors:
        plan = self._next_token.plan
        purposes = dict(zip(plan.graph.inputs, plan.purposes(), strict=True))  # type: ignore[union-attr]
        return columns.model_inputs(
            self.declared_input, x, [purposes[slot] for slot in self._next_token.prompted]
        )

    def predict(
        self, x: Inputs, batch_size: int | None = None, verbose: object = "auto"
    ) -> np.ndarray:
        """The new text for each prompt, as an array of Python strings."""
        x = texts.as_tensor(x) if isinstance(x, tf.data.Dataset) else x
        prompts, size = self._prompts(x), batch_size or 32
        rows, written = np.arange(datasets.example_count(prompts)), []
        with Progress("Generating", "texts", len(rows)) as progress:
            for start in range(0, len(rows), size):
                batch = self._in_graph(datasets.select(prompts, rows[start : start + size]), start)
                written += token_bytes.all_from_bytes(list(batch.numpy()))
                progress.advance(len(batch) if verbose else 0)
        return np.array(written, object)

    def signature_outputs(self, inputs: Tensors) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """For `kv.export`: the texts, and the same by name."""
        written = self(inputs)
        return written, {"text": written}

    def compute_output_spec(self, inputs: Tensors, **_: object) -> keras.KerasTensor:
        """One string for each prompt."""
        return keras.KerasTensor([None], "string")

    def call(self, inputs: Tensors, first_row: tf.Tensor | None = None) -> tf.Tensor:
        """Tokenize and encode once, and then loop on ids."""
        model = self._next_token
        check(plan_of(self.model))
        values = model.fixed_values(keras.tree.flatten(inputs))
        prompt = values[model.ids]
        rows = tf.range(tf.cast(prompt.nrows(), tf.int32))
        starts = tf.cast(prompt.row_lengths(), tf.int32) - model.lookup.end
        buffer = tf.pad(prompt.to_tensor(), [[0, 0], [0, self.max_tokens + 1]])
        if self.seed is None:
            key = tf.random.uniform([], maxval=1 << 62, dtype=tf.int64)
        else:
            key = tf.constant(self.seed % (1 << 31) << 31, tf.int64) + (
                0 if first_row is None else first_row
            )

        def advance(
            step: tf.Tensor, buffer: tf.Tensor, lengths: tf.Tensor, ended: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            chosen = self._choose(
                model.next_scores(values, buffer, lengths, bool(self.temperature)),
                [key, tf.cast(step, tf.int64)],
            )
            ended |= tf.equal(chosen, model.stop_id)
            buffer = tf.tensor_scatter_nd_update(buffer, tf.stack([rows, lengths], 1), chosen)
            return step + 1, buffer, lengths + tf.cast(~ended, tf.int32), ended

        _, buffer, lengths, _ = tf.while_loop(
            lambda step, _, __, ended: (step < self.max_tokens) & ~tf.reduce_all(ended),
            advance,
            (0, buffer, starts, tf.zeros_like(rows, tf.bool)),
            shape_invariants=tuple(map(tf.TensorShape, ([], [None, None], [None], [None]))),
        )
        offsets = rows * tf.shape(buffer)[1]
        places = arrays.spans(offsets + starts, offsets + lengths)
        new = arrays.take(tf.reshape(buffer, [-1]), places.values)
        return self._decoder(tf.RaggedTensor.from_row_splits(new, places.splits, validate=False))

    def _choose(self, scores: tf.Tensor, seed: list[tf.Tensor]) -> tf.Tensor:
        if not self.temperature:
            return tf.argmax(scores, -1, tf.int32)
        scores /= self.temperature
        if self.top_k is None:
            return tf.random.stateless_categorical(scores, 1, seed, tf.int32)[:, 0]
        scores, ids = tf.math.top_k(scores, min(self.top_k, scores.shape[-1]))
        drawn = tf.random.stateless_categorical(scores, 1, seed, tf.int32)
        return tf.gather(ids, drawn[:, 0], batch_dims=1)

    def get_config(self) -> dict[str, object]:
        """The arguments, for saving."""
        settings = {
            name: getattr(self, name)
            for name in ("max_tokens", "temperature", "top_k", "seed", "start_word", "end_word")
        }
        return {
            "name": self.name,
            "model": keras.saving.serialize_keras_object(self.model),
            **settings,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Generate":
        """The reverse of `get_config`."""
        settings = dict(config)
        return cls(keras.saving.deserialize_keras_object(settings.pop("model")), **settings)
