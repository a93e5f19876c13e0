"""Learning from lists of words how their raw text was split at apostrophes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from kerasvocab.rules import CLITIC, MAX_CLITICS, TextRules

_INNER_APOSTROPHE = re.compile(r"\w'\w")


def with_apostrophes(words: Iterable[bytes], rules: TextRules) -> list[str]:
    """Those of a list's words that have one, with the plain one for the curly ones."""
    marked = (word.replace("’".encode(), b"'").replace("‘".encode(), b"'") for word in words)
    found = [word.decode(errors="replace") for word in marked if b"'" in word]
    return list(map(str.lower, found)) if rules.lowercase else found


def clitics_among(counts: Mapping[str, int]) -> list[str]:
    """The parts that mostly stand alone, if the lists split at apostrophes more often than not.

    Example:
        >>> clitics_among({"'s": 9, "n't": 4, "o'neil": 1}), clitics_among({"'em": 1, "it's": 9})
        (["'s", "n't"], [])
    """
    alone = Counter({word: counts[word] for word in sorted(counts) if CLITIC.fullmatch(word)})
    joined = {w: n for w, n in counts.items() if w not in alone and _INNER_APOSTROPHE.search(w)}
    if alone.total() <= sum(joined.values()):
        return []

    def times_joined(part: str) -> int:
        has_it = str.startswith if part.endswith("'") else str.endswith
        return sum(count for word, count in joined.items() if has_it(word, part))

    return [part for part, count in alone.most_common(MAX_CLITICS) if count > times_joined(part)]
