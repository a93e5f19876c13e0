"""How text is cleaned and split: plain data, carried out by `kerasvocab.graph`."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, get_args

from kerasvocab.corpus import word_lists
from kerasvocab.errors import VocabError, require_choice, require_count
from kerasvocab.unicode import character_maps, patterns, unicode_tables

Kind = str  # a name that `kinds/__init__.py` lists
Split = Literal[
    "words",
    "spaces",
    "separator",
    "whole",
    "characters",
    "gpt2",
    "bert",
    "metaspace",
    "sentencepiece",
]
KERAS_FILTERS = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'
MAX_NGRAM = 10
MAX_CLITICS = 64
CLITIC = re.compile(r"[nN]?'[^\W\d_]{1,3}|[^\W\d_]{1,7}'")
WORD_SPLITS: tuple[Split, ...] = ("words", "spaces", "separator", "whole")
USUAL_KINDS: dict[str, Kind] = {
    **dict.fromkeys(WORD_SPLITS, "word"),
    "characters": "char",
    "gpt2": "bpe",
    "bert": "wordpiece",
    "metaspace": "unigram",
    "sentencepiece": "unigram",
}
SUBWORD_SPLITS = tuple(split for split, kind in USUAL_KINDS.items() if kind not in ("word", "char"))
_SPLITS_FOR = {
    "prefix_space": ("gpt2",),
    "split_digits": ("gpt2",),
    "keep_spaces": ("metaspace",),
    "character_map": ("metaspace", "sentencepiece"),
    "mapped_substitutions": ("metaspace", "sentencepiece"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextRules:
    """How text is cleaned and split. The steps run in the order of the fields.

    Args:
        normalize: A Unicode normal form, "NFKC" or "NFC", or None.
        strip_accents: Decompose (NFD) and drop the nonspacing marks.
        lowercase: True as `str.lower` does it, "ascii" for A to Z only, or False.
        substitutions: (pattern, replacement) pairs, as `re.sub` takes them. They see the text
            after the steps above, which then run once more on their result.
        substitute_first: Let the substitutions see the raw text instead.
        raw_substitutions: More pairs, which see the raw text and come before the others.
        character_map: SentencePiece's compiled rules in base64, from an imported Unigram model.
        mapped_substitutions: That model's substitutions, which see the character map's result.
        split: "words" (at Unicode spaces, punctuation and symbols), "spaces", "separator" or
            "whole" (no splitting). The others follow from a vocabulary's kind: "characters",
            "gpt2", "bert", "metaspace", and "sentencepiece" for that library's own files.
        separator: With split="separator", the string to split at.
        filters: With split="separator", characters that count as the separator.
        prefix_space: With split="gpt2", start every text with a space.
        split_digits: With split="gpt2", first split off "each" digit, or their "runs".
        keep_spaces: With split="metaspace", start a word at every space. Otherwise a run of any
            white space counts as one space, and as none at a text's end.
        stop_words: Words to drop: a collection, or the path of a file that lists them.
        stop_words_first: Drop them from `text.split()` before every other step, as they were
            typed, or with "lowercased" whatever their case.
        pieces_first: Apply the stop words, and an imported vocabulary's stems, to the pieces of
            the cleaned `text.split()`, before those are split any further. So "the," stays.
        keep_punctuation: With split="words", make each punctuation mark and symbol a token.
        ngrams: As in TextVectorization: 2 for words and pairs of words, or the lengths themselves,
            such as (2, 3). An n-gram's token is its words joined by spaces.
        clitics: With split="words", parts of a word to split off, such as "'s", "n't" and "l'". A
            vocabulary that is built from lists of words finds those that the lists were split at.
        token_model: The kind of vocabulary, where that is not the usual one for `split`. The
            argument `kind` sets it.

    Example:
        >>> rules = TextRules(substitutions=[(r"<br />", " ")], stop_words=["the", "a"])
        >>> rules.stop_words
        ('a', 'the')
    """

    normalize: Literal["NFKC", "NFC"] | None = "NFKC"
    strip_accents: bool = False
    lowercase: bool | Literal["ascii"] = True
    substitutions: Sequence[tuple[str, str]] = ()
    substitute_first: bool = False
    raw_substitutions: Sequence[tuple[str, str]] = ()
    character_map: str = dataclasses.field(default="", repr=False)
    mapped_substitutions: Sequence[tuple[str, str]] = ()
    split: Split = "words"
    separator: str = " "
    filters: str = ""
    prefix_space: bool = False
    split_digits: Literal["each", "runs"] | None = None
    keep_spaces: bool = False
    stop_words: Collection[str] = ()
    stop_words_first: bool | Literal["lowercased"] = False
    pieces_first: bool = False
    keep_punctuation: bool = False
    ngrams: int | Sequence[int] | None = None
    clitics: Collection[str] = ()
    token_model: Kind | None = None

    def __post_init__(self) -> None:
        require_choice("normalize", self.normalize, ("NFKC", "NFC", None))
        require_choice("lowercase", self.lowercase, (True, False, "ascii"))
        require_choice("split", self.split, get_args(Split))
        require_choice("stop_words_first", self.stop_words_first, (True, False, "lowercased"))
        require_choice("split_digits", self.split_digits, ("each", "runs", None))
        for flag in (
            "strip_accents",
            "substitute_first",
            "prefix_space",
            "keep_spaces",
            "keep_punctuation",
            "pieces_first",
        ):
            require_choice(flag, getattr(self, flag), (True, False))
        if self.token_model == USUAL_KINDS[self.split]:
            object.__setattr__(self, "token_model", None)
        for field in dataclasses.fields(self):  # so that 1 and True get one fingerprint
            value = getattr(self, field.name)
            if isinstance(field.default, bool) and not isinstance(value, str):
                object.__setattr__(self, field.name, bool(value))
        for name in ("substitutions", "raw_substitutions", "mapped_substitutions"):
            object.__setattr__(self, name, _checked_substitutions(getattr(self, name)))
        object.__setattr__(self, "stop_words", _checked_stop_words(self.stop_words))
        if not (
            isinstance(self.separator, str) and self.separator and isinstance(self.filters, str)
        ):
            raise VocabError("separator must be a non-empty string, and filters a string.")
        if self.split != "separator" and (self.filters or self.separator != " "):
            raise VocabError('separator and filters need split="separator".')
        for name, splits in _SPLITS_FOR.items():
            if getattr(self, name) and self.split not in splits:
                raise VocabError(f'{name} needs split="{splits[0]}".')
        if self.prefix_space and self.split_digits:
            raise VocabError("prefix_space and split_digits cannot be used together.")
        if not isinstance(self.character_map, str):
            raise VocabError("character_map must be a string.")
        if self.character_map:
            character_maps.parsed(self.character_map)
        if self.stop_words and self.split not in WORD_SPLITS and not self.pieces_first:
            raise VocabError('stop_words need kind="word". Use a substitution instead.')
        if self.stop_words_first and not self.stop_words:
            raise VocabError("stop_words_first needs stop_words.")
        if self.keep_punctuation and self.split != "words":
            raise VocabError('keep_punctuation needs split="words". Other kinds keep it anyway.')
        object.__setattr__(self, "clitics", _checked_clitics(self.clitics))
        if self.clitics and self.split != "words":
            raise VocabError('clitics need split="words".')
        object.__setattr__(self, "ngrams", _checked_ngrams(self.ngrams))
        if self.ngrams and self.split in ("whole", *SUBWORD_SPLITS):
            raise VocabError("ngrams need words or characters to be made of.")

    @property
    def drops_tokens(self) -> bool:
        """Whether stop words are matched with tokens, and not with parts of the text."""
        return bool(self.stop_words) and not (self.stop_words_first or self.pieces_first)

    @property
    def lengths(self) -> tuple[int, ...]:
        """How many words a token can have."""
        return self.ngrams if isinstance(self.ngrams, tuple) else (1,)

    @classmethod
    def keras(cls, **changes: Any) -> "TextRules":
        """The rules of Keras's legacy Tokenizer, with any fields changed."""
        return cls(**{"normalize": None, "split": "separator", "filters": KERAS_FILTERS, **changes})

    @property
    def kind(self) -> Kind:
        """The kind of vocabulary that these rules serve."""
        return self.token_model or USUAL_KINDS[self.split]

    @property
    def tables(self) -> str:
        """Subwords follow the `tokenizers` library, so that its files and ours agree."""
        return unicode_tables.TOKENIZERS if self.split in SUBWORD_SPLITS else unicode_tables.UNICODE


