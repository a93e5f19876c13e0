"""Keras's TextVectorization and StringLookup, as a Vocab with the same ids."""

import dataclasses
import re
import string
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop import from_word_index, matching
from kerasvocab.interop.containers import Fields
from kerasvocab.interop.pickles import inert
from kerasvocab.keras_compat.internals import inner_lookup, is_keras_2
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import MAX_TOKENS, PAD, Lexicon
from kerasvocab.spec.vocab_file import Frequencies
from kerasvocab.vocab import Vocab

CLASS_NAMES = ("TextVectorization", "StringLookup")
LAYERS = (keras.layers.TextVectorization, keras.layers.StringLookup)
_STANDARDIZERS = (None, "lower", "strip_punctuation", "lower_and_strip_punctuation")
_SPLITS: dict[str | None, dict[str, str]] = {
    "whitespace": {"split": "separator", "filters": "\t\n\v\f\r"},
    "character": {"split": "characters"},
    None: {"split": "whole"},
}


def is_layer(value: object) -> bool:
    return isinstance(value, LAYERS) or (is_keras_2(value) and type(value).__name__ in CLASS_NAMES)


def is_config(config: object) -> bool:
    return isinstance(config, Mapping) and ("standardize" in config or "num_oov_indices" in config)


def saved_form(layer: keras.Layer) -> dict[str, object]:
    """A live layer in the form in which people pickle one."""
    config = layer.get_config()
    saved = {"config": config, "vocabulary": layer.get_vocabulary(include_special_tokens=False)}
    if mode_of(config) == "tf_idf":
        table = inner_lookup(layer) if "standardize" in config else layer
        saved["idf"] = np.asarray(table.idf_weights)
    return {**saved, "layer": layer}


def mode_of(config: Fields) -> str:
    """As `BagOfTokens` names it, or "int". For single values, one hot is multi-hot."""
    mode = str(config.get("output_mode", "int"))
    return {"binary": "multi_hot", "one_hot": "multi_hot", "tf-idf": "tf_idf"}.get(mode, mode)


def is_custom(config: Fields) -> bool:
    settings = config.get("standardize"), config.get("split")
    return not all(isinstance(setting, str | None) for setting in settings)


def rules_of(config: Fields) -> TextRules:
    if "standardize" not in config:
        return TextRules(normalize=None, lowercase=False, split="whole")
    why = "Python code cannot run in a graph. Give `rules` that do the same, with `samples` to try"
    _require(config, "standardize", _STANDARDIZERS, None, why)
    _require(config, "split", tuple(_SPLITS), "whitespace", why)
    steps = config["standardize"] or ""
    return TextRules(
        normalize=None,
        lowercase="ascii" if "lower" in steps else False,
        substitutions=[(f"[{re.escape(string.punctuation)}]+", "")] if "strip" in steps else [],
        **_SPLITS[config.get("split", "whitespace")],  # type: ignore[arg-type]
    )


def to_vocab(saved: Fields, rules: TextRules | None = None) -> Vocab:
    """`saved` holds a config, and the tokens as "vocabulary" or as the first of "weights".

    `rules` stand in for a custom `standardize` or `split`.
    """
    config = saved["config"]
    is_vectorizer, mode = "standardize" in config, mode_of(config)
    modes = (
        "int",
        "multi_hot",
        "binary",
        "count",
        "tf_idf",
        "tf-idf",
        *["one_hot"] * (not config.get("split")),
    )
    _require(
        config, "output_mode", modes, "int", "use VocabLookup, MaskedPad and keras.ops.one_hot"
    )
    _require(config, "invert", (False,), False, "it turns ids into words")
    _require(config, "encoding", ("utf-8", "utf8", "UTF-8", None), None, "text must be UTF-8")
    buckets, ngrams = config.get("num_oov_indices", 1), config.get("ngrams")
    if type(buckets) is not int or not 0 < buckets < MAX_TOKENS:
        raise VocabError(
            "A layer without an id for unknown words cannot be imported: it fails on them."
        )
    if buckets > 1:
        _require(config, "salt", (None,), None, "only the unsalted hash is implemented")
    if isinstance(ngrams, Mapping):  # a tuple, as Keras stores one
        ngrams = ngrams.get("items") or ngrams.get("config", {}).get("value")
    rules = dataclasses.replace(
        rules if rules and is_custom(config) else rules_of(config), ngrams=ngrams
    )

    mask, unknown = (
        ("", "[UNK]")
        if is_vectorizer
        else (config.get("mask_token"), config.get("oov_token", "[UNK]"))
    )
    has_pad = mask is not None and mode == "int"
    specials = [mask] * has_pad + [unknown] * buckets
    tokens = _tokens(saved)
    is_complete = tokens[: len(specials)] == specials
    tokens = tokens if is_complete else specials + tokens
    if (
        not all(isinstance(token, str) for token in tokens)
        or len(set(tokens)) < len(tokens) - buckets + 1
    ):
        raise VocabError("The layer's vocabulary holds a token twice, or one that is no string.")
    size = config.get("vocabulary_size")
    if type(size) is int and len(specials) < size != len(tokens):
        raise VocabError(
            f"The layer had {size} tokens, but {len(tokens)} were saved: a token may hold a line "
            "break."
        )
    if not is_vectorizer and mask is not None and not has_pad:  # a bag leaves it out
        rules = dataclasses.replace(rules, stop_words=[mask])
    unk_id = int(has_pad)
    if mode == "int" and buckets == 1:
        ids = {token: id for id, token in enumerate(tokens)}
        return from_word_index.vocab_from(ids, rules, unk_id=unk_id, pad_id=0 if has_pad else None)

    # A bag has no column for padding, so its pad id is that of unknown words.
    width = config.get("max_tokens") if config.get("pad_to_max_tokens") and mode != "int" else 0
    if type(width) is not int or width > MAX_TOKENS:
        raise VocabError("The layer's max_tokens is out of range.")
    reserved = tuple(range(unk_id, unk_id + buckets))
    needs_pad = mode == "int" and not has_pad
    tokens = [*tokens, *[PAD] * needs_pad, *[None] * (width - len(tokens))]
    lexicon = Lexicon(
        rules=rules,
        tokens=tuple(tokens),
        pad_id=len(tokens) - 1 if needs_pad else 0,
        unk_id=unk_id,
        reserved_ids=reserved + (len(tokens) - 1,) * needs_pad,
        oov_buckets=buckets,
    )
    idf = _idf(saved, len(tokens), 0 if is_complete else len(specials)) if mode == "tf_idf" else ()
    return Vocab(lexicon, Frequencies((0,) * len(tokens), idf=idf))


