"""The `spatial` family's sizes and defaults."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from photo2strokes.model.family import Family, Preset, Size

if TYPE_CHECKING:
    from photo2strokes.data_shards.loading.batches import BatchMaker
    from photo2strokes.model.networks import Networks


@dataclass(frozen=True)
class GridSize(Size):
    grid: int
    """Side of the latent grids, in cells."""
    latent: int
    """Channels of each cell."""
    width: int
    """Channels of the convolutions at the grid's own scale; the translators have half."""
    decoder: int
    """Width of G_S's dense layers."""
    blocks: int


def _networks(size: GridSize) -> "Networks":
    from photo2strokes.model.spatial.networks import GridNetworks

    return GridNetworks(size)


def _batch_maker() -> type["BatchMaker"]:
    from photo2strokes.model.spatial.batches import GridBatchMaker

    return GridBatchMaker


_TINY = GridSize(64, grid=16, latent=8, width=8, decoder=48, blocks=1)
_SMALL = GridSize(128, grid=32, latent=16, width=48, decoder=256, blocks=2)
_FULL = GridSize(128, grid=32, latent=32, width=96, decoder=512, blocks=4)
_PRESETS = {  # α, λ and γ at `small` won the sweep in docs/sweeps.md
    "tiny": Preset(_TINY, 4, steps=200, learning_rate=6e-3, alpha=0.1, lambda_=30.0, gamma=10.0),
    "small": Preset(_SMALL, 4, steps=5_000, learning_rate=3e-3, alpha=0.055, lambda_=230.0, gamma=13.0),
    "full": Preset(_FULL, 32, steps=5_000, learning_rate=2e-3, alpha=0.055, lambda_=230.0, gamma=13.0),
}
# It is `small` on GPUs too, as no `full` model has been measured to draw as well.
SPATIAL = Family("spatial", _PRESETS, "small", _networks, _batch_maker, extra_terms=("painted",))
