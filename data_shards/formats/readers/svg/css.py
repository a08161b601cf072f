"""Computes each SVG element's style as a viewer on a light screen would. cssselect2 matches the selectors."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import cssselect2
import cv2
import numpy as np
import tinycss2
import tinycss2.color5

MAX_CSS_BYTES = 2**20  # without embedded files, and with variables filled in
MAX_MATCHING_STEPS = 5_000_000
INHERITED = (
    *("fill", "fill-opacity", "fill-rule", "stroke", "stroke-opacity", "stroke-width", "stroke-linecap"),
    *("clip-rule", "color", "visibility"),
)
PIXELS = {"px": 1, "in": 96, "cm": 96 / 2.54, "mm": 96 / 25.4, "q": 24 / 25.4, "pt": 96 / 72, "pc": 16, "rem": 16}
EMS = {"em": 1, "ex": 0.5, "ch": 0.5}
_EMBEDDED_FILE = re.compile(r"base64,[\w+/=\s]+")
_MATCHING_MEDIA = re.compile(
    r"all|screen|\((color|min-.*|prefers-color-scheme:light|prefers-reduced-motion:no-preference)\)"
)

Declaration = tuple[bool, str, str]
"""Whether it is important, the property, and the value."""


class Colour(NamedTuple):
    rgb: tuple[float, float, float]
    """From 0 to 1."""
    alpha: float = 1.0


@dataclass(frozen=True)
class Style:
    """An element's attributes and CSS properties, the inherited ones included."""

    values: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    font_size: float = 16.0

    def keyword(self, name: str) -> str:
        return self.values.get(name, "").strip().lower()

    def length(self, name: str, whole: float, default: float = 0.0) -> float:
        """Returns a length property in user units. A percentage is relative to `whole`."""
        function, bracket, _ = (text := self.values.get(name, "")).partition("(")
        if bracket and not name.endswith(("opacity", "stroke-width")):  # only these may fall back to the default
            raise ValueError(f"lengths given by {function.strip()}() are not supported")
        return default if (value := self.to_length(text, whole)) is None else value

    def to_length(self, text: str, whole: float) -> float | None:
        number, unit = _quantity(text)
        if unit in ("%", "vw", "vh"):
            return number * whole / 100
        return number * PIXELS[unit] if unit in PIXELS else number * EMS[unit] * self.font_size if unit in EMS else None

    def opacity(self, name: str) -> float:
        return min(1.0, max(0.0, self.length(name, 1, default=1)))

    def link(self, name: str) -> str | None:
        """Returns the id in a value such as url(#id), or None."""
        found = re.match(r"""\s*url\(\s*['"]?[^#)]*#([^'")\s]+)""", self.values.get(name, ""), re.IGNORECASE)
        return found[1] if found else None

    def colour(self, name: str, default: str = "none") -> Colour | None:
        """Returns the first colour in a property's value. After a url(), that is the fallback colour."""
        found = _colour(self.values.get(name, default))
        if found == "currentcolor":
            found = _colour(self.values.get("color", "black"))
        return found if isinstance(found, Colour) else None


class Cascade:
    """Resolves each element's style from its attributes, the style sheets' rules and its own `style`."""

    def __init__(self, root: Element) -> None:
        sheets = (each for each in root.iter("style") if _media_applies(each.get("media", "")))
        text = _checked_css("\n".join("".join(sheet.itertext()) for sheet in sheets))
        matcher = cssselect2.Matcher()
        for rule in _rules(tinycss2.parse_stylesheet(text, skip_comments=True, skip_whitespace=True)):
            try:
                selectors = cssselect2.compile_selector_list(rule.prelude)
            except cssselect2.SelectorError:  # viewers ignore such a rule too
                continue
            for selector in selectors:
                if not selector.pseudo_element:
                    matcher.add_selector(selector, _declarations(tinycss2.serialize(rule.content)))
        self._from_sheets: dict[Element, list[tuple[Declaration, ...]]] = {}
        for element in _limited_wrapper().from_xml_root(root).iter_subtree() if matcher.order else ():
            self._from_sheets[element.etree_element] = [declarations for *_, declarations in matcher.match(element)]

    def style_of(self, element: Element, parent: Style) -> Style:
        blocks = [*self._from_sheets.get(element, ()), _declarations(element.get("style", ""))]
        attributes = ((False, name, value) for name, value in element.items() if name != "style")
        declared = sorted([*attributes, *(each for block in blocks for each in block)], key=lambda each: each[0])
        variables = parent.variables
        if own_variables := {name: value for _, name, value in declared if name.startswith("--")}:
            variables = {**variables, **own_variables}
        inherited = {name: parent.values[name] for name in INHERITED if name in parent.values}
        values = dict(inherited)
        for _, name, value in declared:
            value = _substituted(value, variables) if "var(" in value and not name.startswith("--") else value
            word = value.strip().lower() if len(value) < 20 else None
            if word in ("inherit", "unset", "initial", "") or (name, word) == ("color", "currentcolor"):
                values.pop(name, None)
                source = parent.values if word == "inherit" else {} if word == "initial" else inherited
                values |= {name: source[name]} if name in source else {}
            elif name not in ("fill", "stroke", "color") or word == "none" or "url(" in value or _colour(value):
                values[name] = value
        font_size = parent.to_length(values.get("font-size", ""), parent.font_size)
        return Style(values, variables, font_size or parent.font_size)


