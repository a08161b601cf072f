"""How large the networks are. One name picks them all."""

from dataclasses import dataclass

SIZE_NAMES = ("tiny", "small", "full")


@dataclass(frozen=True)
class VectorSize:
    image: int
    """Side of the photos that the networks see, in pixels."""
    channels: tuple[int, ...]
    """Of E_I's convolutions, each of which halves the side. G_I mirrors them; D_I has all but the last."""
    latent: int
    reader: int
    """LSTM width of E_S and D_S, in each direction."""
    decoder: int
    mixtures: int
    hidden: int
    """Width of the translators, the latent discriminators and E_I's dense layer."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(self.channels))  # JSON gives a list


@dataclass(frozen=True)
class GridSize:
    image: int
    grid: int
    """Cells a side of the latents."""
    latent: int
    """Channels of each cell."""
    width: int
    """Channels of the convolutions at the grid's own scale; the translators have half."""
    decoder: int
    """Width of G_S's dense layers."""
    blocks: int


Size = VectorSize | GridSize

VECTOR_SIZES = {
    "tiny": VectorSize(32, (8, 16, 16), latent=16, reader=24, decoder=64, mixtures=4, hidden=32),
    "small": VectorSize(64, (16, 32, 64, 128), latent=64, reader=96, decoder=256, mixtures=10, hidden=256),
    "full": VectorSize(224, (32, 64, 128, 256, 256), latent=128, reader=256, decoder=512, mixtures=20, hidden=512),
}
GRID_SIZES = {
    "tiny": GridSize(64, grid=16, latent=8, width=8, decoder=48, blocks=1),
    "small": GridSize(128, grid=32, latent=16, width=48, decoder=256, blocks=2),
    "full": GridSize(128, grid=32, latent=32, width=96, decoder=512, blocks=4),
}


def is_spatial(recipe: str) -> bool:
    return recipe.startswith("spatial")


def size_of(recipe: str, name: str) -> Size:
    return GRID_SIZES[name] if is_spatial(recipe) else VECTOR_SIZES[name]
