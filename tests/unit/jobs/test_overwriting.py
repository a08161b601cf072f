"""What we wrote, for the same input or to a file that the user named, may be replaced. Nothing else may, unasked."""

import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from photo2strokes import InputError, Sketch
from photo2strokes.common import provenance, storage
from tests.support.helpers import assert_refused, command
from tests.support.servers import BUCKET

SUFFIXES = ["svg", "png", "gif", "ndjson", "npz"]
ONE, OTHER = (Sketch.from_strokes([[(1, 1), (9, y), (20, 20)]]) for y in (3, 15))


@pytest.fixture
def photos(raw_files, tmp_path):
    """Two folders, each with another photo called a.png."""
    for number, folder in enumerate(("one", "other")):
        (tmp_path / folder).mkdir()
        shutil.copy(f"{raw_files[0]}/0000{number}.png", tmp_path / folder / "a.png")
    return tmp_path / "one", tmp_path / "other"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_save_replaces_our_own_file_or_an_empty_one(suffix, tmp_path):
    (file := tmp_path / f"a.{suffix}").touch()
    ONE.save(file)
    first = file.read_bytes()
    file.chmod(0o600)
    OTHER.save(file)
    assert file.read_bytes() not in (first, b"") and file.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: b"mine", "lacks"),
        (lambda content: b"mine" * 999, "lacks"),
        (lambda content: content[:20] + b"?" + content[21:], "changed after"),
        (lambda content: b"mine\n" + content, "changed after"),
        (lambda content: content + b"mine\n", "lacks"),
        (None, "read-only"),
    ],
)
def test_save_keeps_any_other_file_until_it_is_told(suffix, change, cause, tmp_path):
    ONE.save(file := tmp_path / f"a.{suffix}")
    file.write_bytes(change(file.read_bytes())) if change else file.chmod(0o444)
    before = file.read_bytes()
    with pytest.raises(InputError, match=rf"a\.{suffix} .*{cause}.*overwrite"):
        OTHER.save(file)
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]
    OTHER.save(file, overwrite=True)
    assert file.read_bytes() != before


def test_the_mark_leaves_each_format_sound(tmp_path):
    for suffix in SUFFIXES:
        ONE.save(tmp_path / f"a.{suffix}")
    assert len(ElementTree.parse(tmp_path / "a.svg").getroot()) == 1
    assert json.loads((tmp_path / "a.ndjson").read_text()).keys() == {"key_id", "drawing"}
    assert zipfile.ZipFile(tmp_path / "a.npz").comment.startswith(provenance.LABEL)
    Image.open(tmp_path / "a.png").verify()
    assert Image.open(tmp_path / "a.png").text["Comment"].startswith("photo2strokes:1")
    assert Image.open(tmp_path / "a.gif").n_frames > 10


def test_a_link_stays_a_link_and_what_it_leads_to_is_guarded(tmp_path):
    (target := tmp_path / "target.svg").write_text("mine")
    (link := tmp_path / "link.svg").symlink_to(target)
    with pytest.raises(InputError, match="lacks"):
        ONE.save(link)
    ONE.save(link, overwrite=True)
    assert link.is_symlink() and "<path" in target.read_text()


def test_a_write_that_fails_leaves_the_earlier_file_and_no_other(tmp_path):
    ONE.save(file := tmp_path / "a.svg")
    before = file.read_bytes()
    with pytest.raises(KeyboardInterrupt), provenance.Output(str(file)).writing() as partial:
        partial.write(b"half")
        raise KeyboardInterrupt
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]


def test_a_file_that_appears_while_we_write_is_kept(tmp_path):
    with pytest.raises(InputError, match="lacks"), provenance.Output(str(tmp_path / "a.svg")).writing():
        (tmp_path / "a.svg").write_text("mine")
    assert (tmp_path / "a.svg").read_text() == "mine"


def test_a_hand_made_svg_beside_its_photo_costs_only_that_drawing(photos):
    folder, other = photos
    shutil.copy(other / "a.png", folder / "b.png")
    (folder / "a.svg").write_text("mine")
    result = command("draw", folder, "--out", folder, "--json")
    assert (result.status, result.facts["drawn"]) == (1, 1) and "a.svg lacks" in result.err
    assert (folder / "a.svg").read_text() == "mine" and "<path" in (folder / "b.svg").read_text()
    assert command("draw", folder, "--out", folder, "--overwrite", "--json").facts["drawn"] == 2


