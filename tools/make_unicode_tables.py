"""Write the frozen character tables in kerasvocab/unicode/data/.

Stored vocabularies name these tables, so a released table never changes: add a new one instead.
Needs Python 3.11 (Unicode 14.0.0), `regex`, tokenizers 0.22 and sentencepiece 0.2.3.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path

import regex
import sentencepiece
from tokenizers import normalizers, pre_tokenizers

CHARACTERS = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # computed, not stored
Transform = Callable[[str], str]


def ranges(holds: Callable[[str], object]) -> list[list[int]]:
    found: list[list[int]] = []
    for point in map(ord, filter(holds, CHARACTERS)):
        if found and found[-1][1] == point - 1:
            found[-1][1] = point
        else:
            found.append([point, point])
    return found


def changes(transform: Transform) -> list[list[int]]:
    """Rows of [code point, *replacement]."""
    return [
        [ord(char), *map(ord, transform(char))]
        for char in CHARACTERS
        if transform(char) != char and ord(char) not in HANGUL_SYLLABLES
    ]


def normalization(nfd: Transform, nfkd: Transform, nfc: Transform) -> dict[str, list[list[int]]]:
    def is_reordered(mark: str) -> bool:
        probe = "\u0345" + mark + "\u0334"
        return nfd(probe) != "".join(map(nfd, probe)) and nfd(probe)[0] != "\u0345"

    compositions = []
    for char in CHARACTERS:
        parts = unicodedata.decomposition(char).split()
        if len(parts) == 2 and not parts[0].startswith("<") and nfc(nfd(char)) == char != nfd(char):
            compositions.append([int(parts[0], 16), int(parts[1], 16), ord(char)])
    return {
        "canonical": changes(nfd),
        "compatible": changes(nfkd),
        "combining": [
            [ord(char), unicodedata.combining(char)]
            for char in CHARACTERS
            if unicodedata.combining(char) and is_reordered(char)
        ],
        "compositions": compositions,
    }


def is_han(char: str) -> bool:
    known = unicodedata.category(char) != "Cn"
    if known:
        return unicodedata.category(char)[0] in "LN" and bool(regex.match(r"\p{Script=Han}", char))
    return 0x20000 <= ord(char) < 0x3FFFE  # the planes set aside for ideographs


def python_tables() -> dict[str, list[list[int]]]:
    category = unicodedata.category
    forms = [lambda s, form=form: unicodedata.normalize(form, s) for form in ("NFD", "NFKD", "NFC")]
    return {
        **normalization(*forms),
        "lower": changes(str.lower),
        "cased": ranges(lambda c: (c + "Σ").lower()[-1] == "ς"),
        "case_ignorable": ranges(
            lambda c: ("A" + c + "Σ").lower()[-1] == "ς" and (c + "Σ").lower()[-1] != "ς"
        ),
        "accent": ranges(lambda c: category(c) == "Mn"),
        "space": ranges(str.isspace),
        "regex_word": ranges(re.compile(r"\w").match),
        "regex_digit": ranges(re.compile(r"\d").match),
        # Unassigned and private code points count as letters, so that newer scripts are kept.
        "letter": ranges(lambda c: category(c)[0] in "LN" or category(c) in ("Cn", "Co")),
        "mark": ranges(lambda c: category(c)[0] == "M"),
        "format": ranges(lambda c: category(c) == "Cf"),
        "han": ranges(is_han),
        "emoji": ranges(
            lambda c: (
                regex.match(r"\p{Extended_Pictographic}", c)
                or (0x1F000 <= ord(c) < 0x1FB00 and category(c) in ("So", "Cn"))
            )
        ),
    }


def tokenizers_tables() -> dict[str, list[list[int]]]:
    """What the library does, found by asking it: its parts follow several Unicode versions."""

    def bert(**step: bool) -> Transform:
        off = dict.fromkeys(
            ["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False
        )
        return normalizers.BertNormalizer(**{**off, **step}).normalize_str

    clean, pad = bert(clean_text=True), bert(handle_chinese_chars=True)
    strip = bert(strip_accents=True)
    nfd = normalizers.NFD().normalize_str
    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    return {
        **normalization(nfd, normalizers.NFKD().normalize_str, normalizers.NFC().normalize_str),
        "lower": changes(normalizers.Lowercase().normalize_str),
        "accent": ranges(lambda c: nfd(c) == c and not strip(c)),
        "space": ranges(lambda c: len(gpt2("\t" + c)) == 1),
        "letter": ranges(lambda c: len(gpt2("a" + c)) == 1),
        "number": ranges(lambda c: len(gpt2("1" + c)) == 1),
        "control": ranges(lambda c: not clean(c)),
        "han": ranges(lambda c: pad(c) != c),
        "punctuation": ranges(lambda c: len(words("a" + c + "a")) == 3),
    }


def segment_tables() -> dict[str, list[list[int]]]:
    """The library's digits, and its classes for grapheme clusters.

    Its character map swallows the mark after a key, but only in a cluster of under six bytes. So a
    key and a mark of five bytes lose the mark just if a cluster starts there.
    """
    folding = Path(sentencepiece.__file__).with_name("package_data") / "nmt_nfkc_cf.bin"
    mapped = normalizers.Precompiled(folding.read_bytes()).normalize_str
    digits = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str

    def goes_on(before: str, key: str) -> bool:
        mark = "\u20d0" if len(key.encode()) == 2 else "\u0316"
        return mapped(before + key + mark).endswith(mark)

    extending = {char for char in CHARACTERS if mapped(char) and mapped(f"A{char}.") == "a."}
    prepended = {char for char in CHARACTERS if goes_on(char, "ª")}
    ka, qa, virama = "\u0915", "\u0958", "\u094d"
    return {
        "numeric": ranges(lambda c: len(digits("a" + c)) == 2),
        "control": ranges(lambda c: not goes_on(c, "\u0340")),
        "extending": ranges(extending.__contains__),
        "prepended": ranges(prepended.__contains__),
        "pictograph": ranges(lambda c: goes_on(c + "\u200d", "™")),
        "in_pictograph": ranges(lambda c: c in extending and goes_on(f"™{c}\u200d", "™")),
        "consonant": ranges(lambda c: goes_on(c + virama, qa)),
        "in_conjunct": ranges(lambda c: c in extending and goes_on(ka + c + virama, qa)),
        "linker": ranges(lambda c: c in extending and goes_on(ka + c, qa)),
    }


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("Run this with Python 3.11.")
    folder = Path(__file__).parent.parent / "kerasvocab" / "unicode" / "data"
    makers = {
        "unicode-14.0.0": python_tables,
        "tokenizers-0.22": tokenizers_tables,
        "tokenizers-0.22-segments": segment_tables,
    }
    for name in sys.argv[1:] or makers:
        lines = [
            f'"{key}":{json.dumps(rows, separators=(",", ":"))}'
            for key, rows in makers[name]().items()
        ]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="ascii")
