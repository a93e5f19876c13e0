"""What an old script passed to `pad_sequences`, read from its syntax. Nothing in it is run."""

import ast
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.interop import containers
from kerasvocab.util import files

MAX_SCRIPT_CHARACTERS = 5_000_000
_PARAMETERS = ("sequences", "maxlen", "dtype", "padding", "truncating", "value")
# Our name for each parameter, and its default in Keras.
_SETTINGS = {
    "max_len": ("maxlen", None),
    "padding": ("padding", "pre"),
    "truncating": ("truncating", "pre"),
    "pad_value": ("value", 0),
}
_CLEANING = re.compile(
    r"sub|title|lower|upper|casefold|replace|translate|split|findall|normalize|unescape|unidecode|get_text|"
    r"demojize|fix|correct|words|l?cut|isalpha|isalnum|.*(stem|lemma|clean|preprocess|stop_?word|remove_|_remov).*|"
    r"\w*tokenize|text_to_word_sequence",
    re.IGNORECASE,
)
_COMPUTED = object()


class Line(NamedTuple):
    place: str
    code: str

    def __str__(self) -> str:
        return f"{self.place}: {self.code:.160}"


class Script:
    """A Python file or a notebook."""

    def __init__(self, path: files.StrPath) -> None:
        self._path = path
        self._nodes = [(cell, node) for cell, tree in _trees(path) for node in ast.walk(tree)]
        self._bindings: dict[str, list[ast.expr | None]] = {}
        self._find_bindings()
        names = {"pad_sequences"} | {
            node.asname
            for _, node in self._nodes
            if isinstance(node, ast.alias) and node.name == "pad_sequences"
        }
        self._calls = self._calls_where(names.__contains__)
        if not self._calls:
            raise VocabError(f"{path} has no call of pad_sequences. Name the file that has.")

    def _calls_where(self, matches: Callable[[str], object]) -> list[tuple[Line, ast.Call]]:
        calls = [
            (cell, n)
            for cell, n in self._nodes
            if isinstance(n, ast.Call) and matches(_name_of(n.func))
        ]
        calls.sort(key=lambda pair: (pair[0], pair[1].lineno, pair[1].col_offset))
        return [(_line(cell, call), call) for cell, call in calls]

    def _find_bindings(self) -> None:
        """Every value that each name is given. None stands for one that cannot be read."""
        known: dict[int, ast.expr | None] = {}
        calls: dict[str, list[ast.Call]] = {}
        owners: dict[int, str] = {}  # the class of each statement that stands directly in one
        for _, node in self._nodes:
            if isinstance(node, ast.ClassDef):
                owners.update(dict.fromkeys(map(id, node.body), node.name))
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    known[id(target)] = node.value
                    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                        known.update(zip(map(id, target.elts), node.value.elts, strict=False))
                    for owner in [owners[id(node)], "self"] if id(node) in owners else ():
                        self._bind(f"{owner}.{_name_of(target)}", node.value)
            elif isinstance(node, ast.Call):
                if _name_of(node.func) == "partial" and node.args:
                    node = ast.Call(node.args[0], node.args[1:], node.keywords)
                calls.setdefault(_name_of(node.func), []).append(node)
        for _, node in self._nodes:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._bind(_dotted(node), known.get(id(node)))
                if isinstance(node, ast.Attribute) and _dotted(node.value) != "self":
                    self._bind(f"self.{node.attr}", known.get(id(node)))
            elif isinstance(node, ast.alias):
                self._bind(node.asname or node.name, None)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                called_as = owners.get(id(node), "") if node.name == "__init__" else node.name
                for name, value in _arguments_given(node, calls.get(called_as, [])):
                    self._bind(name, value)

    def _bind(self, name: str, value: ast.expr | None) -> None:
        self._bindings.setdefault(name, []).append(value)

    def _values(self, node: ast.expr | None, seen: set[str]) -> set[object]:
        if isinstance(node, ast.Name | ast.Attribute):
            if (name := _dotted(node)) in seen:  # as in f(maxlen=maxlen)
                return set()
            seen.add(name)
            return {
                v for bound in self._bindings.get(name, [None]) for v in self._values(bound, seen)
            }
        try:
            value = ast.literal_eval(node) if node else _COMPUTED
        except (ValueError, TypeError, MemoryError, RecursionError):
            return {_COMPUTED}
        return {value if isinstance(value, str | int | float) else _COMPUTED}

    def setting(self, name: str) -> tuple[object, Line]:
        """The one value that all calls agree on, and a line that shows it."""
        parameter, default = _SETTINGS[name]
        found: dict[object, Line] = {}
        for line, call in self._calls:
            given = dict(zip(_PARAMETERS, call.args, strict=False))
            given |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
            if parameter in given:
                values = self._values(given[parameter], set()) or {_COMPUTED}
            else:
                is_hidden = "**" in given or any(isinstance(arg, ast.Starred) for arg in call.args)
                values = {_COMPUTED if is_hidden or default is None else default}
            for value in values:
                found.setdefault(value, line)
        if len(found) == 1 and _COMPUTED not in found:
            return found.popitem()
        listed = "; ".join(
            f"{'computed' if value is _COMPUTED else repr(value)} at {line}"
            for value, line in sorted(found.items(), key=lambda pair: (pair[1], str(pair[0])))[:6]
        )
        raise VocabError(f"{self._path} has no one value for {parameter}: {listed}. Give `{name}`.")

    def cleaning_calls(self) -> list[Line]:
        """What may have changed the text before the tokenizer: each line's outermost call."""
        by_place: dict[str, Line] = {}
        lines = [line for line, _ in self._calls_where(_CLEANING.fullmatch)]
        for line, call in self._calls_where(("apply", "map").__contains__):
            lines += [line] * any(_CLEANING.fullmatch(_name_of(given)) for given in call.args)
        for cell, node in self._nodes:  # as in [word for word in words if word not in stop]
            if isinstance(node, ast.ListComp | ast.GeneratorExp) and node.generators[0].ifs:
                lines += [_line(cell, node)] * ("not " in ast.unparse(node.generators[0].ifs[0]))
        for line in lines:
            if len(line.code) > len(by_place.setdefault(line.place, line).code):
                by_place[line.place] = line
        return list(by_place.values())


