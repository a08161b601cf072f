"""The benchmarks on everyday photos. Each scores people's sketches, a trace and each model on the same photos."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from photo2strokes.common.processes import usable_cores
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards.photos import NO_MASK, line_map
from photo2strokes.data_shards.photos.photo import Photo, read_photo, subject_mask
from photo2strokes.data_shards.photos.pick import NO_PICK
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches import ridges
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.accelerate import one_thread
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation.everyday import pictures
from photo2strokes.model.evaluation.everyday.judge import FeatureJudge, Probe, retrieval_ranks
from photo2strokes.model.evaluation.everyday.sets import Example, read_splits
from photo2strokes.model.evaluation.table import bootstrap_weights
from photo2strokes.model.masks import find_subject

T = TypeVar("T")
R = TypeVar("R")

REFERENCE, TRACE, FINDER = "the set's sketches", "trace", "the subject found"
TRACE_STROKES, TRACE_FLOOR = 40, 0.06
SHOWN = 50


@dataclass(frozen=True)
class Scored:
    rows: list[dict[str, Any]]
    shown: dict[str, list[Pixels]]
    """For the report: some photos, and each row's pictures of them."""
    photos: int


def evaluate(
    benchmark: str, url: str, split: str, models: Mapping[str, Model], cache: Path
) -> tuple[dict[str, Any], dict[str, list[Pixels]]]:
    """Returns what results.json holds, and the report's pictures."""
    judges = {}
    if benchmark == "objects":
        scored = objects(url, split, models, judge := FeatureJudge(cache))
        judges["features"] = {"id": judge.id}
    else:
        scored = scenes(url, split, models) if benchmark == "scenes" else subjects(url, split)
    facts = {"benchmark": benchmark, "data": url, "data_hash": None, "split": split, "photos": scored.photos}
    return facts | {"judges": judges, "left_out": {}, "rows": scored.rows}, scored.shown


def objects(url: str, split: str, models: Mapping[str, Model], judge: FeatureJudge) -> Scored:
    """Scores whether a drawing retrieves its own photo and, where there are classes, whether it is recognised."""
    examples, training = read_splits(url, split, "sketches")
    examples = [example for example in examples if example.answers]  # so that all rows show the same photos
    photos = [pictures.read_image(example.photo) for example in examples]
    gallery, probe, rows = judge.features(photos), None, []
    if labelled := [(file, example.label) for example in training for file in example.answers if example.label]:
        files, classes = zip(*labelled, strict=True)
        probe = Probe(judge.features(_each(_redrawn_file, files, "Reading sketches")), classes)

    def score(name: str, images: Sequence[Pixels], owners: Sequence[int], sketches: Sequence[Sketch] = ()) -> None:
        ranks = retrieval_ranks(features := judge.features(images), owners, gallery)
        measures = {"retrieval_at_1": ranks <= 1, "retrieval_at_5": ranks <= 5}
        if probe:
            measures["recognition_at_1"] = probe.recognised(features, [examples[owner].label for owner in owners])
        rows.append(_row(name, measures, owners, sketches))
        by_owner = dict(zip(owners, images, strict=True))
        shown[name] = [by_owner[n] for n in _shown(examples)]

    shown = {"photo": [photos[n] for n in _shown(examples)]}
    files, owners = zip(*((file, n) for n, example in enumerate(examples) for file in example.answers), strict=True)
    score(REFERENCE, _each(_redrawn_file, files, "Reading sketches"), owners)
    shapes = [pictures.read_ink(example.answers[0]).shape for example in examples]  # or only people's would be coarse
    for name, sketches in _drawings(examples, models, None).items():
        images = [pictures.redrawn(pictures.ink_of(*pair)) for pair in zip(sketches, shapes, strict=True)]
        score(name, images, range(len(examples)), sketches)
    return Scored(rows, shown, len(examples))


