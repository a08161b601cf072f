"""The parts of the `freehand` family, against values that geometry gives."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from photo2strokes import Sketch
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.loading.batches import Samples
from photo2strokes.data_shards.loading.stream import WorkerBatch
from photo2strokes.data_shards.photos import line_map
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches import hand, ridges
from photo2strokes.model.freehand.batches import TileBatchMaker
from photo2strokes.model.freehand.pen import exercises, polar, rollout
from photo2strokes.model.freehand.pen.groups import LONGEST_SHARE, connected, joined, shares
from photo2strokes.model.freehand.pen.network import DRAW, END, JUMP, Pen
from photo2strokes.model.freehand.pen.preferences import FEATURES, Preferences
from photo2strokes.model.training.optimizer import Optimizer
from tests.support.helpers import batch_of, flat, new_networks, new_stepper


def ring(x, y, radius):
    angles = np.linspace(0, 2 * np.pi, 60)
    return np.float32(np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)]))


def traced(strokes, worths):
    return ridges.curves(line_map.stroke_map(list(map(np.float32, strokes)), worths, (512, 512)), 0.06)


def test_crossing_lines_go_straight_on_and_come_in_the_order_of_their_worth():
    across, down = [(50, 200), (450, 260)], [(240, 40), (280, 470)]
    curves = traced([across, down], [0.5, 0.9])
    assert len(curves) == 2
    for curve, line in zip(curves, (down, across), strict=True):
        np.testing.assert_allclose(sorted(curve.points[[0, -1]].tolist()), line, atol=4)


def test_a_ring_is_one_closed_curve_and_a_small_one_outranks_a_dash_of_its_length():
    outline, eye, dash = traced([ring(256, 256, 200), ring(200, 200, 5), [(300, 200), (331, 200)]], [1, 0.6, 0.6])
    assert outline.is_closed and eye.is_closed and not dash.is_closed
    assert abs(np.hypot(*(outline.points - 256).T) - 200).max() < 1.5
    np.testing.assert_allclose(eye.points.mean(0), (200, 200), atol=1.5)


def test_two_small_eyes_are_two_dots_even_if_a_faint_line_joins_them():
    lines = line_map.stroke_map([np.float32([(200, 200), (220, 200)])], [0.25], (512, 512))
    for x in (200, 220):
        cv2.circle(lines, (x, 200), 3, 0.8, -1)
    left, right = sorted(ridges.curves(lines, 0.06)[:2], key=lambda curve: curve.points[0, 0])
    np.testing.assert_allclose([left.points.mean(0), right.points.mean(0)], [(200.5, 200.5), (220.5, 200.5)], atol=1.5)
    assert connected([left.points, right.points]) == [[0], [1]]


def test_a_small_gap_is_bridged_but_lines_side_by_side_stay_apart():
    assert len(traced([[(50, 100), (200, 100)], [(210, 100), (400, 100)]], [1, 1])) == 1
    assert len(traced([[(50, 100), (400, 100)], [(50, 108), (400, 108)]], [1, 1])) == 2
    assert ridges.curves(np.zeros((64, 64), np.float32), 0.06) == []


def test_a_thin_rod_and_a_dark_crease_are_one_line_each():
    photo = np.full((512, 512, 3), 255, np.uint8)
    photo[250:450, 100:400], photo[50:250, 248:252], photo[348:352, 150:350] = 150, 150, 40
    lines = line_map.edge_map(photo)
    assert np.ptp(np.flatnonzero(lines[150] > 0.5)) <= 3
    assert np.ptp(np.flatnonzero(lines[300:400, 250] > 0.3)) <= 3


def test_polar_bins_lose_nothing():
    moves = torch.randn(500, 2, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 2.2, 500)[:, None]
    torch.testing.assert_close(polar.from_polar(polar.to_polar(moves)), moves, atol=0.02, rtol=1e-3)


def test_a_pen_sees_only_its_own_points_and_where_they_lie():
    position = torch.tensor([[100.0, 100], [300, 300]])
    state = polar.PenState(position, 0 * position, torch.zeros(2), position, torch.zeros(2))
    points = torch.tensor([[130.0, 101], [300, 250]])
    seen = polar.view(state, torch.tensor([0, 1]), points, torch.tensor([polar.FAR_INK, 0]))
    for pen, is_undrawn in enumerate((True, False)):
        (cell,) = seen[pen, ..., 0].nonzero()
        channels = seen[pen, cell[0], cell[1]]
        torch.testing.assert_close(polar.from_polar(cell + 0.5 + channels[polar.CENTROID]), points[pen] - position[pen])
        assert bool(channels[1] > 0) == is_undrawn


def test_lines_whose_ends_meet_share_a_pen():
    lines = [[(0, 0), (50, 0)], [(200, 0), (300, 0)], [(90, 40), (90, 90)], [(52, 2), (88, 38)], [(25, 1), (25, 60)]]
    assert connected(list(map(np.float32, lines))) == [[0, 2, 3], [1], [4]]


def test_a_long_line_is_shared_out_at_its_corners_and_the_pens_strokes_become_one_again():
    corners = np.float32([(0, 0), (350, 0), (350, 300), (20, 300)])
    pieces = [piece for (piece,) in shares([hand.evenly_spaced(corners, 1)])]
    assert max(map(len, pieces)) <= LONGEST_SHARE
    np.testing.assert_allclose([piece[0] for piece in pieces], corners[:3], atol=1)
    dash = np.float32([(100, 100), (120, 100)])
    whole, apart = joined([[pieces[1][::-1]], [pieces[0], dash], [pieces[2]]], 4)
    assert raster.stroke_length(whole) == pytest.approx(980, abs=2) and apart is dash


@pytest.fixture(scope="module")
def exercise():
    square = Sketch((np.float32([(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9), (0.1, 0.1)]), ring(0.5, 0.5, 0.1)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exercises, "WHOLE_CHANCE", 1)
        patch.setattr(exercises, "SIZES", (0.6, 0.6))
        row = exercises.exercises([square], np.random.default_rng(0), strength=0.2)
    return torch.from_numpy(row["pen_points"])[None], torch.from_numpy(row["pen_moves"])[None]


def test_in_training_a_pen_begins_with_all_its_line_undrawn_and_ends_with_none(exercise):
    state, seen, *_ = exercises.replayed(*exercise)
    amount, far = (seen[..., channel].expm1().sum((1, 2)) for channel in (0, 2))
    kinds, groups = exercise[1][0, :, 4:].T
    for group in (0, 1):
        first, *_, last = (groups == group).nonzero()[:, 0]
        count = int((exercise[0][0, :, 2] == group).sum())
        assert (kinds[first], kinds[last - 1], kinds[last]) == (JUMP, DRAW, END)
        assert [float(amount[first]), float(far[first])] == pytest.approx([count, count], rel=1e-3)
        assert far[last] < 0.02 * count
        assert state.ink[first] == 0 and state.ink[last] == pytest.approx(polar.SPACING * count, rel=0.1)


def test_a_pen_samples_the_moves_that_it_has_learnt(exercise):
    torch.manual_seed(0)
    pen = Pen(32)
    optimizer = torch.optim.Adam(pen.parameters(), 1e-2)
    state, seen, *_ = exercises.replayed(*exercise)
    rows = ((exercise[1][0, :, 4] != END) & (exercise[1][0, :, 5] >= 0)).nonzero()[:12, 0]
    state, seen, following = polar.PenState(*(field[rows] for field in state)), seen[rows], exercise[1][0, rows + 1]
    wanted_kinds, wanted = following[:, 4].long(), following[:, :2] - state.position
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / 150)
        optimizer.zero_grad()
        pen(seen, state).loss(wanted_kinds, wanted).mean().backward()
        optimizer.step()
    kinds, moves = pen(seen, state).sample(torch.rand(len(rows), 3), 0.1)
    assert torch.equal(kinds, wanted_kinds) and (moves - wanted).norm(dim=1).max() < 1.5


def test_a_choices_score_is_the_weighted_sum_of_its_features(exercise):
    taught = exercises.replayed(*exercise)
    features, weights = Preferences().features(taught.seen, taught.state), torch.randn(FEATURES)
    chances = torch.randn(len(taught.seen), 2 * polar.BINS + 1).mul(4).softmax(1)
    torch.testing.assert_close((features.scores(weights) * chances).sum(1), features.mean(chances) @ weights)


def test_straying_and_retracing_can_be_charged_for_but_never_rewarded():
    preferences = Preferences()
    for value in (-1.0, 1.0):
        preferences.weights.data.fill_(value)
        assert preferences().tolist() == [value] * (FEATURES - 6) + [min(value, 0)] * 6


def test_a_moves_features_say_how_far_it_ends_from_the_lines():
    here, line = torch.zeros(1, 2), torch.stack([torch.arange(0, 60, 2.5), torch.zeros(24)], 1)
    state = polar.PenState(here, here + 1, torch.ones(1), here, torch.zeros(1))
    seen = polar.view(state, torch.zeros(24, dtype=torch.long), line, torch.full([24], polar.FAR_INK))
    ends = polar.bin_of(polar.to_polar(torch.tensor([[21.0, 0], [0, 12], [-200, 0]])))
    assert Preferences().features(seen, state).to_lines[0, ends].tolist() == pytest.approx([0, 12, 30], abs=3)


def test_a_pen_draws_the_same_alone_and_beside_longer_ones_and_begins_with_a_jump():
    pen, uniform = Pen(32), torch.rand(2, 40, 3)
    lines = [hand.evenly_spaced(np.float32([(0, 0), (length, 20)]), 2.5) for length in (40, 200)]
    both, _ = rollout.rollout(pen, torch.from_numpy(rollout.padded(lines, 90)), uniform, 0.4)
    alone, _ = rollout.rollout(pen, torch.from_numpy(rollout.padded(lines[:1], 20)), uniform[:1], 0.4)
    torch.testing.assert_close(both[:1, :6], alone[:, :6], atol=0.01, rtol=0)
    assert (both[:, 1, 2] == JUMP).all() and (both[0, 1 + rollout.most_moves(len(lines[0])) :, 2] == END).all()


def test_a_pen_whose_weights_have_run_away_still_makes_finite_moves():
    assert polar.from_polar(torch.tensor([[3.0, 1e4]])).norm() < 2 * polar.PAGE


def test_a_part_with_its_own_learning_rate_is_frozen_with_its_network(data):
    stepper = new_stepper(WorkerBatch(1), recipe="freehand")
    before = flat(stepper.nets.G_S.parameters())
    stepper.step(batch_of(data, 1, recipe="freehand"), 0, 1e-3, {"G_S": 0})
    assert torch.equal(flat(stepper.nets.G_S.parameters()), before)


def test_only_the_parts_that_terms_name_are_optimised_and_a_longer_name_is_another_part():
    nets = new_networks(recipe="freehand")
    parts = Optimizer(nets, ("G_S.pen", "D_I", "D_IS"), torch.float32).parts
    assert set(parts.values()) == {"G_S.pen", "G_S.pen.preferences", "D_I", "D_IS"}


def test_a_tile_and_its_line_map_stay_aligned_and_a_data_sets_own_line_map_is_used():
    photo = cv2.circle(np.full((256, 256, 3), 255, np.uint8), (128, 128), 50, (200, 40, 40), -1)
    maker = TileBatchMaker(1, {"photos", "edges"}, Preprocessing(), 512)
    record = shards.photo_record("a", photo, Sketch(()))
    pixels, lines, _ = maker.decode_photo(record)
    samples = Samples([0], [Sketch((ring(0.5, 0.5, 0.3),)).rows()], [pixels], [lines])
    for seed in range(4):
        batch = maker(maker.cropped(replace(samples, seed=[seed])))
        rim = cv2.morphologyEx(batch["photos"][0, ..., 3], cv2.MORPH_GRADIENT, np.ones((3, 3))) > 100
        assert raster.distance_to(rim)[8:-8, 8:-8][batch["edges"][0, 0, 8:-8, 8:-8] > 127].max() < 4
    own = np.eye(512, dtype=np.uint8) * 200
    assert np.array_equal(maker.decode_photo(record | {"lines.png": raster.encode_png(own)})[1], own)
