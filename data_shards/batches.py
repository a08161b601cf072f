"""From a step's samples to its batch. This part of the stream holds no shard, so any process can run it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from photo2strokes.data_shards import augment, painting, stroke5
from photo2strokes.data_shards.cues import with_cues
from photo2strokes.data_shards.manifest import Need
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketch import Floats, Sketch

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Picked:
    """Sketches and edges are rows. `seed` is for all that is random in the batch."""

    seed: Sequence[int]
    sketches: Sequence[Floats]
    photos: Sequence[Pixels] = ()
    edges: Sequence[Floats] = ()


@dataclass(frozen=True)
class BatchMaker:
    """For the `spatial` recipes photos come with their cues, and sketches are warped whole and keep every point."""

    size: int
    needs: Collection[Need]
    preprocessing: Preprocessing
    image_size: int
    spatial: bool

    def __call__(self, picked: Picked) -> Arrays:
        """Stroke-5 `sketches` and, as needed, uint8 `photos`, their `edges`, `mocks` and `mock_sketches`."""
        random = np.random.default_rng(picked.seed)
        stretch = augment.random_stretch(self.size, random)
        if self.spatial:
            batch = self._warped(picked.sketches, random)
        else:
            batch = {"sketches": self._stroke5(picked.sketches, stretch, random)}
        if picked.photos:
            stretch = stretch if "pairs" in self.needs else augment.random_stretch(self.size, random)
            photos = augment.stretch_photos(list(picked.photos), stretch)
            batch["photos"] = np.stack([with_cues(photo) for photo in photos]) if self.spatial else photos
        if "edges" in self.needs:
            batch["edges"] = self._stroke5(picked.edges, stretch, random)
        return batch

    def _warped(self, samples: Sequence[Floats], random: np.random.Generator) -> Arrays:
        margin, most = self.preprocessing.margin, self.preprocessing.max_points
        sketches = [augment.warped(Sketch.from_rows(rows), margin, random) for rows in samples]
        points = stroke5.from_sketches(sketches, most).reshape(self.size, -1, most, 5)
        if "mocks" not in self.needs:
            return {"sketches": points[:, 0]}
        mocks = np.stack([with_cues(painting.paint(sketch, margin, self.image_size, random)) for sketch in sketches])
        return {
            "sketches": points[:, 0],
            "mocks": mocks.reshape(*points.shape[:2], *mocks.shape[1:]),
            "mock_sketches": points,
        }

    def _stroke5(self, samples: Sequence[Floats], stretch: Floats, random: np.random.Generator) -> Floats:
        rows, lengths = stroke5.pad(samples, self.preprocessing.max_points)
        return stroke5.from_rows(*augment.drop_points(augment.stretch_rows(rows, stretch), lengths, random))
