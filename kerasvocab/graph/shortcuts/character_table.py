"""What the full rules do to each character, for the short cuts.

That is known for a character that is cleaned to one other, whatever stands beside it. The table
also flags the pairs of neighbours for which it may not hold. It is filled by running the full
rules, so it cannot drift from them.
"""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays, utf8
from kerasvocab.graph.rules import normalize
from kerasvocab.graph.rules.splitting import Splitter
from kerasvocab.unicode import unicode_tables

# An entry is, from its lowest bit: the cleaned character, its conflicts, its traits, and its role.
# The table may be wrong for a character whose conflicts share a flag with the traits of the one
# before it. A vowel sign conflicts with NO_BASE, which is a trait of a space.
CONFLICTS, TRAITS, ROLE = 17, 23, 29
POINT_MASK, FLAG_MASK = (1 << CONFLICTS) - 1, 63
SEPARATOR, APOSTROPHE, SINGLE, LETTER = range(4)
ANYTHING, NO_BASE, SIGMA, _COMPOSING, _LATER_MARK, _MUCH_LATER_MARK = (1 << n for n in range(6))
SIZE = 0x1FB01  # the last entry stands for all later characters
_UNFIT = -1
_PROBED = np.r_[0:0xD800, 0xE000:0xFFFD, 0x1F000:0x1FB00].astype(np.int32)  # with the emoji
_NUKTA, _THAI_TONE = 7, 107  # combining classes that are often stacked, and in the right order


class CharacterTable:
    def __init__(self, splitter: Splitter, terminator: str) -> None:
        self.rules, self.terminator = splitter.rules, terminator
        with tf.init_scope(), tf.device(arrays.HOST):
            self.entries = entries = _entries_for(splitter)
            lone_apostrophe = _probe(splitter, np.array([ord("'")], np.int32), "|?|")
        self.keeps_apostrophes = bool(lone_apostrophe[0, 0, 1])
        self.images, self.roles = entries & POINT_MASK, entries >> ROLE
        self.conflicts, self.traits = (
            entries >> CONFLICTS & FLAG_MASK,
            entries >> TRAITS & FLAG_MASK,
        )


@functools.lru_cache(maxsize=32)
def table_for(splitter: Splitter) -> CharacterTable | None:
    """None for rules that no table can stand for."""
    terminator = splitter.terminator
    if terminator is None or (end := ord(terminator)) >= SIZE:
        return None
    table = CharacterTable(splitter, terminator)
    return None if table.conflicts[end] & ANYTHING or table.roles[end] == LETTER else table


def _probe(splitter: Splitter, points: np.ndarray, pattern: str) -> np.ndarray:
    """Is it kept, does it start a word, what does it become: for each point and pattern place.

    In the pattern, "?" is the point, "a" a letter and "|" the end of a text.
    """
    rules = splitter.rules
    letter = next(
        ord(c)
        for c in "ʃʒʁʕ" + "".join(map(chr, range(0xA500, 0xA600)))
        if c not in rules.filters + rules.separator
    )
    fixed = {"|": utf8.BOUNDARY, "a": letter}
    columns = [
        np.full_like(points, fixed[place]) if place in fixed else points for place in pattern
    ]
    probes = np.stack(columns, axis=1).ravel()
    marks = splitter.mark(tf.constant(probes))
    found = np.full((3, len(probes)), _UNFIT, np.int32)
    found[:, slice(None) if marks.places is None else marks.places.numpy()] = (
        marks.kept,
        marks.starts,
        marks.points,
    )
    return found.reshape(3, len(points), len(pattern))


