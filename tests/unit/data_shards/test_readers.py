"""Sketches as other programs write them, as people's editors save them, damaged, and past the limits."""

import codecs
import gzip
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import entries, sketch_files
from photo2strokes.data_shards.formats.readers.svg import document
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg
from photo2strokes.data_shards.sketches.sketch import Sketch
from tests.support.helpers import SHARED_DATA, public_data

FORMATS = SHARED_DATA / "formats"
STROKES = [[[10, 20], [30, 20], [30, 50]], [[70, 5]], [[0, 0], [4, 9]]]
STROKE_3 = np.int16([[10, 20, 0], [20, 0, 0], [0, 30, 1], [40, -45, 1], [-70, -5, 0], [4, 9, 1]])
STROKE_5 = np.column_stack([STROKE_3[:, :2], 1 - STROKE_3[:, 2], STROKE_3[:, 2], np.zeros(6)])
LINE = '<path d="M10 10L90 10" stroke="black"/>'


def lists(sketch):
    return [np.round(stroke.astype(float), 2).tolist() for stroke in sketch.strokes]


def page(body, attributes='viewBox="0 0 100 100"'):
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<?xml version="1.0"?>\n<svg {spaces} {attributes} fill="none">\n{body}\n</svg>\n'.encode()


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    return list(sketch_files.read_sketches([str(tmp_path / name)]))


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def objects(*items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def row(strokes=STROKES):
    return json.dumps({"key_id": "é", "drawing": [np.transpose(s).tolist() for s in strokes]}, ensure_ascii=False)


def table(protocol=4):
    absolute = np.column_stack([STROKE_3[:, :2].cumsum(0), STROKE_3[:, 2]]).astype(float)
    return pickle.dumps({"/train/a_1": absolute}, protocol)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<g transform="translate(10)"><g transform="scale(2) rotate(90)">{}</g></g>', [[[-10, 20], [-10, 180]]]),
        ('<defs>{}</defs><path d="M1 2 3 4" stroke="red"/>', [[[1, 2], [3, 4]]]),
        ('<symbol id="a">{}</symbol><use xlink:href="#a" y="5"/>', [[[10, 15], [90, 15]]]),
        ('<polyline class="p" points="1,2 3,4 5,2"/><style>.p {{ stroke: blue }}</style>', [[[1, 2], [3, 4], [5, 2]]]),
        ('<line x2="5" y2="6" style="stroke:currentColor"/>', [[[0, 0], [5, 6]]]),
        ('<rect x="1" y="2" width="3" height="4" stroke="#000"/>', [[[1, 2], [4, 2], [4, 6], [1, 6], [1, 2]]]),
        ('<svg x="50" width="50" height="50" viewBox="0 0 100 100">{}</svg>', [[[55, 5], [95, 5]]]),
        ('{}<circle cx="40" cy="50" r="1" fill="black"/>', [[[10, 10], [90, 10]], [[40, 50]]]),
        ('<rect width="100%" height="100%" fill="#111"/><path d="M1 2 3 4" stroke="#fff"/>', [[[1, 2], [3, 4]]]),
    ],
)
def test_an_svgs_shapes_styles_and_transforms(body, expected):
    strokes = parse_svg(page(body.format(LINE))).strokes
    assert len(strokes) == len(expected)
    for ours, theirs in zip(strokes, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.1)


