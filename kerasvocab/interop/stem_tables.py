"""An imported vocabulary of stems, with the table that leads the words of a corpus to them."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterable

from kerasvocab.counts import count
from kerasvocab.errors import VocabError
from kerasvocab.inputs.texts import Texts
from kerasvocab.kinds.base import Counted
from kerasvocab.kinds.stems import Stemmer
from kerasvocab.vocab import Vocab

_ENDINGS, _GUESSED_STEMS = 8, 20_000


def with_stems(vocab: Vocab, function: Stemmer, corpus: Texts) -> tuple[Vocab, float | None]:
    """The vocabulary, and the share of a new text's tokens that will keep their old id."""
    counted, stem = _counted(corpus, vocab), _as_tokenized(function, vocab)
    if not counted.counts:
        raise VocabError("`corpus` holds no words.")
    guessed = _likely_forms(counted.counts, stem, vocab.lexicon.ids)
    share = _share_kept(counted, stem, vocab, guessed) if counted.texts > 1 else None
    lexicon = stem.recorded_in(vocab.lexicon, [*counted.counts, *guessed])
    return Vocab(lexicon, vocab.frequencies), share


def with_words_of(texts: Texts, vocab: Vocab, function: Stemmer) -> Vocab:
    """A copy whose table also has these texts' words, so that only its rules can be wrong."""
    words = _counted(texts, vocab).counts
    return Vocab(
        _as_tokenized(function, vocab).recorded_in(vocab.lexicon, words), vocab.frequencies
    )


def _counted(texts: Texts, vocab: Vocab) -> Counted:
    """What the stemmer sees."""
    rules = dataclasses.replace(vocab.rules, ngrams=None)
    if rules.pieces_first:
        rules = dataclasses.replace(
            rules, split="spaces", filters="", separator=" ", keep_punctuation=False, clitics=()
        )
    return count(texts, rules)


def _as_tokenized(function: Stemmer, vocab: Vocab) -> Stemmer:
    """The Tokenizer lowercased what the function gave."""
    return Stemmer(
        lambda word: function(word).lower() if vocab.rules.lowercase is True else function(word)
    )


def _likely_forms(words: Iterable[str], stem: Stemmer, stems: Iterable[str]) -> set[str]:
    """Each stem with the corpus's commonest endings. The function has the last word on them."""
    endings: Counter[tuple[str, str]] = Counter()
    for word in words:
        shared = len(os.path.commonprefix([word, stem(word)]))
        if shared and word != stem(word):
            endings[stem(word)[shared:], word[shared:]] += 1
    commonest = sorted(endings, key=lambda pair: (-endings[pair], pair))[:_ENDINGS]
    return {
        token.removesuffix(old) + new
        for token in filter(str.isalpha, itertools.islice(stems, _GUESSED_STEMS))
        for old, new in commonest
        if token.endswith(old)
    }


def _share_kept(counted: Counted, stem: Stemmer, vocab: Vocab, guessed: set[str]) -> float:
    """Each text is held out in turn, which leaves out of the table the words that only it has."""
    counts, ids = counted.counts, vocab.lexicon.ids
    totals: Counter[str] = Counter()
    for word, number in counts.items():
        totals[stem(word)] += number
    # If the old index was fitted on this very corpus, it would lack that text's own stems too.
    is_own = sum(totals[token] == vocab.counts[token] for token in ids) > 0.95 * len(ids)
    lost = (
        word
        for word, texts in (counted.documents or {}).items()
        if texts == 1 and word not in ids and word not in guessed
        if not stem(word)
        or stem(word) in ids
        and not (is_own and totals[stem(word)] == counts[word])
    )
    return 1 - sum(map(counts.__getitem__, lost)) / totals.total()
