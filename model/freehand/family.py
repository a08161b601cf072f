"""The `freehand` family's sizes and defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from photo2strokes.model.family import Family, Preset, Size

if TYPE_CHECKING:
    from photo2strokes.data_shards.loading.batches import BatchMaker
    from photo2strokes.model.networks import Networks
    from photo2strokes.model.objective import Terms


@dataclass(frozen=True)
class FreehandSize(Size):
    latent: int
    """Channels of a latent grid, which has a cell for every 4 × 4 pixels."""
    width: int
    """Channels of the convolutions at that scale. T_I→S doubles them at each of two coarser scales."""
    depth: int
    """Residual blocks at T_I→S's coarsest scale."""
    pen: int
    """Width of the pen's layers."""


def _networks(size: FreehandSize) -> "Networks":
    from photo2strokes.model.freehand.networks import FreehandNetworks

    return FreehandNetworks(size)


def _batch_maker() -> type["BatchMaker"]:
    from photo2strokes.model.freehand.batches import TileBatchMaker

    return TileBatchMaker


def _companion_terms() -> Mapping[str, "Terms"]:
    from photo2strokes.model.freehand.terms import COMPANIONS

    return COMPANIONS


_TINY = FreehandSize(128, latent=8, width=8, depth=1, pen=32)
_SMALL = FreehandSize(512, latent=24, width=32, depth=4, pen=128)
_FULL = FreehandSize(512, latent=32, width=64, depth=6, pen=256)
_preset = partial(Preset, alpha=0.2, lambda_=60.0, gamma=30.0, validations=4)
_PRESETS = {
    "tiny": _preset(_TINY, 4, steps=200, learning_rate=6e-3),
    "small": _preset(_SMALL, 2, steps=3_000, learning_rate=2e-3),
    "full": _preset(_FULL, 32, steps=10_000, learning_rate=1.5e-3),
}
FREEHAND = Family(
    "freehand",
    _PRESETS,
    "small",
    _networks,
    _batch_maker,
    extra_terms=("painted",),
    companion_terms=_companion_terms,
)
