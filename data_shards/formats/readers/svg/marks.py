"""Turns the overlapping shapes of a vector image into the pen strokes that remain visible."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from shapely import Geometry

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers.scans import centre_lines
from photo2strokes.data_shards.formats.readers.svg import regions
from photo2strokes.data_shards.formats.readers.svg.css import Colour
from photo2strokes.data_shards.formats.readers.svg.regions import Points
from photo2strokes.data_shards.sketches.tracing import in_drawing_order

SIDE = 1024  # pixels that the drawing spans when a shape must be rasterised
MAX_PEN = 0.06  # of the drawing's size; wider is a surface, unless the median line is nearly as wide
MAX_ICON_PEN = 0.2
WIDTH_RATIO = 2.5  # how many times wider than the median a line may get, as where lines meet
OPAQUE = 0.9
SAME_COLOUR = 6 / 255
SAME_POINT, MIN_REMNANT = 0.0005, 0.005  # of the drawing
MAX_TRACED = 200  # total area of all filled shapes' bounding boxes, in drawing areas
MAX_OVERLAPS = 100_000  # between a shape's bounding box and that of a later, opaque one
MIN_PIECES = 4  # this many pieces end to end are joined, even in a file whose other strokes are whole


@dataclass(frozen=True, eq=False)
class Mark:
    """One painted shape, in the page's coordinates."""

    lines: list[Points]
    pen: Colour | None = None
    pen_width: float = 0.0
    fill: Colour | None = None
    cap: str = "butt"
    even_odd: bool = False
    opacity: float = 1.0
    """The combined opacity of the enclosing groups."""
    layer: tuple[int, ...] = ()
    """The enclosing translucent groups. The shape hides only shapes in the same groups."""
    clip: Geometry | None = None
    is_rectangle: bool = False
    is_filtered: bool = False

    @cached_property
    def clipped_lines(self) -> list[Points]:
        if self.clip is None:
            return self.lines
        parts, slack = [], self.slack(float(np.ptp(np.concatenate(self.lines), axis=0).max()))
        for line in self.lines:
            if self.clip.covers(regions.as_geometry(line)):
                parts.append(line)
            else:
                cut = regions.cut(line, regions.grown(self.clip, slack), keep_inside=True)
                parts += [part for part in cut if part is line or raster.stroke_length(part) > self.pen_width]
        return parts

    def slack(self, extent: float) -> float:
        """Returns how far the centre line may lie beyond an edge and still be visible along it."""
        return max(self.pen_width / 4 if self.pen else 0, 2 * SAME_POINT * extent)

    @cached_property
    def filled_area(self) -> Geometry:
        return regions.common(self.clip, regions.filled(self.lines, self.even_odd))

    @cached_property
    def stroked_area(self) -> Geometry:
        return regions.common(self.clip, regions.stroked(self.lines, self.pen_width, self.cap))

    def can_hide(self, earlier: "Mark") -> bool:
        return earlier.layer[: len(self.layer)] == self.layer


@dataclass(frozen=True)
class _Occluder:
    """An opaque area that hides the ink painted before it."""

    place: int
    area: Geometry
    colour: Colour
    is_line: bool = False


def visible_strokes(marks: Sequence[Mark], paper: Colour, *, joins_segments: bool = True) -> list[Points]:
    """Returns the lines that contrast with what lies behind them, without the parts that later shapes hide."""
    coloured = [mark for mark in marks if not all(_same(paint or paper, paper) for paint in (mark.pen, mark.fill))]
    if not (lines := [line for mark in coloured for line in mark.clipped_lines]):
        return []
    page = _Page(marks, paper, extent=float(np.ptp(np.concatenate(lines), axis=0).max()) or 1.0)
    strokes = [line for place in range(len(marks)) for line in page.strokes_of(place)]
    return _joined(strokes, SAME_POINT * page.extent) if joins_segments else strokes


