"""The `freehand` family's ten networks. Latents are grids, and a sketch enters them as a line map.

G_S has two stages: convolutions turn Z_S into a line map, and the pen draws that map's lines. So the likelihood
of Eq. 2 has two factors, p(lines | Z_S) and p(strokes | lines).
"""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType, SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.data_shards.photos import line_map
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.freehand import batches, drawing
from photo2strokes.model.freehand.detail import Detail, DetailDiscriminator
from photo2strokes.model.freehand.family import FreehandSize
from photo2strokes.model.freehand.pen import critique, exercises
from photo2strokes.model.freehand.pen.network import Pen
from photo2strokes.model.freehand.pen.preferences import move_discriminator
from photo2strokes.model.freehand.pen.rollout import TEMPERATURE
from photo2strokes.model.freehand.warp import StretchDiscriminator, Warp
from photo2strokes.model.layers import Convolutions, moments_layer, patch_gan, photo_decoder
from photo2strokes.model.networks import Networks, from_pixels
from photo2strokes.model.noise import Noise
from photo2strokes.model.style import Style

CELL = 4  # pixels
LINE_DENSITY = 0.04  # a typical line map's mean
MAP_WEIGHT = 3.0  # of a line map's cross-entropy per pixel, against the pen's per move
INK_WORTH, INK_SHARPNESS = 0.3, 15.0  # D_S sees a line as ink if it is worth about this much


