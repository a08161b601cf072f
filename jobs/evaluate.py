"""Compare models with people's sketches and a plain edge trace, and write a report."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    # Put this checkout first, so that the driver does not import an installed copy instead.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from photo2strokes.jobs.cli import main

    main(["evaluate", *sys.argv[1:]])

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.home import home
from photo2strokes.common.provenance import Output
from photo2strokes.jobs.common import outputs
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.training.settings import URL, checked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, data = parser.add_argument, os.environ.get("PHOTO2STROKES_DATA")
    add(
        "--data",
        metavar="URL",
        default=data,
        required=not data,
        help="a packed data set (default: $PHOTO2STROKES_DATA)",
    )
    add(
        "--benchmark",
        choices=["objects", "scenes", "subjects"],
        help="read --data as a folder of photos/ with pictures of sketches/, or for subjects with masks/",
    )
    add("--model", nargs="+", action="extend", default=[], help="builtin, models:/ or runs:/ URIs, or folders")
    add("--split", choices=["validation", "test"], default="validation", help="default: %(default)s")
    add("--out", metavar="DIR", required=True, help="the folder for results.json and report.html")
    outputs.add_overwrite(parser)
    add("--labelled", metavar="URL", help="for recognition: an ndjson file or a folder of SVGs for each class")
    add("--classes", metavar="CLASS", nargs="+", help="the classes of that set that count as correct")
    add("--backbone", metavar="FILE", help="ResNet-18 safetensors (default: timm/resnet18.a1_in1k from the hub)")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.manifest import Manifest

    if bool(options.labelled) != bool(options.classes):
        raise InputError("--labelled and --classes go together")
    if options.benchmark and (options.labelled or options.backbone):
        raise InputError("--benchmark has its own judges: it takes neither --labelled nor --backbone")
    url = storage.absolute(checked("data", URL, options.data))
    manifest = None if options.benchmark else Manifest.read(url)
    storage.check_writable(options.out)
    results_file, page_file = (
        Output(storage.join(options.out, name), overwrite=options.overwrite) for name in ("results.json", "report.html")
    )
    results_file.check()
    page_file.check()

    from photo2strokes.distributed.tracking import evaluation_log
    from photo2strokes.model.evaluation import report, table
    from photo2strokes.model.evaluation.recognition import LabelledSet
    from photo2strokes.model.evaluation.resnet import Backbone
    from photo2strokes.sketcher import Sketcher

    models = {name: Sketcher.load(name).model for name in options.model}
    labelled = LabelledSet(options.labelled, options.classes) if options.labelled else None
    if manifest:
        table.check_split(manifest, options.split)
        judges = table.Judges(manifest, Backbone.find(options.backbone), labelled, home() / "judges")
        evaluation = table.evaluate(manifest, options.split, models, judges)
        results, page = evaluation.results, report.html(evaluation, models)
    else:
        from photo2strokes.model.evaluation.everyday import benchmarks

        results, shown = benchmarks.evaluate(options.benchmark, url, options.split, models, home() / "judges")
        page = report.benchmark_html(results, shown)
    results_file.write(table.FORMAT.encode(results))
    page_file.write(page.encode())
    run_id = evaluation_log.log(results, page)
    text = "\n".join([_plain_table(results["rows"]), *report.notes(results), f"Report: {page_file.url}"])
    facts = results | {"run_id": run_id, "report": page_file.url}
    return Result(text, facts, passed_over=labelled.inputs.passed_over if labelled else ())


def _plain_table(rows: list[dict[str, Any]]) -> str:
    from photo2strokes.model.evaluation import columns

    shown, width = columns.measured(rows), max(len(row["name"]) for row in rows)
    lines = ["  ".join([" " * width, *(column.heading for column in shown)])]
    lines += [
        "  ".join([row["name"].ljust(width), *(c.value(row).rjust(len(c.heading)) for c in shown)]) for row in rows
    ]
    return "\n".join(lines)
