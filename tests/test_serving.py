"""A registered model behind `mlflow models serve`, over HTTP."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
import requests

from photo2strokes import Sketcher
from photo2strokes.data_shards import raster
from tests.runs import register_builtin
from tests.servers import ModelServer


@pytest.fixture(scope="module")
def post(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with ModelServer(folder, *register_builtin(data, folder)) as server:
        url = f"{server.ready().url}/invocations"

        def post(*rows, **params):
            records = [{name: base64.b64encode(content).decode() for name, content in row.items()} for row in rows]
            return requests.post(url, json={"dataframe_records": records, "params": params}, timeout=120)

        yield post


@pytest.fixture
def photo(raw_files):
    return (Path(raw_files[0]) / "00003.png").read_bytes()


def test_the_server_draws_what_python_does(post, photo):
    mask = np.zeros(raster.decode_png(photo).shape[:2], np.uint8)
    mask[20:-40, 30:-30] = 255
    answer = post({"image": photo, "mask": b""}, {"image": photo, "mask": raster.encode_png(mask)}, seed=3, detail=0.7)
    assert answer.status_code == 200, answer.text
    for drawn, given in zip(answer.json()["predictions"], (None, mask), strict=True):
        sketch = Sketcher.load().draw(photo, mask=given, seed=3, detail=0.7)
        assert drawn["svg"] == sketch.svg()
        np.testing.assert_allclose(np.concatenate(json.loads(drawn["strokes"])), sketch.rows()[:, :2], atol=0.006)


def test_bad_input_gets_a_400_with_its_cause_and_the_server_goes_on(post, photo, raw_files):
    path = f"{raw_files[0]}/00003.png".encode()
    for answer, cause in [
        (post({"image": photo}, {"image": b"no"}), "row 1: the image: not an image"),
        (post({"image": photo[:400]}), "truncated"),
        (post({"image": b""}), "not an image"),
        (post({"image": path}), "not an image"),
        (post({"image": photo, "mask": b"no"}), "the mask: not an image"),
        (post({"image": photo}, detail=2.0), "detail must be from 0 to 1"),
        (post({"photo": photo}), "image"),
    ]:
        assert (answer.status_code, cause in answer.json()["message"]) == (400, True), answer.text
    assert post({"image": photo}).status_code == 200
