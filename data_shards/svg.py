"""Reads the strokes of an SVG, in the order in which they stand in the file."""

import io
from collections.abc import Iterator
from xml.etree.ElementTree import ParseError

import numpy as np
import svgelements

from photo2strokes.data_shards.sketch import Sketch

_ALONG_A_CURVE = np.linspace(0, 1, 9)[1:]


def parse_svg(content: bytes) -> Sketch:
    """Only visible outlines are ink: fills and white "eraser" strokes are not. Raises ValueError."""
    try:
        document = svgelements.SVG.parse(io.BytesIO(content), on_error="raise")
    except (ParseError, ValueError, IndexError, RecursionError) as error:
        raise ValueError(f"not a readable SVG: {error}") from error
    if not isinstance(document, svgelements.SVG):
        raise ValueError("not an SVG")
    shapes = (element for element in document.elements() if isinstance(element, svgelements.Shape))
    return Sketch.from_strokes(stroke for shape in shapes if _is_ink(shape) for stroke in _strokes(shape))


def _is_ink(shape: svgelements.Shape) -> bool:
    pen = shape.stroke
    if pen is None or pen.value is None or shape.values.get("visibility") == "hidden":
        return False
    return bool(pen.alpha > 0 and min(pen.red, pen.green, pen.blue) < 250)


def _strokes(shape: svgelements.Shape) -> Iterator[list[tuple[float, float]]]:
    points: list[tuple[float, float]] = []
    for segment in shape.segments():
        if isinstance(segment, svgelements.Move):
            yield points if len(points) > 1 else []
            points = [(segment.end.x, segment.end.y)]
        elif isinstance(segment, svgelements.Linear):
            points.append((segment.end.x, segment.end.y))
        else:
            points += [(x, y) for x, y in segment.npoint(_ALONG_A_CURVE)]
    yield points if len(points) > 1 else []
