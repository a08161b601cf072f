"""Files as people save them give the drawing of a plain file that shows the same. See awkward/README.md."""

import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from photo2strokes import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.scans import read_scan
from photo2strokes.data_shards.photos.bars import inside_bars
from photo2strokes.data_shards.photos.images import turned
from photo2strokes.data_shards.photos.photo import read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from tests.support.helpers import command, ink_distance

AWKWARD = Path(__file__).parents[2] / "awkward"
SKETCHES, PHOTOS = (
    sorted(file.name.partition(".")[0] for file in (AWKWARD / kind).glob("*.clean.*"))
    for kind in ("sketches", "photos")
)
PREPROCESSING = Preprocessing(128)
MUG, CLUTTERED = (Image.open(AWKWARD / "photos" / f"{name}.clean.png") for name in ("black-bars", "mask-polarity"))
MASK = Image.open(AWKWARD / "masks" / "mask-polarity.clean.png")
BOAT = np.asarray(Image.open(AWKWARD / "sketches" / "specks.clean.png").convert("L"))


def saved(image, format="PNG", orientation=1, **options):
    (exif := Image.Exif())[0x0112] = orientation
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer := io.BytesIO(), format, **options, **({"exif": exif} if orientation > 1 else {}))
    return buffer.getvalue()


def assert_same_photo(ours, expected, shift=(0, 0)):
    assert np.abs(ours.pixels.astype(int) - expected.pixels).mean() < 3
    np.testing.assert_allclose([*ours.corner, ours.side], [*np.add(expected.corner, shift), expected.side], atol=2.5)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = shutil.copytree(AWKWARD, tmp_path_factory.mktemp("awkward") / "files")
    (folder / "photos" / "symlink").symlink_to("../elsewhere")
    masked = ("draw", *(folder / "photos").glob("mask-*"), "--mask", folder / "masks")
    for arguments in (
        ("draw", folder / "photos", "--out", folder / "a.ndjson"),
        (*masked, "--out", folder / "b.ndjson"),
    ):
        result = command(*arguments)
        assert (result.status, result.err) == (0, "")
    return {item.name: item.sketch for item in sketch_files.read_sketches([f"{folder}/a.ndjson", f"{folder}/b.ndjson"])}


def test_all_cases_are_there():
    assert (len(SKETCHES), len(PHOTOS)) == (20, 12)


@pytest.mark.parametrize("case", SKETCHES)
def test_a_sketch_reads_like_its_clean_twin(case):
    one, other = (
        item.sketch for item in sketch_files.read_sketches(list(map(str, AWKWARD.glob(f"sketches/{case}.*"))))
    )
    assert ink_distance(one, other) < 0.5
    fewer = {"icon-outlined": 1, "dense-png": 15}.get(case, 0)  # traced lines that end at one place become one
    assert abs(len(one.strokes) - len(other.strokes)) <= fewer


@pytest.mark.parametrize("case", PHOTOS)
@pytest.mark.slow
def test_a_photo_is_drawn_like_its_clean_twin(case, drawn):
    one, other = drawn[case], drawn[f"{case}.clean"]
    assert ink_distance(one, other) < 2.5 and 0.5 <= len(one.strokes) / len(other.strokes) <= 2


JPEGS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"subsampling": 0, "optimize": True}]


@pytest.mark.parametrize("options", JPEGS)
def test_a_jpeg_may_lack_its_end_marker_but_no_data(options):
    whole = saved(CLUTTERED, "JPEG", **options)
    for content in (whole[:-1], whole[:-2], whole + b"trailer", whole[:-2] + bytes(50)):
        assert np.array_equal(
            read_photo(content, PREPROCESSING, MASK).pixels, read_photo(whole, PREPROCESSING, MASK).pixels
        )
    last_scan = whole.rindex(b"\xff\xda")
    for end in range(last_scan + 20, len(whole) - 20, 23):
        with pytest.raises(InputError, match="truncated"):
            read_photo(whole[:end], PREPROCESSING, MASK)


