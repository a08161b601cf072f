"""From the shapes of a vector picture, laid over each other, to the pen strokes that stay in view."""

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

SIDE = 1024  # pixels that the drawing spans, where it must be rendered
WIDEST_PEN = 0.06  # of the drawing; what is wider is a surface, unless the drawing's usual line is nearly as wide
WIDEST_ICON_PEN = 0.2
UNEVENNESS = 2.5  # times the usual line's width, as where lines meet
OPAQUE = 0.9
SAME_COLOUR = 6 / 255
SAME_POINT, SHORTEST_REMNANT = 0.0005, 0.005  # of the drawing
MOST_TRACED = 200  # times the drawing's area, in the boxes of all filled shapes
MOST_OVERLAPS = 100_000  # of a shape's box and that of a later, opaque one
FEWEST_PIECES = 4  # that lie end to end, to be one stroke in a file whose other strokes are whole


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
    """Of the groups around it."""
    layer: tuple[int, ...] = ()
    """The translucent groups around it. It hides only what lies in the same ones."""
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
        """How far its centre line may lie past an edge, and still be seen along it."""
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
    """An opaque area that hides the ink before it."""

    place: int
    area: Geometry
    colour: Colour
    is_line: bool = False


def visible_strokes(marks: Sequence[Mark], paper: Colour, *, joins_segments: bool = True) -> list[Points]:
    """The lines that differ from what lies behind them, less the parts that later shapes hide."""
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
        if boxes.clip(max=1).prod(-1).sum() > MOST_TRACED:
            raise ValueError(f"its filled shapes span the drawing over {MOST_TRACED} times")
        self.widest = max(WIDEST_PEN * extent, UNEVENNESS * self._median_width(outlined))
        self.occluders = [occluder for place in range(len(marks)) for occluder in self._occluders_of(place)]
        self.tree = shapely.STRtree([occluder.area for occluder in self.occluders])
        self.overlapping, overlaps = list[list[_Occluder]](), 0
        for place, mark in enumerate(marks):  # all are counted first, as cutting them takes long
            found = self.tree.query(shapely.multipoints(np.concatenate(mark.lines)).envelope) if self.occluders else []
            self.overlapping.append(
                [self.occluders[index] for index in sorted(found) if self.occluders[index].place > place]
            )
            if (overlaps := overlaps + len(self.overlapping[-1])) > MOST_OVERLAPS:
                raise ValueError(f"its shapes overlap over {MOST_OVERLAPS:,} times")

    def strokes_of(self, place: int) -> list[Points]:
        mark = self.marks[place]
        if mark.pen and not _same(mark.pen, self.paper):
            lines = mark.clipped_lines
        elif mark.fill and not _same(mark.fill, self.paper):
            lines = self._centre_lines(mark)
        else:
            lines = self._on_surfaces(place)
        return [part for line in lines for part in self._uncovered(line, place)]

    def _median_width(self, outlined: list[Mark]) -> float:
        """The median width of the drawing's lines by length, be they stroked or long filled shapes."""
        pens = [(mark.pen_width, sum(map(raster.stroke_length, mark.clipped_lines))) for mark in self.marks if mark.pen]
        parts = shapely.get_parts([mark.filled_area for mark in outlined if not _same(mark.fill, self.paper)])
        for part in parts[shapely.length(parts) ** 2 > 20 * shapely.area(parts)]:
            width = 2 * part.area / part.length
            if (
                UNEVENNESS * width < WIDEST_PEN * self.extent
                or regions.inner_width(part, width / 8) < UNEVENNESS * width
            ):  # no solid patch
                pens.append((width, part.length / 2))
        widths, lengths = np.reshape([pen for pen in pens if pen[0] < WIDEST_ICON_PEN * self.extent], (-1, 2)).T
        return float(np.quantile(widths, 0.5, weights=lengths, method="inverted_cdf")) if lengths.any() else 0.0

    def _occluders_of(self, place: int) -> list[_Occluder]:
        """Surfaces, broad brushes and all of the paper's colour. A pen's line leaves whole the lines it crosses."""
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
        """The parts of a line of the paper's colour that show, as they lie on surfaces of other colours."""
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

    def _uncovered(self, line: Points, place: int) -> list[Points]:
        mark, parts = self.marks[place], [line]
        for occluder in self.overlapping[place]:
            only_crosses = occluder.is_line and _same(occluder.colour, mark.pen or mark.fill)
            if parts and self.marks[occluder.place].can_hide(mark) and not only_crosses:
                area = regions.grown(occluder.area, -mark.slack(self.extent))
                parts = [piece for part in parts for piece in regions.cut(part, area, keep_inside=False)]
        shortest = SHORTEST_REMNANT * self.extent + mark.slack(0)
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
            # A surface is no ink. But a traced drawing is one shape, whose lines must not go with its solid patches.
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
        is_one = is_segmented or len(run) >= FEWEST_PIECES
        joined += [np.concatenate([line[shared:] for line, shared in run])] if is_one else [line for line, _ in run]
    return joined


def _runs(strokes: list[Points], gap: float) -> list[list[tuple[Points, int]]]:
    """Groups the lines that each begin with the last point or two of the one before, and says with how many."""
    runs: list[list[tuple[Points, int]]] = []
    for before, line in zip([np.empty((0, 2)), *strokes], strokes, strict=False):
        counts = (n for n in (1, 2) if n <= min(len(before), len(line)) and abs(before[-n:] - line[:n]).max() <= gap)
        if shared := next(counts, 0):
            runs[-1].append((line, shared))
        else:
            runs.append([(line, 0)])
    return runs
