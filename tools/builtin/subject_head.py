"""Trains the head that finds a photo's subject, on the model-labelled masks in subjects.json.

Those masks are SAM's, chosen by a model that looked at them. A photo with no outline there is a scene with no subject.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm, trange

from photo2strokes.model.masks.head import WEIGHTS, SubjectHead, head_inputs
from photo2strokes.model.masks.patches import GRID, PatchEncoder
from photo2strokes.model.masks.subject import SIDE

LABELS = Path(__file__).with_name("subjects.json")  # by photo: polygons of x, y, x, y… on a grid of SIDE × SIDE
STEPS, BATCH, PEAK_RATE, SCENE_WEIGHT = 900, 8, 4e-3, 0.1


def target(polygons: list[list[int]]) -> Tensor:
    mask = np.zeros((SIDE, SIDE), np.float32)
    for polygon in polygons:
        cv2.fillPoly(inside := np.zeros_like(mask), [np.reshape(polygon, (-1, 2))], 1)
        mask = abs(mask - inside)  # a polygon inside another is a hole
    return torch.from_numpy(cv2.resize(mask, (2 * GRID,) * 2, interpolation=cv2.INTER_AREA))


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
    images = (ImageOps.exif_transpose(Image.open(files[name])).convert("RGB") for name in tqdm(labels, "Reading"))
    inputs = torch.stack([head_inputs(encoder(np.asarray(image))) for image in images])
    safetensors.torch.save_model(train(inputs, torch.stack(list(map(target, labels.values())))), str(WEIGHTS))


if __name__ == "__main__":
    main()
