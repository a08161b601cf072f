"""Makes the local calls of the README and the manual: today's, and those of each release, which must keep working.

Only the lengths of the runs are changed. Resuming and serving, which need another process, have tests of their own.
"""

import json
import pickle
import re
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import skimage
from PIL import Image

from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.photos import background
from photo2strokes.distributed.tracking.mlflow_store import mlflow, tracking_uri
from photo2strokes.jobs import cli
from tests.support.helpers import ROOT, command
from tests.support.processes import Started

PAGES = ["README.md", *(f"docs/{page}.md" for page in ("files", "data", "training", "models", "evaluation", "sweeps"))]
RELEASED = sorted((ROOT / "tests" / "released").glob("*-calls.md"))
SHORT = {"--minutes": "0.02", "--steps": "2", "--validations": "1", "--trials": "1"}
ON_RAY = ("train", "sweep")


def blocks(pages, language):
    return [
        block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)
    ]


def calls(pages):
    lines = (line for block in blocks(pages, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [tuple(shlex.split(line, comments=True)[1:]) for line in lines if line.startswith("photo2strokes ")]


def lay_out_the_files_that_they_name(raw_files):
    chair = Image.open(ROOT / "docs" / "pictures" / "chair.png")
    for name in ("photo.jpg", "chair.jpg", "stool.heic"):
        chair.save(name)
    Image.fromarray(background.foreground(np.asarray(chair))).save("mask.png")
    Image.open(Path(skimage.data_dir, "coffee.png")).save("garden.jpg")
    for folder in ("photos", "ChairV2/photo", "sketches", "quickdraw"):
        Path(folder).mkdir(parents=True)
    sketches, table = [item.sketch for item in sketch_files.read_sketches([raw_files[1]])], {}
    for number, photo in enumerate(sorted(Path(raw_files[0]).iterdir())[:8]):
        shutil.copy(shutil.copy(photo, "photos"), "ChairV2/photo")
        sketches[number].save(f"sketches/{number}.svg")
        table[f"/{'train' if number else 'test'}/{photo.stem}_1"] = sketches[number].rows()
    Path("ChairV2/ChairV2_Coordinate").write_bytes(pickle.dumps(table))
    shutil.copy(raw_files[1], "chairs.ndjson")
    for number, name in enumerate(("chair", "couch", "bench", "table")):
        Path(f"quickdraw/{name}.ndjson").write_text(
            "".join(Path(raw_files[1]).read_text().splitlines(True)[number::20])
        )


def test_every_command_in_the_manual_is_understood():
    found = calls([*ROOT.glob("docs/*.md"), "README.md", *RELEASED])
    assert {cli.parser().parse_args(call).command for call in found} == set(cli.COMMANDS) - {"demo"}


@pytest.fixture
def work(raw_files, tmp_path, monkeypatch):
    mlflow.set_tracking_uri(None)  # or the commands would use the store of whichever test ran before
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    lay_out_the_files_that_they_name(raw_files)


def assert_works(call):
    result = command(*call)
    assert result.status == 0, (call, result.err)
    written = next(after for word, after in pairwise(call) if word in ("--out", "--sheet"))
    assert any(file.stat().st_size for file in (Path(written), *Path(written).rglob("*")) if file.is_file())


def test_the_calls_that_need_no_training_or_download_work(work):
    quick = [
        call
        for call in dict.fromkeys(calls([*RELEASED, *PAGES]))
        if call[0] in ("pack", "inspect", "draw", "convert") and not {"--model", "auto"} & set(call)
    ]
    assert len(quick) >= 10
    for call in quick:
        assert_works(call)


@pytest.mark.slow
def test_the_manuals_calls_work_one_after_the_other(work, tmp_path):
    config = None
    for call in dict.fromkeys(calls([*RELEASED, *PAGES])):
        if "--resume" in call:
            continue
        arguments = [SHORT.get(before, word) for before, word in zip(("", *call), call, strict=False)]
        arguments = [config if word.endswith("best.yaml") else word for word in arguments]
        if call[0] in ON_RAY:
            arguments += ["--validations", "1"]
            with Started(["photo2strokes", *arguments, "--json"], tmp_path, {}, Path.cwd()) as run:
                config = run.finish().facts.get("config", config)
        else:
            assert_works(arguments)
    store = {"MLFLOW_TRACKING_URI": tracking_uri()}
    mlflow.set_tracking_uri(None)
    code = "\n".join(dict.fromkeys(blocks([*RELEASED, *PAGES], "python")))
    with Started([sys.executable, "-c", code], tmp_path, store, Path.cwd()) as run:
        run.finish()
    assert Image.open("imagined.png").size == (256, 256) and "<path" in Path("chair.svg").read_text()
    assert json.loads(Path("report/results.json").read_text())["rows"][2]["recognition_at_1"] is not None
