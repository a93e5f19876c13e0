"""BERT's splitting: at spaces, with each punctuation mark and Han character a word."""

import dataclasses
import string
from collections.abc import Sequence

import tensorflow as tf

from kerasvocab.graph import arrays, strings, utf8
from kerasvocab.graph.arrays import Rows, previous, take
from kerasvocab.graph.rules import cleaning, normalize
from kerasvocab.graph.rules.splitting.base import (
    Marks,
    Splitter,
    edges_of,
    subword_classes,
)
from kerasvocab.graph.rules.splitting.lanes import Lanes, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables

_OTHER, _PUNCTUATION, _SPACE, _EDGE = range(4)


class Bert(Splitter):
    can_cut = True

    def prepare(self, texts: tf.Tensor) -> tf.Tensor:
        """Normalizing comes before any cut, as "=" can compose with a mark."""
        texts = super().prepare(texts)
        if not self.rules.normalize:
            return texts
        only_form = TextRules(normalize=self.rules.normalize, lowercase=False, split="gpt2")
        return cleaning.clean_texts(texts, only_form)

    def fully_cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        """As the normalizer of `tokenizers` leaves them."""
        controls = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"  # texts in ASCII are only lowercased
        spaces = unicode_tables.characters(self.rules.tables, "space").replace(" ", "")
        return strings.replaced(
            super().fully_cleaned(texts), (controls, ""), (patterns.class_of(spaces), " ")
        )

    def clean_points(self, texts: tf.Tensor) -> tf.Tensor:
        return normalize.clean(utf8.decode(texts), dataclasses.replace(self.rules, normalize=None))

    def mark(self, points: tf.Tensor) -> Marks:
        classes = subword_classes(_EDGE, (_PUNCTUATION, "punctuation"), (_SPACE, "space"))(points)
        in_word = classes == _OTHER
        return Marks(points, in_word | (classes == _PUNCTUATION), ~(in_word & previous(in_word)))

    def stream_of_pieces(self, spelled: tf.Tensor) -> Rows:
        """A piece of letters and digits is a word already."""
        odd = arrays.positions(~tf.strings.regex_full_match(spelled, "[a-zA-Z0-9]+"))
        words = Rows(spelled, tf.range(tf.size(spelled) + 1))
        return arrays.splice(words, odd, self.stream(take(spelled, odd)))

    def edges(self, data: Lanes) -> Sequence[tf.Tensor]:
        inside = negated(data.ascii_in(b" \t\n\r"))
        signs = data.ascii_in(string.punctuation.encode())
        return edges_of(
            inside, all_of(inside, any_of(negated(before(inside)), signs, before(signs)))
        )
