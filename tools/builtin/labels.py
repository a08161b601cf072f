"""What pretrained networks say of a photo: its subject, the outlines of its parts, and where the eye is drawn.

These labels are model-made. They are kept in labelled/, a few kilobytes a photo, and `line_maps.py` turns them into
training data. As a command, this labels the photos that have none yet, but for those in held_out.txt.
"""

import argparse
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.masks.patches import GRID, PatchEncoder, Patches
from photo2strokes.model.masks.segmenter import SIDE, Segmenter
from photo2strokes.model.masks.subject import SubjectFinder

FOLDER = Path(__file__).with_name("labelled")
HELD_OUT = Path(__file__).with_name("held_out.txt")  # people and pets, kept for judging faces
REGION_PROMPTS, BLOB_PROMPTS, PROMPTS_PER_PASS = 40, 16, 4
MIN_WORTH, MAX_OVERLAP = 0.2, 0.8
LINE_SPACING, MIN_RUN = 4, 8  # pixels


class Labels(NamedTuple):
    outlines: np.ndarray
    """Rows of x and y, in pixels of the photo stretched to SIDE × SIDE, and the line's number."""
    worths: np.ndarray
    """For each line, how sure SAM is of its segment."""
    attention: np.ndarray
    """(GRID, GRID), where 1 is the mean."""
    subject: np.ndarray
    """(SIDE, SIDE) of bool."""

    def write(self, file: Path) -> None:
        steps = np.diff(self.outlines, axis=0, prepend=0).astype(np.int16).T  # these compress better
        np.savez_compressed(file, steps, np.float16(self.worths), np.float16(self.attention), np.packbits(self.subject))

    @classmethod
    def read(cls, file: Path) -> Self:
        steps, worths, attention, subject = np.load(file).values()
        mask = np.unpackbits(subject).reshape(SIDE, SIDE).view(bool)
        return cls(steps.T.cumsum(0), worths.astype(np.float32), attention.astype(np.float32), mask)


def file_of(photo: Path) -> Path:
    return FOLDER / f"{photo.stem}.npz"


def labels_of(segments: tuple[Tensor, Tensor], attention: np.ndarray, subject: np.ndarray) -> Labels:
    """`segments` are those of `all_segments`, and `subject` holds logits."""
    covered, lines, worths = np.zeros((SIDE, SIDE), np.uint8), [], []
    covered[:LINE_SPACING] = covered[-LINE_SPACING:] = covered[:, :LINE_SPACING] = covered[:, -LINE_SPACING:] = 1
    for logits, worth in zip(segments[0].float().numpy(), segments[1].tolist(), strict=True):
        contours = cv2.findContours(_enlarged(logits).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        longest = max(map(len, contours), default=0)
        runs = [run for contour in contours if len(contour) > longest / 4 for run in _uncovered(contour[:, 0], covered)]
        cv2.polylines(covered, runs, False, 1, 2 * LINE_SPACING)
        lines += [cv2.approxPolyDP(run, 0.9, False)[:, 0] for run in runs]
        worths += [worth] * len(runs)
    rows = np.concatenate([np.zeros((0, 3), int), *(np.insert(line, 2, n, 1) for n, line in enumerate(lines))])
    return Labels(rows, np.array(worths), attention / attention.mean(), _enlarged(subject))


def all_segments(sam: Segmenter, embedding: list[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the logits of the photo's distinct segments and their worths, the surest first."""
    found = [sam.segments(embedding, some[:, None]) for some in points.split(PROMPTS_PER_PASS)]
    logits = torch.cat([each.logits.flatten(0, 1) for each in found])
    stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
    worths = torch.cat([each.quality.flatten() for each in found]) * stability
    masks = (logits > 0).flatten(1).float()
    shared, areas = masks @ masks.T, masks.sum(1)
    overlap, kept = shared / (areas[:, None] + areas - shared).clamp(min=1), list[int]()
    for index in worths.argsort(descending=True).tolist():
        if worths[index] > MIN_WORTH and not (kept and overlap[index, kept].max() > MAX_OVERLAP):
            kept.append(index)
    return logits[kept], worths[kept]


def prompts(pixels: Pixels, patches: Patches) -> Tensor:
    """Returns a point in each cluster of like patches, and on the dark blobs that eyes and nostrils are."""
    from skimage.feature import peak_local_max

    places = (torch.cartesian_prod(*[torch.arange(GRID)] * 2).flip(1) + 0.5) / GRID
    vectors, attention = torch.cat([F.normalize(patches.features), 0.9 * places], 1), patches.attention.mean(1)
    salience = (attention / attention.mean()).clamp(0.3, 3) ** 0.3
    distance, seeds = torch.full([GRID**2], 9.0), []
    for _ in range(REGION_PROMPTS):  # k-means, begun from the farthest points
        seeds.append(int((distance * salience).argmax()))
        distance = torch.minimum(distance, (vectors - vectors[seeds[-1]]).norm(dim=1))
    centres = vectors[seeds]
    for _ in range(4):
        members = F.one_hot(torch.cdist(vectors, centres).argmin(1), REGION_PROMPTS).float()
        centres = members.T @ vectors / members.sum(0).clamp(min=1)[:, None]
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (256, 256), interpolation=cv2.INTER_AREA)
    wide, narrow = (cv2.GaussianBlur(grey.astype(np.float32) ** 0.6, (0, 0), sigma) for sigma in (5, 2))
    darkness = (wide - narrow) * cv2.resize(salience.view(GRID, GRID).numpy() ** 2, (256, 256))
    blobs = torch.from_numpy(peak_local_max(darkness, 7, num_peaks=BLOB_PROMPTS)).flip(1)
    return torch.cat([places[torch.cdist(centres, vectors).argmin(1)], (blobs + 0.5) / 256])


def _enlarged(logits: np.ndarray) -> np.ndarray:
    return np.asarray(
        cv2.resize(cv2.GaussianBlur(logits, (0, 0), 0.7), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) > 0
    )


def _uncovered(contour: np.ndarray, covered: np.ndarray) -> list[np.ndarray]:
    closed = np.concatenate([contour, contour[:1]])
    edges = np.flatnonzero(np.diff(covered[closed[:, 1], closed[:, 0]] == 0, prepend=False, append=False))
    return [closed[start:stop] for start, stop in edges.reshape(-1, 2) if stop - start >= MIN_RUN]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="+")
    held_out, given = HELD_OUT.read_text().split(), parser.parse_args().photos
    sam, encoder = Segmenter(), PatchEncoder()
    finder = SubjectFinder(sam)
    for photo in tqdm([photo for photo in given if photo.stem not in held_out and not file_of(photo).exists()]):
        pixels = np.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"))
        embedding, patches = sam.embed(pixels), encoder(pixels)
        segments = all_segments(sam, embedding, prompts(pixels, patches))
        attention = patches.attention.mean(1).view(GRID, GRID).numpy()
        labels_of(segments, attention, finder.settled(embedding, finder.rough(patches)[0])).write(file_of(photo))


if __name__ == "__main__":
    main()
