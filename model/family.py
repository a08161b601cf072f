"""A family of networks: all that the rest of the code knows of one architecture.

A family is declared without torch or NumPy, so that `--help` and the checks of settings and configs stay quick.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from photo2strokes.data_shards.loading.batches import BatchMaker
    from photo2strokes.model.networks import Networks
    from photo2strokes.model.objective import Terms

SIZE_NAMES = ("tiny", "small", "full")


@dataclass(frozen=True)
class Size:
    """The networks' dimensions. Each family adds its own fields, and a model's config stores them."""

    image: int
    """Side of the photos that the networks see, in pixels."""


@dataclass(frozen=True)
class Preset:
    """A named size, and the default settings for training it."""

    size: Size
    batch_per_worker: int
    steps: int
    learning_rate: float
    alpha: float
    lambda_: float
    gamma: float
    validations: int = 20


@dataclass(frozen=True)
class Family:
    """One architecture: its sizes, and how to build its networks and batches."""

    name: str
    presets: Mapping[str, Preset]
    """One for each of SIZE_NAMES."""
    default_gpu_size: str
    networks: Callable[[Any], "Networks"]
    """Builds the ten networks from the family's subclass of Size. They also define how it draws."""
    batch_maker: Callable[[], type["BatchMaker"]]
    extra_terms: tuple[str, ...] = ()
    """Keys of `objective.TERM_GROUPS` that it trains with in addition to Eq. 6."""
    companion_terms: Callable[[], Mapping[str, "Terms"]] = dict
    """Its own terms, by the group that they are trained and ablated with. Each replaces any of the same name."""

    def size_from(self, fields: Mapping[str, Any]) -> Size:
        return type(self.presets["small"].size)(**fields)
