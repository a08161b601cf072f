"""The model that ships with the package."""

from pathlib import Path

BUILTIN, BUILTIN_FOLDER = "builtin", str(Path(__file__).parent)
