"""Finds an object's mask from DINOv2's attention and feature similarity, and refines its outline with GrabCut."""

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

CELLS, MAX_CELLS_PER_SIDE = 28**2, 56
ATTENTION_POWER = 0.4  # flattens the attention, or one salient part would be taken for the whole object
TEMPERATURE, PROPAGATION_STEPS = 0.1, 4  # of spreading scores between cells by a softmax of cosine similarity
FINE_CELL = 8  # pixels per cell at which the outline is refined
# Distances from the rough outline, in cells. Certain object: object-coloured pixels deeper than NEAR, and all
# deeper than DEEP. Certain background: pixels further out than OUTSIDE.
NEAR, DEEP, OUTSIDE = 1.0, 2.5, 0.6
ZOOM_BELOW = 0.6  # the object's size, as a fraction of the photo's longer side
MIN_HOLE = 2  # cells


class MaskFinder:
    def __init__(self, backbone: str | None = None) -> None:
        """`backbone` is a local copy of DINOv2's safetensors, which are otherwise downloaded once."""
        self.network = DinoV2(backbone or hub_weights(HUB_MODEL, "mask"))

    def __call__(self, photo: PhotoSource) -> Pixels:
        """Returns a mask that is 255 on the object, shaped like the upright photo, with no side over 1,024."""
        with opened(photo, SEARCH_SIDE) as picture:
            if (mask := masks.alpha_of(picture)) is None:
                inside = inside_bars(pixels := np.asarray(picture.on_white()))
                mask, plain = np.zeros(pixels.shape[:2], np.uint8), mask_on_white(pixels[inside])
                mask[inside] = self._search(Image.fromarray(pixels[inside])) if plain is None else plain
            if not mask.any():
                raise ValueError("no object was found in it")
        return mask

    def _search(self, image: Image.Image) -> Pixels:
        """Returns the mask of an object among clutter. A small one spans too few cells, so a crop is searched again."""
        if not (mask := background.foreground(np.asarray(image))).any():
            return mask
        left, top, width, height = cv2.boundingRect(mask := self._search_once(image))
        if CELL < max(width, height) < ZOOM_BELOW * max(image.size):
            margin = max(width, height) // 3
            near = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
            mask[near] = self._search_once(Image.fromarray(np.asarray(image)[near]))
        return mask

    def _search_once(self, image: Image.Image) -> Pixels:
        scale = math.sqrt(CELLS / (image.width * image.height))
        grid = np.clip(np.round(scale * np.array(image.size)), 4, MAX_CELLS_PER_SIDE).astype(int)
        shown, fine = (np.array(image.resize(tuple(grid * n), Image.Resampling.BICUBIC)) for n in (CELL, FINE_CELL))
        with one_thread():
            scores = _object_scores(self.network(torch.from_numpy(shown).permute(2, 0, 1)))
        rough = cv2.GaussianBlur(cv2.resize(scores, fine.shape[1::-1]), (0, 0), FINE_CELL / 2)
        return clutter.largest_region_mask(
            _refine_outline(rough > rough.max() / 2, fine), image.size, MIN_HOLE * FINE_CELL**2
        )


def _object_scores(seen: Seen) -> Floats:
    """Returns a score per cell, from 0 at the background's mean to 1 at the object's."""
    grid, features = seen.features.shape[:2], F.normalize(seen.features.flatten(0, 1), dim=1)
    off_centre = torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in grid)).square().sum(1)
    scores = (seen.attention[-2:].mean(0).flatten() * torch.exp(-off_centre)) ** ATTENTION_POWER
    affinity = (features @ features.T / TEMPERATURE).fill_diagonal_(-torch.inf).softmax(1)
    for _ in range(PROPAGATION_STEPS):
        scores = affinity @ scores
    levels = cv2.normalize(scores.view(grid).numpy(), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    is_object = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[1] > 0
    low, high = levels[~is_object].mean(), levels[is_object].mean()
    return np.asarray(((levels - low) / (high - low)).clip(0, 1), np.float32)


def _refine_outline(rough: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Refines a rough mask by colour. Only its core is trusted: cells at the rim or between legs hold background."""
    if rough.all():
        return rough
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    depth, distance = (cv2.distanceTransform(m.view(np.uint8), cv2.DIST_L2, 3) / FINE_CELL for m in (rough, ~rough))
    fits = rough & (cv2.GaussianBlur(clutter.like_the_object(lab, depth, ~rough), (0, 0), 1) > 0.5)
    is_spine = depth >= cv2.dilate(depth, np.ones((3, 3)))  # or a thin leg would be removed whole
    stays = (fits & (is_spine | (depth > NEAR))) | (depth >= min(DEEP, depth.max()))
    labels = np.select([stays, fits, distance < OUTSIDE], [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD], cv2.GC_BGD)
    return clutter.grab_cut(lab, labels.astype(np.uint8))
