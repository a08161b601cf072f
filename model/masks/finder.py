"""The object is what DINOv2 attends to, and whatever looks like that. Colours then settle its outline."""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from photo2strokes.data_shards.photos import background, clutter, masks
from photo2strokes.data_shards.photos.bars import inside_bars
from photo2strokes.data_shards.photos.images import PhotoSource, opened
from photo2strokes.data_shards.photos.photo import SEARCH_SIDE, mask_on_white
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.accelerate import one_thread
from photo2strokes.model.masks.dinov2 import CELL, HUB_MODEL, DinoV2, Seen
from photo2strokes.model.pretrained import hub_weights

CELLS, MOST_A_SIDE = 28**2, 56
FLATTENING = 0.4  # a power of the attention, or one striking part would be taken for the whole
UNLIKENESS, SPREADINGS = 0.1, 4  # the fall in cosine over which a cell's say in another's score falls by e
FINE = 8  # pixels a cell, at which the outline is found
# In cells from the rough outline: inside, the object's own colours stay from NEAR and all from DEEP; outside, none.
NEAR, DEEP, OUTSIDE = 1.0, 2.5, 0.6
SMALL = 0.6  # of the photo's longer side
SMALLEST_HOLE = 2  # cells


class MaskFinder:
    def __init__(self, backbone: str | None = None) -> None:
        """`backbone` is a copy of the hub's safetensors, which are otherwise downloaded once."""
        self.network = DinoV2(backbone or hub_weights(HUB_MODEL, "mask"))

    def __call__(self, photo: PhotoSource) -> Pixels:
        """255 on the object, in the shape of the upright photo, with no side over 1,024."""
        with opened(photo, SEARCH_SIDE) as picture:
            if (mask := masks.alpha_of(picture)) is None:
                inside = inside_bars(pixels := np.asarray(picture.on_white()))
                mask, evident = np.zeros(pixels.shape[:2], np.uint8), mask_on_white(pixels[inside])
                mask[inside] = self._among_clutter(Image.fromarray(pixels[inside])) if evident is None else evident
            if not mask.any():
                raise ValueError("no object was found in it")
        return mask

    def _among_clutter(self, image: Image.Image) -> Pixels:
        """A small object spans too few cells, so it is looked at again from nearer."""
        if not (apart := background.foreground(np.asarray(image))).any():
            return apart
        left, top, width, height = cv2.boundingRect(mask := self._at_one_look(image))
        if CELL < max(width, height) < SMALL * max(image.size):
            margin = max(width, height) // 3
            near = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
            mask[near] = self._at_one_look(Image.fromarray(np.asarray(image)[near]))
        return mask

    def _at_one_look(self, image: Image.Image) -> Pixels:
        cells_a_pixel = math.sqrt(CELLS / (image.width * image.height))
        grid = np.clip(np.round(cells_a_pixel * np.array(image.size)), 4, MOST_A_SIDE).astype(int)
        shown, fine = (np.array(image.resize(tuple(grid * side), Image.Resampling.BICUBIC)) for side in (CELL, FINE))
        with one_thread():
            likely = _likely(self.network(torch.from_numpy(shown).permute(2, 0, 1)))
        rough = cv2.GaussianBlur(cv2.resize(likely, fine.shape[1::-1]), (0, 0), FINE / 2)
        return clutter.largest_region_mask(
            _outlined(rough > rough.max() / 2, fine), image.size, SMALLEST_HOLE * FINE**2
        )


def _likely(seen: Seen) -> Floats:
    """For each cell: 0 like the mean of the background, up to 1 like that of the object."""
    grid, features = seen.features.shape[:2], F.normalize(seen.features.flatten(0, 1), dim=1)
    off_centre = torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in grid)).square().sum(1)
    scores = (seen.attention[-2:].mean(0).flatten() * torch.exp(-off_centre)) ** FLATTENING
    says = (features @ features.T / UNLIKENESS).fill_diagonal_(-torch.inf).softmax(1)
    for _ in range(SPREADINGS):
        scores = says @ scores
    levels = cv2.normalize(scores.view(grid).numpy(), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    is_object = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1] > 0
    low, high = levels[~is_object].mean(), levels[is_object].mean()
    return np.asarray(((levels - low) / (high - low)).clip(0, 1), np.float32)


def _outlined(rough: np.ndarray, pixels: Pixels) -> np.ndarray:
    """A cell at the rim, or between two legs, is partly background; its colours must not be learnt as the object's."""
    if rough.all():
        return rough
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    depth, distance = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 3) / FINE for side in (rough, ~rough))
    fits = rough & (cv2.GaussianBlur(clutter.like_the_object(lab, depth, ~rough), (0, 0), 1) > 0.5)
    is_spine = depth >= cv2.dilate(depth, np.ones((3, 3)))  # or a thin leg would be removed whole
    stays = (fits & (is_spine | (depth > NEAR))) | (depth >= min(DEEP, depth.max()))
    labels = np.select([stays, fits, distance < OUTSIDE], [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD], cv2.GC_BGD)
    return clutter.grab_cut(lab, labels.astype(np.uint8))