def _rules(nodes: list[Any]) -> Iterator[Any]:
    for node in nodes:
        if node.type == "qualified-rule":
            yield node
        elif node.type == "at-rule" and node.content:
            condition, name = tinycss2.serialize(node.prelude), node.lower_at_keyword
            if _media_applies(condition) if name == "media" else name in ("supports", "layer"):
                yield from _rules(tinycss2.parse_rule_list(node.content, skip_comments=True, skip_whitespace=True))


def _media_applies(queries: str) -> bool:
    """Returns whether a list of media queries holds for a large, light screen."""

    def holds(query: str) -> bool:
        words = re.findall(r"\([^()]*\)|[\w-]+", query)
        terms = ("".join(word.split()) for word in words if word not in ("not", "only", "and"))
        return all(map(_MATCHING_MEDIA.fullmatch, terms)) != ("not" in words)

    return any(map(holds, re.split(r",|\bor\b", queries.lower())))


def _checked_css(text: str) -> str:
    if len(text := _EMBEDDED_FILE.sub("", text)) > MAX_CSS_BYTES:
        raise ValueError(f"its CSS is over {MAX_CSS_BYTES >> 20} MiB")
    return text


@lru_cache(256)
def _declarations(block: str) -> tuple[Declaration, ...]:
    nodes = tinycss2.parse_blocks_contents(_checked_css(block), skip_comments=True, skip_whitespace=True)
    return tuple(
        (node.important, node.name if node.name.startswith("--") else node.lower_name, tinycss2.serialize(node.value))
        for node in nodes
        if node.type == "declaration"
    )


def _substituted(value: str, variables: Mapping[str, str]) -> str:
    """Replaces each var(--name, fallback)."""
    size = 0

    def filled_in(tokens: list[Any]) -> Iterator[str]:
        nonlocal size
        for token in tokens:
            if token.type != "function":
                yield token.serialize()
            elif token.lower_name != "var":
                yield f"{token.name}({''.join(filled_in(token.arguments))})"
            else:
                name, _, fallback = tinycss2.serialize(token.arguments).partition(",")
                text = variables.get(name.strip(), fallback)
                if (size := size + len(text) + 100) > MAX_CSS_BYTES // 100:
                    raise ValueError("its CSS variables refer to each other without end")
                yield from filled_in(tinycss2.parse_component_value_list(text))

    return "".join(filled_in(tinycss2.parse_component_value_list(_checked_css(value))))


@lru_cache(256)
def _quantity(text: str) -> tuple[float, str | None]:
    token = tinycss2.parse_one_component_value(_checked_css(text), skip_comments=True)
    unit = {"number": "px", "percentage": "%"}.get(token.type) or getattr(token, "lower_unit", None)
    return (float(token.value), unit) if unit else (math.nan, None)


@lru_cache(256)
def _colour(text: str) -> Colour | str | None:
    tokens = tinycss2.parse_component_value_list(_checked_css(text))
    found = next(filter(None, map(tinycss2.color5.parse_color, tokens)), None)
    if found is None or isinstance(found, str):
        return found
    coordinates = [value or 0 for value in found.coordinates]
    if found.space in ("hsl", "hwb"):
        coordinates = found.to("srgb").coordinates
    elif found.space.startswith(("lab", "lch", "ok", "xyz")):
        coordinates = cv2.cvtColor(np.array([[found.to("lab").coordinates]], np.float32), cv2.COLOR_Lab2RGB)[0, 0]
    elif found.space == "device-cmyk":
        coordinates = [(1 - ink) * (1 - coordinates[3]) for ink in coordinates[:3]]
    red, green, blue = np.clip(coordinates, 0, 1).tolist()  # the other RGB spaces are near enough to sRGB
    return Colour((red, green, blue), found.alpha)


def _limited_wrapper() -> Any:
    """Returns cssselect2's ElementWrapper with a step limit: combinators can make matching take exponential time."""
    steps = 0

    def attribute(wrapper: object, name: str) -> Any:
        nonlocal steps
        if (steps := steps + 1) > MAX_MATCHING_STEPS:
            raise ValueError(f"matching its CSS selectors takes over {MAX_MATCHING_STEPS:,} steps")
        return object.__getattribute__(wrapper, name)

    return type("ElementWrapper", (cssselect2.ElementWrapper,), {"__getattribute__": attribute})
