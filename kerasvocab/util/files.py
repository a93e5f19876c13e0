"""Reading within a size limit, and writing all or nothing."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kerasvocab.errors import VocabError

StrPath = str | os.PathLike[str]
MAX_FILE_BYTES = 1 << 30


def read_bytes(path: StrPath) -> bytes:
    try:
        if os.stat(path).st_size > MAX_FILE_BYTES:
            raise VocabError(f"{path} is larger than the limit of 1 GiB.")
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise VocabError(f"Cannot read {path}: {error.strerror}.") from error
    if data.startswith(b"version https://git-lfs"):
        raise VocabError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def read_text(path: StrPath) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise VocabError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `path` on success."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        yield new
        if target.exists():
            shutil.copymode(target, new)
        if target.is_dir() and new.is_dir():  # a rename cannot replace a folder that holds files
            target.rename(old)
        new.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def write_bytes(path: StrPath, data: bytes) -> None:
    target = Path(path)
    if target.exists() and not target.is_file():
        raise VocabError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    with replacing(path) as scratch, open(scratch, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
