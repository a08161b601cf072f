"""The options that say what a photo's subject is, which `draw`, `mask` and `pack` share."""

import argparse

from photo2strokes.data_shards.photos import AUTO_MASK, NO_MASK


def add_mask(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mask",
        metavar="PATH",
        help="an image in which the subject is white; a folder of them, named as the photos; "
        f"{NO_MASK}, for the whole scene; or {AUTO_MASK}, to search a background that looks plain too",
    )


def add_pick(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--box", metavar="L,T,R,B", type=numbers, help="the subject lies in this box, in the photo's pixels")
    add("--point", metavar="X,Y", type=numbers, action="extend", help="the subject is at this pixel; may be repeated")


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
