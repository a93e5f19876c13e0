"""An imported vocabulary of stems, with the table that leads the words of a corpus to them."""

import dataclasses
from collections.abc import Callable

from kerasvocab.counts import count
from kerasvocab.errors import VocabError
from kerasvocab.inputs.texts import Texts
from kerasvocab.kinds.stems import Stemmer
from kerasvocab.vocab import Vocab


def with_stems(
    vocab: Vocab, function: Callable[[str], str], corpus: Texts, more_texts: Texts
) -> tuple[Vocab, float | None]:
    """The vocabulary, and the share of a new text's tokens that will keep their old id.

    Each text of the corpus is held out in turn. Only a word that no other text has is then missing
    from the table, so one pass over the corpus measures them all.
    """
    rules = dataclasses.replace(vocab.rules, ngrams=None)
    counts, documents, text_count, _ = count(corpus, rules)
    if not counts:
        raise VocabError("`corpus` holds no words.")
    stem = Stemmer(function)
    if rules.lowercase is True:  # the Tokenizer lowercased what the function gave
        inner, stem = stem, Stemmer(lambda word: inner(word).lower())
    lexicon = stem.recorded_in(vocab.lexicon, [*counts, *count(more_texts, rules).counts])
    ids = vocab.lexicon.ids
    lost = sum(
        counts[word]
        for word, number in (documents or {}).items()
        if number == 1 and word not in ids and (stem(word) in ids or not stem(word))
    )
    share = 1 - lost / sum(counts.values()) if text_count > 1 else None
    return Vocab(lexicon, vocab.frequencies), share
