"""The names of a model's answers, from wherever an old project keeps them. No code is run."""

import ast
import contextlib
import csv
import itertools
import os
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kerasvocab.corpus import opening
from kerasvocab.errors import VocabError
from kerasvocab.interop import containers, finding
from kerasvocab.interop.pickles import inert
from kerasvocab.interop.pickles.inert import Inert
from kerasvocab.spec.lexicon import PAD
from kerasvocab.util import files

_ENCODERS = ("LabelEncoder", "LabelBinarizer", "MultiLabelBinarizer", "OneHotEncoder")
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".names", ".labels", ".lst")

_HEADER = re.compile(r"(?i)labels?|class(es)?|names?|categor(y|ies)")


class Names(NamedTuple):
    names: list[Any]
    multi_label: bool = False


def read_labels(source: object) -> Names:
    """From a list, a dict in either direction, a scikit-learn encoder, or a file with one."""
    if not isinstance(source, str | os.PathLike):
        return _names_among(source, "`labels`")
    if opening.suffix_of(os.fspath(source)) in _TEXT_SUFFIXES:
        return _names_in(_text_file(source), source)
    return _names_among(containers.load(files.read_bytes(source), source), source)


def _text_file(path: files.StrPath) -> object:
    """One name on each line, all on one line, or a number and a name on each."""
    with opening.utf8_lines(path) as stream:
        lines = [line for line in stream if line.strip(" \t\n,;|")]
    text = "".join(lines).strip()
    if not text:
        raise VocabError(f"{path} is empty.")
    if text.startswith(("[", "{", "(")) and text.endswith(("]", "}", ")")):
        return _literal(text, path) if {*"'\""} & set(text) or len(lines) == 1 else text.split("\n")
    if files.resolved(path).lower().endswith((".csv", ".tsv")) and _HEADER.fullmatch(
        lines[0].strip()
    ):
        lines = lines[1:] or lines
    # As in "0 cat", but not "1 star", where the numbers do not begin at 0 or the names repeat.
    pairs = [re.split(r"\s*[:= ]\s*", line.strip(), maxsplit=1) for line in lines]
    names = {row[0]: row[-1] for row in pairs if len(row) == 2}
    if names.keys() == set(map(str, range(len(lines)))) and len(set(names.values())) == len(lines):
        return {int(number): name for number, name in names.items()}
    tables = [_rows(lines, mark, path) for mark in "\t,;|"]
    if numbered := next(filter(None, map(_numbered, tables)), None):
        return numbered
    if len(lines) == 1:
        return max((rows[0] for rows in tables), key=len)
    if any(all(len(row) > 1 for row in rows[1:]) for rows in tables):
        raise VocabError(f"{path} is not a number and a name in each row. List one name a line.")
    return [name for row in _rows(lines, "\0", path) for name in row]


def _literal(text: str, path: files.StrPath) -> object:
    """A list or dict, as JSON or Python prints it."""
    try:
        return containers.parse_json(text, path)
    except VocabError:
        try:
            return ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            raise VocabError(f"{path} is no whole list or dict. List one name a line.") from None


def _rows(lines: list[str], delimiter: str, path: files.StrPath) -> list[list[str]]:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise VocabError(f"Cannot read {path}: {error}.") from None
    return [[cell.strip() for cell in row if cell.strip()] for row in rows]


def _numbered(rows: list[list[str]]) -> dict[int, str] | None:
    """Whatever stands above the first number is a title or a header."""
    for place in (0, 1):
        fits = [len(row) == 2 and row[place].isdecimal() for row in rows]
        pairs = rows[fits.index(True) :] if sum(fits) > 1 else []
        names = {int(row[place]): row[1 - place] for row in itertools.compress(rows, fits)}
        if pairs and len(names) == len(pairs):
            return names
    return None


