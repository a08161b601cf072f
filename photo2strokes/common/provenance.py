"""Marks the files that we write for users, so that only those are ever replaced without --overwrite.

A mark is the last thing in its file, in a form that the format's readers ignore. It has 33 hexadecimal digits: its
version, a hash of the input's content, and a hash of all bytes before it, which reveals that a file was edited.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from photo2strokes.common import storage
from photo2strokes.common.errors import ExistingFileError, InputError

VERSION, HASH_DIGITS = "1", 16
MARK_DIGITS = len(VERSION) + 2 * HASH_DIGITS
NO_INPUT = "0" * HASH_DIGITS
LABEL = b"photo2strokes:"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


def _as_comment(mark: str) -> bytes:
    return b"<!-- " + LABEL + mark.encode() + b" -->\n"


def _as_whitespace(mark: str) -> bytes:
    """Encodes a mark as spaces and tabs. JSON has no comments, and an extra field would break schema inference."""
    return f"{int(mark, 16):0{4 * MARK_DIGITS}b}\n".translate(str.maketrans("01", " \t")).encode()


def _as_png_text(mark: str) -> bytes:
    chunk = b"tEXtComment\0" + LABEL + mark.encode()
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + _PNG_END


def _as_gif_comment(mark: str) -> bytes:
    return b"!\xfe" + bytes([len(LABEL) + MARK_DIGITS]) + LABEL + mark.encode() + b"\0;"


def _as_zip_comment(mark: str) -> bytes:
    return struct.pack("<H", len(LABEL) + MARK_DIGITS) + LABEL + mark.encode()


_ENDINGS: dict[str, tuple[bytes, Callable[[str], bytes]]] = {
    ".svg": (b"", _as_comment),
    ".html": (b"", _as_comment),
    ".json": (b"\n", _as_whitespace),
    ".ndjson": (b"\n", _as_whitespace),
    ".png": (_PNG_END, _as_png_text),
    ".gif": (b";", _as_gif_comment),
    ".npz": (b"\0\0", _as_zip_comment),
}
"""For each format: the bytes that end an unmarked file, and the function that builds the marked ending instead."""


@dataclass
class Output:
    """An output file that is written with a mark, and replaces only our own unedited files unless `overwrite`."""

    url: str
    source: str | None = None
    """The URL of the input that it is made from, if there is just one."""
    is_named: bool = True
    """Whether the user chose this file, and not only its folder."""
    overwrite: bool = False
    source_hash: str | None = None
    """The input's hash, if the input is only a part of `source`. Otherwise `source` is hashed on demand."""

    def input_hash(self) -> str:
        """Returns the hash of the input's content. A path would not identify it: folders move, and names are reused."""
        self.source_hash = self.source_hash or (hash_of_file(self.source) if self.source else NO_INPUT)
        return self.source_hash

    def check(self) -> None:
        """Raises ExistingFileError if the file that is there may not be replaced."""
        if not self.overwrite and storage.exists(self.url) and (reason := self._reason_to_keep()):
            raise ExistingFileError(f"{self.url} {reason}; --overwrite (overwrite=True) replaces it")

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Yields a temporary file, then appends the mark and moves the file into place."""
        plain_ending, marked_ending = _ENDINGS[_suffix(self.url)]
        with storage.writing(self.url) as file:
            yield file
            length = file.seek(-len(plain_ending), os.SEEK_END)
            digest = _hash_of_start(file, length)
            file.write(marked_ending(VERSION + self.input_hash() + digest))
            self.check()  # at the last moment, as another run may be writing there too

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)

    def _reason_to_keep(self) -> str | None:
        if not storage.is_remote(self.url):
            if not (path := Path(storage.local_path(self.url))).is_file():
                return "is not a plain file"
            if not path.stat().st_mode & 0o222:
                return "is read-only"
        if not storage.size(self.url):
            return None
        if not (made_from := source_hash_in(self.url)):
            return "was changed after photo2strokes wrote it" if _mark(self.url) else "lacks photo2strokes' mark"
        if self.is_named or made_from == self.input_hash():
            return None
        return f"was made from another input than {self.source} as it is now"


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_DIGITS]


def hash_of_file(url: str) -> str:
    try:
        with storage.on_disk(url) as path, storage.as_input_error(url), Path(path).open("rb") as file:
            return _hash_of_start(file, file.seek(0, os.SEEK_END))
    except InputError:  # the error is reported when the file is read
        return NO_INPUT


def source_hash_in(url: str) -> str | None:
    """Returns the hash of the input that we made this file from, or None if the file is not ours or was edited."""
    if not (mark := _mark(url)):
        return None
    with storage.on_disk(url) as path, storage.as_input_error(url), Path(path).open("rb") as file:
        length = file.seek(-len(_marked_ending(url)), os.SEEK_END)
        return mark[len(VERSION) : -HASH_DIGITS] if mark.endswith(_hash_of_start(file, length)) else None


def _suffix(url: str) -> str:
    return PurePosixPath(url).suffix.lower()


def _marked_ending(url: str, mark: str = "0" * MARK_DIGITS) -> bytes:
    return _ENDINGS[_suffix(url)][1](mark)


def _mark(url: str) -> str | None:
    if _suffix(url) not in _ENDINGS or (size := storage.size(url)) < len(_marked_ending(url)):
        return None
    ending = storage.read_range(url, size - len(_marked_ending(url)), size)
    if re.fullmatch(rb"[ \t]+\n", ending):
        mark = format(int(ending.replace(b" ", b"0").replace(b"\t", b"1"), 2), f"0{MARK_DIGITS}x")
    else:
        mark = ending.partition(LABEL)[2][:MARK_DIGITS].decode("latin1")
    return mark if re.fullmatch(rf"{VERSION}[\da-f]+", mark) and ending == _marked_ending(url, mark) else None


def _hash_of_start(file: BinaryIO, length: int) -> str:
    """Hashes the first `length` bytes, and leaves the file's position after them."""
    digest = hashlib.sha256()
    file.seek(0)
    while block := file.read(min(2**20, length - file.tell())):
        digest.update(block)
    return digest.hexdigest()[:HASH_DIGITS]
