import shutil
import subprocess
import sys
import zipfile

from photo2strokes.distributed.runtime import source_code
from tests.support.helpers import ROOT

FOLDERS = ("photo2strokes", "data_shards", "model", "distributed", "jobs")


def test_the_wheel_and_the_copy_for_workers_hold_every_source_file_under_one_namespace(tmp_path):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / "checkout" / folder)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, tmp_path / "checkout")
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "checkout", check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}

    files = [file.relative_to(ROOT).as_posix() for folder in FOLDERS for file in (ROOT / folder).rglob("*.py")]
    expected = {f"photo2strokes/{name.removeprefix('photo2strokes/')}" for name in files}
    copy = source_code.copy_to(tmp_path / "copy")
    models = [f"builtin/{folder}{name}" for folder in ("", "spatial/") for name in ("config.json", "model.safetensors")]
    shipped = {f"photo2strokes/model/{name}" for name in (*models, "builtin/README.md", "masks/head.safetensors")}
    data = [*ROOT.glob("model/builtin/pens/*.safetensors"), *ROOT.glob("jobs/common/demo_photos/*.webp")]
    assert len(data) == 9
    assert packed == expected | shipped | {f"photo2strokes/{file.relative_to(ROOT)}" for file in data}
    assert expected == {file.relative_to(copy.parent).as_posix() for file in copy.rglob("*.py")}
