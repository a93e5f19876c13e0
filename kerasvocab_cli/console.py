"""Standard input and output."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import kerasvocab as kv


def input_batches(given: list[str], size: int, **reading: Any) -> Iterator[list[str]]:
    """The arguments, or else standard input; from a terminal, line by line."""
    lines: Iterable[str] = given or kv.read_texts("-", keep_blank_lines=True, **reading)
    size = 1 if not given and sys.stdin.isatty() else size
    lines = iter(lines)
    while batch := list(itertools.islice(lines, size)):
        yield batch


def print_json(value: Any) -> None:
    """Readable, but with everything that a terminal might act on as an escape."""
    text = json.dumps(value, ensure_ascii=False)
    print(
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
    )
