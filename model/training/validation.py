"""The validation score, which picks checkpoints and champions.

It needs no pair and no learnt judge, and does not depend on α, λ or γ:

    score = fidelity × likeness, from 0 to 1

Fidelity asks whether a drawing lies nearer its own photo's edges than other photos'. Likeness asks
whether the drawings' strokes are distributed like people's. Tracing wins only the first, a fine drawing
of the wrong photo only the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels, stroke_length
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.model.drawing import Model

SCORE_VERSION = 2
PHOTOS, PEOPLE = 64, 512
FRESH_FACTOR = 3  # how many times more tries compare a model with the champion
GRID_PHOTOS, GRID_SIDE = 12, 128
BOOTSTRAP_SAMPLES = 200
_SIDE = 64

Tries = Sequence[Sequence[Sketch]]
"""Drawings of the validation photos, indexed by try and then by photo."""


@dataclass(frozen=True)
class Score:
    fidelity: float
    likeness: float
    median_strokes: float
    median_points: float

    @property
    def value(self) -> float:
        return self.fidelity * self.likeness


class Validator:
    """Scores a model. Without photos it draws synthetic ones, or redraws the validation sketches if it has no E_I."""

    def __init__(self, manifest: Manifest) -> None:
        self.preprocessing = manifest.preprocessing
        photos = list(islice(shards.read_photos(manifest, "validation"), PHOTOS))
        self.photos = [photo.pixels for photo in photos]
        self.targets = [p.edges for p in photos] or list(islice(shards.read_sketches(manifest, "validation"), PHOTOS))
        self.target_ink, self.target_distance = _ink_and_distance(self._prepared(self.targets))
        self.people = _stroke_statistics(self._prepared(list(islice(shards.read_sketches(manifest, "train"), PEOPLE))))

    def tries(self, model: Model, *, fresh: bool = False) -> list[list[Sketch]]:
        """Draws each photo several times. `fresh` makes more tries, with seeds that did not pick the checkpoint."""
        count = model.nets.VALIDATION_TRIES
        seeds = seed_rows((1 + FRESH_FACTOR) * count, len(self.targets))
        seeds, style = seeds[count:] if fresh else seeds[:count], model.nets.DEFAULT_STYLE.but(tries=1)
        if self.photos or model.config.draws:
            return [model.draw(self.photos or self._synthetic_photos, row, style) for row in seeds]
        return [model.redraw(self.targets, row, style) for row in seeds]

    def value_of(self, model: Model) -> float:
        return self.score(self.tries(model)).value

    def score(self, tries: Tries) -> Score:
        normalised = [self._prepared(drawings) for drawings in tries]
        every, measures = [drawing for drawings in normalised for drawing in drawings], self._measures(normalised)
        return Score(
            fidelity=_fidelity(measures),
            likeness=self._likeness(measures),
            median_strokes=float(np.median([len(drawing.strokes) for drawing in every])),
            median_points=float(np.median([drawing.point_count for drawing in every])),
        )

    def spread_of_gain(self, tries: Tries, rival_tries: Tries) -> float:
        """Returns the standard error of `gain`, by a bootstrap over photos and tries."""
        ours, theirs = (self._measures([self._prepared(row) for row in each]) for each in (tries, rival_tries))
        photos, random = ours.shape[1], np.random.default_rng(0)

        def resampled(measures: np.ndarray, chosen_photos: np.ndarray) -> float:
            sample = measures[random.integers(len(measures), size=measures.shape[:2]), chosen_photos]
            return _fidelity(sample) * self._likeness(sample)

        choices = random.integers(photos, size=(BOOTSTRAP_SAMPLES, photos))
        return float(np.std([gain(resampled(ours, chosen), resampled(theirs, chosen)) for chosen in choices]))

    def grid(self, tries: Tries) -> Pixels:
        """Returns a sheet of the same photos at every validation, with two drawings of each below."""
        drawn = [
            [raster.on_paper(s.strokes, GRID_SIDE) for s in row[:GRID_PHOTOS]] for row in (self.targets, *tries[:2])
        ]
        return raster.sheet([self.photos[:GRID_PHOTOS] or drawn[0], *drawn[1:]], GRID_SIDE)

    @cached_property
    def _synthetic_photos(self) -> list[Pixels]:
        random = np.random.default_rng(0)
        return [painting.paint(sketch, self.preprocessing.margin, painting.SIDE, random) for sketch in self.targets]

    def _prepared(self, sketches: Sequence[Sketch]) -> list[Sketch]:
        return [sketch.prepared(self.preprocessing) for sketch in sketches]

    def _measures(self, tries: Tries) -> np.ndarray:
        """Returns (tries, photos, 8): whether there is ink, `_fidelity`'s two distances, and five statistics."""
        rows = []
        for drawings in tries:
            ink, distance = _ink_and_distance(drawings)
            chamfer = ink @ self.target_distance.T + distance @ self.target_ink.T
            own = chamfer.diagonal()
            others = (chamfer.sum(1) - own) / (len(self.targets) - 1)
            rows.append(np.column_stack([ink.any(1), own, others, _stroke_statistics(drawings)]))
        return np.stack(rows)

    def _likeness(self, measures: np.ndarray) -> float:
        """Returns 1 / (1 + (‖d‖ / 1.2)⁶). d is each statistic's Wasserstein distance to people's, over their std.

        It is flat near people, where these statistics say little, so that fidelity decides among good models.
        """
        quantiles = np.linspace(0.025, 0.975, 20)
        gaps = np.quantile(measures[..., 3:], quantiles, (0, 1)) - np.quantile(self.people, quantiles, 0)
        distance = np.linalg.norm(np.abs(gaps).mean(0) / np.maximum(self.people.std(0), 0.05))
        return float(1 / (1 + (distance / 1.2) ** 6))


