"""Markup that ends up in the vocabulary."""

import re

from kerasvocab.counts import count
from kerasvocab.kinds.base import ranked as by_count
from kerasvocab.reporting.figures import Residue
from kerasvocab.rules import TextRules

MARKUP = {
    "HTML tags": r"</?[a-zA-Z][^<>]*>",
    "HTML entities": r"&#?[a-zA-Z0-9]+;",
    "links": r"https?://\S+|www\.\S+",
    "escaped line breaks": r"\\[nrt]",
}
_MIN_SHARE_OF_TEXTS = 0.01


def find_residue(
    samples: list[str], ranked: list[tuple[str, int]], rules: TextRules
) -> list[Residue]:
    """For each kind of markup that the samples often hold, the commonest word that it leaves."""
    if all(len(word) == 1 for word, _ in ranked):  # single characters show no markup
        return []
    ranks = {word: rank for rank, (word, _) in enumerate(ranked[:5000], start=1)}
    found: list[Residue] = []
    for name, pattern in MARKUP.items():
        matches = [re.findall(pattern, text) for text in samples]
        share = sum(map(bool, matches)) / max(len(samples), 1)
        if share < _MIN_SHARE_OF_TEXTS:
            continue
        left = by_count(count([match for text in matches for match in text], rules).counts)[:20]
        # Under subword rules the signs are words too, but the letters say more.
        word = next((word for word, _ in left if word in ranks and re.search("[a-z]", word)), None)
        if word is not None:
            found.append(
                {
                    "markup": name,
                    "token": word,
                    "rank": ranks[word],
                    "count": ranked[ranks[word] - 1][1],
                    "share_of_texts": share,
                    "pattern": pattern,
                }
            )
    return found
