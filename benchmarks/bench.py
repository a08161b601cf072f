"""Measures speed and memory through the public interfaces. Run it on an idle machine; docs/speed.md has the method."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import drawing_speed, measure, packing_speed, training_speed

PARTS = {
    "paper": training_speed.paper,
    "workers": training_speed.workers,
    "spatial": training_speed.spatial,
    "loader": training_speed.loader,
    "sweep": training_speed.sweep,
    "draw": drawing_speed.draw,
    "serve": drawing_speed.serve,
    "pack": packing_speed.pack,
    "convert": packing_speed.convert,
    "help": packing_speed.command_line,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--qmul", required=True, type=Path, help="ChairV2 or ShoeV2")
    parser.add_argument("--photos", required=True, type=Path, help="a folder of 1,000 or more other photos, of 256 px")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        # Never use the user's own cluster, store or buckets.
        for name in [name for name in os.environ if name.startswith(("RAY_", "MLFLOW_", "AWS_", "PHOTO2STROKES_"))]:
            del os.environ[name]
        os.environ.update(PHOTO2STROKES_HOME=f"{scratch}/home", AWS_EC2_METADATA_DISABLED="true")
        os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
        os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"
        inputs = measure.Inputs(options.qmul, options.photos, Path(scratch))
        for part in options.parts or PARTS:
            for what, figure in PARTS[part](inputs):
                print(f"{part:8} {what:68} {figure}", flush=True)


if __name__ == "__main__":
    main()
