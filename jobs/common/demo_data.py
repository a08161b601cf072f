"""The data set that `demo` uses, as do `train` and `sweep` when they are given none.

Its photos are Gianni Rosato's (CC0), cut out so that nothing is downloaded. Its sketches are doodles in a made-up hand.
"""

import sys
import tempfile
from pathlib import Path

from photo2strokes.common.home import demo_data

PHOTOS = Path(__file__).with_name("demo_photos")
SKETCHES, HAND = 300, "zigzag"


def packed() -> str:
    """Packs the demo set on first use, and returns where it is."""
    import numpy as np

    from photo2strokes.data_shards.formats.writers.drawing_format import ndjson_row
    from photo2strokes.data_shards.manifest import FORMAT
    from photo2strokes.data_shards.packing import sources
    from photo2strokes.data_shards.packing.pack import HeldOut, pack
    from photo2strokes.data_shards.preprocessing import Preprocessing
    from photo2strokes.data_shards.synthetic.doodles import doodle
    from photo2strokes.data_shards.synthetic.hands import HANDS

    folder, random = demo_data(), np.random.default_rng(0)
    print(f"Using the demo's photos and sketches, in {folder}", file=sys.stderr, flush=True)
    if not (folder / FORMAT.file).exists():
        sketches = (HANDS[HAND](doodle(random), random).transformed(1024, 0, (1024, 1024)) for _ in range(SKETCHES))
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "sketches.ndjson")
            file.write_bytes(b"".join(ndjson_row(sketch.strokes, str(n)) for n, sketch in enumerate(sketches)))
            pack(sources.from_files(str(PHOTOS), [str(file)]), str(folder), Preprocessing(512), HeldOut(0.4, 0))
    return str(folder)
