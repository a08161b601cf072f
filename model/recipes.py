"""A recipe chooses networks and terms. The step, the data path and the trainer are the same for all."""

from collections.abc import Callable
from dataclasses import dataclass

from photo2strokes.model import objective
from photo2strokes.model.networks import Networks
from photo2strokes.model.objective import Objective, Terms, Weights
from photo2strokes.model.sizes import Size


@dataclass(frozen=True)
class Recipe:
    networks: Callable[[Size], Networks]
    terms: Terms

    def objective(self, weights: Weights, *, has_photos: bool) -> Objective:
        return Objective(tuple(term for term in self.terms if has_photos or not term.needs_photos), weights)


RECIPES = {
    "paper": Recipe(
        Networks,
        objective.VAE_PHOTO
        + objective.VAE_SKETCH
        + objective.GAN_ON_DATA
        + objective.GAN_ON_LATENTS
        + objective.CYCLE_PLUS,
    ),
}
