"""DINOv2's smallest vision transformer (Oquab et al., 2023), run straight from its published weights.

Shapes: H × W cells of the photo, C features. The tokens are one for the whole photo, and then one for each cell.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.common.errors import InputError
from photo2strokes.model.drawing import read_tensors
from photo2strokes.model.pretrained import standardised

HUB_MODEL = "facebook/dinov2-small"
CELL = 14  # pixels
_WIDTH, _HEADS, _LAYERS, _LEARNT_SIDE = 384, 6, 12, 37
_PLACES = "embeddings.position_embeddings"


class Seen(NamedTuple):
    features: Tensor
    """(H, W, C)"""
    attention: Tensor
    """(layers, H, W): how much the whole photo's token reads each cell."""


class DinoV2:
    def __init__(self, url: str) -> None:
        self.weights = read_tensors(url)
        if self.weights.get(_PLACES, torch.empty(0)).shape != (1, 1 + _LEARNT_SIDE**2, _WIDTH):
            raise InputError(f"{url}: not the weights of {HUB_MODEL}")

    @torch.inference_mode()
    def __call__(self, image: Tensor) -> Seen:
        """Takes (3, CELL · H, CELL · W), from 0 to 255."""
        cells = F.conv2d(standardised(image[None]), *self._of("embeddings.patch_embeddings.projection"), CELL)
        grid, places = cells.shape[2:], self.weights[_PLACES]
        cells += F.interpolate(places[:, 1:].mT.unflatten(2, (_LEARNT_SIDE, -1)), grid, mode="bicubic")
        tokens, attention = (
            torch.cat([self.weights["embeddings.cls_token"] + places[:, :1], cells.flatten(2).mT], 1),
            [],
        )
        for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
            read, shares = self._attended(self._normed(tokens, f"{layer}.norm1"), f"{layer}.attention")
            tokens += self.weights[f"{layer}.layer_scale1.lambda1"] * read
            hidden = F.gelu(F.linear(self._normed(tokens, f"{layer}.norm2"), *self._of(f"{layer}.mlp.fc1")))
            tokens += self.weights[f"{layer}.layer_scale2.lambda1"] * F.linear(hidden, *self._of(f"{layer}.mlp.fc2"))
            attention.append(shares[1:].view(grid))
        return Seen(self._normed(tokens, "layernorm")[0, 1:].view(*grid, -1), torch.stack(attention))

    def _attended(self, tokens: Tensor, name: str) -> tuple[Tensor, Tensor]:
        """What the tokens read, and the first one's attention, as the mean over the heads."""
        queries, keys, values = (
            F.linear(tokens, *self._of(f"{name}.attention.{part}")).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        read = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        shares = (queries[:, :, :1] @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1).mean((0, 1, 2))
        return F.linear(read, *self._of(f"{name}.output.dense")), shares

    def _normed(self, tokens: Tensor, name: str) -> Tensor:
        return F.layer_norm(tokens, [_WIDTH], *self._of(name), eps=1e-6)

    def _of(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
