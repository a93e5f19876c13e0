"""What calls into Python and other libraries do to a text."""

import ast
import copy
import dataclasses
import functools
import re
import string
from collections.abc import Callable
from typing import Any, NamedTuple

from kerasvocab.migration.scripts.parsing import line_of
from kerasvocab.migration.scripts.values import (
    UNKNOWN,
    Code,
    Kind,
    Step,
    Value,
    either,
    has_cleaned_columns,
    unknown_step,
)

MAX_LITERAL = 1_000_000  # characters or items
_FLAGS = {"a": re.ASCII, "i": re.I, "m": re.M, "s": re.S, "x": re.X}
CONSTANTS: dict[str, object] = {
    **{
        f"string.{name}": value
        for name, value in vars(string).items()
        if name in string.__all__ and isinstance(value, str)
    },
    **{f"re.{name}": int(flag) for name, flag in re.RegexFlag.__members__.items()},
}
# Functions that are worked out where all their arguments are literals.
_PURE: dict[str, Callable[..., object]] = {
    **{"set": set, "frozenset": frozenset, "list": list, "tuple": tuple, "sorted": sorted},
    **{
        "dict": dict,
        "int": int,
        "ord": ord,
        "re.escape": re.escape,
        "str.maketrans": str.maketrans,
    },
    "string.maketrans": str.maketrans,
    "dict.fromkeys": dict.fromkeys,
}
_PURE_METHODS = {
    "split",
    "join",
    "lower",
    "strip",
    "replace",
    "maketrans",
    "items",
    "union",
    "splitlines",
}
# Where a text enters, whatever the arguments.
_SOURCES = re.compile(
    r"(raw_|text_|chat_)?input|text_area|open|(read|load|fetch)(s|_(?!.*(clean|prep|proc|norm))\w+)?|"
    r"get(list|_json|_file)?|parse_(known_)?args"
)
_ONE_STRING = re.compile(
    r"(\b(raw_|text_|chat_)?input|\btext_area|request\.(form|args|POST|GET)(\.get)?)$"
)
# Functions and methods that hand texts on unchanged.
_CARRIERS = {
    *("list", "tuple", "str", "iter", "next", "sorted", "reversed", "tqdm", "array", "asarray"),
    *("constant", "convert_to_tensor", "Series", "DataFrame", "concat", "concatenate", "append"),
}
_CARRYING_METHODS = {
    *("tolist", "to_list", "to_numpy", "astype", "copy", "dropna", "fillna", "drop", "sample"),
    *("drop_duplicates", "head", "tail", "reset_index", "iterrows", "itertuples", "values"),
    *("read", "readline", "readlines", "json", "get_json", "get", "getvalue", "unique", "ravel"),
}
# Those that do so for ids too, and at most put the rows in another shape.
_CARRIERS_OF_IDS = {
    *("reshape", "expand_dims", "squeeze", "flatten", "atleast_2d", "stack", "vstack", "shuffle"),
    *("numpy", "cast", "float32", "int32", "int64", "from_tensor_slices", "batch", "prefetch"),
    *("take", "repeat", "cache", "asanyarray", "deepcopy"),
}
IN_PLACE = {
    *("remove", "pop", "insert", "sort", "reverse", "clear", "update", "add", "discard"),
    *("difference_update", "intersection_update", "symmetric_difference_update", "setdefault"),
}
_OF_WORDS = ("sorted", "reversed", "astype", "unique")  # which change a list of words
_REQUEST_BYTES = ("request.data", "request.body")


class Call(NamedTuple):
    node: ast.expr
    args: list[Value]
    kwargs: dict[str, Value]  # with "**" where some arguments cannot be seen

    def bound(self, *names: str) -> dict[str, Value]:
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()]


@dataclasses.dataclass(frozen=True)
class Pattern:
    """A compiled regular expression, with its flags written into it."""

    text: str


def literal_of(function: Callable[..., object], given: list[Value]) -> Any:
    if any(value.literal is UNKNOWN for value in given):
        return UNKNOWN
    sizes = [len(value.literal) for value in given if hasattr(value.literal, "__len__")]
    if sum(sizes) > MAX_LITERAL or (len(sizes) > 1 and min(sizes) * max(sizes) > 100 * MAX_LITERAL):
        return UNKNOWN
    try:
        return function(*(value.literal for value in given))
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        return UNKNOWN


