"""Chooses between a GPU and the CPU."""

import logging
import warnings

import torch

from photo2strokes.common.errors import InputError


def gpu_fault(device: str = "cuda") -> str | None:
    """Returns why torch cannot use this GPU, or None. It runs a kernel, as torch also lists GPUs too old for it."""
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no GPU"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).exp().item()
    except (RuntimeError, AssertionError) as error:
        return f"torch {torch.__version__} cannot use the GPU: {str(error).strip().splitlines()[0]}"
    return None


def choose_device(wanted: str | None = None) -> str:
    """Returns the requested device, or by default a GPU if one works and otherwise the CPU."""
    if wanted is None:
        if (fault := gpu_fault()) and torch.cuda.is_available():
            logging.getLogger(__name__).warning(f"Using the CPU, as {fault}")
        return "cpu" if fault else "cuda"
    if wanted.startswith("cuda") and (fault := gpu_fault(wanted)):
        raise InputError(f"the device is {wanted}, and {fault}")
    return wanted
