"""Traces the ridges of a line map into curves. A line map holds, for each pixel, how much a line there is worth."""

from typing import NamedTuple

import cv2
import numpy as np

from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats

MAX_GAP = 12.0  # pixels that a curve may bridge, if it goes straight on
GAP_SHARE = 0.3  # of the longer line; gaps between short ones count for more, or a face's features would join
MAX_LINK_COST = 1.6
HEADING_PIXELS = 7  # an end's heading is measured over this many
FULL_LENGTH = 60  # pixels; a shorter open curve is worth less
SHORTEST_COUNTED, LENGTH_POWER = 0.3, 0.2
MIN_LENGTH = 6
SPOT_HEIGHT, SPOT_RADIUS, SPOT_RIM = (
    0.22,
    6,
    0.68,
)  # a spot is a peak this high, whose rim is all below this share of it
SPOT_BLUR = 1.5
MIN_BEND = 0.02  # of a crest's height, per square pixel
MAX_BRANCHES = 600
_SPOT = np.array([(0, -2), (2, 0), (0, 2), (-2, 0), (0, -2)])
_STAIR = np.array([[0, 1, 0], [-1, 1, 1], [-1, -1, 0]])  # a needless corner pixel, which looks like a fork


class Curve(NamedTuple):
    points: Floats
    """x, y in pixels, about one pixel apart."""
    strength: float
    """The map's mean along it."""

    @property
    def is_closed(self) -> bool:
        return float(np.hypot(*(self.points[0] - self.points[-1]))) < min(MAX_GAP, len(self.points) / 4)

    @property
    def worth(self) -> float:
        """What curves are ranked by. Length counts for little, and a small ring as a long line, or eyes would go."""
        length = max(len(self.points) / FULL_LENGTH, 1 if self.is_closed else SHORTEST_COUNTED)
        return float(self.strength * length**LENGTH_POWER)


def curves(line_map: Floats, floor: float) -> list[Curve]:
    """Returns the ridges that are higher than `floor`, the worthiest first."""
    thin, spots = _thin_ridges(line_map, floor).astype(np.uint8), _spots(line_map)
    for spot in spots.tolist():
        cv2.circle(thin, spot, SPOT_RADIUS - 1, 0, -1)
    branches = sorted(_branches(thin), key=len, reverse=True)[:MAX_BRANCHES]
    strengths = np.array([_strength(line_map, branch) for branch in branches])
    chains = [np.concatenate(chain) for chain in _chains(branches, strengths)]
    lines = [pixels for pixels in chains if len(pixels) >= MIN_LENGTH] + [spot + _SPOT for spot in spots]
    found = (Curve(_smoothed(pixels), float(_strength(line_map, pixels))) for pixels in lines)
    return sorted(found, key=lambda curve: -curve.worth)


def _strength(line_map: Floats, pixels: np.ndarray) -> np.float32:
    return np.float32(line_map[pixels[:, 1], pixels[:, 0]].mean())


def _spots(line_map: Floats) -> np.ndarray:
    """Returns the x and y of each peak that lies on no line, such as a small eye. A tiny ring is drawn there."""
    smooth, margin = cv2.GaussianBlur(line_map, (0, 0), SPOT_BLUR), SPOT_RADIUS
    is_peak = (smooth > SPOT_HEIGHT) & (smooth == cv2.dilate(smooth, np.ones((SPOT_RADIUS + 1,) * 2, np.uint8)))
    y, x = np.argwhere(is_peak[margin:-margin, margin:-margin]).T[..., None] + margin
    rim = SPOT_RADIUS * np.exp(2j * np.pi * np.arange(24) / 24)
    around = smooth[y + rim.imag.round().astype(int), x + rim.real.round().astype(int)]
    return np.asarray(np.hstack([x, y])[(around < SPOT_RIM * smooth[y, x]).all(1)][:MAX_BRANCHES])


