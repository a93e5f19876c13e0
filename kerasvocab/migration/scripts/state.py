"""A script's variables, with a journal by which both sides of a condition are followed."""

import ast
import dataclasses
from collections.abc import Callable, Sequence

from kerasvocab.migration.scripts.values import Value, either

Holder = dict[object, Value]  # a scope's names, or a value's parts


@dataclasses.dataclass(eq=False)
class Scope:
    names: Holder = dataclasses.field(default_factory=dict)
    outer: "Scope | None" = None
    shared: set[str] = dataclasses.field(default_factory=set)  # declared global or nonlocal
    folder: str = ""  # of its module

    def holder_of(self, name: str) -> Holder | None:
        if name in self.names:
            return self.names
        return self.outer.holder_of(name) if self.outer else None

    @property
    def module(self) -> "Scope":
        return self.outer.module if self.outer else self


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[Holder, object, Value | None]] = []

    def store(self, holder: Holder, key: object, value: Value) -> None:
        self._entries.append((holder, key, holder.get(key)))
        holder[key] = value

    def follow_each(self, branches: Sequence[Callable[[], bool]], node: ast.AST) -> bool:
        """Each branch starts from the present state, and says whether the code after it is reached.

        Afterwards each variable is what any of those branches may have made it.
        """
        results: list[dict[tuple[int, object], Value]] = []
        holders: dict[int, Holder] = {}
        for branch in branches:
            start, goes_on = len(self._entries), branch()
            changes = {(id(holder), key): holder[key] for holder, key, _ in self._entries[start:]}
            while len(self._entries) > start:
                holder, key, before = self._entries.pop()
                holders[id(holder)] = holder
                if before is not None:  # what a branch has made anew stays, as it may be returned
                    holder[key] = before
            results += [changes] * goes_on
        for place, key in dict.fromkeys(key for changes in results for key in changes):
            holder = holders[place]
            merged, *others = (changes.get((place, key), holder[key]) for changes in results)
            for other in others:
                merged = either(merged, other, node)
            self.store(holder, key, merged)
        return bool(results)
