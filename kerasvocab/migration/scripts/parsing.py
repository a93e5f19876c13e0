"""A script or a notebook as syntax, also from Python 2."""

import ast
import importlib.util
import re
import textwrap
import warnings
from typing import NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers
from kerasvocab.util import files

MAX_SCRIPT_CHARACTERS = 5_000_000
# Each keeps the numbers of the lines.
_TO_PYTHON_3 = [
    (r"(?m)^([ \t]*)%time +", r"\1"),  # a notebook's magics
    (r"(?m)^([ \t]*)(?:(?:%%?\w|!\w).*|[\w.]+\?\??)$", r"\1pass"),
    (r"(?m)^([ \t]*\w+ *= *)[!%]\w.*", r"\1input()"),
    (r"(?m)^([ \t]*(?:.*: *)?)(?:print|exec)\b *(?:>>)?(?=[^ (=\n])", r"\1_ = 0, "),
    (r"(?m)^([ \t]*except\b[^\n:(,]*(?:\([^\n)]*\))?) *, *(\w+ *:)", r"\1 as \2"),
    (r"(?m)^([ \t]*raise +[\w.]+) *,", r"\1; _ ="),
    (r"""\b[uU]([rR]['"])""", r"\1"),
    (r" <> ", " != "),
]


class Unreadable(VocabError):
    """The script is no Python that we can read."""


class Line(NamedTuple):
    place: str
    code: str

    def __str__(self) -> str:
        return f"{self.place}: {self.code:.160}"


def line_of(node: ast.AST) -> Line:
    return Line(f"{node.within}line {node.lineno}", ast.unparse(node).partition("\n")[0])  # type: ignore[attr-defined]


def statements_of(path: files.StrPath, name: str = "") -> list[ast.stmt]:
    """`name` stands before the line numbers of a module that the script imports."""
    data = files.read_bytes(path)
    if files.resolved(path).lower().endswith(".ipynb"):
        try:
            numbered = enumerate(containers.parse_json(data, path)["cells"], start=1)
            cells = [(n, "".join(x["source"])) for n, x in numbered if x["cell_type"] == "code"]
        except (KeyError, TypeError):
            raise VocabError(f"{path} is not a notebook of format 4.") from None
    else:
        try:
            cells = [(0, importlib.util.decode_source(data))]
        except (SyntaxError, UnicodeError) as error:
            raise Unreadable(f"{path} cannot be decoded: {error}.") from None
    if sum(len(code) for _, code in cells) > MAX_SCRIPT_CHARACTERS:
        raise VocabError(f"{path} holds more than the limit of 5 million characters of code.")
    statements = []
    for number, code in cells:
        tree = _parsed(textwrap.dedent(re.sub(r"\r\n?", "\n", code)))
        # A cell of shell commands, say, defines nothing. Any other might change the text.
        if tree is None and (not number or re.search(r"\bdef |\w *= |_sequences", code)):
            raise Unreadable(f"{f'Cell {number} of ' * bool(number)}{path} is not valid Python.")
        for node in ast.walk(tree) if tree else ():
            node.within = f"cell {number}, " if number else f"{name}, " * bool(name)  # type: ignore[attr-defined]
        statements += tree.body if tree else []
    return statements


def _parsed(code: str) -> ast.Module | None:
    converted = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(), code)
    for pattern, replacement in _TO_PYTHON_3:
        converted = re.sub(pattern, replacement, converted)
    for text in (code, converted):
        with warnings.catch_warnings(action="ignore"):  # old patterns are full of unknown escapes
            try:
                return ast.parse(text)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue
    return None