@pytest.mark.parametrize(
    "unseen",
    [
        '<rect width="100" height="100" fill="#fdf6e3" stroke="black"/>',
        '<path d="M0 0H100V100H0Z" fill="#ccc"/>',
        '<rect width="100" height="100" fill="url(#grid)"/>',
        '<rect width="100" height="100" fill="#000" fill-opacity=".1"/>',
        '<path d="M120 0 150 5" stroke="black"/><flowRoot><rect width="50" height="1" fill="black"/></flowRoot>',
        '<circle cx="50" cy="60" r="30" fill="yellow"/>',
        '<g opacity="0"><path d="M0 0 5 5" stroke="black" opacity="1"/></g>',
        '<g style="display:none"><path d="M0 0 5 5" stroke="black"/></g>',
        '<g visibility="hidden"><path d="M0 0 5 5" stroke="black"/></g>',
        '<path d="M0 0 5 5" stroke="black" stroke-opacity="0"/><path d="M0 0 5 5" stroke="black" stroke-width="0"/>',
        '<marker><path d="M0 0 5 5" stroke="black"/></marker><mask><path d="M0 0 5 5" stroke="black"/></mask>',
        '<symbol><path d="M0 0 5 5" stroke="black"/></symbol><text>a</text><path/>',
        '<path d="M50 0V20" stroke="white" stroke-width="20"/>',  # it erases only what came before it
    ],
)
def test_what_a_viewer_does_not_show_as_a_line_is_no_ink(unseen):
    assert lists(parse_svg(page(unseen + LINE))) == [[[10, 10], [90, 10]]]


def test_an_eraser_cuts_the_lines_before_it_in_two():
    strokes = parse_svg(page(f'{LINE}<path d="M50 0V20" stroke="#fff" stroke-width="20"/>')).strokes
    np.testing.assert_allclose(strokes, [[[10, 10], [40, 10]], [[60, 10], [90, 10]]], atol=1.5)


@pytest.mark.parametrize(
    "circle",
    [
        '<circle cx="50" cy="50" r="40"/>',
        '<path d="M10 50A40 40 0 1 1 10 50.01"/>',
        '<ellipse cx="50" cy="50" rx="40" ry="40"/>',
    ],
)
def test_curves_are_followed_closely(circle):
    (points,) = parse_svg(page(f'<g stroke="black">{circle}</g>')).strokes
    middles = (points[1:] + points[:-1]) / 2
    assert abs(np.hypot(*(middles - 50).T) - 40).max() < 0.1
    assert raster.stroke_length(points) == pytest.approx(80 * np.pi, rel=0.01)


def test_a_tablets_filled_outlines_become_their_centre_lines_in_order():
    outlines = '<path fill="#000" d="M90 79L10 78.5V81.5L90 81Z"/><path fill="#000" d="M19 10L18.5 70H21.5L21 10Z"/>'
    ends = [stroke[[0, -1]] for stroke in parse_svg(page(outlines)).strokes]
    np.testing.assert_allclose(ends, [[(90, 80), (10, 80)], [(20, 10), (20, 70)]], atol=2.5)


def test_a_solid_patch_does_not_take_the_lines_of_its_shape_with_it():
    (stroke,) = parse_svg(page('<path fill="#000" d="M10 10H30V19.5H90V20.5H30V30H10Z"/>')).strokes
    np.testing.assert_allclose(np.sort(stroke[[0, -1]], 0), [(32, 20), (90, 20)], atol=2)


def test_a_bad_row_costs_only_itself_but_a_file_of_them_is_given_up(tmp_path):
    good = row().encode()
    items = read(tmp_path, "a.ndjson", b"\n".join([good, b"\xff", good, *[b"x"] * 5000]))
    assert [isinstance(item, InputError) for item in items[:3]] == [False, True, False]
    assert len(items) < 1010 and "no rows" in str(items[-1])


def test_units_and_the_view_box_give_the_page():
    sketch = parse_svg(page(LINE, 'width="25.4mm" height="50.8mm" viewBox="0 0 100 200"'))
    np.testing.assert_allclose([*sketch.size, *sketch.strokes[0].ravel()], [96, 192, 9.6, 9.6, 86.4, 9.6], atol=0.01)


