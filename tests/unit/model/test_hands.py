"""A hand is taken out of its sketches, learnt by the pen, and told from others by the validation score."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks import traits
from photo2strokes import Sketch, Sketcher
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.writers.drawing_format import ndjson_row
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.synthetic.doodles import doodle
from photo2strokes.data_shards.synthetic.hands import HANDS
from photo2strokes.model.builtin import BUILTIN_FOLDERS
from photo2strokes.model.drawing import Model
from photo2strokes.model.freehand import detail, terms, warp
from photo2strokes.model.freehand.pen import critique, exercises, guides, rollout
from photo2strokes.model.freehand.pen.network import DRAW, JUMP
from photo2strokes.model.noise import Noise
from photo2strokes.model.objective import Objective, Weights
from photo2strokes.model.training.likeness import histograms, likeness
from photo2strokes.model.training.optimizer import Optimizer
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import (
    CPU,
    ROOT,
    assert_refused,
    changed_networks,
    command,
    new_networks,
    objective_of,
    train_locally,
)

CIRCLE = Sketch((np.float32([(0.5 + 0.4 * np.cos(a), 0.5 + 0.4 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 200)]),))


def doodles(name, count, seed):
    random = np.random.default_rng(seed)
    return [HANDS[name](doodle(random), random) if name else doodle(random) for _ in range(count)]


def packed(sketches, folder):
    large = [sketch.transformed(1024, 0, (1024, 1024)) for sketch in sketches]
    (folder / "a.ndjson").write_bytes(b"".join(ndjson_row(each.strokes, str(n)) for n, each in enumerate(large)))
    return pack(sources.from_files(None, [str(folder / "a.ndjson")]), str(folder / "set"), Preprocessing(), HeldOut())[
        0
    ]


@pytest.mark.parametrize("name", ["zigzag", "dashed", "sketchy", "twice"])
def test_guide_lines_mostly_show_the_shape_and_not_the_hand(name):
    random, girth = np.random.default_rng(0), 2 * np.pi * 0.4 * 512
    (ring,) = CIRCLE.strokes
    drawn = Sketch((ring, ring + 0.006)) if name == "twice" else HANDS[name](CIRCLE, random)
    made = [guides.guide_lines([512 * stroke for stroke in drawn.strokes], random) for _ in range(15)]
    assert np.median([len(lines) for lines in made]) <= 2
    assert np.median([Sketch(tuple(lines)).ink_length for lines in made]) == pytest.approx(girth, rel=0.06)

    def off_the_ring(lines):
        return abs(np.hypot(*(np.concatenate(lines) - 256).T) - 0.4 * 512).mean()

    missed = off_the_ring([512 * s for s in drawn.strokes]) if name == "sketchy" else 0  # long strokes that lie aside
    assert np.median(list(map(off_the_ring, made))) < np.hypot(4, missed)


def test_a_stroke_too_long_for_a_row_is_learnt_in_pieces_each_with_its_own_lines(monkeypatch):
    monkeypatch.setattr(exercises, "SMALL_CHANCE", 0)
    random = np.random.default_rng(0)
    row = exercises.exercises([HANDS["zigzag"](CIRCLE, random)], random)
    moves, points = (rows[rows[:, -1] >= 0] for rows in (row["pen_moves"], row["pen_points"]))
    assert len(moves) > exercises.MOVES / 2 and len(set(moves[:, -1])) > 1
    apart = np.linalg.norm(points[:, None, :2] - moves[:, :2], axis=2)
    assert np.where(points[:, -1:] == moves[:, -1], apart, np.inf).min(1).max() < 30


def test_packing_keeps_a_line_finer_than_n_max_points_allow(tmp_path):
    fine = [hand.bent(hand.divided(sketch), 0.002, 90, np.random.default_rng(0)) for sketch in doodles(None, 12, 0)]
    manifest = packed(fine, tmp_path)
    coarse, kept = (list(shards.read_sketches(manifest, "train", fine=flag)) for flag in (False, True))
    assert traits.measured("scalloped", kept) == pytest.approx(traits.measured("scalloped", fine), abs=0.01)
    assert sum(s.point_count for s in kept) > 2 * sum(s.point_count for s in coarse)


def test_likeness_prefers_each_hands_own_drawings_of_other_things():
    ours, theirs = (
        {name: list(map(histograms, doodles(name, 20, seed))) for name in (None, *HANDS)} for seed in (0, 1)
    )
    for name, teacher in theirs.items():
        rated = {other: likeness(drawn, teacher) for other, drawn in ours.items()}
        assert max(rated, key=rated.get) == name and rated[name] > 0.25


def test_a_run_takes_its_edges_from_its_starting_model_even_when_resumed(data, tmp_path, quick_validation):
    start, _ = train_locally(data, recipe="freehand", steps=2)
    start.save(folder := str(tmp_path / "start"))
    how = {"recipe": "freehand", "steps": 4, "validations": 2, "init_from": folder}
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("photo2strokes.data_shards.photos.line_map.edge_map")
        whole, recorder = train_locally(data, folder=tmp_path, **how)
        resumed, _ = train_locally(data, resume_from=recorder.checkpoints[2], **how)
    assert all(map(torch.equal, resumed.nets.parameters(), whole.nets.parameters()))
    assert [len(report.grid) // 193 for report in recorder.reports if report.grid is not None] == [3, 4, 4]


def test_sketches_alone_teach_only_the_pen_of_a_model_that_has_seen_photos(
    data, sketches_only, tmp_path, quick_validation
):
    train_locally(data, recipe="freehand", steps=1)[0].save(folder := str(tmp_path / "start"))
    model, recorder = train_locally(sketches_only, init_from=folder, steps=2)
    assert changed_networks(model, Model.load(folder).nets) == {"G_S", "D_S"}
    assert changed_networks(SimpleNamespace(nets=model.nets.G_S), Model.load(folder).nets.G_S) == {"pen"}
    assert {name for r in recorder.reports for name in r.metrics if "loss/" in name} == {
        f"loss/{name}" for name in ("pen", "gan_moves", "D_S.moves", "cycle_moves", "generators", "discriminators")
    }


def test_without_photos_a_model_gets_no_credit_for_copying_a_hand_from_pictures_of_it(tmp_path):
    boxes = [np.float32([(0, 0), (1, 0), (1, n / 20), (0, n / 20), (0, 0)]) for n in range(5, 20)]
    manifest, shipped = packed([Sketch((box,)) for box in boxes], tmp_path), Sketcher.load().model
    validator = Validator.of(shipped, manifest)
    assert traits.measured("boxy", validator.targets) < 0.3 < 0.9 < traits.measured("boxy", validator.people)


def test_a_warp_moves_points_as_far_as_its_variance_says_and_neighbours_alike():
    moved = warp.Warp()
    moved.amplitude.data.fill_(0.05)  # bands of 3 and 2 pixels
    moves = moved(torch.tensor([[100.0, 100], [103, 100]]), torch.randn(20_000, *warp.NOISE_SHAPE)).detach()
    assert float(moves.square().mean()) == pytest.approx(13, rel=0.05)
    assert moved.variance().item() == pytest.approx(13)
    assert moves.diff(dim=1).square().mean() < 0.1


def trained_against_d_s(names, parts, latents, steps, gamma=30):
    """Trains parts of G_S on some terms alone. `latents` gives a step's stand-in for `Latents`."""
    nets = new_networks(recipe="freehand")
    chosen = tuple(term for term in objective_of("freehand").terms if term.name in names)
    objective, noise = Objective(chosen, Weights(0.01, 60, gamma)), Noise(4, slice(None), CPU)
    optimizer = Optimizer(nets, ("G_S", "D_S"), torch.float32)
    optimizer.momenta = {}
    own = [parameter for name, parameter in nets.named_parameters() if name.startswith(parts)]
    for step in range(steps):
        losses = objective.losses(SimpleNamespace(nets=nets, noise=noise.seed(step), **latents(nets, noise)))
        nets.zero_grad()
        losses["generators"].backward(inputs=own, retain_graph=True)
        if "discriminators" in losses:
            losses["discriminators"].backward(inputs=list(nets.D_S.parameters()))
        optimizer.step(2e-3 * (1 - step / steps), {})
    return nets


