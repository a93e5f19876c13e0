"""JSON Lines, and a JSON array of records."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence

from kerasvocab.corpus import tables
from kerasvocab.corpus.tables import Column, Record, Typed
from kerasvocab.errors import VocabError
from kerasvocab.util import files

_decode = json.JSONDecoder(parse_int=Typed, parse_float=Typed, parse_constant=lambda _: None).decode


def records(lines: Iterator[str], source: str, columns: Sequence[Column]) -> Iterator[Record]:
    keys, is_sole = list(columns), False
    for number, (place, value) in enumerate(_values(lines, source)):
        if not isinstance(value, dict):
            value = {"text": value}
            names, places = ["text"], [0] * len(columns)
        else:
            names = list(value)
            if not (number and all(key in value for key in keys)):
                # Later records may spell a name in another case.
                keys = [names[tables.choose(names, key, f"{place} of {source}")] for key in keys]
                is_sole = columns[0] is None and not tables.matches([str(keys[0])], None)
            elif is_sole and len(names) > 1:
                raise VocabError(
                    f"The first object has only the field {keys[0]!r:.40}, but {place} of {source} "
                    f"has {names!r:.200}. Say which holds the texts with `column`."
                )
            places = [names.index(str(key)) for key in keys]
        cells = list(value.values())
        for cell in map(cells.__getitem__, places):
            if not isinstance(cell, str | None):
                raise VocabError(
                    f"{place.capitalize()} of {source} holds a {type(cell).__name__}, where a text "
                    'should be. Save one record for each text, as orient="records" does in pandas.'
                )
        yield names, cells, places


def _values(lines: Iterator[str], source: str) -> Iterator[tuple[str, object]]:
    """Each record, and its place for messages."""
    filled = ((number, line) for number, line in enumerate(lines, start=1) if not line.isspace())
    for number, line in filled:
        if line.lstrip().startswith("[") or line.strip() == "{":
            document = _document(itertools.chain([line], lines), source)
            yield from ((f"record {n}", value) for n, value in enumerate(document, start=1))
            return
        try:
            yield f"line {number}", _decode(line)
        except (json.JSONDecodeError, RecursionError):
            raise VocabError(
                f"Line {number} of {source} is not JSON. JSON Lines has one object on each line."
            ) from None


def _document(lines: Iterable[str], source: str) -> list[object]:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > files.MAX_FILE_BYTES:
            raise VocabError(f"{source} is one JSON value of over 1 GiB. Save it as JSON Lines.")
    try:
        value = _decode("".join(kept))
    except (ValueError, RecursionError) as error:
        raise VocabError(
            f"{source} is neither one JSON array nor one object on each line: {error}."
        ) from None
    if isinstance(value, list):
        return value
    wrapped = [part for part in value.values() if isinstance(part, list)]
    return (
        wrapped[0] if len(wrapped) == 1 and isinstance(next(iter(wrapped[0]), 0), dict) else [value]
    )
