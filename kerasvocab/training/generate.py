"""A model that writes text, made from one that predicts the next token."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph import arrays, seam
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.checks import plain_errors
from kerasvocab.graph.tracing import Traced
from kerasvocab.inputs import columns, texts
from kerasvocab.inputs.columns import Inputs, Tensors
from kerasvocab.models.adoption import ChecksItself
from kerasvocab.models.check import check
from kerasvocab.models.plan import plan_of
from kerasvocab.training import datasets
from kerasvocab.training.generation import carrying
from kerasvocab.training.generation.next_token import NextToken
from kerasvocab.training.generation.search import NONE, Search
from kerasvocab.training.signature import HasSignature
from kerasvocab.unicode import token_bytes
from kerasvocab.util.progress import Progress

_SETTINGS = (
    *("max_tokens", "temperature", "top_k", "top_p", "beams", "allow_unknown", "seed"),
    *("start_word", "end_word"),
)


@keras.saving.register_keras_serializable("kerasvocab")
class Generate(ChecksItself, HasSignature, keras.Model):
    """Takes prompts and returns the new text alone. Its export's output is `text`.

    A row stops at its vocabulary's end token, or after `max_tokens`. The model sees the last
    `max_len` tokens. Pad and start tokens are never chosen. A recurrent model carries its state
    from token to token.

    Args:
        model: It scores the next token, after each step or after the last. A sole input
            takes the prompts. Of several, one takes the text so far, starting empty, and the
            others are this model's inputs, as a translator's source is.
        max_tokens: The most tokens to add.
        temperature: 0 takes the likeliest token. Above 0, tokens are drawn, more freely the higher.
        top_k: Draw among this many of the likeliest tokens only.
        top_p: Draw among the fewest likeliest tokens whose probabilities add up to this.
        beams: Above 1, follow this many of the likeliest sequences, and return the best. Their
            log-probabilities are divided by ((5 + length) / 6) ** 0.6, or short ones would win.
        allow_unknown: Let the unknown token be chosen too.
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
        top_p: float | None = None,
        beams: int = 1,
        allow_unknown: bool = False,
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
        if top_p is not None and not (
            isinstance(top_p, int | float | np.number) and 0 < top_p <= 1
        ):
            raise VocabError(f"`top_p` is a probability above 0, not {top_p!r}.")
        self.top_p, self.allow_unknown = top_p and float(top_p), bool(allow_unknown)
        self.beams = require_count("beams", beams)
        if top_p and not temperature:
            raise VocabError("`top_p` is for drawing tokens. Also give a `temperature`, such as 1.")
        if self.beams > 1 and temperature:
            raise VocabError("`beams` finds the likeliest text. Leave `temperature` out.")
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
        settings = tuple(getattr(self, name) for name in _SETTINGS)
        with plain_errors():
            return self._traced.run(prompts, tf.constant(first_row, tf.int64), settings=settings)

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
        if self.temperature and seam.is_portable():
            raise VocabError("An ONNX or LiteRT file cannot draw tokens. Leave `temperature` out.")
        model.needs_logits = bool(self.temperature) or self.beams > 1
        fixed, prompts = model.prepared(keras.tree.flatten(inputs), self.beams)
        search = Search(
            *(self.max_tokens, self.temperature, self.top_k, self.top_p, self.beams),
            model.allowed_ids(self.allow_unknown),
            model.stop_id,
            self._key(0 if first_row is None else first_row) if self.temperature else None,
        )
        written = search.start(prompts)
        if carrying.can_carry(model):
            written = carrying.Carrier(model, fixed, arrays.count(written.ended)).write(
                search, written
            )
        else:
            written = search.run(written, lambda ids, _: (model.scores_of_window(fixed, ids), ()))
        best = written.tokens[:: self.beams, tf.shape(prompts)[1] :]
        new = Rows(tf.reshape(best, [-1]), tf.range(arrays.count(best) + 1) * written.step)
        return self._decoder.of_rows(arrays.keep(new, new.values != NONE))

    def _key(self, first_row: tf.Tensor | int) -> tf.Tensor:
        if self.seed is None:
            return tf.random.uniform([], maxval=1 << 62, dtype=tf.int64)
        return tf.constant(self.seed % (1 << 31) << 31, tf.int64) + first_row

    def get_config(self) -> dict[str, object]:
        """The arguments, for saving."""
        settings = {name: getattr(self, name) for name in _SETTINGS}
        return {
            "name": self.name,
            "model": keras.saving.serialize_keras_object(self.model),
            **settings,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Generate":
        """The reverse of `get_config`."""
        settings = {"allow_unknown": True, **config}  # as format 2 did
        return cls(keras.saving.deserialize_keras_object(settings.pop("model")), **settings)
