"""How much of a line map is drawn. `detail` runs from 0 to 1, and D_S teaches what its default of 0.5 stands for."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from photo2strokes.data_shards.sketches import ridges
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.freehand.pen.polar import PAGE

LEVELS = (0, 0.5, 1)
MAX_CURVES = (5, 38, 150)  # at each of LEVELS
MIN_WORTH = (0.3, 0.15, 0.05)  # likewise, so that a simple object is not padded out with noise
RIDGE_FLOOR = 0.05
SOFTNESS = 0.04  # in training, a curve fades in over about this much of the level
COVER_SIDE, COVER_WIDTH = 128, 4  # lines are this wide when their area is measured, so doubled ones count once
TYPICAL_COVER, MIN_COVER = 0.17, 1e-3


def ranked_lines(line_map: Floats) -> tuple[list[Floats], np.ndarray]:
    """Returns the lines in pixels, the worthiest first, and the level of detail from which each is drawn."""
    page = np.asarray(cv2.resize(line_map, (PAGE, PAGE), interpolation=cv2.INTER_CUBIC), np.float32)
    curves = [curve for curve in ridges.curves(page, RIDGE_FLOOR) if curve.worth >= MIN_WORTH[-1] * page.max()]
    worths = np.array([curve.worth for curve in curves[: MAX_CURVES[-1]]]) / page.max()
    by_rank = np.interp(np.log(1 + np.arange(len(worths))), np.log(MAX_CURVES), LEVELS)
    by_worth = np.interp(-worths, np.negative(MIN_WORTH), LEVELS)
    return [curve.points for curve in curves[: len(worths)]], np.maximum(by_rank, by_worth)


def cover(lines: Sequence[Floats]) -> np.ndarray:
    """Returns the share of the page that each line, given in pixels, adds to what those before it cover."""
    page, covered = np.zeros((COVER_SIDE, COVER_SIDE), np.uint8), [0]
    for line in lines:
        cv2.polylines(page, [(line * COVER_SIDE / PAGE).astype(np.int32)], False, 1, COVER_WIDTH)
        covered.append(cv2.countNonZero(page))
    return np.diff(covered) / page.size


def log_cover(curves: Tensor, level: Tensor | float) -> Tensor:
    """Returns how much of the page is covered at a level, given (..., curves, 2) of each one's level and `cover`."""
    return ((curves[..., 1] * ((level - curves[..., 0]) / SOFTNESS).sigmoid()).sum(-1) + MIN_COVER).log()


class Detail(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.zeros(1))

    def forward(self) -> Tensor:
        """Returns the level at which this hand draws by default."""
        return self.logit.sigmoid()

    def level(self, detail: float) -> float:
        return float(np.interp(detail, LEVELS, (0, self().item(), 1)))


class DetailDiscriminator(nn.Linear):
    """The part of D_S that judges a drawing by the log of the area that its lines cover."""

    def __init__(self) -> None:
        super().__init__(1, 1)
        nn.init.zeros_(self.weight)
        nn.init.constant_(self.bias, 0.1)  # at 0 its first gradient would be rounding error, which Adam enlarges

    def forward(self, log_covers: Tensor) -> Tensor:
        return super().forward(3 * (log_covers[..., None] - np.log(TYPICAL_COVER)))