def call_function(name: str, call: Call) -> Value:
    """One that is not the project's own."""
    last, args = name.rpartition(".")[2], call.args
    literal = literal_of(_PURE[name], args) if name in _PURE and not call.kwargs else UNKNOWN
    if name == "re.compile":
        return Value(
            literal=_pattern(*map(call.bound("pattern", "flags").get, ("pattern", "flags")))
        )
    if name == "re.sub":
        return _substitution(call.bound("pattern", "repl", "string", "count", "flags"), call)
    if name.startswith("str.") and args and literal is UNKNOWN:
        return call_method(args[0], last, call._replace(args=args[1:]))
    if last == "train_test_split":
        return Value(parts=dict(enumerate(part for given in args for part in (given, given))))
    if last in ("zip", "enumerate"):
        parts = [Value()] * (last == "enumerate") + [given.element() for given in args]
        return Value(parts={"each": Value(parts=dict(enumerate(parts)))})
    texts = [value for value in call.values if value.steps or value.depth is not None]
    if args and args[0].is_ids and (last == "len" or last in _CARRIERS_OF_IDS):
        return Value() if last == "len" else args[0]
    if args and (_changes(last, args[0]) or _cuts_or_converts(call)):
        return unknown_step(call.node, args)
    if last in _CARRIERS and (given := args[:1] or texts[:1] or call.values[:1]):
        held = given[0] if last != "next" else given[0].element()
        is_table = last in ("Series", "DataFrame", "concat") or (held.is_table and last == "tqdm")
        held = functools.reduce(
            lambda a, b: either(a, b, call.node), args[1:2] * (last == "append"), held
        )
        columns = {
            key: dataclasses.replace(part, is_table=True) if last == "DataFrame" else part
            for key, part in held.parts.items()
        }
        held = dataclasses.replace(held, literal=literal, is_table=is_table, parts=columns)
        lists = max(held.lists, last in ("list", "tuple"))
        return held if last == "str" else dataclasses.replace(held, lists=lists, string_type=None)
    if (
        literal is not UNKNOWN
        or not call.values
        or (_SOURCES.fullmatch(last) and not _has_words(call))
    ):
        typed = str if gives_one_string(name) else None
        return Value(literal=literal, is_table=name.startswith("pandas."), string_type=typed)
    return unknown_step(call.node, call.values, _kind_of(last))


def gives_one_string(name: str) -> bool:
    """Whether a call or an item of this surely is one, as with a prompt or a form's field."""
    return bool(_ONE_STRING.search(name))


def _changes(carrier: str, given: Value) -> bool:
    """Whether a function that hands a list of texts on would change this value."""
    if carrier == "str":
        is_bytes = given.string_type is bytes or (given.name or "").endswith(_REQUEST_BYTES)
        return bool(is_bytes or given.depth or 0 in given.parts)
    if carrier in ("list", "tuple"):
        return given.is_one_string
    return carrier in _OF_WORDS and (given.depth == 1 or given.is_one_row)


def _cuts_or_converts(call: Call) -> bool:
    """As NumPy's `dtype="U20"` and pandas's `converters` do."""
    names = (value.literal for value in call.values if isinstance(value.literal, str))
    return "converters" in call.kwargs or any(re.fullmatch(r"[<|]?[US]\d+", x) for x in names)


def _has_words(call: Call) -> bool:
    return any(value.depth == 0 for value in call.values)


def _kind_of(name: str) -> Kind:
    if re.search("stem|lemma", name, re.IGNORECASE):
        return "stem"
    return "tokenize" if re.search("tokenize|word_sequence|^l?cut$|^split$", name) else "other"


