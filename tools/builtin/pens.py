"""Stores the pens of the hands that `benchmarks.hands` has trained, as the shipped `builtin:NAME`."""

import argparse
import os
from pathlib import Path

from photo2strokes.model.builtin.hands import PENS
from photo2strokes.model.drawing import write_tensors
from photo2strokes.sketcher import Sketcher

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trained", type=Path, help="the benchmark's --out")
    parser.add_argument("hands", nargs="+")
    options = parser.parse_args()
    os.environ["PHOTO2STROKES_HOME"] = str(options.trained.resolve() / "home")
    for name in options.hands:
        weights = Sketcher.load(f"models:/{name}@champion").model.nets.state_dict()
        pen = {key: tensor for key, tensor in weights.items() if key.startswith("G_S.pen.")}
        write_tensors(str(PENS / f"{name}.safetensors"), pen)
