"""Draws faces as people do, for the shipped model's line maps. Edges alone would give a small face no features.

People's landmarks come from `face_mesh.py`. Animals' eyes and noses are model-labelled ellipses in animal_eyes.json.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from photo2strokes.data_shards.sketches.sketch import Floats
from tools.builtin import face_mesh

ANIMALS = Path(__file__).with_name("animal_eyes.json")  # each ellipse's x, y and two radii, in pixels
# The least size of a face, in the drawing's pixels, at which each part is drawn.
MIN_SIZE = {"face": 22, "brows": 62, "open mouth": 50, "eyelids": 105, "pupils": 150, "lips": 120}
MIN_RING = 4.0  # a smaller eye is a dot, and a narrower mouth one line
HIDDEN_EYE = 0.5  # of the other's width, in a face that is turned away
PEN, DOT = 2, 5  # pixels
CLEARED = 0.3  # what other lines keep of their worth within a face


class Face(NamedTuple):
    points: Floats
    """A person's landmarks, or the outline of an animal's eye or nose."""
    is_a_person: bool

    @property
    def size(self) -> float:
        return float(np.ptp(self.points, axis=0).max())


@cache
def faces_by_photo() -> dict[str, list[Face]]:
    found, people = dict[str, list[Face]](), np.load(face_mesh.FILE)
    for name, landmarks in zip(people["photos"].tolist(), people["landmarks"], strict=True):
        found.setdefault(name, []).append(Face(landmarks.astype(np.float32), is_a_person=True))
    turn = np.linspace(0, 2 * np.pi, 17)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    for name, ellipses in json.loads(ANIMALS.read_text()).items():
        found[name] = [Face(circle * radii + (x + 0.5, y + 0.5), is_a_person=False) for x, y, *radii in ellipses]
    return found


def with_faces(lines: Floats, faces: list[Face]) -> Floats:
    """Returns a line map with the faces' features in place of most other lines there. Faces are in its pixels."""
    features, region = np.zeros((2, *lines.shape), np.uint8)
    for face in faces:
        if face.is_a_person and face.size < MIN_SIZE["face"]:
            continue
        cv2.fillConvexPoly(region, cv2.convexHull(face.points.astype(np.int32)), 1)
        for line in _features(face):
            fixed = np.round(16 * np.concatenate([line, line[-1:]]) - 8).astype(np.int32)
            cv2.polylines(features, [fixed], False, 255, PEN if len(line) > 1 else DOT, cv2.LINE_AA, 4)
    inside = cv2.erode(region, np.ones((7, 7), np.uint8))  # so a jaw keeps its edge
    beside = cv2.dilate(features, np.ones((9, 9), np.uint8)) > 0
    kept = np.where(lines > 0.9, 1, np.where(beside, 0, np.where(inside, CLEARED, 1))) * lines
    return np.asarray(np.maximum(kept, (1.3 * cv2.GaussianBlur(features / 255, (0, 0), 0.8)).clip(max=1)), np.float32)


def _features(face: Face) -> Iterator[Floats]:
    if not face.is_a_person:
        yield face.points if face.size > 2 * MIN_RING else face.points.mean(0, keepdims=True)
        return
    cuts = np.cumsum([len(line) for line in face_mesh.LINES.values()])[:-1]
    parts = dict(zip(face_mesh.LINES, np.split(face.points, cuts), strict=True))
    shows = {name for name, size in MIN_SIZE.items() if face.size >= size}
    widths = {side: np.hypot(*(parts[f"{side} eye"][0] - parts[f"{side} eye"][4])) for side in ("left", "right")}
    seen = [side for side, width in widths.items() if width > HIDDEN_EYE * max(widths.values())]
    for side in seen:
        if "brows" in shows:
            yield parts[f"{side} brow"]
        if "eyelids" in shows:
            yield parts[f"{side} eye"]
        if "pupils" in shows or "eyelids" not in shows:
            yield parts["pupils"][[list(widths).index(side)]]
    if len(seen) == len(widths):
        yield parts["jaw"][4:-4]
    yield parts["nostrils"][1:-1]
    upper, lower = parts["upper lip"], parts["lower lip"]
    if "open mouth" in shows and np.hypot(*(upper - lower).T).max() > MIN_RING:
        yield from (upper, lower)
        return
    yield (upper + lower) / 2
    if "lips" in shows:
        yield parts["under the lip"]
