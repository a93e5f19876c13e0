"""Frozen character tables, so that no id depends on the Python or ICU that is installed."""

import functools
import json
from importlib import resources

UNICODE = "unicode-14.0.0"
TOKENIZERS = "tokenizers-0.22"
SEGMENTS = "tokenizers-0.22-segments"


@functools.cache
def load(name: str) -> dict[str, list[list[int]]]:
    """Rows by property: [first, last] for a set, [code point, *values] for a mapping."""
    return json.loads(resources.files(__package__).joinpath("data", f"{name}.json").read_bytes())


@functools.cache
def characters(name: str, key: str) -> str:
    """Every member of a small set."""
    return "".join(chr(p) for first, last in load(name)[key] for p in range(first, last + 1))
