"""Find the objects in cluttered photos, and write their masks."""

import argparse

from photo2strokes.data_shards.errors import InputError
from photo2strokes.jobs import outputs
from photo2strokes.jobs.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO_OR_DIR")
    add("--out", metavar="PATH", required=True, help="a .png file, or a folder to give as --mask to draw or pack")
    add("--backbone", metavar="FILE", help="DINOv2-small's safetensors (default: from the Hugging Face hub, once)")


def run(options: argparse.Namespace) -> Result:
    from tqdm import tqdm

    from photo2strokes.data_shards import raster, storage
    from photo2strokes.data_shards.parallel import in_threads
    from photo2strokes.data_shards.photo_files import find_photos
    from photo2strokes.data_shards.processes import usable_cores

    photos = find_photos([options.photos])
    urls = [photo.url for photo in photos]
    targets = outputs.pictures(options.out, [photo.name for photo in photos], urls)

    had = storage.names_below(options.out) if storage.is_folder(options.out) else []
    kept = {storage.join(options.out, name) for name in had}.intersection(targets)  # someone may have mended them
    wanted = [(url, target) for url, target in zip(urls, targets, strict=True) if target not in kept]

    from photo2strokes.model.masks.finder import MaskFinder

    find_mask = MaskFinder(options.backbone)

    def write(url_and_target: tuple[str, str]) -> str | None:
        """Returns why the photo could not be read."""
        try:
            mask = find_mask(url_and_target[0])
        except InputError as error:
            return str(error)
        storage.write(url_and_target[1], raster.encode_png(mask))
        return None

    problems = in_threads(write, wanted, usable_cores())
    skipped = list(filter(None, tqdm(problems, "masks", len(wanted), leave=False, disable=None)))
    if len(skipped) == len(urls):
        raise InputError(skipped[0])
    facts = {"masked": len(wanted) - len(skipped), "kept": len(kept), "out": options.out}
    return Result("Wrote {masked} masks to {out}, and kept {kept} that were there".format(**facts), facts, skipped)
