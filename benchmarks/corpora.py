"""Corpora in many languages: words at their real frequencies, with capitals and punctuation."""

import re
import unicodedata

import numpy as np
import wordfreq

# The comma, the marks that end a sentence, and the quotation marks.
_WESTERN = (",", "...!?", "“”")
PUNCTUATION = {
    "en": _WESTERN,
    "de": (",", "...!?", "„“"),
    "fr": (",", "...!?", "«»"),
    "tr": _WESTERN,
    "vi": _WESTERN,
    "ru": (",", "...!?", "«»"),
    "el": (",", "...!;", "«»"),
    "ar": ("،", "...!؟", "«»"),
    "hi": (",", "।।।!?", "“”"),
    "ko": _WESTERN,
    "zh": ("，", "。。。！？", "“”"),
    "ja": ("、", "。。。！？", "「」"),
    "cs": (",", "...!?", "„“"),
    "he": _WESTERN,
    "ta": _WESTERN,
}
UNSPACED = ("zh", "ja")


def corpus(language: str, count: int, seed: int = 0) -> list[str]:
    """Texts of one to three sentences, each of 5 to 20 words."""
    frequencies = wordfreq.get_frequency_dict(language)
    words, weights = np.array(list(frequencies), object), np.array(list(frequencies.values()))
    if language == "el":  # wordfreq's case folding loses the final sigma, and takes "ΐ" apart
        words = np.array(
            [re.sub("σ$", "ς", unicodedata.normalize("NFC", w)) for w in words], object
        )
    random = np.random.default_rng(seed)
    drawn = iter(random.choice(words, count * 60, p=weights / weights.sum()))
    comma, ends, (opening, closing) = PUNCTUATION.get(language, _WESTERN)
    space = "" if language in UNSPACED else " "

    def sentence() -> str:
        parts = []
        for place, luck in enumerate(random.random(random.integers(5, 21))):
            word = next(drawn)
            word = word.capitalize() if place == 0 or luck < 0.05 else word
            word = word.upper() if 0.05 <= luck < 0.053 else word
            word = opening + word + closing if 0.5 < luck < 0.51 else word
            parts.append(word + comma if luck > 0.92 else word)
        return space.join(parts).removesuffix(comma) + ends[random.integers(len(ends))]

    return [space.join(sentence() for _ in range(random.integers(1, 4))) for _ in range(count)]
