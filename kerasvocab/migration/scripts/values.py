"""What is known of a value in a script: the steps that it has been through, if it is the text."""

import ast
import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

from kerasvocab.migration.scripts.parsing import Line, line_of

Kind = Literal[
    "lower",
    "sub",  # with the pairs for re.sub
    "split",  # at whitespace
    "join",  # with spaces
    "stop",  # with the words, or None if they are computed; and whether w.lower() is looked up
    "stem",
    "tokenize",  # by another library
    "other",
]
UNKNOWN: Any = type("Unknown", (), {"__repr__": lambda _: "computed"})()


@dataclasses.dataclass(frozen=True)
class Step:
    kind: Kind
    line: Line = dataclasses.field(compare=False)
    detail: Any = None


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """Any value may be the text, or hold texts, so a list of texts looks like one of them."""

    steps: tuple[Step, ...] = ()
    literal: Any = UNKNOWN
    depth: int | None = None  # once it is split: 0 for a word, 1 for a text's words, 2 for lists
    # A slice or a filter picks rows of a collection, but changes a single text.
    if_one_text: Step | None = None
    is_table: bool = False  # it comes from pandas
    lists: int = 0  # how many lists it surely has around its strings
    string_type: type | None = None  # str or bytes, if those lists surely hold that
    from_ids: bool = False  # and then `steps` are what has changed them since the tokenizer
    is_one_row: bool = False  # of ids
    is_file: bool = False  # all that a file holds, whose lines are the texts
    name: str | None = None  # of something from a library, such as "re.sub"
    parts: dict[object, "Value"] = dataclasses.field(default_factory=dict)  # by key or attribute

    def then(self, step: Step, depth: Any = UNKNOWN, literal: Any = UNKNOWN) -> "Value":
        """After one more step, which shows that this was a single text or word."""
        depth = self.depth if depth is UNKNOWN else depth
        return Value(
            (*self.as_one_text().steps, step),
            literal,
            depth,
            is_table=self.is_table,
            string_type=str if step.kind in ("lower", "sub", "join") else None,
            from_ids=self.from_ids,
        )

    def as_one_text(self) -> "Value":
        if self.if_one_text is None:
            return self
        return dataclasses.replace(self, steps=(*self.steps, self.if_one_text), if_one_text=None)

    def element(self) -> "Value":
        """Any one of the things that it holds."""
        if self.depth == 0:  # a word's characters
            return Value(self.steps, depth=None)
        depth = self.depth and self.depth - 1
        return Value(
            self.steps,
            depth=depth,
            lists=max(self.lists - 1, 0),
            string_type=self.string_type if self.lists else None,
            from_ids=self.from_ids,
            is_one_row=self.is_ids,
            parts=dict(self.columns),
        )

    def collected(self, is_table: bool = False) -> "Value":
        """A collection of such values."""
        one, depth = self.as_one_text(), None if self.depth is None else self.depth + 1
        return Value(
            one.steps,
            depth=depth,
            is_table=is_table,
            lists=self.lists + 1,
            string_type=self.string_type,
            from_ids=self.from_ids,
            parts=dict(self.columns),
        )

    @property
    def is_ids(self) -> bool:
        return self.from_ids and not self.steps

    @property
    def is_one_string(self) -> bool:
        return bool(self.string_type) and not (self.lists or self.is_table) and self.depth is None

    def changes_to_ids(self) -> list[Step]:
        """Its own, or those of each input if it holds several."""
        if self.parts:
            return [step for part in self.parts.values() for step in part.changes_to_ids()]
        return list(self.steps) if self.from_ids else []

    @property
    def columns(self) -> dict[object, "Value"]:
        """The parts that every row has too, as opposed to a tuple's."""
        return {key: part for key, part in self.parts.items() if isinstance(key, str)}

    @property
    def is_empty(self) -> bool:
        """As a list is before a loop fills it, or the stand-in for a missing text."""
        return (
            self.literal is not UNKNOWN
            and self.literal in (None, "", " ", [], ())
            and not self.steps
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Code(Value):
    """A function, class or module of the project, or a function with some arguments given."""

    node: ast.AST | None = None
    scope: Any = None
    target: Value | None = None  # what is called with `args` and `kwargs` before its own
    args: tuple[Value, ...] = ()
    kwargs: dict[str, Value] = dataclasses.field(default_factory=dict)

    @property
    def own_name(self) -> str:
        return getattr(self.node, "name", "")


@dataclasses.dataclass(frozen=True, eq=False)
class Instance(Value):
    of: Code | None = None


def unknown_step(node: ast.AST, given: Iterable[Value], kind: Kind = "other") -> Value:
    """The result of code that we cannot state, on whichever value has come furthest."""
    text = max(given, key=lambda x: (x.from_ids, x.depth == 0, len(x.steps)), default=Value())
    line = line_of(node)
    depth = 1 if kind == "tokenize" else text.depth
    return text.then(Step(kind, line, line.code), depth)


def has_cleaned_columns(table: Value) -> bool:
    return any(column.steps != table.steps for column in table.columns.values())


def either(first: Value, second: Value, node: ast.AST) -> Value:
    """A value that depends on a condition."""
    if first is second or second.is_empty and not first.is_empty and first.literal is UNKNOWN:
        return first
    if first.is_empty and (second.literal is UNKNOWN or first.literal is None):
        return second
    if first.name and second.name and first.name.split(".")[-1] == second.name.split(".")[-1]:
        return first  # the same function from either of two libraries
    if isinstance(first, Code | Instance) and isinstance(second, Code | Instance):
        return first if vars(first).get("of", first) is vars(second).get("of", second) else Value()
    is_fixed_id = any(
        one.is_ids and isinstance(other.literal, int)
        for one, other in [(first, second), (second, first)]
    )
    if first.steps != second.steps or is_fixed_id:
        return unknown_step(node, (first, second))
    is_same = type(first.literal) is type(second.literal) and first.literal == second.literal
    keys = first.parts.keys() | second.parts.keys()

    def part(value: Value, key: object) -> Value:
        return value.parts.get(key, Value(value.steps))

    return Value(
        first.steps,
        first.literal if is_same else UNKNOWN,
        max(first.depth, second.depth, key=lambda depth: -1 if depth is None else depth),
        first.if_one_text or second.if_one_text,
        first.is_table or second.is_table,
        min(first.lists, second.lists),
        first.string_type if first.lists == second.lists and second.string_type else None,
        first.from_ids or second.from_ids,
        parts={key: either(part(first, key), part(second, key), node) for key in keys},
    )
