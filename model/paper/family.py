"""The `paper` family's sizes and defaults."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from photo2strokes.model.family import Family, Preset, Size

if TYPE_CHECKING:
    from photo2strokes.data_shards.loading.batches import BatchMaker
    from photo2strokes.model.networks import Networks


@dataclass(frozen=True)
class VectorSize(Size):
    channels: tuple[int, ...]
    """Channels of E_I's convolutions, each of which halves the side. G_I mirrors them; D_I has all but the last."""
    latent: int
    reader: int
    """LSTM width of E_S and D_S, in each direction."""
    decoder: int
    mixtures: int
    hidden: int
    """Width of the translators, the latent discriminators and E_I's dense layer."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(self.channels))  # JSON gives a list


def _networks(size: VectorSize) -> "Networks":
    from photo2strokes.model.paper.networks import VectorNetworks

    return VectorNetworks(size)


def _batch_maker() -> type["BatchMaker"]:
    from photo2strokes.data_shards.loading.batches import BatchMaker

    return BatchMaker


_TINY = VectorSize(32, (8, 16, 16), latent=16, reader=24, decoder=64, mixtures=4, hidden=32)
_SMALL = VectorSize(64, (16, 32, 64, 128), latent=64, reader=96, decoder=256, mixtures=10, hidden=256)
_FULL = VectorSize(224, (32, 64, 128, 256, 256), latent=128, reader=256, decoder=512, mixtures=20, hidden=512)
_PRESETS = {
    "tiny": Preset(_TINY, 8, steps=200, learning_rate=3e-3, alpha=0.03, lambda_=300.0, gamma=50.0),
    "small": Preset(_SMALL, 16, steps=5_000, learning_rate=3e-3, alpha=0.03, lambda_=300.0, gamma=50.0),
    "full": Preset(_FULL, 100, steps=5_000, learning_rate=1e-3, alpha=0.03, lambda_=300.0, gamma=50.0),
}
PAPER = Family("paper", _PRESETS, "full", _networks, _batch_maker)
