"""Each judge can tell good from bad, and so can fail a drawing."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.readers.entries import NamedSketch
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.photos.photo_files import PhotoFile
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import encode_png, on_paper
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import furniture
from photo2strokes.model.evaluation import canvas, fitting, geometry, imagining, recognition, retrieval
from photo2strokes.model.evaluation.kid import KidJudge, kid
from photo2strokes.model.evaluation.recognition import LabelledSet, RecognitionJudge
from photo2strokes.model.evaluation.resnet import Backbone
from photo2strokes.model.evaluation.table import Entry, Judges
from tests.support.helpers import public_data


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    """The same seed gives a photo and a sketch of the same object."""
    folder = tmp_path_factory.mktemp("paired")
    photos, sketches = [], []
    for seed in range(90):
        storage.write(f"{folder}/{seed}.png", encode_png(furniture.photo(np.random.default_rng(seed))))
        photos.append(PhotoFile(str(seed), f"{folder}/{seed}.png"))
        sketches.append(NamedSketch(str(seed), furniture.sketch(np.random.default_rng(seed)), str(seed)))
    return pack(sources.Source(photos, sketches), f"{folder}/set", Preprocessing(128), HeldOut(0.05, 0.5))[0]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("judges")


@pytest.fixture(scope="module")
def judges(paired, backbone, cache):
    return Judges(paired, backbone, None, cache)


@pytest.mark.slow
def test_sketches_find_their_photos_but_shuffled_or_blank_ones_do_not(judges, paired):
    pairs = shards.read_pairs(paired, "test", 128)
    chance = 10 / len(pairs.photos)
    own = judges.row(Entry("own", pairs.sketches, pairs.owners), pairs.photos)
    assert own["retrieval_at_10"] > 0.9 and own["retrieval_at_1"] > 0.3
    low, high = own["intervals"]["retrieval_at_1"]
    assert low < own["retrieval_at_1"] < high < low + 0.4

    random = np.random.default_rng(0)
    owners = np.concatenate([random.permutation(pairs.owners) for _ in range(4)])
    shuffled = judges.row(Entry("shuffled", pairs.sketches * 4, owners), pairs.photos)
    assert shuffled["retrieval_at_10"] == pytest.approx(chance, abs=0.1)
    assert shuffled["retrieval_at_1"] < 0.07
    assert shuffled["edge_distance"] > 2 * own["edge_distance"]
    blank = judges.row(Entry("blank", [Sketch(())] * len(pairs.photos), pairs.owners), pairs.photos)
    assert blank["retrieval_at_10"] == pytest.approx(chance)
    assert blank["kid"] > 10 * abs(own["kid"])
    json.dumps(blank, allow_nan=False)


def test_retrieval_is_cached_by_the_training_split_and_learns_from_nothing_else(
    paired, backbone, quick_judges, tmp_path, monkeypatch
):
    train_only = replace(paired, shards=tuple(shard for shard in paired.shards if shard.split == "train"))
    first = retrieval.RetrievalJudge(paired, backbone, tmp_path / "whole")
    retrieval.RetrievalJudge(train_only, backbone, tmp_path / "train")
    whole, train = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("whole", "train")
    )
    assert len(whole) == 1 and whole == train

    monkeypatch.setattr(fitting, "minimise", lambda *_: pytest.fail("it was trained again"))
    assert retrieval.RetrievalJudge(paired, backbone, tmp_path / "whole").id == first.id


def test_recognition_reads_a_file_or_a_folder_for_each_class(tmp_path):
    random = np.random.default_rng(0)

    def drawings(shape, count):
        return [
            Sketch.from_strokes(100 * (np.array(s) + random.normal(0, 0.03, np.shape(s))) for s in shape)
            for _ in range(count)
        ]

    shapes = {
        "box": [[(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]],
        "a cross": [[(0, 0), (1, 1)], [(0, 1), (1, 0)]],
        "vee": [[(0, 0), (0.5, 1), (1, 0)]],
    }
    for name, shape in shapes.items():
        for number, sketch in enumerate(drawings(shape, 14)):
            sketch.save(tmp_path / "tu-berlin" / name / f"{number}.svg")
            sketch.save(tmp_path / "row.ndjson")
            (tmp_path / "quickdraw").mkdir(exist_ok=True)
            with (tmp_path / "quickdraw" / f"{name}.ndjson").open("ab") as file:
                file.write((tmp_path / "row.ndjson").read_bytes())
    for layout in ("tu-berlin", "quickdraw"):
        judge = RecognitionJudge(LabelledSet(str(tmp_path / layout), ["box", "a cross"]), tmp_path / "cache")
        assert judge.held_out_accuracy["at_1"] == 1
        assert [(judge.ranks(drawings(shape, 5)) == 1).mean() for shape in shapes.values()] == [1, 1, 0]
    with pytest.raises(InputError, match="no class 'chair'"):
        LabelledSet(str(tmp_path / "quickdraw"), ["chair"])


def test_a_long_labelled_file_is_known_by_its_start_and_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(recognition, "HASHED_BYTES", 4)
    (tmp_path / "bed.ndjson").write_text("bed")

    def hash_with(content):
        (tmp_path / "chair.ndjson").write_text(content)
        return LabelledSet(str(tmp_path), ["chair"]).hash()

    assert hash_with("abcdef") == hash_with("abcdXX")
    assert len(set(map(hash_with, ["abcdef", "abcXef", "abcdefg", "abc", "abX"]))) == 5


def test_kid_is_the_unbiased_squared_mmd_of_a_cubic_kernel():
    random = np.random.default_rng(0)
    ours, theirs = random.normal(0.5, 1, (6, 4)), random.normal(0, 1, (5, 4))

    def mean_kernel(left, right, skip=lambda i, j: False):
        return np.mean(
            [(a @ b / 4 + 1) ** 3 for i, a in enumerate(left) for j, b in enumerate(right) if not skip(i, j)]
        )

    rest = mean_kernel(theirs, theirs, lambda i, j: i == j) - 2 * mean_kernel(ours, theirs)
    for size in (1, 2):
        expected = mean_kernel(ours, ours, lambda i, j, size=size: i // size == j // size) + rest
        assert kid(ours, theirs, np.arange(6) // size, np.ones((1, 6)))[0] == pytest.approx(expected)


@public_data
def test_the_edge_trace_is_far_from_peoples_sketches(chairs, backbone):
    judge = KidJudge(canvas.render(list(shards.read_sketches(chairs, "train"))[:400], 112), backbone)
    pairs = shards.read_pairs(chairs, "validation", 256)
    people, trace = (
        judge.distance(canvas.render(sketches, 112), groups, np.ones((1, len(groups))))[0]
        for sketches, groups in [
            (pairs.sketches, pairs.owners),
            ([geometry.edge_trace(p) for p in pairs.photos], np.arange(len(pairs.photos))),
        ]
    )
    assert abs(people) < 0.05 and trace > 0.25


def test_size_place_and_sampling_rate_do_not_reach_a_judge():
    sparse = Sketch.from_strokes([[(0, 0), (1, 0), (1, 2)]])
    dense = Sketch.from_strokes(
        [np.concatenate([np.linspace((0, 0), (1, 0), 30), np.linspace((1, 0), (1, 2), 30)]) * 300 + 40]
    )
    first, second = canvas.render([sparse, dense], 64).int()
    assert (first - second).abs().max() <= 2 < first.float().std()


@pytest.mark.parametrize(
    ("strokes", "share"),
    [
        ([[(0.1, 0.1), (0.9, 0.1), (0.9, 0.9)]], 0),
        ([[(0.1, 0.5), (0.9, 0.5)], [(0.5, 0.1), (0.5, 0.9)]], 0),
        ([[(0.1, 0.1), (0.9, 0.1), (0.1, 0.1)]], 0.5),
        ([[(0.1, 0.1), (0.9, 0.1)]] * 4, 0.75),
    ],
)
def test_ink_drawn_twice(strokes, share):
    assert geometry.retraced_share(Sketch.from_strokes(strokes)) == pytest.approx(share, abs=0.02)


def test_the_trace_of_a_square_is_one_line_along_its_edge():
    photo = np.full((256, 256, 3), 255, np.uint8)
    photo[64:192, 64:192] = 30
    trace = geometry.edge_trace(photo)
    assert len(trace.strokes) == 1
    assert trace.ink_length == pytest.approx(2, rel=0.05)
    assert geometry.edge_distance(trace, photo) < 0.005
    assert geometry.edge_distance(trace.transformed(0.5, 0.25, (1, 1)), photo) == pytest.approx(0.13, abs=0.015)


def test_other_weights_are_no_backbone(trained):
    with pytest.raises(InputError, match="not the weights of a ResNet-18"):
        Backbone.find(str(Path(trained, "model.safetensors")))


def test_a_blank_or_a_drawing_that_stops_halfway_is_abandoned():
    photo = np.pad(np.zeros((110, 110, 3), np.uint8), ((9, 9), (9, 9), (0, 0)), constant_values=255)
    outline = np.float32([(0.07, 0.07), (0.93, 0.07), (0.93, 0.93), (0.07, 0.93), (0.07, 0.2)])
    drawings = [Sketch((outline + 0.03,)), Sketch((outline[:3],)), Sketch(())]
    assert [geometry.is_abandoned(drawing, photo) for drawing in drawings] == [False, True, True]


def test_a_silhouette_overlaps_what_a_sketch_encloses_and_not_its_lines():
    outline = Sketch((np.float32([(0.25, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75), (0.25, 0.28)]),))
    filled, half = np.full((2, 128, 128, 3), 255, np.uint8)
    filled[32:96, 32:96], half[32:96, 32:64] = 90, 90
    ((same, part, lines),) = imagining.silhouette_overlaps([outline], [filled, half, on_paper(outline.strokes, 128)])
    assert same == pytest.approx((64 / 67) ** 2, abs=0.03)  # the pen has a width
    assert part == pytest.approx(same / 2, abs=0.01) and lines < 0.25