def _checked_substitutions(pairs: Iterable[object]) -> tuple[tuple[str, str], ...]:
    checked = []
    for pair in pairs.items() if isinstance(pairs, dict) else pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise VocabError("substitutions must be a list of (pattern, replacement) pairs.")
        pattern, replacement = pair
        if isinstance(pattern, re.Pattern):
            flags = {"a": re.ASCII, "i": re.I, "m": re.M, "s": re.S, "x": re.X}
            letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
            pattern = f"(?{letters}){pattern.pattern}" if letters else pattern.pattern
        if not isinstance(pattern, str) or not isinstance(replacement, str):
            raise VocabError(
                "A pattern and its replacement must be strings: no code runs in a graph."
            )
        patterns.translate(pattern, replacement)
        checked.append((pattern, replacement))
    return tuple(checked)


def _checked_ngrams(ngrams: int | Sequence[int] | None) -> tuple[int, ...] | None:
    if ngrams is None:
        return None
    is_listed = isinstance(ngrams, list | tuple)
    given = [require_count("ngrams", n) for n in (ngrams if is_listed else [ngrams])]  # type: ignore[union-attr]
    if not given or max(given) > MAX_NGRAM or len(set(given)) < len(given):
        raise VocabError(
            f"ngrams takes lengths from 1 to {MAX_NGRAM}, each once, not {ngrams!r:.40}."
        )
    lengths = tuple(given if is_listed else range(1, given[0] + 1))
    return None if lengths == (1,) else lengths


def _checked_clitics(clitics: Collection[str]) -> tuple[str, ...]:
    parts = sorted({str(part).replace("’", "'") for part in clitics})
    if len(parts) > MAX_CLITICS or not all(map(CLITIC.fullmatch, parts)):
        raise VocabError(
            f'clitics takes up to {MAX_CLITICS} endings such as "\'s" and "n\'t", or beginnings '
            f'such as "l\'", not {clitics!r:.60}.'
        )
    return tuple(parts)


def _checked_stop_words(words: Any) -> tuple[str, ...]:
    if isinstance(words, str | os.PathLike):
        words = word_lists.read_stop_words(words)
    words = words.to_pylist() if hasattr(words, "to_pylist") else words
    words = [] if words is None else list(words)
    if not all(isinstance(word, str) for word in words):
        raise VocabError("stop_words must be strings.")
    return tuple(sorted(set(words) - {""}))
