"""SAM 2.1 (Ravi et al., 2024), which turns points and boxes into segments with sharp outlines."""

import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.pretrained import SAM, network_input

SIDE = 512  # it was trained at 1,024, which takes several times as long


class Segments(NamedTuple):
    logits: Tensor
    """(prompts, 3, SIDE / 4, SIDE / 4). Each prompt has three readings, such as a button, a coat and its wearer."""
    quality: Tensor
    """(prompts, 3): the IoU that SAM expects of each."""


class Segmenter:
    def __init__(self) -> None:
        config = json.loads(Path(SAM.folder(), "config.json").read_text())
        vision = config["vision_config"] | {"backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)]}
        prompts = config["prompt_encoder_config"] | {"image_size": SIDE}
        self.network = SAM.load("Sam2Model", vision_config=vision, prompt_encoder_config=prompts)

    @torch.inference_mode()
    def embed(self, pixels: Pixels) -> list[Tensor]:
        """Returns the image's embedding, which any number of prompts can share."""
        return list(self.network.get_image_embeddings(network_input(pixels, SIDE).to(self.network.dtype)))

    @torch.inference_mode()
    def segments(self, embedding: list[Tensor], points: Tensor | None, boxes: Tensor | None = None) -> Segments:
        """`points` are (prompts, points, 2) and `boxes` (prompts, 4), as fractions of the width and height."""
        given = {"input_points": points, "input_boxes": boxes}
        prompts = {name: SIDE * prompt[None].float() for name, prompt in given.items() if prompt is not None}
        found = self.network(image_embeddings=embedding, **prompts)
        return Segments(found.pred_masks[0].float(), found.iou_scores[0].float())
