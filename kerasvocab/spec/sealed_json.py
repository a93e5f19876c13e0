"""The JSON container of vocabulary and counts files: versioned, checksummed, plain ASCII."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.rules import TextRules
from kerasvocab.util import files

VERSION = 3
# Version 1 spells these out. Any later field is stored only where it is not at its default, so that
# what version 1 could hold keeps its bytes and its fingerprint.
_FIRST_RULES = (
    *("normalize", "strip_accents", "lowercase", "substitutions", "substitute_first"),
    *("split", "separator", "filters", "prefix_space", "stop_words"),
)
_FIRST_FIELDS = {
    *("kind", "rules", "pad_id", "unk_id", "start_id", "end_id", "max_word_chars"),
    *("reserved_ids", "verbatim", "aliases", "merges", "left_out", "tokens", "counts"),
}
_THIRD_FIELDS = {
    *("clitics", "apostrophes", "raw_substitutions", "pieces_first"),
    *("token_model", "scores", "character_map", "mapped_substitutions"),
    *("keep_spaces", "split_digits"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONVERT = "For another tool's file, use import_vocab or kerasvocab migrate."


def digest(content: object) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode("ascii")).hexdigest()


def _version_for(content: dict[str, Any]) -> int:
    """The lowest that can hold it, so that an older release opens all that it understands."""
    is_first = content.keys() <= _FIRST_FIELDS and content["rules"].keys() <= {
        *_FIRST_RULES,
        "tables",
    }
    names = {*content, *content["rules"]}
    return 1 if is_first else 3 if names & _THIRD_FIELDS else 2


def dumps(format_name: str, content: dict[str, Any]) -> str:
    """One field a line, and one item a line in lists, so that files compare well."""
    header = {"format": format_name, "version": _version_for(content), "sha256": digest(content)}
    fields = []
    for key, value in {**header, **content}.items():
        if isinstance(value, list) and value:
            # JSON escapes tabs in strings, so a tab can stand for each comma until it is placed.
            rows = json.dumps(value, separators=("\t", ":"))[1:-1].replace("]\t[", "],\n[")
            fields.append(f'"{key}": [\n' + rows.replace("\t", ", ") + "\n]")
        else:
            fields.append(f'"{key}": {json.dumps(value)}')
    return "{\n" + ",\n".join(fields) + "\n}\n"


def marker_of(format_name: str) -> bytes:
    return f'"{format_name}"'.encode()


def write(path: files.StrPath, format_name: str, text: str) -> None:
    """All or nothing, and never over a file of another kind."""
    files.write_bytes(path, text.encode("ascii"), marker=marker_of(format_name))


@contextmanager
def reading(format_name: str, data: str | bytes, source: object) -> Iterator[dict[str, Any]]:
    """Yield the checked content. What goes wrong in using it is reported as damage to `source`."""
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise VocabError(
            f"{source} is cut off, damaged or not a {format_name} file: {error}. {_CONVERT}"
        ) from None
    found = content.pop("format", None) if isinstance(content, dict) else None
    if found != format_name:
        hint = f"It holds {found}." if isinstance(found, str) else _CONVERT
        raise VocabError(f"{source} is not a {format_name} file. {hint:.100}")
    version = content.pop("version", None)
    if type(version) is int and version > VERSION:
        raise VocabError(
            f"{source} has format version {version}, newer than this release's {VERSION}. "
            "Upgrade kerasvocab."
        )
    if content.pop("sha256", None) != digest(content) or version not in range(1, VERSION + 1):
        raise VocabError(
            f"{source} is damaged or was edited: its checksum does not match its content. "
            "Restore the file. To change a vocabulary, use its with_tokens, without_tokens and "
            "with_special_tokens, which move no other id."
        )
    try:
        yield content
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        raise VocabError(f"{source} is damaged: {error!r:.300}") from None


def store_text(text: Any) -> Any:
    """JSON would fuse two lone surrogates into one character, so such text is stored as numbers."""
    has_surrogate = isinstance(text, str) and not text.isascii() and _SURROGATE.search(text)
    return list(map(ord, text)) if has_surrogate else text


def restore_text(stored: Any) -> Any:
    return "".join(map(chr, stored)) if isinstance(stored, list) else stored


def _store(value: Any) -> Any:
    return list(map(_store, value)) if isinstance(value, tuple) else store_text(value)


def store_rules(rules: TextRules) -> dict[str, Any]:
    stored = {
        field.name: _store(getattr(rules, field.name))
        for field in dataclasses.fields(rules)
        if field.name in _FIRST_RULES or getattr(rules, field.name) != field.default
    }
    return {**stored, "tables": rules.tables}


def restore_rules(stored: dict[str, Any]) -> TextRules:
    fields = {name: stored[name] for name in _FIRST_RULES} | stored
    known = {field.name for field in dataclasses.fields(TextRules)}
    if unknown := fields.keys() - known - {"tables"}:
        raise VocabError(
            f"The rule {min(unknown)!r} is newer than this release. Upgrade kerasvocab."
        )
    fields.update(
        separator=restore_text(fields["separator"]),
        filters=restore_text(fields["filters"]),
        stop_words=list(map(restore_text, fields["stop_words"])),
    )
    for name in fields.keys() & {"substitutions", "raw_substitutions", "mapped_substitutions"}:
        fields[name] = [tuple(map(restore_text, pair)) for pair in fields[name]]
    rules = TextRules(**{name: value for name, value in fields.items() if name in known})
    if stored["tables"] != rules.tables:
        raise VocabError(f"unknown character tables {stored['tables']}")
    return rules
