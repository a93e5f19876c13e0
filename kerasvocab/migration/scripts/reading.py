"""Following a script's statements on what is known of its values, without running any of it."""

import ast
import functools
from collections.abc import Callable, Sequence

from kerasvocab.migration.scripts import parsing
from kerasvocab.migration.scripts.calls import Calls
from kerasvocab.migration.scripts.library import Call
from kerasvocab.migration.scripts.state import Scope
from kerasvocab.migration.scripts.values import (
    UNKNOWN,
    Code,
    Step,
    Value,
    unknown_step,
)
from kerasvocab.util import files

MAX_UNROLLED = 200


class Reader(Calls):
    def __init__(self, on_call: Callable[[str, Call], Value | None]) -> None:
        super().__init__(on_call)
        self._modules: dict[str, Code | None] = {}
        self.is_importing = False
        self.stray_steps: list[Step] = []  # in code that only a library calls

    def read(self, path: files.StrPath) -> None:
        """The script's own statements, and then each function that they have not called."""
        self._folder = files.beside(path, "") or "."
        scope = Scope({"__name__": Value(literal="__main__")}, folder=self._folder)
        statements = parsing.statements_of(path)
        self._scopes.append(scope)
        self._block(statements, scope)
        nodes = [node for statement in statements for node in ast.walk(statement)]
        used = {
            getattr(n.func, "attr", getattr(n.func, "id", None))
            for n in nodes
            if isinstance(n, ast.Call)
        }
        own = [pair for pair in self._defined if pair[0].scope.module is scope]
        # Those that set things up come first, and those that others call come last.
        own.sort(key=lambda pair: (pair[0].own_name in used, not _sets_state(pair[0].node)))
        for function, owner in own:
            if function.node not in self._called:
                self._call_from_outside(function, owner)

    def _call_from_outside(self, function: Code, owner: Code | None) -> None:
        call = Call(function.node, [], {})  # type: ignore[arg-type]
        if owner and owner not in self._instances:
            self._call(owner, call)
        callee = self._attribute(self._instances[owner], function.own_name) if owner else function
        if function.node not in self._called:
            steps = self._call(callee, call).steps
            is_handed_out = any(
                x is function or (owner and vars(x).get("of") is owner) for x in self._handed_out
            )
            if is_handed_out and any(step.kind != "other" for step in steps):
                self.stray_steps.append(Step("other", steps[0].line, steps[0].line.code))

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> bool:
        """Whether the code after these statements is reached."""
        return all(self._statement(statement, scope) for statement in statements)

    def _statement(self, node: ast.stmt, scope: Scope) -> bool:
        match node:
            case ast.Assign(targets, value):
                found = self._value(value, scope)
                for target in targets:
                    self._assign(target, found, scope)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, op, value):
                self._assign(target, self._operation(node, op, [target, value], scope), scope)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.Return(value):
                found = self._value(value, scope) if value else Value(literal=None)
                for returned in self._stack[-1:]:
                    returned.append(found)
                return False
            case ast.Raise() | ast.Continue():
                return not self._stack and isinstance(node, ast.Raise)
            case ast.Break():
                for name, word in list(scope.names.items()):  # the later words are lost
                    if word.depth == 1:
                        self._journal.store(scope.names, name, unknown_step(node, [word]))
            case ast.If(test, body, orelse):
                return self._condition(
                    node,
                    test,
                    [lambda: self._block(body, scope), lambda: self._block(orelse, scope)],
                    scope,
                )
            case ast.For() | ast.AsyncFor():
                self._loop(node, scope)
            case ast.While(test, body):
                self._value(test, scope)
                self._journal.follow_each([lambda: self._block(body, scope), lambda: True], node)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    found = self._value(item.context_expr, scope)
                    if item.optional_vars:
                        self._assign(item.optional_vars, found, scope)
                return self._block(body, scope)
            case ast.Try(body, handlers, orelse, finalbody):
                blocks = [[*body, *orelse], *(handler.body for handler in handlers)]
                goes_on = self._journal.follow_each(
                    [functools.partial(self._block, b, scope) for b in blocks], node
                )
                return self._block(finalbody, scope) and goes_on
            case ast.Match(subject, cases):
                self._value(subject, scope)
                blocks = [*(case.body for case in cases), []]
                return self._journal.follow_each(
                    [functools.partial(self._block, b, scope) for b in blocks], node
                )
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self._defined.append((function := Code(node=node, scope=scope), None))
                for decorator in (self._value(x, scope) for x in reversed(node.decorator_list)):
                    if isinstance(decorator, Code):  # a library's leaves the text alone
                        function = self._call(decorator, Call(node, [function], {}))  # type: ignore
                self._journal.store(scope.names, name, function)
            case ast.Delete(targets):
                for target in (x for x in targets if isinstance(x, ast.Subscript)):
                    if not (old := self._value(target.value, scope)).is_table:
                        self._change(target.value, old, unknown_step(node, [old]), scope)
            case ast.ClassDef():
                self._define_class(node, scope)
            case ast.Global(names) | ast.Nonlocal(names):
                scope.shared.update(names)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
        return True

    def _condition(
        self, node: ast.AST, test: ast.expr, sides: Sequence[Callable[[], bool]], scope: Scope
    ) -> bool:
        """On each side, a word that is being looked at has passed the test or failed it."""
        if (outcome := self._outcome(test, scope)) is not UNKNOWN:
            return sides[0 if outcome else 1]()
        reached: list[dict[object, Value]] = []

        def side(passes: bool) -> bool:
            before = {name: value for name, value in scope.names.items() if value.depth == 0}
            self._narrow(test, passes, scope, list(before))
            narrowed = {name: scope.names[name] for name in before}
            goes_on = sides[not passes]()
            untouched = {
                name: narrowed[name] for name in before if scope.names[name] is narrowed[name]
            }
            for name in untouched:
                self._journal.store(scope.names, name, before[name])
            reached.extend([untouched] * goes_on)
            return goes_on

        goes_on = self._journal.follow_each([lambda: side(True), lambda: side(False)], node)
        for name, word in reached[0].items() if len(reached) == 1 else ():  # as after `continue`
            self._journal.store(scope.names, name, word)
        return goes_on

    def _each(self, collection: Value) -> list[Value]:
        """Its elements if they are few and known, as in a table of replacements. Else any one."""
        items = collection.literal
        is_listed = (
            isinstance(items, list | tuple | dict | str | set) and 0 < len(items) <= MAX_UNROLLED
        )
        if is_listed and not collection.steps:
            return [
                _of_literal(item)
                for item in (sorted(items, key=str) if isinstance(items, set) else items)
            ]
        listed = [part for key, part in collection.parts.items() if isinstance(key, int)]
        if listed and all(part.is_table for part in listed):  # which the loop may change
            return listed
        return [collection.parts.get("each") or collection.element()]

    def _loop(self, node: ast.For | ast.AsyncFor, scope: Scope) -> None:
        elements = self._each(self._value(node.iter, scope))

        def body() -> bool:
            self._block(node.body, scope)
            return True

        for element in elements:
            before = dict(scope.names)
            self._assign(node.target, element, scope)
            body()
            for name, old in before.items() if element.literal is UNKNOWN else ():
                new = scope.names[name]
                is_repeated = (
                    len(new.steps) > len(old.steps) and new.depth == old.depth and not old.is_empty
                )
                if is_repeated and _rebinds(node, name):  # as often as nobody can tell
                    self._journal.store(scope.names, name, unknown_step(node, [new]))
        for name in [name for name, value in scope.names.items() if value.depth == 0]:
            if before.get(name, Value()).depth != 0:  # so that later tests do not filter it
                self._journal.store(scope.names, name, Value(scope.names[name].steps))

    def _define_class(self, node: ast.ClassDef, scope: Scope) -> None:
        inner, start = Scope(outer=scope), len(self._defined)
        for base in node.bases[::-1]:
            inner.names |= self._value(base, scope).parts
        self._block(node.body, inner)
        own = Code(node=node, parts=inner.names)
        self._defined[start:] = [
            (function, owner or own) for function, owner in self._defined[start:]
        ]
        self._journal.store(scope.names, node.name, own)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                self._journal.store(scope.names, alias.asname or name, self._module(name, scope))
                continue
            module = self._module("." * node.level + (node.module or ""), scope)
            for name in map(str, module.parts) if alias.name == "*" else [alias.name]:
                if name != "__name__":
                    self._journal.store(
                        scope.names, alias.asname or name, self._attribute(module, name)
                    )

    def _module(self, name: str, scope: Scope) -> Value:
        """One beside the script is followed too, though its own calls do not count."""
        level = len(name) - len(name.lstrip("."))
        folder = scope.module.folder + "/.." * (level - 1) if level else self._folder
        stem = files.join(folder, name.lstrip(".").replace(".", "/"))
        path = next(filter(files.exists, (f"{stem}.py", files.join(stem, "__init__.py"))), None)
        if path is None:
            is_package = files.is_folder(stem) and any(
                n.endswith(".py") for n in files.names_in(stem)
            )
            return Code(scope=Scope(folder=stem)) if is_package else Value(name=name)
        if path not in self._modules:
            own = Scope({"__name__": Value(literal=name)}, folder=files.beside(path, "") or ".")
            self._modules[path] = Code(scope=own, parts=own.names)
            self._scopes.append(own)
            was_importing, self.is_importing = self.is_importing, True
            self._block(parsing.statements_of(path, f"{name.lstrip('.')}.py"), own)
            self.is_importing = was_importing
        return self._modules[path] or Value(name=name)


def _of_literal(item: object) -> Value:
    parts = dict(enumerate(map(_of_literal, item))) if isinstance(item, tuple | list) else {}
    return Value(literal=item, parts=parts)  # type: ignore[arg-type]


def _sets_state(function: ast.AST | None) -> bool:
    stores = (
        n
        for n in ast.walk(function or ast.Pass())
        if isinstance(getattr(n, "ctx", None), ast.Store)
    )
    is_global = any(isinstance(node, ast.Global) for node in ast.walk(function or ast.Pass()))
    return is_global or any(isinstance(node, ast.Attribute) for node in stores)


def _rebinds(loop: ast.For | ast.AsyncFor, name: object) -> bool:
    """Whether a statement of the loop makes the variable's next value from its last one."""
    for node in ast.walk(loop):
        if isinstance(node, ast.Assign) and any(
            getattr(t, "id", None) == name for t in node.targets
        ):
            return any(
                getattr(n, "id", None) == name for n in ast.walk(node.value)
            ) and name not in {getattr(n, "id", None) for n in ast.walk(loop.target)}
    return False
