"""The extra input channels (cues) of the `spatial` family's E_I: a photo's silhouette and its edges."""

import cv2
import numpy as np

from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.raster import Pixels

CHANNELS = 6
_GAMMA_LUT = (255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8)  # spreads out the shades of dark objects
_SLOPE_FLOOR, _SLOPE_CAP = 12.0, 60.0  # so a plain object's grain is not amplified, nor a busy one's outline muted


def with_cues(photo: Pixels, contrast: float = 1.0) -> Pixels:
    """Returns six channels: red, green, blue, the silhouette, the gradient's magnitude, and Canny edges.

    Edges are measured relative to the object's mean gradient, which brings out seams in black leather and
    mutes the weave of wicker. `contrast` makes them count for more or less.
    """
    silhouette = background.silhouette(photo)
    smooth = cv2.GaussianBlur(cv2.LUT(photo, _GAMMA_LUT), (5, 5), 0.9)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    # Not `cv2.magnitude`: its rounding depends on where the arrays lie in memory, which would spoil exact resuming.
    slope = np.sqrt(_channel_max(np.square(dx, dtype=np.float32) + np.square(dy, dtype=np.float32)))
    inside = cv2.erode(cv2.compare(silhouette, 128, cv2.CMP_GT), np.ones((5, 5), np.uint8))  # type: ignore[call-overload]
    typical = (_SLOPE_FLOOR + min(cv2.mean(slope, inside)[0], _SLOPE_CAP)) / contrast
    strength = cv2.convertScaleAbs(slope / (slope + 2 * typical), alpha=255)
    thin = cv2.Canny(dx, dy, 0.8 * typical, 1.8 * typical, L2gradient=True)
    return np.asarray(cv2.merge([photo, silhouette, strength, thin]), np.uint8)


def _channel_max(channels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(channels)
    return np.asarray(cv2.max(cv2.max(red, green), blue))
