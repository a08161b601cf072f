"""How photos and sketches are brought to one scale. Data sets and models both record it."""

from dataclasses import dataclass

from photo2strokes.common.errors import InputError

LIMITS = {"image_size": (32, 1024), "max_points": (8, 1024)}


@dataclass(frozen=True)
class Preprocessing:
    image_size: int = 256
    """Side of the square in which a photo's object is centred, in pixels."""
    max_points: int = 128
    """N_max: sketches and edges are simplified to at most this many points."""
    margin: float = 0.07
    """Fraction of the square left empty on each side of an object or a sketch."""
    tolerance: float = 0.008
    """How far simplification may move a line, as a fraction of the square. It grows if `max_points` is exceeded."""

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"--{name.replace('_', '-')} must be from {low} to {high}, not {value}")
