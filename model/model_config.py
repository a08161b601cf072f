"""A model's config.json. Reading it needs no torch, so that a wrong model is refused at once."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.versioned import Format
from photo2strokes.model.settings import RECIPE_NAMES
from photo2strokes.model.sizes import GridSize, Size, VectorSize, is_spatial

FORMAT = Format("model", 1, "config.json")
WEIGHTS_FILE = "model.safetensors"
BUILTIN_FOLDER = str(Path(__file__).with_name("builtin"))


@dataclass(frozen=True)
class ModelConfig:
    recipe: str
    size_name: str
    size: Size
    """Spelled out, so that a model opens even if the name comes to mean other sizes."""
    preprocessing: Preprocessing
    learnt: tuple[str, ...]
    """The networks that training has reached. The weights file holds no others."""

    @property
    def draws(self) -> bool:
        return "E_I" in self.learnt

    @property
    def imagines(self) -> bool:
        return "G_I" in self.learnt

    @property
    def saw_photos(self) -> bool:
        """Real ones. Mocks train no G_I, and only the `spatial` recipes have them."""
        return self.imagines if is_spatial(self.recipe) else self.draws

    @classmethod
    def read(cls, folder: str) -> "ModelConfig":
        def build(fields: dict[str, Any]) -> ModelConfig:
            if fields["recipe"] not in RECIPE_NAMES:
                raise InputError(f"{folder}: its recipe {fields['recipe']!r} needs a newer photo2strokes")
            size = (GridSize if is_spatial(fields["recipe"]) else VectorSize)(**fields["size"])
            preprocessing = Preprocessing(**fields["preprocessing"])
            return cls(fields["recipe"], fields["size_name"], size, preprocessing, tuple(fields["learnt"]))

        return FORMAT.read(folder, build)

    def write(self, folder: str) -> None:
        FORMAT.write(folder, asdict(self))
