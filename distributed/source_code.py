"""The package's own source, which travels to Ray's workers and into registered models."""

import hashlib
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

SUBPACKAGES = (
    *("data_shards", "data_shards.readers", "model", "model.evaluation", "model.masks", "model.spatial"),
    *("distributed", "distributed.sweep", "jobs"),
)


def _files() -> Iterator[tuple[Path, Path]]:
    """Each file's place in an installed package, and where it is now. In a checkout the two differ."""
    for name in ("photo2strokes", *(f"photo2strokes.{subpackage}" for subpackage in SUBPACKAGES)):
        spec = find_spec(name)
        assert spec and spec.origin
        for file in sorted(Path(spec.origin).parent.glob("*.py")):
            yield Path(*name.split("."), file.name), file


def copy_to(folder: Path) -> Path:
    """Returns the importable package inside `folder`."""
    for place, file in _files():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / place)
    return folder / "photo2strokes"


def fingerprint(package: Path | None = None) -> str:
    """Of the running code, or of a copy of it."""
    digest = hashlib.sha256()
    for place, file in _files():
        digest.update(place.as_posix().encode() + (package.parent / place if package else file).read_bytes())
    return digest.hexdigest()[:16]


def torch_release() -> str:
    """Without its build: a head may have the CPU one."""
    return version("torch").partition("+")[0]
