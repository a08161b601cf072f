"""A recipe chooses networks and terms. The step, the data path and the trainer are the same for all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from photo2strokes.model.networks import Networks
from photo2strokes.model.objective import (
    ACROSS_DOMAINS,
    CYCLE_PLUS,
    GAN_ON_DATA,
    GAN_ON_LATENTS,
    PIX2SEQ,
    VAE_PHOTO,
    VAE_SKETCH,
    Objective,
    Terms,
    Weights,
)
from photo2strokes.model.sizes import Size


@dataclass(frozen=True)
class Recipe:
    networks: Callable[[Size], Networks]
    terms: Terms

    @property
    def needs_pairs(self) -> bool:
        return any("pairs" in term.needs for term in self.terms)

    @property
    def imagines(self) -> bool:
        return set(VAE_PHOTO) <= set(self.terms)

    def objective(self, weights: Weights, *, has_photos: bool) -> Objective:
        return Objective(tuple(term for term in self.terms if has_photos or not term.needs), weights)


_VAES, _GANS = VAE_PHOTO + VAE_SKETCH, GAN_ON_DATA + GAN_ON_LATENTS
_UNTRANSLATED = partial(Networks, translators=False)

RECIPES = {
    "paper": Recipe(Networks, _VAES + _GANS + CYCLE_PLUS),
    "paper-no-translator": Recipe(_UNTRANSLATED, _VAES),
    "paper-no-edge": Recipe(Networks, _VAES + _GANS + tuple(t for t in CYCLE_PLUS if "edges" not in t.needs)),
    "paper-no-cycle": Recipe(Networks, _VAES + _GANS),
    "pix2seq": Recipe(_UNTRANSLATED, PIX2SEQ),
    "shortcut-cycle": Recipe(_UNTRANSLATED, _VAES + ACROSS_DOMAINS),
}
