"""A model's config.json. Reading it needs no torch, so that a wrong model is refused at once."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from photo2strokes.common.errors import InputError
from photo2strokes.common.versioned import Format
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.model.family import Family, Size
from photo2strokes.model.recipes import RECIPES

FORMAT = Format("model", 1, "config.json")
WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class ModelConfig:
    recipe: str
    size_name: str
    size: Size
    """Stored in full, so that a model still loads if the preset of that name changes."""
    preprocessing: Preprocessing
    learnt: tuple[str, ...]
    """The networks that have been trained. The weights file holds no others."""

    @classmethod
    def untrained(cls, recipe: str, size_name: str, preprocessing: Preprocessing) -> "ModelConfig":
        return cls(recipe, size_name, RECIPES[recipe].family.presets[size_name].size, preprocessing, learnt=())

    @property
    def family(self) -> Family:
        return RECIPES[self.recipe].family

    @property
    def drawing_preprocessing(self) -> Preprocessing:
        """A new photo is read as finely as the networks see, even if the data set's photos were smaller."""
        return replace(self.preprocessing, image_size=max(self.preprocessing.image_size, self.size.image))

    @property
    def draws(self) -> bool:
        return "E_I" in self.learnt

    @property
    def imagines(self) -> bool:
        return "G_I" in self.learnt

    @property
    def saw_photos(self) -> bool:
        """Whether it was trained on real photos. Synthetic photos train E_I, but not G_I."""
        return self.imagines if "painted" in RECIPES[self.recipe].terms else self.draws

    @classmethod
    def read(cls, folder: str) -> "ModelConfig":
        def build(fields: dict[str, Any]) -> ModelConfig:
            if fields["recipe"] not in RECIPES:
                raise InputError(f"{folder}: its recipe {fields['recipe']!r} needs a newer photo2strokes")
            size = RECIPES[fields["recipe"]].family.size_from(fields["size"])
            preprocessing = Preprocessing(**fields["preprocessing"])
            return cls(fields["recipe"], fields["size_name"], size, preprocessing, tuple(fields["learnt"]))

        return FORMAT.read(folder, build)

    def write(self, folder: str) -> None:
        FORMAT.write(folder, asdict(self))
