"""Each equation against a value worked out another way, and where its gradients go."""

import pytest
import torch
from torch import distributions as D

from photo2strokes.model import objective
from photo2strokes.model.noise import Noise
from photo2strokes.model.objective import Latents
from photo2strokes.model.paper.mixture import Mixture, drawing_noise
from photo2strokes.model.spatial import decoder
from tests.support.helpers import CPU, batch_of, new_networks, objective_of

COUNT = 6


def reference_mixture(outputs, temperature=1.0):
    weights, mean_x, mean_y, log_x, log_y, raw = outputs[..., 3:].chunk(6, -1)
    x, y, rho = log_x.exp(), log_y.exp(), 0.999 * raw.tanh()
    covariance = torch.stack([x * x, rho * x * y, rho * x * y, y * y], -1).unflatten(-1, (2, 2))
    gaussians = D.MultivariateNormal(torch.stack([mean_x, mean_y], -1), temperature * covariance)
    return D.MixtureSameFamily(D.Categorical(logits=weights / temperature), gaussians)


def reference_kl(moments):
    mean, log_variance = moments.chunk(2, 1)
    return D.kl_divergence(D.Normal(mean, (log_variance / 2).exp()), D.Normal(0, 1)).mean()


@pytest.fixture
def forward(data, device):
    nets, batch = new_networks(device), batch_of(data, COUNT, device=device)
    latents = Latents(nets, batch, Noise(COUNT, slice(None), device).seed(1))
    return nets, batch, latents, objective_of("paper").losses(latents)


def test_the_mixtures_density_is_that_of_torch_distributions():
    outputs, offsets = torch.randn(4, 9, 3 + 6 * 5).double(), torch.randn(4, 9, 2).double()
    torch.testing.assert_close(
        Mixture.from_output(outputs).log_density(offsets), reference_mixture(outputs).log_prob(offsets)
    )


@pytest.mark.parametrize("temperature", [1.0, 0.4])
def test_sampled_points_follow_the_mixture(temperature):
    output, count = 0.7 * torch.randn(3 + 6 * 3), 200_000
    noise = drawing_noise(Noise(count, slice(None), CPU).seed(0), 1, 3)[:, 0]
    points = Mixture.from_output(output.expand(count, -1)).sample(noise, temperature)
    expected = reference_mixture(output, temperature).sample((count,))
    torch.testing.assert_close(points[:, :2].mean(0), expected.mean(0), atol=0.03, rtol=0)
    torch.testing.assert_close(points[:, :2].T.cov(), expected.T.cov(), atol=0.03, rtol=0.03)
    torch.testing.assert_close(points[:, 2:].mean(0), (output[:3] / temperature).softmax(0), atol=0.005, rtol=0)
    assert points[:, 2:].unique().tolist() == [0, 1]


def test_latents_are_the_encoders_gaussians_sampled(forward, device):
    nets, batch, latents, _ = forward
    noise = Noise(COUNT, slice(None), device).seed(1)
    photos = batch["photos"].permute(0, 3, 1, 2) / 255 * 2 - 1
    for ours, moments in [
        (latents.z_s, nets.E_S(batch["sketches"])),
        (latents.z_i, nets.E_I(photos)),
        (latents.z_edges, nets.E_S(batch["edges"])),
    ]:
        mean, log_variance = moments.chunk(2, 1)
        torch.testing.assert_close(ours, mean + log_variance.exp().sqrt() * noise.normal(16), atol=2e-3, rtol=0)


def test_eq_1_is_an_l1_and_a_kl(forward):
    nets, batch, latents, losses = forward
    photos = batch["photos"].permute(0, 3, 1, 2) / 255 * 2 - 1
    assert_equal(losses["photo_reconstruction"], (nets.G_I(latents.z_i) - photos).abs().sum() / photos.numel())
    assert_equal(losses["photo_kl"], reference_kl(nets.E_I(photos)))


