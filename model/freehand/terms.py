"""The terms that complete Eq. 2, 3 and 5 for `freehand`.

The pen samples discrete moves, so no gradient reaches it through a drawing. D_S and Cycle+ reach it through the exact
expectation over its next move, and through the warp and the level of detail.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards.manifest import Need
from photo2strokes.model.freehand import detail, warp
from photo2strokes.model.freehand.networks import SketchDecoder
from photo2strokes.model.freehand.pen import exercises
from photo2strokes.model.freehand.pen.network import RULED_OUT, NextMove
from photo2strokes.model.freehand.pen.polar import BINS
from photo2strokes.model.freehand.pen.preferences import MoveFeatures
from photo2strokes.model.freehand.pen.rollout import TEMPERATURE
from photo2strokes.model.networks import from_pixels, mean_of
from photo2strokes.model.objective import GAN_ON_DATA, PAINTED, Adversary, Latents, Term, Terms

EDGE_MAP_WEIGHT = 20  # so that it outweighs Eq. 5's three L1s
PREFERENCE_PRIOR = 1e-5
WARP_WEIGHT, MOVE_WEIGHT = 1e-6, 1e-4  # per square pixel between a line and the edges
RETRACING_WEIGHT = 5e-4  # per pixel
DETAIL_WEIGHT = 0.02
REPAINTING_WEIGHT, PAINTED_PHOTO_WEIGHT = 4, 1  # larger L1s would drown D_I


def pen_loss(x: Latents) -> Tensor:
    """Returns −log p(strokes | lines), and a Gaussian prior that keeps the pen's preferences small."""
    pen = _decoder(x).pen
    return exercises.loss(pen, x.drawn.taught) + PREFERENCE_PRIOR * pen.preferences.weights.square().sum()


def real_moves(x: Latents) -> Tensor:
    moves = x.drawn.peoples_moves
    return _features(x, moves).mean(moves.chosen())


def drawn_moves(x: Latents) -> Tensor:
    """Returns the features of the moves that the pen made, with the gradient of their expected values."""
    moves, possible = x.drawn.own_moves, _next_moves(x)
    logits = F.pad(possible.logits[:, :-1], (0, 1), value=RULED_OUT)  # D_S does not judge whether to end
    probabilities = possible._replace(logits=logits).probabilities(TEMPERATURE)
    return _features(x, moves).mean(moves.chosen() + probabilities - probabilities.detach())


def move_loss(x: Latents) -> Tensor:
    """Returns how far the pen's next line is expected to end from the edges, and its next move from undrawn ones."""
    distribution, features = _next_moves(x), _features(x, x.drawn.own_moves)
    lines = (distribution.logits[:, BINS:-1] / TEMPERATURE).softmax(1)
    moves = distribution.probabilities(TEMPERATURE)[:, :-1].unflatten(1, (2, BINS)).sum(1)
    costs: Tensor = MOVE_WEIGHT * lines * features.to_lines.square() + RETRACING_WEIGHT * moves * features.to_undrawn
    return costs.sum(1).mean()


def warped_stretches(x: Latents) -> Tensor:
    """Returns stretches of the pen's lines, warped both ways, which cancels most of the gradient's noise."""
    stretches = x.drawn.own_stretches
    moves = _decoder(x).warp(stretches, x.noise.normal(warp.STRETCHES, *warp.NOISE_SHAPE))
    return torch.cat([stretches + moves, stretches - moves], 1)


def drawn_cover(x: Latents) -> Tensor:
    return detail.log_cover(x.batch["curves"], _decoder(x).detail())


def detail_loss(x: Latents) -> Tensor:
    """Returns how much more or less of the page is drawn on than the edges cover."""
    return DETAIL_WEIGHT * F.mse_loss(drawn_cover(x), detail.log_cover(x.batch["curves"], detail.LEVELS[1]))


def edge_map_loss(x: Latents) -> Tensor:
    """Returns Eq. 5's edge term again, on the decoded line maps. An L1 of latents alone drops every unsure line."""
    return EDGE_MAP_WEIGHT * x.nets.sketch_loss(x.z_is, x.batch["edges"], x.noise)


def repainting_loss(x: Latents) -> Tensor:
    """Returns the L1 from a photo to the one that is imagined from its traced lines."""
    imagined = x.nets.G_I(x.nets.T_SI(mean_of(x.nets.E_S(x.batch["traces"]))))
    return REPAINTING_WEIGHT * F.l1_loss(imagined, _whole_photos(x))


def _decoder(x: Latents) -> SketchDecoder:
    return cast(SketchDecoder, x.nets.G_S)


def _features(x: Latents, moves: exercises.Moves) -> MoveFeatures:
    return _decoder(x).pen.preferences.features(moves.seen, moves.state)


def _next_moves(x: Latents) -> NextMove:
    moves = x.drawn.own_moves
    return _decoder(x).pen.preferred(x.drawn.next_moves, moves.seen, moves.state)


def _whole_photos(x: Latents) -> Tensor:
    return from_pixels(x.batch["whole_photos"])


_PEN = "G_S.pen.preferences"
_PHOTOS: tuple[Need, ...] = ("photos", "traces")
COMPANIONS: Mapping[str, Terms] = {
    "vae": (Term("pen", "reconstruction", "G_S.pen", pen_loss, ("exercises",)),),
    "gan": (
        Adversary("gan_moves", "D_S.moves", _PEN, real_moves, drawn_moves, needs=("exercises", "rollouts")),
        Adversary(
            "gan_stretches",
            "D_S.stretches",
            "G_S.warp",
            lambda x: x.drawn.peoples_stretches,
            warped_stretches,
            needs=("photos", "exercises", "rollouts"),
        ),
        Adversary(
            "gan_detail", "D_S.detail", "G_S.detail", lambda x: x.batch["log_covers"], drawn_cover, needs=_PHOTOS
        ),
        replace(GAN_ON_DATA[1], real=_whole_photos, needs=_PHOTOS),  # imagined photos are whole too
    ),
    "edge": (
        Term("cycle_edge_map", "cycle", "E_I T_IS G_S.lines", edge_map_loss, ("photos", "edges")),
        Term("cycle_moves", "cycle", _PEN, move_loss, ("exercises", "rollouts")),
        Term("cycle_warp", "cycle", "G_S.warp", lambda x: WARP_WEIGHT * _decoder(x).warp.variance()),
        Term("cycle_detail", "cycle", "G_S.detail", detail_loss, _PHOTOS),
    ),
    "painted": (replace(PAINTED[1], loss=lambda x: PAINTED_PHOTO_WEIGHT * x.painted_photo_loss()),),
    "cycle": (Term("cycle_repainting", "cycle", "E_S T_SI G_I", repainting_loss, _PHOTOS),),
}
