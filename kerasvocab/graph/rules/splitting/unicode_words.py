"""Words in any script: runs of letters and digits, single Han characters, and emoji."""

import functools
import string
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import following, previous
from kerasvocab.graph.rules import cleaning
from kerasvocab.graph.rules.point_maps import PointMap, single
from kerasvocab.graph.rules.splitting.base import (
    DIGITS,
    LETTERS,
    Marks,
    WordSplitter,
    edges_of,
    is_any,
)
from kerasvocab.graph.rules.splitting.lanes import Lanes, after, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables

# A mark belongs to the character before it. The classes from _LETTER up are kept.
_OTHER, _DROPPED, _APOSTROPHE, _LETTER, _HAN, _SIGN, _EMOJI, _FLAG, _MARK = range(9)
_JOINER, _KEYCAP = 0x200D, 0x20E3
_SKIN_TONES = (0x1F3FB, 0x1F3FF)
_REACH = 8  # of the longest clitic from its apostrophe, with the character beyond it


@functools.cache
def _word_classes(keep_punctuation: bool) -> PointMap:
    table = unicode_tables.load(unicode_tables.UNICODE)
    variation_selectors = [(0xFE00, 0xFE0F), (0xE0100, 0xE01EF)]
    invisible = [(0, 0x1F), (0x7F, 0x9F), (0xD800, 0xDFFF), *table["space"]]
    return PointMap.of_classes(
        (_SIGN if keep_punctuation else _OTHER, [(0, patterns.LAST_POINT)]),
        (_OTHER, invisible),
        (_LETTER, table["letter"]),
        (_HAN, table["han"]),
        (_EMOJI, [*table["emoji"], _SKIN_TONES]),
        (_FLAG, [(0x1F1E6, 0x1F1FF)]),
        (_MARK, table["mark"]),
        (_DROPPED, [*table["format"], *variation_selectors]),
        (_MARK, [(0x200C, _JOINER), (0xE0020, 0xE007F)]),  # joiners, and the tags of regional flags
        (_OTHER, single("\u200b")),  # the zero-width space separates Thai and Khmer words
        (_APOSTROPHE, single("'‘’")),
    )


@functools.cache
def _clitic_windows(rules: TextRules) -> tuple[np.ndarray, np.ndarray]:
    """What stands around each clitic's apostrophe, and whether the clitic starts before it.

    0 is any character but a letter, and -1 any at all.
    """
    windows, starts_earlier = np.full((len(rules.clitics), 2 * _REACH + 1), -1, np.int32), []
    with tf.init_scope():
        cleaned = cleaning.clean_texts(tf.constant(rules.clitics), rules).numpy()
    for window, clitic in zip(windows, cleaned, strict=True):
        head, _, tail = clitic.decode().partition("'")
        left, right = (head, tail + "\0") if tail else ("\0" + head, "")
        for place, char in enumerate(f"{left}\0{right}", _REACH - len(left)):
            window[np.clip(place, 0, 2 * _REACH)] = ord(char)
        starts_earlier.append(bool(head and tail))
    return windows, np.array(starts_earlier)


class UnicodeWords(WordSplitter):
    terminator = " "

    def __init__(self, rules: TextRules) -> None:
        super().__init__(rules)
        self.can_cut = not rules.clitics
        self.context_characters = chr(_KEYCAP) + "'‘’" * bool(rules.clitics)

    def mark(self, points: tf.Tensor) -> Marks:
        classes = _word_classes(self.rules.keep_punctuation)(points)
        visible = arrays.positions(classes != _DROPPED)
        points, classes = arrays.take(points, visible), arrays.take(classes, visible)
        is_digit = (points >= ord("0")) & (points <= ord("9"))
        is_keycap = (following(points) == _KEYCAP) & (is_digit | is_any(points, "#*"))
        classes = tf.where(is_keycap, _EMOJI, classes)

        is_mark, is_letter, is_flag = classes == _MARK, classes == _LETTER, classes == _FLAG
        bases = arrays.take(classes, arrays.latest(~is_mark))
        base_before = previous(bases)
        after_letter = base_before == _LETTER
        inner_apostrophe = (classes == _APOSTROPHE) & after_letter & following(is_letter)
        points = tf.where(classes == _APOSTROPHE, ord("'"), points)
        starts_clitic = None
        if self.rules.clitics:
            letters = tf.where(bases == _LETTER, points, 0)
            inner_apostrophe, starts_clitic = self._at_clitics(letters, inner_apostrophe)
        is_skin_tone = (points >= _SKIN_TONES[0]) & (points <= _SKIN_TONES[1])
        joins_emoji = is_skin_tone | (
            (classes == _EMOJI) & (previous(points) == _JOINER) & ~is_keycap
        )
        continues = (
            is_mark
            | inner_apostrophe
            | (is_letter & (after_letter | previous(inner_apostrophe)))
            | (joins_emoji & (base_before == _EMOJI))
            | (is_flag & arrays.is_even(tf.range(tf.size(points)) - arrays.latest(~is_flag)))
        )
        starts = ~continues if starts_clitic is None else ~continues | starts_clitic
        kept = bases >= (_APOSTROPHE if self.rules.keep_punctuation else _LETTER)
        return Marks(points, kept | inner_apostrophe, starts, visible)

    def _at_clitics(self, letters: tf.Tensor, inner: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The apostrophes that stay inside a word, and the "n" of each "n't".

        `letters` has zeros for all other characters, and `inner` flags the apostrophes between two.
        """
        windows, starts_earlier = _clitic_windows(self.rules)
        at = arrays.positions(inner)
        near = tf.gather(
            tf.pad(letters, [[_REACH, _REACH]]), at[:, None] + tf.range(2 * _REACH + 1)
        )
        fits = tf.reduce_all((near[:, None] == windows) | (windows < 0), axis=2)
        parting, keeping = (
            arrays.take(at, arrays.positions(tf.reduce_any(fits & kind, axis=1)))
            for kind in (~starts_earlier, starts_earlier)
        )
        starts = arrays.put(tf.zeros_like(inner), keeping - 1, tf.ones_like(keeping, tf.bool))
        inner = arrays.put(inner, parting, tf.zeros_like(parting, tf.bool))
        return inner & ~following(starts), starts

    def word_bytes(self, data: Lanes) -> tf.Tensor:
        capitals = set(string.ascii_uppercase.encode() if self.rules.lowercase else b"")
        letters = data.ascii_in(LETTERS - capitals | DIGITS, or_high=True)
        return any_of(letters, all_of(data.ascii_in(b"'"), before(letters), after(letters)))

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        if not self.rules.keep_punctuation:
            return super().edges(data)
        in_word = self.word_bytes(data)
        signs = all_of(data.ascii_in(string.punctuation.encode()), negated(in_word))
        return edges_of(
            any_of(in_word, signs), any_of(signs, all_of(in_word, negated(before(in_word))))
        )
