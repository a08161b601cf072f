import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from benchmarks import table
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support.helpers import assert_refused, command, train_locally

pytestmark = pytest.mark.usefixtures("quick_validation")
JUDGED = ("retrieval_at_1", "retrieval_at_10", "recognition_at_1", "recognition_at_10", "kid")


@pytest.fixture(autouse=True)
def forget_the_store():
    yield
    mlflow.set_tracking_uri(None)


def tags_of(page):
    parser, tags = HTMLParser(), []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_results_and_report_hold_every_row_and_judge(data, trained, backbone, raw_files, quick_judges, tmp_path):
    model = shutil.copytree(trained, tmp_path / "<script>$a$ & b")
    rival = tmp_path / "pix2seq"
    train_locally(data, steps=2, recipe="pix2seq")[0].save(str(rival))
    (tmp_path / "classes").mkdir()
    (tmp_path / "classes" / "furniture.ndjson").write_text("".join(Path(raw_files[1]).read_text().splitlines(True)[:8]))
    (tmp_path / "classes" / "line.ndjson").write_text('{"drawing": [[[0, 9], [0, 1]]]}\n' * 8)
    result = command(
        *(
            "evaluate",
            "--data",
            data.url,
            "--model",
            model,
            rival,
            "--split",
            "test",
            "--out",
            tmp_path / "out",
            "--json",
        ),
        *("--labelled", tmp_path / "classes", "--classes", "furniture", "--backbone", backbone.url),
    )
    assert result.status == 0, result.err
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert (results["version"], results["split"], results["left_out"]) == (1, "test", {})
    assert [row["name"] for row in results["rows"]] == ["people", "edge-trace", str(model), str(rival)]
    for row in results["rows"]:
        for key in JUDGED:
            low, high = row["intervals"][key]
            assert low <= row[key] <= high, (row["name"], key)
    people, trace, *_ = results["rows"]
    assert trace["kid"] > people["kid"] and trace["edge_distance"] < people["edge_distance"]

    spatial, pix2seq = results["rows"][2:]
    assert sum(spatial["by_seed"]["retraced"]) / 3 == pytest.approx(spatial["retraced"])
    assert len(set(spatial["by_seed"]["edge_distance"])) == 3 and not trace["by_seed"]
    assert trace["abandoned"] == 0 and "silhouette" not in pix2seq
    assert people["photo_kid"] < spatial["photo_kid"] and 0 <= spatial["silhouette"] <= 1

    page = (tmp_path / "out" / "report.html").read_text()
    tags, photos = tags_of(page), data.count("test", "photos")
    assert "script" not in [tag for tag, _ in tags] and "&lt;script&gt;$a$ &amp; b" in page
    assert all(
        re.match("data:|#", value) for _, a in tags for name, value in a.items() if name.endswith(("src", "href"))
    )
    assert [tag for tag, _ in tags].count("img") == photos + 8  # pix2seq imagines nothing
    assert sum("--wait" in attributes.get("style", "") for _, attributes in tags) > 2 * photos
    assert "<figure><svg" in page

    client = mlflow.MlflowClient()
    assert client.get_run(result.facts["run_id"]).data.metrics["1-edge-trace/kid"] == pytest.approx(trace["kid"])
    assert {file.path for file in client.list_artifacts(result.facts["run_id"])} == {"results.json", "report.html"}
    assert_refused(
        command("imagine", raw_files[1], "--model", rival, "--out", tmp_path / "photos"), "never learnt to imagine"
    )


def test_without_pairs_or_classes_those_judges_are_left_out_with_the_reason(data, trained, backbone, tmp_path):
    folder = shutil.copytree(data.url, tmp_path / "set")
    replace(data, url=str(folder), shards=tuple(shard for shard in data.shards if shard.kind != "links")).write()
    result = command(
        "evaluate", "--data", folder, "--model", trained, "--out", tmp_path / "out", "--backbone", backbone.url
    )
    assert "Retrieval is left out: the training split has no pairs" in result.out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Recognition is left out" in page and "the data set's sketches</th><td><svg" in page
    people, trace, model = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
    assert {row[key] for row in (people, trace, model) for key in JUDGED[:4]} == {None}
    assert people["edge_distance"] is None and people["kid"] < trace["kid"]
    assert trace["edge_distance"] < model["edge_distance"]


def test_mistakes_are_refused_before_a_judge_is_trained(data, sketches_only, raw_files, tmp_path):
    for arguments, words in [
        (["--model", tmp_path / "gone"], "gone is not a model"),
        (["--classes", "chair"], "go together"),
        (["--labelled", raw_files[1], "--classes", "chair"], "no class 'chair'"),
        (["--backbone", tmp_path / "gone.safetensors"], "gone.safetensors: no such file"),
        (["--data", sketches_only.url], "has 0 photos"),
    ]:
        assert_refused(command("evaluate", "--data", data.url, "--out", tmp_path / "out", *arguments), words)
    assert not (tmp_path / "home").exists()


def test_the_table_calls_a_ranking_only_where_intervals_are_apart():
    def row(middle):
        return dict.fromkeys(table.COMPARED, middle) | {
            "intervals": dict.fromkeys(table.COMPARED, (middle - 0.05, middle + 0.05))
        }

    rows = {name: row(0.2) for name in table.PUBLISHED} | {"people": row(0.5), "paper": row(0.26), "pix2seq": row(0.14)}
    assert table.rankings(rows) == [f"{key}: paper > pix2seq, as published" for key in table.COMPARED]
    assert "| paper | 0.52 / 0.84 | 0.52 / 0.90 | 0.52 / 0.26 | 0.52 / 0.39 |" in table.ratios(rows)
    rows["paper"], rows["pix2seq"] = rows["pix2seq"], rows["paper"]
    assert "retrieval_at_1: pix2seq > paper, NOT as published" in table.rankings(rows)
