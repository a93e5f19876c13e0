"""What the old code gave its model, computed with Python's `re` and Keras's own classes."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kerasvocab.interop import from_tokenizer, live_layers
from kerasvocab.interop.finding import Found
from kerasvocab.keras_compat.internals import legacy_text
from kerasvocab.rules import TextRules
from kerasvocab.vocab import Vocab

Stemmer = Callable[[str], str]


class Reference(NamedTuple):
    """`name` is the old tool that is really run, or None where only our own ids can be had."""

    name: str | None
    sequences: Callable[[list[str]], list[list[int]]]
    matrix: Callable[[list[str], str], np.ndarray] | None = None


def reference_for(source: Found, vocab: Vocab, stem: Stemmer | None) -> Reference:
    rules = vocab.rules
    if source.kind == "tokenizer" and rules.split != "words" and not rules.ngrams:
        tokenizer = legacy_text.Tokenizer()
        vars(tokenizer).update(from_tokenizer.completed(source.content))

        def prepared(batch: list[str]) -> list[str | list[str]]:
            return [_as_the_old_code(text, rules, stem) for text in batch]

        return Reference(
            "Keras's Tokenizer",
            lambda batch: tokenizer.texts_to_sequences(prepared(batch)),
            lambda batch, mode: tokenizer.texts_to_matrix(prepared(batch), mode),
        )
    layer = live_layers.live_layer(source.content, vocab) if source.kind == "layer" else None
    if layer is None or stem:
        return Reference(None, vocab.encode)
    return Reference(
        f"Keras's {type(layer).__name__}",
        lambda batch: live_layers.ids_from(layer, batch),
        lambda batch, _: live_layers.bags_from(layer, batch),
    )


def _cleaned(text: str, rules: TextRules) -> str:
    text = unicodedata.normalize(rules.normalize, text) if rules.normalize else text
    if rules.strip_accents:
        text = "".join(
            c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn"
        )
    return text.lower() if rules.lowercase else text


def _as_the_old_code(text: str, rules: TextRules, stem: Stemmer | None) -> str | list[str]:
    """The text for the Tokenizer, or a list of tokens, which it does not filter."""
    if rules.stop_words_first:
        folded = str.lower if rules.stop_words_first == "lowercased" else str
        listed = set(map(folded, rules.stop_words))
        text = " ".join(word for word in text.split() if folded(word) not in listed)
    text = text if rules.substitute_first or not rules.substitutions else _cleaned(text, rules)
    for pattern, replacement in rules.substitutions:
        text = re.sub(pattern, replacement, text)
    text = _cleaned(text, rules)
    dropped = set() if rules.stop_words_first else {_cleaned(w, rules) for w in rules.stop_words}
    if rules.split == "separator" and (dropped or stem):
        words = legacy_text.text_to_word_sequence(text, rules.filters, False, rules.separator)
    elif rules.split == "spaces":
        words = text.split()
    else:
        return text
    stems = (stem(word) if stem else word for word in words if word not in dropped)
    return [word for word in stems if word]
