"""Stand-ins for what a pickle asks for. Nothing that a file names is ever imported or called."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError

_DICTS = {
    "collections.OrderedDict",
    "collections.defaultdict",
    "collections.Counter",
    "builtins.dict",
}
_MAKES_INSTANCE = {"copyreg._reconstructor", "copyreg.__newobj__"}
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_PLAIN_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|[SU][1-9]\d{0,6}")
_KEY_TYPES = {str, int, bytes, float, bool, type(None)}


class Inert:
    """A record of a global, or of a call to one with the state and items it was then given."""

    __slots__ = ("arguments", "items", "name", "state")

    def __init__(self, name: str, arguments: tuple[Any, ...] | None = None) -> None:
        self.name, self.arguments = name, arguments
        self.state: Any = None
        self.items: list[Any] = []

    @property
    def fields(self) -> dict[object, Any]:
        """The instance's attributes."""
        state = self.state[0] if isinstance(self.state, tuple) and self.state else self.state
        return state if isinstance(state, dict) else {}


def find_global(module: object, name: object) -> Inert:
    if not isinstance(module, str) or not isinstance(name, str) or len(module) + len(name) > 1000:
        raise VocabError("the name of a class is not a short text")
    return Inert(f"{_RENAMED.get(module, module)}.{name}".replace("numpy._core", "numpy.core"))


def set_items(target: object, keys: list[Any], values: Sequence[object]) -> None:
    if isinstance(target, Inert):
        target.items += values
        return
    if not isinstance(target, dict):
        raise VocabError("it sets items on something that is no dict")
    kinds = set(map(type, keys))
    if not (kinds <= {str} or (kinds == {int} and 0 <= min(keys) <= max(keys) < 1 << 60)):
        # Hashing a nested tuple can take for ever, and chosen numbers can all collide.
        keys = [key if _is_cheap_key(key) else Inert("key") for key in keys]
    target.update(zip(keys, values, strict=True))


def _is_cheap_key(key: object) -> bool:
    return type(key) in _KEY_TYPES and (type(key) is not int or abs(key) < 1 << 60)


def call(function: object, arguments: object) -> object:
    """Dicts, bytes and numbers are rebuilt. Any other call is only recorded."""
    if not isinstance(function, Inert) or not isinstance(arguments, tuple):
        raise VocabError("it calls something that is no function")
    name, first = function.name, arguments[0] if arguments else None
    if name in _MAKES_INSTANCE and isinstance(first, Inert):
        return Inert(first.name, ())
    if name in _DICTS:
        made = first if isinstance(first, dict) else {}
        if isinstance(first, list):  # Python 2's OrderedDict
            set_items(made, [key for key, _ in first], [value for _, value in first])
        return made
    if name == "_codecs.encode" and isinstance(first, str):  # how protocols below 3 hold bytes
        return first.encode("latin-1")
    if name == "builtins.bytes" and not arguments:
        return b""
    if name == "numpy.core.multiarray.scalar" and len(arguments) == 2:
        is_empty_string = arguments[1] == b"" and isinstance(arguments[0], Inert)
        values = [""] if is_empty_string else _values(*arguments)
        return values[0] if values else Inert(name, arguments)
    return Inert(name, arguments)


def dtype_of(dtype: object) -> np.dtype | None:
    """A pickled dtype of numbers or strings."""
    code = dtype.arguments[0] if isinstance(dtype, Inert) and dtype.arguments else None
    if not isinstance(code, str) or not _PLAIN_DTYPE.fullmatch(code):
        return None
    state = getattr(dtype, "state", None)
    is_big_endian = isinstance(state, tuple) and state[1:2] == (">",)
    return np.dtype((">" if is_big_endian else "<") + code)


def _values(dtype: object, data: object) -> list[Any] | None:
    plain = dtype_of(dtype)
    data = data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data  # Python 2
    if plain is None or not isinstance(data, bytes) or len(data) % plain.itemsize:
        return None
    if plain.kind == "U" and np.frombuffer(data, plain.str[0] + "u4").max(initial=0) > 0x10FFFF:
        return None
    return np.frombuffer(data, plain).tolist()


def array_values(value: object) -> list[Any] | None:
    """The elements of a list, or of a live or pickled NumPy array."""
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if not isinstance(value, Inert):
        return list(value) if isinstance(value, list | tuple) else None
    if value.name == "numpy.core.numeric._frombuffer" and len(value.arguments or ()) >= 2:
        data, dtype, *_ = value.arguments or ()
    elif (
        value.name == "numpy.core.multiarray._reconstruct"
        and isinstance(value.state, tuple)
        and len(value.state) == 5
    ):
        _, _, dtype, _, data = value.state
    else:
        return None
    return data if isinstance(data, list) else _values(dtype, data)
