"""Replacing some files of a folder in one step, while every other file stays where it is."""

import contextlib
import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from kerasvocab.util import files

_AT_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE and RENAME_SWAP


@contextlib.contextmanager
def replacing(path: str, own_files: re.Pattern[str], *, last: str) -> Iterator[Path]:
    """Yield a scratch path for a folder, whose files go into `path` on success.

    Earlier files that match `own_files` are removed. `last` is the file that tells readers that
    the folder is complete.
    """
    with files.scratch_for(path) as scratch:
        new = scratch / "new"
        yield new
        names = sorted(files.files_under(new), key=lambda name: name == last)
        if files.is_remote(path):
            for name in names:
                files.upload(new / name, files.join(path, name))
            _remove_stale(path, names, own_files)
            return
        target = Path(path).resolve()
        if not target.exists():
            new.rename(target)
            return
        # A complete stand-in holds the path while the real folder is changed. Swapping that back
        # keeps it the same folder for a shell or a program that is inside it.
        stand_in = scratch / "stand_in"
        with contextlib.suppress(OSError):  # as on a disk without links
            shutil.copytree(target, stand_in, symlinks=True, copy_function=os.link)
            _install(new, names, stand_in, own_files)
            if _exchange(stand_in, target):
                _install(new, names, stand_in, own_files)
                _exchange(stand_in, target)
                return
        _install(new, names, target, own_files)


def _install(new: Path, names: list[str], folder: Path, own_files: re.Pattern[str]) -> None:
    """All files are copied before the first takes its place."""
    with contextlib.ExitStack() as stack:
        for name in reversed(names):
            shutil.copyfile(new / name, stack.enter_context(files.replacing(folder / name)))
    _remove_stale(str(folder), names, own_files)


def _remove_stale(folder: str, names: list[str], own_files: re.Pattern[str]) -> None:
    for name in files.files_under(folder):
        if own_files.fullmatch(name) and name not in names:
            with files.reporting("remove", name):
                tf.io.gfile.remove(files.join(folder, name))


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system can. Python has no call for that."""
    system = ctypes.CDLL(None) if sys.platform in ("linux", "darwin") else None
    one, other = os.fsencode(first), os.fsencode(second)
    if system and hasattr(system, "renameat2"):
        return system.renameat2(_AT_CURRENT_FOLDER, one, _AT_CURRENT_FOLDER, other, _EXCHANGE) == 0
    if system and hasattr(system, "renamex_np"):
        return system.renamex_np(one, other, _EXCHANGE) == 0
    return False