def _idf(saved: Fields, size: int, unlisted: int) -> tuple[float, ...]:
    """One weight for each column. A list that a user gave lacks the `unlisted` special tokens."""
    stored = map(
        inert.array_values, [saved.get("idf"), *(inert.array_values(saved.get("weights")) or ())]
    )
    weights = next((found for found in stored if found and isinstance(found[0], float)), None)
    if weights is None and (weights := _listed(saved["config"].get("idf_weights"))):
        weights = [float(np.mean(weights))] * unlisted + weights + [0.0] * size
    if not weights or len(weights) < size or not all(isinstance(w, int | float) for w in weights):
        raise VocabError(
            "The layer's idf_weights were not saved. Import the live layer, or its .keras file."
        )
    return tuple(map(float, weights[:size]))


def _listed(given: object) -> list[Any] | None:
    if isinstance(given, Mapping) and isinstance(
        given.get("config"), Mapping
    ):  # a serialized array
        given = given["config"].get("value")
    return inert.array_values(given)


def _require(
    config: Fields, name: str, allowed: tuple[object, ...], default: object, why: str
) -> None:
    value = config.get(name, default)
    if not isinstance(value, str | int | None) or value not in allowed:
        named = (
            value.get("config")
            if isinstance(value, Mapping)
            else getattr(value, "name", getattr(value, "__name__", value))
        )
        shown = f"{named!r:.80}" if isinstance(named, str | int | None) else "(custom)"
        raise VocabError(f"A layer with {name}={shown} cannot be imported exactly: {why}.")


def _tokens(saved: Fields) -> list[Any]:
    weights = inert.array_values(saved.get("weights")) or [None]
    sources = (
        saved.get("vocabulary"),
        saved.get("vocab"),
        *weights[:2],
        saved["config"].get("vocabulary"),
    )
    found = (
        listed for listed in map(_listed, sources) if listed and not isinstance(listed[0], float)
    )
    tokens = next(filter(None, found), None)
    if tokens is None:
        raise VocabError(
            "The layer's tokens were not saved: in Keras 3, get_weights() leaves them out. Import "
            "the live layer, its .keras file, "
            'or {"config": ..., "vocabulary": layer.get_vocabulary()}.'
        )
    # Keras 2 stored the table itself, as keys in any order and their ids.
    ids = inert.array_values(weights[1]) if len(weights) > 1 else None
    if ids and len(ids) == len(tokens) and all(type(id) is int for id in ids):
        tokens = [tokens[place] for place in sorted(range(len(ids)), key=ids.__getitem__)]
    tokens = [str(token) if isinstance(token, np.str_) else token for token in tokens]
    return [
        token.decode("utf-8", "surrogateescape") if isinstance(token, bytes) else token
        for token in tokens
    ]


def from_word_list(words: list[str], *, is_told: bool) -> Vocab:
    """`get_vocabulary()` of a layer with the default settings, unless the user says otherwise."""
    if not is_told:
        removed = string.punctuation + string.whitespace
        matching.require_possible(words, removed, "TextVectorization's", _lower_ascii)
    return to_vocab({"config": {"standardize": "lower_and_strip_punctuation"}, "vocabulary": words})


def _lower_ascii(word: str) -> str:
    return word.lower() if word.isascii() else re.sub("[A-Z]+", lambda m: m[0].lower(), word)
