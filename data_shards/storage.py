"""Files by URL: a path, or anything that fsspec opens.

A store that has answered once is waited for when it goes away. One that never has is a mistake in the settings.
"""

import os
import posixpath
import tempfile
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from fsspec import AbstractFileSystem, url_to_fs

from photo2strokes.data_shards import patience
from photo2strokes.data_shards.errors import InputError, OutageError

T = TypeVar("T")

_answered: set[str] = set()


def absolute(url: str | Path) -> str:
    """A URL that means the same in any working directory."""
    url = str(url).removeprefix("file://")
    return url.rstrip("/") if "://" in url else str(Path(url).expanduser().resolve())


def join(url: str, *names: str) -> str:
    return posixpath.join(url, *names)


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter in a file's name, and a spreadsheet does not."""
    return unicodedata.normalize("NFC", name)


def is_remote(url: str) -> bool:
    return _protocol(url) not in ("file", "local")


def expect(url: str) -> None:
    """For a process that knows from another that the store of `url` is there."""
    _answered.add(_protocol(url))


@contextmanager
def blame(url: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns a failure to reach `url`, or one of `faults`, into an InputError that names it."""
    caught: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        yield
    except (InputError, OutageError):
        raise
    except FileNotFoundError:
        raise InputError(f"{url}: no such file or folder") from None
    except caught as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', None) or error}") from error


def exists(url: str) -> bool:
    return _do(url, lambda filesystem, path: bool(filesystem.exists(path)))


def is_folder(url: str) -> bool:
    return _do(url, lambda filesystem, path: bool(filesystem.isdir(path)))


def size(url: str) -> int:
    return _do(url, lambda filesystem, path: int(filesystem.size(path)))


def read(url: str, most_bytes: int | None = None) -> bytes:
    def whole(filesystem: AbstractFileSystem, path: str) -> bytes:
        if most_bytes and filesystem.size(path) > most_bytes:
            raise InputError(f"{url}: the file is over {most_bytes >> 20} MiB")
        return bytes(filesystem.cat_file(path))

    return _do(url, whole)


def read_start(url: str, count: int) -> bytes:
    return _do(url, lambda filesystem, path: bytes(filesystem.cat_file(path, start=0, end=count)))


@contextmanager
def on_disk(url: str) -> Iterator[str]:
    """The path of a file that is too large to hold, or of a copy of it."""
    if not is_remote(url):
        yield _do(url, lambda _, path: path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = join(scratch, posixpath.basename(url))
        _do(url, lambda filesystem, path: filesystem.get_file(path, copy))
        yield copy


def write(url: str, content: bytes) -> None:
    """The file appears whole or not at all. An object store's upload is atomic already."""
    if is_remote(url):
        _do(url, lambda filesystem, path: filesystem.pipe_file(path, content))
    else:
        _do(url, lambda _, path: _write_aside_and_rename(Path(path), content))


def check_writable(folder: str) -> None:
    """Before long work whose results go there. It makes no folder."""
    there = absolute(folder)
    while not is_remote(there) and not exists(there):
        there = posixpath.dirname(there)
    probe = join(there, f".probe-{uuid.uuid4().hex}")
    try:
        write(probe, b"")
    except InputError as error:
        raise InputError(f"{folder} cannot be written to: {str(error).removeprefix(f'{probe}: ')}") from error
    remove(probe)


def remove(url: str) -> None:
    _do(url, lambda filesystem, path: filesystem.exists(path) and filesystem.rm_file(path))


def remove_folder(url: str) -> None:
    for name in names_below(url):
        remove(join(url, name))
    if not is_remote(url):
        _do(url, lambda filesystem, path: filesystem.exists(path) and filesystem.rm(path, recursive=True))


def names_below(url: str) -> list[str]:
    """Of all files in a folder, relative to it."""
    return _do(url, lambda filesystem, path: sorted(posixpath.relpath(name, path) for name in filesystem.find(path)))


def find(url: str, suffixes: tuple[str, ...]) -> dict[str, str]:
    """The file `url`, or the visible files with these suffixes below it: relative name → URL."""
    if not exists(url):
        raise InputError(f"{url}: no such file or folder")
    if not is_folder(url):
        return {posixpath.basename(url): url}
    wanted = [name for name in names_below(url) if name.lower().endswith(suffixes) and "/." not in f"/{name}"]
    if not wanted:
        raise InputError(f"{url}: the folder holds no {', '.join(suffixes)} file")
    return {name: join(url, name) for name in wanted}


def _protocol(url: str) -> str:
    return url.partition("://")[0] if "://" in url else "file"


def _do(url: str, action: Callable[[AbstractFileSystem, str], T]) -> T:
    with blame(url, ImportError, ValueError):  # an unknown protocol
        filesystem, path = url_to_fs(url, use_listings_cache=False)  # other processes write there too
    if not is_remote(url):
        with blame(url):
            return action(filesystem, path)
    with blame(url, Exception):  # each store's client raises its own errors, as for missing credentials
        if _protocol(url) in _answered:
            return patience.outlasting(url, lambda: action(filesystem, path))
        result = action(filesystem, path)
    expect(url)
    return result


def _write_aside_and_rename(target: Path, content: bytes) -> None:
    if not target.parent.is_dir():
        if not_a_folder := next((folder for folder in target.parents if folder.is_file()), None):
            raise NotADirectoryError(f"{not_a_folder} is a file, not a folder")
        target.parent.mkdir(parents=True, exist_ok=True)
    aside = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with aside.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        aside.replace(target)
    finally:
        aside.unlink(missing_ok=True)
