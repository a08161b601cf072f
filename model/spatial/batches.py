"""The `spatial` family's batches: photos with their cues, and warped sketches with synthetic photos of them."""

from collections.abc import Sequence

import numpy as np

from photo2strokes.data_shards.loading import augment
from photo2strokes.data_shards.loading.batches import Arrays, BatchMaker
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.model.spatial.cues import with_cues


class GridBatchMaker(BatchMaker):
    def sketch_arrays(self, sketches: Sequence[Floats], stretch: Floats, random: np.random.Generator) -> Arrays:
        margin, max_points = self.preprocessing.margin, self.preprocessing.max_points
        warped = [augment.warped(Sketch.from_rows(rows), margin, random) for rows in sketches]
        points = stroke5.from_sketches(warped, max_points).reshape(self.size, -1, max_points, 5)
        if "synthetic_photos" not in self.needs:
            return {"sketches": points[:, 0]}
        photos = np.stack([with_cues(painting.paint(sketch, margin, self.image_size, random)) for sketch in warped])
        photos = photos.reshape(*points.shape[:2], *photos.shape[1:])
        return {"sketches": points[:, 0], "synthetic_photos": photos, "synthetic_targets": points}

    def encoder_inputs(self, photos: Pixels) -> Pixels:
        return np.stack([with_cues(photo) for photo in photos])
