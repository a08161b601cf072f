"""The models that ship with the package."""

from pathlib import Path

BUILTIN, BUILTIN_SPATIAL = "builtin", "builtin-spatial"
BUILTIN_FOLDERS = {BUILTIN: str(Path(__file__).parent), BUILTIN_SPATIAL: str(Path(__file__).with_name("spatial"))}
