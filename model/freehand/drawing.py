"""Draws line maps: chooses their worthiest curves, and lets one pen for each group of them draw, all at once."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.freehand.detail import ranked_lines
from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.groups import SEAM, joined, pen_points, shared_out
from photo2strokes.model.freehand.pen.network import DRAW, END, JUMP, MIN_ODDS, NOISE_PER_MOVE, Pen
from photo2strokes.model.freehand.pen.polar import FAR_INK, PAGE, SPACING, PenState
from photo2strokes.model.freehand.pen.rollout import most_moves, padded, rollout
from photo2strokes.model.freehand.warp import NOISE_SHAPE, Warp
from photo2strokes.model.style import Style

GAPS = (96.0, 192.0, 384.0)  # pixels; a loose pen takes a nearer line for the one that it is drawing
INK_COST = 0.3  # of a pixel more or less ink than the median try has, where a pixel of line left undrawn costs 1


def draw(pen: Pen, warp: Warp, line_maps: Sequence[Floats], seeds: Sequence[int], style: Style) -> list[Sketch]:
    """Returns a sketch of each line map, in the unit square, with the main lines first and the details last."""
    pages = [shared_out(lines[: (levels <= style.detail).sum()]) for lines, levels in map(ranked_lines, line_maps)]
    work = [
        (lines, (seed, number, part))
        for page, seed in zip(pages, seeds, strict=True)
        for number, group in enumerate(page)
        for part, lines in enumerate(group)
    ]
    drawn = iter(_best_tries(pen, work, style) if work else ())
    by_group = [[joined([next(drawn) for _ in group], SEAM) for group in page] for page in pages]
    reach = reach_without_lifting(pen)
    strokes = [joined([[stroke] for group in page for stroke in group], reach) for page in by_group]
    return [_warped(Sketch(tuple(page)), warp, seed) for page, seed in zip(strokes, seeds, strict=True)]


def _warped(sketch: Sketch, warp: Warp, seed: int) -> Sketch:
    """Returns a sketch that is given in pixels, warped and in the unit square."""
    rows, noise = sketch.rows(), np.random.default_rng(seed).standard_normal(NOISE_SHAPE, np.float32)
    moves = warp(*(torch.from_numpy(array).to(warp.amplitude.device) for array in (rows[:, :2], noise)))
    rows[:, :2] = ((rows[:, :2] + moves.cpu().numpy()) / PAGE).clip(0, 1)
    return Sketch.from_rows(rows)


def reach_without_lifting(pen: Pen) -> float:
    """Returns the widest of GAPS that the pen would draw across to reach another line, or 0 if it would lift.

    Each group has its own pen, so none of them meets this choice while it draws.
    """
    gaps, along = pen.angles.new_tensor(GAPS), torch.arange(-80, 0, SPACING, device=pen.angles.device)
    line = torch.stack([along, 0 * along], 1).expand(len(gaps), -1, -1)  # just drawn, up to the origin
    points = torch.cat([line, line + gaps[:, None, None] * gaps.new_tensor([0, 1])], 1)
    to_ink, ones = (points[..., 1] > 0) * FAR_INK, torch.ones_like(gaps)
    state = PenState(0 * line[:, 0], -line[:, 0] / 4, ones, line[:, 0], -along[0] * ones)
    pens = torch.arange(len(gaps), device=gaps.device).repeat_interleave(points.shape[1])
    odds = pen(polar.view(state, pens, points.flatten(0, 1), to_ink.flatten()), state).kind_logits()
    return float((gaps * (odds[:, JUMP] < odds[:, DRAW] + math.log(MIN_ODDS)).cumprod(0)).max())


def _best_tries(pen: Pen, work: Sequence[tuple[list[Floats], Sequence[int]]], style: Style) -> list[tuple[Floats, ...]]:
    """Returns the strokes for each pen's lines and seed."""
    groups, zooms = zip(*(each for lines, _ in work for each in [pen_points(lines)] * style.tries), strict=True)
    longest = max(map(len, groups))
    shape = most_moves(longest), style.tries, NOISE_PER_MOVE  # so that a pen's noise does not depend on the others
    noise = np.concatenate([np.random.default_rng(seed).random(shape, np.float32).swapaxes(0, 1) for _, seed in work])
    lines, uniform = (torch.from_numpy(array).to(pen.angles.device) for array in (padded(groups, longest), noise))
    paths, undrawn = (each.cpu().numpy() for each in rollout(pen, lines, uniform, style.temperature))
    drawn = [_strokes(path, zoom) for path, zoom in zip(paths, zooms, strict=True)]
    ink = np.reshape([Sketch(strokes).ink_length for strokes in drawn], (-1, style.tries))
    costs = (undrawn / zooms).reshape(ink.shape) + INK_COST * abs(ink - np.median(ink, 1, keepdims=True))
    return [drawn[number * style.tries + best] for number, best in enumerate(costs.argmin(1))]


def _strokes(path: Floats, zoom: float) -> tuple[Floats, ...]:
    path = path[path[:, 2] != END]
    return tuple(
        stroke for stroke in np.split(path[:, :2] / zoom, np.flatnonzero(path[:, 2] == JUMP)) if len(stroke) > 1
    )
