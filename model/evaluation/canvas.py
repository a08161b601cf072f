"""Prepares the judges' inputs. Every sketch is fitted, simplified and rendered the same way, whoever drew it."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches.sketch import Sketch

_PREPROCESSING = Preprocessing(max_points=1024)  # not a data set's own limit, which would coarsen some rows only


def alike(sketch: Sketch) -> Sketch:
    """Returns the sketch fitted to the page and simplified, as all judges see it."""
    return sketch.prepared(_PREPROCESSING)


def render(sketches: Iterable[Sketch], side: int) -> Tensor:
    """Renders sketches as (sketches, 1, side, side) uint8, black on white."""
    return torch.from_numpy(np.stack([255 - raster.ink(alike(s).strokes, side) for s in sketches]))[:, None]


def photo_tensor(photos: Iterable[raster.Pixels], side: int) -> Tensor:
    """Returns the photos as (photos, 3, side, side) uint8."""
    return torch.from_numpy(np.stack([raster.resize(photo, side) for photo in photos])).permute(0, 3, 1, 2)


def jitter(images: Tensor, flip: Tensor, strength: float) -> Tensor:
    """Applies small random affine changes, and mirrors where `flip` is true. Returns floats from 0 to 255."""
    count = len(images)
    matrices = torch.eye(2, 3) + strength * torch.randn(count, 2, 3) * torch.tensor([1, 1, 0.5])
    matrices[flip, :, 0] *= -1
    grid = F.affine_grid(matrices.to(images.device), list(images.shape), align_corners=False)
    return 255 - F.grid_sample(255 - images.float(), grid, align_corners=False)
