"""Files by URL: a path, or anything that fsspec opens."""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fsspec import AbstractFileSystem, url_to_fs

from photo2strokes.data_shards.errors import InputError


def absolute(url: str | Path) -> str:
    """A URL that means the same in any working directory."""
    return str(url).rstrip("/") if "://" in str(url) else str(Path(url).expanduser().resolve())


def join(url: str, *names: str) -> str:
    return posixpath.join(url, *names)


@contextmanager
def blame(url: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns a failure to reach `url`, or one of `faults`, into an InputError that names it."""
    caught: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{url}: no such file or folder") from None
    except caught as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def opened(url: str) -> Iterator[tuple[AbstractFileSystem, str]]:
    with blame(url, ImportError, ValueError):  # an unknown protocol
        filesystem, path = url_to_fs(url)
    # Each remote file system raises its own client's errors, as for missing credentials.
    with blame(url, *([] if _is_local(filesystem) else [Exception])):
        yield filesystem, path


def _is_local(filesystem: AbstractFileSystem) -> bool:
    return bool(getattr(filesystem, "local_file", False))


def exists(url: str) -> bool:
    with opened(url) as (filesystem, path):
        return bool(filesystem.exists(path))


def is_folder(url: str) -> bool:
    with opened(url) as (filesystem, path):
        return bool(filesystem.isdir(path))


def read(url: str) -> bytes:
    with opened(url) as (filesystem, path):
        return bytes(filesystem.cat_file(path))


def write(url: str, content: bytes) -> None:
    """The file appears whole or not at all."""
    with opened(url) as (filesystem, path):
        if not _is_local(filesystem):
            filesystem.pipe_file(path, content)  # an object store's upload is atomic already
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        aside = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            aside.write_bytes(content)
            aside.replace(target)
        finally:
            aside.unlink(missing_ok=True)


def check_writable(folder: str) -> None:
    """Before long work whose results go there."""
    probe = join(folder, f".probe-{uuid.uuid4().hex}")
    try:
        write(probe, b"")
    except InputError as error:
        raise InputError(f"{folder} cannot be written to: {str(error).removeprefix(f'{probe}: ')}") from error
    remove(probe)


def remove(url: str) -> None:
    with opened(url) as (filesystem, path):
        if filesystem.exists(path):
            filesystem.rm_file(path)


def find(url: str, suffixes: tuple[str, ...]) -> dict[str, str]:
    """The file `url`, or the visible files with these suffixes below it: relative name → URL."""
    if not exists(url):
        raise InputError(f"{url}: no such file or folder")
    if not is_folder(url):
        return {posixpath.basename(url): url}
    with opened(url) as (filesystem, path):
        names = sorted(posixpath.relpath(found, path) for found in filesystem.find(path))
    wanted = [name for name in names if name.lower().endswith(suffixes) and "/." not in f"/{name}"]
    if not wanted:
        raise InputError(f"{url}: the folder holds no {', '.join(suffixes)} file")
    return {name: join(url, name) for name in wanted}
