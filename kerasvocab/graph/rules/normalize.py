"""Unicode normalization, accent stripping and lowercasing, on code points."""

import functools

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.rules.point_maps import Expansion, PointMap
from kerasvocab.graph.utf8 import BOUNDARY, POINT_COUNT
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables

_CAPITAL_SIGMA, _FINAL_SIGMA = 0x3A3, 0x3C2
_CASED, _CASE_IGNORABLE = 1, 2
_SYLLABLE, _LEADING, _VOWEL, _TRAILING = 0xAC00, 0x1100, 0x1161, 0x11A7


def clean(points: tf.Tensor, rules: TextRules) -> tf.Tensor:
    if rules.normalize:
        points = _normal_form(rules.tables, rules.normalize)(points)
    if rules.split == "bert":
        points = _clean_for_bert(points, rules.tables)
    if rules.strip_accents:
        points = _without(_normal_form(rules.tables, "NFD")(points), rules.tables, "accent")
    if rules.lowercase == "ascii":
        points = tf.where((points >= ord("A")) & (points <= ord("Z")), points + 32, points)
    elif rules.lowercase:
        if rules.tables == unicode_tables.UNICODE:  # `tokenizers` knows no final sigma
            points = arrays.when(tf.reduce_any(points == _CAPITAL_SIGMA), _final_sigmas, points)
        points = _lower(rules.tables)(points)
    return points


@functools.cache
def _members(tables: str, key: str) -> PointMap:
    return PointMap.of_classes((1, unicode_tables.load(tables)[key]))


def _without(points: tf.Tensor, tables: str, key: str) -> tf.Tensor:
    return arrays.take(points, arrays.positions(_members(tables, key)(points) == 0))


def _clean_for_bert(points: tf.Tensor, tables: str) -> tf.Tensor:
    """Drop control characters, and put spaces around Han characters."""
    points = _without(points, tables, "control")
    at = arrays.positions(_members(tables, "han")(points))
    spaced = tf.pad(arrays.take(points, at)[:, None], [[0, 0], [1, 1]], constant_values=ord(" "))
    inserts = arrays.Rows(tf.reshape(spaced, [-1]), tf.range(tf.size(at) + 1) * 3)
    return arrays.splice(arrays.Rows(points, tf.constant([0])), at, inserts).values


@functools.cache
def _lower(tables: str) -> Expansion:
    return Expansion(unicode_tables.load(tables)["lower"])


@functools.cache
def _case_classes() -> PointMap:
    table = unicode_tables.load(unicode_tables.UNICODE)
    return PointMap.of_classes((_CASED, table["cased"]), (_CASE_IGNORABLE, table["case_ignorable"]))


def is_cased(points: tf.Tensor) -> tf.Tensor:
    """Whether a capital sigma before each of these is sure not to be final."""
    return _case_classes()(points) == _CASED


def is_case_ignorable(points: tf.Tensor) -> tf.Tensor:
    """Whether a capital sigma looks past each of these, to tell if it is final."""
    return _case_classes()(points) == _CASE_IGNORABLE


