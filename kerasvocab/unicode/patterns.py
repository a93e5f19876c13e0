"""Translate Python regular expressions to RE2, TensorFlow's engine, or refuse them.

Python's own parser reads the pattern, and every character set is written out as ranges, so nothing
depends on where the two engines' syntax or Unicode support differ.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from re import _constants as opcodes  # type: ignore[attr-defined]
from re import _parser as parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.unicode import unicode_tables

Ranges = list[tuple[int, int]]
LAST_POINT = 0x10FFFF
MAX_REPEAT = 1000  # RE2's limit, on the product of nested counts
MAX_RANGES = 60_000  # keeps the compiled program inside RE2's memory budget
SINGLE_CHARACTER = (opcodes.LITERAL, opcodes.NOT_LITERAL, opcodes.ANY, opcodes.IN)
UNSUPPORTED = {
    "ASSERT": "lookahead or lookbehind",
    "ASSERT_NOT": "lookahead or lookbehind",
    "FAILURE": "lookahead or lookbehind",
    "GROUPREF": "a backreference in the pattern",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}
ASCII_CATEGORIES = {
    "DIGIT": [(48, 57)],
    "SPACE": [(9, 13), (32, 32)],
    "WORD": [(48, 57), (65, 90), (95, 95), (97, 122)],
}
UNICODE_CATEGORIES = {"DIGIT": "regex_digit", "SPACE": "space", "WORD": "regex_word"}


class _Refusal(Exception):
    pass


@functools.lru_cache(maxsize=256)
def translate(pattern: str, replacement: str) -> tuple[str, bytes]:
    """Return the RE2 pattern and rewrite string that do what `re.sub` does."""
    try:
        return _Translator(pattern).substitution(replacement)
    except (re.error, IndexError, OverflowError, RecursionError) as error:
        raise VocabError(f"The substitution {pattern!r} is not valid: {error}.") from None
    except _Refusal as refusal:
        raise VocabError(
            f"The substitution {pattern!r} cannot run in a graph: {refusal}."
        ) from None


class CharacterSet(NamedTuple):
    ranges: Ranges
    is_run: bool = False  # it stands alone under a greedy + or *, so it counts no characters


def character_sets(pattern: str) -> list[CharacterSet]:
    """Those that a valid pattern tells apart. It treats characters that share all of them alike."""
    translator = _Translator(pattern)
    translator.substitution("")
    return translator.character_sets


def class_of(characters: str) -> str:
    """In Python's syntax, where `any_of` has RE2's."""
    return f"[{re.escape(characters)}]"


def any_of(characters: str) -> str:
    return any_in([(ord(char), ord(char)) for char in sorted(set(characters))])


def _literal_rewrite(text: str) -> bytes:
    return text.replace("\\", "\\\\").encode("utf-8", "surrogatepass")


def any_in(ranges: Ranges) -> str:
    if not ranges:
        return r"[^\x00-\x{10ffff}]"
    return f"[{''.join('-'.join(map(_member, sorted({*ends}))) for ends in ranges)}]"


def _member(point: int) -> str:
    """A character stands for itself where it can, which makes a graph smaller."""
    return chr(point) if 0x80 <= point < 0xD800 else f"\\x{{{point:x}}}"


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return merged


def ranges_of(is_member: np.ndarray) -> Ranges:
    """From a flag for each code point."""
    edges = np.flatnonzero(np.diff(is_member, prepend=False, append=False))
    return [(first, limit - 1) for first, limit in edges.reshape(-1, 2).tolist()]


def without(ranges: Ranges, removed: Iterable[Sequence[int]]) -> Ranges:
    return _complement(_complement(ranges) + [(first, last) for first, last in removed])


def _complement(ranges: Ranges) -> Ranges:
    edges = [(-1, -1), *union(ranges), (LAST_POINT + 1, 0)]
    gaps = [(before[1] + 1, after[0] - 1) for before, after in zip(edges, edges[1:], strict=False)]
    return [(first, last) for first, last in gaps if first <= last]


@functools.cache
def _cased_characters() -> str:
    """Every character on which IGNORECASE can have an effect."""
    lower = unicode_tables.load(unicode_tables.UNICODE)["lower"]
    mapped = {chr(point) for row in lower for point in row}
    return "".join(
        sorted(
            mapped | set(unicode_tables.characters(unicode_tables.UNICODE, "cased")) | {"\u0345"}
        )
    )


def _members(opcode: int, argument: Any, flags: int) -> Ranges:
    """The characters that one single-character item matches, case aside."""
    if opcode is opcodes.LITERAL:
        return [(argument, argument)]
    if opcode is opcodes.RANGE:
        return [argument]
    if opcode is opcodes.NOT_LITERAL:
        return _complement([(argument, argument)])
    if opcode is opcodes.ANY:
        return _complement([] if flags & re.DOTALL else [(10, 10)])
    if opcode is opcodes.CATEGORY:
        name = str(argument).rpartition("_")[2]
        table = unicode_tables.load(unicode_tables.UNICODE)[UNICODE_CATEGORIES[name]]
        ranges = ASCII_CATEGORIES[name] if flags & re.ASCII else [(a, b) for a, b in table]
        return _complement(ranges) if "_NOT_" in str(argument) else ranges
    items = [item for item in argument if item[0] is not opcodes.NEGATE]
    ranges = union(span for item in items for span in _members(item[0], item[1], flags))
    return _complement(ranges) if len(items) < len(argument) else ranges


def matched(opcode: int, argument: Any, flags: int) -> Ranges:
    ranges = _members(opcode, argument, flags)
    if not flags & re.IGNORECASE:
        return ranges
    # Python's case folding has many special cases, so Python is asked.
    item = parser.SubPattern(parser.State(), [(opcode, argument)])
    asked = re._compiler.compile(item, flags)  # type: ignore[attr-defined]
    cased = _cased_characters()
    uncased = _complement(_complement(ranges) + [(ord(char), ord(char)) for char in cased])
    return union(uncased + [(ord(char), ord(char)) for char in asked.findall(cased)])


class _Translator:
    def __init__(self, pattern: str) -> None:
        self.compiled = re.compile(pattern)
        self.parsed = parser.parse(pattern)
        self.range_count = 0
        self.character_sets: list[CharacterSet] = []
        self.next_group = 1
        self.group_numbers = {0: 0}
        self.final_newline_groups: list[int] = []

    def substitution(self, replacement: str) -> tuple[str, bytes]:
        self.compiled.sub(replacement, "")  # validates the template
        pattern = self.sequence(self.parsed, self.parsed.state.flags, 1, is_last=True)
        if self.parsed.getwidth()[0] == 0:
            raise _Refusal("it can match an empty string. Use + in place of *")
        return pattern, self.rewrite(replacement)

    def rewrite(self, replacement: str) -> bytes:
        parts = template_parts(self.compiled, replacement)
        if self.final_newline_groups and 0 in parts:
            raise _Refusal(r"it uses \g<0> together with $. Use \Z in place of $")
        parts = [self.group_numbers[part] if isinstance(part, int) else part for part in parts]
        parts += self.final_newline_groups
        if any(isinstance(part, int) and part > 9 for part in parts):
            raise _Refusal("a replacement can refer to the first nine groups only")
        return b"".join(b"\\%d" % p if isinstance(p, int) else _literal_rewrite(p) for p in parts)

    def sequence(
        self, items: parser.SubPattern, flags: int, repeats: int, *, is_last: bool = False
    ) -> str:
        """`is_last` says that no item or group of the whole pattern ends after this sequence."""
        parts = []
        for index, (opcode, argument) in enumerate(items):
            ends_pattern = is_last and index == len(items) - 1
            if opcode is opcodes.AT and argument is opcodes.AT_END and not flags & re.MULTILINE:
                parts.append(self.dollar(items[index - 1] if index else None, flags, ends_pattern))
            else:
                parts.append(self.item(opcode, argument, flags, repeats, ends_pattern))
        return "".join(parts)

    def item(self, opcode: int, argument: Any, flags: int, repeats: int, is_last: bool) -> str:
        if opcode in SINGLE_CHARACTER:
            ranges = matched(opcode, argument, flags)
            self.character_sets.append(CharacterSet(ranges))
            self.range_count += len(ranges) * repeats
            if self.range_count > MAX_RANGES:
                raise _Refusal("it is too large. Use + in place of a long counted repeat")
            # RE2 reads [Ss] as (?i:s), which takes in "ſ" when it merges alternatives.
            # It merges no repeats.
            is_pair = sum(last - first + 1 for first, last in ranges) == 2
            return any_in(ranges) + "{1}" * is_pair
        if opcode is opcodes.BRANCH:
            branches = [self.sequence(b, flags, repeats, is_last=is_last) for b in argument[1]]
            return f"(?:{'|'.join(branches)})"
        if opcode is opcodes.SUBPATTERN:
            group, added, removed, body = argument
            if added & (re.ASCII | re.UNICODE):
                raise _Refusal("(?a) and (?u) must stand at the start of the pattern")
            flags = (flags | added) & ~removed
            if group is None:
                return f"(?:{self.sequence(body, flags, repeats, is_last=is_last)})"
            self.group_numbers[group] = self.take_group()
            return f"({self.sequence(body, flags, repeats)})"
        if opcode in (opcodes.MAX_REPEAT, opcodes.MIN_REPEAT):
            lazy = "?" if opcode is opcodes.MIN_REPEAT else ""
            repeated = self.repeat(*argument, flags=flags, repeats=repeats)
            least, most, body = argument
            is_run = least <= 1 and most == opcodes.MAXREPEAT and repeats == 1 and not lazy
            if is_run and len(body) == 1 and body[0][0] in SINGLE_CHARACTER:
                self.character_sets[-1] = self.character_sets[-1]._replace(is_run=True)
            return repeated + lazy
        if opcode is opcodes.AT:
            return self.anchor(argument, flags)
        raise _Refusal(f"it uses {UNSUPPORTED.get(str(opcode), opcode)}")

    def repeat(
        self, least: int, most: int, body: parser.SubPattern, *, flags: int, repeats: int
    ) -> str:
        unbounded = most == opcodes.MAXREPEAT
        repeats *= max(1, least if unbounded else most)
        if repeats > MAX_REPEAT:
            raise _Refusal(f"it counts more than {MAX_REPEAT} repeats")
        inner = self.sequence(body, flags, repeats)
        if body.getwidth()[0] == 0:
            raise _Refusal("it repeats a part that can match an empty string")
        return f"(?:{inner}){{{least},{'' if unbounded else most}}}"

    def anchor(self, anchor: int, flags: int) -> str:
        if anchor is opcodes.AT_END:
            return "(?m:$)"
        if anchor is opcodes.AT_BEGINNING and flags & re.MULTILINE:
            return "(?m:^)"
        if anchor in (opcodes.AT_BEGINNING, opcodes.AT_BEGINNING_STRING):
            return r"\A"
        if anchor is opcodes.AT_END_STRING:
            return r"\z"
        if not flags & re.ASCII:
            raise _Refusal(
                r"\b and \B know only ASCII letters there. Start the pattern with (?a) if that is "
                "what you mean, or use stop_words to drop whole words"
            )
        word = ASCII_CATEGORIES["WORD"]
        self.character_sets += map(CharacterSet, (word, _complement(word)))
        return r"\b" if anchor is opcodes.AT_BOUNDARY else r"\B"

    def dollar(self, before: tuple[int, object] | None, flags: int, ends_pattern: bool) -> str:
        """Python's $ also matches before a final newline, which is captured here and put back."""
        if ends_pattern and before and self.consumes_final_newline(before[0], before[1], flags):
            return r"\z"
        can_match_newline = any(self.compiled.match(text + "\n", len(text)) for text in "a \n")
        if not ends_pattern or can_match_newline:
            raise _Refusal(r"its $ can also match before a final newline. Use \Z, or (?m)")
        self.final_newline_groups.append(self.take_group())
        return r"(\n?)\z"

    def consumes_final_newline(self, opcode: int, argument: Any, flags: int) -> bool:
        if opcode is not opcodes.MAX_REPEAT or argument[1] != opcodes.MAXREPEAT:
            return False
        (inner, inner_argument), *rest = argument[2]
        if rest or inner not in SINGLE_CHARACTER:
            return False
        return any(first <= 10 <= last for first, last in _members(inner, inner_argument, flags))

    def take_group(self) -> int:
        self.next_group += 1
        return self.next_group - 1


def template_parts(compiled: re.Pattern[str], replacement: str) -> list[str | int]:
    """Literal strings and group numbers, in order."""
    parsed = parser.parse_template(replacement, compiled)
    if isinstance(parsed, list):
        return parsed
    groups, literals = parsed  # Python 3.11
    return [dict(groups).get(index, literal) for index, literal in enumerate(literals)]