def _thin_ridges(line_map: Floats, floor: float) -> np.ndarray:
    """Returns the crests, one pixel wide. A crest bends down across its width, which tells close lines apart."""
    from skimage.morphology import skeletonize

    smooth = cv2.GaussianBlur(line_map, (0, 0), 1.0)
    bend = -cv2.Laplacian(smooth, cv2.CV_32F, ksize=3, scale=0.25)
    return np.asarray(skeletonize((smooth > floor) & (bend > MIN_BEND * smooth)))


def _branches(thin: np.ndarray) -> list[np.ndarray]:
    """Cuts thin lines at their junctions, and returns each piece's pixels from one end to the other."""
    lines = thin.astype(np.uint8)
    for turns in range(4):
        lines -= cv2.morphologyEx(lines, cv2.MORPH_HITMISS, np.rot90(_STAIR, turns)) > 0
    neighbours = cv2.boxFilter(lines, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - lines
    contours, hierarchy = cv2.findContours(lines & (neighbours < 3), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    pieces = []
    for index, contour in enumerate(contours):
        if hierarchy[0, index, 3] < 0 and len(pixels := contour[:, 0]) > 2:
            # The contour of an open line goes there and back, and turns at the ends. A ring's never turns.
            ends = np.flatnonzero((np.roll(pixels, 1, 0) == np.roll(pixels, -1, 0)).all(1))
            pieces.append(pixels[ends[0] : ends[1] + 1] if len(ends) > 1 else np.concatenate([pixels, pixels[:1]]))
    return pieces


def _chains(branches: list[np.ndarray], strengths: np.ndarray) -> list[list[np.ndarray]]:
    """Links branches end to end, over junctions and small gaps. Ends 2n and 2n + 1 are those of branch n."""
    partners, chains, left = _partners(branches, strengths), [], set(range(len(branches)))
    loose_first = sorted(range(2 * len(branches)), key=lambda end: end in partners)  # what then remains is rings
    for end in loose_first:
        chain = []
        while end // 2 in left:
            left.remove(end // 2)
            chain.append(branches[end // 2][:: -1 if end % 2 else 1])
            end = partners.get(end ^ 1, -2)
        if chain:
            chains.append(chain + [chain[0][:1]] * (end >= 0))
    return chains


def _partners(branches: list[np.ndarray], strengths: np.ndarray) -> dict[int, int]:
    """Pairs ends greedily: near ones first, that face each other and are equally strong."""
    inwards = [branch[::step][: HEADING_PIXELS + 1] for branch in branches for step in (1, -1)]
    places, behind = (np.array([complex(*line[n]) for line in inwards], np.complex64) for n in (0, -1))
    headings = (places - behind) / np.maximum(abs(places - behind), 1)
    first, second = np.nonzero(np.triu(abs(places - places[:, None]) <= MAX_GAP, 1))
    gap = places[second] - places[first]
    turn = 1 + (headings[first] * headings[second].conj()).real
    aside = abs(gap) - ((headings[first] - headings[second]) * gap.conj()).real / 2
    unlike = abs(np.log(strengths[first // 2] / strengths[second // 2]))
    lengths = np.array([len(branch) for branch in branches])
    reach = np.minimum(MAX_GAP, 2 + GAP_SHARE * np.maximum(lengths[first // 2], lengths[second // 2]))
    costs = turn + (abs(gap) + 3 * aside) / reach + 1.5 * unlike
    partners: dict[int, int] = {}
    for link in np.argsort(costs, kind="stable")[: (costs < MAX_LINK_COST).sum()]:
        one, other = int(first[link]), int(second[link])
        if one not in partners and other not in partners:
            partners[one], partners[other] = other, one
    return partners


def _smoothed(pixels: np.ndarray) -> Floats:
    """Fills the gaps between pixels and smooths out their staircase. Points are pixels' centres."""
    points = hand.evenly_spaced(pixels, 1) + 0.5
    return np.asarray(cv2.GaussianBlur(points, (1, 9), 0, sigmaY=1.5, borderType=cv2.BORDER_REPLICATE), np.float32)