def call_method(receiver: Value, name: str, call: Call) -> Value:
    line, literals = line_of(call.node), [value.literal for value in call.args]
    literal = UNKNOWN
    if name in _PURE_METHODS and not call.kwargs:
        literal = literal_of(lambda own, *rest: getattr(own, name)(*rest), [receiver, *call.args])
        if isinstance(receiver.literal, dict | set) and literal is not UNKNOWN:
            return Value(literal=list(literal) if name == "items" else literal)
    if isinstance(receiver.literal, Pattern) and name == "sub":
        return _substitution({"pattern": receiver} | call.bound("repl", "string", "count"), call)
    if name == "join" and len(call.args) == 1:
        return dataclasses.replace(_joined(receiver.literal, call.args[0], call), literal=literal)
    is_plain = receiver.depth in (None, 0) and not call.kwargs
    if is_plain and name == "lower" and not literals:
        return receiver.then(Step("lower", line), literal=literal)
    if is_plain and name == "split" and literals in ([], [None]) and receiver.depth is None:
        return receiver.then(Step("split", line), 1, literal)
    is_lines = name == "splitlines" or (name == "split" and literals == ["\n"])
    if is_lines and (receiver.is_file or literal is not UNKNOWN):
        return Value(literal=literal)
    if is_plain and receiver.depth is None and (pairs := _replacements(name, literals)) is not None:
        return receiver.then(Step("sub", line, pairs), literal=literal)
    pairs = _replacements(name, literals) if receiver.depth == 0 and name == "translate" else None
    if pairs and not any(re.search(r"\s", new) for _, new in pairs):  # so the words stay apart
        return receiver.then(Step("sub", line, pairs), literal=literal)
    is_utf_8 = name in ("decode", "encode") and [x.literal for x in call.values] in (
        [],
        ["utf-8"],
        ["utf8"],
        ["UTF-8"],
    )
    is_lookup = name == "get" and (_has_words(call) or any(value.steps for value in call.args))
    if name == "read":
        return Value(receiver.steps, is_file=True)
    if receiver.is_ids and name in _CARRIERS_OF_IDS:
        return receiver
    if name == "astype" and _cuts_or_converts(call):
        return unknown_step(call.node, [receiver])
    if (
        name in _CARRYING_METHODS and not is_lookup and not (name in _OF_WORDS and receiver.depth)
    ) or is_utf_8:
        if name == "get" and literals and isinstance(literals[0], str):
            return receiver.parts.get(literals[0], Value(receiver.steps))
        is_table = receiver.is_table and name not in ("tolist", "to_list", "to_numpy")
        return dataclasses.replace(
            receiver,
            literal=UNKNOWN,
            is_table=is_table,
            string_type={"encode": bytes, "decode": str}.get(name),
            parts=dict(receiver.parts),
        )
    if _SOURCES.fullmatch(name) and not (receiver.steps or receiver.is_ids or is_lookup):
        return Value()
    return dataclasses.replace(
        unknown_step(call.node, [*call.values, receiver], _kind_of(name)), literal=literal
    )


def changed(receiver: Value, name: str, call: Call) -> Value:
    """What a list, set or dict is after a method that changes it."""

    def change(own: Any, *rest: object) -> object:
        getattr(own := copy.copy(own), name)(*rest)
        return own

    literal = UNKNOWN if call.kwargs else literal_of(change, [receiver, *call.args])
    if isinstance(literal, list | set):
        return Value(literal=literal)
    return unknown_step(call.node, [*call.values, receiver])


def table_method(table: Value, name: str, call: Call) -> Value:
    """Of a pandas frame or column."""
    if name == "replace" and call.kwargs.get("regex", Value()).literal is True:
        return column_method(table, name, call._replace(kwargs={"regex": call.kwargs["regex"]}))
    if name == "assign" and not any(isinstance(value, Code) for value in call.values):
        return dataclasses.replace(table, parts={**table.parts, **call.kwargs})  # type: ignore
    if name == "rename" and not has_cleaned_columns(table):
        return table
    if name in ("replace", "rename"):  # the first replaces whole cells
        return unknown_step(call.node, [table, *table.columns.values()])
    return call_method(table, name, call)


def column_method(column: Value, name: str, call: Call) -> Value:
    """As in `frame["text"].str.lower()`."""
    given, text = call.bound("pat", "repl", "n"), column.element()
    if name == "join" and len(call.args) == 1:
        return _joined(call.args[0].literal, text, call).collected(is_table=True)
    if name == "replace" and given.keys() - {"regex", "flags"} == {"pat", "repl"}:
        regex, old = given.pop("regex", Value()).literal, given["pat"].literal
        # Without `regex`, it depends on the version of pandas whether the pattern is one.
        is_literal = regex is False or (
            regex is UNKNOWN and isinstance(old, str) and not re.search(r"[][\\.^$*+?{}|()]", old)
        )
        if regex is True:
            given = {"pattern": given.pop("pat"), "string": text, **given}
            return _substitution(given, call).collected(is_table=True)
        call = call._replace(args=[given["pat"], given["repl"]] if is_literal else [], kwargs={})
    return call_method(text, name, call).collected(is_table=True)


