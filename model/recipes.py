"""A recipe chooses networks and terms. The step, the data path and the trainer are the same for all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from photo2strokes.model.networks import Networks
from photo2strokes.model.objective import (
    ACROSS_DOMAINS,
    CYCLE_PLUS,
    GAN_ON_DATA,
    GAN_ON_LATENTS,
    PAINTED,
    PIX2SEQ,
    VAE_PHOTO,
    VAE_SKETCH,
    Objective,
    Terms,
    Weights,
)
from photo2strokes.model.spatial.grid_networks import GridNetworks
from photo2strokes.model.vector_networks import VectorNetworks


@dataclass(frozen=True)
class Recipe:
    networks: Callable[[Any], Networks]
    """From its own kind of size."""
    terms: Terms

    @property
    def needs_pairs(self) -> bool:
        return any("pairs" in term.needs for term in self.terms)

    def objective(self, weights: Weights, *, has_photos: bool) -> Objective:
        return Objective(tuple(term for term in self.terms if has_photos or "photos" not in term.needs), weights)


_VAES, _GANS = VAE_PHOTO + VAE_SKETCH, GAN_ON_DATA + GAN_ON_LATENTS
_UNTRANSLATED = partial(VectorNetworks, translators=False)

RECIPES = {
    "spatial": Recipe(GridNetworks, _VAES + _GANS + CYCLE_PLUS + PAINTED),
    "spatial-no-gan": Recipe(GridNetworks, _VAES + CYCLE_PLUS + PAINTED),
    "spatial-no-cycle": Recipe(GridNetworks, _VAES + _GANS + PAINTED),
    "spatial-no-painted": Recipe(GridNetworks, _VAES + _GANS + CYCLE_PLUS),
    "paper": Recipe(VectorNetworks, _VAES + _GANS + CYCLE_PLUS),
    "paper-no-translator": Recipe(_UNTRANSLATED, _VAES),
    "paper-no-edge": Recipe(VectorNetworks, _VAES + _GANS + tuple(t for t in CYCLE_PLUS if "edges" not in t.needs)),
    "paper-no-cycle": Recipe(VectorNetworks, _VAES + _GANS),
    "pix2seq": Recipe(_UNTRANSLATED, PIX2SEQ),
    "shortcut-cycle": Recipe(_UNTRANSLATED, _VAES + ACROSS_DOMAINS),
}
