"""Segments an object from a cluttered background, using colours alone."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels

SIDE = 160  # segmentation runs at this size, in pixels


def mask_among_clutter(pixels: Pixels) -> Pixels:
    """Returns a mask with 255 on the object, by GrabCut from the prior that it is central and unlike the border."""
    scale = SIDE / max(pixels.shape)
    size = [max(16, round(scale * side)) for side in pixels.shape[1::-1]]
    lab = cv2.cvtColor(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size[::-1]), indexing="ij")
    radius = np.maximum(abs(x), abs(y))
    by_colour = like_the_object(lab, np.exp(-3 * (x**2 + y**2)), (radius > 0.85).astype(float))
    likely = cv2.GaussianBlur(by_colour, (0, 0), 3) * np.exp(-0.4 * (x**2 + y**2))
    guess = (likely > 0.7 * likely.mean() + 0.3 * np.quantile(likely, 0.99)) | (x**2 + y**2 < 0.15)
    labels = np.where(guess, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[radius == 1] = cv2.GC_BGD
    found = grab_cut(lab, labels)
    return largest_region_mask(
        found if found.any() else guess, (pixels.shape[1], pixels.shape[0]), smallest_hole=np.inf
    )


def like_the_object(lab: np.ndarray, on_object: np.ndarray, on_background: np.ndarray) -> np.ndarray:
    """Scores each pixel's colour from 0 (only in the background) to 1 (only on the object), given two weight maps."""
    bins = (lab // (24, 8, 8)) @ (32 * 32, 32, 1)
    inner, outer = (np.bincount(bins.ravel(), on.ravel(), 2**14) / on.sum() for on in (on_object, on_background))
    return np.asarray((inner / (inner + outer + 1e-9))[bins])


def grab_cut(lab: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Runs GrabCut from the initial `labels`, and returns a mask that is True on the object."""
    cv2.setRNGSeed(0)
    cv2.grabCut(lab, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))


def largest_region_mask(found: np.ndarray, size: tuple[int, int], smallest_hole: float) -> Pixels:
    """Returns the largest connected component, smoothed, with small holes filled, at `size` (width, height)."""
    contours, hierarchy = cv2.findContours(found.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(contour) for contour in contours])
    parents = hierarchy[0, :, 3]
    largest = np.where(parents < 0, areas, -1).argmax()
    holes = np.flatnonzero((parents == largest) & (areas >= smallest_hole))
    component = cv2.fillPoly(np.zeros(found.shape, np.float32), [contours[int(n)] for n in (largest, *holes)], 1)
    smooth = cv2.resize(cv2.GaussianBlur(component, (0, 0), 1.2), size)
    return np.asarray((255 * (4 * smooth - 1.5).clip(0, 1)).astype(np.uint8))
