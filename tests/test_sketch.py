import json
from xml.etree import ElementTree

import numpy as np
import pytest

from photo2strokes.data_shards import raster, stroke5
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.svg import parse_svg
from tests.helpers import SHARED_DATA


def lists(sketch):
    return [stroke.tolist() for stroke in sketch.strokes]


def test_fitting_centres_a_sketch_and_keeps_its_shape():
    fitted = Sketch.from_strokes([[(10, 10), (110, 60)]]).fitted(margin=0.1)
    np.testing.assert_allclose(fitted.strokes[0], [(0.1, 0.3), (0.9, 0.7)], atol=1e-6)


def test_simplifying_keeps_corners_dots_closed_loops_and_turns_back():
    square = [(0, 0), (5, 0), (10, 0), (10, 10), (0, 10), (0, 0)]
    there_and_back = [(0, 20), (10, 20), (4, 20)]
    kept = Sketch.from_strokes([square, [(3, 3)], there_and_back]).simplified(0.1, 100)
    assert lists(kept) == [[[0, 0], [10, 0], [10, 10], [0, 10], [0, 0]], [[3, 3]], [[0, 20], [10, 20], [4, 20]]]


@pytest.mark.parametrize("seed", range(5))
def test_a_long_sketch_is_made_coarser_and_never_cut_off(seed):
    strokes = np.random.default_rng(seed).normal(size=(6, 200, 2)).cumsum(1)
    sketch = Sketch.from_strokes(strokes).fitted(0.07)
    kept = sketch.simplified(0.008, 40)
    assert 25 < kept.point_count <= 40
    for before, after in zip(sketch.strokes, kept.strokes, strict=True):
        np.testing.assert_array_equal(after[[0, -1]], before[[0, -1]])


def test_the_shortest_strokes_go_where_not_even_their_ends_fit():
    sketch = Sketch.from_strokes([[(0, y), (length, y)] for y, length in enumerate([5, 1, 9, 2, 7])])
    assert [stroke[1, 0] for stroke in sketch.simplified(0.01, 6).strokes] == [5, 9, 7]


def test_stroke_5_has_offsets_from_the_middle_and_three_pen_states():
    sketch = Sketch.from_strokes([[(0.5, 0.65), (0.8, 0.65)], [(0.2, 0.2)]])
    (points,) = stroke5.from_sketches([sketch], 5)
    expected = [[0, 1, 1, 0, 0], [2, 0, 0, 1, 0], [-4, -3, 0, 1, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 1]]
    np.testing.assert_allclose(points, expected, atol=1e-5)
    np.testing.assert_allclose(stroke5.to_sketch(points).rows(), sketch.rows(), atol=1e-6)


def test_a_sketch_that_fills_every_step_comes_back_whole():
    sketch = Sketch.from_strokes(np.random.default_rng(0).random((2, 4, 2)))
    np.testing.assert_allclose(
        stroke5.to_sketch(stroke5.from_sketches([sketch], 8)[0]).rows(), sketch.rows(), atol=1e-6
    )


def test_each_format_holds_the_strokes_in_order(tmp_path):
    sketch = Sketch((np.float32([(10, 20), (150, 20), (150, 80)]), np.float32([(50, 60)])), (200, 100))
    for suffix in ("svg", "png", "ndjson"):
        sketch.save(tmp_path / f"a.{suffix}")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().get("viewBox") == "0 0 200 100"
    assert lists(parse_svg((tmp_path / "a.svg").read_bytes())) == [lists(sketch)[0], [[50, 60], [50, 60]]]
    row = json.loads((tmp_path / "a.ndjson").read_text())
    assert row == {"key_id": "a", "drawing": [[[10, 150, 150], [20, 20, 80]], [[50], [60]]]}
    pixels = raster.decode_png((tmp_path / "a.png").read_bytes())[..., 0]
    assert pixels.shape == (512, 1024)
    assert (pixels[102, 400], pixels[307, 256], pixels[300, 500]) == (0, 0, 255)  # the line, the dot, paper


def test_only_an_svgs_visible_outlines_are_ink():
    sketch = parse_svg(b"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">
      <rect width="100" height="100" fill="white"/>
      <g fill="none" stroke="black" transform="translate(10 0) scale(2)">
        <path d="M0 0 L5 5 M1 0 l1 0"/><path d="M0 0 L9 9" stroke="#fff"/><path d="M0 0 L8 8" display="none"/>
        <path d="M0 0 C0 4 8 4 8 0"/>
      </g></svg>""")
    assert lists(sketch)[:2] == [[[10, 0], [20, 10]], [[12, 0], [14, 0]]]
    assert len(sketch.strokes) == 3
    assert sketch.strokes[2][4].tolist() == pytest.approx([18, 6])


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="../shared/data is absent")
def test_tu_berlins_files_give_a_stroke_for_each_path():
    files = list((SHARED_DATA / "formats" / "tuberlin").glob("*.svg"))
    assert files
    for file in files:
        assert len(parse_svg(file.read_bytes()).strokes) == file.read_text().count("<path")
