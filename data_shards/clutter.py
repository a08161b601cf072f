"""Finds an object whose ground is not plain, as well as colours alone allow."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels

SIDE = 160  # pixels at which it is looked for


def cover_among_clutter(pixels: Pixels) -> Pixels:
    """255 on the object. GrabCut, begun from the guess that it is near the middle and unlike the border."""
    scale = SIDE / max(pixels.shape)
    size = [max(16, round(scale * side)) for side in pixels.shape[1::-1]]
    lab = cv2.cvtColor(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size[::-1]), indexing="ij")
    reach = np.maximum(abs(x), abs(y))
    bins = (lab // (24, 8, 8)) @ (32 * 32, 32, 1)
    inner, outer = (
        np.bincount(bins.ravel(), weights.ravel(), 2**14) / weights.sum()
        for weights in (np.exp(-3 * (x**2 + y**2)), (reach > 0.85).astype(float))
    )
    likely = cv2.GaussianBlur((inner / (inner + outer + 1e-9))[bins], (0, 0), 3) * np.exp(-0.4 * (x**2 + y**2))
    guess = (likely > 0.7 * likely.mean() + 0.3 * np.quantile(likely, 0.99)) | (x**2 + y**2 < 0.15)
    labels = np.where(guess, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[reach == 1] = cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(lab, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    found = labels == cv2.GC_PR_FGD
    outlines, _ = cv2.findContours(
        (found if found.any() else guess).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    largest = cv2.fillPoly(np.zeros(labels.shape, np.float32), [max(outlines, key=cv2.contourArea)], 1)
    smooth = cv2.resize(cv2.GaussianBlur(largest, (0, 0), 1.2), pixels.shape[1::-1])
    return np.asarray((255 * (4 * smooth - 1.5).clip(0, 1)).astype(np.uint8))
