"""The short cut for scripts with spaces: split at the separators, and look up what is left.

No word is cleaned. The table holds each known word as people spell it: plainly, with a capital, in
capitals, and with either apostrophe. So a piece that it lacks, and that a pattern shows to be
spelled in one of those ways, is an unknown word. Any other piece puts its text in doubt.
"""

import itertools
from collections.abc import Callable, Iterator

import tensorflow as tf

from kerasvocab.graph import arrays, tables
from kerasvocab.graph.arrays import Rows
from kerasvocab.graph.rules import cleaning
from kerasvocab.graph.shortcuts.alphabet import Alphabet
from kerasvocab.graph.shortcuts.character_table import CharacterTable
from kerasvocab.graph.shortcuts.one_pass import Attempt, Fallback
from kerasvocab.graph.word_encoders import MISSING, single_ids
from kerasvocab.rules import TextRules
from kerasvocab.unicode import token_bytes, unicode_tables


def suits(rules: TextRules) -> bool:
    """Without accents or with punctuation for tokens, too many pieces would be in doubt."""
    return not (rules.strip_accents or rules.keep_punctuation)


class SpacedIds(tf.Module):
    """From texts to ids, for a vocabulary in which each word is one token.

    `in_full` is the full rules, which say what the unusual spellings come to.
    """

    def __init__(
        self,
        table: CharacterTable,
        known: dict[str, int],
        unknown: int,
        in_full: Callable[[tf.Tensor], Rows],
    ) -> None:
        super().__init__()
        alphabet = Alphabet(table, list(itertools.islice(known, 5000)))
        self._separators, self._plain_word = alphabet.separators(), alphabet.plain_word()
        self._loose_sigma = alphabet.loose_sigma()
        self._lowercase, self._unknown = bool(table.rules.lowercase), unknown
        ids = {word: id for word, id in known.items() if word.isascii() and "'" not in word}
        ids |= {s: id for w, id in known.items() if w not in ids for s in alphabet.spellings(w)}
        pieces = list(map(token_bytes.to_bytes, ids))
        is_plain = self._is_plain(arrays.string_tensor(pieces)).numpy()
        plain = dict(itertools.compress(zip(pieces, ids.values(), strict=True), is_plain))
        others = [*itertools.compress(ids, ~is_plain), *_guesses(known, alphabet, table.rules)]
        tried = [token_bytes.to_bytes(piece) for piece in others if alphabet.stands_alone(piece)]
        tried = _in_either_case(tried, table.rules) if self._lowercase else tried
        tried += [piece for piece in plain if "Σ".encode() in piece]  # either small sigma
        self._by_piece = tables.string_table(plain | single_ids(tried, in_full), MISSING)

    def _is_plain(self, pieces: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_full_match(pieces, self._plain_word)

    def __call__(self, texts: tf.Tensor) -> Attempt:
        lowered = tf.strings.lower(texts) if self._lowercase else texts
        parted = tf.strings.regex_replace(lowered, self._separators, " ")
        places, pieces, shape = tf.raw_ops.StringSplit(input=parted, delimiter=" ")
        splits = arrays.splits_from_places(places, shape[0])
        ids = self._by_piece.lookup(pieces)
        is_missing = tf.equal(ids, MISSING)
        missing = tf.where(is_missing)
        odd = tf.where(~self._is_plain(tf.raw_ops.GatherNd(params=pieces, indices=missing)))
        doubtful = tf.raw_ops.GatherNd(params=missing, indices=odd)
        if self._loose_sigma:
            loose = tf.where(tf.strings.regex_full_match(texts, self._loose_sigma))
            doubtful = tf.concat([doubtful, tf.cast(tf.gather(splits, loose), tf.int64)], 0)
        return Rows(tf.where(is_missing, self._unknown, ids), splits), Fallback(doubtful, splits)


def _in_either_case(pieces: list[bytes], rules: TextRules) -> list[bytes]:
    """Those that ASCII capitals would not change. An "h" composes with marks that an "H" leaves."""
    small, large = (
        cleaning.clean_texts(arrays.string_tensor(list(map(case, pieces))), rules).numpy()
        for case in (bytes.lower, bytes.upper)
    )
    return list(itertools.compress(pieces, small == large))


def _guesses(known: dict[str, int], alphabet: Alphabet, rules: TextRules) -> Iterator[str]:
    """Spellings with a character that is cleaned to several or to none, as "İ" and "№" are."""
    yield from (word + "\ufe0f" for word in known if len(word) == 1 and "\u2600" <= word < "\u2800")
    for word in known:
        yield from alphabet.spellings("İ" + word[2:]) if word.startswith("i\u0307") else ()
    for sign, *parts in unicode_tables.load(rules.tables)["compatible"] if rules.normalize else ():
        if max(parts) < 0x80 and bytes(parts).isalpha() and bytes(parts).lower().decode() in known:
            yield chr(sign)
