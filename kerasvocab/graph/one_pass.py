"""The short cut for any script: one table says what the full rules do to each character.

That holds for a character that is cleaned to one other, whatever stands beside it. The table also
flags the pairs of neighbours for which it may not hold, and a text with such a pair is left to the
full rules. The table is filled by running those rules, so it cannot drift from them.
"""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays, normalize, utf8
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.splitting import Splitter
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables

# An entry is, from its lowest bit: the cleaned character, what it fears of the character before
# it, what it does to the one after it, and its role.
_FEARS, _CAUSES, _ROLE = 17, 23, 29
_POINT_MASK = (1 << _FEARS) - 1
_SEPARATOR, _APOSTROPHE, _SINGLE, _LETTER = range(4)
_UNFIT = -1
_ANYTHING, _NO_BASE, _SIGMA, _COMPOSING, _LATER_MARK, _MUCH_LATER_MARK = (1 << n for n in range(6))
_PROBED = np.r_[0:0xD800, 0xE000:0xFFFD, 0x1F000:0x1FB00].astype(np.int32)  # with the emoji
_TABLE_SIZE = 0x1FB01  # its last entry stands for all later characters
_NUKTA, _THAI_TONE = 7, 107  # combining classes that are often stacked, and in the right order


class Doubts(NamedTuple):
    """Where the table may not hold."""

    places: tf.Tensor  # of the code points, in a column
    splits: tf.Tensor  # which code points belong to which text

    def texts(self) -> tf.Tensor:
        """The numbers of the texts whose words may be wrong, with repeats."""
        return arrays.search(self.splits[1:], tf.cast(self.places, tf.int32) + 1)


class Words(NamedTuple):
    """A batch's words, as places in its cleaned code points."""

    points: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor
    splits: tf.Tensor  # which words belong to which text
    doubts: Doubts

    def spell(self, at: tf.Tensor | None = None) -> tf.Tensor:
        """All words or some, in UTF-32, for which no code point has to be encoded."""
        starts, lengths = (
            part if at is None else take(part, at) for part in (self.starts, self.lengths)
        )
        return arrays.slices_of(self.points, starts, lengths)


