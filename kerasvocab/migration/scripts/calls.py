"""Following a call into the script's own function, or out to a library."""

import abc
import ast
import dataclasses
import functools
from collections.abc import Callable, Sequence

from kerasvocab.migration.scripts import library
from kerasvocab.migration.scripts.expressions import Expressions
from kerasvocab.migration.scripts.library import Call, literal_of
from kerasvocab.migration.scripts.parsing import line_of
from kerasvocab.migration.scripts.state import Scope
from kerasvocab.migration.scripts.values import (
    UNKNOWN,
    Code,
    Instance,
    Value,
    either,
    unknown_step,
)

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Calls(Expressions):
    """`on_call` sees each call that leaves the project, and may say what it returns."""

    def __init__(self, on_call: Callable[[str, Call], Value | None]) -> None:
        super().__init__()
        self._on_call = on_call
        self._defined: list[tuple[Code, Code | None]] = []  # each function, and its class
        self._instances: dict[Code, Instance] = {}
        self._called: set[ast.AST] = set()
        self._open: list[ast.AST] = []
        self._handed_out: list[Value] = []  # to a library, which may call it

    @abc.abstractmethod
    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> bool: ...

    def _call_in(self, node: ast.Call, scope: Scope) -> Value:
        call = Call(node, [], {})
        for given in node.args:
            value = self._value(given, scope)
            if isinstance(given, ast.Starred):
                call.kwargs["**"] = value
            call.args.append(value)
        for keyword in node.keywords:
            value = self._value(keyword.value, scope)
            is_known = keyword.arg is None and isinstance(value.literal, dict)
            call.kwargs.update(value.columns if is_known else {keyword.arg or "**": value})  # type: ignore[arg-type]
        if not isinstance(node.func, ast.Attribute):
            return self._call(self._value(node.func, scope), call)
        owner, name = node.func.value, node.func.attr
        if isinstance(owner, ast.Attribute) and owner.attr == "str":
            column = self._value(owner.value, scope)
            return library.column_method(column, name, call)
        receiver = self._value(owner, scope)
        member = self._attribute(receiver, name)
        # As in `request.form["text"].lower()`, or a notebook's `text` that no cell defines.
        is_of_text = hasattr(str, name) and receiver.name not in ("re", "str", "string", "os.path")
        if isinstance(member, Code) or (member.name and not is_of_text):
            return self._call(member, call)
        return self._method(Value() if receiver.name else receiver, name, call, owner, scope)

    def _method(
        self, receiver: Value, name: str, call: Call, owner: ast.expr, scope: Scope
    ) -> Value:
        if found := self._on_call(f".{name}", call):
            return found
        if name in ("apply", "map", "progress_apply", "applymap") and call.args:
            options = {k: v for k, v in call.kwargs.items() if k not in ("axis", "args")}
            more = call.kwargs.get("args", Value(literal=()))
            given = [
                receiver.element(),
                *(part for n, part in more.parts.items() if isinstance(n, int)),
            ]
            options |= {"**": more} if more.literal is UNKNOWN and len(given) == 1 else {}
            return self._call(call.args[0], Call(call.node, given, options)).collected(
                receiver.is_table
            )
        self._hand_out(call)
        if receiver.is_one_row and name in ("append", "extend", *library.IN_PLACE):
            # What is computed may be the model's last answer, in a loop that generates text.
            if all(value.literal is not UNKNOWN for value in call.values):
                self.changes_to_ids[line_of(call.node)] = ""
            self._change(owner, receiver, unknown_step(call.node, [receiver]), scope)
            return Value()
        if name in ("append", "extend") and len(call.args) == 1 and not receiver.is_table:
            added = call.args[0].collected() if name == "append" else call.args[0]
            grown = literal_of(
                lambda own, new: [*own, *([new] if name == "append" else new)],
                [receiver, *call.args],
            )
            merged = added if receiver.is_empty else either(receiver, added, call.node)
            longer = dataclasses.replace(merged, literal=grown, parts=merged.columns)
            self._change(owner, receiver, longer, scope)
            return Value()
        methods = [(f, owner) for f, owner in self._defined if owner and f.own_name == name]
        if (
            len(methods) == 1
            and not hasattr(str, name)
            and not receiver.steps
            and name not in ("predict", "get")
        ):
            method, of = methods[0]  # of an object that the script got from elsewhere
            self._call(Code(target=method, args=(self._instances.get(of, Instance(of=of)),)), call)
        if name in library.IN_PLACE and not receiver.is_table:
            self._change(owner, receiver, library.changed(receiver, name, call), scope)
        result = (library.table_method if receiver.is_table else library.call_method)(
            receiver, name, call
        )
        if "inplace" in call.kwargs:
            self._change(owner, receiver, result, scope)
        return result

    def _call(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Code) and callee.target:
            return self._call(
                callee.target,
                Call(call.node, [*callee.args, *call.args], callee.kwargs | call.kwargs),
            )
        if isinstance(callee, Code) and isinstance(callee.node, ast.ClassDef):
            instance = self._instances[callee] = Instance(of=callee)
            if "__init__" in callee.parts:
                self._call(self._attribute(instance, "__init__"), call)
            else:  # as a dataclass takes its fields
                fields = [x.target for x in callee.node.body if isinstance(x, ast.AnnAssign)]
                instance.parts.update(call.bound(*map(ast.unparse, fields)).items())
            return instance
        if isinstance(callee, Instance) and callee.of and "__call__" in callee.of.parts:
            return self._call(self._attribute(callee, "__call__"), call)
        if (
            isinstance(callee, Code)
            and isinstance(callee.node, _FUNCTIONS)
            and callee.node not in self._open
        ):
            return self._call_own(callee, callee.node, call)
        name = callee.name or ast.unparse(getattr(call.node, "func", call.node))
        if name.rpartition(".")[2] == "partial" and call.args:
            return Code(target=call.args[0], args=tuple(call.args[1:]), kwargs=call.kwargs)
        if name == "map" and len(call.args) == 2:
            return self._call(
                call.args[0], Call(call.node, [call.args[1].element()], {})
            ).collected()
        self._hand_out(call)
        return self._on_call(name, call) or library.call_function(name, call)

    def _hand_out(self, call: Call) -> None:
        """A function that is given to a thread, say, gets arguments that can hardly be seen."""
        for place, given in enumerate(call.values):
            if isinstance(given, Code) and (later := call.values[place + 1 :]):
                hidden = unknown_step(call.node, later) if any(x.steps for x in later) else Value()
                self._call(given, Call(call.node, [hidden] * bool(hidden.steps), {"**": Value()}))
            pending = [given]
            while pending:
                value = pending.pop()
                self._handed_out += [value] * isinstance(value, Code | Instance)
                pending += [part for key, part in value.parts.items() if isinstance(key, int)]

    def _call_own(
        self, function: Code, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, call: Call
    ) -> Value:
        outer = function.scope
        arguments, scope = node.args, Scope(outer=outer)
        names = [x.arg for x in (*arguments.posonlyargs, *arguments.args)]
        defaults = dict(zip(names[::-1], arguments.defaults[::-1], strict=False))
        defaults |= {
            x.arg: d for x, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if d
        }
        given, is_hidden = call.bound(*names), "**" in call.kwargs
        for name in (*names, *(x.arg for x in arguments.kwonlyargs)):
            default = (
                self._value(defaults[name], outer)
                if name in defaults and not is_hidden
                else Value()
            )
            scope.names[name] = given.pop(name, default)
        if arguments.kwarg:
            rest: dict[object, Value] = dict(given.items())
            scope.names[arguments.kwarg.arg] = Value(
                literal=UNKNOWN if is_hidden else {}, parts=rest
            )
        if arguments.vararg:
            scope.names[arguments.vararg.arg] = self._collection(
                ast.Tuple([]), call.args[len(names) :][:1]
            )
        self._called.add(node)
        self._open.append(node)
        self._stack.append([])
        self._scopes.append(scope)
        if isinstance(node, ast.Lambda):
            self._stack[-1].append(self._value(node.body, scope))
        else:
            self._block(node.body, scope)
        self._open.pop()
        self._scopes.remove(scope)
        return functools.reduce(
            lambda a, b: either(a, b, node), self._stack.pop() or [Value(literal=None)]
        )