SAMPLES = {
    "a.svg": page('<g stroke="black"><path d="M10 20h20v30"/><path d="M0 0C1 2 3 4 4 9"/><circle r="3"/></g>'),
    "a.ndjson": f"{row()}\n{row()}\n".encode(),
    "a.ndjson.gz": gzip.compress(row().encode(), mtime=0),
    "a.npz": npz(train=objects(STROKE_3, STROKE_3[:3])),
    "A_Coordinate": table(),
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ndjson", row().encode()),
        ("a.NDJSON.GZ", gzip.compress(row().encode())),
        ("raw.ndjson", json.dumps({"drawing": [[*np.transpose(s).tolist(), [9] * len(s)] for s in STROKES]}).encode()),
        ("three.npz", npz(train=objects(STROKE_3))),
        ("five.npz", npz(train=objects(np.vstack([STROKE_5, [[0, 0, 0, 0, 1]] * 3])))),
        ("padded.npz", npz(x=np.pad(STROKE_3, [(0, 4), (0, 0)])[None])),
        ("one.npz", npz(x=np.asfortranarray(STROKE_5.astype(">f4")))),
        *((f"P{protocol}_Coordinate", table(protocol)) for protocol in (2, 3, 4, 5)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_format_gives_the_same_strokes_with_their_dot(name, content, tmp_path):
    (item,) = read(tmp_path, name, content)
    assert lists(item.sketch) == STROKES


@pytest.mark.parametrize("name", ["a.svg", "a.ndjson"])
def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(name, tmp_path):
    saved = codecs.BOM_UTF8 + b"\r\n" + SAMPLES[name].replace(b"\n", b"\r\n \r\n")
    clean, ours = (
        [(item.name, lists(item.sketch)) for item in read(tmp_path, name, c)] for c in (SAMPLES[name], saved)
    )
    assert clean and ours == clean


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_sound_sketches_or_errors_that_name_it(name, tmp_path):
    random, errors = np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("DAMAGED_FILES", 300))):
        content = bytearray(SAMPLES[name])
        if name.endswith(".npz") and random.random() < 0.7:  # or the archive's checksum would catch it all
            content = bytearray(zipfile.ZipFile(io.BytesIO(content)).read("train.npy"))
        at, span = random.integers(len(content)), random.integers(1, 6)
        content[at : at + span] = [b"", random.bytes(span), b"9e99", content[at : at + span] * 3][random.integers(4)]
        if content.startswith(b"\x93"):
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                archive.writestr("train.npy", bytes(content))
            content = buffer.getvalue()
        for item in read(tmp_path, name, content):
            if isinstance(item, InputError):
                errors += 1
                assert name in str(item)
            else:
                assert item.sketch.point_count and np.isfinite(item.sketch.rows()).all()
    assert errors > 30


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_pickle_runs_nothing_and_cannot_forge_an_address(tmp_path):
    runs, forged = Runs(os.mkdir, (str(tmp_path / "ran"),)), Runs(np.ndarray, ((1, 3), "O", b"A" * 24))
    for item, words in ((runs, "only arrays are read"), (forged, "not an array")):
        for name, content in (("a.npz", npz(train=objects(item))), ("A_Coordinate", pickle.dumps({"a": item}))):
            (error,) = read(tmp_path, name, content)
            assert words in str(error)
    assert not (tmp_path / "ran").exists()


def uses_of_uses():
    levels = "".join(f'<g id="g{n + 1}">' + f'<use href="#g{n}"/>' * 10 + "</g>" for n in range(12))
    return page(f'<g id="g0">{LINE}</g>{levels}')


