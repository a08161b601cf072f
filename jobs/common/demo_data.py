"""The synthetic data set that `demo` uses, as do `train` and `sweep` when they are given none."""

import sys
import tempfile

from photo2strokes.common.home import demo_data

PHOTOS, SKETCHES = 600, 2000


def packed() -> str:
    """Packs the demo set on first use, and returns where it is."""
    from photo2strokes.data_shards.manifest import FORMAT
    from photo2strokes.data_shards.packing import sources
    from photo2strokes.data_shards.packing.pack import HeldOut, pack
    from photo2strokes.data_shards.preprocessing import Preprocessing
    from photo2strokes.data_shards.synthetic import furniture

    folder = demo_data()
    print(f"Using synthetic photos and sketches, in {folder}", file=sys.stderr, flush=True)
    if not (folder / FORMAT.file).exists():
        with tempfile.TemporaryDirectory() as scratch:
            photos, sketches = furniture.generate(scratch, PHOTOS, SKETCHES)
            pack(sources.from_files(photos, [sketches]), str(folder), Preprocessing(128, max_points=32), HeldOut())
    return str(folder)
