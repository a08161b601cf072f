"""`builtin-spatial`, and the drawing options, which mean something only for a model that draws well."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from photo2strokes import Sketcher
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.synthetic import furniture
from photo2strokes.model.evaluation import geometry
from photo2strokes.model.spatial import networks
from tests.support.helpers import ROOT, SPATIAL_FOLDER, assert_refused, command, public_data

CHAIR = ROOT / "docs" / "pictures" / "chair.png"


@pytest.fixture(scope="module")
def sketcher():
    return Sketcher.load("builtin-spatial")


@pytest.fixture(scope="module")
def photos(sketcher):
    random = np.random.default_rng(1)
    return [sketcher.read(furniture.photo(random)).pixels for _ in range(12)]


def unit(sketch):
    return sketch.transformed(1 / max(sketch.size), 0, (1, 1))


def test_it_stays_under_8_mb():
    assert sum(file.stat().st_size for file in Path(SPATIAL_FOLDER).iterdir()) < 8_000_000


def test_drawings_overlay_the_photo_wherever_the_object_is_and_whatever_its_background(sketcher):
    chair = raster.decode_png(CHAIR.read_bytes())
    photo = np.full((600, 600, 3), (250, 235, 150), np.uint8)
    photo[300:556, 40:296][foreground(chair) > 0] = chair[foreground(chair) > 0]
    assert geometry.edge_distance(unit(sketcher.draw(photo)), photo) < 0.01


def test_it_draws_whole_objects_in_a_few_clean_strokes(sketcher, photos):
    drawings = [unit(sketcher.draw(photo)) for photo in photos]
    assert not any(map(geometry.is_abandoned, drawings, photos))
    assert max(map(geometry.edge_distance, drawings, photos)) < 0.02
    assert np.mean([geometry.retraced_share(drawing) for drawing in drawings]) < 0.06
    assert 3 <= np.median([len(drawing.strokes) for drawing in drawings]) <= 9


def test_a_higher_temperature_is_looser(sketcher, photos):
    tight, loose = (
        np.mean([geometry.edge_distance(unit(sketcher.draw(photo, temperature=heat)), photo) for photo in photos])
        for heat in (0.2, 1.5)
    )
    assert loose > 1.3 * tight


@public_data
def test_detail_adds_strokes_and_tries_bring_the_drawing_nearer(sketcher, chairs, monkeypatch):
    monkeypatch.setattr(networks, "BEND", 0)  # it moves the lines more than the choice of a try does
    photos = [photo.pixels for photo in shards.read_photos(chairs, "validation")][:16]

    def drawn(**style):
        return sketcher.model.draw(photos, range(16), sketcher.model.nets.DEFAULT_STYLE.but(**style))

    by_detail = [drawn(detail=detail) for detail in (0, 0.5, 1)]
    few, usual, many = (np.mean([len(sketch.strokes) for sketch in drawings]) for drawings in by_detail)
    assert 1.2 * few < usual < many / 1.2
    assert not any(map(geometry.is_abandoned, by_detail[0], photos))
    one, sixteen = (np.mean(list(map(geometry.edge_distance, d, photos))) for d in (drawn(tries=1), by_detail[1]))
    assert sixteen < one


def test_an_animated_svg_has_the_same_strokes_one_after_another(sketcher):
    sketch = sketcher.draw(CHAIR)
    animated = sketch.svg(animated=True)
    np.testing.assert_array_equal(parse_svg(animated.encode()).rows(), parse_svg(sketch.svg().encode()).rows())
    waits, times = np.array(re.findall(r"--wait:([\d.]+)s;--time:([\d.]+)s", animated), float).T
    np.testing.assert_allclose(waits + times, [*waits[1:], 4], atol=0.02)


def test_it_says_that_it_cannot_imagine(raw_files, tmp_path):
    assert_refused(
        command("imagine", raw_files[1], "--model", "builtin-spatial", "--out", tmp_path / "a"), "never learnt"
    )


def test_drawing_makes_every_tensor_on_the_models_device(sketcher):
    """Without a GPU, this is what can be tested of drawing on one."""
    expected = sketcher.draw(CHAIR).svg()
    with torch.device("meta"):  # a tensor that names no device has no values here
        assert sketcher.draw(CHAIR).svg() == expected
