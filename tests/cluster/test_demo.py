import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from photo2strokes import Sketcher
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation.geometry import edge_distance
from tests.support.helpers import changed_networks, unmarked
from tests.support.processes import Started

pytestmark = pytest.mark.slow


def test_the_demo_ends_with_its_best_checkpoints_drawings_of_held_out_photos(tmp_path):
    demo = ["photo2strokes", "demo", "--steps", 20, "--json"]
    with Started(demo, tmp_path, {"PHOTO2STROKES_HOME": str(tmp_path)}, tmp_path) as run:
        run.finish().assert_nothing_is_left()
    assert "recipe spatial" in run.err and "init builtin" in run.err and "on 2 workers" in run.err
    assert not re.search(r"score \S*e-", run.err)
    folder, stored = Path(run.facts["picture"]).parent, RunFolder(str(tmp_path / "runs" / run.facts["run_id"]))
    assert raster.decode_png(Path(run.facts["picture"]).read_bytes()).shape == (259, 1549, 3)
    assert {"E_I", "T_IS", "G_S"} <= changed_networks(
        Model.load(stored.latest().url), Sketcher.load("builtin-spatial").model.nets
    )

    best, photos = Sketcher.load(stored.best().url), shards.read_photos(Manifest.read(str(folder / "data")), "test")
    distances = []
    for photo in islice(photos, 12):
        sketch = best.draw(photo.pixels)
        assert unmarked((folder / "drawings" / photo.name).with_suffix(".svg")) == sketch.svg()
        distances.append(edge_distance(sketch.transformed(1 / 128, 0, (1, 1)), photo.pixels))
    assert run.facts["edge_distance"] == pytest.approx(np.mean(distances))
    assert np.median(distances) < 0.02 and max(distances) < 0.04
