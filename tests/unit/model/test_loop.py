import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from photo2strokes.common.errors import TrainingError
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.distributed import preflight
from photo2strokes.model.drawing import Model
from photo2strokes.model.networks import mean_of
from photo2strokes.model.objective import Weights
from photo2strokes.model.spatial import decoder
from photo2strokes.model.style import Style
from photo2strokes.model.training import clock, loop, optimizer
from photo2strokes.model.training.position import Position
from photo2strokes.model.training.settings import Settings
from photo2strokes.model.training.step import Stepper
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import (
    Recorder,
    batch_of,
    changed_networks,
    flat,
    new_networks,
    new_stepper,
    objective_of,
    relative_error,
    train_locally,
)

pytestmark = pytest.mark.usefixtures("quick_validation")
every_family = pytest.mark.parametrize("recipe", ["spatial", "freehand", "paper"])


def weights(model):
    return flat(model.nets.parameters())


def test_a_run_changes_all_ten_networks_and_reports_every_term(data, device):
    model, recorder = train_locally(data, device, steps=4)
    untrained = dict(new_networks().named_children())
    assert len(untrained) == 10
    for name, network in model.nets.named_children():
        assert not torch.equal(flat(network.parameters()), flat(untrained[name].parameters())), name
    losses, validation = recorder.reports
    assert {f"loss/{term.name}" for term in objective_of("paper").terms} | {
        "samples_per_second"
    } < losses.metrics.keys()
    assert (validation.step, validation.done) == (4, 1)
    assert 0 <= validation.metrics["validation/score"] <= 1


@every_family
def test_a_resumed_run_ends_where_an_undisturbed_one_does(data, device, tmp_path, recipe):
    whole, recorder = train_locally(data, device, tmp_path, steps=6, validations=2, recipe=recipe)
    resumed, later = train_locally(
        data, device, resume_from=recorder.checkpoints[3], steps=6, validations=2, recipe=recipe
    )
    assert [report.step for report in later.reports] == [6, 6]
    if device.type == "cpu":
        assert torch.equal(weights(resumed), weights(whole))
    else:  # a GPU adds in no fixed order
        halfway = weights(Model.load(recorder.checkpoints[3]))
        assert relative_error(weights(resumed) - halfway, weights(whole) - halfway) < 0.1


def test_a_run_that_is_asked_to_stop_saves_at_that_step_and_resumes_exactly(data, tmp_path):
    settings = {"steps": 14, "validations": 2}
    _, recorder = train_locally(data, folder=tmp_path, stop_after=9, **settings)
    saved = [Position.read(folder) for folder in recorder.checkpoints.values()]
    assert [(each.step, each.score is None, each.is_end) for each in saved] == [(7, False, False), (9, True, False)]
    resumed, later = train_locally(data, folder=tmp_path, resume_from=recorder.checkpoints[9], **settings)
    assert torch.equal(weights(resumed), weights(train_locally(data, **settings)[0]))
    assert Position.read(later.checkpoints[14]).is_end


def test_a_long_run_also_saves_between_validations(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "MAX_SECONDS_UNSAVED", 0)
    assert list(train_locally(data, folder=tmp_path, steps=25)[1].checkpoints) == [10, 20, 25]


def test_the_shares_of_time_count_each_chore_from_the_first_step_on(data, monkeypatch):
    now, step, report = [0], Stepper.step, Recorder.report
    monkeypatch.setattr(Stepper, "step", lambda *given: now.append(now[-1] + 1) or step(*given))
    monkeypatch.setattr(Recorder, "report", lambda *given: now.append(now[-1] + 3) or report(*given))
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: now[-1]))
    metrics = train_locally(data, steps=20)[1].reports[-1].metrics
    assert [metrics[f"time_share/{chore}"] for chore in clock.PHASES] == [0, 6 / (19 + 6), 0, 0]


def test_a_long_wait_does_not_use_up_the_minutes(data, monkeypatch):
    steps, step = [], Stepper.step  # a second a step, and an hour away in the 16th
    monkeypatch.setattr(Stepper, "step", lambda *given: steps.append(1) or step(*given))
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: len(steps) + 3600 * (len(steps) > 15)))
    assert train_locally(data, minutes=1.5)[1].reports[-1].step == 60  # 9 s, 2 × 9 + 30 s, and 40 s


