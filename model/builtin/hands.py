"""The hands that ship, named `builtin:NAME`. Each is `builtin` with another pen, and only that pen is stored."""

import shutil
from pathlib import Path

from photo2strokes.common.errors import InputError
from photo2strokes.model.builtin import BUILTIN, BUILTIN_FOLDERS
from photo2strokes.model.model_config import FORMAT, WEIGHTS_FILE

PREFIX, PENS = f"{BUILTIN}:", Path(__file__).with_name("pens")


def assembled(model: str, folder: str) -> str:
    """Writes the whole model of this name into `folder`, and returns that."""
    import safetensors.numpy

    pens = {PREFIX + file.stem: file for file in sorted(PENS.glob("*.safetensors"))}
    if model not in pens:
        raise InputError(f"{model}: no such hand ships; there are {', '.join(pens)}")
    shipped = Path(BUILTIN_FOLDERS[BUILTIN])
    weights = safetensors.numpy.load_file(shipped / WEIGHTS_FILE) | safetensors.numpy.load_file(pens[model])
    safetensors.numpy.save_file(weights, Path(folder, WEIGHTS_FILE))
    shutil.copy(shipped / FORMAT.file, folder)
    return folder
