"""Settings as YAML: what `--config` reads, and what a run and a sweep write for it."""

from collections.abc import Mapping
from typing import Any

import yaml

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError


def read(url: str) -> dict[str, Any]:
    """Returns the values as text, like flags, as YAML would read `name: 007` as 7. `[LOW, HIGH]` becomes `LOW:HIGH`."""
    with storage.as_input_error(url, yaml.YAMLError):
        content = yaml.load(storage.read_text(url), yaml.BaseLoader) or {}
    if not isinstance(content, dict):
        raise InputError(f"{url}: expected lines of `setting: value`")
    return {
        name.replace("-", "_"): f"{value[0]}:{value[1]}" if _is_range(name, value) else value
        for name, value in content.items()
        if value not in ("", "null", "~")
    }


def text(values: Mapping[str, Any]) -> bytes:
    plain = {name: value if isinstance(value, int | float) else str(value) for name, value in values.items()}
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True).encode()


def _is_range(name: str, value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and name not in ("data", "init", "storage")
