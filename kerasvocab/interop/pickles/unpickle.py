"""A reader of the pickle format that builds plain data and `Inert` records, and runs nothing.

A restricted `pickle.Unpickler` would still hash hostile keys and size its memo by a number in the
file, and cannot step over the raw arrays that joblib writes.
"""

import codecs
import io
import math
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop.pickles import inert
from kerasvocab.interop.pickles.inert import Inert

MAX_JOBLIB_NESTING = 8
MAX_REBUILT = 1 << 28  # elements that calls may copy: the memo lets a file repeat a large argument

_NUMBERS = {b"J": "<i", b"K": "<B", b"M": "<H", b"G": ">d"}
_CONSTANTS = {b"N": None, b"\x88": True, b"\x89": False, b")": ()}
_SIZE_BYTES = {
    "text": {b"\x8c": 1, b"X": 4, b"\x8d": 8},
    "bytes": {b"C": 1, b"B": 4, b"\x8e": 8, b"\x96": 8},
    "old string": {b"U": 1, b"T": 4},
    "integer": {b"\x8a": 1, b"\x8b": 4},
}
# Protocol 0 writes a word index as runs of one of these items, which are read a run at a time.
_NUMBER, _MEMO = rb"[IL](?:[1-9]\d{0,17}|0)L?\n", rb"\d{1,12}\n"
_NEW_WORDS = re.compile(rb"(?:V[^\n]*\np" + _MEMO + _NUMBER + rb"s)++")
_KNOWN_WORDS = re.compile(rb"(?:g" + _MEMO + _NUMBER + rb"s)++")
_BY_NUMBER = re.compile(rb"(?:" + _NUMBER + rb"(?:g" + _MEMO + rb"|" + _NUMBER + rb")s)++")


class CutOff(VocabError):
    pass


def _old_string(data: bytes) -> str:
    """Python 2's `str`, which held UTF-8 in practice. Other bytes match no text."""
    return data.decode("utf-8", "surrogateescape")


_DECODERS: dict[str, Callable[[bytes], Any]] = {
    "text": lambda data: data.decode("utf-8", "surrogatepass"),
    "bytes": bytes,
    "old string": _old_string,
    "integer": lambda data: int.from_bytes(data, "little", signed=True),
}


def _numbers_in(items: bytes) -> list[int]:
    return np.fromstring(
        items.translate(bytes.maketrans(b"ILgps", b"     ")), np.int64, sep=" "
    ).tolist()


def load_all(data: bytes) -> Any:
    """The pickled value, or a list of them where several were dumped into one file."""
    stream, values = io.BytesIO(data), []
    try:
        values.append(_Reader(stream, data).load())
        while data[stream.tell() : stream.tell() + 1] in (b"\x80", b"(", b"c", b"I", b"}", b"]"):
            values.append(_Reader(stream, data).load())
    except VocabError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise VocabError(f"byte {stream.tell()} makes no sense ({type(error).__name__})") from None
    return values[0] if len(values) == 1 else values


class _Reader:
    def __init__(self, stream: io.BytesIO, data: bytes, depth: int = 0) -> None:
        self.stream, self.data, self.depth = stream, data, depth
        self.stack: list[Any] = []
        self.outer_stacks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}
        self.rebuilt = 0

    def load(self) -> Any:
        read, steps = self.stream.read, _STEPS
        while (opcode := read(1)) != b".":
            if opcode not in steps:
                raise (
                    VocabError(f"byte {self.stream.tell() - 1} is no pickle opcode")
                    if opcode
                    else CutOff()
                )
            steps[opcode](self)
        return self.stack.pop()

    def read(self, size: int) -> bytes:
        data = self.stream.read(min(size, len(self.data)))
        if len(data) < size:
            raise CutOff
        return data

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")

    def line(self) -> bytes:
        line = self.stream.readline()
        if not line.endswith(b"\n"):
            raise CutOff
        return line[:-1]

    def push(self, value: Any) -> None:
        self.stack.append(value)

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def mark(self) -> None:
        self.outer_stacks.append(self.stack)
        self.stack = []

    def marked(self) -> list[Any]:
        items, self.stack = self.stack, self.outer_stacks.pop()
        return items

    def remember(self, number: int) -> None:
        if number >> 40:
            raise VocabError("a memo number is out of range")
        self.memo[number] = self.stack[-1]

    def text_integer(self) -> None:
        line = self.line().removesuffix(b"L")
        self.push({b"00": False, b"01": True}[line] if line in (b"00", b"01") else int(line))

    def append(self, items: list[Any]) -> None:
        target = self.stack[-1]
        (target.items if isinstance(target, Inert) else target).extend(items)

    def set_items(self, items: list[Any]) -> None:
        inert.set_items(self.stack[-1], items[::2], items[1::2])

    def make_dict(self) -> None:
        items = self.marked()
        self.push({})
        self.set_items(items)

    def set_text_items(self) -> None:
        """One item, and then any run of items that follows it."""
        self.set_items(self.pop(2))
        target, memo, start = self.stack[-1], self.memo, self.stream.tell()
        if run := _NEW_WORDS.match(self.data, start):
            lines = (b"s" + run[0]).split(b"\n")
            words = [line[2:].decode("raw-unicode-escape") for line in lines[:-1:3]]
            memo.update(zip(_numbers_in(b"".join(lines[1::3])), words, strict=True))
            inert.set_items(target, words, _numbers_in(b"".join(lines[2::3])))
        elif run := _KNOWN_WORDS.match(self.data, start):
            numbers = _numbers_in(run[0])
            inert.set_items(target, list(map(memo.__getitem__, numbers[::2])), numbers[1::2])
        elif run := _BY_NUMBER.match(self.data, start):
            numbers = _numbers_in(run[0])
            kinds = run[0].translate(None, b"0123456789IL")
            values = numbers[1::2]
            if b"g" in kinds:
                is_known = (b"g" in item for item in kinds.split(b"s"))
                values = [
                    memo[n] if known else n for n, known in zip(values, is_known, strict=False)
                ]
            inert.set_items(target, numbers[::2], values)
        if run:
            self.stream.seek(run.end())

    def call(self, function: Any, arguments: Any, *_: Any) -> None:
        self.rebuilt += sum(len(a) for a in arguments[:2] if isinstance(a, list | str | bytes)) + 1
        if self.rebuilt > min(MAX_REBUILT, 4 * len(self.data)):
            raise VocabError("it repeats its own content too often")
        self.push(inert.call(function, arguments))

    def instantiate(self, function: Any, *arguments: Any) -> None:
        self.call(function, arguments)

    def read_global(self) -> Inert:
        return inert.find_global(*(self.line().decode().removesuffix("\r") for _ in range(2)))

    def build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, Inert):
            target.state = state
            if target.name == "joblib.numpy_pickle.NumpyArrayWrapper":
                self.read_joblib_array(target)

    def read_joblib_array(self, wrapper: Inert) -> None:
        """joblib writes an array's content into the stream, after a record of its shape."""
        fields, dtype = wrapper.fields, inert.dtype_of(wrapper.fields["dtype"])
        if dtype is None:
            if self.depth >= MAX_JOBLIB_NESTING:
                raise VocabError(f"its arrays are nested more than {MAX_JOBLIB_NESTING} deep")
            array = _Reader(self.stream, self.data, self.depth + 1).load()
            wrapper.name, wrapper.state = array.name, array.state
            return
        shape = fields["shape"]
        if len(shape) > 64 or not all(type(size) is int and 0 <= size < 1 << 40 for size in shape):
            raise VocabError("an array's shape is out of range")
        if fields.get("numpy_array_alignment_bytes") is not None:
            self.read(self.unsigned(1))
        wrapper.name = "numpy.core.numeric._frombuffer"
        wrapper.arguments = (self.read(math.prod(shape) * dtype.itemsize), fields["dtype"])


