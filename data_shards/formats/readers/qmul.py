"""Reads the `*_Coordinate` file of ChairV2 and ShoeV2: a pickled dict of (absolute x, y, pen lift) rows."""

from collections.abc import Iterator

import numpy as np

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.formats.readers.entries import MAX_ARRAY_BYTES, NamedSketch, checked_sketch
from photo2strokes.data_shards.formats.readers.pickles import array_of, check_repeats, unpickled


def entries(stem: str, url: str) -> Iterator[NamedSketch | InputError]:
    """Yields the file's sketches, each named by its key, such as `train/PHOTO_1`."""
    with storage.as_input_error(url, ValueError):
        table = unpickled(content := storage.read(url, MAX_ARRAY_BYTES))
        if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
            raise ValueError("not a table of sketches")
        check_repeats(table.values(), len(content))
    for key, item in table.items():
        try:
            rows = array_of(item)
            if not isinstance(rows, np.ndarray) or rows.shape[1:] != (3,):
                raise ValueError("not rows of x, y and a flag")
            yield NamedSketch(key.strip("/"), checked_sketch(rows[:, :2], rows[:, 2]), url=url)
        except ValueError as error:
            yield InputError(f"{url}, {key}: {error}")
