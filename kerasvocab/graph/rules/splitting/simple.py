"""Splitting at a separator, at spaces, into characters, or not at all."""

import functools

import tensorflow as tf

from kerasvocab.graph import arrays, strings, utf8
from kerasvocab.graph.arrays import Rows, previous
from kerasvocab.graph.rules.point_maps import PointMap, single
from kerasvocab.graph.rules.splitting.base import ASCII, LETTERS, Marks, Splitter, WordSplitter
from kerasvocab.graph.rules.splitting.lanes import Lanes, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, token_bytes, unicode_tables


class Separator(WordSplitter):
    """As the legacy Tokenizer: each filtered character counts as the separator."""

    def __init__(self, rules: TextRules) -> None:
        super().__init__(rules)
        self._ascii_separators = {ord(char) for char in self.filters + rules.separator} & ASCII
        can_compose = rules.normalize and self._ascii_separators & (LETTERS | set(b"<=>"))
        has_space = ord(" ") in self._ascii_separators
        self.can_cut = len(rules.separator) == 1 and has_space and not can_compose
        self.words_hold_spaces = not has_space
        self.can_excerpt = len(rules.separator) == 1
        self.terminator = rules.separator if self.can_excerpt else None

    @property
    def filters(self) -> str:
        return self.rules.filters

    def words(self, texts: tf.Tensor) -> Rows:
        separator = self.rules.separator
        if len(separator) == 1:
            return super().words(texts)
        texts = utf8.encode(self.clean_points(texts))
        if self.filters:
            written = separator.replace("\\", "\\\\")
            texts = strings.replaced(texts, (patterns.class_of(self.filters), written))
        return strings.split(texts, token_bytes.to_bytes(separator))

    def mark(self, points: tf.Tensor) -> Marks:
        """For a separator of one character."""
        kept = self._is_separator(points) == 0
        return Marks(points, kept, ~previous(kept))

    @functools.cached_property
    def _is_separator(self) -> PointMap:
        boundary = (utf8.BOUNDARY, utf8.BOUNDARY)
        return PointMap.of_classes((1, [*single(self.filters + self.rules.separator), boundary]))

    def word_bytes(self, data: Lanes) -> tf.Tensor:
        return negated(data.ascii_in(self._ascii_separators))


class Spaces(Separator):
    """As `str.split`."""

    @property
    def filters(self) -> str:
        return unicode_tables.characters(self.rules.tables, "space")


class Whole(Splitter):
    """Each text is one word, even an empty one."""

    can_excerpt = False

    def words(self, texts: tf.Tensor) -> Rows:
        return Rows(utf8.encode(self.clean_points(texts)), tf.range(arrays.count(texts) + 1))


class Characters(Splitter):
    words_hold_spaces = True
    terminator = " "

    def as_stream(self, words: tf.Tensor) -> tf.Tensor:
        return utf8.decode(words)[1::2]

    def mark(self, points: tf.Tensor) -> Marks:
        is_character = points != utf8.BOUNDARY
        return Marks(points, is_character, is_character)

    def _stream(self, texts: tf.Tensor) -> Rows:
        """Code points, since a string for each character would cost several times as much."""
        points = self.clean_points(texts)
        rows = Rows(points, arrays.positions(points == utf8.BOUNDARY))
        return arrays.keep(rows, points != utf8.BOUNDARY)
