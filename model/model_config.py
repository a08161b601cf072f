"""A model's config.json. Reading it needs no torch, so that a wrong model is refused at once."""

from dataclasses import asdict, dataclass
from typing import Any

from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.versioned import Format
from photo2strokes.model.settings import RECIPE_NAMES
from photo2strokes.model.sizes import Size

FORMAT = Format("model", 1, "config.json")
WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class ModelConfig:
    recipe: str
    size_name: str
    size: Size
    """Spelled out, so that a model opens even if the name comes to mean other sizes."""
    preprocessing: Preprocessing
    saw_photos: bool
    """False for a model that learnt from sketches alone, which can only start another run."""

    @classmethod
    def read(cls, folder: str) -> "ModelConfig":
        def build(fields: dict[str, Any]) -> ModelConfig:
            if fields["recipe"] not in RECIPE_NAMES:
                raise InputError(f"{folder}: its recipe {fields['recipe']!r} needs a newer photo2strokes")
            size = Size(**fields["size"] | {"channels": tuple(fields["size"]["channels"])})
            preprocessing = Preprocessing(**fields["preprocessing"])
            return cls(fields["recipe"], fields["size_name"], size, preprocessing, fields["saw_photos"])

        return FORMAT.read(folder, build)

    def write(self, folder: str) -> None:
        FORMAT.write(folder, asdict(self))
