"""The geometry of SVG elements: outlines as points, and transforms as matrices. svgelements parses both."""

import math
import re
from collections.abc import Callable, Iterator

import numpy as np
import svgelements
import tinycss2

from photo2strokes.data_shards.formats.readers.svg.css import Style
from photo2strokes.data_shards.formats.readers.svg.regions import Points

SHAPES = ("path", "line", "polyline", "polygon", "rect", "circle", "ellipse")
FLATNESS = 0.0005  # approximate max error of a flattened curve, as a fraction of the shape's size
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_FLAT_3D = re.compile(r"(translateZ|translate3d)\([0px,\s]*\)", re.IGNORECASE)  # a hint to browsers
_CLOSES = re.compile(r"[zZ][zZ\s,]*")
_CSS_PATH = re.compile(r"""\s*path\(\s*['"](.*)['"]\s*\)\s*""", re.DOTALL)
_TRANSFORMS = ("matrix", "rotate", *(name + axis for name in ("translate", "scale", "skew") for axis in ("", "x", "y")))
_TRANSLATION = re.compile(r"translate([xy]?)\s*\(([^()]*[a-df-z%][^()]*)\)", re.IGNORECASE)  # one with units
_ORIGINS = {"left": "0%", "top": "0%", "center": "50%", "right": "100%", "bottom": "100%"}

Size = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Matrix = np.ndarray
"""3 × 3, for columns of x, y and 1."""


def diagonal(viewport: Size) -> float:
    """Returns the normalised diagonal, which percentages refer to in lengths that have no direction."""
    return math.hypot(*viewport) / math.sqrt(2)


def box_of(style: Style, viewport: Size, default: Size = (0, 0)) -> Box:
    (width, height), length = viewport, style.length
    return (
        length("x", width),
        length("y", height),
        length("width", width, default[0]),
        length("height", height, default[1]),
    )


def path_data(tag: str, style: Style, viewport: Size) -> str:
    """Returns any shape as path data (a `d` attribute)."""
    length, (width, height) = style.length, viewport
    if tag == "path":
        data = style.values.get("d", "")
        return found[1] if (found := _CSS_PATH.fullmatch(data)) else data
    if tag == "line":
        return f"M{length('x1', width)} {length('y1', height)}L{length('x2', width)} {length('y2', height)}"
    if tag in ("polyline", "polygon"):
        numbers = _NUMBER.findall(style.values.get("points", ""))
        return f"M{' '.join(numbers[: len(numbers) // 2 * 2])}{'z' * (tag == 'polygon')}"
    rx, ry = length("rx", width, length("ry", height)), length("ry", height, length("rx", width))
    if tag == "rect":
        x, y, width, height = box_of(style, viewport)
        rounded = {"rx": min(rx, width / 2), "ry": min(ry, height / 2)} if min(rx, ry) > 0 else {}
        return svgelements.Rect(x, y, width, height, **rounded).d() if min(width, height) > 0 else ""
    rx, ry = (length("r", diagonal(viewport)),) * 2 if tag == "circle" else (rx, ry)
    x, y, half = length("cx", width), length("cy", height), f"A{rx} {ry} 0 0 1"
    return f"M{x + rx} {y}{half} {x - rx} {y}{half} {x + rx} {y}" if min(rx, ry) > 0 else ""


def subpaths(data: str, smallest_extent: float) -> Iterator[Points]:
    """Yields each subpath's points. A shape counts as at least `smallest_extent` large."""
    segments = list(svgelements.Path(_CLOSES.sub("z", data))) if _NUMBER.search(data) else []
    ends = [(segment.end.x, segment.end.y) for segment in segments]
    tolerance = FLATNESS * max(smallest_extent, np.ptp(ends, axis=0).max() if ends else 0)
    points: list[tuple[float, float]] = []
    for segment, end in zip(segments, ends, strict=True):
        if isinstance(segment, svgelements.Move):
            yield from [np.array(points)] if len(points) > 1 else []
            points = []
        elif not isinstance(segment, svgelements.Linear) and (pieces := _chord_count(segment, tolerance)) > 1:
            points += [(x, y) for x, y in segment.npoint(np.linspace(0, 1, pieces + 1)[1:-1])]
        points.append(end)
    if len(points) > 1 or len(segments) == 1:  # a lone move is how Sketchy writes a dot
        yield np.array(points)