@pytest.mark.parametrize(("suffix", "format"), [("gif", "GIF"), ("ppm", "PPM"), ("jp2", "JPEG2000"), ("HIF", "HEIF")])
def test_rarer_formats_in_a_folder_are_drawn(suffix, format, tmp_path):
    (tmp_path / f"a.{suffix}").write_bytes(saved(MUG, format))
    assert command("draw", tmp_path, "--out", tmp_path / "out", "--json").facts["drawn"] == 1
    assert_same_photo(read_photo(tmp_path / f"a.{suffix}", PREPROCESSING), read_photo(MUG, PREPROCESSING))


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("bars", "colour"),
    [
        ((0, 37, 0, 37), "black"),
        ((61, 0, 61, 0), "black"),
        ((0, 21, 0, 0), "black"),
        ((0, 3, 0, 50), "#101014"),
        ((30, 30, 30, 30), "black"),
        ((45, 0, 45, 0), "grey"),
        ((0, 45, 0, 45), "navy"),
    ],
)
def test_bars_are_left_out_and_the_strokes_still_lie_on_the_object(bars, colour, format):
    barred = saved(ImageOps.expand(MUG, bars, colour), format, quality=90)
    inside = ImageOps.crop(Image.open(io.BytesIO(barred)), tuple(side + 2 for side in bars))
    assert_same_photo(read_photo(barred, PREPROCESSING), read_photo(inside, PREPROCESSING), np.add(bars[:2], 2))


@pytest.mark.parametrize("colour", ["black", "white"])
def test_bars_around_clutter_are_found_too(colour):
    rows, columns = inside_bars(np.asarray(ImageOps.expand(CLUTTERED, (0, 40), colour)))
    assert (rows, columns) == (slice(42, 230), slice(0, 256))


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize("box", [np.s_[40:160, 20:236], np.s_[40:160, :], np.s_[:, 100:140]])
def test_a_background_around_a_box_is_no_bar(background, box):
    pixels = np.full((200, 256, 3), background, np.uint8)
    pixels[box] = (200, 60, 40)
    assert inside_bars(pixels) == (slice(0, 200), slice(0, 256))


def test_an_object_that_touches_the_edges_keeps_all_its_parts():
    book, table = np.full((2, 200, 256, 3), 255, np.uint8)
    book[:, 60:190], book[80:120, 100:150] = (30, 80, 160), (250, 210, 0)
    table[:20] = table[:, 20:40] = table[:, 216:236] = 0
    assert inside_bars(book) == inside_bars(table) == (slice(0, 200), slice(0, 256))


