"""Reads an object mask from a photo's alpha channel or from a mask file in any encoding. 255 is the object."""

import cv2
import numpy as np
from PIL import Image

from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.photos.images import PhotoSource, Picture, opened, turned
from photo2strokes.data_shards.raster import Pixels

MAX_COVERAGE = 0.9  # of the image; an alpha that covers more is only rounded corners or a frame
HAZE = (0.04, 0.125)  # of the highest value: background removers and JPEG leave up to this much behind
MAX_LABELS = 24
INVERTED_BORDER = 0.6
ROTATION_MARGIN = 1.25  # how much better a rotated mask must match the photo's edges to be preferred


def alpha_of(picture: Picture) -> Pixels | None:
    """Returns the alpha channel of a cut-out, or None if the picture is not a cut-out."""
    if picture.image.mode != "RGBA":
        return None
    alpha = _without_haze(np.asarray(picture.image.getchannel("A")))
    return alpha if (alpha > 0).mean() <= MAX_COVERAGE else None


def read_mask(source: PhotoSource, photo: Picture) -> Pixels:
    """Reads a mask file, and returns it at the size and orientation of `photo.image`."""
    with opened(source, max(photo.image.size), "the mask") as mask:
        values = alpha_of(mask)
        if values is None:  # perhaps a small hole in an opaque sheet of one colour
            values = np.asarray(mask.image.convert("L"))
            values = (
                np.asarray(mask.image.getchannel("A")) if mask.image.mode == "RGBA" and not np.ptp(values) else values
            )
        if not values.any():
            raise ValueError("the mask is all black")
        # Tools write any two levels or colours, or a small number for each kind of object.
        values = values.clip(max=1) if _has_labels(values) else values
        lowest = values.min() if np.ptp(values) else 0
        scaled = ((values - lowest) * np.float32(255 / (values.max() - lowest))).round().astype(np.uint8)
        upright = Image.fromarray(_without_haze(~scaled if _is_inverted(scaled) else scaled))
        return _best_fitting(upright, mask, photo)


def _without_haze(values: Pixels) -> Pixels:
    """Zeroes the values that are barely above the faint noise on the border."""
    low, high = (share * int(values.max()) for share in HAZE)
    border = background.border(values)
    level = np.clip(1.5 * border[border <= high].max(initial=0), low, high)
    return np.asarray(cv2.threshold(values, level, 0, cv2.THRESH_TOZERO)[1], np.uint8)


def _has_labels(mask: Pixels) -> bool:
    """Returns whether it is a label map: a few levels on black, all small numbers or mostly below the highest."""
    counts = np.bincount(mask.ravel())
    is_few = counts[0] and np.count_nonzero(counts) <= MAX_LABELS
    return bool(
        is_few
        and (len(counts) <= MAX_LABELS or (counts[1:-1].sum() > counts[-1] and not background.border(mask).any()))
    )


def _is_inverted(mask: Pixels) -> bool:
    """Returns whether the background is white: the border is mostly white, and whiter than the whole mask."""
    is_white = mask > 127
    return bool(background.border(is_white).mean() > max(INVERTED_BORDER, is_white.mean()))


def _best_fitting(upright: Image.Image, mask: Picture, photo: Picture) -> Pixels:
    """Orients and resizes a mask to its photo. Tools keep, drop or copy the EXIF orientation, applied or not."""
    stored = turned(upright, mask.orientation, back=True)
    candidates = {orientation: turned(stored, orientation) for orientation in (mask.orientation, photo.orientation, 1)}
    width, height = photo.size

    def fits(orientation: int) -> bool:
        across, down = mask.size[:: -1 if (orientation >= 5) != (mask.orientation >= 5) else 1]
        return 0.97 < (across * height) / (down * width) < 1.03

    sized = [
        np.asarray(image.resize(photo.image.size, Image.Resampling.BILINEAR))
        for o, image in candidates.items()
        if fits(o)
    ]
    if not sized:
        raise ValueError(f"a mask of {mask.size[0]} × {mask.size[1]} does not fit a photo of {width} × {height}")
    if len(sized) == 1:
        return sized[0]
    edges = _gradient(np.asarray(photo.image.convert("RGB"))).max(2)
    scores = [np.average(edges, weights=_gradient(each) + 1e-6) for each in sized]
    return sized[int(np.argmax([ROTATION_MARGIN * scores[0], *scores[1:]]))]


def _gradient(pixels: Pixels) -> np.ndarray:
    small = cv2.resize(pixels, (192, 192), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
