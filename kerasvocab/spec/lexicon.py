"""Everything that decides which ids a text gets: plain data, checked once."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.rules import TextRules

MAX_TOKENS = 1 << 24
PAD, UNK, START, END = "<PAD>", "<UNK>", "<START>", "<END>"
FIRST, SECOND = -1, -2
Template = tuple[tuple[int, int], ...]  # of a pair: an id, FIRST or SECOND, each with its segment


class Verbatim(NamedTuple):
    """A token that is looked for in the text, and whether it absorbs the spaces beside it."""

    id: int
    strip_left: bool = False
    strip_right: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lexicon:
    rules: TextRules
    tokens: tuple[str | None, ...]  # by id; None where an imported index has a gap
    pad_id: int
    unk_id: int | None  # None: unknown words are dropped
    start_id: int | None = None
    end_id: int | None = None
    reserved_ids: tuple[int, ...] = ()  # ids that no word of a text is looked up as
    aliases: tuple[tuple[str, int], ...] = ()  # further words for an id
    merges: tuple[tuple[int, int], ...] = ()  # BPE, by rank
    scores: tuple[float | None, ...] = ()  # Unigram: log probabilities by id, for the first ids
    max_word_chars: int = 100  # WordPiece: a longer word is unknown
    verbatim: tuple[Verbatim, ...] = ()
    cleaned_verbatim: tuple[Verbatim, ...] = ()  # looked for next, once the text is cleaned
    stems: tuple[tuple[str, str], ...] = ()  # words that stand for another; "" drops one
    oov_buckets: int = 1  # unknown words are hashed over this many ids, from `unk_id` up
    pair_template: Template = ()  # from an imported file; not in the fingerprint
    retired: tuple[tuple[str, int], ...] = ()  # what the gaps in `tokens` once were

    def __post_init__(self) -> None:
        if len(self.tokens) > MAX_TOKENS:
            raise VocabError(f"A vocabulary holds at most {MAX_TOKENS:,} tokens.")
        if not set(map(type, self.tokens)) <= {str, type(None)}:
            raise VocabError("Every token must be a string.")
        optional = [id for id in (self.unk_id, self.start_id, self.end_id) if id is not None]
        for id in (
            self.pad_id,
            *optional,
            *self.reserved_ids,
            *(id for _, id in self.aliases),
            *(id for pair in self.merges for id in pair),
            *(id for id, _ in self.pair_template if id not in (FIRST, SECOND)),
            *(token.id for token in (*self.verbatim, *self.cleaned_verbatim)),
        ):
            if type(id) is not int or not 0 <= id < len(self.tokens) or self.tokens[id] is None:
                raise VocabError(f"{id!r} is not the id of a token.")
        texts = sorted(id for id, _ in self.pair_template if id < 0)
        segments = (type(x) is int and 0 <= x < MAX_TOKENS for _, x in self.pair_template)
        if self.pair_template and not (texts == [SECOND, FIRST] and all(segments)):
            raise VocabError("The template for pairs needs each text once, and segment ids.")
        if type(self.oov_buckets) is not int or self.oov_buckets < 1:
            raise VocabError("oov_buckets must be a whole number of at least 1.")
        if self.oov_buckets > 1 and (
            self.unk_id is None or self.unk_id + self.oov_buckets > len(self.tokens)
        ):
            raise VocabError("The ids for unknown words are missing.")
        if self.oov_buckets > 1 and self.rules.ngrams:
            raise VocabError("oov_buckets and ngrams cannot be used together.")
        if len(self.scores) > len(self.tokens) or not all(
            score is None or (type(score) is float and math.isfinite(score))
            for score in self.scores
        ):
            raise VocabError("Each score must be a finite number, and belong to a token.")
        listed = len(self.tokens) - self.tokens.count(None) - len(set(self.reserved_ids))
        if len(self.ids) != listed + len(self.aliases):
            raise VocabError("A token is listed twice.")
        if not all(0 < len(self.token(t.id)) <= 256 for t in self.verbatim + self.cleaned_verbatim):
            raise VocabError("An added token must have 1 to 256 characters.")

    def token(self, id: int) -> str:
        return self.tokens[id] or ""

    @functools.cached_property
    def ids(self) -> Mapping[str, int]:
        """The id of each token that text can yield."""
        reserved = set(self.reserved_ids)
        ids = {t: id for id, t in enumerate(self.tokens) if t is not None and id not in reserved}
        ids.update(self.aliases)
        return ids