def leans_back(points: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Whether normalizing can join each code point to the one before it, or move it past that."""
    return _normal_form(rules.tables, rules.normalize).leaning(points) > 0


def _final_sigmas(points: tf.Tensor) -> tf.Tensor:
    classes = _case_classes()(points)
    at = arrays.positions(classes != _CASE_IGNORABLE)
    cased, visible = arrays.take(classes, at) == _CASED, arrays.take(points, at)
    is_final = (visible == _CAPITAL_SIGMA) & arrays.previous(cased) & ~arrays.following(cased)
    return arrays.put(points, at, tf.where(is_final, _FINAL_SIGMA, visible))


def hangul_compositions() -> list[list[int]]:
    rows = []
    for index in range(19 * 21):
        syllable = _SYLLABLE + index * 28
        rows.append([_LEADING + index // 21, _VOWEL + index % 21, syllable])
        rows += [[syllable, _TRAILING + t, syllable + t] for t in range(1, 28)]
    return rows


class _NormalForm:
    """Unicode Standard Annex 15: decompose, put the marks in order, and compose."""

    def __init__(self, tables: str, form: str) -> None:
        table = unicode_tables.load(tables)
        hangul = hangul_compositions()
        decompositions = table["compatible" if form == "NFKC" else "canonical"]
        self._composes = form != "NFD"
        if not self._composes:  # where they are composed again, syllables can stay whole
            jamo: dict[int, list[int]] = {}
            for first, second, syllable in hangul:
                jamo[syllable] = [*jamo.get(first, [first]), second]
            decompositions = decompositions + [[point, *parts] for point, parts in jamo.items()]
        self._decompose = Expansion(decompositions)

        pairs = np.array(sorted(table["compositions"] + hangul), np.int64)
        self._pair_keys = np.append((pairs[:, 0] << 32) + pairs[:, 1], POINT_COUNT << 32)
        self._composites = np.append(pairs[:, 2], 0).astype(np.int32)
        traits = np.zeros(POINT_COUNT, np.int32)  # twice the combining class, plus 1 if it composes
        marks, classes = np.transpose(table["combining"])
        traits[marks] = classes * 2
        traits[np.unique(pairs[:, 1])] += 1
        self._traits = PointMap(traits)

        leaning = traits > 0
        leaning[[row[0] for row in decompositions]] = traits[[row[1] for row in decompositions]] > 0
        self.leaning = PointMap(leaning)

        unstable = traits > 0
        unstable[[row[0] for row in decompositions]] = True
        if self._composes:
            canonical = {row[0]: row for row in table["canonical"]}
            composites = set(self._composites.tolist())
            unstable[
                [r[0] for r in decompositions if r[0] in composites and r == canonical[r[0]]]
            ] = 0
        self._unstable = PointMap(unstable)

    def __call__(self, points: tf.Tensor) -> tf.Tensor:
        may_change = tf.reduce_max(self._unstable(points)) > 0
        points = arrays.when(may_change, self._decompose_in_order, points)
        if not self._composes:
            return points
        return tf.while_loop(
            lambda _, changed: changed,
            lambda points, _: self._compose_once(points),
            (points, may_change),
            shape_invariants=(tf.TensorShape([None]), tf.TensorShape([])),
        )[0]

    def _decompose_in_order(self, points: tf.Tensor) -> tf.Tensor:
        points = self._decompose(points)
        return _sort_marks(points, arrays.shifted_right(self._traits(points), 1))

    def _compose_once(self, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Join each starter with the first character that it can take."""
        traits = self._traits(points)
        classes = arrays.shifted_right(traits, 1)
        before = arrays.previous(classes)
        at = arrays.positions(~arrays.is_even(traits) & ((before == 0) | (before < classes)))
        starters = arrays.take(arrays.latest(classes == 0), at - 1)
        keys = arrays.pair_keys(arrays.take(points, starters), arrays.take(points, at))
        slots, is_pair = arrays.find(self._pair_keys, keys)
        found = arrays.positions(is_pair)
        owners = tf.pad(arrays.take(starters, found), [[1, 0]], constant_values=-1)
        found = arrays.take(found, arrays.positions(arrays.lengths_of(owners)))
        composites = arrays.take(self._composites, arrays.take(slots, found))
        points = arrays.put(points, arrays.take(starters, found), composites)
        points = arrays.put(points, arrays.take(at, found), -tf.ones_like(found))
        return arrays.take(points, arrays.positions(points >= 0)), tf.size(found) > 0


def _sort_marks(points: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    at = arrays.positions(classes)
    keys = arrays.pair_keys(arrays.take(arrays.latest(classes == 0), at), arrays.take(classes, at))
    order = tf.math.top_k(-keys, tf.size(keys)).indices  # stable: of equals, the first comes first
    return arrays.put(points, at, arrays.take(points, arrays.take(at, order)))


_normal_form = functools.cache(_NormalForm)


def each_alone(points: np.ndarray, *passes: TextRules) -> arrays.Rows:
    """For each of these characters, what it is cleaned to by itself. Runs eagerly."""
    alone = np.insert(points, np.arange(len(points) + 1), BOUNDARY)
    cleaned = functools.reduce(clean, passes, tf.constant(alone)).numpy()
    ends = np.flatnonzero(cleaned == BOUNDARY)
    return arrays.Rows(np.delete(cleaned, ends), ends - np.arange(len(ends)))


def stable_characters() -> list[tuple[int, int]]:
    """Ranges of common characters that shield what is before them from what comes after.

    "a" is one: however a text goes on after it, the part before it is cleaned the same. A
    combining accent is not, as normalization can reorder it with later ones.
    """
    table = unicode_tables.load(unicode_tables.UNICODE)
    alphabets = [(0x20, 0x7E), (0xC0, 0x24F), (0x3A4, 0x3CE), (0x400, 0x481), (0x904, 0x939)]
    hebrew_and_arabic = [(0x5D0, 0x5EA), (0x621, 0x64A), (0xFB50, 0xFDFB)]
    thai_and_cjk = [(0xE01, 0xE2E), (0x3041, 0x3096), (0x4E00, 0x9FFF), (0xAC00, 0xD7A3)]
    common = sorted(alphabets + hebrew_and_arabic + thai_and_cjk)
    return patterns.without(common, [*table["case_ignorable"], *table["mark"]])
