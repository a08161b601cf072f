"""Every file in an input folder is read or named, and a path means the file that it names."""

import os
import shutil
from pathlib import Path

import pytest

from photo2strokes import Sketch
from photo2strokes.common import storage
from photo2strokes.common.input_files import InputFiles
from tests.support.helpers import assert_refused, command

LINE = Sketch.from_strokes([[(1, 1), (9, 9)]])


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_links_are_followed_once_and_the_rest_is_named(tmp_path):
    touch(
        tmp_path, "in/a.png", "in/real/b.png", "in/notes.txt", "in/.hidden.png", "in/.git/c.png", "far/d.png", "x.png"
    )
    links = {"linked": "../far", "again": "../far", "alias": "real", "real/up": "..", "out": "..", "e.png": "../x.png"}
    for name, target in links.items():
        (tmp_path / "in" / name).symlink_to(target)
    (tmp_path / "far" / "back").symlink_to("../in")
    os.mkfifo(tmp_path / "in" / "pipe.png")
    inputs = InputFiles()
    assert list(inputs.find(str(tmp_path / "in"), (".png",))) == ["a.png", "again/d.png", "e.png", "real/b.png"]
    named = {line.removeprefix(f"{tmp_path}/in/").partition(":")[0] for line in inputs.passed_over}
    assert named == {"notes.txt", ".hidden.png", ".git", "pipe.png", "linked", "alias", "real/up", "out", "again/back"}
    assert not inputs.unreadable


def test_a_folder_or_a_link_that_cannot_be_read_is_a_failure(tmp_path, monkeypatch):
    for name in ("a.svg", "locked/b.svg"):
        LINE.save(tmp_path / "in" / name)
    for name, target in {"disk": "/nowhere", "gone.svg": "nowhere", "self": "self"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    scandir = os.scandir

    def as_another_user(path):  # root may read any folder
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)
    result = command("convert", tmp_path / "in", "--out", tmp_path / "all.ndjson", "--json")
    assert (result.status, result.facts["converted"]) == (1, 1)
    assert {Path(line.partition(":")[0]).name for line in result.facts["skipped"]} == {
        "locked",
        "disk",
        "gone.svg",
        "self",
    }
    assert_refused(command("convert", tmp_path / "in" / "locked", "--out", tmp_path / "b.svg"), "Permission denied")


def test_what_is_passed_over_is_counted_and_named_and_no_failure(tmp_path):
    LINE.save(tmp_path / "in" / "a.svg")
    touch(tmp_path / "in", "a.png", *(f"{number:02d}.ai" for number in range(30)))
    result = command("convert", tmp_path / "in", "--out", tmp_path / "all.ndjson", "--json")
    assert (result.status, len(result.facts["passed_over"])) == (0, 31)
    assert f"{tmp_path}/in/a.png: a preview of the SVG beside it" in result.facts["passed_over"]
    assert all(words in result.err for words in ("passed over 31", "00.ai: not of a type that is read", "11 more"))


def test_pack_does_not_name_what_another_of_its_flags_reads(raw_files, tmp_path):
    folder = shutil.copytree(Path(raw_files[0]).parent, tmp_path / "all")
    touch(folder, "photos/raw.CR2")
    inputs = ("--photos", folder, "--sketches", folder, "--pairs", folder / "pairs.csv")
    (folder / "pairs.csv").write_text("sketch,photo\n1,photos/00001.png\n")
    result = command("pack", *inputs, "--image-size", 64, "--out", tmp_path / "set", "--json")
    assert (result.status, result.facts["passed_over"]) == (0, [f"{folder}/photos/raw.CR2: not of a type that is read"])


@pytest.mark.parametrize("name", ["a::b", "my%20files", "file:x", "data:x", "~x", "[a]*", "#1?", "zip::a"])
def test_a_path_is_taken_as_it_is(name, raw_files, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    Path(name).mkdir()
    shutil.copy(raw_files[1], f"{name}/{name}.ndjson")
    LINE.save(f"{name}.svg")
    for arguments in [
        ("convert", name, "--out", f"{name}/out/"),
        ("convert", Path(f"{name}.svg").absolute().as_uri(), "--out", Path(f"{name}/by url").absolute().as_uri()),
        ("pack", "--sketches", f"{name}/{name}.ndjson", "--out", f"{name}/set"),
        ("inspect", f"{name}/set"),
    ]:
        assert command(*arguments).status == 0, arguments
    assert len(list(Path(name, "out").iterdir())) == 80 and Path(name, "by url", f"{name}.svg").exists()
    assert {file.name for file in Path().iterdir()} == {name, f"{name}.svg"}
    touch(Path(), "a/kept")
    storage.remove_folder(name)
    assert {file.name for file in Path().iterdir()} == {"a", f"{name}.svg"}


@pytest.mark.parametrize("scheme", ["file:", "file://", "file://localhost"])
def test_each_spelling_of_a_file_url_names_the_same_file(scheme, tmp_path):
    LINE.save(f"{scheme}{tmp_path}/a%20b.svg")
    assert list(tmp_path.iterdir()) == [tmp_path / "a b.svg"]


def test_fsspecs_chained_urls_still_open(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.txt").write_text("inside")
    archive = shutil.make_archive(str(tmp_path / "all"), "zip", tmp_path / "in")
    for url in (
        f"zip://a.txt::{archive}",
        f"zip://a.txt::file://{archive}",
        f"simplecache::file://{tmp_path}/in/a.txt",
    ):
        assert storage.read(url) == b"inside"
