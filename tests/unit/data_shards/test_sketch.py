import numpy as np
import pytest

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch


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


def test_among_very_many_strokes_curves_keep_their_shape_and_dots_survive():
    angles = np.linspace(0, 2 * np.pi, 81)
    ring = 0.5 + 0.4 * np.column_stack([np.cos(angles), np.sin(angles)])
    dashes, dots = [ring[start : start + 3] for start in range(0, 80, 2)], [[(0.4, 0.4)], [(0.6, 0.4)]]
    hatching = [[(x, 0.6), (x, 0.62)] for x in np.linspace(0.3, 0.7, 100)]
    kept = Sketch.from_strokes([*dashes, ring / 2, *hatching, *dots]).simplified(0.008, 128)
    assert 110 < kept.point_count <= 128
    np.testing.assert_allclose(list(map(raster.stroke_length, kept.strokes[:2])), [0.8 * np.pi, 0.4 * np.pi], rtol=0.05)
    np.testing.assert_allclose(kept.strokes[-2:], dots)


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
