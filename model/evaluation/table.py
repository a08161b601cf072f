"""Puts people, the edge trace and each model before the judges, with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from photo2strokes.data_shards import shards
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.versioned import Format
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation import canvas, geometry
from photo2strokes.model.evaluation.likeness import MAX_REFERENCE, LikenessJudge
from photo2strokes.model.evaluation.recognition import LabelledSet, RecognitionJudge
from photo2strokes.model.evaluation.resnet import Backbone
from photo2strokes.model.evaluation.retrieval import RetrievalJudge
from photo2strokes.model.validation import Validator

FORMAT = Format("evaluation", 1, "results.json")
PEOPLE, TRACE = "people", "edge-trace"
TRIES, RESAMPLES = 3, 1000
MAX_PHOTOS, MAX_SKETCHES = 1000, 4000
MEASURES = (
    "retrieval_at_1",
    "retrieval_at_10",
    "recognition_at_1",
    "recognition_at_10",
    "kid",
    "edge_distance",
    "retraced",
)


@dataclass(frozen=True)
class Entry:
    """The sketches of one row."""

    name: str
    sketches: Sequence[Sketch]
    owners: np.ndarray | None
    """For each sketch, the index of the photo that it is meant to show, where that is known."""
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evaluation:
    results: dict[str, Any]
    """What results.json holds."""
    photos: list[Pixels]
    entries: list[Entry]


class Judges:
    """A judge that the data cannot support is left out, with the reason."""

    def __init__(self, manifest: Manifest, backbone: Backbone, labelled: LabelledSet | None, cache: Path) -> None:
        self.left_out: dict[str, str] = {}
        self.retrieval = self.recognition = self.likeness = None
        if manifest.count("train", "links") >= 2:
            self.retrieval = RetrievalJudge(manifest, backbone, cache)
        else:
            self.left_out["retrieval"] = "the training split has no pairs for it to learn from"
        if labelled:
            self.recognition = RecognitionJudge(labelled, cache)
        else:
            self.left_out["recognition"] = "no labelled sketch set was given (--labelled and --classes)"
        if manifest.count("train", "sketches") >= 2:
            self.likeness = LikenessJudge(
                list(islice(shards.read_sketches(manifest, "train"), MAX_REFERENCE)), backbone
            )
        else:
            self.left_out["likeness"] = "the training split has fewer than two sketches to compare with"

    def describe(self) -> dict[str, Any]:
        named = {"retrieval": self.retrieval, "recognition": self.recognition, "likeness": self.likeness}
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
        """Shares are from 0 to 1. Intervals hold 95%, and come from resampling the photos."""
        row: dict[str, Any] = {"name": entry.name, **entry.facts, "sketches": len(entry.sketches)}
        row |= dict.fromkeys([*MEASURES, "median_strokes", "median_points"]) | {"intervals": {}}
        if not entry.sketches:
            return row
        alike = [canvas.alike(sketch) for sketch in entry.sketches]
        groups = np.arange(len(alike)) if entry.owners is None else entry.owners
        weights = _resampled(groups)
        each: dict[str, Any] = {"retraced": [geometry.retraced_share(sketch) for sketch in alike]}
        if entry.owners is not None:
            each["edge_distance"] = [
                geometry.edge_distance(s, photos[n]) for s, n in zip(alike, entry.owners, strict=True)
            ]
            if self.retrieval:
                each |= _hits("retrieval", self.retrieval.ranks(entry.sketches, entry.owners.tolist(), photos))
        if self.recognition:
            each |= _hits("recognition", self.recognition.ranks(entry.sketches))
        estimates = {name: weights @ np.array(values, float) / weights.sum(1) for name, values in each.items()}
        if self.likeness and len(set(groups)) > 1:
            estimates["kid"] = self.likeness.kid(entry.sketches, groups, weights)
        for name, values in estimates.items():
            row[name], row["intervals"][name] = (float(values[0]), np.nanpercentile(values[1:], [2.5, 97.5]).tolist())
        row["median_strokes"] = float(np.median([len(sketch.strokes) for sketch in alike]))
        row["median_points"] = float(np.median([sketch.point_count for sketch in alike]))
        return row


def check_split(manifest: Manifest, split: str) -> None:
    count = manifest.count(split, "photos")
    if count < 2:
        raise InputError(f"{manifest.url}: its {split} split has {count} photos, and at least 2 are needed")


def evaluate(manifest: Manifest, split: str, models: Mapping[str, Model], judges: Judges) -> Evaluation:
    pairs = shards.read_pairs(manifest, split, manifest.preprocessing.image_size, MAX_PHOTOS)
    photos, validator = pairs.photos, Validator(manifest)
    entries = [
        Entry(PEOPLE, pairs.sketches[:MAX_SKETCHES], pairs.owners[:MAX_SKETCHES])
        if pairs.sketches
        else Entry(PEOPLE, list(islice(shards.read_sketches(manifest, split), MAX_SKETCHES)), None),
        Entry(TRACE, [geometry.edge_trace(photo) for photo in photos], np.arange(len(photos))),
    ]
    for name, model in models.items():
        seeds = np.arange(TRIES * len(photos)).reshape(TRIES, -1).tolist()
        drawings = [sketch for row in seeds for sketch in model.draw(photos, row)]
        facts = {"recipe": model.config.recipe, "validation_score": validator.score(validator.tries(model)).value}
        entries.append(Entry(name, drawings, np.tile(np.arange(len(photos)), TRIES), facts))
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


def _resampled(groups: np.ndarray) -> np.ndarray:
    """How often each sketch counts: once in the first row, and as its group was drawn in each other."""
    names, index = np.unique(groups, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    return np.vstack([np.ones(len(groups)), draws[:, index]])
