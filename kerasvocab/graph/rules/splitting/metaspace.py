"""SentencePiece's words: each starts at a space, which tokens spell "▁", and so does each text."""

from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays, strings, tracing
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules.character_map import character_map
from kerasvocab.graph.rules.point_maps import single
from kerasvocab.graph.rules.splitting.base import SpaceKeepingSplitter, edges_of
from kerasvocab.graph.rules.splitting.lanes import Lanes, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables
from kerasvocab.unicode.patterns import Ranges


class Metaspace(SpaceKeepingSplitter):
    """As `tokenizers`. In prepared texts, each space starts a word."""

    maps_clusters = True

    def __init__(self, rules: TextRules) -> None:
        super().__init__(rules)
        if rules.character_map:
            self._mapped = tracing.subgraph(character_map(rules.character_map, self.maps_clusters))

    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        texts = self.fully_cleaned(super().prepare(texts))
        return strings.with_leading_space(strings.replaced(texts, *self._spacing(), ("▁", " ")))

    def _spacing(self) -> list[tuple[str, str]]:
        if self.rules.keep_spaces:
            return []
        spaces = unicode_tables.characters(self.rules.tables, "space").replace(" ", "")
        return [(patterns.class_of(spaces), " "), (" {2,}", " "), (r" \Z", ""), (" ▁", "▁")]

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        texts, pairs = super().fully_cleaned(texts), self.rules.mapped_substitutions
        texts = self._mapped.traced(texts) if self.rules.character_map else texts
        return strings.replaced(texts, *pairs) if pairs else texts

    def word_ends(self) -> list[tuple[Ranges, Ranges]]:
        return [([(0, 0x10FFFF)], single(" "))]

    def words(self, texts: tf.Tensor) -> Rows:
        whole, splits = strings.joined(texts), arrays.splits_of(strings.lengths(texts))
        starts = arrays.positions(tf.equal(strings.bytes_of(whole), ord(" ")))
        sizes = arrays.lengths_of(tf.concat([starts, splits[-1:]], 0))
        return Rows(strings.substrings(whole, starts, sizes), arrays.search(starts, splits))

    def stream_of_pieces(self, spelled: tf.Tensor) -> Rows:
        return Rows(spelled, tf.range(tf.size(spelled) + 1))

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        inside = negated(data.high_in(self.blank))
        starts = any_of(data.ascii_in(b" "), all_of(inside, negated(before(inside))))
        return edges_of(inside, starts)


class SentencePiece(Metaspace):
    """As `sentencepiece`, where a word's ids can depend on the words before it."""

    can_cut = maps_clusters = False

    def _spacing(self) -> list[tuple[str, str]]:
        return [(" {2,}", " "), (r"[ ▁]+\Z", ""), (r"\A▁", " ▁")]