def _pattern(pattern: Value | None, flags: Value | None) -> Any:
    text, number = (
        (UNKNOWN if pattern is None else pattern.literal),
        (flags.literal if flags else 0),
    )
    text = text.text if isinstance(text, Pattern) else text
    if not (isinstance(text, str) and isinstance(number, int)):
        return UNKNOWN
    letters = "".join(letter for letter, flag in _FLAGS.items() if number & flag)
    return Pattern(f"(?{letters}){text}" if letters else text)


def _substitution(given: dict[str, Value], call: Call) -> Value:
    pattern, text = _pattern(given.get("pattern"), given.get("flags")), given.get("string")
    new, count = given.get("repl", Value()).literal, given.get("count", Value(literal=0)).literal
    if (
        text is None
        or pattern is UNKNOWN
        or not isinstance(new, str)
        or count != 0
        or "**" in given
    ):
        return unknown_step(call.node, [text] if text else call.values)
    if text.depth is not None:  # an anchor, say, means something else in each word
        return unknown_step(call.node, [text])
    return text.then(Step("sub", line_of(call.node), ((pattern.text, new),)))


def _any_of(characters: object) -> str:
    return f"[{re.escape(''.join(sorted(set(characters))))}]"  # type: ignore[call-overload]


def _replacements(name: str, given: list[Any]) -> tuple[tuple[str, str], ...] | None:
    """A method of strings as pairs for `re.sub`, if it has such."""
    are_strings = all(isinstance(value, str) for value in given)
    if name == "replace" and len(given) == 2 and are_strings and given[0]:
        return ((re.escape(given[0]), given[1].replace("\\", "\\\\")),)
    if name in ("strip", "lstrip", "rstrip") and len(given) < 2 and are_strings and all(given):
        run = (_any_of(given[0]) if given else r"\s") + "+"
        ends = [rf"\A{run}"] * (name != "rstrip") + [rf"{run}\Z"] * (name != "lstrip")
        return tuple((pattern, "") for pattern in ends)
    if name == "translate" and len(given) == 2 and given[0] is None and isinstance(given[1], str):
        given = [dict.fromkeys(map(ord, given[1]))]  # as in Python 2
    if name != "translate" or len(given) != 1 or not isinstance(given[0], dict):
        return None
    groups: dict[str, list[str]] = {}
    for point, new in given[0].items():
        if not isinstance(point, int) or not isinstance(new, int | str | None):
            return None
        groups.setdefault(chr(new) if isinstance(new, int) else new or "", []).append(chr(point))
    if len(groups) > 1 and any(ord(char) in given[0] for new in groups for char in new):
        return None  # one pair would see another's result
    return tuple((_any_of(old), new.replace("\\", "\\\\")) for new, old in groups.items())


def _joined(separator: object, parts: Value, call: Call) -> Value:
    if parts.depth == 1 and separator == " ":
        return parts.then(Step("join", line_of(call.node)), None)
    kept = parts.if_one_text
    if parts.depth is None and separator == "" and kept and kept.kind == "sub":
        return parts.as_one_text()  # a filter on its characters
    return dataclasses.replace(unknown_step(call.node, [parts]), depth=None)


def filtered(value: Value, node: ast.expr, listed: Any, is_folded: bool, is_stop: bool) -> Value:
    """Kept only where the test in `node` says so. With `is_stop`, that is if it is not `listed`."""
    line = line_of(node)
    listed = listed or UNKNOWN  # an empty list is filled somewhere
    is_words = isinstance(listed, list | tuple | set | frozenset | dict) and all(
        isinstance(x, str) for x in listed
    )
    if value.depth == 0:
        if is_stop and (is_words or listed is UNKNOWN):
            return value.then(
                Step("stop", line, (frozenset(listed) if is_words else None, is_folded))
            )
        return value.then(Step("other", line, line.code))
    step = Step("other", line, line.code)
    if (
        is_stop
        and not is_folded
        and (isinstance(listed, str) or is_words)
        and not value.if_one_text
    ):
        characters = [char for char in listed if len(char) == 1]
        step = Step("sub", line, ((_any_of(characters), ""),) if characters else ())
    return dataclasses.replace(value, if_one_text=step)
