"""SentencePiece's character map: an automaton over bytes, stored as a double array."""

import base64
import binascii
import collections
import functools
from typing import NamedTuple

import numpy as np

from kerasvocab.errors import VocabError
from kerasvocab.unicode.patterns import Ranges

MAX_KEY_BYTES = MAX_VALUE_BYTES = 64
MAX_BYTES = 1 << 22
_MAX_TAILS = 1 << 20


class Automaton(NamedTuple):
    """A state and a byte make a move: `state * 256 + byte`. The arrays have a row for each."""

    first_state: int
    moves: np.ndarray  # ascending
    states: np.ndarray  # where each leads
    starts: np.ndarray  # of the replacement in `values`, or -1 if no key ends with the move
    limits: np.ndarray
    values: bytes


@functools.lru_cache(maxsize=8)
def parsed(encoded: str) -> Automaton:
    """From base64, as tokenizer.json has it."""
    try:
        blob = base64.b64decode(encoded, validate=True)
        if len(blob) > MAX_BYTES:
            raise ValueError(f"it has over {MAX_BYTES:,} bytes")
        size = int.from_bytes(blob[:4], "little")
        return _automaton(np.frombuffer(blob, "<u4", size // 4, 4), blob[4 + size :])
    except (binascii.Error, IndexError, ValueError) as error:
        raise VocabError(f"The character map is damaged: {error}.") from None


def last_characters(encoded: str) -> Ranges:
    """Those that end a key, so that a text without them holds none. Perhaps more."""
    found = parsed(encoded)
    sources, labels = np.divmod(found.moves, 256)
    # From the end of each key backwards, with the bytes so far, until a character starts.
    at = np.flatnonzero(found.starts >= 0)
    tails = set(zip(sources[at].tolist(), (bytes([x]) for x in labels[at]), strict=True))
    arriving = collections.defaultdict(list)
    for source, label, state in zip(
        *(x.tolist() for x in (sources, labels, found.states)), strict=True
    ):
        arriving[state].append((source, bytes([label])))
    spellings = set()
    for _ in range(4):
        spellings |= {tail for _, tail in tails if tail[0] >> 6 != 2}
        going = [(arriving[state], tail) for state, tail in tails if tail[0] >> 6 == 2]
        if sum(len(moves) for moves, _ in going) > _MAX_TAILS:
            return [(0, 0x10FFFF)]
        tails = {(source, label + tail) for moves, tail in going for source, label in moves}
    points = {ord(char) for spelled in spellings for char in spelled.decode(errors="ignore")}
    return [(point, point) for point in sorted(points)]


def _automaton(units: np.ndarray, values: bytes) -> Automaton:
    """A unit holds a byte, whether a key ends with it, and the distance to the next state."""
    units, places = units.astype(np.int64), np.arange(len(units))
    labels, targets = units & 0xFF, places ^ ((units >> 10) << ((units & 0x200) >> 6))
    sources, is_move = places ^ labels, (units >> 31 == 0) & (labels > 0)
    is_reached, states = np.zeros(len(units), bool), targets[:1]
    for _ in range(MAX_KEY_BYTES + 1):
        is_taken = is_move & np.isin(sources, states)
        is_reached |= is_taken
        if not len(states := targets[is_taken]):
            break
    else:
        raise ValueError(f"a key has over {MAX_KEY_BYTES} bytes")
    moves = sources * 256 + labels
    at = places[is_reached][np.argsort(moves[is_reached])]
    ends_key = units[at] & 0x100 > 0
    starts = np.where(ends_key, units[targets[at] * ends_key] & 0x7FFFFFFF, -1)
    zeros = np.flatnonzero(np.frombuffer(values, np.uint8) == 0)
    limits = np.where(ends_key, zeros[np.searchsorted(zeros, starts)], -1)
    if max(limits - starts) > MAX_VALUE_BYTES or targets[at].max() >= len(units):
        raise ValueError(f"a replacement is missing, or has over {MAX_VALUE_BYTES} bytes")
    columns = (moves[at], targets[at], starts, limits)
    return Automaton(int(targets[0]), *(column.astype(np.int32) for column in columns), values)  # type: ignore[call-arg, arg-type]
