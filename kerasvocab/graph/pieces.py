"""The short cut: cut a batch into pieces by looking at its bytes alone.

A cut is made only where the full rules could never look across it, so each piece can be handled by
itself. Most pieces are one known word, and a table answers for them.
"""

import functools
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow import bitwise

from kerasvocab.graph import arrays, lanes, split
from kerasvocab.graph.arrays import take
from kerasvocab.graph.lanes import Lanes, after, all_of, any_of, before, negated
from kerasvocab.rules import TextRules
from kerasvocab.unicode import patterns, unicode_tables

_LETTERS, _DIGITS = set(string.ascii_letters.encode()), set(string.digits.encode())
_SPACES, _ASCII = set(string.whitespace.encode()), set(range(0x80))
_NOT_UTF8 = b"\xff"
KEY_BYTES = 7


def _ascii_separators(rules: TextRules) -> set[int]:
    return {ord(char) for char in split.filters_of(rules) + rules.separator} & _ASCII


def can_cut(rules: TextRules) -> bool:
    if rules.split in ("spaces", "separator"):
        separators = _ascii_separators(rules)
        can_compose = rules.normalize and separators & (_LETTERS | set(b"<=>"))
        return len(rules.separator) == 1 and ord(" ") in separators and not can_compose
    return rules.split in ("words", "bert", "gpt2")


def key_of(piece: bytes) -> int:
    """A short piece as one integer: its length in the lowest byte, and its bytes in the highest."""
    return int.from_bytes(piece.rjust(8, b"\0"), "little", signed=True) + len(piece)


def spell_keys(keys: tf.Tensor) -> tf.Tensor:
    """The reverse of `key_of`."""
    lengths = tf.cast(bitwise.bitwise_and(keys, 0xFF), tf.int32)
    ends = (tf.range(tf.size(keys)) + 1) * 8
    return tf.strings.substr(arrays.as_string(keys), ends - lengths, lengths)


class Pieces(NamedTuple):
    """The pieces of a batch of prepared texts. Under word rules, an ASCII piece is one word."""

    text: tf.Tensor  # the batch as one string
    lowered: tf.Tensor  # the same, with ASCII lowercased if the rules say so
    starts: tf.Tensor
    lengths: tf.Tensor
    splits: tf.Tensor  # which pieces belong to which text
    keys: tf.Tensor  # each piece as `key_of` has it
    too_long: tf.Tensor  # the positions of the pieces that fit no key
    near_non_ascii: tf.Tensor  # and of those that share a lane with a byte beyond ASCII

    def spell(self, at: tf.Tensor | None = None) -> tf.Tensor:
        """All pieces or some, from the lowercased text."""
        if at is None:
            return tf.strings.substr(self.lowered, self.starts, self.lengths)
        return tf.strings.substr(self.lowered, take(self.starts, at), take(self.lengths, at))

    def in_context(self, at: tf.Tensor) -> tf.Tensor:
        """These pieces of words as they were typed, each with the separators on both sides."""
        return tf.strings.substr(self.text, take(self.starts, at) - 1, take(self.lengths, at) + 2)

    def without_short_ascii(self) -> tuple["Pieces", tf.Tensor]:
        """The pieces that must be spelled out, and the keys with 0 in the place of each of them."""
        near = self.near_non_ascii
        at = arrays.positions(
            arrays.put(self.lengths > KEY_BYTES, near, tf.ones_like(near, tf.bool))
        )
        rest = self._replace(
            starts=take(self.starts, at),
            lengths=take(self.lengths, at),
            splits=arrays.search(at, self.splits),
            keys=take(self.keys, at),
            too_long=arrays.search(at, self.too_long),
            near_non_ascii=arrays.search(at, near),
        )
        return rest, arrays.put(self.keys, at, tf.zeros_like(at, tf.int64))


@functools.lru_cache(maxsize=32)
def cutter(rules: TextRules) -> Callable[[tf.Tensor], Pieces]:
    """Traced and stored once. It uses no table, so its calls are inlined and run side by side."""
    return arrays.subgraph(lambda texts: _cut(texts, rules), inline=True)


def _cut(texts: tf.Tensor, rules: TextRules) -> Pieces:
    blank = _NOT_UTF8 if rules.split == "gpt2" else b" "  # in no piece, so it can part the texts
    text_starts = arrays.splits_of(tf.strings.length(texts) + 1) + 1
    padding = tf.strings.substr(blank * 16, 0, 8 + bitwise.bitwise_and(-text_starts[-1], 7))
    text = tf.strings.reduce_join(tf.concat([[""], texts, [padding]], 0), separator=blank)
    lowered = tf.strings.lower(text) if rules.lowercase else text
    data = Lanes(lowered)
    starts, ends = _edges(data, rules)
    lengths = ends - starts
    high_lanes = arrays.positions(tf.bitcast(data.high, tf.int64)) * 8
    near = arrays.spans(arrays.search(ends, high_lanes + 1), arrays.search(starts, high_lanes + 8))
    return Pieces(
        text,
        lowered,
        starts,
        lengths,
        splits=arrays.search(starts, text_starts),
        keys=_keys(data.values, starts, lengths),
        too_long=arrays.positions(lengths > KEY_BYTES),
        near_non_ascii=tf.unique(near.values).y,
    )


