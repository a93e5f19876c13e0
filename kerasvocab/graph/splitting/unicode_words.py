"""Words in any script: runs of letters and digits, single Han characters, and emoji."""

import functools
import string
from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays
from kerasvocab.graph.arrays import following, previous
from kerasvocab.graph.lanes import Lanes, after, all_of, any_of, before, negated
from kerasvocab.graph.point_maps import PointMap, single
from kerasvocab.graph.splitting.base import (
    DIGITS,
    LETTERS,
    Marks,
    WordSplitter,
    edges_of,
    is_any,
)
from kerasvocab.unicode import patterns, unicode_tables

# A mark belongs to the character before it. The classes from _LETTER up are kept.
_OTHER, _DROPPED, _APOSTROPHE, _LETTER, _HAN, _SIGN, _EMOJI, _FLAG, _MARK = range(9)
_JOINER, _KEYCAP = 0x200D, 0x20E3
_SKIN_TONES = (0x1F3FB, 0x1F3FF)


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


class UnicodeWords(WordSplitter):
    can_cut = True
    terminator = " "
    context_characters = chr(_KEYCAP)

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
        points = tf.where(classes == _APOSTROPHE, ord("'"), points)
        kept = bases >= (_APOSTROPHE if self.rules.keep_punctuation else _LETTER)
        return Marks(points, kept | inner_apostrophe, ~continues, visible)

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
