"""The networks as published: each latent is one vector, and G_S has a mixture head."""

from collections.abc import Sequence

from torch import Tensor

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.networks import Stroke5Networks
from photo2strokes.model.noise import Noise
from photo2strokes.model.paper.family import VectorSize
from photo2strokes.model.paper.mixture import drawing_noise, sketch_likelihood_loss
from photo2strokes.model.paper.photo_networks import PhotoDecoder, PhotoDiscriminator, PhotoEncoder, dense
from photo2strokes.model.paper.sketch_networks import SketchDecoder, SketchReader
from photo2strokes.model.style import Style


class VectorNetworks(Stroke5Networks):
    G_S: SketchDecoder

    DEFAULT_STYLE = Style(temperature=0.1)
    CAPTURED_BY_DEFAULT, USES_MUON = True, False

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        self.size = size
        latent, hidden = size.latent, size.hidden
        self.E_I, self.G_I = PhotoEncoder(size), PhotoDecoder(size)
        self.E_S, self.G_S = SketchReader(size, 2 * latent), SketchDecoder(size)
        self.T_IS, self.T_SI = dense(latent, hidden, hidden, latent), dense(latent, hidden, hidden, latent)
        self.D_I, self.D_S = PhotoDiscriminator(size), SketchReader(size, 1)
        self.D_IS, self.D_SI = dense(latent, hidden, hidden, 1), dense(latent, hidden, hidden, 1)

    def shown(self, photo: Pixels, style: Style) -> Pixels:
        return photo

    def drawing_noise(self, noise: Noise, steps: int, tries: int = 1) -> Tensor:
        return drawing_noise(noise, steps, self.size.mixtures)

    def draw(self, latents: Tensor, seeds: Sequence[int], steps: int, style: Style) -> list[Sketch]:
        if style != self.DEFAULT_STYLE.but(temperature=style.temperature):
            raise InputError("only a model of a `spatial` recipe can vary its detail or choose among tries")
        drawn = self.G_S.draw(latents, self.seeded_noise(seeds, steps), style.temperature)
        return [stroke5.to_sketch(points) for points in drawn.cpu().numpy()]

    def fakes(self, latents: Tensor, noise: Tensor) -> Tensor:
        return self.G_S.draw(latents, noise)

    def sketch_loss(self, latents: Tensor, sketches: Tensor, noise: Noise) -> Tensor:
        return sketch_likelihood_loss(self.G_S(latents, sketches), sketches)