def _roles(splitter: Splitter) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cleaned character: its role, whether it needs a letter before it, and its form."""
    kept, starts, forms = _probe(splitter, _PROBED, "|a?a|??|a?|")
    between, after_it, alone, doubled, at_end = 2, 3, 5, 6, 9
    joins = (kept[:, between] == 1) & (starts[:, between] == 0) & (starts[:, after_it] == 0)
    ends_word = (kept[:, at_end] == 1) & (starts[:, at_end] == 0)
    is_single = (kept[:, [between, alone, doubled]] == 1).all(1) & (
        starts[:, [between, after_it, doubled]] == 1
    ).all(1)
    is_separator = (kept[:, between] == 0) & (starts[:, after_it] == 1)
    roles, needs_base, written = np.full((3, SIZE), _UNFIT, np.int32)
    roles[_PROBED] = np.select(
        [joins & ends_word, joins, is_single, is_separator],
        [LETTER, APOSTROPHE, SINGLE, SEPARATOR],
        _UNFIT,
    )
    roles[list(map(ord, splitter.context_characters))] = _UNFIT
    needs_base[_PROBED], written[_PROBED] = (
        joins & ends_word & (kept[:, alone] == 0),
        forms[:, between],
    )
    return roles, needs_base == 1, written


def _entries_for(splitter: Splitter) -> np.ndarray:
    rules = splitter.rules
    roles, needs_base, written = _roles(splitter)
    cleaned = normalize.each_alone(_PROBED, rules)
    values, splits = np.minimum(cleaned.values, SIZE - 1), cleaned.splits
    lengths, images = np.diff(splits), np.append(values, 0)[splits[:-1]]
    is_visible = (roles[values] != SEPARATOR) & ~needs_base[values]  # as "´" is a space and a mark
    visible_parts = arrays.flag_counts(cleaned, is_visible)
    only_parts = (lengths > 0) & (roles[images] == SEPARATOR) & (visible_parts == 0)
    role = np.where(lengths == 1, roles[images], np.where(only_parts, SEPARATOR, _UNFIT))
    conflicts = np.where(needs_base[images], NO_BASE, 0)
    traits = np.where(role == LETTER, ANYTHING, ANYTHING | NO_BASE)

    table = unicode_tables.load(rules.tables)
    form = normalize.each_alone(
        _PROBED, dataclasses.replace(rules, lowercase=False, strip_accents=False)
    )
    normal = np.append(form.values, 0)[form.splits[:-1]]  # before any case or accent is lost
    if rules.normalize or rules.strip_accents:
        classes = np.zeros(utf8.POINT_COUNT, np.int32)
        marks, numbers = np.transpose(table["combining"])
        classes[marks] = numbers
        pairs = np.array(table["compositions"] + normalize.hangul_compositions())
        stacks, composes = classes[normal], np.isin(normal, pairs[:, 1])
        is_base = np.isin(normal, [*pairs[:, 0], *(row[0] for row in table["canonical"])])
        conflicts |= np.where(composes, _COMPOSING, 0)
        conflicts |= np.select(
            [stacks == _THAI_TONE, stacks > 0], [_MUCH_LATER_MARK, _LATER_MARK], 0
        )
        traits |= np.where(is_base | (stacks > 0), _COMPOSING, 0)
        traits |= np.where(stacks > _NUKTA, _LATER_MARK, 0) | np.where(
            stacks > _THAI_TONE, _MUCH_LATER_MARK, 0
        )
        # These can compose with an ASCII separator, which `pieces` does not show.
        role[((normal >= 0x300) & (normal < 0x370)) | ((stacks > 0) & (stacks < _NUKTA))] = _UNFIT
        role[(lengths > 1) & (stacks > 0)] = _UNFIT
        traits |= np.where(lengths > 1, _COMPOSING | _LATER_MARK | _MUCH_LATER_MARK, 0)
    if rules.lowercase is True:
        traits |= np.where(normal == ord("Σ"), SIGMA, 0)
        conflicts |= np.where(normalize.is_cased(tf.constant(normal, tf.int32)), 0, SIGMA)

    conflicts = np.where(role == _UNFIT, ANYTHING, conflicts)
    entries = np.full(SIZE, ANYTHING << CONFLICTS | ANYTHING << TRAITS, np.int32)
    entries[_PROBED] = (
        np.maximum(written[images], 0)
        | conflicts << CONFLICTS
        | traits << TRAITS
        | np.maximum(role, 0) << ROLE
    )
    return entries
