"""What the flags that several commands share amount to."""

import dataclasses
import os
import re
from argparse import Namespace
from typing import Any

import kerasvocab as kv
from kerasvocab.errors import VocabError
from kerasvocab.kinds import rules_for
from kerasvocab.rules import Kind
from kerasvocab.spec import sealed_json, vocab_file
from kerasvocab.util import files

VOCAB_MARKER = sealed_json.marker_of(vocab_file.FORMAT)
_READING = ("column", "encoding", "format", "header", "delimiter", "quotes", "sheet")
_ARGUMENTS = (
    *_READING,
    *("top_k", "cleaning_outside", "stem_first", "stop_words", "substitutions", "split"),
    *("key", "rules", "num_words", "max_len", "padding", "truncating", "allow_code"),
    *(
        "labels",
        "multi_label",
        "threshold",
        "from_logits",
        "script",
        "matrix",
        "model",
        "weights",
        "samples",
    ),
    *("stem", "corpus", "pad_value", "stop_words_first", "text_inputs", "start_word", "end_word"),
)


def reading(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in _READING}


def cleaning(options: Namespace) -> dict[str, Any]:
    """The fields of TextRules that flags set."""
    names: tuple[str, ...] = (
        "normalize",
        "lowercase",
        "strip_accents",
        "substitute_first",
        "stop_words",
    )
    names += ("stop_words_first", "keep_punctuation", "ngrams")
    given = {name: getattr(options, name) for name in names} | {"substitutions": options.substitute}
    fields = {name: value for name, value in given.items() if value is not None}
    return fields | {"normalize": None} if options.normalize == "none" else fields


def base_rules(options: Namespace) -> kv.TextRules | None:
    if options.split == "characters":
        return rules_for("char", None)
    if options.split == "keras":
        return kv.TextRules.keras()
    return options.split and kv.TextRules(split=options.split)


def rules(options: Namespace, kind: Kind | None) -> kv.TextRules:
    return dataclasses.replace(rules_for(kind, base_rules(options)), **cleaning(options))


def check_output(output: str | None, *inputs: str | None, marker: bytes | None) -> None:
    """Refuse before the work. A file is replaced only if `marker` shows that it is of our kind."""
    if output is None or not files.exists(output):
        return
    if any(path and files.is_same(path, output) for path in inputs):
        raise VocabError(f"{output} is also an input, and would be lost. Give -o another name.")
    if marker is not None:
        files.require_replaceable(output, marker)


def input_files(options: Namespace) -> list[str]:
    """The files that `encode` and `predict` are to read. Other arguments are texts."""
    if options.input and options.texts:
        raise VocabError("Give either texts or --input, not both.")
    is_for_files = any(getattr(options, n) is not None for n in _READING if n != "encoding")
    if options.input or is_for_files:
        return options.input or options.texts
    for text in options.texts:
        if re.search(r"\.\w{2,7}$", text) and os.path.isfile(text):
            raise VocabError(
                f"{text} is a file. Read it with --input, or pass its name on standard input to "
                "have that taken as a text."
            )
    return []


def in_terms_of_flags(message: str) -> str:
    """The library's errors name its arguments, in backticks."""

    def flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2]
        if name == "rules":
            return (
                "--split spaces --normalize none" + " --no-lowercase" * ("lowercase=False" in value)
                if value
                else "--split"
            )
        name = name.replace("text-inputs", "text-input").replace("substitutions", "substitute")
        if value in ("True", "False"):
            return f"--{'no-' * (value == 'False')}{name}"
        return f"--{name}" + (f" {value.strip(chr(34))}" if value else "")

    return re.sub(rf"`({'|'.join(_ARGUMENTS)})(?:=([^`]*))?`", flag, message)
