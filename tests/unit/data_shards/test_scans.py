import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.scans import read_scan
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches.pages import drawings_on
from photo2strokes.data_shards.sketches.sketch import Sketch
from tests.support.helpers import SHARED_DATA, assert_refused, command, public_data

ANGLES = np.linspace(0, 2 * np.pi, 80)
RING = 0.5 + 0.4 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
DRAWING = [RING, [(0.3, 0.3), (0.7, 0.7)], [(0.3, 0.7), (0.7, 0.3)], [(0.5, 0.1), (0.5, 0.25)], [(0.25, 0.5)]]


def page(strokes=DRAWING, side=400, pen=0.008):
    return 255 - raster.ink([np.float32(stroke) for stroke in strokes], side, pen)


def as_photographed(paper):
    light = np.linspace(0.55, 0.95, len(paper))
    noisy = (60 + 0.76 * paper) * light + np.random.default_rng(0).normal(0, 3, paper.shape)
    return cv2.imencode(".jpg", noisy.clip(0, 255).astype(np.uint8))[1].tobytes()


def on_nothing(paper):
    Image.fromarray(np.dstack([np.zeros_like(paper), 255 - paper])).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.mark.parametrize(
    ("side", "pen", "saved"),
    [
        (400, 0.004, raster.encode_png),
        (400, 0.02, raster.encode_png),
        (2000, 0.006, as_photographed),
        (300, 0.01, on_nothing),
    ],
)
def test_a_scan_gives_back_the_centre_lines_whole_and_the_outline_first(side, pen, saved):
    sketch = read_scan(saved(page(side=side, pen=pen)))
    assert sketch.size == (side, side)
    strokes = sketch.transformed(1 / side, 0, (1, 1)).simplified(0.004, 999).strokes
    lengths = [stroke_length(stroke) for stroke in strokes]
    assert lengths[0] == pytest.approx(2 * np.pi * 0.4, rel=0.02)
    # The cross is two strokes that pass through each other, the stub stops on the ring, and the dot survives.
    np.testing.assert_allclose(sorted(lengths[1:]), [0, 0.15, 0.566, 0.566], atol=0.03)
    off_centre = raster.distance_to(page(side=400, pen=0.004) < 200)[raster.ink(strokes, 400, 0.001) > 100]
    assert off_centre.max() < 4 and off_centre.mean() < 1


def test_the_table_around_a_photographed_sheet_is_no_ink():
    table = cv2.resize(np.random.default_rng(0).integers(40, 140, (200, 8), np.uint8), (1200, 900))
    aslant = cv2.getPerspectiveTransform(
        np.float32([(0, 0), (400, 0), (400, 400), (0, 400)]),
        np.float32([(310, 90), (950, 130), (1010, 820), (220, 780)]),
    )
    picture = cv2.warpPerspective(page() // 10 * 9, aslant, (1200, 900), table, borderMode=cv2.BORDER_TRANSPARENT)
    strokes = [cv2.perspectiveTransform(s[None], np.linalg.inv(aslant))[0] / 400 for s in read_scan(picture).strokes]
    lengths = [stroke_length(stroke) for stroke in Sketch(tuple(strokes)).simplified(0.004, 999).strokes]
    np.testing.assert_allclose(sorted(lengths), [0, 0.15, 0.566, 0.566, 2 * np.pi * 0.4], atol=0.04)


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (np.full((99, 99), 250, np.uint8), "no lines"),
        (np.pad(np.full((60, 60), 30, np.uint8), 20, constant_values=255), "no lines"),
        (np.minimum(page(), np.pad(np.full((200, 200), 30, np.uint8), 100, constant_values=255)), "not a drawing"),
        (np.random.default_rng(0).integers(0, 255, (500, 500), np.uint8), "not a drawing"),
        (np.where(np.random.default_rng(0).random((700, 700)) < 0.03, 0, 255).astype(np.uint8), "too many"),
    ],
)
def test_what_is_no_line_drawing_is_named(pixels, words, tmp_path):
    (tmp_path / "a.png").write_bytes(raster.encode_png(pixels))
    with pytest.raises(InputError, match=rf"a\.png: .*({words})"):
        read_scan(str(tmp_path / "a.png"))