def test_the_seed_decides_the_run(data):
    first, again, other = (weights(train_locally(data, steps=3, seed=seed)[0]) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@every_family
def test_links_between_photos_and_sketches_change_no_weight(data, tmp_path, recipe):
    copy = replace(data, url=str(shutil.copytree(data.url, tmp_path / "copy")))
    unlinked = tuple(shard for shard in data.shards if shard.kind != "links")
    links = list(shards.read_records(data, "train", "links"))
    others = np.random.default_rng(0).permutation([link["photo.txt"].decode() for link in links])
    wrong = [shards.link_record(link["__key__"], photo) for link, photo in zip(links, others, strict=True)]
    shuffled = replace(copy, shards=(*unlinked, shards.write_shard(copy.url, "train", "links", 0, wrong)))
    removed = replace(copy, shards=unlinked)
    assert len({data.hash, shuffled.hash, removed.hash}) == 3

    expected = weights(train_locally(data, steps=2, recipe=recipe)[0])
    for changed in (shuffled, removed):
        assert torch.equal(weights(train_locally(changed, steps=2, recipe=recipe)[0]), expected)


@pytest.mark.slow
def test_the_full_objective_can_overfit_a_few_sketches(data):
    """The pen's states must all be right. Of the offsets, a few may stay in a wide component of the mixture."""
    defaults = Settings(recipe="paper").resolved()
    objective = objective_of("paper", Weights(defaults.alpha, defaults.lambda_, defaults.gamma))
    shapes = [
        [[(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)]],
        [[(2, 0), (4, 3), (0, 3), (2, 0)], [(2, 3), (2, 6)]],
        [[(0, 4), (1, 0), (2, 4)], [(3, 0), (4, 4)], [(5, 2), (7, 2)]],
    ]
    few = [Sketch.from_strokes(strokes).fitted(0.3) for strokes in shapes]
    points = torch.from_numpy(stroke5.from_sketches(few, 8))
    batch, steps = batch_of(data, 6) | {"sketches": points.repeat(2, 1, 1)}, 400
    stepper = Stepper(new_networks(), objective, WorkerBatch(6), seed=0, fast="off")
    for step in range(steps):
        stepper.step(batch | {"edges": batch["edges"][:, :8]}, step, loop.learning_rate(1e-2, step, step / steps))
    with torch.no_grad():
        drawn = stepper.nets.draw(mean_of(stepper.nets.E_S(points)), [0, 1, 2], 8, Style(temperature=0.01))
    assert [list(map(len, sketch.strokes)) for sketch in drawn] == [list(map(len, strokes)) for strokes in shapes]
    misses = [np.abs(np.diff(ours.rows() - true.rows(), axis=0)).max(1) for ours, true in zip(drawn, few, strict=True)]
    assert np.median(np.concatenate(misses)) < 0.01  # of the page; the offsets themselves are about 0.3


@every_family
def test_no_weight_changes_from_the_first_loss_that_is_not_finite(data, device, recipe):
    stepper, batch = new_stepper(WorkerBatch(4), device, fast="on", recipe=recipe), batch_of(data, 4, recipe=recipe)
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
    assert changed_networks(model, new_networks()) == set(model.config.learnt) == {"E_S", "G_S"}
    assert not model.config.draws
    model.save(str(tmp_path))
    later, _ = train_locally(data, device, init_from=str(tmp_path), steps=1, seed=5)
    assert later.config.draws
    assert changed_networks(later, model.nets).isdisjoint({"E_S", "G_S"})


@pytest.fixture
def painter(sketches_only, tmp_path):
    """A `spatial` model that has seen no photo, like the one that ships."""
    train_locally(sketches_only, steps=3, recipe="spatial")[0].save(str(tmp_path / "first"))
    return str(tmp_path / "first")


def test_networks_that_the_first_model_lacks_warm_up_alone_also_after_a_resume(painter, data, tmp_path, monkeypatch):
    first = Model.load(painter)
    assert first.config.learnt == ("E_I", "E_S", "G_S", "T_IS")
    assert (first.config.draws, first.config.imagines) == (True, False)
    settings = {"steps": 20, "validations": 1, "batch": 2}
    monkeypatch.setattr(loop, "STEPS_PER_REPORT", {"cpu": 1})
    monkeypatch.setattr(loop, "MAX_SECONDS_UNSAVED", 0)
    whole, recorder = train_locally(data, folder=tmp_path, init_from=painter, **settings)
    changed = {step: changed_networks(Model.load(recorder.checkpoints[step]), first.nets) for step in (2, 3)}
    assert changed[2] == {"G_I", "T_SI", "D_I", "D_S", "D_IS", "D_SI"}
    assert len(changed[3]) == 10
    resumed, later = train_locally(data, resume_from=recorder.checkpoints[1], **settings)
    assert torch.equal(weights(resumed), weights(whole))
    scores = {report.step: report.metrics["validation/score"] for report in later.reports if report.grid is not None}
    assert list(scores) == [2, 20] and scores[2] == Validator(data).value_of(first)


def test_a_pen_that_is_fed_nan_does_not_crash_before_the_loss_can_be_named(data, device):
    stepper = new_stepper(WorkerBatch(4), device, recipe="spatial")
    nn.init.constant_(next(stepper.nets.E_I.parameters()), torch.nan)
    values = stepper.step(batch_of(data, 4, recipe="spatial"), 0, 1e-3)
    assert values[stepper.names.index("loss/painted")].isnan() and stepper.optimizer.halted


def test_the_first_model_competes_with_the_runs_checkpoints(trained, data, tmp_path):
    _, recorder = train_locally(data, folder=tmp_path, init_from=trained, steps=2)
    assert recorder.reports[0].step == 0
    assert recorder.reports[0].metrics["validation/score"] == Validator(data).value_of(Model.load(trained))
    assert torch.equal(weights(Model.load(recorder.checkpoints[0])), weights(Model.load(trained)))


@pytest.mark.parametrize("recipe", ["spatial-no-gan", "spatial-no-translator"])
def test_a_model_starts_any_recipe_of_its_family(trained, data, tmp_path, recipe):
    settings = preflight.like_model(Settings(init=trained, recipe=recipe), trained)
    _, recorder = train_locally(data, folder=tmp_path, init_from=trained, steps=1, recipe=settings.recipe)
    start = Model.load(recorder.checkpoints[0])
    assert start.config.recipe == recipe and ("T_IS" in start.config.learnt) == (recipe == "spatial-no-gan")
    assert torch.equal(flat(start.nets.G_S.parameters()), flat(Model.load(trained).nets.G_S.parameters()))
    assert not any(name.startswith("loss/gan") for report in recorder.reports for name in report.metrics)


def test_a_set_without_photos_leaves_the_networks_that_it_cannot_train_as_they_were(trained, sketches_only):
    model, _ = train_locally(sketches_only, init_from=trained, steps=2)
    assert changed_networks(model, Model.load(trained).nets) == {"E_I", "E_S", "G_S", "T_IS"}
    assert len(model.config.learnt) == 10


def test_gradient_shares_are_each_terms_part_of_a_networks_gradient(data):
    stepper, batch = new_stepper(WorkerBatch(4), recipe="spatial"), batch_of(data, 4, recipe="spatial")
    shares = stepper.gradient_shares(batch, 0)
    for network in ("E_I", "G_I", "E_S", "G_S", "T_IS", "T_SI"):
        assert sum(share for name, share in shares.items() if name.endswith(network)) == pytest.approx(1)
    norms = {}
    for term in (term for term in stepper.objective.terms if term.name in ("photo_kl", "painted")):
        alone = Stepper(stepper.nets, replace(stepper.objective, terms=(term,)), WorkerBatch(4), seed=0, fast="off")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(decoder, "JITTER", 0)  # alone, a term would get other noise
            alone.backward(batch, 0)
            shares = stepper.gradient_shares(batch, 0)
        norms[term.name] = flat(parameter.grad for parameter in stepper.nets.E_I.parameters()).norm().item()
    assert shares["photo_kl/E_I"] / shares["painted/E_I"] == pytest.approx(
        norms["photo_kl"] / norms["painted"], rel=1e-3
    )


def test_the_bfloat16_step_has_the_plain_steps_losses_and_gradients(data, monkeypatch):
    monkeypatch.setattr("photo2strokes.model.training.step.has_bfloat16", lambda device: True)  # or else emulated
    plain, fast = (new_stepper(WorkerBatch(4), fast=fast, recipe="spatial-no-gan") for fast in ("off", "on"))
    batch = batch_of(data, 4, recipe="spatial")
    torch.testing.assert_close(fast.backward(batch, 0), plain.backward(batch, 0), rtol=0.01, atol=1e-3)
    assert 0 < relative_error(*(flat(p.grad for p in stepper.parameters) for stepper in (fast, plain))) < 0.03


def test_muon_brings_every_singular_value_near_1():
    for shape in [(24, 80), (80, 24)]:
        matrix = torch.randn(shape) * torch.logspace(0, -1.3, 24).view(*(24 if side == 24 else 1 for side in shape))
        left, _, right = torch.linalg.svd(matrix, full_matrices=False)
        in_own_basis = left.T @ optimizer._orthogonalised(matrix).float() @ right.T
        torch.testing.assert_close(in_own_basis, torch.eye(24), atol=0.35, rtol=0)
