"""The checks of a request to a model server, in this process. tests/cluster/test_serving.py has a real server."""

import pytest

from photo2strokes import serving

IMAGE = "aW1hZ2U="


@pytest.mark.parametrize(
    "form",
    [
        {"dataframe_records": [{"image": IMAGE, "id": 7}]},
        {"dataframe_split": {"columns": ["image"], "data": [[IMAGE]]}},
        {"instances": [{"b64": IMAGE}]},
        {"inputs": {"image": [f"data:image/png;base64,{IMAGE.rstrip('=')}"]}},
    ],
)
def test_each_form_becomes_the_same_records(form):
    expected = {"dataframe_records": [{"image": IMAGE, "mask": ""}], "params": {"seed": 4}}
    assert serving.as_records(form | {"params": {"seed": 4}}) == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"inputs": [IMAGE], "params": {"detial": 1}}, "did you mean 'detail'"),
        ({"inputs": [{"image": IMAGE, "masks": IMAGE}]}, "did you mean 'mask'"),
        ({"inputs": [IMAGE] * (serving.MAX_ROWS + 1)}, "over 1,000 rows"),
    ],
)
def test_a_mistake_is_refused(body, words):
    with pytest.raises(ValueError, match=words):
        serving.as_records(body)
