"""Finding the object."""

import cv2
import numpy as np
import pytest
from PIL import Image

from photo2strokes import Sketcher
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.photos.photo import read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.model.masks import find_subject
from tests.support.helpers import command, unmarked

PREPROCESSING = Preprocessing(image_size=128)
Y, X = np.mgrid[:400, :600] / 400
SHAPE = np.zeros((400, 600), np.uint8)
for corners in ([(330, 70), (350, 310)], [(330, 180), (480, 205)], [(460, 180), (480, 310)], [(330, 270), (480, 280)]):
    cv2.rectangle(SHAPE, *corners, 255, -1)  # a chair from the side, off centre, with a closed hole
SHADOW = 1 - 0.4 * cv2.GaussianBlur(
    cv2.ellipse(np.zeros((400, 600)), (430, 315), (130, 22), 0, 0, 360, 1, -1), (0, 0), 12
)
BACKGROUNDS = {
    "white": 255 + 0 * X,
    "blue": np.dstack([0 * X + channel for channel in (60, 110, 200)]),
    "black": 0 * X,
    "graded": np.dstack([250 - 90 * Y, 245 - 80 * Y, 230 - 60 * Y + 10 * X]),
    "white above a grey floor": 255 - 150 * (Y - 0.6).clip(0),
    "vignette": 240 - 70 * ((X - 0.75) ** 2 + (Y - 0.5) ** 2),
    "grainy": 200 + np.random.default_rng(0).normal(0, 7, (400, 600, 3)),
    "shadow on white": 255 * SHADOW,
    "shadow on graded": np.dstack([(240 - 60 * Y) * SHADOW * tint for tint in (1, 0.95, 0.85)]),
}


def picture(backdrop, colour=(170, 60, 40)):
    return np.where(SHAPE[..., None], colour, np.atleast_3d(backdrop)).clip(0, 255).round().astype(np.uint8)


def clutter():
    patches = np.random.default_rng(0).uniform((0, 80, 0), (90, 220, 160), (20, 30, 3))
    return cv2.resize(patches, (600, 400), interpolation=cv2.INTER_NEAREST)


def assert_is_the_chair(photo):
    expected = read_photo(picture(BACKGROUNDS["white"]), PREPROCESSING)
    ours, theirs = (background.foreground(each.pixels) > 0 for each in (photo, expected))
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.85
    np.testing.assert_allclose([*photo.corner, photo.side], [*expected.corner, expected.side], atol=6)


@pytest.mark.parametrize("name", BACKGROUNDS)
def test_the_object_is_found_on_any_plain_background(name):
    assert_is_the_chair(read_photo(picture(BACKGROUNDS[name]), PREPROCESSING))


@pytest.mark.parametrize("grey", [120, 200, 235])
def test_a_grey_object_is_no_shadow(grey):
    assert_is_the_chair(read_photo(picture(BACKGROUNDS["white"], [grey] * 3), PREPROCESSING))


def test_a_tight_crop_on_white_is_not_taken_for_clutter():
    whole = picture(BACKGROUNDS["white"])
    assert np.array_equal(
        read_photo(whole[70:311, 330:481], PREPROCESSING).pixels, read_photo(whole, PREPROCESSING).pixels
    )


@pytest.mark.parametrize("colour", [(170, 60, 40), (255, 255, 255)])
def test_alpha_or_a_mask_says_where_the_object_is_even_if_it_is_white(colour):
    pixels = picture(clutter(), colour)
    assert_is_the_chair(read_photo(np.dstack([pixels, SHAPE]), PREPROCESSING))
    for mask in (SHAPE, SHAPE // 255, SHAPE > 0, SHAPE[::2, ::2], np.dstack([0 * pixels, SHAPE])):
        assert_is_the_chair(read_photo(pixels, PREPROCESSING, mask))


def test_a_distinct_object_is_cut_out_of_clutter_alike_each_time():
    pixels = cv2.circle(clutter().astype(np.uint8), (320, 210), 110, (220, 90, 120), -1)
    photo, again = (read_photo(pixels, PREPROCESSING, find_subject=find_subject) for _ in range(2))
    np.testing.assert_allclose([*photo.corner, photo.side], [192, 82, 256], atol=6)
    assert (background.foreground(photo.pixels) > 0).mean() == pytest.approx(np.pi * 0.43**2, rel=0.08)
    assert np.array_equal(photo.pixels, again.pixels)


@pytest.mark.parametrize("kind", ["horizon", "white border"])
def test_scenery_that_only_looks_plain_is_searched(kind):
    horizon = picture(np.where(abs(Y - 0.9) < 0.03, 40, 180))
    bordered = np.pad(picture(clutter()), [(4, 4), (4, 4), (0, 0)], constant_values=255)
    pixels = horizon if kind == "horizon" else bordered
    found = read_photo(pixels, PREPROCESSING, find_subject=lambda seen, pick: cv2.resize(SHAPE, seen.shape[1::-1]))
    assert found.side == pytest.approx(280, abs=10)


def test_a_bad_mask_is_named():
    for mask, cause in ((SHAPE.T, "400 × 600 does not fit"), (0 * SHAPE, "all black"), (b"no", "not an image")):
        with pytest.raises(InputError, match=f"the mask: .*{cause}"):
            read_photo(picture(clutter()), PREPROCESSING, mask)


def test_the_commands_find_each_photos_mask_and_the_strokes_lie_on_the_object(raw_files, tmp_path):
    for folder in ("photos", "masks"):
        (tmp_path / folder / "deep").mkdir(parents=True)
    for number in range(6):
        Image.fromarray(picture(clutter(), (20 * number, 120, 90))).save(tmp_path / "photos" / "deep" / f"{number}.jpg")
        Image.fromarray(SHAPE).save(tmp_path / "masks" / "deep" / f"{number}.png")
    photos, masks = tmp_path / "photos", tmp_path / "masks"
    assert command("draw", photos, "--mask", masks, "--out", tmp_path / "out").status == 0
    sketch = Sketcher.load().draw(photos / "deep" / "3.jpg", mask=SHAPE)
    assert unmarked(tmp_path / "out" / "deep" / "3.svg") == sketch.svg()
    x, y = sketch.rows()[:, :2].round().astype(int).T
    assert cv2.distanceTransform(~SHAPE, cv2.DIST_L2, 3)[y, x].max() < 15 and np.ptp(y) > 200

    flags = ["--photos", photos, "--mask", masks, "--sketches", raw_files[1], "--test", 0, "--out", tmp_path / "set"]
    assert command("pack", *flags).status == 0
    for packed in shards.read_photos(Manifest.read(str(tmp_path / "set")), "train"):
        assert np.array_equal(packed.pixels, read_photo(photos / packed.name, Preprocessing(), SHAPE).pixels)
    (masks / "deep" / "3.png").unlink()
    result = command("draw", photos, "--mask", masks.rename(photos / "masks"), "--out", tmp_path / "out", "--json")
    assert (result.status, result.facts["drawn"]) == (1, 5) and "masks/deep/3.jpg: no such file" in result.err
