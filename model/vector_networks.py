"""The ten networks, under the paper's names, and the two ways through them."""

import torch
from torch import Tensor, nn

from photo2strokes.model.mixture import drawing_noise
from photo2strokes.model.noise import Noise
from photo2strokes.model.photo_networks import PhotoDecoder, PhotoDiscriminator, PhotoEncoder, dense
from photo2strokes.model.sizes import Size
from photo2strokes.model.sketch_networks import SketchDecoder, SketchReader


class Networks(nn.Module):
    def __init__(self, size: Size, *, translators: bool = True) -> None:
        super().__init__()
        self.size = size
        latent, hidden = size.latent, size.hidden
        self.E_I, self.G_I = PhotoEncoder(size), PhotoDecoder(size)
        self.E_S, self.G_S = SketchReader(size, 2 * latent), SketchDecoder(size)
        self.T_IS, self.T_SI = (
            dense(latent, hidden, hidden, latent) if translators else nn.Identity() for _ in range(2)
        )
        self.D_I, self.D_S = PhotoDiscriminator(size), SketchReader(size, 1)
        self.D_IS, self.D_SI = dense(latent, hidden, hidden, 1), dense(latent, hidden, hidden, 1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def side(self, *, discriminators: bool) -> dict[str, nn.Parameter]:
        """The parameters of one side of the game."""
        return {name: p for name, p in self.named_parameters() if name.startswith("D_") == discriminators}

    def latent_noise(self, noise: Noise) -> Tensor:
        return noise.normal(self.size.latent)

    def drawing_noise(self, noise: Noise, steps: int) -> Tensor:
        return drawing_noise(noise, steps, self.size.mixtures)

    def draw(self, photos: Tensor, noise: Tensor, temperature: float) -> Tensor:
        """G_S(T_I→S(E_I(photo)))."""
        return self.G_S.draw(self.T_IS(mean_of(self.E_I(photos))), noise, temperature)

    def redraw(self, sketches: Tensor, noise: Tensor, temperature: float) -> Tensor:
        """G_S(E_S(sketch))."""
        return self.G_S.draw(mean_of(self.E_S(sketches)), noise, temperature)

    def imagine(self, sketches: Tensor) -> Tensor:
        """G_I(T_S→I(E_S(sketch)))."""
        photos: Tensor = self.G_I(self.T_SI(mean_of(self.E_S(sketches))))
        return photos


def mean_of(moments: Tensor) -> Tensor:
    return moments.chunk(2, 1)[0]
