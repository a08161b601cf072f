"""The validation score, which picks checkpoints and champions.

It needs no pair and no learnt judge, and does not depend on α, λ or γ:

    score = fidelity × likeness, from 0 to 1

Fidelity asks whether a drawing lies nearer its own photo's edges than other photos'. Likeness asks
whether its lines are like those of the data set's sketches. Tracing wins only the first, a fine drawing
of the wrong photo only the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.data_shards.synthetic.doodles import doodle
from photo2strokes.model.drawing import Model
from photo2strokes.model.networks import Networks
from photo2strokes.model.training.likeness import BINS, histograms, likeness

PEOPLE = 256
FRESH_FACTOR = 3  # how many times more tries compare a model with the champion
GRID_PHOTOS, GRID_SIDE, GRID_PEN = 8, 192, 0.006
BOOTSTRAP_SAMPLES = 200
_SIDE = 64

Tries = Sequence[Sequence[Sketch]]
"""Drawings of the validation photos, indexed by try and then by photo."""


@dataclass(frozen=True)
class Score:
    fidelity: float
    likeness: float
    standard_error: float
    """Of the score, by a bootstrap over photos and tries."""
    median_strokes: float
    median_points: float

    @property
    def value(self) -> float:
        return self.fidelity * self.likeness


class Validator:
    """Scores a model. Without photos it draws synthetic ones, or redraws the validation sketches if it has no E_I."""

    def __init__(self, manifest: Manifest, count: int = Networks.VALIDATION_PHOTOS, *, doodles: bool = False) -> None:
        """With `doodles`, synthetic photos show those. Photos of the sketches would give their hand away."""
        self.preprocessing = manifest.preprocessing
        photos = list(islice(shards.read_photos(manifest, "validation"), count))
        self.photos = [photo.pixels for photo in photos]
        if photos:
            self.targets = [photo.edges for photo in photos]
        elif doodles:
            self.targets = [doodle(np.random.default_rng(number)) for number in range(count)]
        else:
            self.targets = list(islice(shards.read_sketches(manifest, "validation"), count))
        self.target_ink, self.target_distance = _ink_and_distance(self._fitted(self.targets))
        self.people = list(islice(shards.read_sketches(manifest, "train", fine=True), PEOPLE))
        self.peoples_lines = [np.sum([histograms(sketch) for sketch in self.people], 0)]

    @classmethod
    def of(cls, model: Model, manifest: Manifest) -> Self:
        """Returns a validator with as many photos as the model's family can afford to draw."""
        return cls(manifest, model.nets.VALIDATION_PHOTOS, doodles=model.nets.FINDS_EDGES and model.config.draws)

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
        every, measures = [drawing for drawings in tries for drawing in drawings], self._measures(tries)
        return Score(
            fidelity=_fidelity(measures),
            likeness=self._likeness(measures),
            standard_error=float(np.std(self._resampled(measures))),
            median_strokes=float(np.median([len(drawing.strokes) for drawing in every])),
            median_points=float(np.median([drawing.prepared(self.preprocessing).point_count for drawing in every])),
        )

    def spread_of_gain(self, tries: Tries, rival_tries: Tries) -> float:
        """Returns the standard error of `gain`. Both sides' bootstraps choose the same photos."""
        ours, theirs = (self._resampled(self._measures(each), side) for side, each in enumerate((tries, rival_tries)))
        return float(np.std(list(map(gain, ours, theirs))))

    def grid(self, *rows: Sequence[Sketch]) -> Pixels:
        """Returns a sheet of the data set's sketches, then the same photos at every validation, then their drawings."""
        people, targets, *drawn = (
            [raster.on_paper(sketch.strokes, GRID_SIDE, GRID_PEN) for sketch in row[:GRID_PHOTOS]]
            for row in (self.people, self.targets, *rows)
        )
        return raster.sheet([people, self.photos[:GRID_PHOTOS] or targets, *drawn], GRID_SIDE)

    @cached_property
    def _synthetic_photos(self) -> list[Pixels]:
        random = np.random.default_rng(0)
        return [painting.paint(sketch, self.preprocessing.margin, painting.SIDE, random) for sketch in self.targets]

    def _fitted(self, sketches: Sequence[Sketch]) -> list[Sketch]:
        return [sketch.fitted(self.preprocessing.margin) for sketch in sketches]

    def _measures(self, tries: Tries) -> np.ndarray:
        """Returns (tries, photos, n): whether there is ink, `_fidelity`'s two distances, and the histograms."""
        rows = []
        for drawings in map(self._fitted, tries):
            ink, distance = _ink_and_distance(drawings)
            chamfer = ink @ self.target_distance.T + distance @ self.target_ink.T
            own = chamfer.diagonal()
            others = (chamfer.sum(1) - own) / (len(self.targets) - 1)
            rows.append(np.column_stack([ink.any(1), own, others, [histograms(each).ravel() for each in drawings]]))
        return np.stack(rows)

    def _likeness(self, measures: np.ndarray) -> float:
        return likeness([measures[..., 3:].sum((0, 1)).reshape(-1, BINS)], self.peoples_lines)

    def _resampled(self, measures: np.ndarray, seed: int = 0) -> list[float]:
        """Returns the scores of bootstrap samples. `seed` changes which tries are chosen, but not which photos."""
        (tries, photos, _), random = measures.shape, np.random.default_rng([seed, 1])
        choices = np.random.default_rng(0).integers(photos, size=(BOOTSTRAP_SAMPLES, photos))
        samples = (measures[random.integers(tries, size=(tries, photos)), chosen] for chosen in choices)
        return [_fidelity(sample) * self._likeness(sample) for sample in samples]


def gain(score: float, rival_score: float) -> float:
    """Returns the log of two scores' ratio. Near 0, their noise is a factor rather than a difference."""
    return float(np.log(max(score, 1e-30) / max(rival_score, 1e-30)))


def _fidelity(measures: np.ndarray) -> float:
    """Returns exp(−3 r³), where r is the chamfer distance to a drawing's own photo's edges over that to others'.

    Drawings of the wrong photo have r = 1, which gives 0.05. A blank counts as 0. It is flat near 0, as
    people stray from the edges too.
    """
    drawn, own, others = measures[..., :3].transpose(2, 0, 1)
    ratio = (drawn * own).sum(1) / np.maximum((drawn * others).sum(1), 1e-9)
    return float(np.mean(drawn.mean(1) * np.exp(-3 * ratio**3)))


def seed_rows(rows: int, photos: int) -> list[list[int]]:
    """Returns a distinct seed for each drawing of each photo."""
    return [list(range(row * photos, (row + 1) * photos)) for row in range(rows)]


def _ink_and_distance(sketches: Sequence[Sketch]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each sketch's ink, as pixel weights that sum to 1, and each pixel's distance to that ink."""
    masks = np.stack([raster.ink(sketch.strokes, _SIDE, 0.008) > 50 for sketch in sketches])
    distances = np.stack([raster.distance_to(mask) for mask in masks])
    ink = masks.reshape(len(masks), -1)
    return ink / np.maximum(ink.sum(1, keepdims=True), 1), distances.reshape(ink.shape).clip(max=_SIDE)