def _edges(data: Lanes, rules: TextRules) -> Sequence[tf.Tensor]:
    """Where the pieces start, and where they end."""
    if rules.kind == "word":
        inside = _word_bytes(data, rules)
        edges = arrays.positions(lanes.as_bytes(bitwise.bitwise_xor(inside, before(inside))))
        return tf.unstack(tf.reshape(edges, [-1, 2]), 2, axis=1)
    inside, starts = (_gpt2_flags if rules.split == "gpt2" else _bert_flags)(data)
    ends = all_of(before(inside), any_of(starts, negated(inside)))
    return [arrays.positions(lanes.as_bytes(flags)) for flags in (starts, ends)]


def _keys(values: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Nine in ten pieces fit in a key, and then no string has to be made, hashed and compared."""
    lane = bitwise.right_shift(starts, 3)
    skipped_bits = tf.cast(starts * 8 - lane * 64, tf.uint64)
    head = bitwise.right_shift(take(values, lane), skipped_bits)
    # In two steps, because a shift by 64 bits is clamped to 63.
    tail = bitwise.left_shift(take(values[1:] * np.uint64(2), lane), np.uint64(63) - skipped_bits)
    lengths = tf.cast(lengths, tf.int64)
    return bitwise.left_shift(tf.bitcast(head + tail, tf.int64), 64 - lengths * 8) + lengths


def _word_bytes(text: Lanes, rules: TextRules) -> tf.Tensor:
    if rules.split != "words":
        return negated(text.ascii_in(_ascii_separators(rules)))
    capitals = set(string.ascii_uppercase.encode() if rules.lowercase else b"")
    letters = text.ascii_in(_LETTERS - capitals | _DIGITS, or_high=True)
    return any_of(letters, all_of(text.ascii_in(b"'"), before(letters), after(letters)))


def _bert_flags(text: Lanes) -> tuple[tf.Tensor, tf.Tensor]:
    """The bytes that are in a piece, and those that start one."""
    inside, signs = negated(text.ascii_in(b" \t\n\r")), text.ascii_in(string.punctuation.encode())
    return inside, all_of(inside, any_of(negated(before(inside)), signs, before(signs)))


def _gpt2_flags(text: Lanes) -> tuple[tf.Tensor, tf.Tensor]:
    inside = negated(text.high_in(_NOT_UTF8))
    letters, digits, spaces = (
        text.ascii_in(_LETTERS),
        text.ascii_in(_DIGITS),
        text.ascii_in(_SPACES),
    )
    visible = text.ascii_in(_ASCII - _SPACES)
    signs = all_of(visible, negated(any_of(letters, digits, text.ascii_in(b"'"))))
    leads_no_space = text.high_in({*range(0xC3, 0xE1), *range(0xE4, 0xF5)})
    return inside, any_of(
        all_of(inside, negated(before(inside))),
        all_of(text.ascii_in(b" "), after(any_of(visible, leads_no_space))),
        all_of(before(visible), spaces),
        all_of(before(letters), visible, negated(letters)),
        all_of(before(digits), visible, negated(digits)),
        all_of(before(signs), any_of(letters, digits)),
    )


@functools.cache
def _open_sigma() -> str:
    """Matches a piece in context where a sigma may be final or not, depending on other pieces."""
    compatible = unicode_tables.load(unicode_tables.UNICODE)["compatible"]
    sigma = patterns.any_of("Σ" + "".join(chr(row[0]) for row in compatible if ord("Σ") in row))
    looked_past = "['.:^`]"
    return rf"{looked_past}\C*{sigma}\C*|\C*{sigma}\C*{looked_past}"


def need_whole_texts(texts: tf.Tensor, doubtful_pieces: tf.Tensor, rules: TextRules) -> tf.Tensor:
    """Whether this is one of the rare batches in which the short cut could give other words."""
    if rules.split == "gpt2":  # the texts hold the byte that stands between them
        data = tf.io.decode_raw(tf.strings.reduce_join(texts), tf.uint8)
        return tf.equal(tf.reduce_max(data), _NOT_UTF8[0])
    if rules.kind == "word" and rules.lowercase is True:
        return tf.reduce_any(tf.strings.regex_full_match(doubtful_pieces, _open_sigma()))
    return tf.constant(False)
