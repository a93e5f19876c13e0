"""Where each token stands in its raw text, in code points.

One pass gives the places of the words that it is sure of. For the full rules, the text is parted
into clusters that cleaning cannot reach across. Cleaning each by itself shows how many characters
it becomes, and so which raw characters each cleaned one comes from.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from kerasvocab.graph import arrays, seam, strings, tracing, utf8
from kerasvocab.graph.arrays import Rows, take
from kerasvocab.graph.rules import normalize
from kerasvocab.graph.rules.splitting import splitter_for
from kerasvocab.graph.shortcuts.one_pass import Fallback, OnePassIds
from kerasvocab.graph.word_encoders import WordEncoder
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import Lexicon


class Located(NamedTuple):
    """One entry for each id of the batch."""

    starts: tf.Tensor
    ends: tf.Tensor
    opens_word: tf.Tensor
    indents: tf.Tensor  # 1 for a token that begins with a space, as BPE's can
    splits: tf.Tensor

    def of(self, ids: tf.Tensor) -> "Located":
        """Without the entries of the words that are dropped."""
        at = arrays.positions(ids >= 0)
        return Located._make(
            [*(take(part, at) for part in self[:4]), arrays.search(at, self.splits)]
        )

    def as_rows(self) -> Rows:
        columns = [tf.cast(part, tf.int32) for part in self[:4]]
        return Rows(tf.reshape(tf.stack(columns, 1), [-1]), self.splits * 4)

    @classmethod
    def from_rows(cls, rows: Rows) -> "Located":
        starts, ends, opens_word, indents = tf.unstack(tf.reshape(rows.values, [-1, 4]), 4, 1)
        return cls(starts, ends, opens_word > 0, indents, rows.splits // 4)


def obstacle(lexicon: Lexicon) -> str | None:
    """What keeps a vocabulary's tokens from having places, if anything does."""
    rules = lexicon.rules
    cleans = rules.normalize or rules.lowercase or rules.strip_accents
    obstacles = {
        "substitutions": rules.substitutions or rules.raw_substitutions,
        "pieces_first": rules.pieces_first,
        "stop_words_first": rules.stop_words_first,
        "ngrams": rules.ngrams,
        "added tokens": lexicon.verbatim or lexicon.cleaned_verbatim,
        "prefix_space beside cleaning": rules.prefix_space and cleans,
        'split="whole" or a longer separator': not splitter_for(rules).can_excerpt,
    }
    return next((name for name, is_present in obstacles.items() if is_present), None)


def locator(
    rules: TextRules, encoder: WordEncoder, one_pass: OnePassIds | None
) -> Callable[[tf.Tensor], Located]:
    in_full = tracing.subgraph(lambda texts: _in_full(texts, rules, encoder))
    if one_pass is None:
        return in_full.traced

    def locate(texts: tf.Tensor) -> Located:
        if seam.is_portable():
            return in_full(texts)
        words = one_pass.words.traced(texts)
        starts = words.starts - take(words.fallback.splits, arrays.row_numbers(words.splits))
        indents = tf.cast(tf.equal(take(words.points, words.starts), ord(" ")), tf.int32)
        found = Located(starts, starts + words.lengths, starts >= 0, indents, words.splits)
        found = found.of(one_pass.ids_of(words)) if encoder.drops else found
        return tf.cond(
            tf.size(words.fallback.places) > 0,
            lambda: redone(texts, found, words.fallback),
            lambda: found,
        )

    @tracing.subgraph
    def redone(texts: tf.Tensor, found: Located, fallback: Fallback) -> Located:
        return Located.from_rows(
            fallback.redone(found.as_rows(), texts, lambda t: in_full(t).as_rows())
        )

    return tracing.subgraph(locate)


def _in_full(texts: tf.Tensor, rules: TextRules, encoder: WordEncoder) -> Located:
    splitter, texts = splitter_for(rules), strings.given(texts)
    with tf.device(arrays.HOST):
        prefixed = splitter.prepare(texts) if rules.prefix_space else texts
        raw = splitter.raw_points(prefixed)
        cleaned = normalize.clean(raw, rules)
        firsts, limits = _sources(raw, rules)
        marks = splitter.mark(cleaned)
        words = utf8.encode_words(marks.points, marks.kept, marks.starts)
        kept = arrays.positions(marks.kept)
        places = kept if marks.places is None else take(marks.places, kept)

        # Tokens as ranges of the words' bytes, and from there of the kept characters.
        count = arrays.count(words.values)
        ids = encoder(Rows(splitter.as_stream(words.values), tf.range(count + 1)))
        owners, word_bytes = (
            arrays.row_numbers(ids.splits),
            arrays.splits_of(strings.lengths(words.values)),
        )
        begins, ends = take(word_bytes, owners), take(word_bytes, owners + 1)
        opens_word = tf.range(tf.size(owners)) == take(ids.splits, owners)
        if encoder.byte_lengths is not None:
            reached = arrays.splits_of(take(encoder.byte_lengths, ids.values))
            is_last = tf.range(1, tf.size(owners) + 1) == take(ids.splits, owners + 1)
            begins += reached[:-1] - take(reached, take(ids.splits, owners))
            ends = tf.where(is_last, ends, begins + arrays.lengths_of(reached))
        points = take(marks.points, kept)
        character_ends = tf.cumsum(utf8.widths(points))
        first, last = arrays.search(character_ends, begins + 1), arrays.search(character_ends, ends)

        splits = take(ids.splits, words.splits)
        text_starts = arrays.positions(raw == utf8.BOUNDARY)[:-1] + 1
        text_starts += strings.lengths(prefixed) - strings.lengths(texts)
        origins = take(text_starts, arrays.row_numbers(splits))
        parts = (
            tf.maximum(take(firsts, take(places, first)) - origins, 0),
            take(limits, take(places, last)) - origins,
            opens_word,
            tf.cast(
                (take(points, first) == ord(" ")) & (take(firsts, take(places, first)) >= origins),
                tf.int32,
            ),
        )
        return Located(*parts, splits).of(ids.values)


def _sources(raw: tf.Tensor, rules: TextRules) -> tuple[tf.Tensor, tf.Tensor]:
    """For each cleaned code point, where the raw ones that it comes from start and end."""
    is_boundary = raw == utf8.BOUNDARY
    opens = tf.ones_like(is_boundary)
    if rules.normalize:
        opens = ~normalize.leans_back(raw, rules) | arrays.previous(is_boundary)
    cluster_splits = tf.concat([arrays.positions(opens), [tf.size(raw)]], 0)
    count = tf.size(cluster_splits)
    # Boundaries part the clusters now, so a letter stands in for those between the texts.
    places = tf.range(tf.size(raw)) + tf.cumsum(tf.cast(opens, tf.int32))
    parted = arrays.put(
        tf.fill([tf.size(raw) + count], utf8.BOUNDARY), places, tf.where(is_boundary, ord("a"), raw)
    )
    splits = arrays.positions(normalize.clean(parted, rules) == utf8.BOUNDARY) - tf.range(count)
    clusters = arrays.row_numbers(splits)
    firsts, limits = take(cluster_splits, clusters), take(cluster_splits, clusters + 1)
    is_one_to_one = take(arrays.lengths_of(splits) == arrays.lengths_of(cluster_splits), clusters)
    own = firsts + tf.range(tf.size(clusters)) - take(splits, clusters)
    return tf.where(is_one_to_one, own, firsts), tf.where(is_one_to_one, own + 1, limits)
