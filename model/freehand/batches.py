"""The `freehand` family's batches: tiles of photos and of line maps, and exercises for the pen.

The networks are convolutions, so they learn on tiles of half a photo's width and then draw whole photos.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.loading import augment
from photo2strokes.data_shards.loading.batches import Arrays, BatchMaker, EdgeFinder, Samples
from photo2strokes.data_shards.photos import line_map
from photo2strokes.data_shards.photos.background import silhouette
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.shards import Record, unpack_sketch
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.data_shards.synthetic.doodles import doodle
from photo2strokes.model.freehand import detail
from photo2strokes.model.freehand.pen.critique import PENS, POINTS
from photo2strokes.model.freehand.pen.exercises import exercises
from photo2strokes.model.freehand.pen.groups import pen_points, shared_out
from photo2strokes.model.freehand.pen.polar import PAGE
from photo2strokes.model.freehand.pen.rollout import padded

Random = np.random.Generator

CHANNELS = 4
NOISE_LEVEL = 110  # of the silhouette's 255: JPEG's ringing around an object on white stays below it
LOWEST_WORTH = 0.3  # of a person's stroke in a line map; worths vary so that Z_S learns to hold them
JPEG_CHANCE = 0.4
ZOOM = (-0.25, 0.35)  # the range of a tile's log scale


def with_silhouette(photo: Pixels, background: np.ndarray | None = None) -> Pixels:
    """Returns E_I's input: red, green, blue, and where the photo differs from its background by more than noise."""
    differs = cv2.threshold(silhouette(photo, background), NOISE_LEVEL, 0, cv2.THRESH_TOZERO)[1]
    return np.asarray(cv2.merge([photo, differs]), np.uint8)


def sketch_map(sketch: Sketch, side: int, worths: Sequence[float] | None = None) -> Pixels:
    """Returns E_S's input: a sketch in the unit square, as a line map of shape (1, side, side)."""
    strokes = [stroke * side for stroke in sketch.strokes]
    return line_map.as_pixels(line_map.stroke_map(strokes, worths or [1.0] * len(strokes), (side, side)))[None]


class Trace(NamedTuple):
    """The lines of a whole photo's line map."""

    pens: list[Floats]
    """The points that each pen would see, at the default detail."""
    curves: Floats
    """(curves, 2): each one's level of detail and `cover`."""
    sketch: Pixels
    """Those of the default detail, as E_S's input."""
    photo: Pixels
    """At the same size."""

    @classmethod
    def of(cls, photo: Pixels, edges: Pixels) -> Self:
        lines, levels = detail.ranked_lines(np.divide(edges, 255, dtype=np.float32))
        curves = np.zeros((detail.MAX_CURVES[-1], 2), np.float32)
        curves[: len(lines)] = np.column_stack([levels, detail.cover(lines)])
        usual, side = lines[: (levels <= detail.LEVELS[1]).sum()], len(edges) // 2
        sketch = sketch_map(Sketch(tuple(usual)).transformed(1 / PAGE, 0, (1, 1)), side)
        return cls(_for_pens(usual), curves, sketch, raster.resize(photo, side))


