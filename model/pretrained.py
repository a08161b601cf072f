"""Helpers for pretrained networks: fetching their weights, and normalising their inputs."""

import torch
from torch import Tensor

from photo2strokes.common.errors import InputError

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def hub_weights(model: str, command: str) -> str:
    """Returns the path of a Hugging Face model's safetensors, downloaded once. `command` is named in the error."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, "model.safetensors")
    try:
        return cached if isinstance(cached, str) else hf_hub_download(model, "model.safetensors")
    except Exception as error:  # the hub's client raises its HTTP library's errors as they come
        remedy = f"run `photo2strokes {command}` with its safetensors as --backbone"
        raise InputError(f"{model} could not be downloaded; {remedy}: {error}") from error


def standardised(images: Tensor) -> Tensor:
    """Normalises (B, 1 or 3, H, W) images, from 0 to 255, by ImageNet's mean and standard deviation."""
    mean, std = (torch.tensor(v, device=images.device)[:, None, None] for v in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (images / 255 - mean) / std