class FreehandNetworks(Networks):
    G_S: "SketchDecoder"

    DEFAULT_STYLE = Style(tries=1, temperature=TEMPERATURE)
    VALIDATION_PHOTOS, VALIDATION_TRIES = 16, 1
    CAPTURED_BY_DEFAULT, USES_MUON, FINDS_EDGES = False, True, True
    PRETRAINED_RATE = 0.1
    OWN_RATES = MappingProxyType(  # these hold the hand, and most are a few numbers that must move far
        {"G_S.pen.preferences": 15.0, "G_S.pen": 2.0, "G_S.warp": 3.0, "G_S.detail": 15.0}
        | {"D_S.moves": 150.0, "D_S.stretches": 6.0, "D_S.detail": 150.0}
        | {"T_SI": 1.0, "G_I": 1.0, "D_I": 2.0}  # what photos look like differs from one set to the next
    )

    def __init__(self, size: FreehandSize) -> None:
        super().__init__()
        self.tile, latent, width = size.image // 2, size.latent, size.width
        self.E_I = nn.Sequential(_WithContrast(), _encoder(batches.CHANNELS + 1, 3 * width // 2, latent))
        self.E_S = nn.Sequential(_Worths(), _encoder(1, width, latent))
        self.G_I, self.G_S = photo_decoder(latent, width), SketchDecoder(size)
        self.T_IS, self.T_SI = _Translator(latent, width, size.depth), _Translator(latent, width // 2, 2)
        self.D_I, self.D_S = patch_gan(3, CELL, width), _SketchDiscriminator(width)
        self.D_IS, self.D_SI = patch_gan(latent, 1, width // 2), patch_gan(latent, 1, width // 2)

    def shown(self, photo: Pixels, style: Style) -> Pixels:
        return batches.with_silhouette(photo)

    def sketch_inputs(self, sketches: Sequence[Sketch], preprocessing: Preprocessing) -> np.ndarray:
        return np.stack([batches.sketch_map(sketch, self.tile) for sketch in sketches])

    def draw(self, latents: Tensor, seeds: Sequence[int], steps: int, style: Style) -> list[Sketch]:
        line_maps = list(self.G_S.lines(latents).sigmoid()[:, 0].cpu().numpy())
        style = style.but(detail=self.G_S.detail.level(style.detail))
        return drawing.draw(self.G_S.pen, self.G_S.warp, line_maps, seeds, style)

    def generated(self, latents: Tensor, noise: Noise, steps: int) -> Tensor:
        line_maps: Tensor = self.G_S.lines(latents).sigmoid()
        return line_maps

    def sketch_loss(self, latents: Tensor, sketches: Tensor, noise: Noise | None) -> Tensor:
        logits = self.G_S.lines(latents)
        return MAP_WEIGHT * F.binary_cross_entropy_with_logits(logits, sketches.view_as(logits) / 255)

    @torch.no_grad()
    def edges(self, photo: Pixels) -> Pixels:
        shown = from_pixels(torch.from_numpy(batches.with_silhouette(photo))[None].to(self.device))
        return line_map.as_pixels(self.G_S.lines(self.translate(shown)).sigmoid()[0, 0].cpu().numpy())

    def without_gradient(self, batch: Mapping[str, Tensor], noise: Noise) -> SimpleNamespace:
        taught = exercises.replayed(batch["pen_points"], batch["pen_moves"])
        if "pen_lines" not in batch:
            return SimpleNamespace(taught=taught)
        samples = critique.sampled(self.G_S.pen, batch["pen_lines"], taught, batch["pen_moves"], noise)
        return SimpleNamespace(taught=taught, **samples._asdict())


class SketchDecoder(nn.Module):
    def __init__(self, size: FreehandSize) -> None:
        super().__init__()
        self.pen, self.warp, logits = Pen(size.pen), Warp(), nn.Conv2d(size.width, CELL**2, 3, padding=1)
        self.detail, enter = Detail(), nn.Conv2d(size.latent, size.width, 3, padding=1)
        self.lines = Convolutions(enter, nn.SiLU(), logits, nn.PixelShuffle(CELL))
        assert logits.bias is not None
        nn.init.constant_(logits.bias, math.log(LINE_DENSITY))


class _SketchDiscriminator(nn.Module):
    """Judges line maps. Its other parts judge the pen's moves, stretches of its lines, and how much it draws."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.maps = nn.Sequential(_Worths(), _Ink(), patch_gan(1, CELL, width))
        self.stretches = StretchDiscriminator(2 * width)
        self.moves, self.detail = move_discriminator(), DetailDiscriminator()

    def forward(self, line_maps: Tensor) -> Tensor:
        logits: Tensor = self.maps(line_maps)
        return logits


class _WithContrast(nn.Module):
    """Adds a channel: log brightness less its local mean, in which seams in black show as well as those in white."""

    def forward(self, photos: Tensor) -> Tensor:
        brightness = (photos[:, :3].mean(1, keepdim=True) + 1.1).log()
        mean = F.interpolate(F.avg_pool2d(brightness, 2 * CELL), scale_factor=2 * CELL, mode="bilinear")
        return torch.cat([photos, (4 * (brightness - mean)).tanh()], 1)


class _Worths(nn.Module):
    """Scales line maps that are stored as bytes to the 0 to 1 of generated ones."""

    def forward(self, line_maps: Tensor) -> Tensor:
        return line_maps if line_maps.is_floating_point() else line_maps / 255


class _Ink(nn.Module):
    """Keeps the lines that would be drawn, so that D_S judges those and not their worths."""

    def forward(self, line_maps: Tensor) -> Tensor:
        return (INK_SHARPNESS * (line_maps - INK_WORTH)).sigmoid()


class _Block(nn.Module):
    """Two 3 × 3 convolutions that are added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, grid: Tensor) -> Tensor:
        change: Tensor = self.second(F.silu(self.first(F.silu(grid))))
        return grid + change


class _Coarser(nn.Sequential):
    """Runs layers at half the resolution and twice the width, and adds their result: one level of a U-Net."""

    def __init__(self, width: int, *layers: nn.Module) -> None:
        down, up = nn.Conv2d(width, 2 * width, 2, 2), nn.Conv2d(2 * width, width, 1)
        super().__init__(down, *layers, up, nn.Upsample(scale_factor=2))

    def forward(self, grid: Tensor) -> Tensor:
        change: Tensor = super().forward(grid)  # type: ignore[no-untyped-call]
        return grid + change


class _Translator(Convolutions):
    """A residual U-Net. At `small` a cell sees about 400 pixels around it, enough to tell fur from an outline."""

    def __init__(self, latent: int, width: int, depth: int) -> None:
        coarsest = _Coarser(2 * width, *(_Block(4 * width) for _ in range(depth)))
        coarse = _Coarser(width, _Block(2 * width), coarsest, _Block(2 * width))
        super().__init__(nn.Conv2d(latent, width, 1), coarse, _Block(width), nn.SiLU(), nn.Conv2d(width, latent, 1))

    def forward(self, latents: Tensor) -> Tensor:
        return latents + super().forward(latents)


def _encoder(channels: int, width: int, latent: int) -> nn.Module:
    return Convolutions(
        nn.Conv2d(channels, width // 2, 4, 2, 1),
        nn.SiLU(),
        nn.Conv2d(width // 2, width, 4, 2, 1),
        nn.SiLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.SiLU(),
        moments_layer(width, latent),
    )