def test_eq_2_counts_offsets_over_own_points_and_pens_over_all_steps(forward):
    nets, batch, latents, losses = forward
    total = 0
    for outputs, points in zip(nets.G_S(latents.z_s, batch["sketches"]), batch["sketches"], strict=True):
        own = int((points[:, 4] == 0).sum())
        assert 0 < own < len(points)
        offsets = reference_mixture(outputs[:own]).log_prob(points[:own, :2]).sum()
        pens = D.Categorical(logits=outputs[:, :3]).log_prob(points[:, 2:].argmax(-1)).sum()
        total -= (offsets + pens) / len(points)
    assert_equal(losses["sketch_reconstruction"], total / COUNT)
    assert_equal(losses["sketch_kl"], reference_kl(nets.E_S(batch["sketches"])))


def test_eq_3_and_4_are_the_usual_gan_losses(forward, device):
    nets, batch, x, losses = forward
    noise = Noise(COUNT, slice(None), device).seed(1)
    Latents(nets, batch, noise)  # takes the noise that comes before the drawing's
    drawn = nets.G_S.draw(nets.T_IS(x.z_i), nets.drawing_noise(noise, 20))
    for term, judge, real, fake in [
        ("gan_sketch", "D_S", batch["sketches"], drawn),
        ("gan_photo", "D_I", x.photos, nets.G_I(nets.T_SI(x.z_s))),
        ("gan_sketch_latent", "D_IS", x.z_s, nets.T_IS(x.z_i)),
        ("gan_photo_latent", "D_SI", x.z_i, nets.T_SI(x.z_s)),
    ]:
        on_real, on_fake = (getattr(nets, judge)(sample).sigmoid() for sample in (real, fake))
        assert_equal(losses[term], -on_fake.log().mean())
        assert_equal(losses[judge], -on_real.log().mean() - (1 - on_fake).log().mean())


def test_eq_5_goes_to_the_sketch_latent_and_back_and_there_again(forward):
    nets, _, x, losses = forward
    there = nets.T_IS(x.z_i)
    back = nets.T_SI(there)
    assert_equal(losses["cycle_edges"], (there - x.z_edges).abs().mean())
    assert_equal(losses["cycle_photo"], (x.z_i - back).abs().mean())
    assert_equal(losses["cycle_sketch"], (there - nets.T_IS(back)).abs().mean())


def test_eq_6_weighs_the_terms(forward):
    loss = forward[3]
    gans = loss["gan_sketch"] + loss["gan_photo"] + loss["gan_sketch_latent"] + loss["gan_photo_latent"]
    vae_i = loss["photo_reconstruction"] + 0.3 * loss["photo_kl"]
    vae_s = loss["sketch_reconstruction"] + 0.3 * loss["sketch_kl"]
    cycle = loss["cycle_edges"] + loss["cycle_photo"] + loss["cycle_sketch"]
    assert_equal(loss["generators"], gans + 2.0 * (vae_i + vae_s) + 0.7 * cycle)
    assert_equal(loss["discriminators"], loss["D_S"] + loss["D_I"] + loss["D_IS"] + loss["D_SI"])


def test_a_set_without_photos_keeps_only_the_sketch_vae():
    assert objective_of("paper", has_photos=False).terms == objective.VAE_SKETCH


def test_the_painted_terms_turn_each_synthetic_photo_into_its_own_sketch_and_back(data, monkeypatch):
    monkeypatch.setattr(decoder, "JITTER", 0)
    nets, batch, noise = new_networks(recipe="spatial"), batch_of(data, 2, recipe="spatial"), Noise(1, slice(None), CPU)
    x = Latents(nets, batch, Noise(2, slice(None), CPU).seed(1))
    losses = objective_of("spatial").losses(x)
    mocks, sketches = batch["synthetic_photos"].permute(0, 1, 4, 2, 3) / 255 * 2 - 1, batch["synthetic_targets"]
    each = [
        nets.sketch_loss(nets.T_IS(nets.E_I(mock[None])[:, :8]), sketch[None], noise)
        for mock, sketch in zip(mocks.flatten(0, 1), sketches.flatten(0, 1), strict=True)
    ]
    assert_equal(losses["painted"], sum(each) / 2)
    assert torch.equal(batch["sketches"], sketches[:, 0])
    assert_equal(losses["painted_photo"], 8 * (nets.G_I(nets.T_SI(x.z_s)) - mocks[:, 0, :3]).abs().mean())


def assert_equal(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=1e-3 if ours.is_cuda else 1e-5, atol=1e-6)
