"""The benchmarks on everyday photos."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from photo2strokes import InputError, Sketch
from photo2strokes.model.evaluation.everyday import pictures
from photo2strokes.model.evaluation.everyday.judge import Probe, retrieval_ranks
from photo2strokes.model.evaluation.everyday.sets import read_splits
from tests.support.helpers import command


def shape(corners, turn=0.0):
    angles = turn + np.arange(corners) * 2 * np.pi / corners
    return np.int32(np.column_stack([100 + 70 * np.cos(angles), 80 + 60 * np.sin(angles)]))


def write_set(folder, photos, sketches=2):
    """Writes polygons on white, with their outlines as sketches and their insides as masks."""
    for name, polygon in photos.items():
        blank = np.full((160, 200, 3), 255, np.uint8)
        files = {f"photos/{name}.png": cv2.fillPoly(blank.copy(), [polygon], (60, 90, 160))}
        files[f"masks/{name}.png"] = cv2.fillPoly(0 * blank, [polygon], (255,) * 3)
        for n in range(sketches):
            files[f"sketches/{name}-{n}.png"] = cv2.polylines(blank.copy(), [polygon], True, 0, 2 + n)
        for file, pixels in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / file)


def test_validation_photos_are_cut_from_train_and_the_judge_never_learns_from_them(tmp_path):
    write_set(tmp_path / "train", {f"{c}/p-{n}": shape(c, n) for c in (3, 4) for n in range(3)})
    judged, rest = read_splits(str(tmp_path), "validation", "sketches")
    assert [(each.label, len(each.answers)) for each in judged] == [("3", 2), ("4", 2)]
    assert len(rest) == 4 and not {each.photo for each in judged} & {each.photo for each in rest}
    with pytest.raises(InputError, match="no test split"):
        read_splits(str(tmp_path), "test", "sketches")


def test_a_picture_and_strokes_are_redrawn_alike_whatever_their_size_and_pen():
    picture = cv2.polylines(np.zeros((160, 200), np.uint8), [shape(5)], True, 255, 4)
    strokes = Sketch((np.float32([*shape(5), shape(5)[0]]) * 0.4 + 30,), (200, 160))
    ours, theirs = (~pictures.redrawn(ink)[..., 0] for ink in (pictures.ink_of(strokes, (1024, 1024)), picture))
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.08) and pictures.contour_f(ours, [theirs]) > 0.97


def test_the_f_measure_of_one_of_two_lines_is_two_thirds():
    one, both = np.zeros((2, 200, 200), np.uint8)
    one[50, 20:180] = both[51, 20:180] = both[150, 20:180] = 255
    assert pictures.contour_f(one, [both]) == pytest.approx(2 / 3) and pictures.contour_f(0 * one, [both]) == 0


def test_the_probe_and_retrieval_find_what_is_there_and_no_more():
    generator = torch.Generator().manual_seed(0)
    centres, labels = torch.randn(10, 32, generator=generator), list("abcdefghij") * 6
    seen, new = (centres.repeat(6, 1) + 0.3 * torch.randn(60, 32, generator=generator) for _ in range(2))
    probe = Probe(seen, labels)
    assert probe.recognised(new, labels).all() and not probe.recognised(new.roll(1, 0), labels).any()
    assert (retrieval_ranks(new[:10] + 50, range(10), centres) == 1).all()
    assert (retrieval_ranks(new[1:11], range(10), centres) > 1).all()


@pytest.mark.parametrize(
    ("benchmark", "measure", "rows"),
    [
        ("scenes", "contour_f", 3),
        ("subjects", "iou", 1),
        pytest.param("objects", "recognition_at_1", 3, marks=pytest.mark.slow),
    ],
)
def test_the_command_scores_each_row_near_1_where_the_sketches_are_the_outlines(benchmark, measure, rows, tmp_path):
    write_set(tmp_path / "set" / "train", {f"{c}/{n}": shape(c, n / 3) for c in (3, 40) for n in range(3)})
    write_set(tmp_path / "set" / "test", {f"{c}/<b>": shape(c, 0.2) for c in (3, 40)})
    flags = "--benchmark", benchmark, "--split", "test", "--model", "builtin", "--out", tmp_path / "out"
    assert command("evaluate", "--data", tmp_path / "set", *flags).status == 0
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert len(results["rows"]) == rows and all(row[measure] > 0.85 for row in results["rows"])
    assert (tmp_path / "out" / "report.html").read_text().count("<img") >= 2 * (rows + 1)
