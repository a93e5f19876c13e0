"""What every way of splitting provides."""

import functools
import string
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays, tracing, utf8
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules import cleaning, normalize
from kerasvocab.graph.rules.point_maps import PointMap, single
from kerasvocab.graph.rules.splitting import lanes, pieces
from kerasvocab.graph.rules.splitting.lanes import Lanes, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables
from kerasvocab.unicode.patterns import Ranges

LETTERS, DIGITS = set(string.ascii_letters.encode()), set(string.digits.encode())
ASCII = set(range(0x80))


class Marks(NamedTuple):
    """Words as flags on code points: each runs from a start over the kept ones that follow."""

    points: tf.Tensor
    kept: tf.Tensor
    starts: tf.Tensor
    places: tf.Tensor | None = None  # of `points` in the cleaned text, if some were removed


class Splitter:
    """The rules in full, and what the short cuts may assume of them."""

    can_cut = False
    ascii_pieces_are_words = False
    can_excerpt = True  # a word depends on nearby characters only
    words_hold_spaces = False
    terminator: str | None = None  # parts the texts in `one_pass`, which needs `mark` to be local
    context_characters = ""  # those for which it is not
    blank = b" "  # a byte that is in no piece, so that it can part the texts

    def __init__(self, rules: TextRules) -> None:
        self.rules = rules
        # These use no vocabulary's tables, so they are traced once and inlined where they are used.
        self.stream = tracing.OnHost(self._stream)
        self.cut = tracing.OnHost(self._cut)

    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        """The steps that have to see a whole text at once."""
        return cleaning.substituted(texts, self.rules)

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        """Texts that need nothing more than splitting."""
        return cleaning.clean_texts(texts, self.rules)

    def raw_points(self, texts: tf.Tensor) -> tf.Tensor:
        return utf8.decode(texts)

    def clean_points(self, texts: tf.Tensor) -> tf.Tensor:
        return normalize.clean(utf8.decode(texts), self.rules)

    def mark(self, points: tf.Tensor) -> Marks:
        raise NotImplementedError

    def words(self, texts: tf.Tensor) -> Rows:
        """Each prepared text's words, stop words included."""
        return utf8.encode_words(*self.mark(self.clean_points(texts))[:3])

    def _stream(self, texts: tf.Tensor) -> Rows:
        """The words in the form that this splitter's kind of vocabulary takes."""
        return self.words(texts)

    def word_ends(self) -> list[tuple[Ranges, Ranges]]:
        """Pairs of classes between whose characters a word of a prepared text surely ends."""
        return _word_ends()

    def as_stream(self, words: tf.Tensor) -> tf.Tensor:
        return words

    def stream_of_pieces(self, spelled: tf.Tensor) -> Rows:
        return self.stream(spelled)

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        """Where the pieces start, and where they end."""
        raise NotImplementedError

    def uncuttable(self, texts: tf.Tensor) -> tf.Tensor:
        """The numbers of the texts whose pieces, each split alone, could give other words."""
        return tf.zeros([0], tf.int32)

    def _cut(self, texts: tf.Tensor, endings: bytes = b"") -> pieces.Pieces:
        """`endings` are a word encoder's, and make pieces of their own."""
        edges = functools.partial(self.edges, endings=endings) if endings else self.edges  # type: ignore[call-arg]
        return pieces.cut(texts, edges, self.blank, lowercase=bool(self.rules.lowercase))


class WordSplitter(Splitter):
    """One whose pieces are runs of bytes between ASCII separators."""

    ascii_pieces_are_words = True

    def word_bytes(self, data: Lanes) -> tf.Tensor:
        raise NotImplementedError

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        inside = self.word_bytes(data)
        edges = arrays.positions(lanes.as_bytes(bitwise.bitwise_xor(inside, before(inside))))
        return tf.unstack(tf.reshape(edges, [-1, 2]), 2, axis=1)

    def uncuttable(self, texts: tf.Tensor) -> tf.Tensor:
        """Those with a character that is cleaned differently by what stands beyond its piece."""
        return arrays.positions(tf.strings.regex_full_match(texts, _context_bound()))


class SpaceKeepingSplitter(Splitter):
    """One whose words hold the spaces before them, and whose `prepare` cleans the whole text."""

    can_cut = True
    blank = b"\xff"

    @property
    def _cleans(self) -> bool:
        """If not, even bytes that are not UTF-8 stay as they are."""
        return bool(self.rules.normalize or self.rules.lowercase or self.rules.strip_accents)

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        return super().fully_cleaned(texts) if self._cleans else texts

    def uncuttable(self, texts: tf.Tensor) -> tf.Tensor:
        """Those that hold the byte that stands between the texts."""
        data = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
        ends = tf.cumsum(tf.strings.length(texts))
        return tf.cond(
            tf.equal(tf.reduce_max(data), self.blank[0]),
            lambda: arrays.search(ends, arrays.positions(tf.equal(data, self.blank[0])) + 1),
            lambda: tf.zeros([0], tf.int32),
        )


def edges_of(inside: tf.Tensor, starts: tf.Tensor) -> Sequence[tf.Tensor]:
    """From the bytes that are in a piece and those that start one, where pieces may touch."""
    ends = all_of(before(inside), any_of(starts, negated(inside)))
    return [arrays.positions(lanes.as_bytes(flags)) for flags in (starts, ends)]


def is_any(points: tf.Tensor, members: str) -> tf.Tensor:
    return functools.reduce(tf.logical_or, [points == ord(member) for member in members])


@functools.cache
def subword_classes(edge: int, *keys: tuple[int, str]) -> PointMap:
    """Classes from the tables of `tokenizers`, with `edge` for the boundary between texts."""
    table = unicode_tables.load(unicode_tables.TOKENIZERS)
    classes = [(value, table[key]) for value, key in keys]
    return PointMap.of_classes(*classes, (edge, [(utf8.BOUNDARY, utf8.BOUNDARY)]))


@functools.cache
def _word_ends() -> list[tuple[Ranges, Ranges]]:
    stable = normalize.stable_characters()
    others = patterns.without(stable, unicode_tables.load(unicode_tables.TOKENIZERS)["letter"])
    letters = patterns.without(stable, [*others, (0xFB50, 0xFDFB)])
    return [(letters, single("\n ,、。，")), ([(ord("!"), ord("~"))], single(" "))]


@functools.cache
def _context_bound() -> str:
    """Matches a text with a capital sigma, or with what can join an ASCII character."""
    table = unicode_tables.load(unicode_tables.UNICODE)
    sigmas = [(row[0], row[0]) for row in table["compatible"] if ord("Σ") in row] + [(0x3A3, 0x3A3)]
    formats = [(first, last) for first, last in table["format"]]
    leaning = patterns.any_in(patterns.union([(0x300, 0x36F), (0x20D0, 0x20FF), *formats]))
    return rf"\C*(?:{patterns.any_in(sigmas)}|{leaning})\C*"
