"""The one opener of corpus, stop-word and vector files. It unpacks, and names what is no text."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from kerasvocab.errors import VocabError, gist_of
from kerasvocab.util import extras, files

Opener = Callable[[str], contextlib.AbstractContextManager[Any]]
_HEAD_BYTES = 1 << 16
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_NO_TEXT = {
    files.LFS_POINTER: "a Git LFS pointer, not the file itself. Run `git lfs pull`",
    b"%PDF-": "a PDF. Extract its text first",
    b"{\\rtf": "an RTF document. Save it as plain text",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it first",
    b"Rar!\x1a": "a RAR archive. Unpack it first",
    b"\x04\x22\x4d\x18": "compressed with LZ4. Unpack it first",
    b"SQLite format 3\0": "an SQLite database. Export the table as CSV",
    b"ARROW1": "an Arrow or Feather file. Save it as Parquet",
    b"\x89HDF": "an HDF5 file. Export its texts as CSV",
    b"\x93NUMPY": "a NumPy array. Load it in Python, and pass the array",
    **dict.fromkeys(
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
        "a pickle. Load it in Python if you trust it, and pass its content",
    ),
}


class Opened(NamedTuple):
    stream: io.BufferedReader
    source: str  # its name in messages
    suffix: str  # in lower case, less that of the compression
    content: Literal["text", "workbook", "parquet"]


def open_path(path: str) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else files.opened(path)


def suffix_of(path: str) -> str:
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _PACKED_SUFFIXES else suffix


@contextlib.contextmanager
def unpacked(path: files.StrPath, opener: Opener = open_path) -> Iterator[Opened]:
    """The file's content, out of gzip, bzip2, xz, Zstandard or a ZIP archive of one file."""
    name = files.resolved(path)
    source = "standard input" if name == "-" else os.fspath(path)
    try:
        with opener(name) as stream:
            stream = _decompressed(stream, source)
            if stream.peek(4).startswith(_ZIP):
                stream = _seekable(stream)
                if member := _sole_member(archive := zipfile.ZipFile(stream), source):
                    name, stream = member, _decompressed(_buffered(archive.open(member)), source)
                else:
                    stream.seek(0)
            yield Opened(stream, source, suffix_of(name), _content_of(stream.peek(512), source))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise VocabError(f"Cannot read {source}: {reason}.") from None


def _buffered(stream: Any) -> io.BufferedReader:
    return io.BufferedReader(stream, _HEAD_BYTES)


def _seekable(stream: io.BufferedReader) -> io.BufferedReader:
    return stream if stream.seekable() else _buffered(io.BytesIO(stream.read()))


def _decompressed(stream: io.BufferedReader, source: str) -> io.BufferedReader:
    head = stream.peek(10)
    if head.startswith(b"\x1f\x8b"):
        return _buffered(gzip.GzipFile(fileobj=stream))
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return _buffered(bz2.BZ2File(stream))
    if head.startswith(b"\xfd7zXZ"):
        return _buffered(lzma.LZMAFile(stream))  # noqa: SIM115
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        return _buffered(extras.imported(module, "zstd", f"Reading {source}").ZstdFile(stream))
    return stream


def _sole_member(archive: zipfile.ZipFile, source: str) -> str | None:
    """None for a workbook, which is a ZIP archive too."""
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or member.filename.startswith("__MACOSX/"))
    ]
    names = [member.filename for member in members]
    if _WORKBOOK_PARTS.intersection(names):
        return None
    if "word/document.xml" in names:
        raise VocabError(f"{source} is a Word document. Save it as plain text.")
    if len(names) != 1:
        raise VocabError(
            f"{source} is a ZIP archive of {len(names)} files ({', '.join(names[:5]):.200}). "
            "Unpack it, and name the files to read."
        )
    if members[0].flag_bits & 1 or members[0].compress_type not in (0, 8, 12, 14):
        raise VocabError(f"{source} is encrypted, or packed in an unusual way. Unpack it first.")
    return names[0]


def _content_of(head: bytes, source: str) -> Literal["text", "workbook", "parquet"]:
    if head.startswith((_ZIP, _OLD_OFFICE)):
        return "workbook"
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        raise VocabError(f"{source} is a tar archive. Unpack it, and name the files or the folder.")
    if cause := next((cause for magic, cause in _NO_TEXT.items() if head.startswith(magic)), None):
        raise VocabError(f"{source} is {cause}.")
    return "text"


@contextlib.contextmanager
def decoded(
    opened: Opened,
    encoding: str = "utf-8",
    *,
    advice: str,
    errors: str = "strict",
    newline: str | None = None,
) -> Iterator[Iterator[str]]:
    """The lines of a text file. `advice` says what to do if it has another encoding."""
    stream, source = opened.stream, opened.source
    if opened.content != "text":
        raise VocabError(f"{source} is a {opened.content} file, not text. Save it as plain text.")
    if not codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        _refuse_wide_or_binary(stream.peek(_HEAD_BYTES)[:_HEAD_BYTES], source, advice)
    text = io.TextIOWrapper(stream, encoding, errors, newline)
    try:
        first = text.readline().removeprefix("\ufeff")
        yield itertools.chain([first] if first else [], text)
    except UnicodeError as error:
        reason = getattr(error, "reason", None) or gist_of(error)
        raise VocabError(
            f"{source} is not {encoding} text ({reason}). {advice.format('cp1252 or latin-1')}"
        ) from None
    finally:
        text.detach()  # standard input stays open


def _refuse_wide_or_binary(head: bytes, source: str, advice: str) -> None:
    """These would decode without an error, and give rubbish."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise VocabError(f"{source} is UTF-32 text. {advice.format('utf-32')}")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise VocabError(f"{source} is UTF-16 text. {advice.format('utf-16')}")
    if b"\0" not in head:
        return
    for name, low, high in [("le", head[::2], head[1::2]), ("be", head[1::2], head[::2])]:
        # In UTF-16, nearly every space and line break has a zero byte as its other half.
        blanks = [other for byte, other in zip(low, high, strict=False) if byte in b" \n"]
        is_spaced = blanks.count(0) > len(blanks) / 2 and b"\r\n" not in head
        is_latin = high.count(0) > 0.9 * len(high)
        if (is_spaced or is_latin) and high.count(0) > 2 * low.count(0):
            raise VocabError(
                f"{source} looks like UTF-16 without a byte order mark. "
                + advice.format(f"utf-16-{name}")
            )
    controls = len(head) - len(head.translate(None, bytes(range(9))))
    if controls > max(40, len(head) / 50):
        raise VocabError(f"{source} is a binary file, not text: it is full of control bytes.")


@contextlib.contextmanager
def utf8_lines(path: files.StrPath, *, errors: str = "strict") -> Iterator[Iterator[str]]:
    """For the files that have no option for their encoding."""
    with (
        unpacked(path) as opened,
        decoded(opened, advice="Save it as UTF-8.", errors=errors) as lines,
    ):
        yield lines
