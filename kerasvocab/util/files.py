"""Local and remote files: reading within a size limit, and writing all or nothing."""

import contextlib
import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import tensorflow as tf

from kerasvocab.errors import VocabError, gist_of

StrPath = str | os.PathLike[str]
MAX_FILE_BYTES = 1 << 30
LFS_POINTER = b"version https://git-lfs"


def resolved(path: StrPath) -> str:
    """The path as a string, with `~` spelled out."""
    if not isinstance(path, str | os.PathLike):
        raise VocabError(f"Expected a path, not {type(path).__name__}.")
    # pathlib turns "gs://bucket" into "gs:/bucket".
    name = re.sub(r"^([a-z][a-z0-9]+):/(?!/)", r"\1://", os.fspath(path))
    return os.path.expanduser(name.removeprefix("file://"))


def is_remote(path: StrPath) -> bool:
    return bool(re.match(r"[a-z][a-z0-9]+://", resolved(path)))


@contextlib.contextmanager
def reporting(action: str, path: StrPath) -> Iterator[None]:
    """Turn a remote file system's failure into one line."""
    try:
        yield
    except tf.errors.OpError as error:
        raise VocabError(f"Cannot {action} {path}: {gist_of(error)}") from None


def exists(path: StrPath) -> bool:
    with reporting("reach", path):
        return (tf.io.gfile.exists if is_remote(path) else os.path.exists)(resolved(path))


def is_folder(path: StrPath) -> bool:
    with reporting("reach", path):
        return (tf.io.gfile.isdir if is_remote(path) else os.path.isdir)(resolved(path))


def is_same(first: StrPath, second: StrPath) -> bool:
    names = [resolved(path).rstrip("/") for path in (first, second)]
    return names[0] == names[1] or (all(map(os.path.exists, names)) and os.path.samefile(*names))


def join(folder: StrPath, name: str) -> str:
    return f"{resolved(folder).rstrip('/')}/{name}"


def beside(path: StrPath, name: str) -> str:
    return resolved(path).removesuffix(os.path.basename(resolved(path))) + name


def names_in(folder: StrPath) -> list[str]:
    with reporting("list", folder):
        return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(resolved(folder)))


def files_under(folder: StrPath) -> list[str]:
    """Every file at any depth, as a path from the folder."""
    root = resolved(folder)
    if not is_remote(root):
        found = sorted(Path(root).rglob("*"))
        return [path.relative_to(root).as_posix() for path in found if path.is_file()]
    with reporting("list", folder):
        paths = [join(inner, name) for inner, _, names in tf.io.gfile.walk(root) for name in names]
    return sorted(path.removeprefix(join(root, "")) for path in paths)


class _RemoteFile(io.RawIOBase):
    """A `tf.io.gfile.GFile` as the stream that Python's own libraries expect."""

    def __init__(self, path: str) -> None:
        self._file = tf.io.gfile.GFile(path, "rb")
        self._file.size()  # fails now if it is missing

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextlib.contextmanager
def opened(path: StrPath) -> Iterator[BinaryIO]:
    name = resolved(path)
    with reporting("read", path):
        try:
            raw = _RemoteFile(name) if is_remote(name) else io.FileIO(name)
        except OSError as error:
            raise VocabError(f"Cannot read {path}: {error.strerror}.") from error
        with io.BufferedReader(raw, 1 << 20) as stream:
            yield stream


def read_bytes(path: StrPath) -> bytes:
    with opened(path) as stream:
        if stream.seekable():
            if stream.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
                raise VocabError(f"{path} is larger than the limit of 1 GiB.")
            stream.seek(0)
        data = stream.read()
    if data.startswith(LFS_POINTER):
        raise VocabError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return data


def read_text(path: StrPath) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise VocabError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


@contextlib.contextmanager
def local_copy(path: StrPath) -> Iterator[Path]:
    """For libraries that open local paths only. A local file or folder is not copied."""
    if not is_remote(path):
        yield Path(resolved(path))
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, os.path.basename(resolved(path).rstrip("/")))
        names = files_under(path) if is_folder(path) else None
        pairs = [(path, copy)] if names is None else [(join(path, n), copy / n) for n in names]
        for source, target in pairs:
            target.parent.mkdir(parents=True, exist_ok=True)
            with opened(source) as stream, open(target, "wb") as file:
                shutil.copyfileobj(stream, file)
        yield copy


def require_replaceable(path: StrPath, marker: bytes) -> None:
    """Refuse unless `path` is free, empty, or has `marker` near its start, as our own files do."""
    if not exists(path):
        return
    if is_folder(path) or not (is_remote(path) or os.path.isfile(resolved(path))):
        raise VocabError(f"Cannot write {path}: it is not a regular file. Give a file name.")
    with opened(path) as stream:
        start = stream.read(400)
    if start and marker not in start:
        raise VocabError(
            f"{path} is another kind of file, and would be lost. Give another name, "
            "or delete it first."
        )


@contextlib.contextmanager
def scratch_for(path: StrPath) -> Iterator[Path]:
    """A temporary local folder, on the disk of `path` if that is local, so that renames work."""
    parent = None if is_remote(path) else Path(resolved(path)).resolve().parent
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kerasvocab-", dir=parent) as scratch:
        yield Path(scratch)


def upload(source: Path, path: str) -> None:
    """Copy under another name first, so that no reader sees half a file."""
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    with reporting("write", path):
        tf.io.gfile.makedirs(os.path.dirname(path))
        with open(source, "rb") as file, tf.io.gfile.GFile(partial, "wb") as target:
            target.write(b"")
            shutil.copyfileobj(file, target, 1 << 24)
        tf.io.gfile.rename(partial, path, overwrite=True)


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a local scratch path for a file, which takes the place of `path` on success."""
    name = resolved(path)
    with scratch_for(name) as scratch:
        new = scratch / os.path.basename(name)
        yield new
        if is_remote(name):
            upload(new, name)
            return
        with open(new, "r+b") as file:
            os.fsync(file.fileno())
        target = Path(name).resolve()
        if target.exists():
            shutil.copymode(target, new)
        new.replace(target)


def write_bytes(path: StrPath, data: bytes, *, marker: bytes) -> None:
    """Write all or nothing, and only over a file that has the `marker` of this kind."""
    require_replaceable(path, marker)
    with replacing(path) as scratch:
        scratch.write_bytes(data)
