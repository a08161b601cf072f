"""Areas of a vector picture, and the parts of a line that lie inside or outside them. Shapely does the geometry."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

Points = NDArray[np.float64]

MAX_CROSSINGS = 50_000  # of one shape's outline with itself


def filled(outlines: Sequence[Points], even_odd: bool) -> Geometry:
    """Returns the area that the outlines enclose, by SVG's even-odd or nonzero rule."""
    rings = [np.vstack([line, line[:1]]) for line in outlines if len(line) > 2]
    if len(rings) == 1 and (polygon := shapely.Polygon(rings[0])).is_valid:
        return polygon
    if not rings:
        return shapely.Polygon()
    edges = _checked_segments(rings)
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([shapely.LineString(ring) for ring in rings])]))
    (x0, y0), (x1, y1) = edges.transpose(1, 2, 0)

    def winding_number(x: float, y: float) -> int:
        level = np.flatnonzero((y0 <= y) != (y1 <= y))
        rise = y1[level] - y0[level]
        return int(np.sign(rise)[x0[level] + (y - y0[level]) * (x1[level] - x0[level]) / rise > x].sum())

    turns = np.array([winding_number(*inner) for inner in shapely.get_coordinates(shapely.point_on_surface(faces))])
    return areas_of(shapely.union_all(faces[(turns % 2 if even_odd else turns) != 0]))


def stroked(lines: Sequence[Points], width: float, cap: str) -> Geometry:
    """Returns the area that a pen of this width covers along the lines."""
    lines = [line if len(line) > 1 else line.repeat(2, 0) for line in lines]
    _checked_segments(lines)
    cap_style = cap if cap in ("round", "square") else "flat"
    return shapely.buffer(shapely.MultiLineString(lines), width / 2, cap_style=cap_style)


def common(one: Geometry | None, other: Geometry) -> Geometry:
    """Returns the intersection of two areas. None stands for the whole plane."""
    return other if one is None else areas_of(shapely.intersection(one, other))


@lru_cache(64)
def grown(area: Geometry, distance: float) -> Geometry:
    """Returns the area grown by `distance`, or shrunk if that is negative."""
    return area.buffer(distance, quad_segs=2)


def inner_width(area: Geometry, tolerance: float) -> float:
    """Returns the diameter of the largest circle that fits inside the area."""
    return 0.0 if area.is_empty else 2 * float(shapely.maximum_inscribed_circle(area, tolerance).length)


def areas_of(geometry: Geometry) -> Geometry:
    """Returns only the polygons, without the lines and points that remain where areas merely touch."""
    if geometry.geom_type.endswith("Polygon"):
        return geometry
    return shapely.MultiPolygon([part for part in shapely.get_parts(geometry) if part.geom_type == "Polygon"])


def cut(line: Points, area: Geometry, *, keep_inside: bool) -> list[Points]:
    """Returns the parts of a line inside or outside an area, in the line's own order and direction."""
    shapely.prepare(area)
    path = as_geometry(line)
    if not area.intersects(path) or area.covers(path):
        return [line] if area.intersects(path) == keep_inside else []
    segments = shapely.linestrings(_segments([line]))
    crossing = np.flatnonzero(shapely.intersects(area, segments) & ~shapely.contains_properly(area, segments))
    points, owners = shapely.get_coordinates(shapely.intersection(segments[crossing], area.boundary), return_index=True)
    owners, own = crossing[owners], np.arange(len(line))
    fractions = np.hypot(*(points - line[owners]).T) / np.maximum(shapely.length(segments[owners]), 1e-300)
    positions = np.union1d(own, (owners + fractions).round(9))  # as fractional point indices
    along = np.column_stack([np.interp(positions, own, axis) for axis in line.T])
    is_kept = shapely.intersects_xy(area, (along[:-1] + along[1:]) / 2) == keep_inside
    runs = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).reshape(-1, 2)
    return [along[start : stop + 1] for start, stop in runs]


def as_geometry(line: Points) -> Geometry:
    return shapely.LineString(line) if (line != line[0]).any() else shapely.Point(line[0])


def _segments(lines: Sequence[Points]) -> Points:
    return np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in lines])


def _checked_segments(lines: Sequence[Points]) -> Points:
    """Returns the lines' segments. Raises ValueError if they cross so often that their area would exhaust memory."""
    segments = _segments(lines)
    if len(segments) ** 2 > 2 * MAX_CROSSINGS:
        tree, crossings = shapely.STRtree(shapely.linestrings(segments)), 0
        for start in range(0, len(segments), 16):
            crossings += tree.query(tree.geometries[start : start + 16], "crosses").shape[1] / 2
            if crossings > MAX_CROSSINGS:
                raise ValueError(f"a filled shape or an eraser crosses itself over {MAX_CROSSINGS:,} times")
    return segments
