"""The pen of the `spatial` recipe: its ink, its likelihood, its drawing loop, and the choice among tries."""

import numpy as np
import pytest
import torch
from torch import distributions as D

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.noise import Noise
from photo2strokes.model.spatial import choice, decoder
from photo2strokes.model.spatial.pen import DRAW, END, JUMP, PenPath, centres, render, segment_ink
from tests.support.helpers import batch_of, new_networks

SQUARE = [(0.2, 0.2), (0.8, 0.2), (0.8, 0.8), (0.2, 0.8), (0.2, 0.2)]
BAR = [(0.2, 0.5), (0.8, 0.5)]


def sketch_of(*strokes):
    return Sketch(tuple(np.float32(stroke) for stroke in strokes))


def path_of(*sketches, steps=12):
    return PenPath.from_stroke5(torch.from_numpy(stroke5.from_sketches(sketches, steps)))


@pytest.fixture
def pen(device, monkeypatch):
    monkeypatch.setattr(decoder, "ROUND_STEPS", 1)
    network = new_networks(device, recipe="spatial").G_S
    torch.manual_seed(0)
    return network, network.scene(torch.randn(3, 8, 16, 16).to(device))


def test_a_path_holds_absolute_places_and_turns_back_into_its_stroke_5(data):
    path = path_of(sketch_of(BAR, [(0.3, 0.1)], BAR[::-1]), steps=7)
    assert path.actions.tolist() == [[JUMP, DRAW, JUMP, JUMP, DRAW, END, END]]
    assert path.real_steps().tolist() == [[True] * 6 + [False]]
    torch.testing.assert_close(path.positions[0, :5], torch.tensor([*BAR, (0.3, 0.1), *BAR[::-1]]))
    points = batch_of(data, 6)["sketches"]
    torch.testing.assert_close(PenPath.from_stroke5(points).stroke5(), points)


def test_rendered_ink_is_where_opencv_puts_it_and_not_where_the_pen_jumps():
    sketch = sketch_of(SQUARE, [(0.6, 0.4), (0.4, 0.7)])
    ours, blank = render(path_of(sketch, Sketch(())), 64)[:, 0].numpy()
    away = raster.distance_to(expected := raster.ink(sketch.strokes, 64, 0.004) > 100)
    assert ours[expected].min() > 0.5
    assert ours[away > 2].max() < 0.1 and not ours[away > 4].any() and not blank.any()


def test_the_gradient_of_rendered_ink_moves_a_line_onto_its_target():
    target, path = render(path_of(sketch_of(BAR)), 64), path_of(sketch_of(np.add(BAR, (0, 0.015))))
    positions = path.positions.requires_grad_()
    (render(path, 64) - target).square().sum().backward()
    assert (positions.grad[0, :2, 1] > 10 * positions.grad[0, :2, 0].abs()).all()
    assert not positions.grad[0, 2:].any()


def test_a_segments_ink_falls_off_with_the_distance_to_it():
    start, end = torch.tensor([0.15, 0.7]), torch.tensor([0.8, 0.3])
    cells = (torch.cartesian_prod(torch.arange(16), torch.arange(16)).flip(1) + 0.5) / 16
    distance = torch.cdist(cells, torch.lerp(start, end, torch.linspace(0, 1, 2000)[:, None])).amin(1)
    expected = (1 - (16 * distance / 1.25) ** 2).relu()
    torch.testing.assert_close(
        segment_ink(start[None], end[None], centres(16, start.device)).flatten(), expected, atol=1e-3, rtol=0
    )


def test_eq_2_is_the_likelihood_of_actions_cells_and_offsets_by_n_max(pen, device):
    network, scene = pen
    path = PenPath(*(part.to(device) for part in path_of(sketch_of(SQUARE, BAR), sketch_of(BAR), sketch_of(SQUARE))))
    pens, there, action = network.pens(scene, path), *(part[path.real_steps()] for part in path)
    hidden, moves = network.hidden(scene, pens), action != END
    plan, cell = network.planned(hidden, action), (there[:, 0] * 16).long() + 16 * (there[:, 1] * 16).long()
    mean, log_scale = network.within(scene, pens, plan, cell)
    standard = ((there - mean) * 16 / log_scale.exp()).double()
    offsets = (standard.sigmoid() * (-standard).sigmoid() / log_scale.exp()).log().sum(1)
    cells = D.Categorical(logits=network.cell_logits(scene, pens, plan)).log_prob(cell)
    likelihood = D.Categorical(logits=network.action(hidden)).log_prob(action).sum() + (cells + offsets)[moves].sum()
    lines = D.Bernoulli(logits=scene.lines, validate_args=False).log_prob(render(path, 32)[:, 0]).mean()
    assert pens.counts == [8, 3, 6]
    ours = network.loss(scene, path, torch.zeros_like(path.positions))
    torch.testing.assert_close(ours, -likelihood.float() / (3 * 12) - decoder.LINES_WEIGHT * lines, rtol=1e-4, atol=0)


