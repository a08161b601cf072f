"""Reads the visible lines of an SVG as strokes, in document order."""

import codecs
import gzip
import io
import math
import zlib
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.errors import ShapelyError

from photo2strokes.common import provenance
from photo2strokes.data_shards.formats.readers.entries import MAX_TEXT_BYTES, check_counts
from photo2strokes.data_shards.formats.readers.svg import svg_shapes
from photo2strokes.data_shards.formats.readers.svg.css import Colour, Style
from photo2strokes.data_shards.formats.readers.svg.document import WHITE, Document, check_structure, within
from photo2strokes.data_shards.formats.readers.svg.marks import OPAQUE, Mark, visible_strokes
from photo2strokes.data_shards.formats.readers.svg.regions import Points
from photo2strokes.data_shards.formats.readers.svg.svg_shapes import Size
from photo2strokes.data_shards.sketches.sketch import Sketch

WINDOW = 1000.0  # the viewport size for percentages, if the file gives no size
UNBOUNDED = 2e9  # beyond any coordinate
BLACK = Colour((0, 0, 0))
_DAMAGE = (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


def parse_svg(content: bytes) -> Sketch:
    """Returns the sketch in a plain or gzipped SVG. Raises ValueError if it is unreadable."""
    try:
        with np.errstate(all="ignore"):
            document = Document(_tree(_unpacked(content)))
            page = _page_size(document.style)
            strokes = _strokes(document, page, is_ours=provenance.LABEL in content[-100:])
    except (*_DAMAGE, RecursionError, ShapelyError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = str(error) if type(error) in (ValueError, ElementTree.ParseError) else ""
        raise ValueError(f"not a readable SVG: {cause or 'it is damaged'}") from error
    check_counts(0, len(strokes))
    sketch = Sketch.from_strokes(strokes)
    return Sketch(sketch.strokes, page) if 0 < min(page) <= max(page) < 1e9 else sketch


def _unpacked(content: bytes) -> bytes:
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_TEXT_BYTES + 1)
        if len(content) > MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to over {MAX_TEXT_BYTES >> 20} MiB")
    return content.removeprefix(codecs.BOM_UTF8).lstrip()


class _BoundedTree(ElementTree.TreeBuilder):
    """A tree builder that enforces the depth and element limits, and drops SVG's namespace from the tags."""

    depth = count = 0

    def start(self, tag: Any, attributes: dict[Any, Any]) -> Element:
        self.depth, self.count = self.depth + 1, self.count + 1
        check_structure(self.depth, self.count)
        return super().start(tag.removeprefix("{http://www.w3.org/2000/svg}"), attributes)

    def end(self, tag: str) -> Element:
        self.depth -= 1
        return super().end(tag)


def _tree(content: bytes) -> Element:
    # Parse in one call: fed in blocks, expat rescans a long attribute, such as an embedded image, for each block.
    root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_BoundedTree()))
    if root.tag != "svg":
        raise ValueError("its root is not <svg>")
    return root


def _page_size(root: Style) -> Size:
    """Returns the page size in pixels. An unspecified side follows from the `viewBox`, or else is unbounded."""
    width, height = (root.to_length(root.values.get(side, ""), math.nan) or math.nan for side in ("width", "height"))
    if view := svg_shapes.view_box(root):
        scale = next((ratio for ratio in (width / view[2], height / view[3]) if ratio > 0), 1)
        return width if width > 0 else scale * view[2], height if height > 0 else scale * view[3]
    return width if width > 0 else UNBOUNDED, height if height > 0 else UNBOUNDED


def _strokes(document: Document, page: Size, is_ours: bool) -> list[Points]:
    width, height = (WINDOW if side == UNBOUNDED else side for side in page)
    paper = document.style.colour("background-color") or document.style.colour("background")
    paper, marks = paper if paper and paper.alpha >= 0.5 else None, list[Mark]()
    for mark in document.marks((width, height)):
        if not _spans_the_page(mark, (width, height), is_unbounded=UNBOUNDED in page):
            marks += [mark] if mark.pen or mark.fill else []
        elif mark.is_filtered or (marks and mark.layer):
            continue  # grain, or a tint
        elif mark.fill and mark.fill.alpha * mark.opacity >= (OPAQUE if marks else 0.5):
            paper, marks = mark.fill, []
    on_the_page = marks if min(page) == UNBOUNDED else within(marks, (0, 0, *page), np.eye(3))
    marks = on_the_page if any(mark.clipped_lines for mark in on_the_page) else marks
    paper = paper or (BLACK if _is_for_a_dark_page(marks) else WHITE)
    return visible_strokes(marks, paper, joins_segments=not is_ours)


def _is_for_a_dark_page(marks: list[Mark]) -> bool:
    """Returns whether the page is meant to be dark: the first line is white, so erases nothing, and none is dark."""
    paints = [paint for mark in marks if (paint := mark.pen or mark.fill)]
    is_light = all(sum(paint.rgb) > 1.5 for mark in marks for paint in (mark.pen, mark.fill) if paint)
    return bool(paints) and min(paints[0].rgb) > 0.97 and is_light


def _spans_the_page(mark: Mark, page: Size, is_unbounded: bool) -> bool:
    """Returns whether a mark is a box around the whole page: a background or frame, not part of the drawing."""
    if len(mark.lines) > 1 or not (mark.is_rectangle or (mark.fill and 4 <= len(mark.lines[0]) <= 6)):
        return False
    if is_unbounded:  # then only a box of 100% spans it
        return bool(np.allclose(np.ptp(mark.lines[0], axis=0), page))
    return bool(mark.filled_area.intersection(shapely.box(0, 0, *page)).area >= 0.96 * page[0] * page[1])
