"""Standard input and output."""

import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

import kerasvocab as kv
from kerasvocab.serving.scored_files import as_json
from kerasvocab_cli import flags


def input_batches(options: Namespace, size: int) -> Iterator[list[str]]:
    """The texts of `encode` and `predict`: from files, the arguments, or else standard input."""
    paths = flags.input_files(options)
    given = kv.read_texts(*paths, **flags.reading(options)) if paths else options.texts
    return batches_of(given, size, **flags.reading(options))


def batches_of(given: Iterable[str], size: int, **reading: Any) -> Iterator[list[str]]:
    """`given`, or standard input if that is an empty list; from a terminal, line by line."""
    lines = iter(given or kv.read_texts("-", keep_blank_lines=True, **reading))
    size = 1 if not given and sys.stdin.isatty() else size
    while batch := list(itertools.islice(lines, size)):
        yield batch


def print_json(value: object) -> None:
    """Readable, but with everything that a terminal might act on as an escape."""
    text = as_json(value)
    print(
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
    )