def test_a_step_knows_nothing_of_later_steps_or_other_sketches(pen, device):
    network, scene = pen
    first, second = (
        network.hidden(scene, network.pens(scene, PenPath(*(part.to(device) for part in path_of(*sketches)))))
        for sketches in (
            [sketch_of(BAR), sketch_of(SQUARE), sketch_of(BAR)],
            [sketch_of(BAR[::-1]), sketch_of([*SQUARE[:2], (0.1, 0.9), *SQUARE[3:]]), sketch_of(BAR)],
        )
    )
    same = torch.isclose(first, second, atol=1e-5).all(1)
    assert same.tolist() == [True, False, False] + [True] * 3 + [False] * 3 + [True] * 3


def test_the_drawing_loop_sees_what_teacher_forcing_on_its_drawing_does(pen, device, monkeypatch):
    network, scene = pen
    seen, hidden = [], network.hidden
    monkeypatch.setattr(network, "hidden", lambda *given: seen.append(hidden(*given)) or seen[-1])
    noise = Noise(3, slice(None), device).seed(0).uniform(1, 30, 4)
    path = network.draw(scene, noise, 1.0, eagerness_to_end=-1)
    real = path.real_steps()
    assert len(set(real.sum(1).tolist())) > 1 and (path.actions[:, 2:] == JUMP).any()
    while_drawing = torch.cat(seen)[real.T.nonzero()[:, 1].argsort(stable=True)]  # pens that have ended drop out
    torch.testing.assert_close(hidden(scene, network.pens(scene, path)), while_drawing, atol=1e-4, rtol=0)
    steered = network.steered(scene, path)
    assert torch.equal(steered.positions, path.positions) and steered.positions.requires_grad


def test_a_pen_that_wants_to_stop_still_draws_a_line(pen, device):
    network, scene = pen
    path = network.draw(scene, Noise(3, slice(None), device).seed(0).uniform(2, 5, 4), 1.0, eagerness_to_end=99)
    assert path.actions.tolist() == [[JUMP, DRAW, END, END, END]] * 6


def test_choices_follow_their_logits():
    dice = torch.arange(0.5, 1000)[:, None] / 1000
    chosen = decoder._choose(torch.tensor([0.2, 0.0, 0.5, 0.3]).log().expand(1000, -1), dice)
    assert chosen.bincount().tolist() == [200, 0, 500, 300]
    assert decoder._choose(torch.tensor([[0.0, 1, 0]] * 2).log(), torch.tensor([[0], [1 - 2**-24]])).tolist() == [1, 1]


def strokes_of(sketch):
    return [np.round(stroke.astype(float), 3).tolist() for stroke in sketch.strokes]


def test_the_try_that_draws_every_line_once_wins_and_loses_its_useless_strokes():
    whole, stray = sketch_of(SQUARE, BAR), [(0.3, 0.65), (0.7, 0.7)]
    lines = render(path_of(whole), 64)[0, 0].numpy()
    twice, astray = sketch_of([*SQUARE, *SQUARE], BAR), sketch_of(SQUARE, [*BAR, *stray])
    for worse in (sketch_of(SQUARE), sketch_of(SQUARE[:4], BAR), twice, astray, Sketch(())):
        assert strokes_of(choice.best([worse, whole, worse], lines, 0.5)) == strokes_of(whole)
    assert strokes_of(choice.best([sketch_of(SQUARE, BAR, stray, BAR[::-1])], lines, 0.5)) == strokes_of(whole)


def test_the_last_fifth_of_the_tries_stop_with_the_others_and_nothing_else_changes(pen, device, monkeypatch):
    network, scenes = pen
    scene, noise = scenes._make(part[:1] for part in scenes), torch.rand(1, 10, 60, decoder.NOISE_PER_STEP).to(device)
    cut = network.draw(scene, noise, 1.0, -1.5)
    monkeypatch.setattr(decoder, "TRIES_A_STRAGGLER", 11)
    whole = network.draw(scene, noise, 1.0, -1.5)
    lengths, all_along = ((path.actions != END).sum(1) for path in (cut, whole))
    assert torch.equal(lengths, all_along.minimum(all_along.sort().values[7] + 1))
    assert not torch.equal(lengths, all_along)
    assert torch.equal(cut.positions[cut.actions != END], whole.positions[cut.actions != END])


def test_each_scene_has_its_own_stragglers():
    scene, action = torch.tensor([0, 0, 0, 1, 1, 1, 1]), torch.tensor([DRAW, END, JUMP, DRAW, DRAW, END, JUMP])
    assert decoder._going_on(scene, action, tries=10).tolist() == [3, 4, 6]
