import gzip
import json
import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import webdataset

from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.manifest import SPLITS, Manifest
from photo2strokes.data_shards.packing import sources
from photo2strokes.distributed import packing
from tests.support.helpers import assert_refused, command, public_data
from tests.support.processes import HOST
from tests.support.runs import photo2strokes


def pack(out, *arguments):
    return command("pack", *arguments, "--image-size", 64, "--out", out, "--json")


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def keys(manifest, split, kind):
    return [record["__key__"] for record in shards.read_records(manifest, split, kind)]


def test_every_sample_lands_in_one_split_and_inspect_agrees(raw_files, tmp_path):
    packed = pack(tmp_path / "set", "--photos", raw_files[0], "--sketches", raw_files[1])
    inspected = command("inspect", tmp_path / "set", "--sheet", tmp_path / "sheet.png", "--json")
    assert (packed.status, inspected.status) == (0, 0)
    counts = packed.facts["counts"]
    assert [sum(counts[split][kind] for split in SPLITS) for kind in ("photos", "sketches", "links")] == [40, 80, 0]
    assert min(counts[split][kind] for split in SPLITS for kind in ("photos", "sketches")) > 0
    assert (inspected.facts["counts"], inspected.facts["hash"]) == (counts, packed.facts["hash"])
    assert raster.decode_png((tmp_path / "sheet.png").read_bytes()).shape[:2] == (6 * 129 + 1, 12 * 129 + 1)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_shards_are_plain_webdataset_tars(data):
    urls = [f"{data.url}/{shard.file}" for shard in data.of("train", "photos")]
    samples = list(webdataset.WebDataset(urls, shardshuffle=False).decode("rgb8"))
    assert len(samples) == data.count("train", "photos")
    assert samples[0]["png"].shape == (64, 64, 3)
    assert samples[0]["edges.npy"].shape[1] == 3


def test_linked_sketches_follow_their_photo_and_reveal_no_link(data):
    for split in SPLITS:
        pairs = shards.read_pairs(data, split, 64)
        assert np.bincount(pairs.owners).tolist() == [2] * data.count(split, "photos")
        assert keys(data, split, "sketches") == sorted(keys(data, split, "sketches"))
    assert set(next(shards.read_records(data, "train", "sketches"))) == {
        "__key__",
        "__url__",
        "strokes.npy",
        "fine.npy",
    }


