"""Helpers for pretrained networks: fetching their weights, and normalising their inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from photo2strokes.common.errors import DownloadError, InputError
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.accelerate import has_bfloat16

_FILES = ["config.json", "model.safetensors"]
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Pretrained:
    """A model on the Hugging Face Hub, pinned to one revision."""

    name: str
    revision: str

    def folder(self) -> str:
        return fetched(self)[0]

    def load(self, architecture: str, **config: Any) -> Any:
        """Loads it as the named class of `transformers`, in bfloat16 where the CPU has that."""
        folder = self.folder()
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # Not `dtype=torch.bfloat16`: it changes torch's default for a while, under other threads' feet.
        network = getattr(transformers, architecture).from_pretrained(folder, dtype=torch.float32, **config).eval()
        return network.bfloat16() if has_bfloat16(torch.device("cpu")) else network


DINO = Pretrained("facebook/dinov2-with-registers-small", "0d9846e56b43a21fa46d7f3f5070f0506a5795a9")
SAM = Pretrained("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
VIT = Pretrained("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3")


def fetched(*models: Pretrained) -> list[str]:
    """Returns the folder of each model's files, which are downloaded once. The error says how to fetch them all."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    def folder(name: str, revision: str) -> str:
        cached = all(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in _FILES)
        return snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=cached)

    try:
        return [folder(model.name, model.revision) for model in models]
    except Exception as error:  # the hub's client raises its HTTP library's errors as they come
        commands = (f"`hf download {model.name} {' '.join(_FILES)} --revision {model.revision}`" for model in models)
        raise DownloadError(
            f"a pretrained network could not be downloaded ({error}). Run {' and '.join(commands)} on a machine "
            "that is online, and copy its ~/.cache/huggingface here"
        ) from error


def network_input(pixels: Pixels, side: int) -> Tensor:
    """Returns an RGB image as a batch of one, stretched to a square and standardised."""
    square = np.array(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC))
    return standardised(torch.from_numpy(square).permute(2, 0, 1)[None])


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
