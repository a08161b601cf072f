"""What a pen sees: the lines around it, in bins of angle and log distance. Near bins are fine, and far ones coarse.

Positions are in pixels of a page that is PAGE wide. Shapes: N pens, M pairs of a pen and a point of its lines.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

PAGE = 512
SPACING = 2.5  # between a line's points
ANGLES, RINGS = 32, 13
BINS = ANGLES * RINGS
FIRST_RADIUS, GROWTH = 4.0, 1.5  # ring n begins at FIRST_RADIUS · (GROWTHⁿ − 1)
NEAR_INK, FAR_INK = 4.0, 12.0  # a point counts as drawn, closely or loosely, if ink passes this near
BIN_CHANNELS = 6
FAR, CENTROID = 2, slice(3, 5)  # among those channels


class PenState(NamedTuple):
    position: Tensor
    """(N, 2)"""
    last_move: Tensor
    """(N, 2)"""
    is_down: Tensor
    """(N,): 1 if the last move left ink."""
    stroke_start: Tensor
    """(N, 2): where the pen last came down, so that it can close a shape."""
    ink: Tensor
    """(N,): the length drawn so far, so that it knows when its hand would stop."""


def to_polar(moves: Tensor) -> Tensor:
    """Returns each x, y move's angle and ring, in bins. The whole parts are its bin, and the rest its place in it."""
    x, y = moves.unbind(-1)
    angle = (torch.atan2(y, x) * (ANGLES / math.tau) + 0.5).remainder(ANGLES).clamp(max=ANGLES - 1e-3)
    ring = (torch.hypot(x, y) / FIRST_RADIUS).log1p() / math.log(GROWTH)
    return torch.stack([angle, ring.clamp(max=RINGS - 1e-3)], -1)


def from_polar(places: Tensor) -> Tensor:
    angle, ring = places.unbind(-1)
    radius = FIRST_RADIUS * (ring.clamp(0, RINGS) * math.log(GROWTH)).expm1()
    radians = (angle - 0.5) * (math.tau / ANGLES)
    return torch.stack([radius * radians.cos(), radius * radians.sin()], -1)


def bin_of(places: Tensor) -> Tensor:
    angle, ring = places.long().unbind(-1)
    return angle * RINGS + ring


def distance_to_segments(points: Tensor, starts: Tensor, moves: Tensor) -> Tensor:
    """Returns the distance from points to the segments that begin at `starts`. The arguments broadcast."""
    (x, y), (dx, dy) = (points - starts).unbind(-1), moves.unbind(-1)
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-6)).clamp(0, 1)
    return torch.hypot(x - along * dx, y - along * dy)


def view(state: PenState, pens: Tensor, points: Tensor, to_ink: Tensor, counts: Tensor | float = 1.0) -> Tensor:
    """Returns (N, ANGLES, RINGS, BIN_CHANNELS).

    The channels are the amount of line, the amounts not yet drawn closely and loosely, their centroid within the
    bin, and the stroke's start. For each of M points, `pens` says who sees it, `to_ink` how far it is from that
    pen's ink, and `counts` is 0 if it is padding.
    """
    total = len(state.position)
    places = to_polar(torch.cat([points - state.position[pens], state.stroke_start - state.position]))
    bins = bin_of(places) + BINS * torch.cat([pens, torch.arange(total, device=pens.device)])
    undrawn = (to_ink / NEAR_INK).clamp(max=1).square()
    far = ((to_ink - NEAR_INK) / (FAR_INK - NEAR_INK)).clamp(0, 1)
    moments = (places[:-total].frac() - 0.5).T * (undrawn + 0.1)
    parts = torch.stack([torch.ones_like(far), undrawn, far, *moments]) * counts
    sums = parts.new_zeros(BIN_CHANNELS, total * BINS)
    sums[:-1].index_add_(1, bins[:-total], parts)
    sums[-1].index_fill_(0, bins[-total:], 1)
    sums[CENTROID] /= torch.add(sums[1], sums[0], alpha=0.1) + 1e-6
    sums[: CENTROID.start].log1p_()
    return sums.T.reshape(total, ANGLES, RINGS, BIN_CHANNELS)