def test_a_sample_keeps_its_split_when_others_are_added(raw_files, tmp_path):
    (tmp_path / "half.ndjson").write_text("".join(Path(raw_files[1]).read_text().splitlines(True)[:60]))
    pack(tmp_path / "half", "--sketches", tmp_path / "half.ndjson", "--validation", 0.3)
    pack(tmp_path / "all", "--sketches", raw_files[1], "--validation", 0.3)
    half, whole = (Manifest.read(str(tmp_path / name)) for name in ("half", "all"))
    for split in SPLITS:
        assert set(keys(half, split, "sketches")) <= set(keys(whole, split, "sketches"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("bom.ndjson", lambda text: b"\xef\xbb\xbf" + text),
        ("windows.NDJSON", lambda text: text.replace(b"\n", b"\r\n\r\n")),
        ("powershell.ndjson", lambda text: text.decode().encode("utf-16")),
        ("joined.jsonl", lambda text: text.replace(b"\n", b"\n\xef\xbb\xbf")),
        ("packed.ndjson.gz", gzip.compress),
        ("reversed.ndjson", lambda text: b"\n".join(text.splitlines()[::-1])),
        ("a [1].ndjson", lambda text: text),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_set(name, change, raw_files, tmp_path):
    (tmp_path / name).write_bytes(change(Path(raw_files[1]).read_bytes()))
    clean = pack(tmp_path / "clean", "--sketches", raw_files[1])
    assert pack(tmp_path / "other", "--sketches", tmp_path / name).facts["hash"] == clean.facts["hash"]


@pytest.mark.parametrize(
    "table",
    ["sketch,photo\n3,é.png\n", "\ufeffPhoto;Sketch\r\n\r\né.png;3\r\n", '\n"sketch"\t"photo"\n"3"\t"e\u0301.png"'],
)
def test_pairs_as_spreadsheets_save_them_give_the_same_link(table, raw_files, tmp_path):
    (tmp_path / "e\u0301.png").touch()
    (tmp_path / "pairs.csv").write_bytes(table.encode())
    source = sources.from_files(str(tmp_path), [raw_files[1]], str(tmp_path / "pairs.csv"))
    assert source.pairs == {"3": "e\u0301.png"}


def test_bad_files_are_named_while_the_rest_go_on(raw_files, tmp_path):
    photos = shutil.copytree(raw_files[0], tmp_path / "photos")
    (photos / "broken.JPG").write_text("no")
    (photos / "._00001.png").write_text("a resource fork")
    rows = '{"drawing": [[[1, 2], [3]]]}\n{"drawing": [[[1, NaN], [3, 4]]]}\n[\n'
    (tmp_path / "s.ndjson").write_text(Path(raw_files[1]).read_text() + rows)
    result = pack(tmp_path / "set", "--photos", photos, "--sketches", tmp_path / "s.ndjson")
    assert result.status == 1
    for problem, words in zip(
        result.facts["skipped"], ["broken.JPG: not an image", "line 81", "line 82", "line 83"], strict=True
    ):
        assert words in problem
        assert problem in result.err
    assert sum(split["photos"] for split in result.facts["counts"].values()) == 40


@pytest.mark.parametrize(("whole_files", "status"), [(1, 2), (19, 1)])
def test_a_download_that_was_cut_short_counts_as_a_share_of_the_files(whole_files, status, raw_files, tmp_path):
    rows = Path(raw_files[1]).read_bytes()
    (folder := tmp_path / "sketches").mkdir()
    (folder / "cut.ndjson.gz").write_bytes(gzip.compress(rows)[:-100])
    for number in range(whole_files):
        (folder / f"{number}.ndjson").write_bytes(rows)
    result = pack(tmp_path / "set", "--sketches", folder)
    assert result.status == status and "cut.ndjson.gz: Compressed file ended" in result.err
    assert (tmp_path / "set").exists() == (status == 1)


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        ("cut.ndjson.gz", lambda rows: gzip.compress(rows)[:-100]),
        ("cut.ndjson", lambda rows: rows[:-30]),
        ("cut_and_ended.ndjson", lambda rows: rows[:-30] + b"\r\n\r\n"),
        ("preallocated.ndjson", lambda rows: rows + bytes(500)),
        ("empty.ndjson", lambda rows: b""),
        ("cut.npz", lambda rows: b"PK\3\4" + rows[:99]),
        ("unmounted.v2", None),
        ("hole.ndjson", lambda rows: rows[:999] + bytes(5000) + rows[-999:]),
        ("joined.ndjson", lambda rows: rows[:999] + rows[-999:]),
    ],
)
def test_a_collection_that_breaks_off_never_lets_a_set_be_replaced(name, cut, data, raw_files, tmp_path):
    out, rows = shutil.copytree(data.url, tmp_path / "set"), Path(raw_files[1]).read_bytes()
    before = files_in(out)
    (folder := tmp_path / "sketches").mkdir()
    for number, row in enumerate(rows.splitlines()[:24]):
        (folder / f"{number}.ndjson").write_bytes(row)
    (folder / name).write_bytes(cut(rows)) if cut else (folder / name).symlink_to(tmp_path / "gone")
    assert_refused(pack(out, "--sketches", folder, "--overwrite"), name, "is not replaced")
    assert files_in(out) == before
    new = pack(tmp_path / "new", "--sketches", folder)
    assert new.status == 1 and name in new.err


