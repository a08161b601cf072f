"""Turns a step's samples into its batch. This part of the stream holds no shard, so any process can run it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from photo2strokes.data_shards.loading import augment
from photo2strokes.data_shards.manifest import Need
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels, decode_png, resize
from photo2strokes.data_shards.shards import Record, unpack_rows
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Floats

Arrays = dict[str, np.ndarray]
EdgeFinder = Callable[[Pixels], Pixels]


@dataclass(frozen=True)
class Samples:
    """One step's samples. Sketches are in `Sketch.rows` form, and `seed` fixes the augmentation."""

    seed: Sequence[int]
    sketches: Sequence[Floats]
    photos: Sequence[Pixels] = ()
    edges: Sequence[np.ndarray] = ()
    traces: Sequence[Any] = ()
    """Whatever else a family's `decode_photo` returns."""


@dataclass(frozen=True)
class BatchMaker:
    """Builds a batch with the paper's augmentation: stretching and point dropout. A model family may subclass it."""

    size: int
    needs: Collection[Need]
    preprocessing: Preprocessing
    image_size: int

    def __call__(self, samples: Samples) -> Arrays:
        """Returns stroke-5 `sketches` and, as needed, uint8 `photos` and their stroke-5 `edges`."""
        random = np.random.default_rng(samples.seed)
        stretch = augment.random_stretch(self.size, random)
        batch = self.sketch_arrays(samples.sketches, stretch, random)
        if samples.photos:
            stretch = stretch if "pairs" in self.needs else augment.random_stretch(self.size, random)
            batch["photos"] = self.encoder_inputs(augment.stretch_photos(list(samples.photos), stretch))
        if "edges" in self.needs:
            batch["edges"] = self._stroke5(samples.edges, stretch, random)
        return batch

    def decode_sketch(self, record: Record) -> Floats:
        return unpack_rows(record["strokes.npy"])

    def decode_photo(self, record: Record, find_edges: EdgeFinder | None = None) -> tuple[Any, ...]:
        """Returns a record's photo and edges. The stream keeps them for as long as it keeps the shard."""
        return resize(decode_png(record["png"]), self.image_size), unpack_rows(record["edges.npy"])

    def cropped(self, samples: Samples) -> Samples:
        """Returns only what the batch needs of the samples, before they are sent to another process."""
        return samples

    def sketch_arrays(self, sketches: Sequence[Floats], stretch: Floats, random: np.random.Generator) -> Arrays:
        return {"sketches": self._stroke5(sketches, stretch, random)}

    def encoder_inputs(self, photos: Pixels) -> Pixels:
        return photos

    def _stroke5(self, sketches: Sequence[Floats], stretch: Floats, random: np.random.Generator) -> Floats:
        rows, lengths = stroke5.pad(sketches, self.preprocessing.max_points)
        return stroke5.from_rows(*augment.drop_points(augment.stretch_rows(rows, stretch), lengths, random))
