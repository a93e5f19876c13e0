"""What is known of the value of each expression in a script."""

import abc
import ast
import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from kerasvocab.migration.scripts import library, parsing
from kerasvocab.migration.scripts.library import Call, literal_of
from kerasvocab.migration.scripts.parsing import Line
from kerasvocab.migration.scripts.state import Journal, Scope
from kerasvocab.migration.scripts.values import (
    UNKNOWN,
    Code,
    Instance,
    Step,
    Value,
    either,
    has_cleaned_columns,
    unknown_step,
)

MAX_STEPS = 500_000  # of following, which a call of a function repeats for its body
_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitOr: operator.or_,
    ast.Mod: lambda form, part: form % part if form.count("%") == form.count("%s") else UNKNOWN,
    ast.Mult: lambda a, b: (
        a * b if max((n for n in (a, b) if isinstance(n, int)), default=0) < 10_000 else UNKNOWN
    ),
}


_WHOLE_TABLE = ("values", "iloc", "loc", "at", "iat", "T")  # any other attribute is a column
TOKENIZER_SETTINGS = (
    "num_words",
    "oov_token",
    "filters",
    "lower",
    "split",
    "char_level",
    "word_index",
)


class Expressions(abc.ABC):
    def __init__(self) -> None:
        self._journal, self._steps = Journal(), itertools.count()
        self._stack: list[list[Value]] = []  # for each open call, what it has returned
        self._scopes: list[Scope] = []  # of the modules and the open calls
        self.changes_to_ids: dict[Line, str] = {}  # or to the tokenizer, with any explanation

    @abc.abstractmethod
    def _call_in(self, node: ast.Call, scope: Scope) -> Value: ...

    @abc.abstractmethod
    def _call(self, callee: Value, call: Call) -> Value: ...

    @abc.abstractmethod
    def _module(self, name: str, scope: Scope) -> Value: ...

    def _value(self, node: ast.expr, scope: Scope) -> Value:
        if next(self._steps) > MAX_STEPS:
            raise RecursionError
        match node:
            case ast.Constant(value):
                return Value(literal=value)
            case ast.Name(name):
                holder = scope.holder_of(name)
                return holder[name] if holder else Value(name=name)
            case ast.Attribute(owner, name):
                found = self._attribute(self._value(owner, scope), name)
                is_property = isinstance(found, Code) and "property" in _decorators(found.target)
                return self._call(found, Call(node, [], {})) if is_property else found
            case ast.Call():
                return self._call_in(node, scope)
            case ast.Subscript(ast.Attribute(column, "str")):
                return unknown_step(node, [self._value(column, scope)])
            case ast.Subscript(owner, index):
                return self._subscript(node, self._value(owner, scope), index, scope)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._collection(node, [self._value(item, scope) for item in items])
            case ast.Dict(keys, values):
                given = [self._value(part, scope) if part else Value() for part in (*keys, *values)]
                pairs = list(zip(given[: len(keys)], given[len(keys) :], strict=True))
                literal = literal_of(
                    lambda *all: dict(zip(all[: len(keys)], all[len(keys) :], strict=True)), given
                )
                return Value(
                    literal=literal,
                    parts={k.literal: v for k, v in pairs if isinstance(k.literal, str)},
                )
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                return self._comprehension(node, scope)
            case ast.Lambda():
                return Code(node=node, scope=scope)
            case ast.IfExp(test, body, orelse):
                if (outcome := self._outcome(test, scope)) is not UNKNOWN:
                    return self._value(body if outcome else orelse, scope)
                sides = [self._value(body, scope), self._value(orelse, scope)]
                is_word = any(side.depth == 0 for side in sides)
                return unknown_step(node, sides) if is_word else either(sides[0], sides[1], node)
            case ast.BoolOp(_, values):
                return functools.reduce(
                    lambda a, b: either(a, b, node), (self._value(v, scope) for v in values)
                )
            case ast.BinOp(left, op, right):
                return self._operation(node, op, [left, right], scope)
            case ast.UnaryOp(op, operand):
                negated = operator.not_ if isinstance(op, ast.Not) else operator.neg
                given = [self._value(operand, scope)]
                return Value(
                    literal=UNKNOWN
                    if isinstance(given[0].literal, str)
                    else literal_of(negated, given)
                )
            case ast.Compare(ast.Name("__name__") as left, [ast.Eq()], [right]):
                return Value(
                    literal=literal_of(operator.eq, [self._value(x, scope) for x in (left, right)])
                )
            case ast.NamedExpr(target, value):
                self._assign(target, found := self._value(value, scope), scope)
                return found
            case ast.Await(value) | ast.Starred(value):
                return self._value(value, scope)
            case ast.Yield(value) if value and self._stack:
                self._stack[-1].append(self._value(value, scope).collected())
                return Value()
            case ast.JoinedStr(values):
                fields = [v.value if isinstance(v, ast.FormattedValue) else v for v in values]
                given = [self._value(field, scope) for field in fields]
                literal = literal_of(lambda *parts: "".join(parts), given)
                match values:
                    case [ast.Constant() | ast.FormattedValue(_, -1, None)]:
                        if given[0].string_type is not bytes:
                            return given[0]
                return dataclasses.replace(unknown_step(node, given), literal=literal)
        inner = [
            self._value(x, scope) for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)
        ]
        return unknown_step(node, inner)

    def _operation(
        self, node: ast.AST, op: ast.operator, sides: list[ast.expr], scope: Scope
    ) -> Value:
        given = [self._value(side, scope) for side in sides]
        literal = literal_of(_OPERATORS[type(op)], given) if type(op) in _OPERATORS else UNKNOWN
        if isinstance(op, ast.Add) and given[0].literal == []:  # a list that a loop fills
            return given[1]
        if any(x.is_ids for x in given) and any(x.literal is not UNKNOWN for x in given):
            self.changes_to_ids[parsing.line_of(node)] = ""
        steps = () if isinstance(literal, list | set | tuple) else unknown_step(node, given).steps
        depth = max(given, key=lambda value: len(value.steps)).depth
        return Value(steps, literal, depth, from_ids=any(value.from_ids for value in given))

    def _collection(self, node: ast.expr, items: list[Value]) -> Value:
        kind = {ast.List: list, ast.Tuple: tuple}.get(type(node), set)
        literal = literal_of(lambda *parts: kind(parts), items)
        first, *others = [item.collected() for item in items] or [Value()]
        held = functools.reduce(lambda a, b: either(a, b, node), others, first)
        return dataclasses.replace(
            held, literal=literal, parts={**held.parts, **dict(enumerate(items))}
        )

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp, scope: Scope
    ) -> Value:
        inner = Scope(outer=scope)
        for generator in node.generators:
            collection = self._value(generator.iter, inner)
            self._assign(
                generator.target, collection.parts.get("each") or collection.element(), inner
            )
            for test in generator.ifs:
                self._narrow(test, True, inner, list(inner.names))
        element = self._value(node.elt, inner)
        if len(node.generators) > 1 or isinstance(node, ast.SetComp):
            return unknown_step(node, [element.collected()])
        tested = next((v.if_one_text for v in inner.names.values() if v.if_one_text), None)
        if tested and isinstance(node.elt, ast.Name):  # the rows of a list, or a text's characters
            return Value(element.steps, if_one_text=tested)
        steps = tuple(step for step in element.as_one_text().steps if step is not tested)
        return dataclasses.replace(element, steps=steps, if_one_text=None).collected()

    def _subscript(self, node: ast.expr, holder: Value, index: ast.expr, scope: Scope) -> Value:
        chosen, key = self._value(index, scope), self._key(index, scope)
        key = key[0] if isinstance(key, list) and len(key) == 1 else key  # as in df[["text"]]
        is_position = holder.is_table and isinstance(key, int)
        if isinstance(key, str | int) and key in holder.parts and not is_position:
            return holder.parts[key]
        if holder.is_ids and self._cuts_or_turns(index, holder.is_one_row, scope):
            self.changes_to_ids[parsing.line_of(node)] = ""
        if chosen.depth == 0 or holder.is_one_string or holder.depth in (0, 1):
            return unknown_step(node, [holder, chosen])
        if isinstance(index, ast.Slice):
            cut = Step("other", line := parsing.line_of(node), line.code)
            return dataclasses.replace(
                holder,
                literal=UNKNOWN,
                if_one_text=None if holder.is_table or holder.is_ids else cut,
                parts=holder.columns,
            )
        if library.gives_one_string(holder.name or ""):
            return Value(string_type=str)
        if isinstance(key, str):
            return Value(holder.steps, depth=holder.depth, is_table=holder.is_table)
        is_rows = holder.is_table and not isinstance(key, int) and (chosen.steps or chosen.is_table)
        return dataclasses.replace(holder, parts=holder.columns) if is_rows else _item(holder)

    def _cuts_or_turns(self, index: ast.expr, is_one_row: bool, scope: Scope) -> bool:
        """As `[:, :100]` and `[::-1]` do. `[:, :-1]` makes examples, and `[:100]` may pick rows."""
        parts = [part for part in getattr(index, "elts", [index]) if isinstance(part, ast.Slice)]
        ends = [self._value(x, scope).literal for s in parts[-1:] for x in (s.lower, s.upper) if x]
        is_cut = any(isinstance(end, int) and abs(end) > 1 for end in ends)
        return any(part.step for part in parts) or (is_cut and (is_one_row or len(parts) > 1))

    def _attribute(self, owner: Value, name: str) -> Value:
        if name in owner.parts:
            found = owner.parts[name]
            is_bound = isinstance(owner, Code) and "classmethod" in _decorators(found)
            return Code(target=found, args=(owner,)) if is_bound else found
        if isinstance(owner, Instance) and owner.of and name in owner.of.parts:
            found = owner.of.parts[name]
            is_bound = isinstance(found, Code) and "staticmethod" not in _decorators(found)
            return Code(target=found, args=(owner,)) if is_bound else found
        if isinstance(owner, Code) and owner.node is None and owner.scope:  # a package
            return self._module(f".{name}", owner.scope)
        if owner.name:
            dotted = f"{owner.name}.{name}"
            return (
                Value(literal=library.CONSTANTS[dotted])
                if dotted in library.CONSTANTS
                else Value(name=dotted)
            )
        if name in ("shape", "size") or (owner.is_table and name not in _WHOLE_TABLE):
            return Value(owner.steps, depth=owner.depth, is_table=owner.is_table)
        is_table = owner.is_table and name != "values"
        return Value(
            owner.steps,
            depth=owner.depth,
            if_one_text=owner.if_one_text,
            is_table=is_table,
            from_ids=owner.from_ids,
            parts=owner.columns,
        )

    def _key(self, index: ast.expr, scope: Scope) -> object:
        return self._value(
            index.elts[-1] if isinstance(index, ast.Tuple) and index.elts else index, scope
        ).literal

    def _outcome(self, test: ast.expr, scope: Scope) -> object:
        """Of a flag or a comparison of literals. A literal text only stands for any text."""
        match test:
            case ast.Call(ast.Name("isinstance"), [_, ast.Name("str")]):
                return True
        literal = self._value(test, scope).literal
        return UNKNOWN if isinstance(test, ast.Name) and isinstance(literal, str) else literal

    def _narrow(self, test: ast.expr, passes: bool, scope: Scope, names: Sequence[object]) -> None:
        """Filter the variables that a test decides on."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._narrow(test.operand, not passes, scope, names)
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And if passes else ast.Or):
            for part in test.values:
                self._narrow(part, passes, scope, names)
            return None
        mentioned = {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}
        if mentioned.isdisjoint(names) or (passes and isinstance(test, ast.Name)):
            return None  # `text.split()` has no empty word
        tested, listed, keeps = None, UNKNOWN, ast.NotIn if passes else ast.In
        match test:
            case ast.Compare(ast.Name() | ast.Call() as left, [op], [right]) if type(op) is keeps:
                tested, listed = self._value(left, scope), self._value(right, scope).literal
        if isinstance(test, ast.Compare) and self._value(test.left, scope).is_ids:
            self.changes_to_ids[parsing.line_of(test)] = ""
        for name in names:
            word = scope.names[name]
            more = [step.kind for step in tested.steps[len(word.steps) :]] if tested else None
            is_stop = (
                tested is not None
                and tested.steps[: len(word.steps)] == word.steps
                and more in ([], ["lower"])
                and tested.depth == word.depth
            )
            self._journal.store(
                scope.names, name, library.filtered(word, test, listed, bool(more), is_stop)
            )
        return None

    def _assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                names = scope.names
                if name in scope.shared and scope.outer:
                    names = scope.outer.holder_of(name) or scope.module.names
                self._journal.store(names, name, value)
            case ast.Tuple(parts) | ast.List(parts):
                for number, part in enumerate(parts):
                    self._assign(part, value.parts.get(number) or _item(value), scope)
            case ast.Attribute(owner, name):
                holder = self._value(owner, scope)
                if name in TOKENIZER_SETTINGS and not isinstance(holder, Instance | Code):
                    self.changes_to_ids[parsing.line_of(target)] = ""
                if name == "columns" and has_cleaned_columns(holder):  # their names are lost
                    self._change(
                        owner, holder, unknown_step(target, holder.columns.values()), scope
                    )
                elif name != "columns":
                    self._store(holder, name, value)
            case ast.Subscript(owner, index):
                if isinstance(owner, ast.Attribute) and owner.attr in ("loc", "iloc", "at", "iat"):
                    owner = owner.value
                key, holder = self._key(index, scope), self._value(owner, scope)
                if getattr(owner, "attr", None) == "word_index" and value.literal != 0:
                    self.changes_to_ids[parsing.line_of(target)] = ""  # 0 only names the padding
                elif isinstance(key, str):
                    is_cell = isinstance(index, ast.Tuple) and not value.is_table
                    self._store(holder, key, value.collected(holder.is_table) if is_cell else value)
                    if holder.literal is not UNKNOWN:
                        self._change(owner, holder, Value(parts=holder.parts), scope)
                elif holder.is_ids and not value.is_ids:
                    self.changes_to_ids[parsing.line_of(target)] = ""
                else:  # one element after another
                    whole = (
                        value if isinstance(index, ast.Slice) else value.collected(holder.is_table)
                    )
                    self._change(owner, holder, whole, scope)

    def _change(self, target: ast.expr, old: Value, new: Value, scope: Scope) -> None:
        """In place, and so under every name that the value has."""
        holders = [each.names for each in self._scopes]
        holders += [value.parts for names in holders for value in names.values()]
        places = [(held, key) for held in holders for key, value in held.items() if value is old]
        for holder, key in places:
            self._journal.store(holder, key, new)
        if not places:
            self._assign(target, new, scope)

    def _store(self, holder: Value, key: str, value: Value) -> None:
        if key not in holder.parts and not isinstance(holder, Instance | Code):
            holder.parts[key] = Value(holder.steps, is_table=holder.is_table)  # as it was
        self._journal.store(holder.parts, key, value)


def _decorators(function: Value | None) -> set[str]:
    listed = getattr(getattr(function, "node", None), "decorator_list", ())
    return {ast.unparse(node).rpartition(".")[2].removeprefix("cached_") for node in listed}


def _item(holder: Value) -> Value:
    return holder.parts.get("each") or holder.element()
