"""A new vocabulary from texts."""

from kerasvocab.counts import Counts
from kerasvocab.errors import VocabError, require_count
from kerasvocab.graph.rules import stop_words
from kerasvocab.inputs.texts import Texts
from kerasvocab.kinds import model_for, rules_for
from kerasvocab.kinds.stems import Stem
from kerasvocab.rules import Kind, TextRules
from kerasvocab.vocab import Vocab


def build_vocab(
    texts: Texts | Counts,
    *,
    kind: Kind | None = None,
    size: int | None = None,
    min_count: int = 1,
    rules: TextRules | None = None,
    stem: Stem | None = None,
    oov_buckets: int = 1,
) -> Vocab:
    """Build a vocabulary: `<PAD>` is 0, `<UNK>` is 1, then the tokens by falling count.

    Args:
        texts: Any iterable of texts, which is read once and not held in memory, or `Counts`.
        kind: "word" (the default), "char", "bpe", "wordpiece" or "unigram". Counts bring their
            own.
        size: The number of ids, special tokens included. Words and characters: at most this many,
            and all of them by default. Subwords: exactly this many, and up to 25,000 by default.
        min_count: Leave out what occurs less often.
        rules: How text is cleaned and split, in place of the kind's defaults.
        stem: A Snowball stemmer's language, or any word-to-word function. It is recorded as a table
            for the words of these texts, so a word that they lack stands for itself.
        oov_buckets: Hash unknown words over this many ids, from 1 up.

    Example:
        >>> build_vocab(["good, bad", "Good!"]).tokens
        ('<PAD>', '<UNK>', 'good', 'bad')
    """
    if isinstance(texts, Counts) and rules is None:
        if kind not in (None, texts.rules.kind):
            raise VocabError(
                f"These counts cannot make kind={kind!r}. Use Counts(texts, kind={kind!r})."
            )
        rules = texts.rules
    rules = rules_for(kind, rules)
    if not isinstance(texts, Counts):
        stop_words.require_matchable(rules)
    empty = Vocab(*model_for(rules).empty(rules, require_count("oov_buckets", oov_buckets)))
    return empty.extend(texts, size=size, min_count=min_count, stem=stem)
