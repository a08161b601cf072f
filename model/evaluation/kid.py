"""The KID judge: the distance to the training split's sketches or photos, on frozen ImageNet features."""

import numpy as np
from torch import Tensor

from photo2strokes.model.evaluation import fitting
from photo2strokes.model.evaluation.resnet import Backbone

VERSION = 1
SIDE = 112
MAX_REFERENCE = 2000


class KidJudge:
    """Measures the KID to `real`. Images are uint8 tensors of side SIDE, from `canvas`."""

    def __init__(self, real: Tensor, backbone: Backbone) -> None:
        self.id = fitting.fingerprint(VERSION, backbone.hash)
        self.network = backbone.network(4).to(fitting.best_device())
        features = self._features(real)
        # Standardised, or a few features that fire on any line drawing would dominate. The floor
        # keeps a feature that real images never fire from doing the same.
        self.mean, self.scale = features.mean(0), np.maximum(features.std(0), np.median(features.std(0)))
        self.reference = (features - self.mean) / self.scale

    def distance(self, images: Tensor, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return kid((self._features(images) - self.mean) / self.scale, self.reference, groups, weights)

    def _features(self, images: Tensor) -> np.ndarray:
        return fitting.outputs(lambda batch: self.network(batch).mean((2, 3)), images).double().numpy()


def kid(features: np.ndarray, reference: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the unbiased squared MMD under the cubic kernel, once per row of sample `weights`.

    Pairs within a group (drawings of one photo) are left out, as they are not independent samples.
    """

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.asarray((a @ b.T / a.shape[1] + 1) ** 3)

    apart = groups[:, None] != groups
    pairs = ((weights @ apart) * weights).sum(1)
    within = ((weights @ (kernel(features, features) * apart)) * weights).sum(1) / np.where(pairs, pairs, np.nan)
    across = weights @ kernel(features, reference).mean(1) / weights.sum(1)
    among_reference = kernel(reference, reference)[~np.eye(len(reference), dtype=bool)].mean()
    return np.asarray(within - 2 * across + among_reference)
