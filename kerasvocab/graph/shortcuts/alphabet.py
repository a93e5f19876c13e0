"""The character table as regular expressions, and the ways in which people spell a word."""

import unicodedata
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from kerasvocab.graph.rules import normalize
from kerasvocab.graph.shortcuts.character_table import (
    APOSTROPHE,
    LETTER,
    NO_BASE,
    SEPARATOR,
    SIGMA,
    SINGLE,
    SIZE,
    CharacterTable,
)
from kerasvocab.unicode import patterns

_POINTS = np.arange(SIZE)
_BLOCK_BITS = 7
# Latin and its punctuation turn up in any language.
_EVERYWHERE = np.r_[0:0x180, 0x2000:0x2080]


def _any(is_member: np.ndarray) -> str:
    return patterns.any_in(patterns.ranges_of(is_member))


def _points_of(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


class Alphabet:
    """Patterns drawn from the character table, which go into detail for the scripts of some words.

    They apply to a text whose ASCII is lowercased already, if the rules lowercase.
    """

    def __init__(self, table: CharacterTable, words: list[str]) -> None:
        self._table, self._conflicts = (
            table,
            table.conflicts & ~SIGMA,
        )  # the cuts see to sigma
        used = np.concatenate([_points_of("".join(words)), _EVERYWHERE])
        self._is_near = np.isin(_POINTS >> _BLOCK_BITS, np.unique(used >> _BLOCK_BITS))
        self._is_letter = self._is_near & (table.images == _POINTS) & (table.roles == LETTER)
        self._is_base = self._is_letter & (self._conflicts == 0)
        self._capitals = dict(self._find_capitals())
        self._has_sigma = ord("σ") in self._capitals
        self._capitals |= {ord("ς"): ord("Σ")} if self._has_sigma else {}
        self._apostrophes = [char for char in "'’" if table.roles[ord(char)] == APOSTROPHE]
        self._respelled = {*map(chr, self._capitals.values()), *self._apostrophes} - {"'"}

    def _find_capitals(self) -> Iterator[tuple[int, int]]:
        """Each letter beyond ASCII that has one, with a capital that is cleaned to it."""
        table = self._table
        for point in np.flatnonzero(self._is_base & (_POINTS >= 0x80)).tolist():
            capital = min(ord(chr(point).upper()[0]), SIZE - 1)
            is_fit = table.roles[capital] == LETTER and not self._conflicts[capital]
            if capital != point and is_fit and table.images[capital] == point:
                yield point, capital

    def _of_role(self, role: int) -> np.ndarray:
        return (self._table.roles == role) & (self._conflicts == 0)

    def _is_separator(self) -> np.ndarray:
        is_cased = self._has_sigma & (self._table.conflicts != SIGMA)
        return self._of_role(SEPARATOR) & ~is_cased

    def separators(self) -> str:
        """Matches what parts two words.

        An apostrophe does so only beside a separator, and a vowel sign only after one.
        """
        is_separator, is_apostrophe = self._is_separator(), self._of_role(APOSTROPHE)
        is_stray = is_apostrophe | self._is_letter & (self._conflicts & NO_BASE > 0)
        sign, mark = _any(is_separator & (ord(" ") != _POINTS)), _any(is_apostrophe)
        more = _any(is_separator | is_stray)
        return rf"(?:{mark}*{sign}|{mark}+(?: |\z)|(?:\A| ){_any(is_stray)}){more}*"

    def loose_sigma(self) -> str | None:
        """Matches a text with a capital sigma that is final or not by what lies beyond a stop."""
        if not self._has_sigma:
            return None
        is_skipped = normalize.is_case_ignorable(tf.constant(self._table.images)).numpy()
        stop, skipped = _any(is_skipped & self._is_separator()), _any(is_skipped) + "*"
        other = "[^" + _any(self._is_separator())[1:]
        return rf"\C*(?:Σ{skipped}{stop}{other}|{stop}{skipped}Σ)\C*"

    def plain_word(self) -> str:
        """Matches a piece that is one word, and is among the `spellings` of that word."""
        table, is_base = self._table, self._is_base
        is_mark = self._is_letter & (self._conflicts == NO_BASE)
        pairs = [
            _any(is_base & (table.traits & conflicts & ~NO_BASE == 0))
            + _any(self._is_letter & (self._conflicts == conflicts))
            for conflicts in np.unique(self._conflicts[self._is_letter]).tolist()
            if conflicts & ~NO_BASE
        ]
        syllable = f"(?:{'|'.join([_any(is_base), *pairs])}){_any(is_mark)}*"
        is_capital = np.isin(_POINTS, list(self._capitals.values()))
        in_capitals = is_capital | is_base & ~np.isin(_POINTS, list(self._capitals))
        endings = "|".join(f"(?:{mark}{_any(is_base)}+)*" for mark in self._apostrophes)
        foreign, single = ((table.images == _POINTS) & self._of_role(r) for r in (LETTER, SINGLE))
        return (
            f"(?:{_any(is_capital)}|{syllable})(?:{syllable})*(?:{endings})"
            f"|{_any(in_capitals)}+|{_any(foreign)}+|{_any(single)}"
        )

    def spellings(self, word: str) -> set[str]:
        """None for a word that is itself spelled in such a way, as no text can yield it."""
        capitals = self._capitals
        if not self._respelled.isdisjoint(word):
            return set()
        found = {word, word[:1].translate(capitals) + word[1:], word.translate(capitals)}
        if "'" in word:
            found |= {each.replace("'", mark) for each in found for mark in self._apostrophes}
        return found

    def stands_alone(self, piece: str) -> bool:
        """Whether nothing beyond the separators around it can change this piece."""
        table, points = self._table, np.minimum(_points_of(piece), SIZE - 1)
        is_starter = piece and unicodedata.category(piece[0]) in ("Lu", "Ll", "So")  # İ, flags
        leans_back = piece and self._conflicts[points[0]] and not is_starter
        return bool(piece) and not (leans_back or (table.traits[points] & SIGMA).any())