class _Page:
    def __init__(self, marks: Sequence[Mark], paper: Colour, extent: float) -> None:
        self.marks, self.paper, self.extent = marks, paper, extent
        outlined = [mark for mark in marks if mark.fill and not mark.pen and not mark.filled_area.is_empty]
        boxes = np.diff(shapely.bounds([mark.filled_area for mark in outlined]).reshape(-1, 2, 2), axis=1) / extent
        if boxes.clip(max=1).prod(-1).sum() > MAX_TRACED:
            raise ValueError(f"its filled shapes span the drawing over {MAX_TRACED} times")
        self.widest = max(MAX_PEN * extent, WIDTH_RATIO * self._median_width(outlined))
        self.occluders = [occluder for place in range(len(marks)) for occluder in self._occluders_of(place)]
        self.tree = shapely.STRtree([occluder.area for occluder in self.occluders])
        self.overlapping, overlaps = list[list[_Occluder]](), 0
        for place, mark in enumerate(marks):  # all are counted first, as cutting them takes long
            found = self.tree.query(shapely.multipoints(np.concatenate(mark.lines)).envelope) if self.occluders else []
            self.overlapping.append(
                [self.occluders[index] for index in sorted(found) if self.occluders[index].place > place]
            )
            if (overlaps := overlaps + len(self.overlapping[-1])) > MAX_OVERLAPS:
                raise ValueError(f"its shapes overlap over {MAX_OVERLAPS:,} times")

    def strokes_of(self, place: int) -> list[Points]:
        mark = self.marks[place]
        if mark.pen and not _same(mark.pen, self.paper):
            lines = mark.clipped_lines
        elif mark.fill and not _same(mark.fill, self.paper):
            lines = self._centre_lines(mark)
        else:
            lines = self._on_surfaces(place)
        return [part for line in lines for part in self._unoccluded(line, place)]

    def _median_width(self, outlined: list[Mark]) -> float:
        """Returns the length-weighted median width of the drawing's lines, whether stroked or long filled shapes."""
        pens = [(mark.pen_width, sum(map(raster.stroke_length, mark.clipped_lines))) for mark in self.marks if mark.pen]
        parts = shapely.get_parts([mark.filled_area for mark in outlined if not _same(mark.fill, self.paper)])
        for part in parts[shapely.length(parts) ** 2 > 20 * shapely.area(parts)]:
            width = 2 * part.area / part.length
            if (
                WIDTH_RATIO * width < MAX_PEN * self.extent
                or regions.inner_width(part, width / 8) < WIDTH_RATIO * width
            ):  # no solid patch
                pens.append((width, part.length / 2))
        widths, lengths = np.reshape([pen for pen in pens if pen[0] < MAX_ICON_PEN * self.extent], (-1, 2)).T
        return float(np.quantile(widths, 0.5, weights=lengths, method="inverted_cdf")) if lengths.any() else 0.0

    def _occluders_of(self, place: int) -> list[_Occluder]:
        """Returns a mark's areas that hide ink: surfaces, broad brushes and paper-coloured paint, but no pen lines."""
        mark, occluders = self.marks[place], []
        if (
            (fill := mark.fill)
            and fill.alpha >= OPAQUE
            and (mark.pen or _same(fill, self.paper) or self._is_surface(mark))
        ):
            occluders.append(_Occluder(place, mark.filled_area, fill))
        if (pen := mark.pen) and pen.alpha >= OPAQUE and (_same(pen, self.paper) or mark.pen_width > self.widest):
            occluders.append(_Occluder(place, mark.stroked_area, pen, is_line=True))
        return [occluder for occluder in occluders if not occluder.area.is_empty]

    def _is_surface(self, mark: Mark) -> bool:
        area = mark.filled_area
        return bool(area.area > self.widest**2 / 2 and regions.inner_width(area, self.widest / 16) > self.widest)

    def _on_surfaces(self, place: int) -> list[Points]:
        """Returns the parts of a paper-coloured line that are visible because they lie on other colours."""
        mark = self.marks[place]
        near = (
            self.occluders[index] for index in self.tree.query(shapely.multipoints(np.concatenate(mark.lines)).envelope)
        )
        below = [
            occluder.area for occluder in near if occluder.place < place and not _same(occluder.colour, self.paper)
        ]
        if not below or (mark.pen and mark.pen_width > self.widest):
            return []
        lines, surfaces = mark.clipped_lines if mark.pen else self._centre_lines(mark), shapely.union_all(below)
        return [part for line in lines for part in regions.cut(line, surfaces, keep_inside=True)]

    def _unoccluded(self, line: Points, place: int) -> list[Points]:
        mark, parts = self.marks[place], [line]
        for occluder in self.overlapping[place]:
            only_crosses = occluder.is_line and _same(occluder.colour, mark.pen or mark.fill)
            if parts and self.marks[occluder.place].can_hide(mark) and not only_crosses:
                area = regions.grown(occluder.area, -mark.slack(self.extent))
                parts = [piece for part in parts for piece in regions.cut(part, area, keep_inside=False)]
        shortest = MIN_REMNANT * self.extent + mark.slack(0)
        return [part for part in parts if part is line or raster.stroke_length(part) > shortest]

    def _centre_lines(self, mark: Mark) -> list[Points]:
        """Traces a filled shape: tablets and icon sets write a stroke as its outline, and a dot as a disc."""
        if mark.filled_area.is_empty:
            return []
        scale, (low, high) = (SIDE - 1) / self.extent, np.reshape(mark.filled_area.bounds, (2, 2))
        scale = min(scale, 2 * SIDE / (high - low).max())
        corner, widest = low - 2 / scale, self.widest * scale / 2
        rings = shapely.get_rings(shapely.get_parts(mark.filled_area))
        outline = [((shapely.get_coordinates(ring) - corner) * scale).round().astype(np.int32) for ring in rings]
        ink = np.zeros(((high - corner) * scale + 4).astype(int)[::-1], np.uint8)
        cv2.fillPoly(ink, outline, 1)
        inside = cv2.distanceTransform(ink, cv2.DIST_L2, 3)
        if inside.max() > widest:
            # Solid patches are not ink. Remove only them, as an auto-traced drawing is one shape with its lines.
            ink[(to_a_patch := raster.distance_to(inside > widest)) < 2 * widest] = 0
            _, pieces, statistics, _ = cv2.connectedComponentsWithStats(ink)
            at_a_patch = np.unique(pieces[to_a_patch < 2 * widest + 2]).astype(int)
            ink[np.isin(pieces, at_a_patch[statistics[at_a_patch, 2:4].max(1) < 4 * widest])] = 0  # its corners
        elif (high - low).max() * scale < 3 * inside.max():
            return [((low + high) / 2)[None]]
        start = ((mark.lines[0][0] - corner) * scale).astype(np.float32)
        return [line / scale + corner for line in in_drawing_order(centre_lines(ink > 0), start)]


