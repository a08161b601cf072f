"""Chooses the Quick, Draw! sketches that the shipped models learn from."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.entries import NamedSketch
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.evaluation.geometry import retraced_share

MIN_POINTS, MIN_STROKES, MIN_INK = 28, 3, 3.0
MAX_RETRACED = 0.05
MAX_INK_DENSITY = 44  # line length (in page widths) per inked area (in pages); scribbles have more


def worth_learning(
    quickdraw: str, preprocessing: Preprocessing, per_class: int | None = None
) -> Iterator[NamedSketch | InputError]:
    """Yields all but those of a few lines and scribbles, which are common as the game allows only twenty seconds."""
    taken = Counter[str]()
    for each in sketch_files.read_sketches([quickdraw]):
        if isinstance(each, InputError):
            yield each
        elif taken[each.url] != per_class and _is_worth_learning(each.sketch, preprocessing):
            taken[each.url] += 1
            yield each


def tidied(sketches: Iterable[NamedSketch | InputError]) -> Iterator[NamedSketch | InputError]:
    """Leaves out the sketches that go over their lines, and rounds the curves that Quick, Draw! stores as polygons."""
    for each in sketches:
        if isinstance(each, InputError):
            yield each
        elif retraced_share(rounded := hand.rounded(each.sketch.fitted(Preprocessing.margin))) < MAX_RETRACED:
            yield replace(each, sketch=rounded)


def _is_worth_learning(sketch: Sketch, preprocessing: Preprocessing) -> bool:
    if sketch.point_count < MIN_POINTS or len(sketch.strokes) < MIN_STROKES:
        return False
    kept = sketch.prepared(preprocessing)
    covered = raster.ink(kept.strokes, 64).mean() / 255
    return bool(kept.point_count >= MIN_POINTS and MIN_INK < kept.ink_length < MAX_INK_DENSITY * covered)
