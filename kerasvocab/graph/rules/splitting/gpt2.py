"""GPT-2's pattern: runs of one class with the space before them, and English contractions."""

import string
from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays, strings, utf8
from kerasvocab.graph.arrays import following, previous
from kerasvocab.graph.rules.splitting.base import (
    ASCII,
    DIGITS,
    LETTERS,
    Marks,
    Splitter,
    edges_of,
    is_any,
    subword_classes,
)
from kerasvocab.graph.rules.splitting.lanes import Lanes, after, all_of, any_of, before, negated

_OTHER, _LETTER, _NUMBER, _SPACE, _EDGE = range(5)
_SPACES = set(string.whitespace.encode())
_NOT_UTF8 = b"\xff"


class Gpt2(Splitter):
    can_cut = True
    blank = _NOT_UTF8

    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        texts = self.fully_cleaned(super().prepare(texts))
        return strings.with_leading_space(texts) if self.rules.prefix_space else texts

    @property
    def _cleans(self) -> bool:
        """If not, even bytes that are not UTF-8 stay as they are."""
        return bool(self.rules.normalize or self.rules.lowercase or self.rules.strip_accents)

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        return super().fully_cleaned(texts) if self._cleans else texts

    def raw_points(self, texts: tf.Tensor) -> tf.Tensor:
        return utf8.decode(texts, keep_raw_bytes=not self._cleans)

    def clean_points(self, texts: tf.Tensor) -> tf.Tensor:
        return utf8.decode(texts, keep_raw_bytes=True)  # `prepare` has cleaned them

    def mark(self, points: tf.Tensor) -> Marks:
        classes = subword_classes(
            _EDGE, (_LETTER, "letter"), (_NUMBER, "number"), (_SPACE, "space")
        )(points)
        before, is_space, is_edge = previous(classes), classes == _SPACE, classes == _EDGE
        after_blank = previous(points) == ord(" ")
        starts = (classes != before) & ~after_blank
        starts |= is_space & ~following(is_space | is_edge)

        opens = (points == ord("'")) & (before != _OTHER) & ~after_blank
        second, third = following(points), following(points, 2)
        short = opens & is_any(second, "stmd")
        ends_in_e = is_any(second, "rv") & (third == ord("e"))
        long = opens & (ends_in_e | ((second == ord("l")) & (third == ord("l"))))
        starts = (starts & ~previous(short | long)) | previous(short, 2) | previous(long, 3)
        return Marks(points, ~is_edge, starts)

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        inside = negated(data.high_in(_NOT_UTF8))
        letters, digits, spaces = (
            data.ascii_in(LETTERS),
            data.ascii_in(DIGITS),
            data.ascii_in(_SPACES),
        )
        visible = data.ascii_in(ASCII - _SPACES)
        signs = all_of(visible, negated(any_of(letters, digits, data.ascii_in(b"'"))))
        leads_no_space = data.high_in({*range(0xC3, 0xE1), *range(0xE4, 0xF5)})
        starts = any_of(
            all_of(inside, negated(before(inside))),
            all_of(data.ascii_in(b" "), after(any_of(visible, leads_no_space))),
            all_of(before(visible), spaces),
            all_of(before(letters), visible, negated(letters)),
            all_of(before(digits), visible, negated(digits)),
            all_of(before(signs), any_of(letters, digits)),
        )
        return edges_of(inside, starts)

    def uncuttable(self, texts: tf.Tensor) -> tf.Tensor:
        """Those that hold the byte that stands between the texts."""
        data = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
        ends = tf.cumsum(tf.strings.length(texts))
        return tf.cond(
            tf.equal(tf.reduce_max(data), _NOT_UTF8[0]),
            lambda: arrays.search(ends, arrays.positions(tf.equal(data, _NOT_UTF8[0])) + 1),
            lambda: tf.zeros([0], tf.int32),
        )
