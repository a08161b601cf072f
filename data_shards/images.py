"""Opens an image however it was saved: upright, in 8-bit RGB, with its alpha, and no larger than is needed."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.raster import Pixels

pillow_heif.register_heif_opener()

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".heif", ".avif")
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF", "GIF")  # for some others Pillow would start a program
MAX_PIXELS, MAX_BYTES = 80_000_000, 2**30
_UPRIGHT = dict(  # by EXIF orientation
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"), 2
    )
)

PhotoSource = str | Path | bytes | Image.Image | Pixels


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    """RGB or RGBA."""
    step: int
    """How many of the original's pixels lie along one of these."""
    size: tuple[int, int]
    """Of the upright original."""

    def on_white(self) -> Image.Image:
        if self.image.mode == "RGB":
            return self.image
        return Image.alpha_composite(Image.new("RGBA", self.image.size, "white"), self.image).convert("RGB")


@contextmanager
def opened(source: PhotoSource, longest: int, unnamed: str = "the image") -> Iterator[Picture]:
    """No side is over `longest`. A ValueError inside the block is blamed on the file."""
    name = str(source) if isinstance(source, str | Path) else unnamed
    # Pillow and its plug-ins report damage in all these ways.
    with storage.blame(name, ValueError, SyntaxError, TypeError, EOFError, RuntimeError, struct.error):
        yield _decoded(source, longest)


def _decoded(source: PhotoSource, longest: int) -> Picture:
    image = _open(source)
    width, height = image.size
    if image is not source and image.format in (
        "JPEG",
        "MPO",
    ):  # decoded several times faster at a half, a quarter or an eighth
        image.draft(None, tuple(max(1, side // math.ceil(max(width, height) / longest)) for side in image.size))  # type: ignore[arg-type]
    drafted = round(max(width, height) / max(image.size))
    image.load()
    profile, turn, image = image.info.get("icc_profile"), _turn(image), _reducible(image)
    reduced = math.ceil(max(image.size) / longest)
    image = image.reduce(reduced)
    if turn:
        image = image.transpose(Image.Transpose[_UPRIGHT[turn]])
        width, height = (height, width) if turn >= 5 else (width, height)
    if image.mode == "CMYK" and profile:
        image = _by_its_profile(image, profile)
    return Picture(image if image.mode in ("RGB", "RGBA") else image.convert("RGB"), drafted * reduced, (width, height))


def _open(source: PhotoSource) -> Image.Image:
    too_large = ValueError(f"it has over {MAX_PIXELS // 10**6} megapixels")
    if isinstance(source, Image.Image | np.ndarray):
        image = source if isinstance(source, Image.Image) else Image.fromarray(source)
    else:
        content = source if isinstance(source, bytes) else storage.read(str(source), MAX_BYTES)
        try:
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        except UnidentifiedImageError:
            raise ValueError("not an image in a known format") from None
        except Image.DecompressionBombError:
            raise too_large from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    return image


def _turn(image: Image.Image) -> int | None:
    """`ImageOps.exif_transpose` would write all the other tags anew, and fails on the odd ones that cameras leave."""
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
            return int(orientation)
    return None


def _reducible(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip deep grey rather than scale it
        values = np.asarray(image)
        white = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        return Image.fromarray((values * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _by_its_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:  # as in viewers, a profile that does not fit is ignored
        return image
    return converted or image