class TileBatchMaker(BatchMaker):
    GUIDE_STRENGTH: ClassVar[float] = 1.0
    """How much of the hand is taken out of the pen's exercises; see `guides.guide_lines`."""
    TILT: ClassVar[float] = 0.0
    """The standard deviation of a tile's rotation. D_S would take any for the hand's own slant."""

    def __call__(self, samples: Samples) -> Arrays:
        random, sketches = np.random.default_rng(samples.seed), list(map(Sketch.from_rows, samples.sketches))
        each, traces = len(sketches) // self.size, samples.traces or [None] * self.size
        rows = [self._row(sketches[n * each : (n + 1) * each], traces[n], random) for n in range(self.size)]
        batch = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        if samples.photos:
            batch["photos"] = np.stack([_recoloured(_compressed(photo, random), random) for photo in samples.photos])
        if "edges" in self.needs:
            batch["edges"] = np.stack(samples.edges)[:, None]
        return batch

    def decode_sketch(self, record: Record) -> Floats:
        return unpack_sketch(record, fine=True).rows()

    def decode_photo(self, record: Record, find_edges: EdgeFinder | None = None) -> tuple[Any, ...]:
        """Returns the photo, its line map and its trace. The map is the data set's own, if it has one."""
        photo = raster.decode_png(record["png"])
        if "lines.png" in record:
            edges = raster.decode_png(record["lines.png"])[..., 0].copy()
        elif find_edges:
            edges = find_edges(raster.resize(photo, self.image_size))
        else:
            edges = line_map.as_pixels(line_map.edge_map(photo))
        edges = raster.resize(edges, self.image_size)
        trace = Trace.of(photo, edges) if {"traces", "rollouts"} & set(self.needs) else None
        photo = raster.resize(photo, min(len(photo), self.image_size))  # a small one is enlarged tile by tile
        return with_silhouette(photo), edges, trace

    def cropped(self, samples: Samples) -> Samples:
        random = np.random.default_rng([*samples.seed, 1])
        tiles = [self._tile(*pair, random) for pair in zip(samples.photos, samples.edges, strict=True)]
        return replace(samples, photos=[photo for photo, _ in tiles], edges=[lines for _, lines in tiles])

    def _tile(self, photo: Pixels, lines: np.ndarray, random: Random) -> tuple[Pixels, Pixels]:
        side = self.image_size // 2
        turn, scale = random.normal(0, self.TILT), np.exp(random.uniform(*ZOOM) + random.normal(0, 0.05, 2))
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * scale
        linear[0] *= random.choice([-1, 1])
        middle = random.uniform(0.25, 0.75, 2)

        def warped(image: Pixels) -> Pixels:
            scaled = linear * self.image_size / len(image)
            matrix = np.column_stack([scaled, side / 2 - scaled @ (middle * len(image) - 0.5)])
            return np.asarray(cv2.warpAffine(image, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE), np.uint8)

        return warped(photo), warped(lines)

    def _row(self, sketches: Sequence[Sketch], trace: Trace | None, random: Random) -> Arrays:
        side, margin, first = self.image_size // 2, self.preprocessing.margin, sketches[0]
        worths = random.uniform(LOWEST_WORTH, 1.5, len(first.strokes)).clip(max=1).tolist()
        row: Arrays = {"sketches": sketch_map(first, side, worths)}
        if "exercises" in self.needs:
            row |= exercises(sketches, random, self.GUIDE_STRENGTH)
        if "rollouts" in self.needs:
            pens = (trace and trace.pens) or _for_pens(_doodled_lines(random))
            row["pen_lines"] = padded([pens[n] for n in random.integers(len(pens), size=PENS)], POINTS)
        if trace:
            covers = [detail.cover([PAGE * stroke for stroke in sketch.strokes]).sum() for sketch in sketches]
            row |= {"log_covers": np.log(np.add(covers, detail.MIN_COVER), dtype=np.float32), "curves": trace.curves}
            row |= {"traces": trace.sketch, "whole_photos": trace.photo}
        if "synthetic_photos" in self.needs:
            shapes = painting.idealised(augment.warped(first, margin, random), margin, random)
            row["synthetic_photos"] = with_silhouette(painting.paint_exactly(shapes, side, random))[None]
            row["synthetic_targets"] = sketch_map(shapes, side)[None]
        return row


def _for_pens(lines: Sequence[Floats]) -> list[Floats]:
    return [pen_points(own)[0] for group in shared_out(lines) for own in group]


def _doodled_lines(random: Random) -> list[Floats]:
    """Returns lines that stand in for a photo's."""
    return [hand.evenly_spaced(PAGE * stroke, 1) for stroke in doodle(random).strokes]


def _compressed(tile: Pixels, random: Random) -> Pixels:
    """Sometimes makes a tile an enlarged JPEG. Cut-outs have no ringing around them, but product photos do."""
    colours, side = cv2.cvtColor(tile, cv2.COLOR_RGBA2RGB), len(tile)
    if random.random() > JPEG_CHANCE or not len(outside := colours[tile[..., 3] == 0]):
        return tile
    small = raster.resize(np.asarray(colours, np.uint8), round(side / random.uniform(1, 3)))
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 92))])[1]
    decoded = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    enlarged = cv2.resize(decoded, (side, side), interpolation=cv2.INTER_CUBIC)
    return with_silhouette(np.asarray(enlarged, np.uint8), np.median(outside[::16], axis=0))


def _recoloured(tile: Pixels, random: Random) -> Pixels:
    """Changes a tile's gamma, colour balance and saturation, and sometimes blurs it or tints its background."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(random.normal(0, 0.25) + random.normal(0, 0.1, 3))
    colours = cv2.LUT(cv2.cvtColor(tile, cv2.COLOR_RGBA2RGB), (255 * levels[:, None]).round().astype(np.uint8))
    saturation = random.choice([0, 0.6, 1, 1, 1.3])
    colours = cv2.transform(colours, saturation * np.eye(3) + (1 - saturation) / 3)
    if random.random() < 0.25:
        colours = cv2.GaussianBlur(colours, (0, 0), random.uniform(0.5, 1.6))
    if random.random() < 0.2:
        shade = cv2.merge([cv2.convertScaleAbs(255 - tile[..., 3], alpha=alpha) for alpha in random.random(3)])
        colours = cv2.subtract(colours, shade)
    return np.asarray(cv2.merge([colours, tile[..., 3]]), np.uint8)
