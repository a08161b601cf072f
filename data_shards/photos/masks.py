"""Reads where a photo's object is from its alpha or from a mask, however the mask was saved. 255 is the object."""

import cv2
import numpy as np
from PIL import Image

from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.photos.images import PhotoSource, Picture, opened, turned
from photo2strokes.data_shards.raster import Pixels

MOST_COVERED = 0.9  # of the page; an alpha that covers more has only rounded the corners, or made a frame
HAZE = (0.04, 0.125)  # of the highest value: background removers and JPEG leave up to this much behind
MOST_LABELS = 24
INVERTED_BORDER = 0.6
CLEARLY_BETTER = 1.25  # times the edges along a mask's outline, for it to be turned where its shape fits either way


def alpha_of(picture: Picture) -> Pixels | None:
    """A cut-out's alpha, or None if the picture is no cut-out."""
    if picture.image.mode != "RGBA":
        return None
    alpha = _without_haze(np.asarray(picture.image.getchannel("A")))
    return alpha if (alpha > 0).mean() <= MOST_COVERED else None


def read_mask(source: PhotoSource, photo: Picture) -> Pixels:
    """A mask at the size of `photo.image`."""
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
        whole = ((values - lowest) * np.float32(255 / (values.max() - lowest))).round().astype(np.uint8)
        upright = Image.fromarray(_without_haze(~whole if _is_inverted(whole) else whole))
        return _best_fitting(upright, mask, photo)


def _without_haze(values: Pixels) -> Pixels:
    """Clears what is hardly above the border's faint values."""
    least, most = (share * int(values.max()) for share in HAZE)
    border = background.border(values)
    level = np.clip(1.5 * border[border <= most].max(initial=0), least, most)
    return np.asarray(cv2.threshold(values, level, 0, cv2.THRESH_TOZERO)[1], np.uint8)


def _has_labels(mask: Pixels) -> bool:
    """Whether it has a few levels on black that all mean an object: small numbers, or mostly below the highest."""
    counts = np.bincount(mask.ravel())
    is_few = counts[0] and np.count_nonzero(counts) <= MOST_LABELS
    return bool(
        is_few
        and (len(counts) <= MOST_LABELS or (counts[1:-1].sum() > counts[-1] and not background.border(mask).any()))
    )


def _is_inverted(mask: Pixels) -> bool:
    """Whether the background is white: most of the border is, and more of it than of the whole."""
    is_white = mask > 127
    return bool(background.border(is_white).mean() > max(INVERTED_BORDER, is_white.mean()))


def _best_fitting(upright: Image.Image, mask: Picture, photo: Picture) -> Pixels:
    """Turns a mask like its photo. Tools keep, drop or copy the EXIF orientation, and may or may not apply it."""
    stored = turned(upright, mask.orientation, back=True)
    ways = {orientation: turned(stored, orientation) for orientation in (mask.orientation, photo.orientation, 1)}
    width, height = photo.size

    def fits(orientation: int) -> bool:
        across, down = mask.size[:: -1 if (orientation >= 5) != (mask.orientation >= 5) else 1]
        return 0.97 < (across * height) / (down * width) < 1.03

    sized = [np.asarray(way.resize(photo.image.size, Image.Resampling.BILINEAR)) for o, way in ways.items() if fits(o)]
    if not sized:
        raise ValueError(f"a mask of {mask.size[0]} × {mask.size[1]} does not fit a photo of {width} × {height}")
    if len(sized) == 1:
        return sized[0]
    edges = _outline(np.asarray(photo.image.convert("RGB"))).max(2)
    scores = [np.average(edges, weights=_outline(each) + 1e-6) for each in sized]
    return sized[int(np.argmax([CLEARLY_BETTER * scores[0], *scores[1:]]))]


def _outline(pixels: Pixels) -> np.ndarray:
    small = cv2.resize(pixels, (192, 192), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
