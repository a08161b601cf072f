"""The state of the `spatial` family's G_S before a step. decoder.py has the legend of shapes."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards.sketches.stroke5 import ORIGIN

HISTORY = 3  # earlier positions that the pen remembers


class Scene(NamedTuple):
    """What G_S computes from Z_S, once per drawing."""

    features: Tensor
    """(B, G², C)"""
    keys: Tensor
    """(B, C, G²): the features transposed, as keys for the pen's query."""
    lines: Tensor
    """(B, 2 G, 2 G): the logit of a line in each quarter of a cell."""
    summary: Tensor
    """(B, H)"""

    def lines_by_cell(self) -> Tensor:
        return F.max_pool2d(self.lines, 2).sigmoid().flatten(1)


class Pens(NamedTuple):
    """The pen's state before each of N steps."""

    counts: list[int]
    """How many of the N steps belong to each scene."""
    scene: Tensor
    step: Tensor
    here: Tensor
    earlier: Tensor
    """(N, HISTORY, 2): where it was, from the last position backwards."""
    drew: Tensor
    """(N, 1 + HISTORY): whether it drew its way here, and to each of those."""
    stroke_start: Tensor
    ink: Tensor
    """(N, G²)"""
    left: Tensor
    """(N, G²): the lines that have no ink yet."""

    @classmethod
    def at_the_origin(cls, counts: list[int], scene: Tensor, lines: Tensor) -> Self:
        here, earlier, start = (lines.new_full((len(lines), *shape), ORIGIN) for shape in ([2], [HISTORY, 2], [2]))
        drew, ink = lines.new_zeros(len(lines), 1 + HISTORY), torch.zeros_like(lines)
        return cls(counts, scene, torch.zeros_like(scene), here, earlier, drew, start, ink, lines.clone())

    def only(self, rows: Tensor) -> "Pens":
        scene, *others = (values.index_select(0, rows) for values in self[1:])
        return Pens(scene.bincount(minlength=len(self.counts)).tolist(), scene, *others)
