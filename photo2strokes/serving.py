"""Checks the requests to `mlflow models serve` before MLflow reads them.

MLflow's server reads a body of any size, drops unknown parameters before a model sees them, and does not decode base64
in its `instances` and `inputs` forms. So this ASGI middleware rejects bad requests and forwards `dataframe_records`.
"""

import base64
import difflib
import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import fastapi
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES, MAX_ROWS = 100 * 2**20, 1000
FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
COLUMNS, PARAMETERS = ("image", "mask"), ("seed", "detail", "tries", "temperature", "mask", "box", "point")
_NO_IMAGE = base64.b64encode(b"?").decode()


class TooLargeError(ValueError):
    pass


def guard_the_server() -> None:
    """Adds the middleware to the app that MLflow builds once the model is loaded. MLflow has no hook for that."""
    original = fastapi.FastAPI

    def guarded(*args: Any, **kwargs: Any) -> fastapi.FastAPI:
        vars(fastapi)["FastAPI"] = original
        (app := original(*args, **kwargs)).add_middleware(CheckedRequests)
        return app

    vars(fastapi)["FastAPI"] = guarded


class CheckedRequests:
    """ASGI middleware that limits the size of POST bodies, and validates and normalises JSON ones."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self.app(scope, receive, send)
        try:
            body = await _bounded_body(Request(scope, receive))
            if Headers(scope=scope).get("content-type", "").startswith("application/json"):
                body = json.dumps(as_records(json.loads(body))).encode()
        except ClientDisconnect:
            return None
        except (ValueError, RecursionError) as error:
            answer = {"error_code": "INVALID_PARAMETER_VALUE", "message": f"the request is refused: {error}"}
            return await JSONResponse(answer, 413 if isinstance(error, TooLargeError) else 400)(scope, receive, send)
        MutableHeaders(scope=scope)["content-length"] = str(len(body))
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)


async def _bounded_body(request: Request) -> bytes:
    too_large, body = TooLargeError(f"it is over {MAX_REQUEST_BYTES >> 20} MiB"), bytearray()
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large
    return bytes(body)


def as_records(request: object) -> dict[str, Any]:
    """Converts a request in any of MLflow's four forms to `dataframe_records`, with both columns in every row."""
    if not isinstance(request, dict) or len(forms := request.keys() & set(FORMS)) != 1:
        raise ValueError(f"expected a JSON object with one of {', '.join(FORMS)}")
    _check_names("field", request, (*FORMS, "params"))
    if not isinstance(parameters := request.get("params") or {}, dict):
        raise ValueError("params must be an object")
    _check_names("parameter", parameters, PARAMETERS)
    rows = _rows(form := forms.pop(), request[form])
    if not rows:
        raise ValueError("it has no rows")
    if len(rows) > MAX_ROWS:
        raise TooLargeError(f"it has over {MAX_ROWS:,} rows")
    names = {str(name)[:100] for row in rows for name in row}  # extra columns are allowed, misspelt ones are not
    misspelt = [name for name in names if difflib.get_close_matches(name.lower(), (*COLUMNS, *PARAMETERS), cutoff=0.75)]
    _check_names("column", misspelt if "image" in names else names, COLUMNS)
    return {
        "dataframe_records": [{name: _base64(row.get(name)) for name in COLUMNS} for row in rows],
        "params": parameters,
    }


def _rows(form: str, content: Any) -> list[dict[str, Any]]:
    if form == "dataframe_split" and isinstance(content, dict):
        _check_names("field in dataframe_split", content, ("columns", "data", "index"))
    try:
        if form == "dataframe_split":
            return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
        if isinstance(content, dict) and "b64" not in content:  # by columns
            columns = (cells if isinstance(cells, list) else [cells] for cells in content.values())
            return [dict(zip(content, row, strict=True)) for row in zip(*columns, strict=True)]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{form} is not a table whose columns are named and equally long") from error
    rows = content if isinstance(content, list) else [content]
    rows = [dict(zip(COLUMNS, row, strict=False)) if isinstance(row, list) else row for row in rows]
    return [row if isinstance(row, dict) and "b64" not in row else {"image": row} for row in rows]


def _base64(cell: object) -> str:
    """Returns a cell as plain base64. Also accepts TensorFlow Serving's {"b64": …}, a data URL, or missing padding.

    Anything else is replaced by bytes that are not an image, so that only its own row fails.
    """
    cell = cell.get("b64", cell) if isinstance(cell, dict) else cell
    if not isinstance(cell, str):
        return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else _NO_IMAGE
    try:
        return base64.b64encode(base64.urlsafe_b64decode(cell.rpartition(",")[2] + "==")).decode() or (
            cell and _NO_IMAGE
        )
    except ValueError:
        return _NO_IMAGE


def _check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in sorted(map(str, set(names) - set(known))):
        close = "".join(f"; did you mean {match!r}?" for match in difflib.get_close_matches(name[:100], known, 1))
        raise ValueError(f"there is no {kind} {name[:100]!r}, only {', '.join(known)}{close}")
