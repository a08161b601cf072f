"""Names and writes a command's drawings and pictures, without overwriting an input or anyone else's file."""

import argparse
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from photo2strokes.common import storage
from photo2strokes.common.errors import CutOffError, ExistingFileError, InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.common.provenance import Output
from photo2strokes.common.storage import absolute, composed
from photo2strokes.jobs.common.result import Result

if TYPE_CHECKING:
    from photo2strokes.data_shards.formats.readers.entries import NamedSketch
    from photo2strokes.data_shards.formats.writers.svg_writer import Strokes
    from photo2strokes.data_shards.sketches.sketch import Sketch


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that photo2strokes did not write, that were edited, or that came from another input",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="PATH", required=True, help="an .svg, .png, .gif, .ndjson or .npz file, or a folder")
    add("--format", choices=("svg", "png", "gif", "ndjson", "npz"), help="of the files in a folder (default: svg)")
    add("--animated", action="store_true", help="an SVG that draws itself in a browser")
    add("--page", help="an SVG for a plotter: a3 to a6 or letter, perhaps with -landscape, or WIDTHxHEIGHT in mm")
    add_overwrite(parser)


class Destination:
    """What `--out` names: one file, or a folder with a file for each input. It counts what is written and skipped."""

    NOUN, FOR_MANY = "picture", "a folder"

    def __init__(self, options: argparse.Namespace, suffix: str, inputs: InputFiles, stems: Iterable[str]) -> None:
        """`stems` are the output names known in advance. They are reserved, so no numbered duplicate takes one."""
        from photo2strokes.data_shards.formats.writers.drawing_format import COLLECTIONS

        self.out, self.is_folder, self.overwrite = options.out, is_folder(options.out), options.overwrite
        self.suffix, self.inputs, self.names = suffix, inputs, DistinctNames(stems)
        self.holds_one = not self.is_folder and suffix not in COLLECTIONS
        self.written, self.skipped = 0, list[InputError](inputs.unreadable)
        self._input_urls = {_folded(absolute(url)): url for url in inputs.urls}
        if not self.is_folder:
            self._check(self.output("", None))

    def output(self, stem: str, source: str | None) -> Output:
        """Returns the output file for the next input."""
        if not self.is_folder:
            return Output(self.out, source if self.holds_one else None, True, self.overwrite)
        return Output(storage.join(self.out, self.names.take(stem) + self.suffix), source, False, self.overwrite)

    def claim(self, output: Output) -> bool:
        """Returns whether the output may be written. In a folder, a conflicting file skips only its own input."""
        with self._skipping_existing_files():
            if self.is_folder:  # a single file was checked at the start
                self._check(output)
            return True
        return False

    @contextmanager
    def writing(self, output: Output) -> Iterator[BinaryIO]:
        with self._skipping_existing_files():
            with output.writing() as file:
                yield file
            self.written += 1

    def check_count(self, count: int) -> None:
        if count > 1 and self.holds_one:
            raise InputError(f"{self.out} holds one {self.NOUN}, not {count}; name {self.FOR_MANY}")

    def result(self, text: str, facts: dict[str, object]) -> Result:
        return Result(text, facts | {"out": self.out}, list(map(str, self.skipped)), self.inputs.passed_over)

    def fail_if_nothing_was_written(self) -> None:
        if self.skipped and not self.written:
            others = f" (and {len(self.skipped) - 1} more)" if len(self.skipped) > 1 else ""
            raise InputError(f"{self.skipped[0]}{others}")

    def _check(self, output: Output) -> None:
        if url := self._input_urls.get(_folded(absolute(output.url))):
            raise ExistingFileError(f"{url} is one of the inputs, and would be overwritten")
        output.check()

    @contextmanager
    def _skipping_existing_files(self) -> Iterator[None]:
        try:
            yield
        except ExistingFileError as error:
            if not self.is_folder:
                raise
            self.skipped.append(error)


class Pictures(Destination):
    """A destination with one PNG per input."""

    def __init__(self, options: argparse.Namespace, inputs: InputFiles, stems: Iterable[str]) -> None:
        if not (is_folder(options.out) or options.out.lower().endswith(".png")):
            raise InputError(f"--out {options.out}: name a folder, or a .png file for one picture")
        super().__init__(options, ".png", inputs, stems)


class Drawings(Destination):
    """A destination for drawings, in the format that the flags of `add_arguments` select."""

    NOUN, FOR_MANY = "drawing", "a folder, an .ndjson or an .npz file"

    def __init__(self, options: argparse.Namespace, inputs: InputFiles, stems: Iterable[str]) -> None:
        from photo2strokes.data_shards.formats.writers.drawing_format import DrawingFormat

        named = f"a.{options.format or 'svg'}" if is_folder(options.out) else options.out
        self.format = DrawingFormat.of(named, animated=options.animated, page=options.page)
        if options.format and self.format.suffix != f".{options.format}":
            raise InputError(f"--format {options.format} does not fit --out {options.out}")
        super().__init__(options, self.format.suffix, inputs, stems)

    def write(self, drawings: Iterable[tuple[Output, str, "Sketch"]]) -> None:
        """Streams each drawing to its own output, or under its key into a single .ndjson or .npz file."""

        def rows() -> Iterator[tuple[str, "Strokes"]]:
            for _, key, sketch in drawings:
                self.written += 1
                yield key, sketch.strokes
            self.fail_if_nothing_was_written()
            cut = next((error for error in self.skipped if isinstance(error, CutOffError)), None)
            if cut and not self.overwrite and storage.exists(self.out) and storage.size(self.out):
                raise InputError(f"{cut}. It is not known how much is missing, so only --overwrite replaces {self.out}")

        if not (self.is_folder or self.holds_one):
            with self.output("", None).writing() as file:
                self.format.write_many(file, rows())
            return
        for output, key, sketch in drawings:
            with self.writing(output) as file:
                self.format.write_one(file, sketch.strokes, sketch.size, key)
        self.fail_if_nothing_was_written()


class DistinctNames:
    """Makes repeated stems unique by appending a number, skipping the names that are in `stems`."""

    def __init__(self, stems: Iterable[str]) -> None:
        self.reserved, self.last_numbers = set(map(_folded, stems)), dict[str, int]()

    def take(self, stem: str) -> str:
        name, seen = stem, _folded(stem)
        while (key := _folded(name)) in self.last_numbers or (name != stem and key in self.reserved):
            self.last_numbers[seen] += 1
            name = f"{stem}-{self.last_numbers[seen]}"
        self.last_numbers[key] = 1
        return name


def file_stem(item: "NamedSketch") -> str:
    """Returns a sketch's output stem. A name read from inside a file is sanitised, so it cannot act as a path."""
    return item.name if item.is_file else re.sub(r"[^\w-]", "_", item.name)[:60] or "_"


def is_folder(out: str) -> bool:
    return out.endswith("/") or storage.is_folder(out) or not posixpath.splitext(out)[1]


def _folded(name: str) -> str:
    """Folds case and Unicode normalisation, as some file systems ignore both."""
    return composed(name).casefold()
