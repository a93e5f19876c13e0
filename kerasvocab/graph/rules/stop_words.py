"""Stop words, each of which matches one whole token."""

import functools

import numpy as np
import tensorflow as tf

from kerasvocab.errors import VocabError
from kerasvocab.graph import arrays, strings
from kerasvocab.graph.rules import cleaning
from kerasvocab.graph.rules.splitting import splitter_for
from kerasvocab.rules import TextRules
from kerasvocab.unicode import token_bytes


def cleaned(rules: TextRules) -> list[bytes]:
    """The stop words as they would stand in a cleaned text."""
    if not rules.drops_tokens:
        return []
    words = [token_bytes.to_bytes(word) for word in rules.stop_words]
    spelled = cleaning.clean_texts(arrays.string_tensor(words), rules)
    if rules.split == "words":
        spelled = tf.strings.regex_replace(spelled, "[‘’]", "'")
    return list(spelled.numpy())


def is_kept(words: tf.Tensor, rules: TextRules) -> tf.Tensor:
    return ~strings.is_among(words, _stop_words(rules))


@functools.lru_cache(maxsize=32)
def _stop_words(rules: TextRules) -> list[bytes]:
    with tf.init_scope():
        return sorted(set(cleaned(rules)))


def require_matchable(rules: TextRules) -> None:
    """Refuse an entry that the rules turn into other tokens, which would then stay in the text."""
    if not rules.drops_tokens:
        return
    entries = cleaned(rules)
    words, splits = map(np.asarray, splitter_for(rules).words(arrays.string_tensor(entries)))
    listed, parts = set(entries), np.split(words, splits[1:-1])
    useless = {
        e: p for e, p in zip(rules.stop_words, parts, strict=True) if not listed.issuperset(p)
    }
    if useless:
        first, *others = useless
        shown = " and ".join(repr(token_bytes.from_bytes(part)) for part in useless[first][:4])
        more = f" Nor can {len(others):,} more: {others!r:.400}." if others else ""
        raise VocabError(
            f"The stop word {first!r:.60} can never match: the rules turn it into {shown}. List "
            "those instead, or drop it before the text is split, with "
            f"`stop_words_first=True`.{more}"
        )
