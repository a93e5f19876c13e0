"""Tokens between Python strings and the bytes that the graph sees."""

from kerasvocab.errors import VocabError

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_STAND_INS = {byte: 256 + n for n, byte in enumerate(b for b in range(256) if b not in _PRINTABLE)}
_BYTES = {stand_in: byte for byte, stand_in in _STAND_INS.items()}
_BYTES.update(dict.fromkeys(_STAND_INS, 0xFFFD))  # not in the alphabet: fail to encode


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # ids can end in the middle of a character
        return data.decode("utf-8", "replace")


def all_from_bytes(words: list[bytes]) -> list[str]:
    try:
        return list(map(bytes.decode, words))
    except UnicodeDecodeError:
        return list(map(from_bytes, words))


def to_byte_alphabet(data: bytes) -> str:
    """Spell any bytes in GPT-2's 256 printable characters, where a space is "Ġ"."""
    return data.decode("latin-1").translate(_STAND_INS)


def from_byte_alphabet(token: str) -> bytes:
    try:
        return token.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        raise VocabError(f"The token {token!r} is not in the byte-level BPE alphabet.") from None


def visible(text: str) -> str:
    """Text that is safe to show: controls and direction marks are spelled as escapes."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)
