"""Where the default rules do not suit a corpus."""

import re
from collections import Counter

from kerasvocab.rules import TextRules
from kerasvocab.unicode.token_bytes import visible

# Emoticons, grades and names such as C++, prices, and runs of marks or operators.
_TELLING = re.compile(
    r"(?<!\S)[:;=]-?[()DPp/](?!\S)|<3|\b[A-Za-z]{1,2}(?:\+{1,2}|[#-])(?![\w-])|[$€£]\d+|\d+%|[=<>!&|]=|&&"
)
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u0f40-\u0fbc]{12}|[\u3041-\u30ff]{8}"
)
_MIN_SHARE_OF_TEXTS = 0.15


def advice_for(samples: list[str], ranked: list[tuple[str, int]], rules: TextRules) -> list[str]:
    if rules.kind != "word":
        return []
    advice = []
    found = [_TELLING.findall(text[:1000]) for text in samples]
    share = sum(map(bool, found)) / max(len(samples), 1)
    if rules.split == "words" and not rules.keep_punctuation and share >= _MIN_SHARE_OF_TEXTS:
        commonest = Counter(match for matches in found for match in matches).most_common(3)
        examples = " ".join(visible(match[:20]) for match, _ in commonest)
        advice.append(
            f"{share:.0%} of the texts hold punctuation that carries meaning, such as {examples} "
            "and these rules drop it. TextRules(keep_punctuation=True), or --keep-punctuation, "
            "keeps it."
        )
    characters = sum(len(word) * count for word, count in ranked)
    in_runs = sum(len(word) * count for word, count in ranked if _UNSPACED.search(word))
    if in_runs > 0.2 * characters:
        advice.append(
            f"{in_runs / characters:.0%} of the text is in long runs without spaces, as in Thai, "
            'so most words of a new text will be unknown. Use kind="bpe", or --kind bpe.'
        )
    return advice
