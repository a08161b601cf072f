"""Builds report.html, one self-contained file with no script."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.writers import svg_writer
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation import canvas, columns
from photo2strokes.model.evaluation.table import Entry, Evaluation

SHOWN_PHOTOS, SHOWN_SKETCHES, SIDE = 24, 8, 128

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; margin: 2rem auto; max-width: 80rem; padding: 0 1rem }
h2 { margin-top: 2.5rem } p { max-width: 48rem } small { color: #666; display: block; font-weight: normal }
.wide { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #ddd; text-align: right; vertical-align: top }
th:first-child { text-align: left } td small { white-space: nowrap } figure { margin: 0 } figure svg { max-width: 100% }
.pictures th, .pictures td { text-align: center; padding: .2rem; max-width: 7.5rem; overflow-wrap: anywhere }
.pictures img, .pictures svg { width: 7.5rem; height: 7.5rem; display: block; margin: auto }
.pictures svg { fill: none; stroke: #111; stroke-width: .012; stroke-linecap: round; stroke-linejoin: round }
#again:checked ~ .wide path, #again:not(:checked) ~ .wide path {
  stroke-dasharray: 1 2; animation: var(--time) linear var(--wait) backwards }
#again:not(:checked) ~ .wide path { animation-name: draw } #again:checked ~ .wide path { animation-name: redraw }
@keyframes draw { from { stroke-dashoffset: 1.01 } } @keyframes redraw { from { stroke-dashoffset: 1.01 } }
#again { position: absolute; opacity: 0 } #again:focus-visible + label { outline: 2px solid }
label { display: inline-block; margin-bottom: .6rem; border: 1px solid #888; border-radius: 4px; padding: .2rem .7rem;
  cursor: pointer }
@media (prefers-reduced-motion) { .pictures path { animation: none !important } }
"""
_HEAD = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>photo2strokes evaluation</title><style>{STYLE}</style>
<h1>Evaluation</h1>"""


def html(evaluation: Evaluation, models: Mapping[str, Model]) -> str:
    results = evaluation.results
    return f"""{_HEAD}
<p>{results["photos"]} photos of the {escape(results["split"])} split of {escape(results["data"])}.
No single score can be trusted: retrieval alone rewards tracing, and recognition alone a generic drawing.
Lower is better for KID and for the distance to the edges. Small figures are 95% intervals.</p>
{_scores(results["rows"])}
{"".join(f"<p>{escape(note)}</p>" for note in notes(results))}
{_plot(results["rows"])}
<h2>Drawings</h2>
<input id="again" type="checkbox"><label for="again">Draw again</label>
{_peoples(evaluation.entries[0].sketches[:SHOWN_SKETCHES])}
{_drawings(evaluation)}
{_imagined(evaluation.entries[0].sketches[:SHOWN_SKETCHES], models)}
</html>
"""


def benchmark_html(results: dict[str, Any], shown: Mapping[str, Sequence[Pixels]]) -> str:
    """Returns the report of a benchmark on everyday photos. `shown` has a column of pictures for each name."""
    rows = (map(_image, map(raster.squared, row)) for row in zip(*shown.values(), strict=True))
    return f"""{_HEAD}
