"""Finds the input files in folders, and accounts for every other file there."""

import os
import posixpath
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from photo2strokes.common import provenance, storage
from photo2strokes.common.errors import CutOffError, InputError


class InputFiles:
    """Tracks the input files of one command. `out` is its output path: earlier outputs there are not inputs."""

    def __init__(self, out: str | None = None) -> None:
        self.out = out and storage.absolute(out)
        self.urls: set[str] = set()
        """The URLs of the files to read."""
        self.unreadable: list[CutOffError] = []
        """Folders that could not be listed."""
        self._causes: dict[str, str] = {}

    @property
    def passed_over(self) -> list[str]:
        """Lists each file or folder that was found but skipped, with the reason."""
        return [f"{url}: {cause}" for url, cause in sorted(self._causes.items()) if url not in self.urls]

    def find(self, url: str, suffixes: tuple[str, ...], *, with_outputs: bool = False) -> dict[str, str]:
        """Returns {relative name: URL} for the file `url`, or for the non-hidden files with these suffixes below it."""
        if not storage.exists(url):
            raise InputError(f"{url}: no such file or folder")
        if not storage.is_folder(url):
            self.urls.add(url)
            return {posixpath.basename(url if storage.is_remote(url) else storage.local_path(url)): url}
        found, failures_before = {}, len(self.unreadable)
        for name in sorted(storage.names_below(url) if storage.is_remote(url) else self._walk(url, suffixes)):
            if "/." in f"/{name}":
                self._causes[storage.join(url, name)] = "hidden"
            elif not name.lower().endswith(suffixes):
                self._causes[storage.join(url, name)] = "not of a type that is read"
            else:
                found[name] = storage.join(url, name)
        if not found and self.unreadable[failures_before:]:
            raise self.unreadable[failures_before]
        if not found:
            raise InputError(f"{url}: the folder holds no {', '.join(suffixes)} file")
        self.urls.update(found.values())
        if self.out and not with_outputs:
            self._skip_outputs(url, found)
        return {name: file for name, file in found.items() if file in self.urls}

    def pass_over(self, url: str, cause: str) -> None:
        self.urls.discard(url)
        self._causes[url] = cause

    def _skip_outputs(self, folder: str, found: dict[str, str]) -> None:
        root, made_from = storage.absolute(folder), {}
        for url in (url for name, url in found.items() if f"{root}/{name}".startswith(f"{self.out}/")):
            with suppress(InputError):  # the error is reported when the file is read
                if (source := provenance.source_hash_in(url)) not in (None, provenance.NO_INPUT):
                    made_from[url] = source
        inputs = set(map(provenance.hash_of_file, self.urls)) if made_from else set()
        for url, source in made_from.items():
            if source in inputs:
                self.pass_over(url, "an output of an earlier run")

    def _walk(self, folder: str, suffixes: tuple[str, ...]) -> Iterator[str]:
        """Yields the relative name of each file. Links to folders are followed last, and no folder is entered twice."""
        root = Path(storage.absolute(folder))
        pending, visited = deque([""]), set[Path]()
        while pending:
            relative = pending.popleft()
            url, real = storage.join(folder, relative).rstrip("/") or "/", (root / relative).resolve()
            if real in visited or real in root.parents:
                self._causes[url] = f"a link to {real}, " + ("read already" if real in visited else "a loop")
                continue
            visited.add(real)
            try:
                entries = sorted(os.scandir(real), key=lambda entry: entry.name)
            except OSError as error:
                self.unreadable.append(CutOffError(f"{url}: the folder cannot be read: {error.strerror}"))
                continue
            for entry in entries:
                name = posixpath.join(relative, entry.name)
                try:
                    mode = entry.stat().st_mode
                except OSError as error:
                    if entry.name.lower().endswith(suffixes) or entry.name.startswith("."):
                        yield name  # the error is reported when the file is read
                    else:  # perhaps a link to a disk that is not mounted
                        self.unreadable.append(CutOffError(f"{storage.join(folder, name)}: {error.strerror}"))
                    continue
                if stat.S_ISREG(mode) or entry.name.startswith("."):
                    yield name
                elif stat.S_ISDIR(mode):
                    (pending.append if entry.is_symlink() else pending.appendleft)(name)
                else:  # reading a pipe or a device might never end
                    self._causes[storage.join(folder, name)] = "not a plain file"
