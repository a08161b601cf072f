"""The Python interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from PIL import Image

from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.photo import Photo, PhotoSource, read_photo
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.distributed.model_source import model_folder
from photo2strokes.model.drawing import Model
from photo2strokes.model.settings import TEMPERATURE

BATCH = 64


class Sketcher:
    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, model: str | Path) -> Self:
        """From a `models:/` or `runs:/` URI, or a folder."""
        with model_folder(str(model)) as folder:
            loaded = Model.load(folder)
        if not loaded.config.saw_photos:
            raise InputError(f"{model} learnt from sketches alone; train it on photos with --init first")
        return cls(loaded)

    def read(self, photo: PhotoSource | Photo) -> Photo:
        """Takes a path or URL, a file's bytes, a Pillow image or an RGB array."""
        return photo if isinstance(photo, Photo) else read_photo(photo, self.model.config.preprocessing)

    def draw(self, photo: PhotoSource | Photo, *, seed: int = 0, temperature: float = TEMPERATURE) -> Sketch:
        """The strokes are in the photo's own pixels, so they overlay it."""
        return self.draw_all([photo], seed=seed, temperature=temperature)[0]

    def draw_all(
        self, photos: Sequence[PhotoSource | Photo], *, seed: int = 0, temperature: float = TEMPERATURE
    ) -> list[Sketch]:
        sketches: list[Sketch] = []
        for start in range(0, len(photos), BATCH):
            batch = [self.read(photo) for photo in photos[start : start + BATCH]]
            sketches += map(
                Photo.overlay, batch, self.model.draw([p.pixels for p in batch], [seed] * len(batch), temperature)
            )
        return sketches

    def imagine(self, sketch: Sketch) -> Image.Image:
        """The photo that the model sees in a sketch."""
        return Image.fromarray(self.model.imagine([sketch])[0])
