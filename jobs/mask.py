"""Find the subjects of photos, and write their masks."""

import argparse

from photo2strokes.common import provenance, storage
from photo2strokes.common.errors import InputError, result_or_error
from photo2strokes.common.input_files import InputFiles
from photo2strokes.common.provenance import Output
from photo2strokes.jobs.common import outputs, subject_options
from photo2strokes.jobs.common.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO_OR_DIR")
    add("--out", metavar="PATH", required=True, help="a .png file, or a folder to give as --mask to draw or pack")
    subject_options.add_pick(parser)
    outputs.add_overwrite(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.photos.photo_files import find_photos

    photos = find_photos(inputs := InputFiles(options.out), [options.photos])
    pictures = outputs.Pictures(options, inputs, [photo.name for photo in photos])
    pictures.check_count(len(photos))
    planned = [pictures.output(photo.name, photo.url) for photo in photos]
    new = [output for output in planned if options.box or options.point or not _is_kept(output)]
    if wanted := list(filter(pictures.claim, new)):
        _find_and_write(wanted, pictures, options)
    if not (kept := len(photos) - len(new)):
        pictures.fail_if_nothing_was_written()
    text = f"Wrote {pictures.written} masks to {options.out}, and kept {kept} that were there"
    return pictures.result(text, {"masked": pictures.written, "kept": kept})


def _is_kept(output: Output) -> bool:
    """Returns whether the folder already has this photo's mask: one of ours, or one that a user made or edited."""
    if output.is_named or output.overwrite or not (storage.exists(output.url) and storage.size(output.url)):
        return False
    return provenance.source_hash_in(output.url) in (None, output.input_hash())


def _find_and_write(wanted: list[Output], pictures: outputs.Pictures, options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from photo2strokes.common.processes import usable_cores
    from photo2strokes.common.threads import in_threads
    from photo2strokes.data_shards import raster
    from photo2strokes.data_shards.photos.photo import subject_mask
    from photo2strokes.data_shards.photos.pick import Pick
    from photo2strokes.model.masks import find_subject

    pick = Pick.of(options.box, options.point)

    def as_png(output: Output) -> bytes | InputError:
        return result_or_error(lambda: raster.encode_png(subject_mask(str(output.source), pick, find_subject)))

    masks = tqdm(in_threads(as_png, wanted, usable_cores()), "masks", len(wanted), leave=False, disable=None)
    for output, mask in zip(wanted, masks, strict=True):
        if isinstance(mask, InputError):
            pictures.skipped.append(mask)
        else:
            with pictures.writing(output) as file:
                file.write(mask)
