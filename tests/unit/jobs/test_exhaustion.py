"""A machine that lacks something gets one line that says what: memory, disk, a working GPU, nodes or a newer MLflow."""

import io
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from photo2strokes import Sketcher
from tests.support.helpers import assert_refused, command
from tests.support.processes import AS_ROOT, CAN_SEAL, Started
from tests.support.servers import require

REGISTER_ON_A_FULL_DISK = """
import os, pathlib, subprocess, sys
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.tracking import mlflow_store, registry
from photo2strokes.distributed.runtime import source_code
from photo2strokes.distributed.tracking.tracked_run import TrackedRun

disk, model, data = pathlib.Path(sys.argv[1]), sys.argv[2], Manifest.read(sys.argv[3])
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
os.environ["PHOTO2STROKES_HOME"] = str(disk)
run, package = TrackedRun.create("x", {}, data.hash, {}), source_code.copy_to(disk.parent)
for room in (0, 2**16, 2**19, 2**23):
    (filler := disk / "filler").unlink(missing_ok=True)
    filler.write_bytes(bytes(max(0, os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize - room)))
    try:
        print(mlflow_store.with_retries(lambda: registry.register(run, model, "x", data, package)).uri)
    except InputError as error:
        print(error)
"""


@pytest.mark.parametrize(
    "too_much", [lambda: np.empty(2**58, np.uint8), lambda: torch.empty(2**56), lambda: bytes(2**58)]
)
def test_running_out_of_memory_is_one_line(too_much, raw_files, tmp_path, monkeypatch):
    monkeypatch.setattr(Sketcher, "draw", lambda *_, **__: too_much())
    result = command("draw", f"{raw_files[0]}/00001.png", "--out", tmp_path / "a.svg")
    assert (result.status, result.err) == (1, "photo2strokes: error: there is not enough memory\n")


def test_the_file_that_memory_did_not_suffice_for_is_named(raw_files, tmp_path, monkeypatch):
    monkeypatch.setattr(Image.Image, "reduce", lambda *_: bytes(2**58))
    result = command("draw", f"{raw_files[0]}/00001.png", "--out", tmp_path / "a.svg")
    assert result.status == 1 and result.err.endswith("00001.png: there is not enough memory\n")


@pytest.mark.slow
def test_a_full_disk_at_any_point_of_registering_is_one_line_and_registering_goes_on_later(data, trained, tmp_path):
    require(CAN_SEAL, "namespaces")
    (disk := tmp_path / "disk").mkdir()
    script = [sys.executable, "-c", REGISTER_ON_A_FULL_DISK, disk, trained, data.url]
    with Started(["unshare", "--mount", *AS_ROOT, *script], tmp_path, {}) as run:
        *failures, uri = run.finish().out.splitlines()
    assert len(failures) == 3 and all(
        re.fullmatch(f"MLflow: No space left on device, in .*{disk}", f) for f in failures
    )
    assert (uri, run.err) == ("models:/x/1", "attempts to leave: 0\n")


def test_damaged_images_print_nothing_but_our_own_lines(raw_files, tmp_path):
    random, photo = np.random.default_rng(0), Image.open(f"{raw_files[0]}/00001.png").resize((64, 64))
    kinds = [("tiff", {"compression": each}) for each in ("tiff_lzw", "jpeg", "tiff_adobe_deflate", "raw")]
    for kind, (suffix, options) in enumerate(kinds + [(each, {}) for each in ("jpeg", "png", "webp", "heif", "avif")]):
        photo.save(whole := io.BytesIO(), suffix, **options)
        for number in range(25):
            content = bytearray(whole.getvalue())
            at = int(len(content) * random.beta(0.4, 0.4))  # a TIFF's tags may be at either end
            content[at : at + 4] = random.bytes(4)
            (tmp_path / f"{kind}-{number}.{suffix}").write_bytes(content)
    Image.new("1", (10_000, 10_000)).save(tmp_path / "large.png")  # Pillow warns of a bomb
    convert = [sys.executable, "-m", "photo2strokes", "convert", tmp_path, "--out", tmp_path / "out", "--json"]
    Image.fromarray(255 - 255 * np.eye(99, dtype=np.uint8)).save(tmp_path / "line.png")
    lines = subprocess.run(convert, capture_output=True, text=True).stderr.splitlines()
    causes = {re.sub(rf"^photo2strokes: skipped {tmp_path}/[\w.-]+: ", "", line) for line in lines}
    assert len(lines) > 100 and "the image is damaged or truncated" in causes
    assert all(
        re.match("the image is damaged|not an image in|it has (over|no)|no lines|not a drawing", c) for c in causes
    ), causes


def test_a_card_that_torch_lists_and_cannot_use_leaves_the_drawing_to_the_cpu(raw_files, tmp_path, monkeypatch, caplog):
    def too_old(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging")
        return ones(*shape, device=device, **options)

    ones, photo = torch.ones, f"{raw_files[0]}/00001.png"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert command("draw", photo, "--out", tmp_path / "a.svg").status == 0
    assert re.fullmatch("Using the CPU, as torch .* no kernel image .* the device", caplog.messages[0])
    assert_refused(command("draw", photo, "--out", tmp_path / "a.svg", "--device", "cuda"), "no kernel image")
