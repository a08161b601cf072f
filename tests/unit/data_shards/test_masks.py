"""Masks found by the pretrained network, with its real weights. The photos are those that scikit-image carries."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage
from PIL import Image

from photo2strokes import InputError, Sketcher
from photo2strokes.common.errors import OutageError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos import background
from photo2strokes.data_shards.photos.photo import subject_mask
from photo2strokes.data_shards.photos.pick import Pick
from photo2strokes.model.masks import find_subject
from tests.support.helpers import ROOT, SHARED_DATA, assert_refused, command, public_data, unmarked
from tests.support.runs import photo2strokes

PHOTOS = Path(skimage.data_dir)
GARAGE = PHOTOS / "motorcycle_left.png"
CHAIR = np.asarray(Image.open(ROOT / "docs" / "pictures" / "chair.png"))


def find_mask(photo, **pick):
    return subject_mask(photo, Pick.of(**pick), find_subject)


def overlap(one, other):
    return ((one > 127) & (other > 127)).sum() / ((one > 127) | (other > 127)).sum()


@pytest.mark.parametrize("white_sky", [0, 250])
def test_a_motorcycle_is_told_from_its_garage(white_sky):
    photo = np.pad(np.asarray(Image.open(GARAGE)), [(white_sky, 0), (0, 0), (0, 0)], constant_values=255)
    mask = find_mask(photo)[white_sky:]
    tank, seat, engine, front_tyre, rear_hub = (400, 200), (230, 185), (380, 310), (610, 430), (195, 320)
    shelves, bench, floor = (560, 60), (100, 140), (200, 460)
    assert mask.shape == (500, 741)
    assert [mask[y, x] for x, y in (tank, seat, engine, front_tyre, rear_hub)] == [255] * 5
    assert [mask[y, x] for x, y in (shelves, bench, floor)] == [0] * 3


@pytest.mark.parametrize("side", [400, 160])
def test_a_chair_on_gravel_is_found_off_centre_whether_large_or_small(side):
    photo, true = np.array(Image.open(PHOTOS / "gravel.png").convert("RGB")), np.zeros((512, 512), np.uint8)
    place, chair = np.s_[30 : 30 + side, 100 : 100 + side], cv2.resize(CHAIR, (side, side))
    true[place] = background.foreground(chair, tolerance=60)
    photo[true > 0] = chair[true[place] > 0]
    assert overlap(find_mask(photo), true) > 0.8


def test_a_white_or_transparent_background_needs_no_search():
    true = background.foreground(CHAIR)
    assert overlap(find_mask(CHAIR), true) > 0.99
    assert np.array_equal(find_mask(np.dstack([np.asarray(Image.open(GARAGE))[:256, :256], true])), true)


@pytest.mark.parametrize("size", [(12, 12), (1000, 2), (40, 900)])
def test_any_shape_gets_a_mask(size):
    mask = find_mask(Image.open(GARAGE).resize(size))
    assert mask.shape == size[::-1] and mask.any()


@pytest.mark.parametrize("grey", [90, 255])
def test_a_blank_has_no_object(grey):
    with pytest.raises(InputError, match="no object was found"):
        find_mask(np.full((64, 64, 3), grey, np.uint8))


@pytest.mark.slow
def test_written_masks_give_the_drawings_that_auto_gives_even_where_two_photos_share_a_stem(tmp_path):
    photos, masks = tmp_path / "photos", tmp_path / "masks"
    (photos / "deep").mkdir(parents=True)
    shutil.copy(GARAGE, photos / "deep" / "a.png")
    Image.open(PHOTOS / "coffee.png").save(photos / "deep" / "a.jpg")
    (photos / "broken.jpg").write_text("no")
    written = command("mask", photos, "--out", masks, "--json")
    assert (written.status, written.facts["masked"]) == (1, 2) and "broken.jpg: not an image" in written.err
    assert raster.decode_png((masks / "deep" / "a.jpg.png").read_bytes()).shape[:2] == (400, 600)
    drawings = []
    for mask in (masks, "auto"):
        assert command("draw", photos, "--mask", mask, "--out", tmp_path / "out", "--json").facts["drawn"] == 2
        drawings.append([unmarked(tmp_path / "out" / "deep" / name) for name in ("a.svg", "a-2.svg")])
    sketcher = Sketcher.load()
    assert drawings[0] == drawings[1]
    assert drawings[0][1] == sketcher.draw(GARAGE).svg() != sketcher.draw(GARAGE, mask="none").svg()
    assert [sketch.svg() for sketch in sketcher.draw_all([GARAGE], mask="auto")] == drawings[0][1:]
    with pytest.raises(InputError, match="one for each"):
        sketcher.draw_all([GARAGE] * 4, masks="auto")


def test_a_mended_mask_outlasts_a_second_run(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(CHAIR).save(photos / "a.png")
    command("mask", photos, "--out", tmp_path / "masks")
    (mended := tmp_path / "masks" / "a.png.png").write_bytes(b"mended")
    Image.fromarray(CHAIR).save(photos / "b.png")
    again = command("mask", photos, "--out", tmp_path / "masks", "--json")
    assert (again.status, again.facts["masked"], again.facts["kept"], mended.read_bytes()) == (0, 1, 1, b"mended")


def test_the_mask_of_another_photo_with_that_name_is_neither_used_nor_lost(tmp_path):
    for folder, photo in (("one", CHAIR), ("other", CHAIR[::-1])):
        (tmp_path / folder).mkdir()
        Image.fromarray(photo).save(tmp_path / folder / "a.png")
    command("mask", tmp_path / "one", "--out", tmp_path / "masks")
    assert command("draw", tmp_path / "one", "--mask", tmp_path / "masks", "--out", tmp_path).status == 0
    moved = (tmp_path / "one").rename(tmp_path / "moved")
    assert command("mask", moved, "--out", tmp_path / "masks", "--json").facts["kept"] == 1
    first = (mask := tmp_path / "masks" / "a.png.png").read_bytes()
    assert_refused(command("mask", tmp_path / "other", "--out", tmp_path / "masks"), "made from another input")
    assert mask.read_bytes() == first
    assert command("mask", tmp_path / "other", "--out", tmp_path / "masks", "--overwrite").status == 0
    assert overlap(np.asarray(Image.open(mask)), background.foreground(CHAIR[::-1].copy())) > 0.99


def test_black_bars_are_no_part_of_a_mask():
    mask = find_mask(np.pad(CHAIR, [(40, 40), (0, 0), (0, 0)]))
    assert overlap(mask, np.pad(background.foreground(CHAIR), [(40, 40), (0, 0)])) > 0.99


def test_mistakes_are_refused_and_no_photo_is_overwritten(tmp_path):
    photo = Path(shutil.copy(GARAGE, tmp_path))
    assert_refused(command("mask", photo, "--out", photo), "would be overwritten")
    assert_refused(command("mask", photo, "--out", tmp_path / "a.jpg"), "a .png file")
    assert_refused(command("mask", photo, "--out", tmp_path / "a.png", "--box", "9,9,2,20"), "left, top, right, bottom")
    assert_refused(command("mask", photo, "--out", tmp_path / "a.png", "--point", "9"), "a point must be x, y")
    assert_refused(command("mask", photo, "--out", tmp_path / "a.png", "--point", "9,501"), f"{photo}: the box or a")
    assert_refused(command("draw", photo, "--out", tmp_path / "a.svg", "--point", "9,9", "--mask", "none"), "not both")
    assert list(tmp_path.iterdir()) == [photo] and photo.read_bytes() == GARAGE.read_bytes()


@pytest.mark.slow
def test_without_the_hub_clutter_fails_and_says_what_to_fetch_while_the_rest_is_drawn(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    with photo2strokes(f"draw {GARAGE} --out a.svg", tmp_path, offline) as run:
        assert "Run `hf download facebook/dinov2-with-registers-small" in run.finish(2).err
    assert not (tmp_path / "a.svg").exists()
    for arguments in (f"{GARAGE} --mask none", ROOT / "docs" / "pictures" / "chair.png"):
        with photo2strokes(f"draw {arguments} --out a.svg", tmp_path, offline) as run:
            assert run.finish().facts["drawn"] == 1


@pytest.mark.parametrize("pick", [{"box": (520, 560, 1400, 1500)}, {"point": (960, 900)}])
def test_a_box_or_a_point_picks_one_of_two_things_in_the_photos_own_pixels(pick):
    photo = np.asarray(Image.open(PHOTOS / "gravel.png").convert("RGB").resize((2600, 1600))).copy()  # read at a third
    wanted = cv2.ellipse(np.zeros(photo.shape[:2], np.uint8), (960, 1030), (410, 440), 0, 0, 360, 255, -1)
    photo[wanted > 0] = 30, 60, 200
    cv2.circle(photo, (1900, 700), 520, (220, 40, 40), -1)
    assert overlap(cv2.resize(find_mask(photo, **pick), (2600, 1600)), wanted) > 0.93


def test_a_point_on_a_part_picks_the_whole():
    assert overlap(find_mask(GARAGE, point=(400, 200)), find_mask(GARAGE)) > 0.85


@public_data
def test_a_chimney_is_not_taken_for_the_subject_of_a_landscape():
    assert find_mask(SHARED_DATA / "everyday/open/gallery/house.jpg").min() == 255


def test_a_whole_scene_is_drawn_to_its_corners_but_without_a_frame():
    points = Sketcher.load().draw(GARAGE, mask="none").rows()[:, :2]
    assert (np.ptp(points, axis=0) > (650, 430)).all()
    on_frame = (points < 8) | (points > np.subtract((741, 500), 8))
    assert on_frame.any(1).mean() < 0.1


def test_a_photo_with_no_subject_is_kept_whole():
    assert find_mask(Image.open(PHOTOS / "grass.png")).all()


def test_a_pick_replaces_the_mask_that_was_found_without_one(tmp_path):
    masks = []
    for pick in ([], ["--box", "0,0,100,100"]):
        assert command("mask", ROOT / "docs" / "pictures" / "chair.png", "--out", f"{tmp_path}/", *pick).status == 0
        masks.append(np.asarray(Image.open(tmp_path / "chair.png.png")))
    assert masks[0][150:].any() and not masks[1][150:].any()


def test_a_failure_of_the_networks_is_not_blamed_on_the_photo(monkeypatch):
    def fail():
        raise RuntimeError("no kernel")

    monkeypatch.setattr("photo2strokes.model.masks.finder.shared_finder", fail)
    with pytest.raises(OutageError, match="no kernel"):
        list(Sketcher.load().draw_all([GARAGE]))


def test_a_very_thin_photo_is_drawn_on_its_page():
    points = Sketcher.load().draw(Image.open(GARAGE).resize((1000, 4)), mask="none").rows()[:, :2]
    assert (points >= 0).all() and (points <= (1000, 4)).all()