@pytest.mark.parametrize("second", ["a.ndjson", "b.ndjson", "3.svg"])
def test_a_name_that_two_sketches_share_links_neither(second, raw_files, tmp_path):
    (folder := tmp_path / "sketches").mkdir()
    shutil.copy(raw_files[1], folder / "a.ndjson")
    shutil.copy(raw_files[1], folder / "copy.ndjson")
    inputs = ["--photos", raw_files[0], "--sketches", folder, "--pairs", raw_files[2]]
    assert pack(tmp_path / "copies", *inputs).status == 0
    row, svg = '{"key_id": 3, "drawing": [[[0, 9], [0, 9]]]}', '<svg><path d="M1 1 9 9" stroke="red"/></svg>'
    with (folder / second).open("a") as file:
        file.write(svg if second.endswith(".svg") else row)
    assert_refused(pack(tmp_path / "set", *inputs), "pairs.csv: '3' names two different sketches", second)
    assert pack(tmp_path / "unlinked", *inputs[:4]).status == 0


def test_pairs_in_another_encoding_are_read_or_refused_in_words(raw_files, tmp_path):
    (tmp_path / "é.png").touch()
    (pairs := tmp_path / "pairs.csv").write_bytes("sketch\tphoto\r\n3\té.png\r\n".encode("utf-16"))
    assert sources.from_files(str(tmp_path), [raw_files[1]], str(pairs)).pairs == {"3": "é.png"}
    pairs.write_bytes("sketch,photo\n3,é.png\n".encode("cp1252"))
    refused = pack(tmp_path / "set", "--photos", tmp_path, "--sketches", raw_files[1], "--pairs", pairs)
    assert_refused(refused, "pairs.csv, line 2: not Unicode text")


def test_mistakes_are_refused_in_one_line_and_write_nothing(raw_files, tmp_path):
    photos, sketches, _ = raw_files
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.ndjson").write_text("junk\n")
    (tmp_path / "none.ndjson").write_text("")
    (tmp_path / "pairs.csv").write_text("sketch,photo\n1,nope.png\n")
    for arguments, words in [
        (["--photos", tmp_path / "gone", "--sketches", sketches], ["gone", "no such"]),
        (["--photos", tmp_path / "empty", "--sketches", sketches], ["empty", "holds no"]),
        (["--qmul", tmp_path / "empty"], ["empty", "holds no"]),
        (["--sketches", tmp_path / "junk.ndjson"], ["junk.ndjson, line 1", "over 5%"]),
        (["--sketches", tmp_path / "none.ndjson"], ["none.ndjson: the file is empty"]),
        (["--photos", f"{photos}/00001.png", "--sketches", sketches], ["too few photos"]),
        (["--sketches", sketches, "--validation", 1.5], ["--validation"]),
        (["--sketches", sketches, "--max-points", 0], ["--max-points"]),
        (["--photos", photos, "--sketches", sketches, "--pairs", tmp_path / "pairs.csv"], ["line 2", "nope.png"]),
        (["--photos", photos], ["--sketches"]),
    ]:
        assert_refused(pack(tmp_path / "set", *arguments), *words)
        assert not (tmp_path / "set").exists()


def test_a_set_is_replaced_only_on_request_and_only_by_a_whole_one(data, raw_files, tmp_path, monkeypatch):
    out = shutil.copytree(data.url, tmp_path / "set")
    before = files_in(out)
    assert_refused(pack(out, "--sketches", raw_files[1]), "--overwrite")

    def killed(manifest):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Manifest, "write", killed)
        assert pack(out, "--sketches", raw_files[1], "--overwrite").status == 130
    assert before.items() <= files_in(out).items()

    assert pack(out, "--sketches", raw_files[1], "--overwrite").status == 0
    assert set(files_in(out)) == {"manifest.json", *(shard.file for shard in Manifest.read(str(out)).shards)}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "no such file"),
        (lambda file: file.write_bytes(file.read_bytes()[:1024]), "1024 bytes"),
        (lambda file: file.write_bytes(file.read_bytes()[:600] + b"?" + file.read_bytes()[601:]), "hash"),
    ],
)
def test_a_damaged_shard_is_named(damage, cause, data, tmp_path):
    out = shutil.copytree(data.url, tmp_path / "set")
    damage(out / data.shards[1].file)
    assert_refused(command("inspect", out), data.shards[1].file, cause)


