"""A drawing on paper as strokes: the centres of its lines, in an order that a person might have used."""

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
LARGEST_SIDE = 4096  # at which they are decoded
SMALLEST_SHEET = 0.15  # of a picture that also shows the table
FAINTEST_INK = 40  # of 255, below the paper around it
MOST_INK = 0.25  # of the page
MOST_STEPS = 0.2  # of the ink
MAX_PIECES, MAX_STROKES = 20_000, 2000  # between junctions, and once they are joined across those
# Of a square as wide as the lines: a spot that is smaller is dust, inside the drawing and outside it.
SMALLEST_DOT, SMALLEST_STRAY_DOT = 0.2, 0.6
LARGEST_SPECK = 3  # line widths across
FEWEST_STRAYS = 8  # specks around the drawing, on three sides or more, that show the whole page to be dusty
SHARPEST_TURN = 0.2  # the cosine, of a stroke that goes on through a junction
MAIN_STROKE = 0.4  # of the longest; such strokes are drawn before the details

End = tuple[int, int]
"""A piece's index, and 0 for its start or −1 for its end."""


def read_scan(source: PhotoSource) -> Sketch:
    """In the image's own pixels."""
    with opened(source, LARGEST_SIDE) as picture:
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
    """The picture in grey, inverted if its lines are lighter than what lies around them."""
    grey = np.asarray(picture.image.convert("L"))
    if picture.image.mode == "RGBA":
        alpha = np.asarray(picture.image.getchannel("A"))
        if (alpha > 127).mean() < MOST_INK and cv2.mean(grey, (alpha > 127).view(np.uint8))[0] > 200:
            return ~alpha  # light lines on nothing
        grey = np.asarray(picture.on_white().convert("L"))
    step = math.ceil(max(grey.shape) / SIDE)
    sample = np.ascontiguousarray(grey[::step, ::step])
    contrast = sample.astype(int) - cv2.medianBlur(sample, max(sample.shape) // 32 * 2 + 3)
    return ~grey if (contrast > FAINTEST_INK).sum() > 3 * (contrast < -FAINTEST_INK).sum() else grey


def _without_dust(ink: np.ndarray) -> np.ndarray:
    """Removes the specks that the pen could not have made, and on a dusty page all that are no larger than its dust."""
    _, found, statistics, centres = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    boxes, areas, centres = statistics[1:, :4], statistics[1:, cv2.CC_STAT_AREA], centres[1:]
    labels, extents = np.asarray(found, np.int32), boxes[:, 2:].max(1)
    long_lines = np.insert(extents >= 0.25 * extents.max(), 0, False)[labels].view(np.uint8)
    outlines, _ = cv2.findContours(long_lines, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    width = 2 * long_lines.sum() / max(2, sum(cv2.arcLength(outline, True) for outline in outlines))
    is_speck = extents <= LARGEST_SPECK * width + 1
    if is_speck.sum() > MAX_STROKES and areas[is_speck].sum() > areas[~is_speck].sum():
        raise ValueError(f"it has over {MAX_STROKES:,} specks, too many for a drawing")
    if is_speck.all():
        return ink
    low, high = boxes[~is_speck, :2].min(0), (boxes[~is_speck, :2] + boxes[~is_speck, 2:]).max(0)
    margin = 0.03 * (high - low).max()
    sides = np.hstack([centres < low - margin, centres > high + margin]) & is_speck[:, None]
    is_stray = sides.any(1)
    is_dust = is_speck & (areas < np.where(is_stray, SMALLEST_STRAY_DOT, SMALLEST_DOT) * width**2)
    sides = sides[is_dust]  # dots that the pen could have made are no evidence: they may be rain, or stars
    if sides.any(1).sum() >= FEWEST_STRAYS and sides.any(0).sum() >= 3:
        largest = 2 * np.quantile(areas[is_stray], 0.9)
        is_dust |= is_speck & (areas <= np.where(is_stray, largest, min(largest, width**2)))
    return np.asarray(np.insert(~is_dust, 0, False)[labels])


def _ink(grey: Pixels) -> np.ndarray:
    """Against the paper nearby, so that uneven light does not count."""
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((max(grey.shape) // 32 * 2 + 1,) * 2, np.uint8))
    darkness = 255 - cv2.divide(grey, paper, scale=255)
    # A surface is too wide to count as ink, so it shows as a step in the paper.
    steps = cv2.morphologyEx(paper, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > FAINTEST_INK / 2
    sheet = _sheet(paper, steps)
    threshold, _ = cv2.threshold(darkness[sheet], 0, 255, cv2.THRESH_OTSU)
    ink = sheet & (darkness > max(FAINTEST_INK, 0.7 * threshold))  # below Otsu's, which breaks thin lines
    if not ink.any():
        raise ValueError("no lines were found in it")
    if ink[sheet].mean() > MOST_INK or steps[sheet].sum() > MOST_STEPS * ink.sum():
        raise ValueError("not a drawing of lines on plain paper")
    return np.asarray(ink)


def _sheet(paper: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The part that shows the paper: all, unless the middle lies in a large convex region on a darker table."""
    _, regions = cv2.connectedComponents((~steps).astype(np.uint8), connectivity=4)
    middle = regions[len(regions) // 2, regions.shape[1] // 2]
    sheet = (regions == middle).astype(np.uint8)
    hull = cv2.fillConvexPoly(np.zeros_like(sheet), cv2.convexHull(cv2.findNonZero(sheet)), 1)
    is_a_sheet = middle and SMALLEST_SHEET < hull.mean() < 0.98 and sheet.sum() > 0.95 * hull.sum()
    if not is_a_sheet or np.median(paper[hull > 0]) <= np.median(paper[hull == 0]):
        return np.ones_like(steps)
    return np.asarray(cv2.erode(hull, np.ones((9, 9), np.uint8)) > 0)


def centre_lines(ink: np.ndarray) -> list[Floats]:
    """Of the pixels that are set, in no order."""
    from skimage.morphology import skeletonize

    skeleton = skeletonize(ink).astype(np.uint8)  # type: ignore[no-untyped-call]
    strokes = _strokes(skeleton, line_width=ink.sum() / skeleton.sum()) if ink.any() else []
    if len(strokes) > MAX_STROKES:
        raise ValueError(f"it has over {MAX_STROKES:,} strokes, too many for a drawing")
    return strokes


def _strokes(skeleton: Pixels, line_width: float) -> list[Floats]:
    """Thinning distorts lines where they meet, so junctions are cut out and the pieces joined across them."""
    neighbours = cv2.boxFilter(skeleton, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - skeleton
    reach = round(line_width) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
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
        a: b for ends in ends_at.values() for pair in _paired(ends, pieces, 4 * reach) for a, b in (pair, pair[::-1])
    }
    for junction, ends in ends_at.items():
        for index, side in (end for end in ends if end not in partners):  # these stop on the line that they meet
            pieces[index] = np.insert(pieces[index], len(pieces[index]) if side else 0, centres[junction], 0)
    blots = [centres[[junction]].astype(np.float32) for junction in range(1, len(centres)) if junction not in ends_at]
    # A rough edge leaves a loop of a pixel or two beside its line.
    return [*(s for s in _chained(pieces, partners) if not (2 < len(s) < 5 and (s[0] == s[-1]).all())), *blots]


def _paired(ends: list[End], pieces: list[Floats], span: int) -> Iterator[tuple[End, End]]:
    """The ends at one junction that carry each other on, the straightest first."""

    def heading(end: End) -> Floats:
        piece = pieces[end[0]][:: -1 if end[1] else 1]
        away = piece[min(span, len(piece) - 1)] - piece[0]
        return np.asarray(away / (np.linalg.norm(away) + 1e-6))

    headings, free = {end: heading(end) for end in ends}, set(ends)
    for straightness, a, b in sorted(
        ((-headings[a] @ headings[b], a, b) for a, b in combinations(ends, 2)), reverse=True
    ):
        if {a, b} <= free and (straightness > SHARPEST_TURN or len(ends) == 2):
            free -= {a, b}
            yield a, b


def _chained(pieces: list[Floats], partners: dict[End, End]) -> Iterator[Floats]:
    ends, used = [(index, side) for index in range(len(pieces)) for side in (0, -1)], set()
    for first in sorted(ends, key=partners.__contains__):  # open strokes first; what remains are loops
        parts, end = [], first
        while end[0] not in used:
            used.add(end[0])
            parts.append(pieces[end[0]][:: -1 if end[1] else 1])
            end = partners.get((end[0], -1 - end[1]), end)
        if parts:
            yield np.concatenate([*parts, parts[0][:1]] if first in partners else parts)
