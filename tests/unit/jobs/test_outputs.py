"""The formats that drawings are written in, and `convert`."""

import io
import json
import shutil
import unicodedata
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest
import svgelements
from PIL import Image, ImageSequence

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from photo2strokes.data_shards.formats.writers.drawing_format import DrawingFormat
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.jobs.common.outputs import DistinctNames
from tests.support.helpers import assert_refused, command

SKETCH = Sketch((np.float32([(10, 20), (150, 20), (150, 80)]), np.float32([(50, 60)])), (200, 100))


def read(path):
    return [item.sketch for item in sketch_files.read_sketches([str(path)])]


def random_sketch(random):
    lengths = random.choice([1, 2, 5, 40], random.integers(2, 8))
    strokes = [random.uniform(100, 400, 2) + random.normal(0, 6, (length, 2)).cumsum(0) for length in lengths]
    return Sketch(Sketch.from_strokes(strokes).strokes, (500, 500))


@pytest.mark.parametrize("suffix", ["svg", "ndjson", "npz"])
@pytest.mark.parametrize("seed", range(10))
def test_a_drawing_comes_back_stroke_for_stroke(suffix, seed, tmp_path):
    sketch = random_sketch(np.random.default_rng(seed))
    sketch.save(tmp_path / f"a.{suffix}")
    (back,) = read(tmp_path / f"a.{suffix}")
    for ours, theirs in zip(sketch.strokes, back.strokes, strict=True):
        nearest = np.linalg.norm(ours[:, None] - theirs, axis=2)  # a curve comes back with more points
        assert nearest.min(1).max() < 0.02 and (np.diff(nearest.argmin(1)) >= 0).all()
        assert raster.stroke_length(theirs) == pytest.approx(raster.stroke_length(ours), rel=0.02, abs=1e-3)
        assert suffix == "svg" or len(theirs) == len(ours)


def test_an_svg_curves_through_gentle_bends_and_keeps_corners():
    angles = np.linspace(0, np.pi, 9)
    arc = Sketch((np.float32(100 + 80 * np.column_stack([np.cos(angles), np.sin(angles)])),), (200, 200))
    (path,) = (e for e in svgelements.SVG.parse(io.StringIO(arc.svg())).elements() if isinstance(e, svgelements.Path))
    middles = np.array([tuple(segment.point(0.5)) for segment in path[2:-1]])
    assert abs(np.hypot(*(middles - 100).T) - 80).max() < 0.15  # a chord's middle is 1.5 inside
    assert '<path d="M10 20L150 20L150 80"/>\n<path d="M50 60L50 60"/>' in SKETCH.svg()


@pytest.mark.parametrize(("page", "size"), [("a4", (210, 297)), ("A5-landscape", (210, 148)), ("300x90mm", (300, 90))])
def test_a_plotters_svg_is_in_millimetres_with_the_drawing_centred_inside_the_margins(page, size):
    text = SKETCH.svg(page=page)
    assert [ElementTree.fromstring(text).get(side) for side in ("width", "height")] == [f"{side}mm" for side in size]
    points = parse_svg(text.encode()).rows()[:, :2] * 25.4 / 96
    np.testing.assert_allclose(points.min(0) + points.max(0), size, atol=0.05)
    assert points.min() == pytest.approx(0.07 * min(size), abs=0.05)
    assert np.divide(*np.ptp(points, axis=0)) == pytest.approx(140 / 60, rel=1e-3)


def test_a_gif_draws_on_and_rests_on_the_whole_drawing(tmp_path):
    for suffix in ("gif", "png"):
        SKETCH.save(tmp_path / f"a.{suffix}")
    frames = [
        (np.asarray(f.convert("L")), f.info["duration"]) for f in ImageSequence.Iterator(Image.open(tmp_path / "a.gif"))
    ]
    ink = [(pixels < 128).sum() for pixels, _ in frames]
    assert len(frames) > 50 and ink == sorted(ink) and ink[0] < 0.05 * ink[-1] and frames[-1][1] >= 2000
    png = np.asarray(Image.open(tmp_path / "a.png"))
    assert png.shape == (512, 1024)
    assert (png[102, 400], png[307, 256], png[300, 500]) == (0, 0, 255)  # the line, the dot, paper
    assert abs(frames[-1][0] - png[::2, ::2].astype(int)).mean() < 2


def test_a_notebook_gets_a_small_svg_on_white():
    root = ElementTree.fromstring(SKETCH.transformed(40, 0, (8000, 4000))._repr_svg_())
    assert (root.get("width"), root.get("height"), root.get("style"), len(root)) == ("320", "160", "background:#fff", 2)


def test_convert_gives_sketch_rnn_its_three_arrays_and_keeps_the_order(raw_files, tmp_path):
    assert command("convert", raw_files[1], "--out", tmp_path / "a.npz", "--json").facts["converted"] == 80
    arrays = np.load(tmp_path / "a.npz", allow_pickle=True)
    assert {name: len(arrays[name]) for name in arrays} == {"train": 72, "valid": 4, "test": 4}
    command("convert", tmp_path / "a.npz", "--out", tmp_path / "a.ndjson")
    for ours, theirs in zip(read(tmp_path / "a.ndjson"), read(raw_files[1]), strict=True):
        np.testing.assert_allclose(ours.rows(), theirs.rows(), atol=1e-3)