def scenes(url: str, split: str, models: Mapping[str, Model]) -> Scored:
    """Scores whole scenes by the F-measure against people's lines. A person is scored against the other people."""
    examples = [example for example in read_splits(url, split, "sketches")[0] if len(example.answers) > 1]
    people = [list(map(pictures.read_ink, example.answers)) for example in examples]
    among = [np.mean([pictures.contour_f(i, inks[:n] + inks[n + 1 :]) for n, i in enumerate(inks)]) for inks in people]
    owners = range(len(examples))
    rows = [_row(REFERENCE, {"contour_f": np.array(among)}, owners)]
    shown = {"photo": [pictures.read_image(examples[n].photo) for n in _shown(examples)]}
    shown[REFERENCE] = [~people[n][0] for n in _shown(examples)]
    for name, sketches in _drawings(examples, models, NO_MASK).items():
        drawn = [pictures.ink_of(sketch, inks[0].shape) for sketch, inks in zip(sketches, people, strict=True)]
        rows.append(_row(name, {"contour_f": np.array(list(map(pictures.contour_f, drawn, people)))}, owners, sketches))
        shown[name] = [~drawn[n] for n in _shown(examples)]
    return Scored(rows, shown, len(examples))


def subjects(url: str, split: str) -> Scored:
    """Scores the subject that is found by default against people's masks. No model takes part."""
    examples = [example for example in read_splits(url, split, "masks")[0] if example.answers]
    found = _each(lambda example: subject_mask(example.photo, NO_PICK, find_subject), examples, "Finding subjects")
    truths = [pictures.read_image(example.answers[0])[..., 0] for example in examples]
    pairs = [(cv2.resize(ours, true.shape[::-1]) > 127, true > 127) for ours, true in zip(found, truths, strict=True)]
    iou = np.array([(ours & true).sum() / (ours | true).sum() for ours, true in pairs])
    shown = {"photo": [pictures.read_image(examples[n].photo) for n in _shown(examples)]}
    shown |= {name: [masks[n] for n in _shown(examples)] for name, masks in (("people", truths), (FINDER, found))}
    return Scored([_row(FINDER, {"iou": iou, "iou_under_half": iou < 0.5}, range(len(iou)))], shown, len(examples))


def trace(photo: Pixels) -> Sketch:
    """Returns the baseline that learns nothing: the subject's outline and strongest colour edges, traced at 512 px."""
    curves = ridges.curves(line_map.edge_map(photo), TRACE_FLOOR)[:TRACE_STROKES]
    return Sketch(tuple(curve.points for curve in curves)).transformed(1 / line_map.SIDE, 0, (1, 1))


def _drawings(examples: Sequence[Example], models: Mapping[str, Model], mask: str | None) -> dict[str, list[Sketch]]:
    """Returns the trace's and each model's drawings, with default settings and from the same subjects."""
    read = partial(read_photo, preprocessing=Preprocessing(line_map.SIDE), mask=mask, find_subject=find_subject)
    photos = _each(read, [example.photo for example in examples], "Finding subjects")

    def drawn(model: Model | None, photo: Photo) -> Sketch:
        with one_thread():
            return photo.overlay(model.draw([photo.pixels], [0])[0] if model else trace(photo.pixels))

    return {name: _each(partial(drawn, model), photos, name) for name, model in ({TRACE: None} | dict(models)).items()}


def _row(
    name: str, measures: Mapping[str, np.ndarray], owners: Sequence[int], sketches: Sequence[Sketch] = ()
) -> dict[str, Any]:
    """Returns each measure's mean, and its 95% interval by a bootstrap over photos."""
    weights = bootstrap_weights(np.array(owners))
    means = {key: weights @ values / weights.sum(1) for key, values in measures.items()}
    intervals = {key: np.percentile(values[1:], [2.5, 97.5]).tolist() for key, values in means.items()}
    strokes = float(np.median([len(sketch.strokes) for sketch in sketches])) if sketches else None
    row = {"name": name, "sketches": len(owners), "median_strokes": strokes, "intervals": intervals}
    return row | {key: float(values[0]) for key, values in means.items()}


def _each(function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    return list(tqdm(in_threads(function, items, usable_cores()), label, len(items), leave=False, disable=None))


def _redrawn_file(url: str) -> Pixels:
    return pictures.redrawn(pictures.read_ink(url))


def _shown(examples: Sequence[Example]) -> list[int]:
    return list(map(int, np.linspace(0, len(examples) - 1, min(SHOWN, len(examples)))))
