"""The substitutions that need no engine for regular expressions, and so run in ONNX and LiteRT."""

import re
from collections.abc import Sequence
from re import _constants as opcodes  # type: ignore[attr-defined]
from re import _parser as parser  # type: ignore[attr-defined]
from typing import NamedTuple

from kerasvocab.errors import VocabError
from kerasvocab.unicode import patterns
from kerasvocab.unicode.patterns import Ranges


class Simple(NamedTuple):
    """`ab` has two classes of one character each, and `[ab]+` has one class and a run."""

    classes: Sequence[Ranges]
    least_run: int = 0  # if not 0, the one class matches a whole run of at least this many
    at_start: bool = False
    at_end: bool = False
    replacement: Sequence[str | None] = ()  # None stands for what was matched

    @property
    def can_overlap(self) -> bool:
        """Whether one match can begin inside another, as two of `aa` do in `aaa`."""
        return any(
            all(map(_meet, self.classes, self.classes[shift:]))
            for shift in range(1, len(self.classes))
        )


def _meet(first: Ranges, second: Ranges) -> bool:
    return patterns.without(first, second) != patterns.union(first)


def parsed(pattern: str, replacement: str) -> Simple:
    """Of a valid substitution."""
    tree = parser.parse(pattern)
    items, flags, least_run = list(tree), tree.state.flags, 0
    beginnings = [opcodes.AT_BEGINNING_STRING, *[opcodes.AT_BEGINNING] * (not flags & re.MULTILINE)]
    at_start = items[0] in [(opcodes.AT, anchor) for anchor in beginnings]
    # A $ counts only where it cannot match before a final newline.
    at_end = items[-1][0] is opcodes.AT and not patterns.translate(pattern, "")[0].endswith(r"?)\z")
    at_end = at_end and patterns.translate(pattern, "")[0].endswith(r"\z")
    items = items[at_start : len(items) - at_end]
    if len(items) == 1 and items[0][0] is opcodes.SUBPATTERN:
        _, added, removed, body = items[0][1]
        items, flags = list(body), (flags | added) & ~removed
    if len(items) == 1 and items[0][0] is opcodes.MAX_REPEAT:
        least, most, body = items[0][1]
        if most == opcodes.MAXREPEAT and len(body) == 1:
            items, least_run = list(body), least
    if any(opcode not in patterns.SINGLE_CHARACTER for opcode, _ in items):
        raise VocabError(
            f"The substitution {pattern!r} cannot run in ONNX or LiteRT, which have no regular "
            r"expressions. A literal such as '<br />' can, and so can one class of characters, "
            r"such as '[^a-z]' or '\d+'."
        )
    parts = patterns.template_parts(re.compile(pattern), replacement)
    return Simple(
        [patterns.matched(opcode, argument, flags) for opcode, argument in items],
        least_run,
        at_start,
        at_end,
        [None if isinstance(part, int) else part for part in parts if part != ""],
    )
