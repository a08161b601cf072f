"""The hand-arranged networks against plain PyTorch."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks import plain_step
from photo2strokes.model.noise import Noise
from photo2strokes.model.paper import sketch_networks
from photo2strokes.model.paper.mixture import Mixture
from photo2strokes.model.paper.sketch_networks import lengths_of
from tests.support.helpers import CPU, batch_of, flat, new_networks, relative_error


def test_the_reader_is_a_bidirectional_lstm_over_each_sketchs_own_points(data):
    reader, points = new_networks().E_S, batch_of(data, 2 * sketch_networks.READ_TOGETHER + 1)["sketches"]
    points.requires_grad_()
    plain = nn.LSTM(5, 24, batch_first=True, bidirectional=True)
    plain.load_state_dict(
        reader.onward.state_dict() | {f"{k}_reverse": v for k, v in reader.backward.state_dict().items()}
    )
    lengths = (points[..., 4] == 0).sum(1)
    assert len(lengths.unique()) > 1
    _, (states, _) = plain(pack_padded_sequence(points, lengths, batch_first=True, enforce_sorted=False))
    ours, expected = reader(points), reader.head(torch.cat(tuple(states), -1))
    torch.testing.assert_close(ours, expected)
    found = torch.autograd.grad(ours.sin().sum(), [points, *reader.onward.parameters(), *reader.backward.parameters()])
    torch.testing.assert_close(
        found, torch.autograd.grad(expected.sin().sum(), [points, *plain.parameters()]), atol=1e-4, rtol=1e-4
    )


def test_a_sketch_ends_at_its_first_finished_point():
    states = torch.tensor([[0, 1, 2, 0, 2], [2, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
    assert lengths_of(nn.functional.one_hot(states + 2, 5).float()).tolist() == [2, 0, 5]


def test_below_its_cap_the_drawing_loop_has_the_points_and_gradients_of_a_plain_one(monkeypatch):
    monkeypatch.setattr(sketch_networks, "MAX_FEEDBACK_GRADIENT", 1e9)
    nets = new_networks().double()
    decoder, noise = nets.G_S, nets.drawing_noise(Noise(16, slice(None), CPU).seed(0), 12).double()
    with torch.no_grad():
        decoder.head.bias[2] = -2  # so that drawings go on for a while
    latents = torch.randn(16, 16, dtype=torch.float64, requires_grad=True)

    state = tuple(part[None] for part in decoder.initial(latents).tanh().chunk(2, -1))
    points = [torch.tensor([0.0, 0, 1, 0, 0]).double().expand(16, 5)]
    for step in range(12):
        hidden, state = decoder.lstm(torch.cat([points[-1], latents], -1)[None], state)
        points.append(Mixture.from_output(decoder.head(hidden[0])).sample(noise[:, step], 1.0))
    plain, ours = torch.stack(points[1:], 1), decoder.draw(latents, noise)

    last = lengths_of(plain).clamp(max=11)
    assert 0 < (last < 11).sum() < 16 and torch.equal(lengths_of(ours), lengths_of(plain))
    own = torch.arange(12) <= last[:, None]
    torch.testing.assert_close(ours[own], plain[own])
    # Only each sketch's last point is judged, so all that earlier steps receive comes back through the loop.
    expected, found = (
        torch.autograd.grad(p[torch.arange(16), last].sin().sum(), [latents, *decoder.parameters()])
        for p in (plain, ours)
    )
    assert relative_error(flat(found), flat(expected)) < 1e-10


def test_the_cap_keeps_a_chaotic_decoders_gradient_from_exploding(monkeypatch):
    nets = new_networks()
    with torch.no_grad():
        nets.G_S.lstm.weight_ih_l0[:, :2] *= 30
        nets.G_S.head.weight[3:] *= 8
        nets.G_S.head.bias[2] = -20
    noise = nets.drawing_noise(Noise(8, slice(None), CPU).seed(0), 100)

    def gradient():
        drawn = nets.G_S.draw(torch.zeros(8, 16), noise)
        return flat(torch.autograd.grad(drawn[:, -1, :2].tanh().mean(), list(nets.G_S.parameters()))).double().norm()

    capped = gradient()
    monkeypatch.setattr(sketch_networks, "MAX_FEEDBACK_GRADIENT", 1e30)
    assert 0 < 1000 * capped < gradient()


def test_teacher_forcing_on_a_drawing_gives_back_the_mixtures_that_drew_it():
    nets = new_networks()
    latents, noise = torch.randn(4, 16), nets.drawing_noise(Noise(4, slice(None), CPU).seed(0), 10)
    drawn = nets.G_S.draw(latents, noise)
    again = Mixture.from_output(nets.G_S(latents, drawn)).sample(noise[:, : drawn.shape[1]], 1.0)
    own = torch.arange(drawn.shape[1]) <= lengths_of(drawn)[:, None]
    torch.testing.assert_close(again[own], drawn[own])


def test_full_has_the_baselines_sizes():
    plain, ours = plain_step.Trainer(224, "cpu"), new_networks(size="full")
    for name, network in [*plain.g.items(), *plain.d.items()]:
        # The baseline has a bias before each instance norm, which the norm cancels.
        cancelled = sum(m.num_features for m in network.modules() if isinstance(m, nn.InstanceNorm2d))
        assert len(flat(getattr(ours, name).parameters())) == len(flat(network.parameters())) - cancelled, name
