"""The model that ships, on shapes whose right drawing is known and on real photos."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage
import torch

from photo2strokes import Sketcher
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from photo2strokes.model.builtin import BUILTIN_FOLDERS
from photo2strokes.model.evaluation import geometry
from tests.support.helpers import ROOT, assert_refused, command
from tests.support.processes import CAN_SEAL, Started

CHAIR = ROOT / "docs" / "pictures" / "chair.png"


@pytest.fixture(scope="module")
def sketcher():
    return Sketcher.load()


@pytest.fixture(scope="module")
def motorcycle(sketcher):
    return sketcher.read(Path(skimage.data_dir, "motorcycle_left.png"))


def ink(sketch):
    """Returns the drawing at its photo's size."""
    side = round(max(sketch.size))
    return raster.ink([stroke / side for stroke in sketch.strokes], side, 1 / side) > 50


def test_it_stays_under_15_mb():
    assert Path(BUILTIN_FOLDERS["builtin"], "model.safetensors").stat().st_size < 15_000_000


def test_draw_works_with_no_model_and_no_home_and_asks_no_network(tmp_path):
    draw = [sys.executable, "-m", "photo2strokes", "draw", CHAIR, "--out", tmp_path / "a.svg"]
    with Started(draw, tmp_path, {"PHOTO2STROKES_HOME": str(tmp_path / "home")}) as run:
        run.finish()
    assert run.err == ("attempts to leave: 0\n" if CAN_SEAL else "")
    drawn = parse_svg((tmp_path / "a.svg").read_bytes()).transformed(1 / 256, 0, (1, 1))
    assert geometry.edge_distance(drawn, raster.decode_png(CHAIR.read_bytes())) < 0.008
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("backdrop", [(255, 255, 255), (250, 235, 150), (20, 20, 30)])
def test_a_face_gets_its_outline_eyes_and_mouth_and_no_line_for_its_grain(sketcher, backdrop):
    photo, lines = np.full((600, 600, 3), backdrop, np.float32), np.zeros((600, 600), np.uint8)
    for centre, axes, colour in [
        ((340, 280), (180, 230), (200, 140, 100)),
        *(((x, 220), (16, 11), (40, 30, 30)) for x in (270, 410)),
        ((340, 400), (60, 18), (130, 30, 40)),
    ]:
        cv2.ellipse(photo, centre, axes, 0, 0, 360, colour, -1)
        cv2.ellipse(lines, centre, axes, 0, 0, 360, 1)
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 25, (600, 600)), (0, 0), 1.2)
    photo += (grain * (photo[..., 1] == 140))[..., None]
    sketch = sketcher.draw(photo.clip(0, 255).astype(np.uint8))
    assert np.quantile(raster.distance_to(ink(sketch))[lines > 0], 0.98) < 6
    assert raster.distance_to(lines > 0)[ink(sketch)].max() < 10
    assert raster.stroke_length(sketch.strokes[0]) > 200, "the outline comes first"


def test_more_detail_adds_lines_and_keeps_those_that_were_there(sketcher, motorcycle):
    few, usual, many = (sketcher.draw(motorcycle, detail=detail) for detail in (0, 0.5, 1))
    assert len(few.strokes) <= 12 and 25 <= len(usual.strokes) <= 55 and len(many.strokes) > 100
    for less, more in ((few, usual), (usual, many)):
        assert (raster.distance_to(ink(more))[ink(less)] < 6).mean() > 0.93
    assert geometry.retraced_share(usual.fitted(0.07)) < 0.15


def test_a_seed_fixes_the_drawing_and_a_higher_temperature_is_looser(sketcher, motorcycle):
    first, again, other = (sketcher.draw(motorcycle, seed=seed).svg() for seed in (1, 1, 2))
    assert first == again != other
    to_tight = raster.distance_to(ink(sketcher.draw(motorcycle, temperature=0.1)))
    usual, loose = (to_tight[ink(sketcher.draw(motorcycle, temperature=heat))].mean() for heat in (None, 1.5))
    assert loose > 1.5 * usual


def test_drawing_makes_every_tensor_on_the_models_device(sketcher):
    """Without a GPU, this is what can be tested of drawing on one."""
    expected = sketcher.draw(CHAIR, tries=2).svg()
    with torch.device("meta"):  # a tensor that names no device has no values here
        assert sketcher.draw(CHAIR, tries=2).svg() == expected


def test_draw_takes_a_gpu_where_there_is_one(sketcher, tmp_path):
    assert sketcher.model.nets.device.type == ("cuda" if torch.cuda.is_available() else "cpu")
    assert Sketcher.load(device="cpu").model.nets.device.type == "cpu"
    if not torch.cuda.is_available():
        assert_refused(command("draw", CHAIR, "--device", "cuda", "--out", tmp_path / "a.svg"), "finds no GPU")
