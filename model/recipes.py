"""The recipes. A recipe is a family of networks and the terms that train it."""

from dataclasses import dataclass

from photo2strokes.model.family import Family
from photo2strokes.model.freehand.family import FREEHAND
from photo2strokes.model.paper.family import PAPER
from photo2strokes.model.spatial.family import SPATIAL

FAMILIES = (FREEHAND, SPATIAL, PAPER)
DEFAULT_RECIPE = FAMILIES[0].name


@dataclass(frozen=True)
class Recipe:
    family: Family
    terms: tuple[str, ...]
    """Keys of `objective.TERM_GROUPS`."""
    has_translators: bool = True
    """Without them, T_IS and T_SI are the identity."""


def with_ablations(family: Family) -> dict[str, Recipe]:
    """Returns a family's full recipe and each of its ablations, by name."""
    terms = ("vae", "gan", "edge", "cycle", *family.extra_terms)
    ablated = {term: {term} for term in terms[1:]} | {"cycle": {"edge", "cycle"}}  # the edge term is part of Cycle+
    recipes = {family.name: Recipe(family, terms)}
    for name, dropped in ablated.items():
        recipes[f"{family.name}-no-{name}"] = Recipe(family, tuple(term for term in terms if term not in dropped))
    return recipes | {f"{family.name}-no-translator": Recipe(family, ("vae",), has_translators=False)}


RECIPES = {name: recipe for family in FAMILIES for name, recipe in with_ablations(family).items()} | {
    "pix2seq": Recipe(PAPER, ("pix2seq",), has_translators=False),
    "shortcut-cycle": Recipe(PAPER, ("vae", "across_domains"), has_translators=False),
}
