"""Draws line maps: chooses their worthiest curves, and lets one pen for each group of them draw, all at once."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from photo2strokes.data_shards.sketches import ridges
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.freehand import polar
from photo2strokes.model.freehand.groups import SEAM, connected, evenly_spaced, joined, pen_start, shares
from photo2strokes.model.freehand.pen import DRAW, END, JUMP, MIN_ODDS, NOISE_PER_MOVE, Pen
from photo2strokes.model.freehand.polar import FAR_INK, PAGE, SPACING, PenState
from photo2strokes.model.freehand.warp import NOISE_SHAPE, STRETCH_LENGTH, Warp, stretches
from photo2strokes.model.style import Style

DETAILS = (0, 0.5, 1)
MAX_CURVES = (5, 38, 150)  # at each of DETAILS
MIN_WORTH = (0.3, 0.15, 0.05)  # likewise, so that a simple object is not padded out with noise
SMALL, MAX_ZOOM = 50.0, 2.5  # a group narrower than this is drawn enlarged, as a hand is steadier on details
RIDGE_FLOOR = 0.05
MIN_MOVES, MOVES_PER_POINT = 12, 0.8  # a pen is stopped after this many moves, several times what a person needs
MAX_LEFT, MAX_SHARE_LEFT = 4, 0.06  # a pen may not end while more of its points lie far from its ink
GAPS = (96.0, 192.0, 384.0)  # pixels; a loose pen takes a nearer line for the one that it is drawing
PIECES, PIECE = 5, 190  # how many pieces of line are drawn for D_S in each sample, and their length
INK_COST = 0.3  # of a pixel more or less ink than the median try has, where a pixel of line left undrawn costs 1


def draw(pen: Pen, warp: Warp, line_maps: Sequence[Floats], seeds: Sequence[int], style: Style) -> list[Sketch]:
    """Returns a sketch of each line map, in the unit square, with the main lines first and the details last."""
    pages = [list(map(shares, chosen_lines(line_map, style.detail))) for line_map in line_maps]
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


def drawn_stretches(pen: Pen, tile: Floats, seed: Sequence[int], style: Style) -> Floats:
    """Returns `stretches` of what the pen draws for a few pieces of the long lines in a line map of half a page."""
    random, half = np.random.default_rng(seed), np.asarray(cv2.resize(tile, (PAGE // 2,) * 2), np.float32)
    lines = [curve.points for curve in ridges.curves(half, RIDGE_FLOOR) if curve.worth >= MIN_WORTH[1]]
    pieces = [line[start : start + PIECE] for line in lines for start in range(0, len(line), PIECE)]
    long = [piece for piece in pieces if len(piece) > STRETCH_LENGTH]
    work = [([long[n]], [*seed, n]) for n in random.permutation(len(long))[:PIECES]]
    return stretches([stroke for own in (_best_tries(pen, work, style) if work else ()) for stroke in own], random)


def _warped(sketch: Sketch, warp: Warp, seed: int) -> Sketch:
    """Returns a sketch that is given in pixels, warped and in the unit square."""
    rows, noise = sketch.rows(), np.random.default_rng(seed).standard_normal(NOISE_SHAPE, np.float32)
    moves = warp(*(torch.from_numpy(array).to(warp.amplitudes.device) for array in (rows[:, :2], noise)))
    rows[:, :2] = ((rows[:, :2] + moves.cpu().numpy()) / PAGE).clip(0, 1)
    return Sketch.from_rows(rows)


def chosen_lines(line_map: Floats, detail: float) -> list[list[Floats]]:
    """Returns the lines to draw, in groups, the worthiest group first."""
    count = round(float(np.exp(np.interp(detail, DETAILS, np.log(MAX_CURVES)))))
    page = np.asarray(cv2.resize(line_map, (PAGE, PAGE), interpolation=cv2.INTER_CUBIC), np.float32)
    curves = ridges.curves(page, RIDGE_FLOOR)[:count]
    least = np.interp(detail, DETAILS, MIN_WORTH) * page.max()
    lines = [curve.points for curve in curves if curve.worth >= least]
    return [[lines[member] for member in group] for group in connected(lines)]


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
    groups, zooms, noise = [], [], []
    for lines, seed in work:
        zoom = min(MAX_ZOOM, max(1.0, SMALL / float(np.ptp(np.concatenate(lines), axis=0).max() + 1)))
        points = np.concatenate([evenly_spaced(zoom * line) for line in lines])
        groups += [points] * style.tries
        zooms += [zoom] * style.tries
        shape = style.tries, MIN_MOVES + int(MOVES_PER_POINT * len(points)), NOISE_PER_MOVE
        noise += list(np.random.default_rng(seed).random(shape, np.float32))
    paths, undrawn = _run_pens(pen, groups, noise, style.temperature)
    drawn = [_strokes(path, zoom) for path, zoom in zip(paths, zooms, strict=True)]
    ink = np.reshape([Sketch(strokes).ink_length for strokes in drawn], (-1, style.tries))
    costs = (undrawn / zooms).reshape(ink.shape) + INK_COST * abs(ink - np.median(ink, 1, keepdims=True))
    return [drawn[number * style.tries + best] for number, best in enumerate(costs.argmin(1))]


def _run_pens(
    pen: Pen, groups: Sequence[Floats], noise: Sequence[Floats], temperature: float
) -> tuple[Floats, np.ndarray]:
    """Returns each pen's path as rows of x, y and the kind of move, and the length of line that it left undrawn."""
    device = pen.angles.device

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    limits, sizes = (tensor(np.array([len(each) for each in arrays])) for arrays in (noise, groups))
    may_leave = (MAX_SHARE_LEFT * sizes).clamp(min=MAX_LEFT)
    uniform, first_noise = tensor(np.concatenate(noise)), limits.cumsum(0) - limits
    points, position = tensor(np.concatenate(groups)), tensor(np.stack([pen_start(group) for group in groups]))
    state = PenState(position, torch.zeros_like(position), zero := torch.zeros_like(position[:, 0]), position, zero)
    active, to_ink = torch.arange(len(groups), device=device), torch.full_like(points[:, 0], FAR_INK)
    pens, undrawn = active.repeat_interleave(sizes), torch.zeros_like(state.is_down)
    paths = position.new_full((len(groups), int(limits.max()) + 1, 3), END)
    paths[:, 0] = torch.cat([position, torch.full_like(position[:, :1], JUMP)], 1)
    for step in range(1, paths.shape[1]):
        distribution = pen(seen := polar.view(state, pens, points, to_ink), state)
        left = seen[..., polar.FAR].expm1().sum((1, 2))
        distribution.logits[:, -1].masked_fill_(left > may_leave[active], -torch.inf)
        if step == 1:  # the pen waits off its lines, so it must jump to them
            distribution.logits[:, polar.BINS :] = -torch.inf
        kinds, moves = distribution.sample(uniform[first_noise[active] + step - 1], temperature)
        is_down, position = kinds == DRAW, state.position + moves
        paths[active, step] = torch.cat([position, kinds[:, None]], 1)
        to_move = polar.distance_to_segments(points, state.position[pens], moves[pens])
        to_ink = torch.where(is_down[pens], torch.minimum(to_ink, to_move), to_ink)
        stroke_start = torch.where(is_down[:, None], state.stroke_start, position)
        state = PenState(position, moves, is_down.float(), stroke_start, state.ink + moves.norm(dim=1) * is_down)
        if not (going := (kinds != END) & (step < limits[active])).all():  # finished pens drop out
            stays = going[pens]
            undrawn.index_add_(0, active[pens], (to_ink / FAR_INK) * SPACING * ~stays)
            pens, points, to_ink = (going.cumsum(0) - 1)[pens[stays]], points[stays], to_ink[stays]
            active, state = active[going], PenState(*(field[going] for field in state))
            if not len(active):
                break
    return paths.cpu().numpy(), undrawn.cpu().numpy()


def _strokes(path: Floats, zoom: float) -> tuple[Floats, ...]:
    path = path[path[:, 2] != END]
    return tuple(
        stroke for stroke in np.split(path[:, :2] / zoom, np.flatnonzero(path[:, 2] == JUMP)) if len(stroke) > 1
    )
