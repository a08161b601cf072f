"""Mocks, cues, and the changes between a ruler's lines and a hand's."""

import cv2
import numpy as np
import pytest

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.sketches import hand, stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.model.evaluation.imagining import silhouette_overlaps
from photo2strokes.model.spatial.cues import with_cues
from tests.support.helpers import batch_of

STOOL = Sketch.from_strokes(
    [[(0, 0), (8, 0), (8, 5), (0, 5), (0, 0.1)], [(1, 5), (1, 10)], [(7, 5), (7, 10)], [(2, 2), (6, 2)]]
).fitted(0.07)


def mocks(sketch, count=60):
    return [painting.paint(sketch, 0.07, 128, np.random.default_rng(seed)) for seed in range(count)]


def test_a_synthetic_photo_fills_what_the_lines_enclose_despite_a_gap_and_shows_every_line():
    painted = mocks(STOOL)
    assert np.median(silhouette_overlaps([STOOL], painted)) > 0.85
    for stroke in STOOL.strokes:
        line = raster.ink([stroke], 128) > 128
        to_edges = [raster.distance_to(with_cues(mock)[..., 5] > 0)[line].mean() for mock in painted]
        assert np.mean(np.array(to_edges) < 3) > 0.7


def test_a_synthetic_photo_follows_from_its_generator_alone():
    first, again = mocks(STOOL, 5), mocks(STOOL, 5)
    assert np.array_equal(first, again)
    assert len({mock.tobytes() for mock in first}) == 5


@pytest.mark.parametrize("strokes", [[[(3, 3)]], [[(0, 0), (9, 0)]], [[(x, y)] for x in range(11) for y in range(11)]])
def test_dots_and_single_lines_can_be_painted(strokes):
    painted = mocks(Sketch.from_strokes(strokes).fitted(0.07), 20)
    assert np.mean([foreground(mock).any() for mock in painted]) > 0.7


def test_each_synthetic_photo_of_a_batch_lies_under_its_own_sketch(data):
    batch = batch_of(data, 8, recipe="spatial")
    sketches = [stroke5.to_sketch(points) for points in batch["synthetic_targets"].flatten(0, 1).numpy()]
    overlaps = silhouette_overlaps(
        sketches, [mock[..., :3].copy() for mock in batch["synthetic_photos"].flatten(0, 1).numpy()]
    )
    assert np.median(overlaps.diagonal()) > 0.8 > 0.6 > np.median(overlaps)


@pytest.mark.parametrize(("shade", "seam"), [(20, 8), (200, 150)])
def test_cues_show_a_seam_in_black_leather_as_in_light_cloth(shade, seam):
    photo = np.full((128, 128, 3), 255, np.uint8)
    photo[20:108, 20:108], photo[63:65, 30:98] = shade, seam
    silhouette, strength, thin = cv2.split(with_cues(photo))[3:]
    assert np.array_equal(silhouette > 128, photo[..., 0] < 255)
    assert thin[60:68, 35:93].any(0).all() and not thin[30:55, 30:98].any()
    assert strength[60:68, 64].max() > 128 > 10 > strength[40, 64]


def test_cues_mute_a_texture_that_covers_the_object():
    photo = np.full((128, 128, 3), 255, np.uint8)
    photo[20:108, 20:108] = np.random.default_rng(0).normal(120, 14, (88, 88, 1))
    fixed = cv2.Canny(cv2.GaussianBlur(photo, (5, 5), 0.9), 12, 25)
    assert with_cues(photo)[26:102, 26:102, 5].mean() < 0.5 * fixed[26:102, 26:102].mean()


def test_rounding_keeps_ends_and_sharp_corners_and_smooths_a_simplified_curve():
    np.testing.assert_array_equal(hand.rounded(STOOL).rows(), STOOL.rows())
    angles = np.linspace(0, np.pi, 6)
    arc = Sketch((np.float32(0.5 + 0.3 * np.column_stack([np.cos(angles), np.sin(angles)])),))
    (smooth,) = hand.rounded(arc).strokes
    np.testing.assert_array_equal(smooth[[0, -1]], arc.strokes[0][[0, -1]])
    assert np.abs(np.diff(np.unwrap(np.arctan2(*np.diff(smooth, axis=0).T)))).max() < np.pi / 15


def test_bending_curves_straight_lines_a_little_and_keeps_their_meetings():
    corner = hand.divided(Sketch.from_strokes([[(0.1, 0.1), (0.9, 0.1)], [(0.9, 0.1), (0.9, 0.9)], [(0.5, 0.5)]]))
    assert corner.ink_length == pytest.approx(1.6)
    bent = hand.bent(corner, 0.006, 8, np.random.default_rng(0))
    np.testing.assert_allclose(bent.strokes[0][-1], bent.strokes[1][0])
    assert 0.003 < np.abs(bent.rows() - corner.rows()).max() < 0.04
    assert bent.simplified(0.001, 999).point_count > 8
