"""Finds a photo's subject: a head on DINOv2 says roughly where it is, and SAM settles its outline.

Maps here are logits, SIDE × SIDE over the whole photo. Points and boxes are fractions of its width and height.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from photo2strokes.data_shards.photos.pick import Pick
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.masks import head, segmenter
from photo2strokes.model.masks.patches import Patches

SIDE = segmenter.SIDE // 4
SCENE_LOGIT = 2.0  # a photo counts as a scene only if the head is this sure
SPECK = 0.03  # of the photo; with a smaller subject, it is enough that a scene is likelier than not
MAX_PARTS, MIN_PART = 5, 0.1  # of a group; a part's least area is a fraction of the largest one's
MIN_PEAK = 0.5  # a part is dropped unless its logit reaches this fraction of the highest
POINTS_PER_PART = 3
MIN_AGREEMENT = 0.5  # the IoU below which SAM has found another thing than the head meant
SAM_LIMIT, HEAD_WEIGHT = 4.0, 0.3  # so the head decides only where SAM is unsure
QUALITY_WEIGHT = 0.3
SURE_QUALITY = 0.75  # of the best reading's; a point means the largest reading that is this good
MIN_SHARE = 0.25  # a reading that is less of the subject under the point is only a part of it


class SubjectFinder:
    def __init__(self, sam: segmenter.Segmenter) -> None:
        self.sam, self.head = sam, head.SubjectHead().eval()
        safetensors.torch.load_model(self.head, head.WEIGHTS)

    @torch.inference_mode()
    def rough(self, patches: Patches) -> tuple[Floats, bool]:
        """Returns the head's map, and whether the photo is a scene with no single subject."""
        subject, scene = self.head(head.head_inputs(patches)[None])
        logits = cv2.resize(subject[0].numpy(), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        logits += max(0, 1 - logits.max())
        _, parts = cv2.connectedComponents((logits > 0).view(np.uint8))
        is_sure = np.isin(parts, [0, *np.unique(parts[logits > MIN_PEAK * logits.max()])])
        is_scene = bool(scene > (SCENE_LOGIT if (logits > 0).mean() > SPECK else 0))
        return np.asarray(np.where(is_sure, logits, -logits), np.float32), is_scene

    def settled(self, embedding: list[Tensor], rough: Floats) -> Floats:
        """Returns the subject with a sharp outline. SAM is asked about each of its parts, so a group stays whole."""
        _, labels, statistics, _ = cv2.connectedComponentsWithStats((rough > 0).view(np.uint8))
        areas = statistics[1:, cv2.CC_STAT_AREA]
        parts = [labels == n + 1 for n in np.argsort(-areas)[:MAX_PARTS] if areas[n] >= MIN_PART * areas.max()]
        if not parts:
            return rough
        points, boxes = (torch.tensor(np.array([of(part) for part in parts])) for of in (_deepest_points, box_of))
        found, chosen = self.sam.segments(embedding, points, boxes), []
        for part, readings, quality in zip(parts, found.logits.numpy(), found.quality.numpy(), strict=True):
            agreement = _iou(readings > 0, part)
            best = int((agreement + QUALITY_WEIGHT * quality).argmax())
            own = np.where(part | (rough < 0), rough, -SAM_LIMIT)
            chosen.append(readings[best] if agreement[best] >= MIN_AGREEMENT else own)
        return np.asarray(np.max(chosen, 0).clip(-SAM_LIMIT, SAM_LIMIT) + HEAD_WEIGHT * rough, np.float32)

    def picked(self, embedding: list[Tensor], rough: Floats, pick: Pick) -> Floats:
        """Returns the thing at the points or in the box. Of SAM's readings it prefers a whole to its part."""
        prompts = torch.tensor([pick.points]) if pick.points else None, torch.tensor([pick.box]) if pick.box else None
        found = self.sam.segments(embedding, *prompts)
        readings, quality = found.logits[0].numpy(), found.quality[0].numpy()
        if pick.box:
            fit = np.array([_iou(_filled(box_of(reading > 0)), _filled(pick.box)) for reading in readings])
            return np.asarray(readings[(fit + quality).argmax()], np.float32)
        areas = (readings > 0).sum((1, 2))
        best = (areas * (quality >= SURE_QUALITY * quality.max())).argmax()
        _, parts = cv2.connectedComponents((rough > 0).view(np.uint8))
        x, y = (np.array(pick.points) * SIDE).astype(int).clip(max=SIDE - 1).T
        if parts[y, x].all() and areas[best] < MIN_SHARE * (whole := np.isin(parts, parts[y, x])).sum():
            return self.settled(embedding, np.where(whole, rough, -abs(rough)))
        return np.asarray(readings[best], np.float32)


def _iou(masks: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((masks & other).sum((-2, -1)) / np.maximum((masks | other).sum((-2, -1)), 1))


def box_of(mask: np.ndarray) -> np.ndarray:
    """Returns the left, top, right and bottom of a mask of SIDE × SIDE."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.asarray(np.array([x, y, x + width, y + height]) / SIDE)


def _filled(box: Sequence[float] | np.ndarray) -> np.ndarray:
    left, top, right, bottom = np.round(np.multiply(box, SIDE)).astype(int)
    mask = np.zeros((SIDE, SIDE), bool)
    mask[top:bottom, left:right] = True
    return mask


def _deepest_points(mask: np.ndarray) -> np.ndarray:
    """Returns points that lie well inside a mask, and apart from each other."""
    depth = cv2.distanceTransform(np.pad(mask.view(np.uint8), 1), cv2.DIST_L2, 3)[1:-1, 1:-1].copy()
    points: list[Sequence[int]] = []
    for _ in range(POINTS_PER_PART):
        _, deepest, _, point = cv2.minMaxLoc(depth)
        points.append(point if deepest > 1 or not points else points[0])
        cv2.circle(depth, point, int(1.5 * deepest) + 4, 0, -1)
    return np.asarray((np.array(points) + 0.5) / SIDE)