<p>{results["photos"]} photos of the {escape(results["split"])} split of {escape(results["data"])}.
Small figures are 95% intervals.</p>
{_scores(results["rows"])}
{_table(map(escape, shown), rows, "pictures")}
</html>
"""


def notes(results: dict[str, Any]) -> list[str]:
    names = {"retrieval": "Retrieval", "recognition": "Recognition", "likeness": "The KID"}
    lines = [f"{names[judge]} is left out: {reason}." for judge, reason in results["left_out"].items()]
    if "retrieval" in results["judges"]:
        chance = [min(1, top / results["photos"]) for top in (1, 10)]
        lines.append(f"Retrieval by chance: {chance[0]:.1%} @1 and {chance[1]:.1%} @10.")
    if judge := results["judges"].get("recognition"):
        accuracy = judge["held_out_accuracy"]
        lines.append(
            f"Recognition counts {', '.join(judge['right_classes'])} as right, of {judge['classes']} classes. On its "
            f"own held-out sketches the judge is right {accuracy['at_1']:.1%} @1 and {accuracy['at_10']:.1%} @10."
        )
    return lines


def _table(head: Iterable[str], body: Iterable[Iterable[str]], style: str = "") -> str:
    rows = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in body)
    header = "".join(f"<th>{heading}</th>" for heading in head)
    return f'<div class="wide"><table class="{style}"><thead><tr>{header}</tr></thead>\n{rows}</table></div>'


def _label(name: str, facts: Mapping[str, Any]) -> str:
    return f"{escape(facts['recipe'])}<small>{escape(name)}</small>" if "recipe" in facts else escape(name)


def _scores(rows: list[dict[str, Any]]) -> str:
    shown = columns.measured(rows)
    body = (
        [
            f"<th>{_label(row['name'], row)}</th>",
            *(f"<td>{c.value(row)}<small>{c.interval(row)}</small></td>" for c in shown),
        ]
        for row in rows
    )
    return _table(["", *(column.heading for column in shown)], body)


def _plot(rows: list[dict[str, Any]]) -> str:
    """Plots retrieval against the KID. Without pairs, the distance to the edges stands in for retrieval."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    by_key = {column.key: column for column in columns.measured(rows)}
    if "kid" not in by_key:
        return ""
    upward = by_key.get("retrieval_at_1") or by_key["edge_distance"]
    with rc_context({"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "report"}):
        figure = Figure(figsize=(9, 4.2), layout="constrained")
        axes = figure.subplots()
        shown = [row for row in rows if row["kid"] is not None and row[upward.key] is not None]
        points = []
        for row in shown:
            x, y = row["kid"], upward.factor * row[upward.key]
            points += axes.plot(x, y, "o")
            across, up = row["intervals"]["kid"], upward.factor * np.array(row["intervals"][upward.key])
            axes.plot(across, [y, y], [x, x], up, color=points[-1].get_color(), linewidth=1)
        axes.set_xscale("symlog", linthresh=1, linscale=3)  # one wild model must not squeeze the rest together
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xticks([tick for tick in (0, 0.25, 0.5, 0.75, 1, 3, 10, 100) if tick <= axes.get_xlim()[1]])
        axes.set(xlabel="KID to people's sketches (further left is more human)", ylabel=upward.heading)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(points, [row["name"][-40:] for row in shown], loc="outside right upper", frameon=False)
        figure.savefig(
            picture := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    without_prolog = "<svg" + picture.getvalue().partition("<svg")[2]
    return f"<h2>Truth to the photo, against KID</h2><figure>{without_prolog}</figure>"


def _peoples(sketches: Sequence[Sketch]) -> str:
    """Shows the hand that was to be learnt, whether or not its sketches are paired with the photos."""
    return _table([], [["<th>the data set's sketches</th>", *map(_animated, sketches)]], "pictures") if sketches else ""


def _drawings(evaluation: Evaluation) -> str:
    def first_of(entry: Entry, photo: int) -> str:
        own = np.flatnonzero(entry.owners == photo)
        return _animated(entry.sketches[own[0]]) if len(own) else "<td></td>"

    entries = [entry for entry in evaluation.entries if entry.owners is not None]
    photos = enumerate(evaluation.photos[:SHOWN_PHOTOS])
    body = ([_image(photo), *(first_of(entry, index) for entry in entries)] for index, photo in photos)
    return _table(["photo", *(_label(entry.name, entry.facts) for entry in entries)], body, "pictures")


def _imagined(sketches: Sequence[Sketch], models: Mapping[str, Model]) -> str:
    able = {name: model for name, model in models.items() if model.config.imagines}
    if not (sketches and able):
        return ""
    photos = [list(model.imagine(sketches)) for model in able.values()]
    body = ([_animated(sketch), *map(_image, row)] for sketch, *row in zip(sketches, *photos, strict=True))
    head = ["a person's sketch", *(_label(name, {"recipe": model.config.recipe}) for name, model in able.items())]
    return f"<h2>Sketch to photo</h2>{_table(head, body, 'pictures')}"


def _image(pixels: Pixels) -> str:
    encoded = base64.b64encode(raster.encode_png(raster.resize(pixels, SIDE))).decode()
    return f'<td><img alt="" src="data:image/png;base64,{encoded}"></td>'


def _animated(sketch: Sketch) -> str:
    return f'<td><svg viewBox="0 0 1 1">{svg_writer.animated_paths(canvas.alike(sketch).strokes)}</svg></td>'