def _steps() -> dict[bytes, Callable[[_Reader], object]]:
    def sized(kind: str, width: int) -> Callable[[_Reader], None]:
        decode = _DECODERS[kind]
        return lambda r: r.stack.append(decode(r.read(r.unsigned(width))))

    def number(layout: struct.Struct) -> Callable[[_Reader], None]:
        return lambda r: r.stack.append(layout.unpack(r.read(layout.size))[0])

    def constant(value: Any) -> Callable[[_Reader], None]:
        return lambda r: r.push(value)

    return {
        **{
            code: sized(kind, width)
            for kind, codes in _SIZE_BYTES.items()
            for code, width in codes.items()
        },
        **{code: number(struct.Struct(layout)) for code, layout in _NUMBERS.items()},
        **{code: constant(value) for code, value in _CONSTANTS.items()},
        b"I": _Reader.text_integer,
        b"L": _Reader.text_integer,
        b"F": lambda r: r.push(float(r.line())),
        b"V": lambda r: r.push(r.line().decode("raw-unicode-escape")),
        b"S": lambda r: r.push(_old_string(codecs.escape_decode(r.line()[1:-1])[0])),
        b"\x80": lambda r: r.read(1),  # protocol
        b"\x95": lambda r: r.read(8),  # frame
        b"(": _Reader.mark,
        b"0": lambda r: r.stack.pop() if r.stack else r.marked(),
        b"1": _Reader.marked,
        b"2": lambda r: r.push(r.stack[-1]),
        b"p": lambda r: r.remember(int(r.line())),
        b"q": lambda r: r.remember(r.unsigned(1)),
        b"r": lambda r: r.remember(r.unsigned(4)),
        b"\x94": lambda r: r.remember(len(r.memo)),
        b"g": lambda r: r.push(r.memo[int(r.line())]),
        b"h": lambda r: r.push(r.memo[r.unsigned(1)]),
        b"j": lambda r: r.push(r.memo[r.unsigned(4)]),
        b"t": lambda r: r.push(tuple(r.marked())),
        b"\x85": lambda r: r.push(tuple(r.pop(1))),
        b"\x86": lambda r: r.push(tuple(r.pop(2))),
        b"\x87": lambda r: r.push(tuple(r.pop(3))),
        b"]": lambda r: r.push([]),
        b"l": lambda r: r.push(r.marked()),
        b"a": lambda r: r.append(r.pop(1)),
        b"e": lambda r: r.append(r.marked()),
        b"\x8f": lambda r: r.push([]),  # sets are read as lists
        b"\x90": lambda r: r.append(r.marked()),
        b"\x91": lambda r: r.push(r.marked()),
        b"}": lambda r: r.push({}),
        b"d": _Reader.make_dict,
        b"s": _Reader.set_text_items,
        b"u": lambda r: r.set_items(r.marked()),
        b"c": lambda r: r.push(r.read_global()),
        b"\x93": lambda r: r.push(inert.find_global(*r.pop(2))),
        b"R": lambda r: r.call(*r.pop(2)),
        b"\x81": lambda r: r.call(*r.pop(2)),
        b"\x92": lambda r: r.call(*r.pop(3)),
        b"i": lambda r: r.instantiate(r.read_global(), *r.marked()),
        b"o": lambda r: r.instantiate(*r.marked()),
        b"b": _Reader.build,
    }


_STEPS = _steps()
