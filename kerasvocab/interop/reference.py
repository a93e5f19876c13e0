"""What the old code gave its model, computed with Python's `re` and Keras's own classes."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop import from_tokenizer, live_layers
from kerasvocab.interop.finding import Found
from kerasvocab.keras_compat.internals import legacy_text
from kerasvocab.rules import TextRules
from kerasvocab.vocab import Vocab

Stemmer = Callable[[str], str]
Cleaned = str | list[str]  # a text, or a list of words, which a Tokenizer does not filter
Clean = Callable[[str], Cleaned]


class Reference(NamedTuple):
    """`name` is the old tool that is really run, or None where only our own ids can be had."""

    name: str | None
    sequences: Callable[[list[str]], list[list[int]]]
    matrix: Callable[[list[str], str], np.ndarray] | None = None

    def require_same_ids(self, vocab: Vocab, texts: list[str], length: int | None = None) -> None:
        """`length` is where the old tool cuts its rows."""
        for text, old, new in zip(texts, self.sequences(texts), vocab.encode(texts), strict=True):
            if old[:length] != new[:length]:
                before, after = ([vocab.tokens[id] for id in row] for row in (old, new))
                first = next(n for n in range(len(old) + 1) if old[n : n + 1] != new[n : n + 1])
                shown = slice(max(first - 5, 0), first + 15)
                raise VocabError(
                    f"The old code and the new rules give other tokens for {text!r:.300}. "
                    f"From token {shown.start + 1}, the old are {before[shown]} and the new are "
                    f"{after[shown]}."
                )


def reference_for(
    source: Found, bare: Vocab, vocab: Vocab, stem: Stemmer | None, clean: Clean | None
) -> Reference:
    """`bare` has the source's own rules, and `vocab` also the cleaning that came before them."""
    rules = vocab.rules

    def prepared(batch: list[str]) -> list[Cleaned]:
        return [_checked(clean(text)) if clean else _by_rules(text, rules, stem) for text in batch]

    def as_texts(batch: list[str]) -> list[str]:
        rows = prepared(batch) if clean else batch
        return [row if isinstance(row, str) else " ".join(row) for row in rows]

    if source.kind == "tokenizer" and (clean or (rules.split != "words" and not rules.ngrams)):
        tokenizer = legacy_text.Tokenizer()
        vars(tokenizer).update(from_tokenizer.completed(source.content))
        return Reference(
            "Keras's Tokenizer",
            lambda batch: tokenizer.texts_to_sequences(prepared(batch)),
            lambda batch, mode: tokenizer.texts_to_matrix(prepared(batch), mode),
        )
    is_layer = source.kind == "layer" and (clean or not stem)
    layer = live_layers.live_layer(source.content, bare if clean else vocab) if is_layer else None
    if layer is None:
        return Reference(None, lambda batch: (bare if clean else vocab).encode(as_texts(batch)))
    return Reference(
        f"Keras's {type(layer).__name__}",
        lambda batch: live_layers.ids_from(layer, as_texts(batch)),
        lambda batch, _: live_layers.bags_from(layer, as_texts(batch)),
    )


def _checked(cleaned: object) -> Cleaned:
    if not isinstance(cleaned, str | list):
        raise VocabError(f"`clean` must return a text or a list of words, not {cleaned!r:.60}.")
    return cleaned


def _cleaned(text: str, rules: TextRules) -> str:
    text = unicodedata.normalize(rules.normalize, text) if rules.normalize else text
    if rules.strip_accents:
        text = "".join(
            c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn"
        )
    return text.lower() if rules.lowercase else text


def _by_rules(text: str, rules: TextRules, stem: Stemmer | None) -> Cleaned:
    """As old code that did what the rules say."""
    if rules.stop_words_first:
        folded = str.lower if rules.stop_words_first == "lowercased" else str
        listed = set(map(folded, rules.stop_words))
        text = " ".join(word for word in text.split() if folded(word) not in listed)
    for pattern, replacement in rules.raw_substitutions:
        text = re.sub(pattern, replacement, text)
    text = text if rules.substitute_first or not rules.substitutions else _cleaned(text, rules)
    for pattern, replacement in rules.substitutions:
        text = re.sub(pattern, replacement, text)
    text = _cleaned(text, rules)
    dropped = set() if rules.stop_words_first else {_cleaned(w, rules) for w in rules.stop_words}
    if rules.split == "spaces" or rules.pieces_first:
        words = text.split()
    elif rules.split == "separator" and (dropped or stem):
        words = legacy_text.text_to_word_sequence(text, rules.filters, False, rules.separator)
    else:
        return text
    stems = list(filter(None, (stem(w) if stem else w for w in words if w not in dropped)))
    return " ".join(stems) if rules.pieces_first and rules.split != "spaces" else stems
