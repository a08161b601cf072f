import re
from pathlib import Path

import pytest

from benchmarks import traits
from photo2strokes import Sketcher
from photo2strokes.data_shards import raster
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.jobs.common import demo_data
from tests.support.helpers import unmarked
from tests.support.processes import Started

pytestmark = pytest.mark.slow


def test_the_demo_teaches_a_hand_and_ends_on_the_drawings_before_and_after(tmp_path):
    demo = ["photo2strokes", "demo", "--steps", 60, "--json"]
    with Started(demo, tmp_path, {"PHOTO2STROKES_HOME": str(tmp_path)}, tmp_path) as run:
        run.finish().assert_nothing_is_left()
    assert "recipe freehand" in run.err and "init builtin" in run.err and "on 2 workers" in run.err
    assert not re.search(r"score \S*e-", run.err)
    assert run.facts["likeness"] > 1.5 * run.facts["starting_likeness"]
    picture, stored = Path(run.facts["picture"]), RunFolder(str(tmp_path / "runs" / run.facts["run_id"]))
    assert raster.decode_png(picture.read_bytes()).shape == (1205, 1807, 3)

    shipped, best = Sketcher.load(), Sketcher.load(stored.best().url)
    for file in demo_data.PHOTOS.iterdir():
        before, after = shipped.draw(file), best.draw(file)
        assert unmarked(picture.parent / "drawings" / f"{file.stem}.svg") == after.svg()
        assert traits.corners(after.fitted(0.07)) > 2 * traits.corners(before.fitted(0.07))
