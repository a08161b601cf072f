import pytest
import torch

from photo2strokes.model.noise import Noise
from photo2strokes.model.objective import Latents
from photo2strokes.model.paper.mixture import sketch_likelihood_loss
from photo2strokes.model.recipes import RECIPES
from tests.support.helpers import CPU, batch_of, changed_networks, new_networks, objective_of, train_locally

pytestmark = pytest.mark.usefixtures("quick_validation")
CODERS = {"E_I", "G_I", "E_S", "G_S"}
ALL_TEN = CODERS | {"T_IS", "T_SI", "D_I", "D_S", "D_IS", "D_SI"}


def names(recipe):
    return {term.name for term in objective_of(recipe).terms}


def test_each_ablation_lacks_what_its_name_says():
    assert names("spatial") == names("paper") | {"painted", "painted_photo"}
    assert names("spatial-no-painted") == names("paper")
    assert names("spatial") - names("spatial-no-gan") == {name for name in names("paper") if name.startswith("gan")}
    assert names("spatial") - names("spatial-no-cycle") == names("paper") - names("paper-no-cycle")
    assert names("paper") - names("paper-no-edge") == {"cycle_edges"}
    assert names("paper") - names("paper-no-cycle") == {"cycle_edges", "cycle_photo", "cycle_sketch"}
    assert names("paper-no-translator") == {"photo_reconstruction", "photo_kl", "sketch_reconstruction", "sketch_kl"}
    for ablation in ("no-gan", "no-edge", "no-cycle"):
        assert names("spatial") - names(f"spatial-{ablation}") == names("paper") - names(f"paper-{ablation}")
    assert {"gan_stretches", "cycle_warp"} - names("freehand-no-gan") == {"gan_stretches"}
    assert {"gan_stretches", "cycle_warp"} - names("freehand-no-cycle") == {"cycle_warp"}
    assert names("shortcut-cycle") - names("paper-no-translator") == {"photo_to_sketch", "sketch_to_photo"}
    assert {name for name in RECIPES if "pairs" in objective_of(name).needs} == {"pix2seq", "shortcut-cycle"}


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("spatial", ALL_TEN),
        ("freehand", ALL_TEN),
        ("freehand-no-gan", CODERS | {"T_IS", "T_SI"}),
        ("spatial-no-gan", CODERS | {"T_IS", "T_SI"}),
        ("spatial-no-cycle", ALL_TEN),
        ("spatial-no-painted", ALL_TEN),
        ("spatial-no-edge", ALL_TEN),
        ("spatial-no-translator", CODERS),
        ("paper-no-gan", CODERS | {"T_IS", "T_SI"}),
        ("paper-no-translator", CODERS),
        ("paper-no-edge", ALL_TEN),
        ("paper-no-cycle", ALL_TEN),
        ("pix2seq", {"E_I", "G_S"}),
        ("shortcut-cycle", CODERS),
    ],
)
def test_each_recipe_trains_its_own_networks(recipe, expected, data, device):
    model, _ = train_locally(data, device, steps=2, batch=2, recipe=recipe)
    assert changed_networks(model, new_networks(recipe=recipe)) == expected == set(model.config.learnt)


@pytest.mark.parametrize("recipe", ["spatial", "paper"])
def test_each_term_reaches_the_networks_that_it_names(recipe, data, device):
    nets, terms = new_networks(device, recipe=recipe), objective_of(recipe).terms
    latents = Latents(nets, batch_of(data, 3, device=device, recipe=recipe), Noise(3, slice(None), device).seed(0))
    losses, parameters = (
        objective_of(recipe).losses(latents),
        dict(nets.named_parameters()),
    )
    for term in terms:
        gradients = torch.autograd.grad(
            losses[term.name], list(parameters.values()), retain_graph=True, materialize_grads=True
        )
        reached = {name.split(".")[0] for name, gradient in zip(parameters, gradients, strict=True) if gradient.any()}
        assert reached - {getattr(term, "discriminator", None)} == set(term.trains.split()), term.name


def test_the_rivals_terms_cross_from_one_domain_to_the_other(data):
    nets, batch = new_networks(recipe="pix2seq"), batch_of(data, 4)
    x, sketches = Latents(nets, batch, Noise(4, slice(None), CPU).seed(0)), batch["sketches"]
    pix2seq, shortcut = (objective_of(name).losses(x) for name in ("pix2seq", "shortcut-cycle"))
    without_noise = nets.E_I(x.photos)[:, :16]
    torch.testing.assert_close(
        pix2seq["generators"], 2.0 * sketch_likelihood_loss(nets.G_S(without_noise, sketches), sketches)
    )
    torch.testing.assert_close(shortcut["photo_to_sketch"], sketch_likelihood_loss(nets.G_S(x.z_i, sketches), sketches))
    torch.testing.assert_close(shortcut["sketch_to_photo"], (nets.G_I(x.z_s) - x.photos).abs().mean())
