"""What the flags that several commands share amount to."""

import dataclasses
import os
from argparse import Namespace
from typing import Any

import kerasvocab as kv
from kerasvocab.errors import VocabError
from kerasvocab.rules import rules_for
from kerasvocab.spec import vocab_file

VOCAB_MARKER, PAGE_MARKER = vocab_file.FORMAT.encode(), b"<!doctype html"
_READING = ("column", "encoding", "format", "header", "delimiter", "quotes")


def reading(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _READING}


def cleaning(options: Namespace) -> dict[str, Any]:
    """The fields of TextRules that flags set."""
    names = ("normalize", "lowercase", "strip_accents", "substitute_first", "stop_words")
    given = {name: getattr(options, name) for name in names} | {"substitutions": options.substitute}
    fields = {name: value for name, value in given.items() if value is not None}
    return fields | {"normalize": None} if options.normalize == "none" else fields


def base_rules(options: Namespace) -> kv.TextRules | None:
    if options.split == "characters":
        return rules_for("char", None)
    return (
        kv.TextRules.keras()
        if options.split == "keras"
        else options.split and kv.TextRules(split=options.split)
    )


def rules(options: Namespace, kind: str | None) -> kv.TextRules:
    return dataclasses.replace(rules_for(kind, base_rules(options)), **cleaning(options))


def check_output(output: str | None, *inputs: str | None, marker: bytes | None) -> None:
    """Refuse before the work. A file is replaced only if `marker` shows that it is of our kind."""
    if output is None or not os.path.exists(output):
        return
    if any(path and os.path.exists(path) and os.path.samefile(path, output) for path in inputs):
        raise VocabError(f"{output} is also an input, and would be lost. Give -o another name.")
    if marker is None:
        return
    if not os.path.isfile(output):
        raise VocabError(f"Cannot write {output}: it is not a regular file. Give -o a file name.")
    with open(output, "rb") as file:
        start = file.read(200)
    if start and marker not in start.lower():
        raise VocabError(
            f"{output} is another kind of file, and would be lost. Give -o another name, "
            "or delete it first."
        )