class OnePass:
    def __init__(self, splitter: Splitter, terminator: str) -> None:
        self._terminator = terminator
        with tf.init_scope(), tf.device(arrays.HOST):
            self._table = _table_for(splitter)
            self._keeps_apostrophes = bool(
                _probe(splitter, np.array([ord("'")], np.int32), "|?|")[0, 0, 1]
            )
        roles = self._table >> _ROLE
        self._has_apostrophes, self._has_singles = (_APOSTROPHE in roles), (_SINGLE in roles)
        self._is_terminator_kept = roles[ord(terminator)] != _SEPARATOR
        ending = int(self._table[ord(terminator)])
        self.is_usable = not ending & _ANYTHING << _FEARS and ending >> _ROLE != _LETTER
        # It uses no table of a vocabulary's, so its calls can be inlined and run side by side.
        self.words = arrays.subgraph(self._words, inline=True)

    def are_single(self, characters: list[int]) -> np.ndarray:
        """Whether each is a word by itself, as a Han character is."""
        return self._table[np.minimum(characters, _TABLE_SIZE - 1)] >> _ROLE == _SINGLE

    def plain_word(self, near: list[int]) -> str:
        """A pattern for words that the rules leave as they are, in the scripts of `near`."""
        points = np.arange(_TABLE_SIZE)
        is_letter = (self._table >> _ROLE == _LETTER) & (self._table & _POINT_MASK == points)
        is_letter &= np.isin(points >> 7, np.array([0, *near]) >> 7)
        is_letter &= self._table & _SIGMA << _CAUSES == 0
        first, later = (
            np.flatnonzero(is_letter & (self._table & (63 - harmless) << _FEARS == 0)).tolist()
            for harmless in (_SIGMA, _SIGMA | _NO_BASE)
        )
        ranges = (patterns.union([(p, p) for p in listed]) for listed in (first, later))
        return "".join(map(patterns.any_in, ranges)) + "*"

    def _words(self, texts: tf.Tensor) -> Words:
        ended = tf.strings.join([texts, self._terminator])
        splits, raw = tf.raw_ops.UnicodeDecode(
            input=ended, input_encoding="UTF-8", Tsplits=tf.int32
        )
        terminator = self._table[ord(self._terminator)]
        padded = tf.pad(
            take(self._table, tf.minimum(raw, _TABLE_SIZE - 1)),
            [[1, 1]],
            constant_values=terminator,
        )
        before, entries = padded[:-2], padded[1:-1]
        clashes = bitwise.bitwise_and(
            bitwise.bitwise_and(bitwise.right_shift(before, _CAUSES - _FEARS), entries),
            63 << _FEARS,
        )
        doubts = Doubts(tf.where(clashes), splits)

        is_letter = padded >= _LETTER << _ROLE
        in_run = is_letter[1:-1]
        is_single = (entries >= _SINGLE << _ROLE) & ~in_run if self._has_singles else None
        if self._has_apostrophes:
            is_apostrophe = tf.equal(bitwise.right_shift(entries, _ROLE), _APOSTROPHE)
            in_run |= is_apostrophe & is_letter[:-2] & is_letter[2:]
            if self._keeps_apostrophes:
                is_single |= is_apostrophe & ~in_run
        outside = tf.pad(~in_run, [[1, 1]], constant_values=True)
        opens, closes = in_run & outside[:-2], in_run & outside[2:]
        if is_single is not None:
            if self._is_terminator_kept:
                is_single = arrays.put(
                    is_single, splits[1:] - 1, tf.zeros_like(splits[1:], tf.bool)
                )
            opens, closes = opens | is_single, closes | is_single
        starts = arrays.positions(opens)
        lengths = arrays.positions(closes) - starts + 1
        points = bitwise.bitwise_and(entries, _POINT_MASK)
        return Words(points, starts, lengths, arrays.search(starts, splits), doubts)


@functools.lru_cache(maxsize=32)
def one_pass_for(splitter: Splitter) -> OnePass | None:
    terminator = splitter.terminator
    if terminator is None or ord(terminator) >= _TABLE_SIZE:
        return None
    made = OnePass(splitter, terminator)
    return made if made.is_usable else None


class OnePassIds(tf.Module):
    """From texts to ids, for a vocabulary in which each word is one token."""

    def __init__(self, one_pass: OnePass, known: dict[bytes, int], unknown: int) -> None:
        super().__init__()
        self._words = one_pass.words
        spelled = {word.decode("utf-8", "replace"): id for word, id in known.items()}
        commonest = [ord(word[0]) for word in itertools.islice(spelled, 1000) if word] or [0]
        self.is_unspaced = bool(one_pass.are_single(commonest).mean() > 0.3)
        self.is_ascii = all(map(str.isascii, itertools.islice(spelled, 200)))
        self._plain_word = rf"[\x00-\x7f]*|{one_pass.plain_word(commonest)}"
        self._by_spelling = arrays.string_table(
            {word.encode("utf-32-le"): id for word, id in spelled.items()}, unknown
        )
        if self.is_unspaced:  # where most words are one character, few strings have to be made
            single = {ord(word): id for word, id in spelled.items() if len(word) == 1}
            self._by_point = arrays.int_table(single, unknown, np.int32)

    def is_plain_word(self, pieces: tf.Tensor) -> tf.Tensor:
        """A quick test that many words fail. A piece in ASCII is always one word."""
        return tf.strings.regex_full_match(pieces, self._plain_word)

    def __call__(self, texts: tf.Tensor) -> tuple[Rows, Doubts]:
        words = self._words(texts)
        if not self.is_unspaced:
            return Rows(self._by_spelling.lookup(words.spell()), words.splits), words.doubts
        longer = arrays.positions(words.lengths > 1)
        ids = self._by_point.lookup(take(words.points, words.starts))
        ids = arrays.put(ids, longer, self._by_spelling.lookup(words.spell(longer)))
        return Rows(ids, words.splits), words.doubts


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
    roles, needs_base, written = np.full((3, _TABLE_SIZE), _UNFIT, np.int32)
    roles[_PROBED] = np.select(
        [joins & ends_word, joins, is_single, is_separator],
        [_LETTER, _APOSTROPHE, _SINGLE, _SEPARATOR],
        _UNFIT,
    )
    roles[list(map(ord, splitter.context_characters))] = _UNFIT
    needs_base[_PROBED], written[_PROBED] = (
        joins & ends_word & (kept[:, alone] == 0),
        forms[:, between],
    )
    return roles, needs_base == 1, written