def test_pack_takes_scans_but_not_the_preview_of_an_svg(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / "in" / f"{number}.PNG").write_bytes(raster.encode_png(page([RING * (1, 1 - number / 9)])))
    Sketch.from_strokes(DRAWING).save(tmp_path / "in" / "0.svg")
    assert sorted(len(item.sketch.strokes) for item in sketch_files.read_sketches([str(tmp_path / "in")])) == [
        1
    ] * 5 + [5]
    assert command("pack", "--sketches", tmp_path / "in", "--out", tmp_path / "set").status == 0


def test_a_hairline_on_a_large_page_survives():
    paper = cv2.circle(np.full((3508, 2480), 255, np.uint8), (1200, 1700), 900, 60)
    (ring,) = read_scan(paper).strokes
    np.testing.assert_allclose(np.hypot(*(ring - (1200, 1700)).T), 900, atol=8)


def test_photos_inside_the_sketches_folder_stay_photos(raw_files):
    source = sources.from_files(raw_files[0], [str(Path(raw_files[0]).parent)])
    assert [type(sketch_files.read_entry(entry)) for entry in source.sketches] == [sources.NamedSketch] * 80


def test_photos_are_not_taken_for_scans(raw_files):
    assert {type(item) for item in sketch_files.read_sketches([raw_files[0]])} == {InputError}


def test_imagine_never_overwrites_a_scan(trained, tmp_path):
    (tmp_path / "a.png").write_bytes(scan := raster.encode_png(page()))
    for given in (tmp_path, tmp_path / "a.png"):
        assert_refused(command("imagine", given, "--model", trained, "--out", given), "a.png", "overwritten")
    assert (tmp_path / "a.png").read_bytes() == scan


@public_data
def test_peoples_scans_keep_their_ink_in_about_as_many_strokes_as_people_use():
    counts = []
    for file in sorted((SHARED_DATA / "shoes" / "scans").iterdir())[::20]:
        sketch, ink = read_scan(str(file)), np.asarray(Image.open(file).convert("L")) < 128
        traced = raster.ink([stroke / len(ink) for stroke in sketch.strokes], len(ink), 0.002) > 50
        assert (raster.distance_to(traced)[ink] < 5).mean() > 0.97, file
        assert (raster.distance_to(ink)[traced] < 3).mean() > 0.97, file
        counts.append(len(sketch.strokes))
    assert 6 <= np.median(counts) <= 16


def test_a_lone_drawing_with_detached_parts_is_not_split():
    rings = (np.float32([(x, 100), (x + 8, 100), (x + 4, 108), (x, 100)]) for x in (100, 109))
    assert len(drawings_on(Sketch(tuple(rings), (210, 297)))) == 1


@pytest.mark.parametrize("border", [245, 30])
def test_a_scanned_page_is_cut_into_its_drawings_and_each_keeps_its_separate_parts(tmp_path, border):
    page = cv2.rectangle(np.full((1450, 1000), 245, np.uint8), (20, 20), (980, 1430), border, 4)
    for y, x in ((250, 250), (270, 720), (800, 300), (1150, 700)):
        cv2.circle(page, (x, y), 170, 30, 4)
        cv2.line(page, (x - 50, y), (x + 50, y), 30, 4)  # far inside the ring
        cv2.line(page, (x - 15, y + 235), (x + 15, y + 235), 30, 4)  # a small mark beside it
    cv2.imwrite(str(tmp_path / "page.png"), page)
    assert command("convert", tmp_path / "page.png", "--split", "--out", tmp_path / "all.ndjson").status == 0
    found = list(sketch_files.read_sketches([str(tmp_path / "all.ndjson")]))
    assert [item.name for item in found] == [f"page-{number}" for number in range(1, 5)]
    for item in found:
        assert len(item.sketch.strokes) == 3
        np.testing.assert_allclose(np.ptp(item.sketch.rows()[:, :2], axis=0), (340, 405), atol=8)
