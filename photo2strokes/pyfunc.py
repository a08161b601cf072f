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
        """For each file's bytes in `image`: an `svg`, and `strokes` as JSON lists of x, y points."""
        try:
            sketches = []
            for drawn in self.sketcher.draw_all(list(map(bytes, model_input["image"])), **(params or {})):
                if isinstance(drawn, InputError):
                    raise drawn
                sketches.append(drawn)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        strokes = [json.dumps([s.astype(float).round(2).tolist() for s in sketch.strokes]) for sketch in sketches]
        return pd.DataFrame({"svg": [sketch.svg() for sketch in sketches], "strokes": strokes}, model_input.index)


def _load_pyfunc(data_path: str) -> SketcherModel:
    return SketcherModel(Sketcher.load(data_path))
