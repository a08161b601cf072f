"""The `loader_module` of registered models: what `mlflow.pyfunc.load_model` calls."""

import json
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from photo2strokes.data_shards.errors import InputError
from photo2strokes.sketcher import Sketcher


class SketcherModel:
    def __init__(self, sketcher: Sketcher) -> None:
        self.sketcher = sketcher

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """For each file's bytes in `image`, and perhaps in `mask`: an `svg`, and `strokes` as JSON lists of points."""
        photos, sketches = [_content(cell) or b"" for cell in model_input["image"]], []
        masks = list(map(_content, model_input["mask"])) if "mask" in model_input else None
        try:
            for row, drawn in enumerate(self.sketcher.draw_all(photos, masks=masks, **(params or {}))):
                if isinstance(drawn, InputError):
                    raise InputError(f"row {row}: {drawn}")
                sketches.append(drawn)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        strokes = [json.dumps([s.astype(float).round(2).tolist() for s in sketch.strokes]) for sketch in sketches]
        return pd.DataFrame({"svg": [sketch.svg() for sketch in sketches], "strokes": strokes}, model_input.index)


def _content(cell: object) -> bytes | None:
    """Never a path or a URL, which would let a client read the server's files."""
    return bytes(cell) if isinstance(cell, bytes | bytearray) and cell else None


def _load_pyfunc(data_path: str) -> SketcherModel:
    return SketcherModel(Sketcher.load(data_path))