def test_an_npz_holds_what_numpy_would_have_saved(tmp_path):
    sketches = [random_sketch(np.random.default_rng(seed)) for seed in range(300)]  # more than a short memo holds
    with (tmp_path / "a.npz").open("wb") as file:
        DrawingFormat(".npz").write_many(file, (("", sketch.strokes) for sketch in sketches))
    arrays = np.load(tmp_path / "a.npz", allow_pickle=True, encoding="latin1")  # as sketch-rnn loads it
    assert [(arrays[name].shape, arrays[name].dtype) for name in arrays] == [((n,), object) for n in (270, 15, 15)]
    for rows, sketch in zip(np.concatenate(list(arrays.values())), sketches, strict=True):
        np.testing.assert_allclose(np.column_stack([rows[:, :2].cumsum(0), rows[:, 2]]), sketch.rows(), atol=1e-3)


@pytest.mark.parametrize("out", ["all.ndjson", "all.npz", "folder"])
def test_convert_holds_one_sketch_at_a_time(out, raw_files, tmp_path, monkeypatch):
    alive, most, read_entry = weakref.WeakSet(), [0], sketch_files.read_entry

    def counting(entry):
        alive.add((item := read_entry(entry)).sketch)
        most[0] = max(most[0], len(alive))
        return item

    monkeypatch.setattr(sketch_files, "read_entry", counting)
    assert command("convert", raw_files[1], "--out", tmp_path / out, "--json").facts["converted"] == 80
    assert 0 < most[0] <= 3


def test_convert_mirrors_a_real_folder_frames_its_drawings_and_names_the_bad_file(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    SKETCH.save(tmp_path / "in" / "deep" / "é <b>.1.SVG")
    SKETCH.transformed(1, -500, SKETCH.size).save(tmp_path / "in" / "below.npz")
    rows = (json.dumps({"key_id": key, "drawing": [[[0, 9], [0, 9]]]}) for key in ("../up", "same", "SAME"))
    (tmp_path / "in" / "rows.ndjson").write_text("\n".join(rows))
    (tmp_path / "in" / "bad.npz").write_text("no")
    (tmp_path / "in" / ".DS_Store").write_text("no")

    result = command("convert", tmp_path / "in", "--out", tmp_path / "out", "--animated")
    assert result.status == 1 and "bad.npz: File is not a zip file" in result.err
    files = {str(file.relative_to(tmp_path / "out")): file for file in (tmp_path / "out").rglob("*.svg")}
    assert set(files) == {"deep/é <b>.1.svg", "below-train-0.svg", "___up.svg", "same.svg", "SAME-2.svg"}
    for file in files.values():
        sketch = parse_svg(file.read_bytes())
        assert "@keyframes" in file.read_text()
        assert (sketch.rows()[:, :2] > 0).all() and (sketch.rows()[:, :2] < sketch.size).all()


@pytest.mark.parametrize("out", ["notes", "notes/deeper/a.svg"])
def test_a_file_where_a_folder_should_be_is_named_and_kept(out, tmp_path):
    SKETCH.save(tmp_path / "a.svg")
    (tmp_path / "notes").write_text("mine")
    assert_refused(command("convert", tmp_path / "a.svg", "--out", tmp_path / out), "notes is a file, not a folder")
    assert (tmp_path / "notes").read_text() == "mine"


def test_convert_refuses_mistakes_and_overwrites_no_input(tmp_path):
    SKETCH.save(source := tmp_path / "a.svg")
    other, before = shutil.copy(source, tmp_path / "b.SVG"), source.read_bytes()
    for arguments, words in [
        ([source, "--out", source], "overwritten"),
        ([f"file://{source}", "--out", tmp_path], "overwritten"),
        ([other, "--out", tmp_path], "overwritten"),
        ([source, other, "--out", tmp_path / "a.gif"], "one drawing, not 2"),
        ([source, "--out", tmp_path / "a.png", "--page", "a4"], "only an SVG"),
        ([source, "--out", tmp_path / "c.svg", "--page", "a9"], "WIDTHxHEIGHT"),
        ([source, "--out", tmp_path / "c.svg", "--format", "gif"], "does not fit"),
    ]:
        assert_refused(command("convert", *arguments), words)
    assert source.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("seed", range(10))
def test_names_differ_on_any_disk_and_the_first_of_each_is_kept(seed):
    stems = np.random.default_rng(seed).choice(["a", "A", "a-2", "a-3", "A-2-2", "\u00e9", "e\u0301"], 30).tolist()
    names = list(map(DistinctNames(stems).take, stems))
    seen = [[unicodedata.normalize("NFC", name).lower() for name in each] for each in (stems, names)]
    assert len(set(seen[1])) == 30
    assert all(names[seen[0].index(stem)] == stems[seen[0].index(stem)] for stem in seen[0])