def _line(cell: int, node: ast.expr) -> Line:
    return Line(f"cell {cell}, " * bool(cell) + f"line {node.lineno}", ast.unparse(node))


def _name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def _dotted(node: ast.expr) -> str:
    is_short = isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    return ast.unparse(node) if is_short or isinstance(node, ast.Name) else f"?{id(node)}"


def _arguments_given(
    function: ast.FunctionDef | ast.AsyncFunctionDef, calls: list[ast.Call]
) -> Iterator[tuple[str, ast.expr | None]]:
    arguments = function.args
    names = [argument.arg for argument in arguments.args if argument.arg not in ("self", "cls")]
    defaults: dict[str, ast.expr | None] = dict(
        zip(names[::-1], arguments.defaults[::-1], strict=False)
    )
    defaults.update(zip((a.arg for a in arguments.kwonlyargs), arguments.kw_defaults, strict=True))
    givens = [
        dict(zip(names, c.args, strict=False)) | {k.arg or "": k.value for k in c.keywords}
        for c in calls
    ]
    for name in {*names, *defaults}:
        for given in givens or [{}]:
            is_hidden = "" in given or any(isinstance(v, ast.Starred) for v in given.values())
            yield name, None if is_hidden else given.get(name, defaults.get(name))


def _trees(path: files.StrPath) -> Iterator[tuple[int, ast.Module]]:
    """Each code cell with its number, or the whole file as cell 0."""
    data = files.read_bytes(path)
    cells = [(0, data.decode("utf-8-sig", "replace"))]
    if files.resolved(path).lower().endswith(".ipynb"):
        try:
            numbered = enumerate(containers.parse_json(data, path)["cells"], start=1)
            cells = [
                (n, "".join(cell["source"])) for n, cell in numbered if cell["cell_type"] == "code"
            ]
        except (KeyError, TypeError):
            raise VocabError(f"{path} is not a notebook of format 4.") from None
    if sum(len(code) for _, code in cells) > MAX_SCRIPT_CHARACTERS:
        raise VocabError(f"{path} holds more than the limit of 5 million characters of code.")
    for number, code in cells:
        code = textwrap.dedent(re.sub(r"\r\n?", "\n", code))
        # Notebook magics and Python 2's print statement are no Python 3.
        plain = re.sub(r"(?m)^([ \t]*)(?:%%?\w|!\w|print +[^( =]).*", r"\1pass", code)
        if tree := _parsed(code) or _parsed(plain):
            yield number, tree
        elif "pad_sequences" in code:
            where = f"Cell {number} of {path}" if number else path
            raise VocabError(
                f"{where} is not valid Python 3. Give `max_len`, `padding` and `truncating`."
            )


def _parsed(code: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # old regular expressions are full of unknown escapes
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
