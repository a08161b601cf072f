import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from photo2strokes import InputError, Sketch, Sketcher
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from tests.support.helpers import assert_refused, command, train_locally, unmarked


@pytest.fixture
def photos(raw_files):
    return sorted(Path(raw_files[0]).iterdir())


def test_a_drawing_depends_on_its_photo_and_seed_and_not_on_the_batch(trained, photos, tmp_path):
    sketcher = Sketcher.load(trained)
    alone = sketcher.draw(photos[3], seed=5)
    assert alone.point_count > 2
    command("draw", *photos[:6], "--model", trained, "--out", tmp_path / "all", "--seed", 5)
    assert unmarked(tmp_path / "all" / "00003.svg") == alone.svg()
    assert alone.svg() not in (sketcher.draw(photos[3], seed=6).svg(), sketcher.draw(photos[4], seed=5).svg())
    for source in (photos[3].read_bytes(), Image.open(photos[3]), np.asarray(Image.open(photos[3]))):
        assert sketcher.draw(source, seed=5).svg() == alone.svg()


def test_helper_processes_draw_what_one_process_does(photos, monkeypatch):
    monkeypatch.setattr("photo2strokes.sketcher.usable_cores", lambda: 2)
    sketcher, drawn_here, draw = Sketcher.load(device="cpu"), [], Sketcher.draw
    expected = [sketcher.draw(photo, seed=2).svg() for photo in photos[:3]]
    monkeypatch.setattr(Sketcher, "draw", lambda *given, **how: drawn_here.append(1) or draw(*given, **how))
    with closing(sketcher.draw_all(photos[:3] * 10_000, seed=2)) as drawings:
        for index, sketch in enumerate(drawings):
            assert sketch.svg() == expected[index % 3]
            if index > len(drawn_here) + 6:
                return
    pytest.fail("no helper drew")


def test_the_command_draws_what_python_does(trained, photos, tmp_path):
    style = ["--detail", 0.7, "--tries", 3, "--temperature", 0.9]
    assert command("draw", photos[0], "--model", trained, "--out", tmp_path / "a.svg", "--seed", 2, *style).status == 0
    assert (
        unmarked(tmp_path / "a.svg")
        == Sketcher.load(trained).draw(photos[0], seed=2, detail=0.7, tries=3, temperature=0.9).svg()
    )


def test_a_real_folder_gets_one_drawing_a_photo(trained, photos, tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name, photo in zip(["a.PNG", "a.jpg", "a-2.png", "deep/é 1.2.png"], photos, strict=False):
        shutil.copy(photo, tmp_path / "in" / name)
    (tmp_path / "in" / "bad.png").write_text("no")
    (tmp_path / "in" / ".DS_Store").write_text("no")

    result = command("draw", tmp_path / "in", "--model", trained, "--out", tmp_path / "out", "--json")
    assert (result.status, result.facts["drawn"]) == (1, 4)
    assert "bad.png: not an image" in result.err
    drawn = {str(file.relative_to(tmp_path / "out")): file.read_bytes() for file in (tmp_path / "out").rglob("*.svg")}
    assert set(drawn) == {"a.svg", "a-2.svg", "a-3.svg", "deep/é 1.2.svg"}
    assert len({unmarked(tmp_path / "out" / name) for name in drawn}) == 4
    assert all(parse_svg(content).strokes for content in drawn.values())

    command("draw", tmp_path / "in", "--model", trained, "--out", tmp_path / "all.ndjson")
    rows = [json.loads(line) for line in (tmp_path / "all.ndjson").read_text().splitlines()]
    assert sorted(row["key_id"] for row in rows) == ["a", "a-2", "a-3", "é 1.2"]


def test_imagine_writes_a_photo_for_each_sketch_inside_its_folder(trained, tmp_path):
    rows = [{"key_id": "../up", "drawing": [[[0, 9, 9], [0, 0, 9]]]}, {"key_id": 7, "drawing": [[[0, 1], [0, 9]]]}]
    (tmp_path / "s.ndjson").write_text("\n".join(map(json.dumps, rows)))
    assert command("imagine", tmp_path / "s.ndjson", "--model", trained, "--out", tmp_path / "out").status == 0
    images = {file.name: np.asarray(Image.open(file)) for file in (tmp_path / "out").iterdir()}
    assert {name: image.shape for name, image in images.items()} == {"___up.png": (64, 64, 3), "7.png": (64, 64, 3)}
    assert not np.array_equal(*images.values())


def test_mistakes_are_refused_in_one_line_and_overwrite_nothing(trained, photos, tmp_path):
    out, photo = tmp_path / "kept.svg", shutil.copy(photos[0], tmp_path / "photo.png")
    Sketch.from_strokes([[(1, 2), (3, 4)]]).save(out)
    kept = out.read_bytes()
    cut = shutil.copytree(trained, tmp_path / "cut")
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:-9])
    for arguments, words in [
        ([photo, "--model", tmp_path / "gone"], ["gone is not a model"]),
        ([photo, "--model", "models:/nobody@champion"], ["models:/nobody@champion", "no model has been trained"]),
        ([photo, "--model", cut], ["model.safetensors"]),
        ([tmp_path / "gone.jpg"], ["gone.jpg", "no such file"]),
        ([out], ["kept.svg", "overwritten"]),
        ([photo, "--out", photo], ["photo.png", "overwritten"]),
        ([cut / "config.json"], ["config.json", "not an image"]),
        ([photo, photos[1]], ["one drawing, not 2"]),
        ([photo, "--out", tmp_path / "a.pdf"], ["a.pdf", ".svg"]),
        ([photo, "--temperature", 0], ["temperature"]),
        ([photo, "--detail", 1.5], ["detail must be from 0 to 1"]),
        ([photo, "--detail", "nan"], ["detail must be from 0 to 1"]),
        ([photo, "--tries", 0], ["tries must be"]),
        ([photo, "--tries", 10**6], ["tries must be"]),
        ([photo, "--seed", -1], ["seed"]),
    ]:
        assert_refused(command("draw", "--model", trained, "--out", out, *arguments), *words)
    assert out.read_bytes() == kept
    assert photo.read_bytes() == photos[0].read_bytes()


def test_a_paper_model_draws_but_refuses_the_options_that_it_would_ignore(data, photos):
    sketcher = Sketcher(train_locally(data, steps=80)[0])
    assert sketcher.draw(photos[0]).svg() != sketcher.draw(photos[0], temperature=1).svg()
    for option in ({"detail": 1}, {"tries": 4}):
        with pytest.raises(InputError, match="spatial"):
            sketcher.draw(photos[0], **option)


def test_a_model_that_never_saw_a_photo_does_not_draw_one(sketches_only, tmp_path):
    train_locally(sketches_only, steps=1)[0].save(str(tmp_path))
    with pytest.raises(InputError, match="sketches alone"):
        Sketcher.load(tmp_path)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from photo2strokes.jobs import cli; cli.parser()", {"torch", "numpy", "ray", "mlflow"}),
        (
            "from photo2strokes import Sketcher; Sketcher.load(sys.argv[1]).draw(sys.argv[2])",
            {
                "ray",
                "mlflow",
                "webdataset",
                "shapely",
                "svgelements",
                "skimage",
                "matplotlib",
                "photo2strokes.model.evaluation",
            },
        ),
    ],
)
def test_what_is_not_needed_is_not_imported(code, unwanted, trained, photos):
    script = f"import sys; {code}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, trained, photos[0]], check=True, capture_output=True, text=True
    )
    assert not unwanted & set(loaded.stdout.split())
