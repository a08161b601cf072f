"""Turns labelled photos into training records with line maps: whole scenes, subjects alone, and sheets of faces."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.photos import line_map
from photo2strokes.data_shards.photos.edges import vectorise_edges
from photo2strokes.data_shards.photos.photo import Photo, read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.masks.segmenter import SIDE
from tools.builtin.faces import Face, faces_by_photo, with_faces
from tools.builtin.labels import Labels, file_of

SUBJECT_AREA = (0.03, 0.85)  # of the photo; a smaller subject is too blurred when enlarged
PART_WORTH, EDGE_WORTH = 0.95, 0.65  # at most, where the subject's outline is worth 1
RIM = 8  # pixels; a line this near the outline is the outline again
SHEET_COLUMNS = (4, 4, 3, 3, 2)
FACE_SHARE, EYE_SHARE = (0.22, 0.72), (0.035, 0.16)  # of a sheet's cell
MAX_ENLARGEMENT, MAX_WINDOW = 3.6, 400


def records(preprocessing: Preprocessing, file: Path) -> list[shards.Record]:
    image, labels = _opened(file)
    masks = {"scene": np.ones_like(labels.subject)}
    if SUBJECT_AREA[0] < labels.subject.mean() < SUBJECT_AREA[1]:
        masks["subject"] = labels.subject
    made = []
    for name, mask in masks.items():
        alpha = cv2.resize(mask * np.uint8(255), image.size, interpolation=cv2.INTER_AREA)
        photo = read_photo(image, preprocessing, Image.fromarray(alpha))
        lines = labelled_map(photo, _in_square(alpha, photo), labels, faces_by_photo().get(file.stem, []))
        made.append(_record(f"{file.stem}-{name}", photo.pixels, lines, preprocessing))
    return made


def sheet_of_faces(preprocessing: Preprocessing, files: Sequence[Path], seed: int) -> shards.Record:
    """Returns close-ups of random faces, side by side. Faces are too few and too small to be learnt in passing."""
    random, side = np.random.default_rng(seed), preprocessing.image_size
    faces = [(file, face) for file in files for face in faces_by_photo().get(file.stem, [])]
    pixels, lines = np.full((side, side, 3), 255, np.uint8), np.zeros((side, side), np.float32)
    columns = int(random.choice(SHEET_COLUMNS))
    cell = side // columns
    for y, x in cell * np.array(list(np.ndindex(columns, columns))):
        window = 0.0
        while not cell / MAX_ENLARGEMENT < window < MAX_WINDOW:
            file, face = faces[random.integers(len(faces))]
            window = face.size / np.exp(random.uniform(*np.log(FACE_SHARE if face.is_a_person else EYE_SHARE)))
        pixels[y : y + cell, x : x + cell], lines[y : y + cell, x : x + cell] = _close_up(
            file, face, window, cell, random
        )
    return _record(f"faces-{seed}", pixels, lines, preprocessing)


def _close_up(file: Path, face: Face, window: float, side: int, random: np.random.Generator) -> tuple[Pixels, Floats]:
    """Returns a disc of the photo, `window` pixels wide, on white. It is sharpened, as most of the photos are small."""
    image, labels = _opened(file)
    x, y = face.points.mean(0) - window / 2 + random.normal(0, 0.05 * window, 2)
    square = image.transform(
        (2 * side,) * 2, Image.Transform.EXTENT, (x, y, x + window, y + window), Image.Resampling.BICUBIC
    )
    sharpening = ImageFilter.UnsharpMask(max(1, side / window), int(random.uniform(0, 160)), 0)
    photo = Photo(np.asarray(square.reduce(2).filter(sharpening)), (x, y), window, image.size)
    subject = cv2.resize(labels.subject * np.uint8(255), image.size, interpolation=cv2.INTER_AREA)
    if not _in_square(subject, photo)[side // 2, side // 2] or random.random() < 0.25:
        subject[:] = 255
    disc = cv2.circle(np.zeros((side, side), np.uint8), (side // 2,) * 2, side // 2 - 3, 255, -1, cv2.LINE_AA)
    mask = np.minimum(_in_square(subject, photo), disc)
    photo = replace(photo, pixels=(255 - (255 - photo.pixels) * (mask[..., None] / 255)).astype(np.uint8))
    return photo.pixels, labelled_map(photo, mask, labels, faces_by_photo()[file.stem])


def labelled_map(photo: Photo, mask: np.ndarray, labels: Labels, faces: list[Face]) -> Floats:
    """Returns the outline and the faces, then SAM's parts, then other edges. These count more where DINOv2 looks."""
    scale, shape = len(mask) / photo.side, mask.shape
    attention = _in_square(cv2.resize(labels.attention, photo.original_size), photo)
    salience = (0.72 + 0.15 * np.log(attention + 0.3)).clip(0.55, 1)
    points = ((labels.outlines[:, :2] + 0.5) / SIDE * photo.original_size - photo.corner) * scale
    outlines = [points[labels.outlines[:, 2] == number] for number in range(len(labels.worths))]
    strength = line_map.edge_strength(photo.pixels)
    # SAM's outlines are some pixels off. Blurred and multiplied by the edges, their crests move onto those.
    near_part = 2.2 * cv2.GaussianBlur(line_map.stroke_map(outlines, labels.worths, shape), (0, 0), 2.5)
    parts = line_map.crest_map(np.asarray(near_part * (0.7 + strength), np.float32)).clip(max=1)
    edges = line_map.crest_map(strength) ** 1.3
    inner = line_map.merged(PART_WORTH * parts, EDGE_WORTH * edges) * salience * (raster.distance_to(mask < 128) > RIM)
    lines = line_map.merged(line_map.outline_map(mask), inner.astype(np.float32))
    placed = [face._replace(points=(face.points - photo.corner) * scale) for face in faces]
    shown = [face for face in placed if cv2.getRectSubPix(mask, (1, 1), face.points.mean(0).tolist()) > 127]
    return with_faces(lines, shown) * (cv2.dilate(mask, np.ones((9, 9), np.uint8)) > 0)


def _opened(file: Path) -> tuple[Image.Image, Labels]:
    return ImageOps.exif_transpose(Image.open(file)).convert("RGB"), Labels.read(file_of(file))


def _in_square(original: np.ndarray, photo: Photo) -> np.ndarray:
    """Returns the part of an image of the original's size that the photo's square shows."""
    scale = len(photo.pixels) / photo.side
    matrix = np.column_stack([scale * np.eye(2), scale * (0.5 - np.array(photo.corner)) - 0.5])
    return np.asarray(cv2.warpAffine(original, matrix, (len(photo.pixels),) * 2))


def _record(key: str, pixels: Pixels, lines: Floats, preprocessing: Preprocessing) -> shards.Record:
    record = shards.photo_record(key, pixels, vectorise_edges(pixels, preprocessing))
    return record | {"lines.png": raster.encode_png(line_map.as_pixels(lines))}
