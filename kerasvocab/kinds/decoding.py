"""Ids to text in Python, where a call of the graph would take longer than the work."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.unicode import token_bytes


class TextDecoder:
    """`surfaces` has the text that each id adds, with the `joiner` before it."""

    def __init__(self, surfaces: list[bytes], joiner: bytes) -> None:
        self._has_bytes = False
        try:
            self._joiner, *self._surfaces = map(bytes.decode, [joiner, *surfaces])
        except UnicodeDecodeError:  # one character a byte, as bytes join more slowly than strings
            self._joiner, *self._surfaces = (each.decode("latin-1") for each in [joiner, *surfaces])
            self._has_bytes = True

    def __call__(self, ids: Any) -> Any:
        """A text for a row of ids, and a list of texts for rows."""
        ids = ids if type(ids) is list else _as_list(ids)
        if ids and type(ids[0]) is not int and np.ndim(ids[0]):
            return list(map(self, ids))
        try:
            if ids and min(ids) < 0:  # which would count from the end
                raise IndexError
            text = "".join(operator.itemgetter(*ids)(self._surfaces)) if ids else ""
        except (IndexError, TypeError):
            size = len(self._surfaces)
            odd = next(i for i in ids if not hasattr(i, "__index__") or not 0 <= i < size)
            raise VocabError(
                f"{odd!r} is not an id of this vocabulary: they run from 0 to {size - 1}."
            ) from None
        text = text.removeprefix(self._joiner)
        return token_bytes.from_bytes(text.encode("latin-1")) if self._has_bytes else text


def _as_list(ids: Any) -> list[Any]:
    ids = ids.to_list() if hasattr(ids, "to_list") else ids
    ids = ids.to_pylist() if hasattr(ids, "to_pylist") else ids
    ids = np.asarray(ids).tolist() if hasattr(ids, "__array__") else ids
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise VocabError(f"decode takes a list of ids, not {ids!r:.40}.")
    return list(ids)
