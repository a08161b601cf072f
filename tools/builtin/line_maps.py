"""Turns a labelled photo into training records: the whole scene and its subject alone, each with its line map."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.photos import line_map
from photo2strokes.data_shards.photos.edges import vectorise_edges
from photo2strokes.data_shards.photos.photo import Photo, read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.masks.segmenter import SIDE
from tools.builtin.labels import Labels

SUBJECT_AREA = (0.03, 0.85)  # of the photo; a smaller subject is too blurred when enlarged
PART_WORTH, EDGE_WORTH = 0.95, 0.65  # at most, where the subject's outline is worth 1
RIM = 8  # pixels; a line this near the outline is the outline again


def records(preprocessing: Preprocessing, files: tuple[Path, Path]) -> list[shards.Record]:
    image, labels = ImageOps.exif_transpose(Image.open(files[0])).convert("RGB"), Labels.read(files[1])
    masks = {"scene": np.ones_like(labels.subject)}
    if SUBJECT_AREA[0] < labels.subject.mean() < SUBJECT_AREA[1]:
        masks["subject"] = labels.subject
    made = []
    for name, mask in masks.items():
        alpha = cv2.resize(mask * np.uint8(255), image.size, interpolation=cv2.INTER_AREA)
        photo = read_photo(image, preprocessing, Image.fromarray(alpha))
        edges = vectorise_edges(photo.pixels, preprocessing)
        lines = raster.encode_png(line_map.as_pixels(labelled_map(photo, alpha, labels)))
        made.append(shards.photo_record(f"{files[0].stem}-{name}", photo.pixels, edges) | {"lines.png": lines})
    return made


def labelled_map(photo: Photo, alpha: np.ndarray, labels: Labels) -> Floats:
    """Returns the outline, then the parts that SAM found, then other edges. Each counts more where DINOv2 looks."""
    side = len(photo.pixels)
    scale, shape = side / photo.side, (side, side)
    matrix = np.column_stack([scale * np.eye(2), scale * (0.5 - np.array(photo.corner)) - 0.5])
    mask = cv2.warpAffine(alpha, matrix, shape)
    attention = cv2.warpAffine(cv2.resize(labels.attention, photo.original_size), matrix, shape)
    salience = (0.72 + 0.15 * np.log(attention + 0.3)).clip(0.55, 1)
    points = ((labels.outlines[:, :2] + 0.5) / SIDE * photo.original_size - photo.corner) * scale
    outlines = [points[labels.outlines[:, 2] == number] for number in range(len(labels.worths))]
    strength = line_map.edge_strength(photo.pixels)
    # SAM's outlines are some pixels off. Blurred and multiplied by the edges, their crests move onto those.
    near_part = 2.2 * cv2.GaussianBlur(line_map.stroke_map(outlines, labels.worths, shape), (0, 0), 2.5)
    parts = line_map.crest_map(np.asarray(near_part * (0.7 + strength), np.float32)).clip(max=1)
    edges = line_map.crest_map(strength) ** 1.3
    inner = line_map.merged(PART_WORTH * parts, EDGE_WORTH * edges) * salience * (raster.distance_to(mask < 128) > RIM)
    return line_map.merged(line_map.outline_map(np.asarray(mask)), inner.astype(np.float32))
