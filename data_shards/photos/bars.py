"""Finds the plain bars that videos, screenshots and padding leave at the sides of a photo."""

import numpy as np

from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.photos.background import BACKGROUND_TOLERANCE
from photo2strokes.data_shards.raster import Pixels

BLACK = 32  # of 255
BLUR = 2  # pixels at a bar's edge, which resizing and compression mix with the picture
MAX_BAR = 0.45  # fraction of the photo, for a bar with no matching one opposite
STRAIGHT_EDGE, STRAIGHT_BLACK_EDGE = 0.98, 0.6  # of a bar's length, along which the picture must differ from it


def inside_bars(pixels: Pixels) -> tuple[slice, slice]:
    """Returns the row and column slices of the picture inside any bars."""
    whole = rows, columns = slice(0, pixels.shape[0]), slice(0, pixels.shape[1])
    # The corners and the middles of the sides.
    around = np.delete(pixels[[0, rows.stop // 2, -1]][:, [0, columns.stop // 2, -1]].reshape(9, 3), 4, 0)
    is_framed = around.max() < BLACK  # or else black is the background, which is decided last
    if min(pixels.shape[:2]) < 32 or (np.ptp(around, axis=0).max() <= BACKGROUND_TOLERANCE and not is_framed):
        return whole
    if is_framed := is_framed and _flat_rows(pixels) and (left := _flat_rows(pixels.swapaxes(0, 1))):
        columns = slice(left, max(left, pixels.shape[1] - _flat_rows(pixels.swapaxes(0, 1)[::-1])))
    rows = _between_bars(pixels[:, columns]) if columns.stop - columns.start > 4 * BLUR else rows
    columns = _between_bars(pixels[rows].swapaxes(0, 1))
    if (rows, columns) == whole or not background.foreground(inside := pixels[rows, columns]).any():
        return whole  # a plain box is the object
    # Around a plain picture, black is a frame, and white the background of an object such as a book.
    is_white = (around[[0, -1]] >= 255 - BACKGROUND_TOLERANCE).all()
    if (is_framed or is_white) and bool(is_framed) != bool(background.is_white(inside) or background.evened(inside)):
        return whole
    return rows, columns


def _between_bars(pixels: Pixels) -> slice:
    """Returns the rows between the top and bottom bars. A bar with no matching one opposite counts only if black."""
    (top, above), (bottom, below) = _bar(pixels), _bar(pixels[::-1])
    if not (top and bottom and abs(above - below).max() <= BACKGROUND_TOLERANCE):
        top, bottom = top * _stands_alone(pixels, top, above), bottom * _stands_alone(pixels[::-1], bottom, below)
    return slice(top, len(pixels) - bottom) if len(pixels) - top - bottom > 4 * BLUR else slice(0, len(pixels))


def _stands_alone(pixels: Pixels, height: int, colour: np.ndarray) -> bool:
    """Returns whether the top bar is black and nothing of its colour continues below it, as a table's legs would."""
    is_apart = (abs(pixels[height] - colour).max(1) > BACKGROUND_TOLERANCE).mean() >= STRAIGHT_EDGE
    return bool(colour.max() < BLACK and height < MAX_BAR * len(pixels) and is_apart)


def _bar(pixels: Pixels) -> tuple[int, np.ndarray]:
    """Returns the height of the top bar (0 if there is none) and its colour."""
    colour, height = np.median(pixels[0], axis=0), _flat_rows(pixels)
    if not 0 < height < len(pixels) - 8 - 2 * BLUR:
        return 0, colour
    # JPEG's ringing can end the flat rows a block early.
    differs = abs(pixels[height : height + 8 + BLUR] - colour).max(2) > BACKGROUND_TOLERANCE
    end = max(1, differs.shape[1] // 20)
    reaches_both_sides = (differs[:, :end].mean(1) > 0.5) & (differs[:, -end:].mean(1) > 0.5)
    is_edge = reaches_both_sides & (differs.mean(1) >= (STRAIGHT_BLACK_EDGE if colour.max() < BLACK else STRAIGHT_EDGE))
    if not is_edge.any():
        return 0, colour
    edge = height + int(is_edge.argmax())
    step = abs(pixels[edge + BLUR] - colour).max(1)
    return (edge + BLUR, colour) if np.median(step) > 1.5 * BACKGROUND_TOLERANCE else (0, colour)  # or it is a gradient


def _flat_rows(pixels: Pixels) -> int:
    """Returns how many rows at the top are of one colour."""
    colour = np.median(pixels[0], axis=0)
    if background.foreground(np.ascontiguousarray(pixels[:1]), colour).any():
        return 0
    is_flat = ~background.foreground(np.ascontiguousarray(pixels[:, :: max(1, pixels.shape[1] // 64)]), colour).any(1)
    return len(pixels) if is_flat.all() else int(is_flat.argmin())
