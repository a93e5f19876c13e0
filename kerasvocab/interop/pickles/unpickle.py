"""A reader of the pickle format that builds plain data and `Inert` records, and runs nothing.

A restricted `pickle.Unpickler` would still hash hostile keys and size its memo by a number in the
file, and cannot step over the raw arrays that joblib writes.
"""

import codecs
import functools
import io
import math
import pickle  # for the names of its opcodes only
import re
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.interop.pickles import inert
from kerasvocab.interop.pickles.inert import Inert
from kerasvocab.util.garbage import uncollected

MAX_JOBLIB_NESTING = 8
MAX_REBUILT = 1 << 28  # elements that calls may copy: the memo lets a file repeat a large argument

_NUMBERS = {pickle.BININT: "<i", pickle.BININT1: "<B", pickle.BININT2: "<H", pickle.BINFLOAT: ">d"}
_CONSTANTS = {
    pickle.NONE: None,
    pickle.NEWTRUE: True,
    pickle.NEWFALSE: False,
    pickle.EMPTY_TUPLE: (),
}
_FIRST_OPCODES = (
    pickle.PROTO,
    pickle.MARK,
    pickle.GLOBAL,
    pickle.INT,
    pickle.EMPTY_DICT,
    pickle.EMPTY_LIST,
)
_SIZE_BYTES = {
    "text": {pickle.SHORT_BINUNICODE: 1, pickle.BINUNICODE: 4, pickle.BINUNICODE8: 8},
    "bytes": {
        pickle.SHORT_BINBYTES: 1,
        pickle.BINBYTES: 4,
        pickle.BINBYTES8: 8,
        pickle.BYTEARRAY8: 8,
    },
    "old string": {pickle.SHORT_BINSTRING: 1, pickle.BINSTRING: 4},
    "integer": {pickle.LONG1: 1, pickle.LONG4: 4},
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


_DECODERS: dict[str, Callable[[bytes], object]] = {
    "text": lambda data: data.decode("utf-8", "surrogatepass"),
    "bytes": bytes,
    "old string": _old_string,
    "integer": lambda data: int.from_bytes(data, "little", signed=True),
}


def _numbers_in(items: bytes) -> list[int]:
    return np.fromstring(
        items.translate(bytes.maketrans(b"ILgps", b"     ")), np.int64, sep=" "
    ).tolist()


@uncollected()
def load_all(data: bytes) -> object:
    """The pickled value, or a list of them where several were dumped into one file."""
    stream, values = io.BytesIO(data), []
    try:
        values.append(_Reader(stream, data).load())
        while data[stream.tell() : stream.tell() + 1] in _FIRST_OPCODES:
            values.append(_Reader(stream, data).load())
    except VocabError:
        raise
    except struct.error:
        raise CutOff from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise VocabError(f"byte {stream.tell()} makes no sense ({type(error).__name__})") from None
    return values[0] if len(values) == 1 else values


class _Reader:
    def __init__(self, stream: io.BytesIO, data: bytes, depth: int = 0) -> None:
        self.stream, self.data, self.depth = stream, data, depth
        self.stack: list[Any] = []
        self.outer_stacks: list[list[Any]] = []
        self.memo: dict[int, object] = {}
        self.rebuilt = 0

    def load(self) -> Any:
        for opcode in iter(functools.partial(self.stream.read, 1), pickle.STOP):
            if (step := _STEPS.get(opcode)) is None:
                place = self.stream.tell() - 1
                raise VocabError(f"byte {place} is no pickle opcode") if opcode else CutOff()
            step(self)
        return self.stack.pop()

    def read(self, size: int) -> bytes:
        if size > len(self.data) or len(data := self.stream.read(size)) < size:
            raise CutOff
        return data

    def unsigned(self, size: int) -> int:
        if len(data := self.stream.read(size)) < size:
            raise CutOff
        return int.from_bytes(data, "little")

    def line(self) -> bytes:
        line = self.stream.readline()
        if not line.endswith(b"\n"):
            raise CutOff
        return line[:-1]

    def push(self, value: object) -> None:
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

    def append(self, items: list[object]) -> None:
        target = self.stack[-1]
        (target.items if isinstance(target, Inert) else target).extend(items)

    def set_items(self, items: list[object]) -> None:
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
            values: list[Any] = numbers[1::2]
            if b"g" in kinds:
                is_known = (b"g" in item for item in kinds.split(b"s"))
                values = [
                    memo[n] if known else n for n, known in zip(values, is_known, strict=False)
                ]
            inert.set_items(target, numbers[::2], values)
        if run:
            self.stream.seek(run.end())

    def call(self, function: object, arguments: Any, *_: object) -> None:
        self.rebuilt += sum(len(a) for a in arguments[:2] if isinstance(a, list | str | bytes)) + 1
        if self.rebuilt > min(MAX_REBUILT, 4 * len(self.data)):
            raise VocabError("it repeats its own content too often")
        self.push(inert.call(function, arguments))

    def instantiate(self, function: object, *arguments: object) -> None:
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
        return lambda r: r.stack.extend(layout.unpack(r.stream.read(layout.size)))

    def constant(value: object) -> Callable[[_Reader], None]:
        return lambda r: r.push(value)

    return {
        **{
            code: sized(kind, width)
            for kind, codes in _SIZE_BYTES.items()
            for code, width in codes.items()
        },
        **{code: number(struct.Struct(layout)) for code, layout in _NUMBERS.items()},
        **{code: constant(value) for code, value in _CONSTANTS.items()},
        pickle.INT: _Reader.text_integer,
        pickle.LONG: _Reader.text_integer,
        pickle.FLOAT: lambda r: r.push(float(r.line())),
        pickle.UNICODE: lambda r: r.push(r.line().decode("raw-unicode-escape")),
        pickle.STRING: lambda r: r.push(_old_string(codecs.escape_decode(r.line()[1:-1])[0])),
        pickle.PROTO: lambda r: r.read(1),
        pickle.FRAME: lambda r: r.read(8),
        pickle.MARK: _Reader.mark,
        pickle.POP: lambda r: r.stack.pop() if r.stack else r.marked(),
        pickle.POP_MARK: _Reader.marked,
        pickle.DUP: lambda r: r.push(r.stack[-1]),
        pickle.PUT: lambda r: r.remember(int(r.line())),
        pickle.BINPUT: lambda r: r.remember(r.unsigned(1)),
        pickle.LONG_BINPUT: lambda r: r.remember(r.unsigned(4)),
        pickle.MEMOIZE: lambda r: r.remember(len(r.memo)),
        pickle.GET: lambda r: r.push(r.memo[int(r.line())]),
        pickle.BINGET: lambda r: r.push(r.memo[r.unsigned(1)]),
        pickle.LONG_BINGET: lambda r: r.stack.append(r.memo[r.unsigned(4)]),
        pickle.TUPLE: lambda r: r.push(tuple(r.marked())),
        pickle.TUPLE1: lambda r: r.push(tuple(r.pop(1))),
        pickle.TUPLE2: lambda r: r.push(tuple(r.pop(2))),
        pickle.TUPLE3: lambda r: r.push(tuple(r.pop(3))),
        pickle.EMPTY_LIST: lambda r: r.push([]),
        pickle.LIST: lambda r: r.push(r.marked()),
        pickle.APPEND: lambda r: r.append(r.pop(1)),
        pickle.APPENDS: lambda r: r.append(r.marked()),
        pickle.EMPTY_SET: lambda r: r.push([]),  # sets are read as lists
        pickle.ADDITEMS: lambda r: r.append(r.marked()),
        pickle.FROZENSET: lambda r: r.push(r.marked()),
        pickle.EMPTY_DICT: lambda r: r.push({}),
        pickle.DICT: _Reader.make_dict,
        pickle.SETITEM: _Reader.set_text_items,
        pickle.SETITEMS: lambda r: r.set_items(r.marked()),
        pickle.GLOBAL: lambda r: r.push(r.read_global()),
        pickle.STACK_GLOBAL: lambda r: r.push(inert.find_global(*r.pop(2))),
        pickle.REDUCE: lambda r: r.call(*r.pop(2)),
        pickle.NEWOBJ: lambda r: r.call(*r.pop(2)),
        pickle.NEWOBJ_EX: lambda r: r.call(*r.pop(3)),
        pickle.INST: lambda r: r.instantiate(r.read_global(), *r.marked()),
        pickle.OBJ: lambda r: r.instantiate(*r.marked()),
        pickle.BUILD: _Reader.build,
    }


_STEPS = _steps()