def test_a_glass_on_a_clear_background_is_no_haze():
    glass = np.dstack([np.zeros((192, 256, 3)), np.asarray(MASK) // 255 * 28]).astype(np.uint8)
    glass[90:110, 110:130, 3] = 255
    assert read_photo(glass, PREPROCESSING).side == pytest.approx(
        read_photo(CLUTTERED, PREPROCESSING, MASK).side, abs=2
    )


@pytest.mark.parametrize(("haze", "opaque"), [(1, 255), (30, 255), (8, 120)])
def test_haze_around_a_cut_out_is_transparent(haze, opaque):
    alpha, noise = np.asarray(MASK) // 255 * opaque, np.random.default_rng(0).integers(1, haze + 1, MASK.size[::-1])
    clean, hazy = (np.dstack([CLUTTERED, each]).astype(np.uint8) for each in (alpha, np.maximum(alpha, noise)))
    assert np.array_equal(read_photo(hazy, PREPROCESSING).pixels, read_photo(clean, PREPROCESSING).pixels)


@pytest.mark.parametrize(
    "mask",
    [
        lambda values: saved(255 - values, "JPEG", quality=80),
        lambda values: saved(np.uint8(values < 128)),
        lambda values: saved(Image.fromarray(values < 128)),
        lambda values: saved(np.dstack([0 * values, 255 - values])),  # a hole in an opaque sheet
        lambda values: saved(np.maximum(values, 64)),
        lambda values: saved(np.where(cv2.erode(values, None) > 127, 1, values // 128 * 255).astype(np.uint8)),  # VOC
        lambda values: saved(np.where(values[..., None] > 127, np.uint8([0, 255, 0]), np.uint8(255))),
        lambda values: saved(np.where(values[..., None] > 127, np.uint8([253, 231, 37]), np.uint8([68, 1, 84]))),
        lambda values: saved((values > 127) * np.where(np.arange(256) < 120, 1, 15).astype(np.uint8)),  # labels
    ],
)
def test_a_mask_shows_the_same_object_in_any_polarity(mask):
    assert_same_photo(
        read_photo(CLUTTERED, PREPROCESSING, mask(np.asarray(MASK))), read_photo(CLUTTERED, PREPROCESSING, MASK)
    )


def test_a_white_object_that_reaches_most_of_the_border_is_not_inverted():
    close_up = cv2.circle(np.zeros((192, 192), np.uint8), (96, 96), 120, 255, -1)
    pixels = read_photo(np.full((192, 192, 3), 40, np.uint8), PREPROCESSING, close_up).pixels
    assert (pixels[64, 64, 0], pixels[11, 11, 0]) == (40, 255)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("box", [(0, 0, 256, 192), (30, 0, 222, 192)], ids=["oblong", "square"])
@pytest.mark.parametrize(("is_upright", "is_tagged"), [(False, False), (False, True), (True, False), (True, True)])
def test_a_mask_is_turned_like_its_photo_whatever_a_tool_did_to_it(orientation, box, is_upright, is_tagged):
    photo, mask = CLUTTERED.crop(box), MASK.crop(box)
    stored = saved(turned(photo, orientation, back=True), orientation=orientation)
    its_mask = saved(
        mask if is_upright else turned(mask, orientation, back=True), "PNG", orientation if is_tagged else 1
    )
    assert np.array_equal(
        read_photo(stored, PREPROCESSING, its_mask).pixels, read_photo(photo, PREPROCESSING, mask).pixels
    )


def dusty(paper, count, radii):
    random, paper = np.random.default_rng(0), paper.copy()
    clear = np.argwhere(raster.distance_to(paper < 200) > 4 * max(radii) + 8)
    for y, x in random.choice(clear, count):
        cv2.circle(paper, (int(x), int(y)), int(random.choice(radii)), int(random.integers(0, 90)), -1)
    return paper


@pytest.mark.parametrize(
    "scan",
    [
        lambda: dusty(BOAT, 3, [0]),
        lambda: dusty(BOAT, 3000, [0]),
        lambda: dusty(BOAT, 60, [1, 2]),
        lambda: dusty(cv2.resize(BOAT, None, fx=4, fy=4), 150, [1, 2, 5]),
        lambda: dusty(255 - BOAT, 0, [0]),
        lambda: 255 - dusty(BOAT, 80, [0, 1]),
        lambda: saved(np.where(BOAT[..., None] < 128, np.uint8([235, 240, 255]), np.uint8([20, 60, 140])), "JPEG"),
        lambda: np.uint8((255 - BOAT) * 0.6 + np.linspace(20, 90, len(BOAT))),  # chalk, in uneven light
        lambda: np.dstack([np.full_like(BOAT, 255)] * 3 + [255 - BOAT]),
    ],
)
def test_a_scan_gives_the_drawing_alone_on_any_paper(scan):
    sketch = read_scan(scan())
    assert len(sketch.strokes) == 6 and ink_distance(sketch, read_scan(BOAT)) < 0.5


def test_the_pens_own_dots_outlast_the_dust():
    dotted = BOAT.copy()
    for dot in ((200, 210), (330, 470), (620, 200)):
        cv2.circle(dotted, dot, 3, 0, -1)
    assert len(read_scan(dusty(dotted, 80, [0, 1])).strokes) == 9


def test_stars_that_the_pen_drew_around_the_drawing_stay():
    starry = BOAT.copy()
    for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        cv2.circle(starry, (int(350 + 320 * np.cos(angle)), int(350 + 320 * np.sin(angle))), 4, 0, -1)
    assert len(read_scan(starry).strokes) == 18


def test_a_dense_grid_is_read_line_by_line():
    paper = np.full((760, 760), 255, np.uint8)
    paper[30:730:10, 20:740] = paper[20:740, 30:730:10] = 0
    assert len(read_scan(paper).strokes) == 140
