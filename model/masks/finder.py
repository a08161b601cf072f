"""Makes the mask of a photo's subject, or of the thing that a user picked, from the maps of `subject.py`."""

import threading
from functools import cache

import cv2
import numpy as np

from photo2strokes.data_shards.photos.masks import HAZE
from photo2strokes.data_shards.photos.pick import Pick
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.accelerate import one_thread
from photo2strokes.model.masks.patches import PatchEncoder
from photo2strokes.model.masks.segmenter import Segmenter
from photo2strokes.model.masks.subject import SIDE, SubjectFinder, box_of
from photo2strokes.model.pretrained import DINO, SAM, fetched

CROP_MARGIN = 0.2  # of the subject's longer side
SPECK, PINHOLE = 0.03, 0.004  # the areas that are removed and filled, as fractions of the largest piece

_loading = threading.Lock()


def shared_finder() -> "MaskFinder":
    with _loading:
        return _finder()


class MaskFinder:
    def __init__(self) -> None:
        fetched(DINO, SAM)
        self.encoder, self.sam = PatchEncoder(), Segmenter()
        self.subjects = SubjectFinder(self.sam)

    def __call__(self, pixels: Pixels, pick: Pick) -> Pixels:
        """Returns 255 on the subject, or everywhere if there is no single one. `pick` is in fractions of the photo."""
        size, mask = np.array(pixels.shape[1::-1]), np.zeros(pixels.shape[:2], np.uint8)
        with one_thread():
            rough, is_scene = self.subjects.rough(self.encoder(pixels))
            if is_scene and not pick:
                return ~mask
            # SAM sees only a crop, so that a small subject's outline is as fine as a large one's.
            low, high = _crop(pick.bounds() if pick else box_of(rough > 0), size)
            near = np.s_[low[1] : high[1], low[0] : high[0]]
            embedding = self.sam.embed(pixels[near])
            rough = np.asarray(cv2.resize(cv2.resize(rough, tuple(size))[near], (SIDE, SIDE)), np.float32)
            if pick:
                logits = self.subjects.picked(embedding, rough, pick.within(low / size, high / size))
            else:
                logits = self.subjects.settled(embedding, rough)
        mask[near] = _cleaned(logits, high - low)
        return mask if mask.any() or pick else ~mask


_finder = cache(MaskFinder)


def _crop(box: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the corners, in pixels, of a box with a margin."""
    low, high = box.reshape(2, 2) * size
    margin = CROP_MARGIN * (high - low).max()
    return np.floor(low - margin).clip(0).astype(int), np.ceil(high + margin).clip(max=size).astype(int)


def _cleaned(logits: Floats, size: np.ndarray) -> Pixels:
    """Returns a smooth mask of `size`, without specks and pinholes."""
    inside = cv2.resize(cv2.GaussianBlur(logits, (0, 0), 0.6), (4 * SIDE,) * 2, interpolation=cv2.INTER_CUBIC) > 0
    contours, hierarchy = cv2.findContours(inside.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros(inside.shape, np.uint8)
    if contours:
        areas, parents = np.array([cv2.contourArea(contour) for contour in contours]), hierarchy[0, :, 3]
        is_piece = areas >= SPECK * areas.max()
        kept = np.where(parents < 0, is_piece, is_piece[parents] & (areas >= PINHOLE * areas.max()))
        cv2.fillPoly(mask, [contours[int(index)] for index in np.flatnonzero(kept)], 255)
    smooth = cv2.resize(mask, tuple(size), interpolation=cv2.INTER_AREA)
    return np.asarray(smooth * (smooth > 255 * HAZE[1]), np.uint8)  # so that it reads back from a file unchanged
