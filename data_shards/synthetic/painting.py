"""Makes training pairs from sketches alone, by painting a synthetic photo of what each sketch may have shown.

The photo must not give the sketch away. What a hand adds (wobble, gaps, overshoots, doubled lines) is
taken out, and what a hand leaves out (shading, texture, seams) is put in. A model that draws the sketch
from the photo learns to do the reverse of both.
"""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels, resize
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

Random = np.random.Generator

# Photos are painted at one size, so that the constants below hold for any model.
SHAPE_SIDE, SIDE = 256, 128
BEND = 0.003
STRAIGHTEN = 0.02
_SUBPIXEL_BITS = 4
_LINE, _BACKGROUND = 1, 0  # reserved surface labels


def paint(sketch: Sketch, margin: float, side: int, random: Random) -> Pixels:
    """Paints a synthetic photo that roughly aligns with a sketch in the unit square."""
    return paint_exactly(idealised(sketch, margin, random), side, random)


def paint_exactly(sketch: Sketch, side: int, random: Random) -> Pixels:
    """Paints a synthetic photo whose edges are the sketch's own lines."""
    lines = [  # OpenCV draws a dot only as a line of no length
        np.round((stroke.repeat(1 + (len(stroke) == 1), 0) * SHAPE_SIDE - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        for stroke in sketch.strokes
    ]
    surfaces = _surfaces(lines, random)
    if random.random() < 0.35:
        surfaces = _thickened(surfaces, random)
    materials = _materials(surfaces, random)
    light = _seams(materials, lines, random) + _shading(surfaces, random)
    colours = cv2.multiply(materials, cv2.merge([np.exp(light)] * 3), dtype=cv2.CV_8U)
    background_mask = resize(np.asarray(surfaces == _BACKGROUND).view(np.uint8) * np.uint8(255), SIDE)
    photo = cv2.add(colours, _background(background_mask, random))
    return resize(np.asarray(photo, np.uint8), side)


def idealised(sketch: Sketch, margin: float, random: Random) -> Sketch:
    """Straightens, rounds and slightly warps a sketch, or a model would learn to find a simplified curve's corners."""
    bent = hand.bent(sketch, BEND, 4, random)
    return hand.rounded(bent.simplified(random.uniform(0, STRAIGHTEN), bent.point_count)).fitted(margin + 0.005)


def _surfaces(lines: list[np.ndarray], random: Random) -> Pixels:
    """Returns a label per pixel. What the lines enclose is a surface, and a line that encloses nothing is a rod."""
    ink, closed = np.zeros((2, SHAPE_SIDE, SHAPE_SIDE), np.uint8)
    cv2.polylines(ink, lines, False, 1, int(random.choice([2, 2, 3, 4, 6, 8])), shift=_SUBPIXEL_BITS)
    # Thick lines close the gaps between them; the surfaces then grow back, to meet in the middle.
    radius = int(random.integers(2, 7))
    cv2.polylines(closed, lines, False, 1, 2 * radius, shift=_SUBPIXEL_BITS)
    count, regions = cv2.connectedComponents(1 - closed, connectivity=4)
    labels = random.integers(_LINE + 1, 255, count, np.uint8)
    labels[random.random(count) < random.choice([0, 0.1, 0.3])] = 255
    labels[0], labels[regions[0, 0]] = 0, 255
    grown = labels.take(np.asarray(regions, np.int32))
    for step in range(radius + 2):
        neighbours = cv2.getStructuringElement(cv2.MORPH_CROSS if step % 2 else cv2.MORPH_RECT, (3, 3))
        cv2.copyTo(cv2.dilate(grown, neighbours), (grown == 0).view(np.uint8), grown)
    empty = (grown == 255) | ((grown == 0) & (random.random() < 0.5))
    surfaces = np.maximum(grown, _LINE) * ~empty
    rods = ink * np.maximum(cv2.dilate(surfaces, np.ones((9, 9), np.uint8)), _LINE)  # a rim joins its surface
    return np.asarray(cv2.medianBlur(np.where(surfaces, surfaces, rods), 3), np.uint8)


def _thickened(surfaces: Pixels, random: Random) -> Pixels:
    """Adds a narrow side along each surface, as boards have. People draw its two edges as one line."""
    behind = np.roll(surfaces, (random.integers(1, 6), random.integers(-4, 5)), (0, 1))
    return np.where((behind != surfaces) & (behind != _BACKGROUND), behind // 2 + 1, surfaces)


def _materials(surfaces: Pixels, random: Random) -> Pixels:
    """Colours the surfaces from one or two base colours, each with its own brightness. The background stays black."""
    materials = random.uniform(25, 225, (2, 1)) * np.exp(random.normal(0, random.uniform(0, 0.4), (2, 3)))
    palette = materials[(random.random(256) < random.choice([0, 0.3])).astype(int)]
    palette *= np.exp(random.normal(0, random.uniform(0.08, 0.4), (256, 1)))
    palette[_BACKGROUND] = 0
    coloured = cv2.applyColorMap(surfaces, palette.clip(0, 235).astype(np.uint8)[:, None])
    return resize(np.asarray(coloured, np.uint8), SIDE)


def _seams(materials: Pixels, lines: list[np.ndarray], random: Random) -> Floats:
    """Renders the drawn lines as creases and highlights, in log brightness.

    A line that cannot be seen in the photo would teach the model to invent lines.
    """
    seams = np.zeros((SIDE, SIDE), np.float32)
    depth, width = random.choice([-1, 0.6], p=[0.85, 0.15]) * random.uniform(0.3, 0.9), int(random.integers(1, 3))
    for line in lines:
        cv2.polylines(seams, [line], False, depth * random.uniform(0.7, 1.3), width, shift=_SUBPIXEL_BITS + 1)
    # Photos mostly have one edge between two surfaces, not a line with two sides.
    grey, nearby = cv2.cvtColor(materials, cv2.COLOR_RGB2GRAY), np.ones((5, 5), np.uint8)
    seams[cv2.erode(grey, nearby) < cv2.convertScaleAbs(cv2.dilate(grey, nearby), alpha=random.uniform(0.5, 0.88))] = 0
    if random.random() < 0.4:  # cushions: dark towards the lines, and lit from one side
        light_from = random.integers(-3, 4, 2) << _SUBPIXEL_BITS + 1
        hollows = cv2.polylines(
            np.zeros_like(seams), [line + light_from for line in lines], False, 1, 3, shift=_SUBPIXEL_BITS + 1
        )
        seams += random.uniform(-0.7, 0.3) * cv2.blur(cv2.blur(hollows, (5, 5)), (7, 7))
    return np.asarray(cv2.GaussianBlur(seams, (5, 5), random.uniform(0.5, 1.2)), np.float32)


def _shading(surfaces: Pixels, random: Random) -> Floats:
    """Returns random shading and texture that the sketch does not show, in log brightness."""
    shading = _noise(random, 2, 6) * random.uniform(0, 0.25) + _noise(random, 6, 20) * random.uniform(0, 0.05)
    if random.random() < 0.35:  # gloss
        shading += (_noise(random, 4, 16) - 1).clip(0, 1) * random.uniform(0.2, 1.2)
    if random.random() < 0.4:
        textured = (random.random(256) < 0.6).take(surfaces[::2, ::2])
        texture = _noise(random, 16, 128) if random.random() < 0.7 else _weave(random)
        shading += textured * texture * random.uniform(0.02, 0.22)
    return shading


def _background(mask: Pixels, random: Random) -> Pixels:
    """Returns the background layer: usually white, and sometimes blotched as by compression or a faint shadow."""
    colour = np.ones(3) if random.random() < 0.9 else random.random(3)
    if random.random() < 0.2:
        blotches = _noise(random, 3, 40).clip(0, 2) * random.uniform(0, 0.025)
        mask = (mask * (1 - blotches)).astype(np.uint8)
    return np.asarray(cv2.merge([cv2.convertScaleAbs(mask, alpha=channel) for channel in colour]), np.uint8)


def _weave(random: Random) -> Floats:
    """Returns a fabric texture: two sets of stripes, too close together to draw."""
    y, x = np.ogrid[:SIDE, :SIDE]
    angles, rates = random.uniform(0, np.pi, 2), random.uniform(1.2, 2.5, 2)
    waves = [
        np.sin((r * np.cos(a) * x + r * np.sin(a) * y).astype(np.float32)) for a, r in zip(angles, rates, strict=True)
    ]
    return np.asarray(waves[0] + random.random() * waves[1], np.float32)


def _noise(random: Random, min_bumps: int, max_bumps: int) -> Floats:
    """Returns smooth noise with a random number of bumps per axis. Unequal counts give stripes, as in wood."""
    bumps = random.standard_normal(random.integers(min_bumps, max_bumps, 2), np.float32)
    return np.asarray(cv2.resize(bumps, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float32)
