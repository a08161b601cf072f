"""Scores people's sketches, the edge trace and each model with the judges, with confidence intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from photo2strokes.common.errors import InputError
from photo2strokes.common.versioned import Format
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation import canvas, geometry, imagining, kid
from photo2strokes.model.evaluation.recognition import LabelledSet, RecognitionJudge
from photo2strokes.model.evaluation.resnet import Backbone
from photo2strokes.model.evaluation.retrieval import RetrievalJudge
from photo2strokes.model.training.validation import Validator, seed_rows

FORMAT = Format("evaluation", 1, "results.json")
PEOPLE, TRACE = "people", "edge-trace"
SEEDS, RESAMPLES = 3, 1000
MAX_PHOTOS, MAX_SKETCHES, MAX_IMAGINED = 1000, 4000, 500
MEASURES = (
    "retrieval_at_1",
    "retrieval_at_10",
    "recognition_at_1",
    "recognition_at_10",
    "kid",
    "edge_distance",
    "retraced",
    "abandoned",
)


@dataclass(frozen=True)
class Entry:
    """The sketches of one row."""

    name: str
    sketches: Sequence[Sketch]
    owners: np.ndarray | None
    """For each sketch, the index of the photo that it is meant to show, where that is known."""
    facts: dict[str, Any] = field(default_factory=dict)
    seeds: int = 0
    """A model's sketches come in this many equal blocks, each drawn with different seeds."""


@dataclass(frozen=True)
class Evaluation:
    results: dict[str, Any]
    """What results.json holds."""
    photos: list[Pixels]
    entries: list[Entry]


class Judges:
    """The judges for a data set. One that the data cannot support is left out, with the reason."""

    def __init__(self, manifest: Manifest, backbone: Backbone, labelled: LabelledSet | None, cache: Path) -> None:
        self.manifest, self.backbone = manifest, backbone
        self.left_out: dict[str, str] = {}
        self.retrieval = self.recognition = self.kid = None
        if manifest.count("train", "links") >= 2:
            self.retrieval = RetrievalJudge(manifest, backbone, cache)
        else:
            self.left_out["retrieval"] = "the training split has no pairs for it to learn from"
        if labelled:
            self.recognition = RecognitionJudge(labelled, cache)
        else:
            self.left_out["recognition"] = "no labelled sketch set was given (--labelled and --classes)"
        if manifest.count("train", "sketches") >= 2:
            people = islice(shards.read_sketches(manifest, "train"), kid.MAX_REFERENCE)
            self.kid = kid.KidJudge(canvas.render(people, kid.SIDE), backbone)
        else:  # results.json stores the KID judge under the key "likeness"
            self.left_out["likeness"] = "the training split has fewer than two sketches to compare with"

    def describe(self) -> dict[str, Any]:
        named = {"retrieval": self.retrieval, "recognition": self.recognition, "likeness": self.kid}
        described: dict[str, Any] = {name: {"id": judge.id} for name, judge in named.items() if judge}
        if self.recognition:
            labelled = self.recognition.labelled
            described["recognition"] |= {
                "classes": len(labelled.classes),
                "right_classes": [labelled.classes[index] for index in labelled.right],
                "held_out_accuracy": self.recognition.held_out_accuracy,
            }
        return described

    def row(self, entry: Entry, photos: Sequence[Pixels]) -> dict[str, Any]:
        """Returns an entry's table row. Fractions are from 0 to 1; 95% intervals are bootstrapped over photos."""
        row: dict[str, Any] = {"name": entry.name, **entry.facts, "sketches": len(entry.sketches)}
        row |= dict.fromkeys([*MEASURES, "median_strokes", "median_points"]) | {"intervals": {}, "by_seed": {}}
        if not entry.sketches:
            return row
        alike = [canvas.alike(sketch) for sketch in entry.sketches]
        groups = np.arange(len(alike)) if entry.owners is None else entry.owners
        by_seed = np.eye(entry.seeds).repeat(len(photos), 1).reshape(entry.seeds, len(groups))
        weights = np.vstack([bootstrap_weights(groups), by_seed])
        each: dict[str, Any] = {"retraced": [geometry.retraced_share(sketch) for sketch in alike]}
        if entry.owners is not None:
            shown = [photos[owner] for owner in entry.owners]
            each["edge_distance"] = list(map(geometry.edge_distance, alike, shown))
            each["abandoned"] = list(map(geometry.is_abandoned, entry.sketches, shown))  # fitting would enlarge a part
            if self.retrieval:
                each |= _hits("retrieval", self.retrieval.ranks(entry.sketches, entry.owners.tolist(), photos))
        if self.recognition:
            each |= _hits("recognition", self.recognition.ranks(entry.sketches))
        estimates = {name: weights @ np.array(values, float) / weights.sum(1) for name, values in each.items()}
        if self.kid and len(set(groups)) > 1:
            estimates["kid"] = self.kid.distance(canvas.render(entry.sketches, kid.SIDE), groups, weights)
        for name, values in estimates.items():
            whole, resampled, seeded = np.split(values, [1, 1 + RESAMPLES])
            row[name], row["intervals"][name] = whole.item(), np.nanpercentile(resampled, [2.5, 97.5]).tolist()
            row["by_seed"] |= {name: seeded.tolist()} if entry.seeds else {}
        row["median_strokes"] = float(np.median([len(sketch.strokes) for sketch in alike]))
        row["median_points"] = float(np.median([sketch.point_count for sketch in alike]))
        return row

    def imagined(self, sketches: Sequence[Sketch], photos: Sequence[Pixels]) -> dict[str, float]:
        """Scores the photo imagined for each sketch. The chance level uses the other sketches' photos."""
        if (count := len(sketches)) < 2:
            return {}
        overlaps = imagining.silhouette_overlaps([canvas.alike(sketch) for sketch in sketches], photos)
        facts = {
            "silhouette": overlaps.trace() / count,
            "silhouette_by_chance": overlaps[~np.eye(count, dtype=bool)].mean(),
        }
        _, groups = np.unique([hash(photo.tobytes()) for photo in photos], return_inverse=True)
        if self._photo_kid and groups.any():
            images = canvas.photo_tensor(photos, kid.SIDE)
            facts["photo_kid"] = self._photo_kid.distance(images, groups, np.ones((1, count)))[0]
        return {name: float(value) for name, value in facts.items()}

    @cached_property
    def _photo_kid(self) -> kid.KidJudge | None:
        if self.manifest.count("train", "photos") < 2:
            return None
        photos = (photo.pixels for photo in islice(shards.read_photos(self.manifest, "train"), kid.MAX_REFERENCE))
        return kid.KidJudge(canvas.photo_tensor(photos, kid.SIDE), self.backbone)


