"""Reads and writes files by URL: a local path, or anything that fsspec opens.

Calls to a remote store are retried once it has answered at least once. Until then, a failure means bad settings.
"""

import json
import os
import posixpath
import re
import shutil
import tempfile
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import unquote

import fsspec
from fsspec import AbstractFileSystem

from photo2strokes.common import retry
from photo2strokes.common.errors import InputError, OutageError

T = TypeVar("T")

_PROTOCOL = re.compile(r"((?:\w+::)*[a-zA-Z][\w+.-]*)://")
_FILE_URL = re.compile(r"(file|local):(//(localhost(?=/))?|(?=/))")
_CHAIN = re.compile(r"\w+::|(zip|tar)://|.*::\w+://")  # fsspec's chained URLs; any other "::" is part of a name
_answered: set[str] = set()


def absolute(url: str | Path) -> str:
    """Returns a URL that does not depend on the working directory."""
    url = str(url)
    return url.rstrip("/") if is_remote(url) else os.path.realpath(local_path(url))


def local_path(url: str) -> str:
    """Returns the absolute path of a path or file:// URL. Escapes such as %20 are decoded only in a URL."""
    if scheme := _FILE_URL.match(url):
        url = unquote(url[scheme.end() :], errors="surrogateescape")
    with suppress(RuntimeError):  # a name that begins with ~ but names no user
        url = str(Path(url).expanduser())
    return str(Path(url).absolute())


def join(url: str, *names: str) -> str:
    """Appends names unescaped. A file:// URL, in which they would need escaping, becomes a path."""
    return posixpath.join(local_path(url) if _FILE_URL.match(url) else url, *names)


def composed(name: str) -> str:
    """Normalises a name to NFC. macOS stores accents in file names decomposed, and spreadsheets do not."""
    return unicodedata.normalize("NFC", name)


def is_remote(url: str) -> bool:
    return _protocol(url) not in ("file", "local")


def expect(url: str) -> None:
    """Marks the store of `url` as reachable, so that failures are retried. Use it if another process reached it."""
    _answered.add(_protocol(url))


@contextmanager
def as_input_error(url: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns a failure to reach `url`, or one of `faults`, into an InputError that names it."""
    caught: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        yield
    except (InputError, OutageError):
        raise
    except FileNotFoundError:
        raise InputError(f"{url}: no such file or folder") from None
    except MemoryError as error:
        error.add_note(url)
        raise
    except caught as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', None) or error}") from error


def exists(url: str) -> bool:
    return _do(url, lambda filesystem, path: bool(filesystem.exists(path)))


def is_folder(url: str) -> bool:
    return _do(url, lambda filesystem, path: bool(filesystem.isdir(path)))


def size(url: str) -> int:
    return _do(url, lambda filesystem, path: int(filesystem.size(path)))


def read(url: str, max_bytes: int | None = None) -> bytes:
    def read_all(filesystem: AbstractFileSystem, path: str) -> bytes:
        if max_bytes and filesystem.size(path) > max_bytes:
            raise InputError(f"{url}: the file is over {max_bytes >> 20} MiB")
        return bytes(filesystem.cat_file(path))

    return _do(url, read_all)


def read_text(url: str) -> str:
    """Decodes UTF-8 or UTF-16."""
    content = read(url)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{url}, line {line}: not Unicode text; save the file as UTF-8") from error


def read_range(url: str, start: int, end: int) -> bytes:
    return _do(url, lambda filesystem, path: bytes(filesystem.cat_file(path, start=start, end=end)))


@contextmanager
def on_disk(url: str) -> Iterator[str]:
    """Yields a local path for a file, downloading a remote one to a temporary copy. Nothing is held in memory."""
    if not is_remote(url):
        yield _do(url, lambda _, path: path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = join(scratch, "copy")
        _do(url, lambda filesystem, path: filesystem.get_file(path, copy))
        yield copy


def write(url: str, content: bytes) -> None:
    """Writes a file atomically. An object store's upload is atomic already."""
    if is_remote(url):
        _do(url, lambda filesystem, path: filesystem.pipe_file(path, content))
    else:
        with writing(url) as file:
            file.write(content)


@contextmanager
def writing(url: str) -> Iterator[BinaryIO]:
    """Yields a temporary file that becomes `url` if the block ends without an error."""
    if is_remote(url):
        with as_input_error(f"{url}, on its way through TMPDIR"), tempfile.TemporaryDirectory() as scratch:
            with Path(scratch, "upload").open("w+b") as file:
                yield file
            _do(url, lambda filesystem, path: filesystem.put_file(file.name, path))
        return
    target = Path(absolute(url))  # resolves symlinks, so that a link stays a link
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    with as_input_error(url):
        _make_folder(target.parent)
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            with suppress(OSError):  # a private file stays private
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def check_writable(folder: str) -> None:
    """Raises InputError if `folder` cannot be written to, without creating it. Call it before long work."""
    existing = absolute(folder)
    while not is_remote(existing) and not exists(existing):
        existing = posixpath.dirname(existing)
    probe = join(existing, f".probe-{uuid.uuid4().hex}")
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
        _do(url, lambda filesystem, path: shutil.rmtree(path) if filesystem.exists(path) else None)


def names_below(url: str) -> list[str]:
    """Returns the sorted relative paths of all files below a folder."""
    return _do(url, lambda filesystem, path: sorted(posixpath.relpath(name, path) for name in filesystem.find(path)))


def _protocol(url: str) -> str:
    return found[1] if (found := _PROTOCOL.match(url)) else "file"


def _remote_filesystem(url: str) -> tuple[AbstractFileSystem, str]:
    plain, colons, rest = (url, "", "") if _CHAIN.match(url) else url.partition("::")
    filesystem, path = fsspec.url_to_fs(plain + "_" * len(colons), use_listings_cache=False)  # listings go stale
    return filesystem, path.removesuffix("_" * len(colons)) + colons + rest.rstrip("/")


def _do(url: str, action: Callable[[AbstractFileSystem, str], T]) -> T:
    if not is_remote(url):
        with as_input_error(url):
            return action(fsspec.filesystem("file"), local_path(url))
    with as_input_error(url, ImportError, ValueError):  # an unknown protocol
        filesystem, path = _remote_filesystem(url)
    with as_input_error(url, Exception):  # each store's client raises its own errors, as for missing credentials
        if _protocol(url) in _answered:
            return retry.with_retries(url, lambda: action(filesystem, path))
        result = action(filesystem, path)
    expect(url)
    return result


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        if not_a_folder := next((each for each in (folder, *folder.parents) if each.is_file()), None):
            raise NotADirectoryError(f"{not_a_folder} is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
