"""SentencePiece's words: each starts at a space, which tokens spell "▁", and so does each text."""

from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays, seam, strings, tracing
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules.character_map import character_map
from kerasvocab.graph.rules.point_maps import single
from kerasvocab.graph.rules.splitting.base import LETTERS, SpaceKeepingSplitter, edges_of
from kerasvocab.graph.rules.splitting.lanes import Lanes, after, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.spec.hugging_face_files import MAPPED_STEPS
from kerasvocab.unicode import character_maps, patterns, unicode_tables
from kerasvocab.unicode.patterns import Ranges

_COMMON = [(0x21, 0xD7FF), (0x1F000, 0x1FAFF)]


class Metaspace(SpaceKeepingSplitter):
    """As `tokenizers`. In prepared texts, each space starts a word."""

    maps_clusters = True

    def __init__(self, rules: TextRules) -> None:
        super().__init__(rules)
        self._traced_spaced = tracing.subgraph(self._spaced).traced
        self._plain = _plain_texts(rules)

    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        texts = super().fully_cleaned(super().prepare(texts))
        if seam.is_portable():
            return strings.with_leading_space(self._spaced(texts))
        at = arrays.positions(~tf.strings.regex_full_match(texts, self._plain))

        def spaced(others: tf.Tensor) -> tf.Tensor:
            return arrays.put(others, at, self._traced_spaced(arrays.take(texts, at)))

        if tf.executing_eagerly():  # even for no text, so that only the first call waits for it
            return strings.with_leading_space(spaced(texts))
        return strings.with_leading_space(arrays.when(tf.size(at) > 0, spaced, texts))

    def _spaced(self, texts: tf.Tensor) -> tf.Tensor:
        return strings.replaced(self._mapped(texts), *self._spacing(), ("▁", " "))

    def _spacing(self) -> list[tuple[str, str]]:
        if self.rules.keep_spaces:
            return []
        spaces = unicode_tables.characters(self.rules.tables, "space").replace(" ", "")
        return [(patterns.class_of(spaces), " "), (" {2,}", " "), (r" \Z", ""), (" ▁", "▁")]

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        return self._mapped(super().fully_cleaned(texts))

    def _mapped(self, texts: tf.Tensor) -> tf.Tensor:
        encoded, pairs = self.rules.character_map, self.rules.mapped_substitutions
        texts = character_map(encoded, self.maps_clusters)(texts) if encoded else texts
        return strings.replaced(texts, *pairs) if pairs else texts

    def word_ends(self) -> list[tuple[Ranges, Ranges]]:
        return [([(0, 0x10FFFF)], single(" "))]

    def words(self, texts: tf.Tensor) -> Rows:
        whole, splits = strings.joined(texts), arrays.splits_of(strings.lengths(texts))
        data = tf.pad(strings.bytes_of(whole), [[0, 1]])
        opens_text = arrays.scattered(tf.size(data), tf.constant(0), splits, tf.ones_like(splits))
        starts = arrays.positions((tf.equal(data, ord(" ")) | (opens_text > 0))[:-1])
        sizes = arrays.lengths_of(tf.concat([starts, splits[-1:]], 0))
        return Rows(strings.substrings(whole, starts, sizes), arrays.search(starts, splits))

    def stream_of_pieces(self, spelled: tf.Tensor) -> Rows:
        return Rows(spelled, tf.range(tf.size(spelled) + 1))

    def edges(self, data: Lanes, endings: bytes = b"") -> Sequence[tf.Tensor]:
        blanks, spaces = data.high_in(self.blank), data.ascii_in(b" ")
        inside = negated(blanks)
        starts = any_of(spaces, all_of(inside, before(blanks)))
        if endings:
            is_last, after_letter = after(any_of(spaces, blanks)), before(data.ascii_in(LETTERS))
            starts = any_of(starts, all_of(data.ascii_in(endings), is_last, after_letter))
        return edges_of(inside, starts)


def _plain_texts(rules: TextRules) -> str:
    """Matches texts in which nothing is mapped, and each space stands alone before a word."""
    mapped = character_maps.last_characters(rules.character_map) if rules.character_map else []
    changes_spaces = any(first <= ord(" ") <= last for first, last in mapped)
    if changes_spaces or not set(rules.mapped_substitutions) <= MAPPED_STEPS.keys():
        return ""
    spaces = single("▁" + unicode_tables.characters(rules.tables, "space"))
    return f"(?: ?{patterns.any_in(patterns.without(_COMMON, [*spaces, *mapped]))})*"


class SentencePiece(Metaspace):
    """As `sentencepiece`, where a word's ids can depend on the words before it."""

    can_cut = maps_clusters = False

    def _spacing(self) -> list[tuple[str, str]]:
        return [(" {2,}", " "), (r"[ ▁]+\Z", ""), (r"\A▁", " ▁")]