def entities_of_entities():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(11))
    return f'<!DOCTYPE svg [<!ENTITY e0 "1 2 ">{entities}]><svg><path d="M&e11;"/></svg>'.encode()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("deep.svg", lambda: page("<g>" * document.MAX_DEPTH + LINE + "</g>" * document.MAX_DEPTH), "nested over"),
        ("wide.svg", lambda: page("<g/>" * document.MAX_ELEMENTS + LINE), "elements"),
        ("uses.svg", uses_of_uses, "elements"),
        ("loop.svg", lambda: page('<g id="a"><use href="#a"/></g>'), "nested over"),
        ("entities.svg", entities_of_entities, "amplification"),
        ("long.svg", lambda: page(f'<path stroke="red" d="M0 0{" 1 1" * entries.MAX_POINTS}"/>'), "points"),
        ("large.svg", lambda: page(" " * entries.MAX_TEXT_BYTES), "MiB"),
        ("long.ndjson", lambda: row([np.zeros((entries.MAX_POINTS + 1, 2), int)]).encode(), "points"),
        ("line.ndjson", lambda: b"x" * (entries.MAX_TEXT_BYTES + 2**21), "MiB"),
        ("filled.svg", lambda: page('<path fill="red" d="M0 0 90 90 89 90"/>' * 300), "filled shapes"),
        ("same.npz", lambda: npz(x=objects(*[np.ones((5000, 3))] * 9000)), "repeats"),
        ("bomb.ndjson.gz", lambda: gzip.compress(b"\n" * 2**20) * 10_000, "times its size"),
        ("bomb.npz", lambda: npz(x=np.zeros((2**20, 12, 3), np.int16)), "times its size"),
        ("long.npz", lambda: npz(x=np.ones((entries.MAX_POINTS + 1, 3), np.int8)), "points"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_a_file_past_a_limit_is_refused_with_that_limit(name, make, cause, tmp_path):
    (error,) = read(tmp_path, name, make())
    assert isinstance(error, InputError) and name in str(error) and cause in str(error)


def test_what_is_never_shown_does_not_count_towards_an_svgs_limits(tmp_path):
    many, uses = '<path d="M0 0h1"/>' * 200, '<use href="#many"/>' * 300
    hidden = f'<defs><g id="many">{many}</g></defs><g display="none">{uses}</g><symbol id="s"><use href="#s"/></symbol>'
    (entry,) = read(tmp_path, "a.svg", page(f'{hidden}<path stroke="red" d="M1 1h5"/>'))
    assert len(entry.sketch.strokes) == 1


@pytest.mark.parametrize("seed", range(20))
def test_simplifying_stays_within_its_tolerance_and_keeps_dots_and_ends(seed):
    random = np.random.default_rng(seed)
    strokes = [random.normal(0, 0.01, (random.choice([1, 2, 30, 200]), 2)).cumsum(0) for _ in range(6)]
    sketch, tolerance = Sketch.from_strokes(strokes), random.uniform(0.002, 0.03)
    for whole, kept in zip(sketch.strokes, sketch.simplified(tolerance, 10_000).strokes, strict=True):
        np.testing.assert_array_equal(kept[[0, -1]], whole[[0, -1]])
        along = np.linspace(kept, np.vstack([kept[1:], kept[-1:]]), 200).reshape(-1, 2)
        assert np.linalg.norm(whole[:, None] - along, axis=2).min(1).max() < 1.1 * tolerance + 1e-3


@public_data
def test_the_public_sets_read_whole():
    def count(name):
        items = list(sketch_files.read_sketches([str(FORMATS / name)]))
        assert not [item for item in items if isinstance(item, InputError)]
        return [len(item.sketch.strokes) for item in items]

    assert len(count("aaron_sheep.npz")) == 8000
    assert count("tuberlin") == [file.read_text().count("<path") for file in sorted(FORMATS.glob("tuberlin/*.svg"))]
    assert count("sketch_rnn_export.svg") == [4]
    for file in FORMATS.glob("sketchy/sketch/*.svg"):  # their red boxes are hidden
        if 'stroke="#fff"' not in (text := file.read_text()):
            assert count(file) == [text.count('stroke="#000"')]
    for name in ("quickdraw_raw_chair.ndjson", "quickdraw_simplified_chair.ndjson"):
        assert count(name) == [len(json.loads(line)["drawing"]) for line in (FORMATS / name).read_text().splitlines()]