def gain(score: float, rival_score: float) -> float:
    """Returns the log of two scores' ratio. Near 0, their noise is a factor rather than a difference."""
    return float(np.log(max(score, 1e-30) / max(rival_score, 1e-30)))


def _fidelity(measures: np.ndarray) -> float:
    """Returns exp(−3 r), where r is the chamfer distance to a drawing's own photo's edges over that to the others'.

    Drawings of the wrong photo have r = 1, which gives 0.05. A blank counts as 0.
    """
    drawn, own, others = measures[..., :3].transpose(2, 0, 1)
    ratio = (drawn * own).sum(1) / np.maximum((drawn * others).sum(1), 1e-9)
    return float(np.mean(drawn.mean(1) * np.exp(-3 * ratio)))


def seed_rows(rows: int, photos: int) -> list[list[int]]:
    """Returns a distinct seed for each drawing of each photo."""
    return [list(range(row * photos, (row + 1) * photos)) for row in range(rows)]


def _ink_and_distance(sketches: Sequence[Sketch]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each sketch's ink, as pixel weights that sum to 1, and each pixel's distance to that ink."""
    masks = np.stack([raster.ink(sketch.strokes, _SIDE, 0.008) > 50 for sketch in sketches])
    distances = np.stack([raster.distance_to(mask) for mask in masks])
    ink = masks.reshape(len(masks), -1)
    return ink / np.maximum(ink.sum(1, keepdims=True), 1), distances.reshape(ink.shape).clip(max=_SIDE)


def _stroke_statistics(sketches: Sequence[Sketch]) -> np.ndarray:
    return np.array([_statistics_of(sketch) for sketch in sketches])


def _statistics_of(sketch: Sketch) -> tuple[float, ...]:
    """Returns the stroke count, ink length, longest stroke's fraction, turning, and ink per covered pixel.

    Points and segment length are left out: they reward an unsteady pen, and so an early checkpoint.
    """
    length = sketch.ink_length
    if not length:
        return (0.0,) * 5
    moves = [np.diff(stroke, axis=0) for stroke in sketch.strokes]
    turns = np.concatenate([np.diff(np.arctan2(move[:, 1], move[:, 0])) for move in moves])
    covered = raster.ink(sketch.strokes, _SIDE).sum() / (255 * _SIDE**2)
    return (
        np.log(len(sketch.strokes)),
        np.log(length),
        max(map(stroke_length, sketch.strokes)) / length,
        float(np.cos(turns).mean()) if len(turns) else 1.0,
        np.log(length / covered),
    )
