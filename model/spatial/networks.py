"""The `spatial` family's ten networks. Latents are grids, so that positions survive translation."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches import hand, stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.accelerate import mode
from photo2strokes.model.layers import Convolutions, Hourglass, Residual, moments_layer, patch_gan, photo_decoder
from photo2strokes.model.networks import Stroke5Networks
from photo2strokes.model.noise import Noise
from photo2strokes.model.spatial import choice, cues
from photo2strokes.model.spatial.decoder import NOISE_PER_STEP, PointingDecoder
from photo2strokes.model.spatial.family import GridSize
from photo2strokes.model.spatial.pen import PenPath, render
from photo2strokes.model.style import Style

BEND, BEND_FREQUENCY = 0.008, 8.0  # of the final warp; its amplitude is at temperature 1, as a fraction of the page
SIMPLIFY_TOLERANCE = 0.001
FAKES_TEMPERATURE = 0.6
# From detail 0 to 1: how far the END logit falls, and the factor by which the edges' contrast grows.
END_SPAN, CONTRAST_SPAN = 4.0, 9.0


class GridNetworks(Stroke5Networks):
    G_S: PointingDecoder

    DEFAULT_STYLE = Style(tries=16, temperature=0.8)
    CAPTURED_BY_DEFAULT, USES_MUON = False, True

    def __init__(self, size: GridSize) -> None:
        super().__init__()
        ink_side = 2 * size.grid
        self.E_I, self.G_I = _Encoder(cues.CHANNELS, size.image, size), photo_decoder(size.latent, size.width)
        self.E_S, self.G_S = nn.Sequential(_Ink(ink_side), _Encoder(1, ink_side, size)), PointingDecoder(size)
        self.T_IS, self.T_SI = _Translator(size), _Translator(size)
        self.D_I = _patch_gan(3, size.image, size)
        self.D_S = nn.Sequential(_Ink(ink_side), _patch_gan(1, ink_side, size))
        self.D_IS, self.D_SI = _patch_gan(size.latent, size.grid, size), _patch_gan(size.latent, size.grid, size)

    def shown(self, photo: Pixels, style: Style) -> Pixels:
        return cues.with_cues(photo, CONTRAST_SPAN ** (style.detail - 0.5))

    def drawing_noise(self, noise: Noise, steps: int, tries: int = 1) -> Tensor:
        return noise.uniform(tries, steps, NOISE_PER_STEP)

    def draw(self, latents: Tensor, seeds: Sequence[int], steps: int, style: Style) -> list[Sketch]:
        scene, noise = self.G_S.scene(latents), self.seeded_noise(seeds, steps, style.tries)
        path = self.G_S.draw(scene, noise, style.temperature, END_SPAN * (0.5 - style.detail))
        tries = path.stroke5().unflatten(0, (len(seeds), -1)).cpu().numpy()
        chosen = (
            choice.best([stroke5.to_sketch(points) for points in each], lines, style.detail)
            for each, lines in zip(tries, scene.lines.sigmoid().cpu().numpy(), strict=True)
        )
        return [_hand_drawn(sketch, style.temperature, seed) for sketch, seed in zip(chosen, seeds, strict=True)]

    def fakes(self, latents: Tensor, noise: Tensor) -> Tensor:
        scene = self.G_S.scene(latents)
        with mode(bfloat16_on=None):  # for so few rows, converting the weights costs more than it saves
            path = self.G_S.draw(scene, noise, FAKES_TEMPERATURE)
        return self.G_S.steered(scene, path).stroke5()

    def sketch_loss(self, latents: Tensor, sketches: Tensor, noise: Noise) -> Tensor:
        jitter = noise.normal(*sketches.shape[1:-1], 2).flatten(0, -3)
        return self.G_S.loss(self.G_S.scene(latents), PenPath.from_stroke5(sketches.flatten(0, -3)), jitter)


def _hand_drawn(sketch: Sketch, temperature: float, seed: int) -> Sketch:
    """Rounds corners and warps the page. People's errors span whole regions, which per-point noise cannot imitate."""
    smooth = hand.divided(hand.rounded(sketch))
    random = np.random.default_rng([seed, len(sketch.strokes), sketch.point_count])  # or a folder's drawings bend alike
    bent = hand.bent(smooth, BEND * temperature, BEND_FREQUENCY, random)
    return Sketch(tuple(stroke.clip(0, 1) for stroke in bent.strokes)).simplified(SIMPLIFY_TOLERANCE, bent.point_count)


class _Ink(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, sketches: Tensor) -> Tensor:
        return 2 * render(PenPath.from_stroke5(sketches), self.side) - 1


class _Encoder(Convolutions):
    def __init__(self, channels: int, side: int, size: GridSize) -> None:
        pixels, moments = side // size.grid, moments_layer(size.width, size.latent)
        super().__init__(nn.Conv2d(channels, size.width, pixels, pixels), Residual(size.width), nn.SiLU(), moments)


class _Translator(Convolutions):
    def __init__(self, size: GridSize) -> None:
        super().__init__(Hourglass(size.latent, size.width // 2, size.latent))

    def forward(self, latents: Tensor) -> Tensor:
        return latents + super().forward(latents)


def _patch_gan(channels: int, side: int, size: GridSize) -> nn.Module:
    return patch_gan(channels, side // size.grid, size.width // 2)
