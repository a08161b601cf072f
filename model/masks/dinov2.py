"""DINOv2's smallest vision transformer (Oquab et al., 2023), run straight from its published weights.

Shapes: H × W cells (ViT patches), C features. The tokens are the class token, and then one per cell.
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
_WIDTH, _HEADS, _LAYERS, _PRETRAINED_GRID = 384, 6, 12, 37
_POSITIONS = "embeddings.position_embeddings"


class Seen(NamedTuple):
    features: Tensor
    """(H, W, C)"""
    attention: Tensor
    """(layers, H, W): the class token's attention to each cell."""


class DinoV2:
    def __init__(self, url: str) -> None:
        self.weights = read_tensors(url)
        if self.weights.get(_POSITIONS, torch.empty(0)).shape != (1, 1 + _PRETRAINED_GRID**2, _WIDTH):
            raise InputError(f"{url}: not the weights of {HUB_MODEL}")

    @torch.inference_mode()
    def __call__(self, image: Tensor) -> Seen:
        """Returns the features and attention for a (3, CELL · H, CELL · W) image from 0 to 255."""
        cells = F.conv2d(standardised(image[None]), *self._of("embeddings.patch_embeddings.projection"), CELL)
        grid, positions = cells.shape[2:], self.weights[_POSITIONS]
        cells += F.interpolate(positions[:, 1:].mT.unflatten(2, (_PRETRAINED_GRID, -1)), grid, mode="bicubic")
        tokens = torch.cat([self.weights["embeddings.cls_token"] + positions[:, :1], cells.flatten(2).mT], 1)
        attention = []
        for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
            attended, cls_attention = self._attention(self._norm(tokens, f"{layer}.norm1"), f"{layer}.attention")
            tokens += self.weights[f"{layer}.layer_scale1.lambda1"] * attended
            hidden = F.gelu(F.linear(self._norm(tokens, f"{layer}.norm2"), *self._of(f"{layer}.mlp.fc1")))
            tokens += self.weights[f"{layer}.layer_scale2.lambda1"] * F.linear(hidden, *self._of(f"{layer}.mlp.fc2"))
            attention.append(cls_attention[1:].view(grid))
        return Seen(self._norm(tokens, "layernorm")[0, 1:].view(*grid, -1), torch.stack(attention))

    def _attention(self, tokens: Tensor, name: str) -> tuple[Tensor, Tensor]:
        """Returns the self-attention's output, and the class token's attention weights averaged over the heads."""
        queries, keys, values = (
            F.linear(tokens, *self._of(f"{name}.attention.{part}")).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attended = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
        cls_attention = (queries[:, :, :1] @ keys.mT / keys.shape[-1] ** 0.5).softmax(-1).mean((0, 1, 2))
        return F.linear(attended, *self._of(f"{name}.output.dense")), cls_attention

    def _norm(self, tokens: Tensor, name: str) -> Tensor:
        return F.layer_norm(tokens, [_WIDTH], *self._of(name), eps=1e-6)

    def _of(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