def test_a_set_from_a_later_release_is_refused(data, tmp_path):
    manifest = json.loads(Path(data.url, "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    assert_refused(command("inspect", tmp_path), "version 2", "newer")


def test_a_qmul_table_cannot_run_code(raw_files, tmp_path):
    class Attack:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    shutil.copytree(raw_files[0], tmp_path / "photo")
    (tmp_path / "ShoeV2_Coordinate").write_bytes(pickle.dumps({"/train/00001_1": Attack()}))
    assert_refused(pack(tmp_path / "set", "--qmul", tmp_path), "ShoeV2_Coordinate", "only arrays")
    assert not (tmp_path / "ran").exists()


def test_qmuls_own_test_split_is_kept(raw_files, tmp_path):
    shutil.copytree(raw_files[0], tmp_path / "photo")
    rows = np.column_stack([np.zeros((5, 2)), [0, 1, 0, 0, 1]])
    random = np.random.default_rng(0)
    table = {
        f"/{'test' if n < 7 else 'train'}/{n:05d}_1": rows + random.random((5, 3)) * [99, 99, 0] for n in range(40)
    }
    (tmp_path / "ShoeV2_Coordinate").write_bytes(pickle.dumps(table))
    assert pack(tmp_path / "set", "--qmul", tmp_path).status == 0
    manifest = Manifest.read(str(tmp_path / "set"))
    assert sorted(photo.name for photo in shards.read_photos(manifest, "test")) == [f"{n:05d}" for n in range(7)]
    assert [len(sketch.strokes) for sketch in shards.read_sketches(manifest, "test")] == [2] * 7


@public_data
def test_chairv2_packs_whole(chairs):
    counts = chairs.counts()
    assert counts["test"] == {"photos": 100, "sketches": 322, "links": 322}  # one of its 323 is there twice
    assert [counts["train"][kind] + counts["validation"][kind] for kind in ("photos", "sketches")] == [300, 952]


@pytest.mark.parametrize(
    ("workers", "place", "address", "expected"),
    [
        (None, "photos", "auto", [1, 20, 30, 40, 50]),
        (None, "s3://photos", "", [1, 20, 30, 40, 50]),
        (None, "s3://photos", "auto", [1, 2, 3, -4, -5]),
        (1, "s3://photos", "auto", [1, 20, 30, 40, 50]),
        (2, "photos", "", [-1, -2, -3, -4, -5]),
    ],
)
def test_work_that_lasts_moves_to_processes_or_ray_and_no_chunk_is_lost(workers, place, address, expected, monkeypatch):
    now = [0]
    monkeypatch.setenv("RAY_ADDRESS", address)
    monkeypatch.setattr(packing, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(packing.storage, "expect", lambda url: None)
    monkeypatch.setattr(packing, "in_processes", lambda function, chunks, _: (10 * function(c) for c in chunks))
    packers = packing.PackingPool(workers, [place])
    monkeypatch.setattr(packers, "_on_ray", lambda function, chunks: (-function(chunk) for chunk in chunks))

    def chunks():
        for number in range(1, 6):
            now[0] += 4
            yield [number]

    assert list(packers(sum, chunks())) == expected


def test_a_pack_that_is_killed_leaves_the_set_that_was_there(raw_files, data, tmp_path):
    old = Manifest.read(str(shutil.copytree(data.url, tmp_path / "old")))
    (tmp_path / "sitecustomize.py").write_text(  # threads write the shards, so any of them may be the first
        "import os\n"
        "replace = os.replace\n"
        "os.replace = lambda a, b: replace(a, b) or (str(b).endswith('.tar') and os.kill(os.getpid(), 9))\n"
    )
    for out in ("old", "new"):
        line = f"pack --sketches {raw_files[1]} --out {out} --overwrite --workers 1"
        with photo2strokes(line, tmp_path, {"PYTHONPATH": str(tmp_path)}, beside=HOST) as run:
            run.finish(-9)
    assert list((tmp_path / "new").rglob("*.tar"))
    assert_refused(command("inspect", tmp_path / "new"), "has no manifest.json")
    assert command("inspect", tmp_path / "old", "--json").facts["hash"] == old.hash
