"""DINOv2 (Oquab et al., 2023; Darcet et al., 2024): what each patch of a photo shows, and how much it matters."""

from typing import NamedTuple

import torch
from torch import Tensor

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.pretrained import DINO, network_input

GRID, PATCH = 24, 14
_FIRST_PATCH = 5  # the tokens begin with the class token and four registers
_ATTENTION_LAYERS = 4


class Patches(NamedTuple):
    features: Tensor
    """(GRID², channels)"""
    summary: Tensor
    """(channels,): the class token."""
    attention: Tensor
    """(GRID², heads): the class token's attention to each patch, in the last layers."""


class PatchEncoder:
    def __init__(self) -> None:
        self.network = DINO.load("Dinov2WithRegistersModel", attn_implementation="eager")

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> Patches:
        output = self.network(network_input(pixels, GRID * PATCH).to(self.network.dtype), output_attentions=True)
        tokens = output.last_hidden_state[0].float()
        attention = torch.cat([layer[0, :, 0, _FIRST_PATCH:] for layer in output.attentions[-_ATTENTION_LAYERS:]])
        return Patches(tokens[_FIRST_PATCH:], tokens[0], attention.T.float())
