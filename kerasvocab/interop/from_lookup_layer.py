"""Keras's TextVectorization and StringLookup, as a Vocab with the same ids."""

import re
import string
from collections.abc import Mapping
from typing import Any

import keras

from kerasvocab.errors import VocabError
from kerasvocab.interop import from_word_index, matching
from kerasvocab.interop.containers import Fields
from kerasvocab.interop.pickles import inert
from kerasvocab.keras_compat.internals import is_keras_2
from kerasvocab.rules import TextRules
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


def saved_form(layer: keras.Layer) -> dict[str, Any]:
    """A live layer in the form in which people pickle one."""
    return {
        "config": layer.get_config(),
        "vocabulary": layer.get_vocabulary(include_special_tokens=False),
    }


def to_vocab(saved: Fields) -> Vocab:
    """`saved` holds a config, and the tokens as "vocabulary" or as the first of "weights"."""
    config = saved["config"]
    is_vectorizer = "standardize" in config
    _require(config, "output_mode", ("int",), "int", "it gives no sequence of ids")
    _require(config, "ngrams", (None, 1), None, "n-grams are not implemented")
    _require(config, "num_oov_indices", (1,), 1, "unknown words must share one id")
    _require(config, "invert", (False,), False, "it turns ids into words")
    _require(config, "encoding", ("utf-8", "utf8", "UTF-8", None), None, "text must be UTF-8")
    rules = TextRules(normalize=None, lowercase=False, split="whole")
    mask, unknown = (
        ("", "[UNK]")
        if is_vectorizer
        else (config.get("mask_token"), config.get("oov_token", "[UNK]"))
    )
    if is_vectorizer:
        _require(config, "standardize", _STANDARDIZERS, None, "Python code cannot run in a graph")
        _require(config, "split", tuple(_SPLITS), "whitespace", "Python code cannot run in a graph")
        steps = config["standardize"] or ""
        rules = TextRules(
            normalize=None,
            lowercase="ascii" if "lower" in steps else False,
            substitutions=[(f"[{re.escape(string.punctuation)}]+", "")] if "strip" in steps else [],
            **_SPLITS[config.get("split", "whitespace")],  # type: ignore[arg-type]
        )
    specials = [unknown] if mask is None else [mask, unknown]
    tokens = _tokens(saved)
    tokens = tokens if tokens[: len(specials)] == specials else specials + tokens
    if not all(isinstance(token, str) for token in tokens) or len(set(tokens)) < len(tokens):
        raise VocabError("The layer's vocabulary holds a token twice, or one that is no string.")
    size = config.get("vocabulary_size")
    if type(size) is int and len(specials) < size != len(tokens):
        raise VocabError(
            f"The layer had {size} tokens, but {len(tokens)} were saved: "
            "a token may hold a line break."
        )
    ids = {token: id for id, token in enumerate(tokens)}
    return from_word_index.vocab_from(
        ids, rules, unk_id=len(specials) - 1, pad_id=None if mask is None else 0
    )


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
    given = saved["config"].get("vocabulary")
    if isinstance(given, Mapping) and isinstance(
        given.get("config"), Mapping
    ):  # a serialized array
        given = given["config"].get("value")
    found = (
        inert.array_values(source)
        for source in (saved.get("vocabulary"), saved.get("vocab"), weights[0], given)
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
