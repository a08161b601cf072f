"""Walks an SVG's elements in painting order, through <use>, clips and masks, and collects the shapes that it paints."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import Geometry

from photo2strokes.data_shards.formats.readers.entries import check_counts
from photo2strokes.data_shards.formats.readers.svg import regions, svg_shapes
from photo2strokes.data_shards.formats.readers.svg.css import Cascade, Colour, Style
from photo2strokes.data_shards.formats.readers.svg.marks import OPAQUE, Mark
from photo2strokes.data_shards.formats.readers.svg.svg_shapes import Box, Matrix, Size

MAX_DEPTH, MAX_ELEMENTS = 100, 50_000  # with every <use>, clip and mask expanded
FAINTEST = 0.02  # fainter paint is ignored
WHITE = Colour((1, 1, 1))
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")
_LUMINANCE = (0.2125, 0.7154, 0.0721)


def check_structure(depth: int, elements: int) -> None:
    if depth > MAX_DEPTH or elements > MAX_ELEMENTS:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep, or has over {MAX_ELEMENTS:,} elements")


@dataclass(frozen=True)
class Context:
    """The state that an element inherits from its ancestors."""

    viewport: Size
    style: Style = field(default_factory=Style)
    matrix: Matrix = field(default_factory=lambda: np.eye(3))
    opacity: float = 1.0
    layer: tuple[int, ...] = ()
    depth: int = 0
    inside: str = "svg"
    """What is being rendered: "svg", "clipPath" or "mask"."""

    def through(self, matrix: Matrix) -> "Context":
        return replace(self, matrix=self.matrix @ matrix)


class Document:
    def __init__(self, root: Element) -> None:
        self.root, self.cascade = root, Cascade(root)
        self.style = self.cascade.style_of(root, Style())
        self._by_id = {element.get("id"): element for element in reversed(list(root.iter()))}
        self._parents = {child: element for element in root.iter() for child in element}
        self._defined_styles = {root: self.style}
        self._clips: dict[tuple[Element, bytes], Geometry] = {}
        self._elements = self._numbers = self._points = 0
        self._smallest_extent = 0.0

    def marks(self, page: Size) -> list[Mark]:
        """Returns the painted shapes in painting order, in page pixels, not yet clipped to the page."""
        self._expanded_size(self.root, 1, {})
        self._smallest_extent = 0.1 * max(page)
        matrix, viewport = svg_shapes.viewport_transform(self.style, (0, 0, *page))
        context = Context(viewport, self.style, matrix, self.style.opacity("opacity"), depth=1)
        return self._clipped(self._children(self.root, context), self.root, context)

    def _expanded_size(self, element: Element, depth: int, known: dict[Element, int]) -> int:
        """Counts the elements that <use> expands to, so that too many are refused before any is rendered."""
        check_structure(depth, 0)
        if element not in known:
            is_shown = element.tag in ("g", "a", "svg", "use", "symbol") and (
                self.cascade.style_of(element, self.style).keyword("display") != "none"
            )
            inside = [self._linked(element)] if element.tag == "use" else [e for e in element if e.tag != "symbol"]
            sizes = (self._expanded_size(each, depth + 1, known) for each in inside if is_shown and each is not None)
            known[element] = 1 + sum(sizes)
            check_structure(depth, known[element])
        return known[element]

    def _children(self, element: Element, context: Context) -> list[Mark]:
        children = [child for child in element if not child.get("requiredExtensions")]
        if element.tag == "switch":
            children = [child for child in children if "en" in child.get("systemLanguage", "en")][:1]
        return [mark for child in children for mark in self._marks_of(child, context)]

    def _marks_of(self, element: Element, outer: Context, use: Style | None = None) -> list[Mark]:
        """Returns an element's painted shapes. `use` is the style of the <use> that refers to it, if any."""
        self._elements += 1
        check_structure(outer.depth + 1, self._elements)
        is_masking_image = element.tag == "image" and outer.inside == "mask"
        is_container = element.tag in ("g", "a", "switch", "svg", "use") or (use and element.tag == "symbol")
        if not (is_container or is_masking_image or element.tag in svg_shapes.SHAPES):
            return []
        style = self.cascade.style_of(element, outer.style)
        if style.keyword("display") == "none":
            return []
        if use and element.tag in ("svg", "symbol"):
            size = {name: use.values[name] for name in ("width", "height") if name in use.values}
            style = replace(style, values={**style.values, **size})
        opacity = style.opacity("opacity")
        is_translucent = opacity < OPAQUE or style.keyword("mix-blend-mode") not in ("", "normal")
        layer = (*outer.layer, self._elements) if is_translucent else outer.layer
        context = replace(outer, style=style, opacity=outer.opacity * opacity, layer=layer, depth=outer.depth + 1)
        context = context.through(svg_shapes.transform_of(style, outer.viewport, partial(self._box, element, context)))
        if element.tag == "use":
            context = context.through(svg_shapes.onto((*svg_shapes.box_of(style, outer.viewport)[:2], 1, 1)))
        return self._clipped(self._content(element, context), element, context)

    def _content(self, element: Element, context: Context) -> list[Mark]:
        style = context.style
        if element.tag == "use":
            target = self._linked(element)
            return [] if target is None else self._marks_of(target, context, use=style)
        if element.tag in ("svg", "symbol") and element is not self.root:
            box = svg_shapes.box_of(style, context.viewport, default=context.viewport)
            if min(box[2:]) <= 0:
                return []
            matrix, viewport = svg_shapes.viewport_transform(style, box)
            marks = self._children(element, replace(context.through(matrix), viewport=viewport))
            return marks if style.keyword("overflow") in ("visible", "auto") else within(marks, box, context.matrix)
        if element.tag == "image":  # what it would show is not known, so it masks nothing within its box
            return [replace(mark, pen=None, fill=WHITE) for mark in self._shape("rect", context)]
        return (
            self._shape(element.tag, context) if element.tag in svg_shapes.SHAPES else self._children(element, context)
        )

    def _shape(self, tag: str, context: Context) -> list[Mark]:
        style, scale = context.style, svg_shapes.scale_of(context.matrix)
        if style.keyword("visibility") in ("hidden", "collapse") or not scale:
            return []
        data = svg_shapes.path_data(tag, style, context.viewport)
        for _ in _NUMBER.finditer(data if tag in ("path", "polyline", "polygon") else ""):  # parsing takes memory
            self._numbers += 1
            check_counts(self._numbers // 2)
        lines = []
        for points in svg_shapes.subpaths(data, self._smallest_extent / scale):
            self._points += len(points)
            check_counts(self._points // 8)  # curves add points
            lines.append(svg_shapes.moved(points, context.matrix))
            if not (abs(lines[-1]) < 1e9).all():
                raise ValueError("a coordinate is not a number below 1e9")
        width = style.length("stroke-width", svg_shapes.diagonal(context.viewport), default=1)
        mark = Mark(
            lines,
            pen=self._paint(context, "stroke", "none") if 0 < width < 1e9 else None,
            pen_width=width if style.keyword("vector-effect") == "non-scaling-stroke" else width * scale,
            fill=self._paint(context, "fill", "black") if max(map(len, lines), default=0) > 2 else None,
            cap=style.keyword("stroke-linecap"),
            even_odd=style.keyword("clip-rule" if context.inside == "clipPath" else "fill-rule") == "evenodd",
            opacity=context.opacity,
            layer=context.layer,
            is_rectangle=tag == "rect",
            is_filtered=style.keyword("filter") not in ("", "none"),
        )
        return [mark] if lines else []

    def _paint(self, context: Context, name: str, default: str) -> Colour | None:
        """Returns the fill or stroke colour: a gradient's mean colour, or for a pattern a grey that hides nothing."""
        colour, server = context.style.colour(name, default), self._by_id.get(context.style.link(name) or "")
        if server is not None and server.tag == "pattern":
            colour = Colour((0.5, 0.5, 0.5), 0.5) if name == "stroke" or context.inside == "mask" else None
        elif server is not None:
            colour = self._mean_colour(server)
        if (
            not colour
            or (alpha := colour.alpha * context.style.opacity(f"{name}-opacity")) * context.opacity < FAINTEST
        ):
            return None
        return Colour(colour.rgb, alpha)

    def _mean_colour(self, gradient: Element | None) -> Colour | None:
        for _ in range(MAX_DEPTH):  # a gradient may borrow the stops of another
            if gradient is None or gradient.find("stop") is not None:
                break
            gradient = self._linked(gradient)
        stops = [self._defined_style(stop) for stop in ([] if gradient is None else gradient.findall("stop")[:16])]
        colours = [(stop.colour("stop-color", "black"), stop.opacity("stop-opacity")) for stop in stops]
        if not (rows := [(*colour.rgb, colour.alpha * opacity) for colour, opacity in colours if colour]):
            return None
        red, green, blue, alpha = np.mean(rows, 0).tolist()
        return Colour((red, green, blue), alpha)

    def _clipped(self, marks: list[Mark], element: Element, context: Context) -> list[Mark]:
        """Applies an element's `clip-path` and `mask`. A link that leads nowhere is ignored, as in viewers."""
        for name, tag in (("clip-path", "clipPath"), ("mask", "mask")):
            if not marks or context.style.keyword(name) in ("", "none"):
                continue
            if not (link := context.style.link(name)) and "(" in (value := context.style.keyword(name)):
                raise ValueError(f"{name}: {value.partition('(')[0]}() is not supported; use a <{tag}>")
            if (definition := self._by_id.get(link or "")) is not None and definition.tag == tag:
                shapely.prepare(area := self._area_shown_by(definition, element, context))
                narrowed = {id(mark.clip): mark.clip for mark in marks}
                narrowed = {key: regions.common(clip, area) for key, clip in narrowed.items()}
                marks = [replace(mark, clip=narrowed[id(mark.clip)]) for mark in marks]
        return marks

    def _area_shown_by(self, definition: Element, element: Element, outer: Context) -> Geometry:
        style, is_mask = self._defined_style(definition), definition.tag == "mask"
        context = Context(outer.viewport, style, outer.matrix, depth=outer.depth + 1, inside=definition.tag)
        check_structure(context.depth, self._elements)
        if not is_mask:
            context = context.through(svg_shapes.transform_of(style, outer.viewport, lambda: (0, 0, *outer.viewport)))
        if definition.get("maskContentUnits" if is_mask else "clipPathUnits") == "objectBoundingBox":
            context = context.through(svg_shapes.onto(self._box(element, outer)))
        if (key := (definition, context.matrix.tobytes())) not in self._clips:
            marks = self._clipped(self._children(definition, context), definition, context)
            if is_mask and definition.get("maskUnits") == "userSpaceOnUse" and "width" in style.values:
                marks = within(marks, svg_shapes.box_of(style, outer.viewport, outer.viewport), outer.matrix)
            self._clips[key] = (
                _unmasked_area(marks, by_alpha=style.keyword("mask-type") == "alpha")
                if is_mask
                else regions.areas_of(shapely.union_all([mark.filled_area for mark in marks]))
            )
        return self._clips[key]

    def _box(self, element: Element, context: Context) -> Box:
        """Returns the bounding box of an element's content, in its own coordinates."""
        lines = [line for mark in self._content(element, replace(context, matrix=np.eye(3))) for line in mark.lines]
        points = np.concatenate(lines or [np.zeros((1, 2))])
        (left, top), (width, height) = points.min(0), np.ptp(points, axis=0)
        return left, top, width, height

    def _defined_style(self, element: Element) -> Style:
        """Returns an element's style where it is defined: clips, masks and gradients do not inherit where used."""
        if element not in self._defined_styles:
            self._defined_styles[element] = self.cascade.style_of(element, self._defined_style(self._parents[element]))
        return self._defined_styles[element]

    def _linked(self, element: Element) -> Element | None:
        link = element.get("href") or element.get("{http://www.w3.org/1999/xlink}href") or ""
        return self._by_id.get(link.strip()[1:]) if link.strip().startswith("#") else None


def within(marks: list[Mark], box: Box, matrix: Matrix) -> list[Mark]:
    """Clips marks to a box. A line along its edge stays."""
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (1 + 2e-6) - 1e-6
    area = shapely.Polygon(svg_shapes.moved(square, matrix @ svg_shapes.onto(box)))
    shapely.prepare(area)
    return [
        mark
        if shapely.intersects_xy(area, np.concatenate(mark.lines)).all()
        else replace(mark, clip=regions.common(mark.clip, area))
        for mark in marks
    ]


def _unmasked_area(marks: list[Mark], by_alpha: bool) -> Geometry:
    """Returns the area that a mask leaves visible."""
    area = shapely.Polygon()
    for mark in marks:
        for paint, painted in ((mark.fill, "filled_area"), (mark.pen, "stroked_area")):
            if not paint:
                continue
            alpha, light = paint.alpha * mark.opacity, 1 if by_alpha else np.dot(_LUMINANCE, paint.rgb)
            if alpha * light > 1 - OPAQUE:
                area = area.union(getattr(mark, painted))
            elif alpha >= OPAQUE:
                area = area.difference(getattr(mark, painted))
    return regions.areas_of(area)
