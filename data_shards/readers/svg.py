"""Reads the strokes of an SVG, in the order in which they stand in the file."""

import codecs
import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import svgelements

from photo2strokes.data_shards.readers.entries import check_counts
from photo2strokes.data_shards.readers.marks import Colour, Mark, Points, visible_strokes
from photo2strokes.data_shards.sketch import Sketch

MAX_DEPTH, MAX_ELEMENTS = 100, 50_000  # with every <use> spelled out
WHITE = (255, 255, 255)
FAINTEST = 0.02  # opacity
FLATNESS = 0.0005  # of the drawing: about how far the points of a curve may leave it
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")
_CLOSES = re.compile(r"[zZ][zZ\s,]*")
_NEVER_DRAWN = ("marker", "mask", "metadata", "foreignObject", "image", "text", "flowRoot")
_DAMAGE = (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def parse_svg(content: bytes) -> Sketch:
    """What a viewer would show of its lines. Raises ValueError."""
    try:
        root = _tree(content.removeprefix(codecs.BOM_UTF8).lstrip())
        _check_with_uses(root)
        document = svgelements.SVG.parse(io.BytesIO(ElementTree.tostring(_tidied(root))), on_error="raise")
        size = float(document.width), float(document.height)
        paper, marks = _paper_and_marks(
            list(_shown(document, 1.0)), size, "viewBox" in root.attrib or "width" in root.attrib
        )
    except _DAMAGE as error:
        raise ValueError(f"not a readable SVG: {str(error) or 'a path is damaged'}") from error
    check_counts(0, len(strokes := visible_strokes(marks, paper)))
    sketch = Sketch.from_strokes(strokes)
    return Sketch(sketch.strokes, size) if 0 < min(size) <= max(size) < 1e9 else sketch


def _tree(content: bytes) -> Element:
    depth = count = 0
    element: Element
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        depth, count = (depth + 1, count + 1) if event == "start" else (depth - 1, count)
        _check_structure(depth, count)
        element.tag = element.tag.removeprefix("{http://www.w3.org/2000/svg}")
    if element.tag != "svg":
        raise ValueError("its root is not <svg>")
    return element


def _check_with_uses(root: Element) -> None:
    """A few <use>s of each other can stand for billions of elements."""
    by_id = {f"#{element.get('id')}": element for element in root.iter()}
    pending, count, numbers = [(root, 1)], 0, 0
    while pending:
        element, depth = pending.pop()
        _check_structure(depth, count := count + 1)
        for data in (element.get("d", ""), element.get("points", "")):
            for _ in _NUMBER.finditer(data):
                check_counts((numbers := numbers + 1) // 2)
        links = (by_id.get(value) for name, value in element.items() if name.endswith("href") and element.tag == "use")
        pending += [(child, depth + 1) for child in (*element, *links) if child is not None]
        _check_structure(depth, len(pending))


def _check_structure(depth: int, elements: int) -> None:
    if depth > MAX_DEPTH or elements > MAX_ELEMENTS:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep, or has over {MAX_ELEMENTS:,} elements")


def _tidied(root: Element) -> Element:
    """svgelements would draw markers, masks and unused symbols, and applies a style only to what follows it."""
    for element in list(root.iter()):
        if element.tag in _NEVER_DRAWN:
            element.clear()
            element.tag = "defs"
        elif element.tag == "symbol":
            group = Element("g", element.attrib)
            group.extend(element)
            element.clear()
            element.tag = "defs"
            element.append(group)
        elif element.tag == "path":
            element.set("d", _CLOSES.sub("z", element.get("d", "")))
    root[:0] = list(root.iter("style"))
    return root


def _shown(element: svgelements.SVGElement, opacity: float) -> Iterator[svgelements.Shape]:
    own = element.values.get("attributes", {}).get("opacity", "1")
    opacity *= svgelements.Length(own).value(relative_length=1)
    if opacity < FAINTEST:
        return
    if isinstance(element, svgelements.Group | svgelements.Use):
        for child in element:
            yield from _shown(child, opacity)
    elif isinstance(element, svgelements.Shape) and element.values.get("visibility") not in ("hidden", "collapse"):
        yield element


def _paper_and_marks(
    shapes: list[svgelements.Shape], size: tuple[float, float], has_page: bool
) -> tuple[Colour, list[Mark]]:
    """A box around the whole page is its background or its frame, and no mark. Nor is what lies off the page."""
    paper, marks, outlines, count = WHITE, list[Mark](), [list(shape.segments()) for shape in shapes], 0
    ends = [(segment.end.x, segment.end.y) for outline in outlines for segment in outline]
    tolerance = FLATNESS * max(0.1 * max(size), np.ptp(ends, axis=0).max() if ends else 0)
    for shape, outline in zip(shapes, outlines, strict=True):
        lines, fill = [], None if shape.values.get("fill", "").startswith("url(") else _colour(shape.fill, 0.5)
        for line in _lines(outline, tolerance):
            check_counts((count := count + len(line)) // 8)  # curves add points
            lines += [np.array(line)] if len(line) > 1 or (line and len(outline) == 1) else []  # Sketchy's dots
        is_filled_box = fill and len(lines) == 1 and len(lines[0]) <= 6 and _is_upright(lines[0])
        is_box = isinstance(shape, svgelements.Rect) or is_filled_box
        if lines and is_box and (np.ptp(lines[0], axis=0) >= 0.98 * np.array(size)).all():
            paper = fill if fill and not marks else paper
        elif lines:
            width = shape.implicit_stroke_width
            marks.append(Mark(lines, _colour(shape.stroke, FAINTEST) if width else None, float(width or 0), fill))
    on_the_page = [
        m for m in marks if any((line.max(0) >= 0).all() and (line.min(0) <= size).all() for line in m.lines)
    ]
    return paper, on_the_page if has_page and on_the_page else marks


def _is_upright(line: Points) -> bool:
    return len(line) >= 4 and bool(np.isclose(np.diff(line, axis=0), 0, atol=1e-3).any(1).all())


def _colour(paint: svgelements.Color | None, faintest: float) -> Colour | None:
    is_seen = paint is not None and paint.value is not None and paint.opacity >= faintest
    return (paint.red, paint.green, paint.blue) if paint is not None and is_seen else None


def _lines(segments: list[svgelements.PathSegment], tolerance: float) -> Iterator[list[tuple[float, float]]]:
    points: list[tuple[float, float]] = []
    for segment in segments:
        if isinstance(segment, svgelements.Move):
            yield points
            points = []
        elif not isinstance(segment, svgelements.Linear):
            points += [(x, y) for x, y in segment.npoint(np.linspace(0, 1, _pieces(segment, tolerance) + 1)[1:-1])]
        points.append((segment.end.x, segment.end.y))
    yield points


def _pieces(curve: svgelements.PathSegment, tolerance: float) -> int:
    """A chord's error falls with the square of their number."""
    if isinstance(curve, svgelements.Arc):
        bend = max(curve.rx, curve.ry) * curve.sweep**2 / 8
    else:
        bend = 0.75 * np.abs(np.diff([complex(point) for point in curve], 2)).max()
    return int(min(np.ceil(np.sqrt(bend / (tolerance or 1))), 96)) or 1
