"""Which characters need no cleaning, or none before a substitution."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from kerasvocab.graph.arrays import Rows, flag_counts
from kerasvocab.graph.rules import normalize
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns

_COMMON = np.r_[0x80:0x3400, 0x4E00:0xA000, 0xAC00:0xD7A4, 0xE000:0xFFFD, 0x1F000:0x1FB00].astype(
    np.int32
)


@functools.lru_cache(maxsize=32)
def untouched_characters(rules: TextRules, readers: tuple[str, ...] | None) -> patterns.Ranges:
    """ASCII, and the common characters that these rules leave as they are, wherever they stand.

    With `readers`, also those whose cleaning these patterns could not notice.
    """
    with tf.init_scope():
        cleaned = normalize.each_alone(_COMMON, rules)
        is_fit = _are_equal(cleaned, Rows(_COMMON, np.arange(len(_COMMON) + 1)))
        if readers is not None and not is_fit.all():
            is_final = _are_equal(cleaned, normalize.each_alone(_COMMON, rules, rules))
            is_final &= (
                flag_counts(cleaned, cleaned.values == ord("σ")) == 0
            )  # which may be a final one
            is_fit |= is_final & np.all([_is_unnoticed(cleaned, each) for each in readers], axis=0)
        if rules.normalize or rules.strip_accents:
            composing = dataclasses.replace(rules, normalize=rules.normalize or "NFC")
            is_fit &= ~normalize.leans_back(tf.constant(_COMMON), composing).numpy()
    is_untouched = np.zeros(_COMMON[-1] + 1, bool)
    is_untouched[:0x80], is_untouched[_COMMON] = True, is_fit
    return patterns.ranges_of(is_untouched)


def _are_equal(first: Rows, second: Rows) -> np.ndarray:
    lengths = np.diff(first.splits)
    shifts = np.repeat(second.splits[:-1] - first.splits[:-1], lengths)
    others = second.values.take(np.arange(len(first.values)) + shifts, mode="clip")
    return (lengths == np.diff(second.splits)) & (flag_counts(first, first.values != others) == 0)


def _is_unnoticed(cleaned: Rows, pattern: str) -> np.ndarray:
    """Whether it treats each character as it does the cleaned ones, however many those are."""
    lengths = np.diff(cleaned.splits)
    is_alike, counters = lengths > 0, np.zeros_like(lengths)
    for ranges, is_run in patterns.character_sets(pattern):
        edges = (np.reshape(patterns.union(ranges), [-1, 2]) + [0, 1]).ravel()
        before, after = (np.searchsorted(edges, p, "right") % 2 for p in (_COMMON, cleaned.values))
        is_alike &= flag_counts(cleaned, after) == before * lengths
        counters += before * (1 if is_run else 2)  # two runs could share the cleaned ones
    return is_alike & ((lengths == 1) | (counters < 2))
