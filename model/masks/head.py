"""A small network on DINOv2's patches that says roughly where a photo's subject is, and whether it has one."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.masks.patches import GRID, Patches

WEIGHTS = Path(__file__).with_name("head.safetensors")
FEATURES, _CUES, _WIDTH, _BLOCKS = 384, 27, 64, 3
AFFINITY_TEMPERATURE = 0.1


def head_inputs(patches: Patches) -> Tensor:
    """Returns (GRID², channels): the features, the attention, the likeness to the whole, and the place."""
    attention = (F.normalize(patches.attention, p=1, dim=0) * GRID**2 + 0.02).log() / 2
    places = torch.cartesian_prod(*[torch.linspace(-1, 1, GRID)] * 2)
    like_the_whole = F.cosine_similarity(patches.features, patches.summary[None])
    cues = 3 * like_the_whole, 2 * places.square().sum(1), 2 * (places.abs().amax(1) == 1)
    return torch.column_stack([patches.features, attention, *cues])


class SubjectHead(nn.Module):
    """Each block mixes a patch with its neighbours, with the patches that look like it, and with the whole photo."""

    def __init__(self) -> None:
        super().__init__()
        self.features, self.cues = nn.Linear(FEATURES, _WIDTH), nn.Linear(_CUES, _WIDTH)
        self.alike = nn.ModuleList(nn.Linear(2 * _WIDTH, _WIDTH) for _ in range(_BLOCKS))
        self.nearby = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, groups=4) for _ in range(_BLOCKS))
        self.subject, self.scene = nn.Conv2d(_WIDTH, 4, 3, padding=1), nn.Linear(2 * _WIDTH, 1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of the subject, (batch, 2 · GRID, 2 · GRID), and of the photo's having none."""
        features, cues = inputs.split([FEATURES, _CUES], 2)
        unit = F.normalize(features, dim=2)
        affinity = (unit @ unit.mT / AFFINITY_TEMPERATURE).softmax(2)
        hidden = self.cues(cues) + self.features(F.dropout1d(features.mT, 0.3, self.training).mT / 3)
        for alike, nearby in zip(self.alike, self.nearby, strict=True):
            active = F.silu(hidden)
            hidden = hidden + alike(torch.cat([affinity @ active, active.mean(1, True).expand_as(active)], 2))
            hidden = hidden + nearby(_as_grid(F.silu(hidden))).flatten(2).mT
        active = F.silu(hidden)
        subject = F.pixel_shuffle(self.subject(_as_grid(active)), 2)[:, 0]
        return subject, self.scene(torch.cat([active.mean(1), active.std(1)], 1))[:, 0]


def _as_grid(patches: Tensor) -> Tensor:
    return patches.mT.reshape(len(patches), -1, GRID, GRID)
