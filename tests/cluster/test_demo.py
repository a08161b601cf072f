from pathlib import Path

import numpy as np

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.evaluation import canvas, geometry
from tests.support.processes import Started


def test_the_demo_ends_with_drawings_of_its_own_held_out_photos(tmp_path):
    demo = ["photo2strokes", "demo", "--minutes", 0.1, "--json"]
    with Started(demo, tmp_path, {"PHOTO2STROKES_HOME": str(tmp_path)}, tmp_path) as run:
        run.finish().assert_nothing_is_left()
    assert "recipe spatial" in run.err and "init builtin" in run.err
    folder = Path(run.facts["picture"]).parent
    assert raster.decode_png(Path(run.facts["picture"]).read_bytes()).shape == (259, 1549, 3)
    photos = {Path(p.name).stem: p.pixels for p in shards.read_photos(Manifest.read(str(folder / "data")), "test")}
    drawings = {file.stem: canvas.alike(parse_svg(file.read_bytes())) for file in (folder / "drawings").iterdir()}
    distances = np.array([[geometry.edge_distance(s, photos[name]) for name in drawings] for s in drawings.values()])
    assert distances.shape == (12, 12)
    # The clock decides how far it trains, so the worst drawing varies.
    assert np.median(distances.diagonal()) < 0.02 and distances.diagonal().max() < 0.04 < np.median(distances)
