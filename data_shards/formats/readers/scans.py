"""Vectorises a scanned drawing: traces the centre lines, and orders them as a person might have drawn them."""

import math
from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np

from photo2strokes.data_shards.photos.images import PhotoSource, Picture, opened
from photo2strokes.data_shards.raster import Pixels, stroke_length
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.data_shards.sketches.tracing import followed, in_drawing_order

SIDE = 768  # larger scans are shrunk to this
MAX_DECODE_SIDE = 4096  # the max size at which they are decoded
MIN_SHEET_AREA = 0.15  # fraction of the image that the paper must cover, if the table shows too
MIN_CONTRAST = 40  # grey levels darker than the paper around it
MAX_INK_AREA = 0.25  # fraction of the page
MAX_PAPER_EDGES = 0.2  # pixels on edges in the paper's brightness, per pixel of ink
MAX_PIECES, MAX_STROKES = 20_000, 2000  # line pieces between junctions, and strokes once those are joined
# Min area of a dot, in line widths squared, inside and outside the drawing. Smaller spots are dust.
MIN_DOT, MIN_STRAY_DOT = 0.2, 0.6
MAX_SPECK = 3  # line widths across
MIN_STRAYS = 8  # this many specks around the drawing, on three sides or more, mean a dusty page
MIN_TURN_COSINE = 0.2  # min cosine of the turn, for a stroke to continue through a junction
MAIN_STROKE = 0.4  # fraction of the longest stroke; longer strokes are drawn before the details

End = tuple[int, int]
"""A piece's index, and 0 for its start or −1 for its end."""


def read_scan(source: PhotoSource) -> Sketch:
    """Returns the strokes of a scanned drawing, in the image's pixel coordinates."""
    with opened(source, MAX_DECODE_SIDE) as picture:
        grey = _dark_on_light(picture)
        scale = max(1, max(grey.shape) / SIDE)
        thickened = cv2.erode(grey, np.ones((2 * round(scale / 2) + 1,) * 2, np.uint8))
        size = [max(1, round(side / scale)) for side in grey.shape[::-1]]  # shrinking would wash out a thin line
        ink = _ink(np.asarray(cv2.resize(thickened, size, interpolation=cv2.INTER_AREA), np.uint8))
        strokes = centre_lines(_without_dust(ink))
    longest = max(map(stroke_length, strokes))
    main = in_drawing_order([s for s in strokes if stroke_length(s) >= MAIN_STROKE * longest], np.zeros(2, np.float32))
    details = in_drawing_order([s for s in strokes if stroke_length(s) < MAIN_STROKE * longest], main[-1][-1])
    return Sketch((*main, *details)).transformed(scale * picture.step, scale * picture.step / 2, picture.size)


