"""Put a vocabulary in front of an old model, export both, and compare with the old pipeline."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.inputs import texts
from kerasvocab.interop import from_tokenizer, importing
from kerasvocab.keras_compat import internals
from kerasvocab.keras_compat.internals import legacy_text as legacy
from kerasvocab.layers.lookup import VocabLookup
from kerasvocab.layers.pad import MaskedPad, Side
from kerasvocab.layers.samples import sample_texts
from kerasvocab.serving import exporting
from kerasvocab.serving.old_models import OldModel
from kerasvocab.util import files
from kerasvocab.vocab import Vocab

TOLERANCE = 1e-4
_BATCH = 64


class Comparison(NamedTuple):
    text_count: int
    largest_difference: float


def sides_for(
    source: importing.Found, padding: str | None, truncating: str | None
) -> dict[str, Any]:
    """A wrong side can ruin a model without any error, and outputs do not show the right one."""
    recorded: dict[str, str] = {}
    if source.kind == "layer":
        config = source.content["config"]
        if "standardize" in config and not config.get("ragged"):
            recorded = {"padding": "post", "truncating": "post"}
    elif source.kind == "hugging face":
        for side, field in [("padding", "padding"), ("truncating", "truncation")]:
            if settings := source.content.get(field):
                recorded[side] = "pre" if settings.get("direction") == "Left" else "post"
    given = {"padding": padding, "truncating": truncating}
    sides = {side: value or recorded.get(side, "") for side, value in given.items()}
    if missing := [f"`{side}`" for side, value in sides.items() if not value]:
        raise VocabError(
            f"The tokenizer does not record on which side texts were padded and cut, so give "
            f"{' and '.join(missing)}. Find them in the old code: pad_sequences(..., "
            'padding="post", truncating="post"). Where that call leaves one out, it is "pre".'
        )
    return sides


def input_length(model: OldModel) -> int | None:
    inputs = getattr(model.model, "inputs", None)
    if not inputs:
        return None
    if len(inputs) > 1 or len(inputs[0].shape) != 2 or inputs[0].dtype in ("string", tf.string):
        raise VocabError("The model must take one input: padded ids, of shape (batch, length).")
    return inputs[0].shape[1]


def has_embedding(model: OldModel) -> bool:
    layers = internals.layers_of(model.model, object)
    return any("Embedding" in type(layer).__name__ for layer in layers)


def check_id_range(vocab: Vocab, model: OldModel, max_len: int) -> None:
    """On a CPU, an id beyond an Embedding raises. A GPU would give zeros and no error."""
    try:
        model(np.full((1, max_len), len(vocab) - 1))
    except tf.errors.InvalidArgumentError as error:
        rows = re.search(r"is not in \[0, (\d+)\)", error.message)
        if rows is None:
            cause = re.sub(r"\x1b\[\dm|\{\{.*?\}\} ", "", error.message)
            raise VocabError(f"The model does not run on {max_len} ids: {cause:.300}") from None
        raise VocabError(
            f"The tokenizer gives ids up to {len(vocab) - 1}, "
            f"but the model's Embedding has {rows[1]} rows. "
            "That fails on a CPU and passes silently on a GPU. "
            f"Pass `num_words={rows[1]}` to treat the rarer words as unknown, "
            "or check that the two files belong together."
        ) from None


class _OldLayer(keras.Layer):
    """Hands the old model the bare array that it used to get, without our mask."""

    def __init__(self, model: OldModel) -> None:
        super().__init__(name="old_model")
        self.supports_masking = True
        self.keras_3_model = model.model if isinstance(model.model, keras.Model) else None
        self._run = lambda ids: model(ids)  # Keras 3 cannot track a Keras 2 model
        self.built = True

    def call(self, ids: tf.Tensor) -> Any:
        return self._run(ids)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None


class _Pipeline(keras.Model):
    def __init__(self, vocab: Vocab, pad: MaskedPad, model: OldModel) -> None:
        super().__init__(name="pipeline")
        self.lookup, self.pad, self.old_model = VocabLookup(vocab), pad, _OldLayer(model)
        self.built = True

    def call(self, text: tf.Tensor) -> Any:
        return self.old_model(self.pad(self.lookup(text)))


def old_sequences(source: importing.Found, vocab: Vocab, batch: list[str]) -> list[list[int]]:
    """The ids from Python's `re` and Keras's own Tokenizer, where the source is one."""
    rules = vocab.rules
    if source.kind != "tokenizer":
        return vocab.encode(batch)
    tokenizer = legacy.Tokenizer()
    vars(tokenizer).update(from_tokenizer.completed(source.content))

    def clean(text: str) -> str:
        text = unicodedata.normalize(rules.normalize, text) if rules.normalize else text
        if rules.strip_accents:
            text = "".join(
                c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn"
            )
        return text.lower() if rules.lowercase else text

    stop_words = set(map(clean, rules.stop_words))

    def prepare(text: str) -> Any:
        text = text if rules.substitute_first or not rules.substitutions else clean(text)
        for pattern, replacement in rules.substitutions:
            text = re.sub(pattern, replacement, text)
        text = clean(text)
        if not stop_words:
            return text
        words = legacy.text_to_word_sequence(text, tokenizer.filters, False, tokenizer.split)
        return [word for word in words if word not in stop_words]

    return tokenizer.texts_to_sequences(map(prepare, batch))


def export(
    source: importing.Found,
    vocab: Vocab,
    model: OldModel,
    path: files.StrPath,
    *,
    max_len: int,
    padding: Side,
    truncating: Side,
    samples: Iterable[str] | None = None,
) -> Comparison:
    """Write the SavedModel, unless it disagrees with the old pipeline on `samples`."""
    destination = exporting.replacing_export(path)
    check_id_range(vocab, model, max_len)
    pad_id = vocab.pad_id if source.kind == "hugging face" else 0
    pad = MaskedPad(
        max_len, padding=padding, truncating=truncating, pad_value=pad_id, fill_empty=False
    )
    pipeline = _Pipeline(vocab, pad, model)
    if samples is None:
        generated = sample_texts(vocab, 100, longest=2 * max_len)
        samples = [*generated, *(f"{text.title()}, zzqqzz!" for text in generated)]
    samples = list(samples)
    if not samples:
        raise VocabError("The samples file holds no texts.")
    largest = 0.0
    with destination as scratch:
        exporting.write_checked(pipeline, scratch)
        loaded = tf.saved_model.load(str(scratch))
        for start in range(0, len(samples), _BATCH):
            batch = samples[start : start + _BATCH]
            rows, strings = old_sequences(source, vocab, batch), texts.as_tensor(batch)
            old_ids = keras.utils.pad_sequences(
                rows, max_len, padding=padding, truncating=truncating, value=pad_id
            )
            for text, old, new in zip(
                batch, old_ids, pad(pipeline.lookup(strings)).numpy(), strict=True
            ):
                if not np.array_equal(old, new):
                    raise VocabError(
                        f"Nothing was written: the old tokenizer gives other ids for {text[:80]!r}."
                    )
            for old, new in zip(
                tf.nest.flatten(model(old_ids)),
                tf.nest.flatten(loaded.serve(strings)),
                strict=True,
            ):
                largest = max(largest, _largest_difference(np.float64(old), np.float64(new)))
        if largest > TOLERANCE:
            raise VocabError(
                f"Nothing was written: the export differs from the old model by {largest:.1e}."
            )
    return Comparison(len(samples), largest)


def _largest_difference(old: Any, new: Any) -> float:
    """An old model may give NaN for an empty text. The export then has to as well."""
    differences = np.where(np.isnan(old) & np.isnan(new), 0, np.abs(old - new))
    return float(np.nan_to_num(differences, nan=np.inf).max(initial=0))
