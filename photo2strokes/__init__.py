"""Draws a photo as pen strokes: `Sketcher.load(model).draw(photo).save("a.svg")`."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from photo2strokes.common.errors import InputError
    from photo2strokes.data_shards.sketches.sketch import Sketch
    from photo2strokes.sketcher import Sketcher

__version__ = "0.1.0"
__all__ = ["InputError", "Sketch", "Sketcher"]

# In a checkout the subpackages lie beside this folder; they must win over any installed copy.
_root = Path(__file__).resolve().parent.parent
if (_root / "data_shards" / "manifest.py").exists():
    __path__.append(str(_root))

_MODULES = {"InputError": "common.errors", "Sketch": "data_shards.sketches.sketch", "Sketcher": "sketcher"}


def __getattr__(name: str) -> Any:
    """Imports a public name on first use, so that `--help` does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