def as_paths(sketches):
    rows = torch.from_numpy(np.stack([sketch.rows() for sketch in sketches]))
    return 512 * rows[..., :2], torch.where(rows[..., 2].roll(1, 1) > 0, JUMP, DRAW)


def test_stretches_follow_a_line_across_small_gaps_and_never_across_large_ones(monkeypatch):
    monkeypatch.setattr(warp, "BLUR", 0)
    dashes = [np.float32([(x, 0.1), (x + 0.08, 0.1)]) for x in np.arange(0, 0.9, 0.1)]
    short = [np.float32([(0.5, y), (0.7, y)]) for y in np.arange(0.2, 1.05, 0.1)]
    found = warp.stretches(*as_paths([Sketch((*short, *dashes))]), Noise(1, slice(None), CPU).seed(0))[0]
    torch.testing.assert_close(found.diff(dim=1), torch.tensor([warp.STEP, 0]).expand(16, 7, 2), atol=0.01, rtol=0)
    assert np.ptp(found[:, 0, 0].numpy()) > 200 and (found[..., 1] - 51.2).abs().max() < 0.01


@pytest.mark.parametrize(("wobble", "least", "most"), [(0, 0, 1.5), (0.008, 3, 12)])
def test_d_s_bends_ruled_lines_only_if_the_sketches_lines_are_bent(wobble, least, most):
    ruled = hand.divided(Sketch(tuple(np.float32([(0, n / 9), (1, n / 9)]) for n in range(9))))
    random = np.random.default_rng(0)

    def latents(nets, noise):
        people, own = (as_paths([hand.bent(ruled, height, 12, random) for _ in range(4)]) for height in (wobble, 0))
        drawn = {"peoples_stretches": warp.stretches(*people, noise), "own_stretches": warp.stretches(*own, noise)}
        return {"drawn": SimpleNamespace(**drawn)}

    nets = trained_against_d_s(("gan_stretches", "cycle_warp"), "G_S.warp", latents, 200)
    assert least <= nets.G_S.warp.variance().sqrt() < most


