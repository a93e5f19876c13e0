"""Files that list words, such as stop words."""

import ast
import re

from kerasvocab.corpus import opening
from kerasvocab.corpus.tables import NUMBER
from kerasvocab.errors import VocabError
from kerasvocab.util import files

# A bare "#" or "#tag" is an entry. Snowball's lists begin their comments with "|".
_COMMENT = re.compile(r"(?:^|(?<=[\s,]))(?:#+\s+\S|#\S+\s+\w.*\w$|//\s*\S).*|\|\s.*|(?<=\s)\|.*")
_SEPARATOR = re.compile(r"[\s,;]+|(?<=\w)\|(?=\w)")
# An assignment, or a bracket before a quoted word.
_CODE = re.compile(r"""(?m)^\w+ *= *[\w\[({'"]|[\[({]\s*u?(['"])\w[^\n]*?\1""")
_HEADER = re.compile(r"(?i)(stop[ _-]?)?words?|tokens?|terms?")
_SPACED_BARS = re.compile(r"\s*[^\s|]+(?:\s+\|\s+[^\s|]+){2,}\s*")


def read_stop_words(path: files.StrPath) -> list[str]:
    """A Python or JSON list, a table of words and counts, or plain words without the comments.

    Plain words are parted by lines, spaces, commas, semicolons or bars.
    """
    if not files.exists(path):
        raise VocabError(f"stop_words takes a list of words or a file, and {path} is no file.")
    with opening.utf8_lines(path) as stream:
        lines = [line.rstrip() for line in stream]
    uncommented = [line for line in map(_without_comment, lines) if line.strip(" \t,;")]
    if _CODE.search("\n".join(uncommented)):
        return _list_in_code("\n".join(lines), path)
    listed = " ".join(uncommented).strip()
    is_bracketed = listed[:1] + listed[-1:] in ("[]", "{}") and len(uncommented[0]) > 1
    words = _column_of_words(uncommented, path) or _SEPARATOR.split(
        listed[1:-1] if is_bracketed else listed
    )
    return [re.sub(r"""^(['"])(.+)\1$""", r"\2", word) for word in words]


def _list_in_code(text: str, path: files.StrPath) -> list[str]:
    """As in `stop_words = ["a"]` and `{"en": ["a"]}`. Nothing is run."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip())))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        nodes = []
    lists = [node.elts for node in nodes if isinstance(node, ast.List | ast.Set | ast.Tuple)]
    calls = (node.func for node in nodes if isinstance(node, ast.Call))
    is_computed = any(
        getattr(call, "id", None) not in ("set", "frozenset", "list") for call in calls
    )
    is_computed |= any(isinstance(node, ast.BinOp) for node in nodes)
    words = [getattr(item, "value", None) for items in lists for item in items]
    if len(lists) != 1 or is_computed or not all(isinstance(word, str) for word in words):
        found = (
            f"{len(lists)} lists" if len(lists) > 1 else "code or JSON, but no plain list of words"
        )
        raise VocabError(f"{path} holds {found}. Save the stop words alone, one on each line.")
    return words  # type: ignore[return-value]


def _column_of_words(lines: list[str], path: files.StrPath) -> list[str] | None:
    """The words of a table whose other columns are numbers, less its title and header."""
    rows = [re.split(r"\s*[,;|\t]\s*|\s+", line.strip(" \t,;|")) for line in lines]
    rows = [[re.sub(r'^"(.+)"$', r"\1", cell) for cell in row] for row in rows]
    is_headed = bool(rows) and _HEADER.fullmatch(rows[0][0]) and len(rows) > 1
    if is_headed and (len(rows[0]) == 2 or files.resolved(path).lower().endswith((".csv", ".tsv"))):
        if odd := next((row for row in rows if len(row) > len(rows[0])), None):
            raise VocabError(
                f"{path} is a table, but {' '.join(odd)!r:.60} does not fit its columns."
            )
        return [row[0] for row in rows[1:]]
    shapes = [tuple(bool(NUMBER.fullmatch(cell)) for cell in row) for row in rows]
    if (
        not rows
        or len(set(shapes[-1])) < 2
        or shapes.count(shapes[-1]) <= len(rows) / 2
        or len(rows) < 2
    ):
        return None
    if shapes[-1].count(False) > 1:
        raise VocabError(f"{path} is a table with several columns of words. Save one alone.")
    table, place = rows[shapes.index(shapes[-1]) :], shapes[-1].index(False)
    if odd := next((row for row in table if len(row) != len(rows[-1])), None):
        raise VocabError(f"{path} is a table, but {' '.join(odd)!r:.60} does not fit its columns.")
    return [row[place] for row in table]


def _without_comment(line: str) -> str:
    return line.replace("|", " ") if _SPACED_BARS.fullmatch(line) else _COMMENT.sub("", line)