def _same(one: Colour | None, other: Colour | None) -> bool:
    return bool(one and other and max(abs(a - b) for a, b in zip(one.rgb, other.rgb, strict=True)) < SAME_COLOUR)


def _joined(strokes: list[Points], gap: float) -> list[Points]:
    """Joins the pieces in which tablets write a stroke whose width or shade varies. They may all point backwards."""
    forwards, backwards = _runs(strokes, gap), _runs([line[::-1] for line in strokes], gap)
    runs = backwards if 2 * len(backwards) < len(forwards) else forwards
    joined, is_segmented = list[Points](), len(strokes) > 2 * len(runs)
    for run in runs:
        is_one = is_segmented or len(run) >= MIN_PIECES
        joined += [np.concatenate([line[shared:] for line, shared in run])] if is_one else [line for line, _ in run]
    return joined


def _runs(strokes: list[Points], gap: float) -> list[list[tuple[Points, int]]]:
    """Groups lines that begin with the last one or two points of the previous line, each with that overlap count."""
    runs: list[list[tuple[Points, int]]] = []
    for before, line in zip([np.empty((0, 2)), *strokes], strokes, strict=False):
        counts = (n for n in (1, 2) if n <= min(len(before), len(line)) and abs(before[-n:] - line[:n]).max() <= gap)
        if shared := next(counts, 0):
            runs[-1].append((line, shared))
        else:
            runs.append([(line, 0)])
    return runs
