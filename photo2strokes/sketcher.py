"""The Python interface."""

from pathlib import Path
from typing import Self

import torch
from PIL import Image

from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.photo import Photo, PhotoSource, read_photo
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.distributed.model_source import model_folder
from photo2strokes.model.drawing import Model
from photo2strokes.model.settings import BUILTIN


class Sketcher:
    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, model: str | Path = BUILTIN, *, device: str | None = None) -> Self:
        """From a `models:/` or `runs:/` URI or a folder, or the model that ships with the package.

        It draws on a GPU if there is one, unless `device` is "cpu".
        """
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise InputError(f"the device is {device}, and torch {torch.__version__} finds no GPU")
        with model_folder(str(model)) as folder:
            loaded = Model.load(folder)
        if not loaded.config.draws:
            raise InputError(f"{model} learnt from sketches alone; train it on photos with --init first")
        loaded.nets.to(device)
        return cls(loaded)

    def read(self, photo: PhotoSource | Photo) -> Photo:
        """Takes a path or URL, a file's bytes, a Pillow image or an RGB array."""
        return photo if isinstance(photo, Photo) else read_photo(photo, self.model.config.preprocessing)

    def draw(
        self,
        photo: PhotoSource | Photo,
        *,
        seed: int = 0,
        detail: float | None = None,
        tries: int | None = None,
        temperature: float | None = None,
    ) -> Sketch:
        """The strokes are in the photo's own pixels, so they overlay it. None stands for the model's default."""
        style = self.model.nets.USUAL_STYLE.but(detail=detail, tries=tries, temperature=temperature)
        photo = self.read(photo)
        return photo.overlay(self.model.draw([photo.pixels], [seed], style)[0])

    def imagine(self, sketch: Sketch) -> Image.Image:
        """The photo that the model sees in a sketch."""
        return Image.fromarray(self.model.imagine([sketch])[0])
