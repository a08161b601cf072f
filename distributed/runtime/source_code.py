"""The package's own source, which is sent to Ray's workers and bundled with registered models."""

import hashlib
import shutil
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

SUBPACKAGES = ("data_shards", "distributed", "jobs", "model")  # in a checkout they lie beside the package's folder
PATTERNS = ("*.py", "head.safetensors")  # preprocessing needs the subject head's weights


def _files() -> list[tuple[Path, Path]]:
    """Returns each source file's place in an installed package, and where it is now."""
    files: dict[Path, Path] = {}
    for name in ("photo2strokes", *(f"photo2strokes.{subpackage}" for subpackage in SUBPACKAGES)):
        folder = Path(str(import_module(name).__file__)).parent
        found = (file for pattern in PATTERNS for file in folder.rglob(pattern))
        files |= {Path(*name.split("."), file.relative_to(folder)): file for file in found}
    return sorted(files.items())


def copy_to(folder: Path) -> Path:
    """Copies the source into `folder`, and returns the importable package there."""
    for place, file in _files():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / place)
    return folder / "photo2strokes"


def fingerprint(package: Path | None = None) -> str:
    """Returns a hash of the running source, or of its copy at `package`."""
    digest = hashlib.sha256()
    for place, file in _files():
        digest.update(place.as_posix().encode() + (package.parent / place if package else file).read_bytes())
    return digest.hexdigest()[:16]


def torch_release() -> str:
    """Returns torch's version without the build suffix, as a head node may have the CPU build."""
    return version("torch").partition("+")[0]
