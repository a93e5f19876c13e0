"""Files that list words, such as stop words."""

import re

from kerasvocab.corpus import opening
from kerasvocab.errors import VocabError
from kerasvocab.util import files

# A bare "#" or "#tag" is an entry. Snowball's lists begin their comments with "|".
_COMMENT = re.compile(r"(?:^|(?<=[\s,]))(?:#+\s+\S|#\S+\s+\w.*\w$|//\s*\S).*|\|\s.*|(?<=\s)\|.*")
_SPACED_BARS = re.compile(r"\s*[^\s|]+(?:\s+\|\s+[^\s|]+){2,}\s*")


def read_stop_words(path: files.StrPath) -> list[str]:
    """Words parted by lines, spaces, commas, semicolons or bars, without the comments."""
    if not files.exists(path):
        raise VocabError(f"stop_words takes a list of words or a file, and {path} is no file.")
    with opening.utf8_lines(path) as lines:
        stripped = [line.rstrip() for line in lines]
    listed = " ".join(map(_without_comment, stripped)).strip()
    is_literal = listed[:1] + listed[-1:] in ("[]", "{}")  # as Python or JSON prints a list
    words = re.split(r"[\s,;]+|(?<=\w)\|(?=\w)", listed[1:-1] if is_literal else listed)
    return [re.sub(r"""^(['"])(.+)\1$""", r"\2", word) for word in words]


def _without_comment(line: str) -> str:
    return line.replace("|", " ") if _SPACED_BARS.fullmatch(line) else _COMMENT.sub("", line)
