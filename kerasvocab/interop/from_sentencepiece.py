"""SentencePiece's .model file, which is a protocol buffer."""

import base64
import collections
import struct
from collections.abc import Iterator
from typing import Any

from kerasvocab.errors import VocabError
from kerasvocab.rules import TextRules
from kerasvocab.spec.lexicon import PAD, Lexicon
from kerasvocab.unicode import character_maps
from kerasvocab.util.garbage import uncollected
from kerasvocab.vocab import Vocab

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_MODEL_TYPES = {2: "BPE", 3: "word", 4: "char"}
_ROLES = {"start_id": (46, b"<s>"), "end_id": (47, b"</s>"), "pad_id": (48, b"<pad>")}


def is_model(data: bytes) -> bool:
    """It begins with its first piece, and that with its text and then its score."""
    return len(data) > 3 and data[0] == data[2] == 0x0A and data.startswith(b"\x15", 4 + data[3])


@uncollected()
def to_vocab(data: bytes, source: str) -> Vocab:
    try:
        return Vocab(_lexicon(data))
    except VocabError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise VocabError(f"{source} is a damaged SentencePiece model: {error!r:.200}") from None


def _lexicon(data: bytes) -> Lexicon:
    model = collections.defaultdict(list)
    for number, value in _fields(data):
        model[number].append(value)
    pieces = [dict(_fields(piece)) for piece in model[1]]
    # Both follow the pieces, so a file that is cut off lacks them.
    trainer, normalizer = (dict(_fields(model[number][-1])) for number in (2, 3))
    types, blob = [piece.get(3, _NORMAL) for piece in pieces], normalizer.get(2, b"")
    encoded = base64.b64encode(blob).decode()
    lacking = {
        f"model_type={_MODEL_TYPES.get(trainer.get(3, 1))}": trainer.get(3, 1) != 1,
        "byte_fallback": trainer.get(35),
        "treat_whitespace_as_suffix": trainer.get(24),
        "user_defined_symbols": _USER_DEFINED in types,
        "add_dummy_prefix=false": not normalizer.get(3, True),
        "remove_extra_whitespaces=false": not normalizer.get(4, True),
        "escape_whitespaces=false": not normalizer.get(5, True),
        "a rule that writes two spaces": blob and b"  " in character_maps.parsed(encoded).values,
        "denormalization rules": any(dict(_fields(spec)).get(2) for spec in model[5]),
    }
    if what := next((name for name, is_used in lacking.items() if is_used), None):
        raise VocabError(
            f"This SentencePiece model uses {what}, which kerasvocab does not implement."
        )
    tokens = [piece[1].decode() for piece in pieces]
    reserved = [id for id, kind in enumerate(types) if kind != _NORMAL]
    controls = {pieces[id][1]: id for id in reserved if types[id] == _CONTROL}
    roles: dict[str, Any] = {role: controls.get(trainer.get(*how)) for role, how in _ROLES.items()}
    if roles["pad_id"] is None:
        roles["pad_id"] = len(tokens)
        reserved.append(len(tokens))
        tokens.append(PAD)
    return Lexicon(
        rules=TextRules(
            split="sentencepiece", normalize=None, lowercase=False, character_map=encoded
        ),
        tokens=tuple(tokens),
        unk_id=types.index(_UNKNOWN),
        reserved_ids=tuple(reserved),
        scores=tuple(
            struct.unpack("<f", piece.get(2, bytes(4)))[0] if kind == _NORMAL else None
            for piece, kind in zip(pieces, types, strict=True)
        ),
        **roles,
    )


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """A message's numbered values: whole numbers, or bytes."""
    place = 0
    while place < len(data):
        tag, place = _varint(data, place)
        form = tag & 7
        size, place = _varint(data, place) if form in (0, 2) else ({1: 8, 5: 4}[form], place)
        if form and place + size > len(data):
            raise ValueError("it is cut off")
        yield tag >> 3, data[place : place + size] if form else size
        place += size if form else 0


def _varint(data: bytes, place: int) -> tuple[int, int]:
    if data[place] < 0x80:
        return data[place], place + 1
    value = 0
    for number in range(10):
        value |= (data[place + number] & 0x7F) << 7 * number
        if data[place + number] < 0x80:
            return value, place + number + 1
    raise ValueError("a number is too long")