@pytest.mark.parametrize(("peoples", "gamma", "learnt"), [(0.25, 0, 0.25), (0.75, 0, 0.75), (0.25, 3000, 0.5)])
def test_d_s_teaches_how_much_to_draw_and_cycle_plus_holds_it_to_the_edges(peoples, gamma, learnt):
    def curves():
        amounts = torch.randn(4, 1).mul(0.3).exp().expand(4, 40) * 0.008
        return torch.stack([torch.linspace(0, 1, 40).expand(4, 40), amounts], 2)

    def latents(nets, noise):
        return {"batch": {"curves": curves(), "log_covers": detail.log_cover(curves(), peoples)}}

    nets = trained_against_d_s(("gan_detail", "cycle_detail"), "G_S.detail", latents, 200, gamma)
    assert nets.G_S.detail.level(0.5) == pytest.approx(learnt, abs=0.07)
    assert (nets.G_S.detail.level(0), nets.G_S.detail.level(1)) == (0, 1)


@pytest.mark.parametrize("term", ["gan_moves", "cycle_moves"])
def test_d_s_alone_or_cycle_plus_alone_teaches_a_pen_to_keep_to_its_lines(term, monkeypatch):
    monkeypatch.setattr(critique, "MOVES", 6)
    random = np.random.default_rng(0)
    hatching = Sketch(tuple(np.float32([(x, 0.1), (x, 0.9)]) for x in (0.2, 0.5, 0.8)))
    rows = [exercises.exercises([hatching], random) for _ in range(4)]
    batch = {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}
    batch["pen_lines"] = torch.from_numpy(rollout.padded([100 * CIRCLE.strokes[0][::8]] * 16, 25)).unflatten(0, (4, 4))

    def latents(nets, noise):
        return {"drawn": nets.without_gradient(batch, noise)}

    def off_the_lines(nets):
        drawn = SimpleNamespace(nets=nets, **latents(nets, Noise(4, slice(None), CPU).seed(0)))
        return terms.move_loss(drawn)

    taught = trained_against_d_s((term,), "G_S.pen.preferences", latents, 20)
    assert off_the_lines(taught) < 0.6 * off_the_lines(new_networks(recipe="freehand"))


def test_each_shipped_hand_has_its_trait_and_another_name_is_refused():
    photo = ROOT / "jobs" / "common" / "demo_photos" / "dog.webp"
    plain = Sketcher.load().draw(photo).fitted(0.07)
    for name in ("sketchy", "angular", "one-line"):
        drawn = Sketcher.load(f"builtin:{name}").draw(photo).fitted(0.07)
        start, end, goal = (traits.measured(name, each) for each in ([plain], [drawn], doodles(name, 20, 0)))
        assert (end - start) / (goal - start) > 0.3, name
    assert len(drawn.strokes) <= 3
    assert_refused(command("draw", photo, "--model", "builtin:bold", "--out", "a.svg"), "there are builtin:angular, ")


@pytest.mark.slow
def test_the_shipped_model_learns_a_hand_from_sketches_alone_and_the_score_prefers_it(tmp_path):
    teacher, shipped = doodles("dashed", 100, 0), Sketcher.load()
    how = {"recipe": "freehand", "size": "small", "steps": 70, "batch": 2, "init_from": BUILTIN_FOLDERS["builtin"]}
    model, recorder = train_locally(packed(teacher, tmp_path), **how)
    photos = [shipped.read(file).pixels for file in (ROOT / "jobs" / "common" / "demo_photos").iterdir()]
    before, after = (traits.measured("dashed", each.draw(photos, range(6))) for each in (shipped.model, model))
    assert (after - before) / (traits.measured("dashed", teacher) - before) > 0.8
    first, last = (report.score for report in recorder.reports if report.score is not None)
    assert last > 1.3 * first