def _dark_on_light(picture: Picture) -> Pixels:
    """Returns the picture in grey, inverted if its lines are lighter than their background."""
    grey = np.asarray(picture.image.convert("L"))
    if picture.image.mode == "RGBA":
        alpha = np.asarray(picture.image.getchannel("A"))
        if (alpha > 127).mean() < MAX_INK_AREA and cv2.mean(grey, (alpha > 127).view(np.uint8))[0] > 200:
            return ~alpha  # light lines on a transparent background
        grey = np.asarray(picture.on_white().convert("L"))
    stride = math.ceil(max(grey.shape) / SIDE)
    sample = np.ascontiguousarray(grey[::stride, ::stride])
    contrast = sample.astype(int) - cv2.medianBlur(sample, max(sample.shape) // 32 * 2 + 3)
    return ~grey if (contrast > MIN_CONTRAST).sum() > 3 * (contrast < -MIN_CONTRAST).sum() else grey


def _without_dust(ink: np.ndarray) -> np.ndarray:
    """Removes the specks that the pen could not have made, and on a dusty page all that are no larger than its dust."""
    _, found, statistics, centres = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    boxes, areas, centres = statistics[1:, :4], statistics[1:, cv2.CC_STAT_AREA], centres[1:]
    labels, extents = np.asarray(found, np.int32), boxes[:, 2:].max(1)
    long_lines = np.insert(extents >= 0.25 * extents.max(), 0, False)[labels].view(np.uint8)
    contours, _ = cv2.findContours(long_lines, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    width = 2 * long_lines.sum() / max(2, sum(cv2.arcLength(contour, True) for contour in contours))
    is_speck = extents <= MAX_SPECK * width + 1
    if is_speck.sum() > MAX_STROKES and areas[is_speck].sum() > areas[~is_speck].sum():
        raise ValueError(f"it has over {MAX_STROKES:,} specks, too many for a drawing")
    if is_speck.all():
        return ink
    low, high = boxes[~is_speck, :2].min(0), (boxes[~is_speck, :2] + boxes[~is_speck, 2:]).max(0)
    margin = 0.03 * (high - low).max()
    sides = np.hstack([centres < low - margin, centres > high + margin]) & is_speck[:, None]
    is_stray = sides.any(1)
    is_dust = is_speck & (areas < np.where(is_stray, MIN_STRAY_DOT, MIN_DOT) * width**2)
    sides = sides[is_dust]  # dots that the pen could have made are no evidence: they may be rain, or stars
    if sides.any(1).sum() >= MIN_STRAYS and sides.any(0).sum() >= 3:
        largest = 2 * np.quantile(areas[is_stray], 0.9)
        is_dust |= is_speck & (areas <= np.where(is_stray, largest, min(largest, width**2)))
    return np.asarray(np.insert(~is_dust, 0, False)[labels])


def _ink(grey: Pixels) -> np.ndarray:
    """Returns the mask of ink pixels. Each is compared with the paper nearby, so uneven lighting does not count."""
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((max(grey.shape) // 32 * 2 + 1,) * 2, np.uint8))
    darkness = 255 - cv2.divide(grey, paper, scale=255)
    # A filled area is too wide to count as ink, so it shows as an edge in the paper's brightness.
    edges = cv2.morphologyEx(paper, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > MIN_CONTRAST / 2
    sheet = _sheet(paper, edges)
    threshold, _ = cv2.threshold(darkness[sheet], 0, 255, cv2.THRESH_OTSU)
    ink = sheet & (darkness > max(MIN_CONTRAST, 0.7 * threshold))  # below Otsu's, which breaks thin lines
    if not ink.any():
        raise ValueError("no lines were found in it")
    if ink[sheet].mean() > MAX_INK_AREA or edges[sheet].sum() > MAX_PAPER_EDGES * ink.sum():
        raise ValueError("not a drawing of lines on plain paper")
    return np.asarray(ink)


def _sheet(paper: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Returns the paper's mask: the whole image, unless the centre is in a large convex region on a darker table."""
    _, regions = cv2.connectedComponents((~edges).astype(np.uint8), connectivity=4)
    middle = regions[len(regions) // 2, regions.shape[1] // 2]
    sheet = (regions == middle).astype(np.uint8)
    hull = cv2.fillConvexPoly(np.zeros_like(sheet), cv2.convexHull(cv2.findNonZero(sheet)), 1)
    is_a_sheet = middle and MIN_SHEET_AREA < hull.mean() < 0.98 and sheet.sum() > 0.95 * hull.sum()
    if not is_a_sheet or np.median(paper[hull > 0]) <= np.median(paper[hull == 0]):
        return np.ones_like(edges)
    return np.asarray(cv2.erode(hull, np.ones((9, 9), np.uint8)) > 0)


def centre_lines(ink: np.ndarray) -> list[Floats]:
    """Returns the centre lines of an ink mask as unordered strokes."""
    from skimage.morphology import skeletonize

    skeleton = skeletonize(ink).astype(np.uint8)
    strokes = _strokes(skeleton, line_width=ink.sum() / skeleton.sum()) if ink.any() else []
    if len(strokes) > MAX_STROKES:
        raise ValueError(f"it has over {MAX_STROKES:,} strokes, too many for a drawing")
    return strokes


def _strokes(skeleton: Pixels, line_width: float) -> list[Floats]:
    """Traces a skeleton. Thinning distorts junctions, so they are cut out and the pieces are joined across them."""
    neighbours = cv2.boxFilter(skeleton, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - skeleton
    radius = round(line_width) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    _, junctions, _, centres = cv2.connectedComponentsWithStats(cv2.dilate(skeleton & (neighbours > 2), disc))
    pieces = list(followed(skeleton & (junctions == 0)))
    if len(pieces) > MAX_PIECES:
        raise ValueError(f"it has over {MAX_PIECES:,} pieces of line, too many for a drawing")
    touched, ends_at = cv2.dilate(junctions.astype(np.float32), np.ones((3, 3), np.uint8)), dict[int, list[End]]()
    for index, piece in enumerate(pieces):
        for side in (0, -1):
            ends_at.setdefault(int(touched[int(piece[side, 1]), int(piece[side, 0])]), []).append((index, side))
    ends_at.pop(0, None)
    partners = {
        a: b for ends in ends_at.values() for pair in _paired(ends, pieces, 4 * radius) for a, b in (pair, pair[::-1])
    }
    for junction, ends in ends_at.items():
        for index, side in (end for end in ends if end not in partners):  # these stop on the line that they meet
            pieces[index] = np.insert(pieces[index], len(pieces[index]) if side else 0, centres[junction], 0)
    blots = [centres[[junction]].astype(np.float32) for junction in range(1, len(centres)) if junction not in ends_at]
    # A rough edge leaves a loop of a pixel or two beside its line.
    return [*(s for s in _chained(pieces, partners) if not (2 < len(s) < 5 and (s[0] == s[-1]).all())), *blots]


def _paired(ends: list[End], pieces: list[Floats], span: int) -> Iterator[tuple[End, End]]:
    """Yields the pairs of ends at one junction that continue each other, the straightest first."""

    def heading(end: End) -> Floats:
        piece = pieces[end[0]][:: -1 if end[1] else 1]
        direction = piece[min(span, len(piece) - 1)] - piece[0]
        return np.asarray(direction / (np.linalg.norm(direction) + 1e-6))

    headings, free = {end: heading(end) for end in ends}, set(ends)
    for straightness, a, b in sorted(
        ((-headings[a] @ headings[b], a, b) for a, b in combinations(ends, 2)), reverse=True
    ):
        if {a, b} <= free and (straightness > MIN_TURN_COSINE or len(ends) == 2):
            free -= {a, b}
            yield a, b


def _chained(pieces: list[Floats], partners: dict[End, End]) -> Iterator[Floats]:
    """Yields the strokes formed by concatenating pieces at their paired ends."""
    ends, used = [(index, side) for index in range(len(pieces)) for side in (0, -1)], set()
    for first in sorted(ends, key=partners.__contains__):  # open strokes first; what remains are loops
        parts, end = [], first
        while end[0] not in used:
            used.add(end[0])
            parts.append(pieces[end[0]][:: -1 if end[1] else 1])
            end = partners.get((end[0], -1 - end[1]), end)
        if parts:
            yield np.concatenate([*parts, parts[0][:1]] if first in partners else parts)
