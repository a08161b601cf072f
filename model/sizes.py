"""How large the networks are. One name picks them all."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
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


SIZES = {
    "tiny": Size(32, (8, 16, 16), latent=16, reader=24, decoder=64, mixtures=4, hidden=32),
    "small": Size(64, (16, 32, 64, 128), latent=64, reader=96, decoder=256, mixtures=10, hidden=256),
    "full": Size(224, (32, 64, 128, 256, 256), latent=128, reader=256, decoder=512, mixtures=20, hidden=512),
}