def _names_among(value: Any, source: object) -> Names:
    """Also where they were saved beside other things, as in `(tokenizer, 26, {0: "joy"})`."""
    parts = dict(enumerate(value)) if isinstance(value, list | tuple) else value
    if not isinstance(parts, Mapping) or "id2label" in parts or "class_name" in parts:
        return _names_in(value, source)
    holders = {
        key: part for key, part in parts.items() if not np.isscalar(part) and part is not None
    }
    if len(parts) < 2 or not holders:
        return _names_in(value, source)
    found = {}
    for key, part in holders.items():
        is_tokenizer = (part.name if isinstance(part, Inert) else type(part).__name__).endswith(
            "Tokenizer"
        )
        if not (is_tokenizer or re.search("word|vocab|token", str(key), re.IGNORECASE)):
            with contextlib.suppress(VocabError):
                found[key] = _names_in(part, source)
    if len({repr(names) for names in found.values()}) != 1:
        what = f"several lists of names, at {list(found)!r:.100}" if found else "no list of names"
        raise VocabError(f"{source} holds {what}. Give the names with `labels`, in order.")
    return found.popitem()[1]


def _names_in(value: Any, source: object, fewest: int = 2) -> Names:
    is_pickled = isinstance(value, Inert)
    kind = value.name if is_pickled else f"{type(value).__module__}.{type(value).__name__}"
    if kind.startswith("sklearn.") and kind.endswith(_ENCODERS):
        return _of_encoder(value.fields if is_pickled else vars(value), kind, source)
    if kind.endswith("Tokenizer") or (
        isinstance(value, Mapping) and value.get("class_name") == "Tokenizer"
    ):
        return Names(_by_number(finding.find(value, None).content["word_index"], source))
    if isinstance(value, Mapping):
        inner = value.get("id2label", next(iter(value.values()), None))
        is_wrapper = "id2label" in value or (
            len(value) == 1 and not isinstance(inner, str | Integral)
        )
        return _names_in(inner, source) if is_wrapper else Names(_by_number(value, source))
    listed = inert.array_values(
        value if is_pickled or isinstance(value, list | tuple) else np.asarray(value)
    )
    if (
        not listed
        or not all(isinstance(name, str | bytes | Integral | float) for name in listed)
        or len(listed) < fewest - isinstance(value, list)
    ):
        raise VocabError(
            f"{source} holds {ascii(kind)[1:-1]}, and no list of names, dict of names and numbers, "
            f"or {', '.join(_ENCODERS)}. Nothing in it was run."
        )
    return Names([int(n) if isinstance(n, float) and n.is_integer() else n for n in listed])


def _of_encoder(fields: Mapping[Any, Any], kind: str, source: object) -> Names:
    classes = fields.get("classes_")
    if features := inert.array_values(fields.get("categories_")):
        # "if_binary" leaves one column of two, which is how one sigmoid unit is named anyway.
        if len(features) > 1 or fields.get("drop") not in (None, "if_binary"):
            raise VocabError(f"The encoder in {source} has several features, or drops a column.")
        classes = features[0]
    if classes is None:
        raise VocabError(f"The encoder in {source} was never fitted.")
    names = _names_in(classes, source).names
    # With min_frequency or max_categories, the rare classes share one last column.
    by_feature = fields.get("_infrequent_indices") if fields.get("_infrequent_enabled") else None
    if (
        rare := by_feature
        and by_feature[0] is not None
        and _names_in(by_feature[0], source, 1).names
    ):
        names = [
            *(str(n) for place, n in enumerate(names) if place not in rare),
            "infrequent_sklearn",
        ]
    return Names(names, kind.endswith("MultiLabelBinarizer"))


def _by_number(pairs: Mapping[Any, Any], source: object) -> list[Any]:
    """The numbers run from 0, or from 1 as a Tokenizer's do, which leaves unit 0 unused."""
    readings: list[list[Any]] = []
    keys, values = list(pairs), list(pairs.values())
    for first in (0, 1):
        for numbers, names in [(values, keys), (keys, values)]:
            spelled = list(map(str, numbers))
            if set(spelled) == {str(number + first) for number in range(len(pairs))}:
                ranked = sorted(
                    zip(map(int, spelled), names, strict=True), key=lambda pair: pair[0]
                )
                unused = [PAD] * first
                readings.append(unused + [str(name) if first else name for _, name in ranked])
        if len({tuple(map(str, reading)) for reading in readings}) == 1:
            return readings[0]
        if readings:
            break
    problem = "reads both ways" if readings else "does not number its names 0, 1, 2 and so on"
    raise VocabError(f"The dict in {source} {problem}. Give the names as a list, in order.")
