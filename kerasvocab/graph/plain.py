"""A handful of string ops that split most Western text, where the full rules take hundreds.

That decides the time of a small batch. It holds for texts made of plain characters: those that the
full rules, when asked, either keep as they are or treat as a separator.
"""

import dataclasses
import functools

import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.splitting import splitter_for
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, token_bytes, unicode_tables

_FILLER = "ʃ"  # a letter that no rule changes
_APOSTROPHES = "'‘’"


def _candidates() -> list[str]:
    """Latin, Greek, Cyrillic, Hebrew, Arabic and punctuation, less the marks: they compose."""
    marks = set(unicode_tables.characters(unicode_tables.UNICODE, "mark"))
    return [char for char in map(chr, [*range(0x700), *range(0x1E00, 0x20D0)]) if char not in marks]


class PlainSplitter:
    def __init__(self, rules: TextRules) -> None:
        self._lowercases, self._joins_at_apostrophes = bool(rules.lowercase), rules.split == "words"
        candidates = _candidates()
        probes = [token_bytes.to_bytes((char + _FILLER) * 2) for char in candidates]
        found, splits = (
            part.numpy() for part in splitter_for(rules).words(arrays.string_tensor(probes))
        )
        kept, separators = "", ""
        for char, probe, start, end in zip(candidates, probes, splits, splits[1:], strict=False):
            words = list(found[start:end])
            if words == [probe.lower() if self._lowercases else probe]:
                kept += char
            elif words == [_FILLER.encode()] * 2:
                separators += char
        apostrophes = _APOSTROPHES if self._joins_at_apostrophes else ""
        self._plain = patterns.any_of(kept + separators + apostrophes) + "*"
        self._delimiters = "".join(filter(str.isascii, separators))
        self._other_separators = patterns.any_of(separators.lstrip(self._delimiters))
        if self._joins_at_apostrophes:
            gap = patterns.any_of(separators + "'")
            self._other_separators += f"|^'{gap}*|{gap}*'$"
            self._other_separators = f"{gap}*(?:{gap}'|'{gap}){gap}*|{self._other_separators}"

    def can_split(self, texts: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.strings.regex_full_match(texts, self._plain), axis=0)

    def __call__(self, texts: tf.Tensor) -> Rows:
        if self._lowercases:
            texts = tf.strings.lower(texts)
        if self._joins_at_apostrophes:
            texts = tf.strings.regex_replace(texts, f"[{_APOSTROPHES[1:]}]", "'")
        texts = tf.strings.regex_replace(texts, self._other_separators, " ")
        return arrays.split_at_bytes(texts, self._delimiters)


def plain_splitter(rules: TextRules) -> PlainSplitter | None:
    splitter = splitter_for(rules)
    if (
        not (splitter.can_cut and splitter.ascii_pieces_are_words)
        or _FILLER in rules.filters + rules.separator
    ):
        return None
    return _cached(dataclasses.replace(rules, substitutions=(), stop_words=()))


_cached = functools.lru_cache(maxsize=32)(PlainSplitter)