def _chord_count(curve: svgelements.PathSegment, tolerance: float) -> int:
    """Returns how many chords approximate a curve within `tolerance`. The error falls with their number squared."""
    if isinstance(curve, svgelements.Arc):
        bend = max(curve.rx, curve.ry) * curve.sweep**2 / 8
    else:
        bend = 0.75 * np.abs(np.diff([complex(point) for point in curve], 2)).max()
    return int(min(np.ceil(np.sqrt(bend / (tolerance or 1))), 96))


def transform_of(style: Style, viewport: Size, bounds: Callable[[], Box]) -> Matrix:
    """Returns an element's `transform` about its `transform-origin`. `bounds` gives its content's bounding box."""
    if (text := _FLAT_3D.sub("", style.keyword("transform")).strip()) in ("", "none"):
        return np.eye(3)
    if unknown := set(re.findall(r"([\w-]+)\s*\(", text)) - set(_TRANSFORMS):
        raise ValueError(f"transforms with {min(unknown)}() are not supported")
    x, y, width, height = (
        bounds() if style.keyword("transform-box") in ("fill-box", "stroke-box") else (0, 0, *viewport)
    )

    def in_user_units(found: re.Match[str]) -> str:
        wholes = (height,) if found[1].lower() == "y" else (width, height)
        tokens = (token for token in tinycss2.parse_component_value_list(found[2]) if hasattr(token, "int_value"))
        lengths = (style.to_length(token.serialize(), whole) or 0 for token, whole in zip(tokens, wholes, strict=False))
        return f"translate{found[1]}({','.join(map(str, lengths))})"

    own = svgelements.Matrix(_TRANSLATION.sub(in_user_units, text))
    first, second = [*(style.keyword("transform-origin").split() or ["0", "0"]), "center"][:2]
    if first in ("top", "bottom") or second in ("left", "right"):
        first, second = second, first
    x += style.to_length(_ORIGINS.get(first, first), width) or 0
    y += style.to_length(_ORIGINS.get(second, second), height) or 0
    return np.asarray(onto((x, y, 1, 1)) @ _as_array(own) @ onto((-x, -y, 1, 1)))


def view_box(style: Style) -> Box | None:
    numbers = [float(number) for number in _NUMBER.findall(style.values.get("viewBox", ""))]
    return (numbers[0], numbers[1], numbers[2], numbers[3]) if len(numbers) == 4 and min(numbers[2:]) > 0 else None


def viewport_transform(style: Style, place: Box) -> tuple[Matrix, Size]:
    """Returns the matrix that fits an <svg>'s or <symbol>'s `viewBox` into `place`, and its content's viewport."""
    if not (view := view_box(style)):
        return onto((*place[:2], 1, 1)), place[2:]
    aspect = " ".join(style.values.get("preserveAspectRatio", "xMidYMid").split())
    return _as_array(svgelements.Matrix(svgelements.Viewbox.viewbox_transform(*place, *view, aspect))), view[2:]


def onto(box: Box) -> Matrix:
    """Returns the matrix that maps the unit square onto a box."""
    return np.array([[box[2], 0, box[0]], [0, box[3], box[1]], [0, 0, 1]], float)


def moved(points: Points, matrix: Matrix) -> Points:
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def scale_of(matrix: Matrix) -> float:
    return math.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))


def _as_array(matrix: svgelements.Matrix) -> Matrix:
    return np.array([[matrix.a, matrix.c, matrix.e], [matrix.b, matrix.d, matrix.f], [0, 0, 1]], float)
