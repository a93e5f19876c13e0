"""A word-to-word function, such as a stemmer, recorded as a table that a graph can hold."""

import dataclasses
import threading
from collections import Counter
from collections.abc import Callable, Iterable

from kerasvocab.errors import VocabError
from kerasvocab.kinds.base import Counted
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import Lexicon
from kerasvocab.unicode import token_bytes
from kerasvocab.util import extras

Stem = Callable[[str], str] | str  # a function, or the language of a Snowball stemmer


def _snowball(language: str) -> Callable[[str], str]:
    snowball = extras.imported("snowballstemmer", "stem", "`stem` with a language")
    if language.lower() not in snowball.algorithms():
        known = ", ".join(snowball.algorithms())
        raise VocabError(f"Snowball has no stemmer for {language!r}. It has: {known}.")
    return snowball.stemmer(language.lower()).stemWord


class Stemmer:
    """Calls the function once for each distinct word, and on one thread at a time."""

    def __init__(self, function: Stem) -> None:
        function = _snowball(function) if isinstance(function, str) else function
        if not callable(function):
            raise VocabError(
                f'`stem` is a language such as "english", or a function from a word to a word, '
                f"not {function!r:.40}."
            )
        self._function, self._lock = function, threading.Lock()
        self._table: dict[str, str] = {}

    def __call__(self, word: str) -> str:
        if word not in self._table:
            stem = self._function(word)
            if not isinstance(stem, str):
                raise VocabError(
                    f"`stem` must return a string, but gave {stem!r:.40} for {word!r:.40}."
                )
            self._table[word] = stem
        return self._table[word]

    def rename(self, words: list[bytes]) -> list[bytes]:
        with self._lock:
            return [token_bytes.to_bytes(self(word)) for word in token_bytes.all_from_bytes(words)]

    def merged(self, counted: Counted, rules: TextRules) -> Counted:
        """Counts of words as counts of stems. In how many texts a stem occurs is then unknown."""
        if rules.ngrams:
            raise VocabError(
                "With ngrams, `stem` needs the texts themselves, and not their Counts."
            )
        counts: Counter[str] = Counter()
        for word, count in counted.counts.items():
            counts[self(word)] += count
        del counts[""]
        return Counted(counts, apostrophes=counted.apostrophes)

    def recorded_in(self, lexicon: Lexicon, more_words: Iterable[str] = ()) -> Lexicon:
        """With the table, less the pairs that make no difference to an id."""
        known = (
            {word for token in lexicon.ids for word in token.split(" ")}
            if lexicon.rules.ngrams
            else set(lexicon.ids)
        )
        for word in (*known, *more_words):  # a token can turn up as a word too
            self(word)
        table = {**dict(lexicon.stems), **self._table}
        matters = (
            (word, stem)
            for word, stem in table.items()
            if word != stem
            and (
                not stem
                or (lexicon.rules.pieces_first and not (word + stem).isalnum())
                or word in known
                or stem in known
                or lexicon.oov_buckets > 1
            )
        )
        return dataclasses.replace(lexicon, stems=tuple(sorted(matters)))
