"""The interface of a token model: train, encode words, decode."""

import abc
import itertools
import operator
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays
from kerasvocab.graph.word_encoders import SubwordEncoder, WordEncoder
from kerasvocab.kinds import merging
from kerasvocab.rules import Split, TextRules
from kerasvocab.spec.hugging_face_files import Parts
from kerasvocab.spec.lexicon import PAD, UNK, Lexicon
from kerasvocab.spec.vocab_file import Frequencies, histogram
from kerasvocab.unicode import token_bytes


class Trained(NamedTuple):
    lexicon: Lexicon
    frequencies: Frequencies


class Counted(NamedTuple):
    counts: Mapping[str, int]
    documents: Mapping[str, int] | None = None  # in how many texts each word occurs
    texts: int = 0
    left_out: tuple[tuple[int, int], ...] = ()  # (count, how many words) for those not listed
    apostrophes: Mapping[str, int] = {}  # the words with one, as they stood in lists of words


class TokenModel(abc.ABC):
    """Holds no state. The lexicon has the tokens, and a splitter has made the words."""

    splits: tuple[Split, ...]  # whose words it takes; the first stands in for split="words"
    default_rules = TextRules(normalize=None, lowercase=False)
    alphabet: str = ""  # the tokens that a new vocabulary starts with
    takes_stems = False  # and oov_buckets
    keeps_whole_words = True  # so the commonest words are all that training needs
    default_size: int | None = None

    def empty(self, rules: TextRules, oov_buckets: int = 1) -> Trained:
        """A new vocabulary is this one, grown."""
        specials = (PAD, UNK, *(f"<UNK{number}>" for number in range(2, oov_buckets + 1)))
        lexicon = Lexicon(
            rules=rules,
            tokens=(*specials, *self.alphabet),
            pad_id=0,
            unk_id=1,
            reserved_ids=tuple(range(len(specials))),
            oov_buckets=oov_buckets,
        )
        return Trained(lexicon, Frequencies((0,) * len(lexicon.tokens)))

    def grow(self, before: Trained, counted: Counted, size: int | None, min_count: int) -> Trained:
        """Fill the lexicon up to `size` tokens, and add what was counted to the frequencies."""
        held = len(before.lexicon.tokens)
        if size is None and self.default_size and held >= self.default_size:
            raise VocabError(f"Say how far to extend this vocabulary: pass a size above {held}.")
        require_room(size, held)
        grown, added = self.train(before.lexicon, counted.counts, size, min_count)
        earlier = before.frequencies.resized(len(grown.tokens))
        left_out = sum(
            map(Counter, map(dict, (earlier.left_out, added.left_out, counted.left_out))), Counter()
        )
        frequencies = Frequencies(
            tuple(map(operator.add, earlier.counts, added.counts)), histogram(left_out)
        )
        is_first = not (any(earlier.counts) or earlier.left_out or earlier.idf or earlier.texts)
        if (
            self.keeps_whole_words
            and counted.documents is not None
            and (is_first or earlier.documents)
        ):
            documents = list(earlier.documents or [0] * len(grown.tokens))
            for word, id in grown.ids.items():
                documents[id] += counted.documents.get(word, 0)
            frequencies = frequencies._replace(
                texts=earlier.texts + counted.texts, documents=tuple(documents)
            )
        return Trained(grown, frequencies)

    @abc.abstractmethod
    def train(
        self, lexicon: Lexicon, counts: Mapping[str, int], size: int | None, min_count: int
    ) -> Trained:
        """Append tokens, and count how often each token occurs in these words alone."""

    @abc.abstractmethod
    def word_encoder(self, lexicon: Lexicon) -> WordEncoder:
        """The graph from words to ids."""

    def surface(self, token: str, joiner: bytes) -> bytes:
        """The text that an ordinary token adds when decoding."""
        return joiner + token_bytes.to_bytes(token)

    def reserved_surface(self, token: str, joiner: bytes) -> bytes:
        return joiner + token_bytes.to_bytes(token)

    def joiner(self, rules: TextRules) -> bytes:
        """What decoding puts between words."""
        return token_bytes.to_bytes(rules.separator)

    def surfaces(self, lexicon: Lexicon) -> list[bytes]:
        """The text that each id adds when decoding, with the joiner before it."""
        joiner, reserved = self.joiner(lexicon.rules), set(lexicon.reserved_ids)
        silent = {lexicon.pad_id, lexicon.start_id, lexicon.end_id}

        def surface(id: int, token: str | None) -> bytes:
            if token is None or id in silent:
                return b""
            return (self.reserved_surface if id in reserved else self.surface)(token, joiner)

        return [surface(id, token) for id, token in enumerate(lexicon.tokens)]

    def spell(self, words: list[bytes]) -> list[str]:
        """The graph's words as they stand in counts and among the tokens."""
        return token_bytes.all_from_bytes(words)

    def unspell(self, word: str) -> bytes:
        return token_bytes.to_bytes(word)

    def text_with(self, token: str) -> bytes:
        """A text that should yield this token."""
        return token_bytes.to_bytes(token)

    def check(self, lexicon: Lexicon) -> None:
        """Refuse a lexicon that this model cannot use."""
        if not self.takes_stems and (lexicon.stems or lexicon.oov_buckets > 1):
            raise VocabError('`stem` and oov_buckets are for kind="word".')

    def offsets_obstacle(self, lexicon: Lexicon) -> str | None:
        """What keeps this model's tokens from having places in the text, if anything does."""
        return None

    def hugging_face_parts(self, lexicon: Lexicon) -> Parts:
        raise VocabError("Only subword vocabularies have a Hugging Face form. Use save.")


class SubwordModel(TokenModel):
    """One that cuts words into pieces."""

    keeps_whole_words = False
    default_size = merging.DEFAULT_SIZE

    @abc.abstractmethod
    def word_encoder(self, lexicon: Lexicon) -> SubwordEncoder: ...

    def count_tokens(self, lexicon: Lexicon, counts: Mapping[str, int]) -> Frequencies:
        """How often each token occurs when these words are encoded."""
        encoder, totals = self.word_encoder(lexicon), np.zeros(len(lexicon.tokens), np.int64)
        items = iter(counts.items())
        while batch := dict(itertools.islice(items, 50_000)):
            found, splits = encoder.each_word(arrays.string_tensor(list(map(self.unspell, batch))))
            np.add.at(totals, found.numpy(), np.repeat(list(batch.values()), np.diff(splits)))
        return Frequencies.of(totals.tolist())


def require_room(size: int | None, needed: int) -> None:
    if size is not None and size < needed:
        raise VocabError(f"size={size} is too small: the smallest possible size is {needed}.")


def ranked(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    """By falling count; ties in code point order, whatever the corpus's order."""
    items = sorted(counts.items(), key=operator.itemgetter(0))
    items.sort(key=operator.itemgetter(1), reverse=True)
    return items
