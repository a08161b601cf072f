"""Could people have drawn these? KID to people's training sketches, on frozen ImageNet features."""

from collections.abc import Sequence

import numpy as np

from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.model.evaluation import canvas, fitting
from photo2strokes.model.evaluation.resnet import Backbone

VERSION = 1
SIDE = 112
MAX_REFERENCE = 2000


class LikenessJudge:
    def __init__(self, people: Sequence[Sketch], backbone: Backbone) -> None:
        self.id = fitting.fingerprint(VERSION, backbone.hash)
        self.network = backbone.network(4).to(fitting.best_device())
        features = self._features(people)
        # Standardised, or a few features that fire on any line drawing would decide alone. The floor
        # keeps a feature that people never fire from doing the same.
        self.mean, self.scale = features.mean(0), np.maximum(features.std(0), np.median(features.std(0)))
        self.reference = (features - self.mean) / self.scale

    def kid(self, sketches: Sequence[Sketch], groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return kid((self._features(sketches) - self.mean) / self.scale, self.reference, groups, weights)

    def _features(self, sketches: Sequence[Sketch]) -> np.ndarray:
        pooled = fitting.outputs(lambda images: self.network(images).mean((2, 3)), canvas.render(sketches, SIDE))
        return pooled.double().numpy()


def kid(features: np.ndarray, reference: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The unbiased squared MMD under the cubic kernel, once for each row of `weights` over the features.

    Pairs within a group (drawings of one photo) are left out, as they are not independent samples.
    """

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray((a @ b.T / a.shape[1] + 1) ** 3)

    apart = groups[:, None] != groups
    pairs = ((weights @ apart) * weights).sum(1)
    within = ((weights @ (kernel(features, features) * apart)) * weights).sum(1) / np.where(pairs, pairs, np.nan)
    across = weights @ kernel(features, reference).mean(1) / weights.sum(1)
    among_people = kernel(reference, reference)[~np.eye(len(reference), dtype=bool)].mean()
    return np.asarray(within - 2 * across + among_people)
