"""The table lookups, as gathers from constants. A hash finds the slot, and the key decides."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.random import default_rng

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, strings, tables
from kerasvocab.graph.portable import packed
from kerasvocab.graph.portable.numbers import Packed, count, take
from kerasvocab.graph.seam import portable_form_of

_SEEDS = 50


def _places(keys: np.ndarray, queries: tf.Tensor) -> tf.Tensor:
    """Each query's place among the distinct keys, or else their number. None is negative."""
    keys, size = keys.astype(np.int64), len(keys)
    # Of a few numbers of buckets, the one whose fullest bucket is the smallest.
    buckets = min(range(size // 2 + 1, size // 2 + 60), key=lambda n: np.bincount(keys % n).max())
    order = np.argsort(keys % buckets, kind="stable").astype(np.int32)
    depth = np.bincount(keys % buckets).max()
    firsts = np.searchsorted(keys[order] % buckets, np.arange(buckets)).astype(np.int32)
    queries = tf.cast(queries, tf.int64)
    first: tf.Tensor = take(firsts, tf.cast(queries % buckets, tf.int32))
    tried = take(
        np.pad(order, (0, depth), "edge"), first[:, None] + np.arange(depth, dtype=np.int32)
    )
    return tf.reduce_min(tf.where(tf.equal(take(keys, tried), queries[:, None]), tried, size), 1)


def _string_places(keys: Sequence[bytes], queries: Packed) -> tf.Tensor:
    stored = packed.constant(keys)
    sizes = np.diff(stored.splits)
    within = np.arange(stored.splits[-1]) - np.repeat(stored.splits[:-1], sizes)
    for seed in range(_SEEDS):  # until no two keys have one hash
        weights = default_rng(seed).integers(1, 1 << 31, sizes.max() + 1)
        sums = np.append(0, np.cumsum((stored.data[:-1] + np.int64(1)) * weights[within]))
        if len(np.unique(hashes := np.diff(sums[stored.splits]))) == len(keys):
            break
    else:
        raise VocabError(f"{len(keys):,} tokens are too many for an ONNX or LiteRT file.")

    data, owners = packed.bytes_of(queries.data), arrays.row_numbers(queries.splits)
    steps = tf.minimum(tf.range(count(data)) - take(queries.splits, owners), sizes.max())
    terms = tf.cast(data + 1, tf.int64) * take(weights, steps)
    places = _places(hashes, arrays.lengths_of(take(arrays.splits_of(terms), queries.splits)))

    starts = take(stored.splits, places)
    at = tf.minimum(take(starts, owners) + steps, stored.splits[-1])
    differs = tf.cast(packed.bytes_of(take(stored.data, at)) != data, tf.int32)
    is_same = arrays.lengths_of(take(arrays.splits_of(differs), queries.splits)) == 0
    is_same &= take(np.append(sizes, 0).astype(np.int32), places) == packed.lengths(queries)
    return tf.where(is_same, places, len(keys))


def _found(table: tables.Table, queries: tf.Tensor | Packed) -> tuple[np.ndarray, tf.Tensor]:
    """The values with the default after them, and each query's place among those."""
    keys, values, default = table.contents()
    places = _string_places(list(keys), queries) if keys.dtype == object else _places(keys, queries)
    return np.append(values, np.array([default], values.dtype)), places


@portable_form_of(tables.Table.lookup)
def lookup(table: tables.Table, queries: tf.Tensor | Packed) -> tf.Tensor | Packed:
    values, places = _found(table, queries)
    return take(packed.constant(list(values)) if values.dtype == object else values, places)


@portable_form_of(tables.Table.lookup_pairs)
def lookup_pairs(table: tables.Table, queries: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    values, places = _found(table, queries)
    first, second = (part.astype(np.int32) for part in np.divmod(values, 1 << 32))
    return take(first, places), take(second, places)


@portable_form_of(arrays.find)
def find(ordered: np.ndarray, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return (places := _places(ordered, values)), places < len(ordered)


@portable_form_of(strings.is_among)
def is_among(texts: Packed, listed: Sequence[bytes]) -> tf.Tensor:
    return _string_places(listed, texts) < len(listed)