@pytest.mark.parametrize("format", SUFFIXES)
def test_in_a_folder_only_the_same_photo_replaces_a_drawing(format, photos, tmp_path, monkeypatch):
    flags, drawing = ["--out", tmp_path / "out", "--format", format], tmp_path / "out" / f"a.{format}"
    assert command("draw", photos[0], *flags).status == 0
    first = drawing.read_bytes()
    assert_refused(command("draw", photos[1], *flags), drawing, "another input")
    assert drawing.read_bytes() == first
    monkeypatch.chdir(photos[0].rename(tmp_path / "moved"))
    assert command("draw", "a.png", *flags, "--seed", 1).status == 0 and drawing.read_bytes() != first
    shutil.copy(photos[1] / "a.png", "a.png")  # as on a camera's next card
    assert_refused(command("draw", "a.png", *flags), "another input")
    assert command("draw", photos[1], "--out", drawing).status == 0  # by its name


def test_drawings_among_their_photos_are_not_taken_for_photos_next_time(photos):
    (photos[0] / "a.png").rename(photos[0] / "a.jpg")
    for _ in range(2):
        result = command("draw", photos[0], "--out", photos[0], "--format", "png", "--json")
        assert (result.status, result.facts["drawn"]) == (0, 1)
    assert result.facts["passed_over"] == [f"{photos[0]}/a.png: an output of an earlier run"]


def test_every_command_keeps_a_file_that_is_not_ours(photos, data, trained, raw_files, tmp_path):
    ONE.save(sketch := tmp_path / "sketch.svg")
    holiday, rows = photos[1] / "a.png", Path(shutil.copy(raw_files[1], tmp_path))
    (tmp_path / "out").mkdir()
    for name in ("3.svg", "sketch.png", "results.json"):
        (tmp_path / "out" / name).write_text("mine")
    (tmp_path / "page").mkdir()
    (tmp_path / "page" / "report.html").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for arguments in [
        ("draw", photos[0], "--out", holiday),
        ("mask", photos[0], "--out", holiday),
        ("convert", sketch, "--out", rows),
        ("convert", sketch, "--out", tmp_path / "out", "--format", "png"),
        ("imagine", sketch, "--model", trained, "--out", holiday),
        ("imagine", sketch, "--model", trained, "--out", tmp_path / "out"),
        ("inspect", data.url, "--sheet", holiday),
        ("evaluate", "--data", data.url, "--out", tmp_path / "out"),
        ("evaluate", "--data", data.url, "--out", tmp_path / "page"),
    ]:
        assert_refused(command(*arguments), "lacks photo2strokes' mark", "--overwrite")
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
    result = command("convert", rows, "--out", tmp_path / "out", "--json")
    assert (result.status, result.facts["converted"], (tmp_path / "out" / "3.svg").read_text()) == (1, 79, "mine")
    for _ in range(2):
        assert command("inspect", data.url, "--sheet", tmp_path / "sheet.png").status == 0


def test_not_even_overwrite_replaces_an_input(photos):
    photo = photos[0] / "a.png"
    assert_refused(command("draw", photo, "--out", photo, "--overwrite"), "one of the inputs")
    assert_refused(command("draw", photo, "--out", photos[0], "--format", "png", "--overwrite"), "one of the inputs")


def test_a_collection_is_not_replaced_by_nothing(tmp_path):
    ONE.save(out := tmp_path / "all.ndjson")
    before = out.read_bytes()
    (tmp_path / "bad.svg").write_text("no")
    assert_refused(command("convert", tmp_path / "bad.svg", "--out", out), "bad.svg")
    assert out.read_bytes() == before


def test_a_collection_is_not_replaced_by_what_remains_of_one_that_breaks_off(raw_files, tmp_path):
    command("convert", raw_files[1], "--out", out := tmp_path / "all.npz")
    before = out.read_bytes()
    (cut := tmp_path / "cut.ndjson").write_bytes(Path(raw_files[1]).read_bytes()[:2000])
    assert_refused(command("convert", cut, "--out", out), "cut.ndjson", "only --overwrite replaces")
    assert out.read_bytes() == before
    assert command("convert", cut, "--out", out, "--overwrite").status == 1 and out.read_bytes() != before


def test_a_collection_that_grew_converts_into_its_folder_again(raw_files, tmp_path):
    rows = Path(raw_files[1]).read_text().splitlines(True)
    for count in (3, 5):
        (tmp_path / "rows.ndjson").write_text("".join(rows[:count]))
        result = command("convert", tmp_path / "rows.ndjson", "--out", tmp_path / "out", "--json")
        assert (result.status, result.facts["converted"]) == (0, count)


def test_the_same_rule_holds_in_a_bucket_under_any_name(s3, photos):
    out = f"{BUCKET}/over::write%20 [1]"
    storage.write(f"{out}/mine.svg", b"mine")
    assert_refused(command("draw", photos[0], "--out", f"{out}/mine.svg"), "lacks")
    assert [command("draw", folder, "--out", f"{out}/").status for folder in (photos[0], *photos)] == [0, 0, 2]
    assert storage.read(f"{out}/mine.svg") == b"mine" and storage.names_below(out) == ["a.svg", "mine.svg"]
    assert "over::write%20 [1]/a.svg" in storage.names_below(BUCKET)
