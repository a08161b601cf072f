"""A registered model behind `mlflow models serve`, over HTTP."""

import base64
import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests

from photo2strokes import Sketcher, serving
from photo2strokes.data_shards import raster
from tests.support.runs import register_builtin
from tests.support.servers import ModelServer

pytestmark = pytest.mark.slow


def text(content):
    return base64.b64encode(content).decode()


@pytest.fixture(scope="module")
def post(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with ModelServer(folder, *register_builtin(data, folder)) as server:
        url = f"{server.ready().url}/invocations"

        def post(*rows, **params):
            records = [{name: text(content) for name, content in row.items()} for row in rows]
            return requests.post(url, json={"dataframe_records": records, "params": params}, timeout=120)

        post.url = url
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
        (post({"image": b"no"}), "the image: not an image"),
        (post({"image": photo[:400]}), "truncated"),
        (post({"image": b""}), "not an image"),
        (post({"image": path}), "not an image"),
        (post({"image": photo, "mask": b"no"}), "the mask: not an image"),
        (post({"image": photo}, detail=2.0), "detail must be from 0 to 1"),
        (post({"photo": photo}), "no column 'photo'"),
        (post({"image": photo, "masks": photo}), "did you mean 'mask'"),
        (post({"image": photo}, detial=0.7), "no parameter 'detial'"),
        (post(), "no rows"),
        (requests.post(post.url, json={"inputs": [text(photo)], "param": {"seed": 1}}), "did you mean 'params'"),
        (requests.post(post.url, json={"inputs": [text(photo)], "seed": 1}), "no field 'seed'"),
        (requests.post(post.url, json={"inputs": {"image": ["", ""], "mask": [""]}}), "equally long"),
        (requests.post(post.url, json={"inputs": path.decode()}), "not an image"),
        (requests.post(post.url, json=[]), "expected a JSON object"),
    ]:
        assert (answer.status_code, cause in answer.json()["message"]) == (400, True), answer.text
    assert post({"image": photo}).status_code == 200


def test_each_of_mlflows_forms_gives_the_same_drawing(post, photo):
    image, expected = text(photo), Sketcher.load().draw(photo, seed=4).svg()
    for form, count in [
        ({"dataframe_split": {"columns": ["image"], "data": [[image], [image]]}}, 2),
        ({"dataframe_records": [{"image": image, "mask": None}, {"image": image, "id": 7}]}, 2),
        ({"inputs": [[image], [image, ""]]}, 2),
        ({"instances": [{"image": image}, {"image": {"b64": image}, "mask": ""}]}, 2),
        ({"instances": [image, {"b64": image}]}, 2),
        ({"inputs": {"image": [image, f"data:image/png;base64,{image}"]}}, 2),
        ({"inputs": {"image": image}}, 1),
        ({"inputs": [base64.urlsafe_b64encode(photo).decode().rstrip("="), base64.encodebytes(photo).decode()]}, 2),
    ]:
        answer = requests.post(post.url, json=form | {"params": {"seed": 4}}, timeout=120)
        assert [row["svg"] for row in answer.json()["predictions"]] == [expected] * count, list(form)


def test_of_several_rows_each_gets_its_own_drawing_or_cause(post, photo):
    rows = [{"image": text(b"no")}, {"image": text(photo)}, {"image": "é"}, {"image": text(photo), "mask": 7}, {}]
    answer = requests.post(post.url, json={"dataframe_records": rows}, timeout=120)
    bad, good, *others = json.loads(answer.text, parse_constant=pytest.fail)["predictions"]
    assert (good["svg"], good["error"]) == (Sketcher.load().draw(photo).svg(), None)
    assert bad == {"svg": None, "strokes": None, "error": "the image: not an image in a known format"}
    assert [row["error"].partition(": not an image")[0] for row in others] == ["the image", "the mask", "the image"]


def test_a_request_past_a_limit_is_refused_before_it_is_read_whole(post, photo):
    announced = http.client.HTTPConnection(urlsplit(post.url).netloc, timeout=60)
    announced.request("POST", "/invocations", headers={"Content-Length": serving.MAX_REQUEST_BYTES + 1})
    assert announced.getresponse().status == 413
    announced.close()
    chunked = requests.post(post.url, data=(b" " * 2**20 for _ in range(1 + (serving.MAX_REQUEST_BYTES >> 20))))
    assert (chunked.status_code, "MiB" in chunked.text) == (413, True)
    assert post(*[{"image": b"no"}] * (serving.MAX_ROWS + 1)).status_code == 413
    assert post({"image": photo}).status_code == 200
