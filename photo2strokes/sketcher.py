"""The Python API: `Sketcher` loads a model and draws photos with it."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike
from PIL import Image

from photo2strokes.common.errors import InputError, result_or_error
from photo2strokes.common.processes import in_processes, usable_cores
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards.photos.images import PhotoSource
from photo2strokes.data_shards.photos.photo import Photo, read_photo
from photo2strokes.data_shards.photos.pick import Pick
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model.accelerate import one_thread
from photo2strokes.model.builtin import BUILTIN
from photo2strokes.model.devices import choose_device
from photo2strokes.model.drawing import Model
from photo2strokes.model.masks import find_subject

PHOTOS_PER_PROCESS = 20  # with fewer, the drawing is done before a subprocess has started


class Sketcher:
    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, model: str | Path = BUILTIN, *, device: str | None = None) -> Self:
        """Loads a model from a `models:/` or `runs:/` URI or a folder; by default, the one shipped with the package.

        It draws on a GPU if there is one that works, unless `device` is "cpu".
        """
        device = choose_device(device)
        with model_folder(str(model)) as folder:
            loaded = Model.load(folder)
        if not loaded.config.draws:
            raise InputError(f"{model} learnt from sketches alone; train it on photos with --init first")
        return cls(loaded.only_for_drawing(device))

    def read(
        self,
        photo: PhotoSource | Photo,
        mask: PhotoSource | None = None,
        *,
        box: ArrayLike | None = None,
        point: ArrayLike | None = None,
    ) -> Photo:
        """Reads a photo and finds its subject. A photo is a path, URL, file bytes, Pillow image or RGB array.

        `mask` is an image of the subject, or "none" for the whole scene. Instead, the subject can be picked by a
        `box` (left, top, right, bottom) or a `point` (one x, y or several), in the photo's pixels.
        """
        if isinstance(photo, Photo):
            return photo
        return read_photo(photo, self.model.config.drawing_preprocessing, mask, Pick.of(box, point), find_subject)

    def draw(
        self,
        photo: PhotoSource | Photo,
        *,
        mask: PhotoSource | None = None,
        box: ArrayLike | None = None,
        point: ArrayLike | None = None,
        seed: int = 0,
        detail: float | None = None,
        tries: int | None = None,
        temperature: float | None = None,
    ) -> Sketch:
        """Draws a photo as strokes in its own pixel coordinates. An option left as None takes the model's default."""
        style = self.model.nets.DEFAULT_STYLE.but(detail=detail, tries=tries, temperature=temperature)
        photo = self.read(photo, mask, box=box, point=point)
        with one_thread():
            return photo.overlay(self.model.draw([photo.pixels], [seed], style)[0])

    def draw_all(
        self,
        photos: Sequence[PhotoSource],
        *,
        mask: PhotoSource | None = None,
        masks: Sequence[PhotoSource | None] | None = None,
        box: ArrayLike | None = None,
        point: ArrayLike | None = None,
        **how: Any,
    ) -> Iterator[Sketch | InputError]:
        """Draws the photos on all cores and yields the sketches in order. An unreadable photo yields its InputError.

        `mask` applies to every photo that has no mask in `masks`.
        """
        if isinstance(masks, str) or (masks and len(masks) != len(photos)):
            raise InputError(f"masks must list one for each of the {len(photos)} photos; mask names one for all")
        masks = [mask if own is None else own for own in masks or [None] * len(photos)]
        Pick.of(box, point)  # a wrong pick is no photo's fault
        read_one = partial(self.read, box=box, point=point)
        cores = usable_cores()
        processes = min(cores, len(photos) // PHOTOS_PER_PROCESS) if self.model.nets.device.type == "cpu" else 1
        read = in_threads(lambda pair: result_or_error(read_one, *pair), zip(photos, masks, strict=True), cores)
        # Never batched: rounding would then depend on the other photos, and could change the drawing.
        return in_processes(partial(self._draw_if_read, how), read, processes)

    def imagine(self, sketch: Sketch) -> Image.Image:
        """Returns the photo that the model generates from a sketch."""
        return Image.fromarray(next(self.model.imagine([sketch])))

    def _draw_if_read(self, options: dict[str, Any], photo: Photo | InputError) -> Sketch | InputError:
        return photo if isinstance(photo, InputError) else self.draw(photo, **options)