def _cleaned(rules: TextRules) -> Rows:
    """Each probed character, cleaned by itself."""
    alone = np.insert(_PROBED, np.arange(len(_PROBED) + 1), utf8.BOUNDARY)
    points = normalize.clean(tf.constant(alone), rules).numpy()
    ends = np.flatnonzero(points == utf8.BOUNDARY)
    return Rows(np.minimum(np.delete(points, ends), _TABLE_SIZE - 1), ends - np.arange(len(ends)))


def _table_for(splitter: Splitter) -> np.ndarray:
    rules = splitter.rules
    roles, needs_base, written = _roles(splitter)
    values, splits = _cleaned(rules)
    lengths, images = np.diff(splits), np.append(values, 0)[splits[:-1]]
    is_visible = (roles[values] != _SEPARATOR) & ~needs_base[values]  # as "´" is a space and a mark
    visible_parts = np.diff(np.append(0, np.cumsum(is_visible))[splits])
    only_parts = (lengths > 0) & (roles[images] == _SEPARATOR) & (visible_parts == 0)
    role = np.where(lengths == 1, roles[images], np.where(only_parts, _SEPARATOR, _UNFIT))
    fears = np.where(needs_base[images], _NO_BASE, 0)
    causes = np.where(role == _LETTER, _ANYTHING, _ANYTHING | _NO_BASE)

    table = unicode_tables.load(rules.tables)
    form = _cleaned(dataclasses.replace(rules, lowercase=False, strip_accents=False))
    normal = np.append(form.values, 0)[form.splits[:-1]]  # before any case or accent is lost
    if rules.normalize or rules.strip_accents:
        classes = np.zeros(utf8.POINT_COUNT, np.int32)
        marks, numbers = np.transpose(table["combining"])
        classes[marks] = numbers
        pairs = np.array(table["compositions"] + normalize.hangul_compositions())
        stacks, composes = classes[normal], np.isin(normal, pairs[:, 1])
        is_base = np.isin(normal, [*pairs[:, 0], *(row[0] for row in table["canonical"])])
        fears |= np.where(composes, _COMPOSING, 0)
        fears |= np.select([stacks == _THAI_TONE, stacks > 0], [_MUCH_LATER_MARK, _LATER_MARK], 0)
        causes |= np.where(is_base | (stacks > 0), _COMPOSING, 0)
        causes |= np.where(stacks > _NUKTA, _LATER_MARK, 0) | np.where(
            stacks > _THAI_TONE, _MUCH_LATER_MARK, 0
        )
        # These can compose with an ASCII separator, which `pieces` does not show.
        role[((normal >= 0x300) & (normal < 0x370)) | ((stacks > 0) & (stacks < _NUKTA))] = _UNFIT
        role[(lengths > 1) & (stacks > 0)] = _UNFIT
        causes |= np.where(lengths > 1, _COMPOSING, 0)
    if rules.lowercase is True:
        causes |= np.where(normal == ord("Σ"), _SIGMA, 0)
        fears |= np.where(normalize.is_cased(tf.constant(normal, tf.int32)), 0, _SIGMA)

    fears = np.where(role == _UNFIT, _ANYTHING, fears)
    entries = np.full(_TABLE_SIZE, _ANYTHING << _FEARS | _ANYTHING << _CAUSES, np.int32)
    entries[_PROBED] = (
        np.maximum(written[images], 0)
        | fears << _FEARS
        | causes << _CAUSES
        | np.maximum(role, 0) << _ROLE
    )
    return entries
