"""Trains the head that finds a photo's subject, on the model-labelled masks in subjects.json.

Those masks are SAM's, chosen by a model that looked at them. A photo with no outline there is a scene with no subject.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm, trange

from photo2strokes.data_shards.photos.background import border
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.masks.head import WEIGHTS, SubjectHead, head_inputs
from photo2strokes.model.masks.patches import GRID, PATCH, PatchEncoder
from photo2strokes.model.masks.subject import SIDE

LABELS = Path(__file__).with_name("subjects.json")  # by photo: polygons of x, y, x, y… on a grid of SIDE × SIDE
STEPS, BATCH, PEAK_RATE, SCENE_WEIGHT = 500, 8, 4e-3, 0.1
COMPOSITES = 170


def mask_of(polygons: list[list[int]]) -> Floats:
    mask = np.zeros((SIDE, SIDE), np.float32)
    for polygon in polygons:
        cv2.fillPoly(inside := np.zeros_like(mask), [np.reshape(polygon, (-1, 2))], 1)
        mask = abs(mask - inside)  # a polygon inside another is a hole
    return mask


def composites(examples: list[tuple[Pixels, Floats]]) -> Iterator[tuple[Pixels, Floats]]:
    """Yields whole subjects pasted into scenes. These teach that scenery is background once there is a subject."""
    random, side = np.random.default_rng(0), GRID * PATCH
    scenes = [pixels for pixels, mask in examples if not mask.any()]
    whole = [(pixels, mask) for pixels, mask in examples if mask.mean() > 0.05 and border(mask).mean() < 0.03]
    for number in range(COMPOSITES):
        pixels, mask = (cv2.resize(each, (side, side)) for each in whole[number % len(whole)])
        x, y, width, height = cv2.boundingRect((mask > 0.5).view(np.uint8))
        scale = random.uniform(0.3, 0.7) * side / max(width, height)
        shift = random.uniform(0.3, 0.7, 2) * side - scale * np.array([x + width / 2, y + height / 2])
        pixels, mask = (
            cv2.warpAffine(a, np.column_stack([scale * np.eye(2), shift]), (side, side)) for a in (pixels, mask)
        )
        scene = cv2.resize(scenes[random.integers(len(scenes))], (side, side))
        yield np.asarray(cv2.blendLinear(pixels, scene, mask, 1 - mask), np.uint8), np.asarray(mask, np.float32)


def train(inputs: Tensor, masks: Tensor) -> SubjectHead:
    torch.manual_seed(0)
    head, is_scene = SubjectHead(), (masks.amax((1, 2)) == 0).float()
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, total_steps=STEPS)
    for step in trange(STEPS, desc="Training", mininterval=5):
        rows, mirrored = torch.randint(len(inputs), [BATCH]), [2] * (step % 2)
        subject, scene = head(inputs[rows].unflatten(1, (GRID, GRID)).flip(mirrored).flatten(1, 2))
        losses = F.binary_cross_entropy_with_logits(subject, masks[rows].flip(mirrored), reduction="none").mean((1, 2))
        scene_loss = F.binary_cross_entropy_with_logits(scene, is_scene[rows])
        optimizer.zero_grad()
        torch.autograd.backward((losses * (1 - is_scene[rows])).mean() + SCENE_WEIGHT * scene_loss)
        optimizer.step()
        schedule.step()
    return head


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder that holds the labelled photos, at any depth")
    files = {file.stem: file for file in parser.parse_args().photos.rglob("*.jpg")}
    labels, encoder = json.loads(LABELS.read_text()), PatchEncoder()
    images = (ImageOps.exif_transpose(Image.open(files[name])).convert("RGB") for name in labels)
    examples = list(zip(map(np.asarray, images), map(mask_of, labels.values()), strict=True))
    examples += composites(examples.copy())
    inputs = torch.stack([head_inputs(encoder(pixels)) for pixels, _ in tqdm(examples, "Reading")])
    masks = np.stack([cv2.resize(mask, (2 * GRID,) * 2, interpolation=cv2.INTER_AREA) for _, mask in examples])
    safetensors.torch.save_model(train(inputs, torch.from_numpy(masks)), str(WEIGHTS))


if __name__ == "__main__":
    main()
