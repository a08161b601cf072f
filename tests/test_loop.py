import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from photo2strokes.data_shards import shards, stroke5
from photo2strokes.data_shards.errors import TrainingError
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.stream import Share, TrainingStream
from photo2strokes.model import loop
from photo2strokes.model.drawing import Model
from photo2strokes.model.objective import Weights
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.settings import Settings
from photo2strokes.model.step import Stepper
from tests.helpers import batch_of, flat, new_networks, new_stepper, relative_error, train_locally


def weights(model):
    return flat(model.nets.parameters())


def test_a_run_changes_all_ten_networks_and_reports_every_term(data, device):
    model, recorder = train_locally(data, device, steps=4)
    untrained = dict(new_networks().named_children())
    assert len(untrained) == 10
    for name, network in model.nets.named_children():
        assert not torch.equal(flat(network.parameters()), flat(untrained[name].parameters())), name
    losses, validation = recorder.reports
    assert {f"loss/{term.name}" for term in RECIPES["paper"].terms} | {"samples_per_second"} < losses.metrics.keys()
    assert (validation.step, validation.done) == (4, 1)
    assert 0 <= validation.metrics["validation/score"] <= 1


def test_a_resumed_run_ends_where_an_undisturbed_one_does(data, device, tmp_path):
    whole, recorder = train_locally(data, device, tmp_path, steps=14, validations=2)
    resumed, later = train_locally(data, device, resume_from=recorder.checkpoints[7], steps=14, validations=2)
    assert [report.step for report in later.reports] == [14, 14]
    if device.type == "cpu":
        assert torch.equal(weights(resumed), weights(whole))
    else:  # a GPU adds in no fixed order
        halfway = weights(Model.load(recorder.checkpoints[7]))
        assert relative_error(weights(resumed) - halfway, weights(whole) - halfway) < 0.1


def test_the_seed_decides_the_run(data):
    first, again, other = (weights(train_locally(data, steps=3, seed=seed)[0]) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_links_between_photos_and_sketches_change_no_weight(data, tmp_path):
    copy = replace(data, url=str(shutil.copytree(data.url, tmp_path / "copy")))
    unlinked = tuple(shard for shard in data.shards if shard.kind != "links")
    links = list(shards.read_records(data, "train", "links"))
    others = np.random.default_rng(0).permutation([link["photo.txt"].decode() for link in links])
    wrong = [shards.link_record(link["__key__"], photo) for link, photo in zip(links, others, strict=True)]
    shuffled = replace(copy, shards=(*unlinked, shards.write_shard(copy.url, "train", "links", 0, wrong)))
    removed = replace(copy, shards=unlinked)
    assert len({data.hash, shuffled.hash, removed.hash}) == 3

    expected = weights(train_locally(data, steps=10)[0])
    for changed in (shuffled, removed):
        assert torch.equal(weights(train_locally(changed, steps=10)[0]), expected)


def test_the_full_objective_can_overfit_a_few_sketches(data):
    defaults = Settings()
    objective = RECIPES["paper"].objective(Weights(defaults.alpha, defaults.lambda_, defaults.gamma), has_photos=True)
    stepper = Stepper(new_networks(), objective, Share(9), seed=0, capture=False)
    shapes = [
        [[(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)]],
        [[(2, 0), (4, 3), (0, 3), (2, 0)], [(2, 3), (2, 6)]],
        [[(0, 4), (1, 0), (2, 4)], [(3, 0), (4, 4)], [(5, 2), (7, 2)]],
    ]
    few = [Sketch.from_strokes(strokes).fitted(0.3) for strokes in shapes]
    points = torch.from_numpy(stroke5.from_sketches(few, 20))
    batch, steps = batch_of(data, 9) | {"sketches": points.repeat(3, 1, 1)}, 1000
    for step in range(steps):
        stepper.step(batch, step, loop.learning_rate(1e-2, step, step / steps))
    with torch.no_grad():
        drawn = stepper.nets.redraw(points, stepper.nets.drawing_noise(stepper.noise, 20)[:3], temperature=0.01)
    for sketch, again in zip(few, drawn.numpy(), strict=True):
        np.testing.assert_allclose(stroke5.to_sketch(again).rows(), sketch.rows(), atol=0.02)


def test_no_weight_changes_from_the_first_loss_that_is_not_finite(data, device):
    stepper, batch = new_stepper(Share(4), device, capture=device.type == "cuda"), batch_of(data, 4)
    stepper.step(batch, 0, 1e-3)
    before = flat(stepper.parameters)
    stepper.step(batch | {"edges": batch["edges"] * torch.nan}, 1, 1e-3)
    stepper.step(batch, 2, 1e-3)
    assert torch.equal(flat(stepper.parameters), before)


def test_a_loss_that_is_not_finite_stops_the_run_and_is_named(data, device, monkeypatch, tmp_path):
    clean = TrainingStream.batch

    def poisoned(stream, step):
        batch = clean(stream, step)
        return batch | {"edges": batch["edges"] * np.nan} if step == 2 else batch

    monkeypatch.setattr(TrainingStream, "batch", poisoned)
    with pytest.raises(TrainingError, match=r"^stopped before update 3: loss/cycle_edges is nan$"):
        train_locally(data, device, tmp_path / "checkpoints", steps=5)
    assert not (tmp_path / "checkpoints").exists()


def test_sketches_alone_train_only_their_vae_and_can_start_a_run_with_photos(sketches_only, data, device, tmp_path):
    model, _ = train_locally(sketches_only, device, steps=3)
    untrained = new_networks()
    changed = {
        n
        for n, net in model.nets.named_children()
        if not torch.equal(flat(net.parameters()), flat(getattr(untrained, n).parameters()))
    }
    assert changed == {"E_S", "G_S"}
    assert not model.config.saw_photos
    model.save(str(tmp_path))
    later, _ = train_locally(data, device, init_from=str(tmp_path), steps=1, seed=5, learning_rate=1e-7)
    assert later.config.saw_photos
    assert relative_error(weights(later), weights(model)) < 1e-5
