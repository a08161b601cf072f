"""The `loader_module` of registered models: what `mlflow.pyfunc.load_model` calls."""

import json
import sys
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from photo2strokes.common.errors import DownloadError, InputError
from photo2strokes.data_shards.photos import AUTO_MASK, NO_MASK
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.sketcher import Sketcher


class SketcherModel:
    def __init__(self, sketcher: Sketcher) -> None:
        self.sketcher = sketcher

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Returns an `svg` and `strokes` (JSON point lists) for each row's `image` bytes and optional `mask` bytes.

        An unreadable row gets the cause in its `error` column instead. If it is the only row, the call fails.
        """
        photos = [_content(cell) or b"" for cell in model_input["image"]]
        masks = list(map(_content, model_input["mask"])) if "mask" in model_input else None
        options = dict(params or {})
        try:
            if (mask := options.pop("mask", "") or None) not in (None, AUTO_MASK, NO_MASK):  # never the server's file
                raise InputError(f"the parameter mask must be {NO_MASK!r} or {AUTO_MASK!r}; an image goes in the row")
            drawn = list(self.sketcher.draw_all(photos, mask=mask, masks=masks, **options))
            if len(drawn) == 1 and isinstance(drawn[0], InputError):
                raise drawn[0]
        except DownloadError:
            raise  # the server's fault, not the request's
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
        return pd.DataFrame(list(map(_row, drawn)), model_input.index, ["svg", "strokes", "error"], dtype=object)


def _row(drawn: Sketch | InputError) -> tuple[str | None, ...]:
    if isinstance(drawn, InputError):
        return None, None, str(drawn)
    return drawn.svg(), json.dumps([stroke.astype(float).round(2).tolist() for stroke in drawn.strokes]), None


def _content(cell: object) -> bytes | None:
    """Returns a cell's bytes, or None. Paths and URLs are not accepted: a client could read the server's files."""
    return bytes(cell) if isinstance(cell, bytes | bytearray) and cell else None


def _load_pyfunc(data_path: str) -> SketcherModel:
    model = SketcherModel(Sketcher.load(data_path))
    if "mlflow.pyfunc.scoring_server.app" in sys.modules:  # we are being loaded by MLflow's scoring server
        from photo2strokes.serving import guard_the_server

        guard_the_server()
    return model
