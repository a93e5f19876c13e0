"""GPT-2's pattern: runs of one class with the space before them, and English contractions."""

import functools
import string
from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import strings, utf8
from kerasvocab.graph.arrays import following, previous
from kerasvocab.graph.rules.point_maps import PointMap
from kerasvocab.graph.rules.splitting.base import (
    ASCII,
    DIGITS,
    LETTERS,
    Marks,
    SpaceKeepingSplitter,
    edges_of,
    is_any,
    subword_classes,
)
from kerasvocab.graph.rules.splitting.lanes import Lanes, after, all_of, any_of, before, negated
from kerasvocab.unicode import unicode_tables

_OTHER, _LETTER, _NUMBER, _SPACE, _EDGE = range(5)
_SPACES = set(string.whitespace.encode())


@functools.cache
def _digits() -> PointMap:
    return PointMap.of_classes((1, unicode_tables.load(unicode_tables.SEGMENTS)["numeric"]))


class Gpt2(SpaceKeepingSplitter):
    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        texts = self.fully_cleaned(super().prepare(texts))
        return strings.with_leading_space(texts) if self.rules.prefix_space else texts

    def raw_points(self, texts: tf.Tensor) -> tf.Tensor:
        return utf8.decode(texts, keep_raw_bytes=not self._cleans)

    def clean_points(self, texts: tf.Tensor) -> tf.Tensor:
        return utf8.decode(texts, keep_raw_bytes=True)  # `prepare` has cleaned them

    def mark(self, points: tf.Tensor) -> Marks:
        classes = subword_classes(
            _EDGE, (_LETTER, "letter"), (_NUMBER, "number"), (_SPACE, "space")
        )(points)
        before, is_space, is_edge = previous(classes), classes == _SPACE, classes == _EDGE
        after_blank, is_cut = previous(points) == ord(" "), is_edge
        if self.rules.split_digits:  # the pattern then sees each part as a text of its own
            is_digit = _digits()(points) > 0
            apart = tf.logical_or if self.rules.split_digits == "each" else tf.math.logical_xor
            is_cut |= apart(is_digit, previous(is_digit))
            before, after_blank = tf.where(is_cut, _EDGE, before), after_blank & ~is_cut
        starts = (classes != before) & ~after_blank
        starts |= is_space & ~following(is_space | is_cut)

        opens = (points == ord("'")) & (before != _OTHER) & ~after_blank
        second, third = following(points), following(points, 2)
        short = opens & is_any(second, "stmd")
        ends_in_e = is_any(second, "rv") & (third == ord("e"))
        long = opens & (ends_in_e | ((second == ord("l")) & (third == ord("l"))))
        starts = (starts & ~previous(short | long)) | previous(short, 2) | previous(long, 3)
        return Marks(points, ~is_edge, starts)

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        inside = negated(data.high_in(self.blank))
        letters, digits, spaces = (
            data.ascii_in(LETTERS),
            data.ascii_in(DIGITS),
            data.ascii_in(_SPACES),
        )
        visible = data.ascii_in(ASCII - _SPACES)
        signs = all_of(visible, negated(any_of(letters, digits, data.ascii_in(b"'"))))
        leads_no_space = data.high_in({*range(0xC3, 0xE1), *range(0xE4, 0xF5)})
        takes_space = any_of(visible, leads_no_space)
        if self.rules.split_digits:
            takes_space = all_of(visible, negated(digits))
        starts = any_of(
            all_of(inside, negated(before(inside))),
            all_of(data.ascii_in(b" "), after(takes_space)),
            all_of(before(visible), spaces),
            all_of(before(letters), visible, negated(letters)),
            all_of(before(digits), visible, negated(digits)),
            all_of(before(signs), any_of(letters, digits)),
        )
        return edges_of(inside, starts)