def check_split(manifest: Manifest, split: str) -> None:
    count = manifest.count(split, "photos")
    if count < 2:
        raise InputError(f"{manifest.url}: its {split} split has {count} photos, and at least 2 are needed")


def evaluate(manifest: Manifest, split: str, models: Mapping[str, Model], judges: Judges) -> Evaluation:
    pairs = shards.read_pairs(manifest, split, manifest.preprocessing.image_size, MAX_PHOTOS)
    photos = pairs.photos
    entries = [
        Entry(PEOPLE, pairs.sketches[:MAX_SKETCHES], pairs.owners[:MAX_SKETCHES])
        if pairs.sketches
        else Entry(PEOPLE, list(islice(shards.read_sketches(manifest, split), MAX_SKETCHES)), None),
        Entry(TRACE, [geometry.edge_trace(photo) for photo in photos], np.arange(len(photos))),
    ]
    people = entries[0].sketches[:MAX_IMAGINED]
    if pairs.sketches:  # the real photos show what imagined ones can reach
        entries[0].facts.update(judges.imagined(people, [photos[owner] for owner in pairs.owners[:MAX_IMAGINED]]))
    for name, model in models.items():
        drawings = [sketch for row in seed_rows(SEEDS, len(photos)) for sketch in model.draw(photos, row)]
        score = Validator.of(model, manifest).value_of(model)
        facts: dict[str, Any] = {"recipe": model.config.recipe, "validation_score": score}
        if model.config.imagines and people:
            facts |= judges.imagined(people, list(model.imagine(people)))
        entries.append(Entry(name, drawings, np.tile(np.arange(len(photos)), SEEDS), facts, SEEDS))
    results = {
        "data": manifest.url,
        "data_hash": manifest.hash,
        "split": split,
        "photos": len(photos),
        "judges": judges.describe(),
        "left_out": judges.left_out,
        "rows": [judges.row(entry, photos) for entry in entries],
    }
    return Evaluation(results, photos, entries)


def _hits(judge: str, ranks: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{judge}_at_{top}": ranks <= top for top in (1, 10)}


def bootstrap_weights(groups: np.ndarray) -> np.ndarray:
    """Returns sketch weights: a row of ones, then a row per bootstrap resample of the groups."""
    names, index = np.unique(groups, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(groups)), draws[:, index]])
