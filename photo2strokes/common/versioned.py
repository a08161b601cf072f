"""Reads and writes JSON files that record their format's name and version."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    kind: str
    version: int
    file: str

    def write(self, folder: str, fields: dict[str, Any]) -> None:
        storage.write(storage.join(folder, self.file), self.encode(fields))

    def encode(self, fields: dict[str, Any]) -> bytes:
        record = {"format": f"photo2strokes {self.kind}", "version": self.version, **fields}
        return json.dumps(record, indent=1).encode() + b"\n"

    def read(self, folder: str, build: Callable[[dict[str, Any]], T]) -> T:
        url = storage.join(folder, self.file)
        if not storage.exists(url):
            cause = f"it has no {self.file}" if storage.exists(folder) else "no such folder"
            raise InputError(f"{folder} is not a {self.kind}: {cause}")
        try:
            record = json.loads(storage.read_text(url))
            if record["format"] != f"photo2strokes {self.kind}":
                raise ValueError(f"its format is {record['format']!r}")
            if record["version"] != self.version:
                raise InputError(
                    f"{url}: format version {record['version']} needs a newer photo2strokes; "
                    f"this one reads version {self.version}"
                )
            return build({key: value for key, value in record.items() if key not in ("format", "version")})
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{url}: damaged, or not from a {self.kind}: {error!r}") from error
