"""Opens an image however it was saved: upright, in 8-bit RGB, with its alpha, and no larger than is needed."""

import ctypes
import io
import logging
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from photo2strokes.common import storage
from photo2strokes.data_shards.raster import Pixels

pillow_heif.register_heif_opener()
# Silence Pillow and libtiff: their warnings name no file, and an unreadable image raises an error that does.
warnings.filterwarnings("ignore", module=r"PIL\.|pillow_heif", append=True)  # the user's own filters come first
logging.getLogger("PIL").addHandler(logging.NullHandler())
with suppress(OSError, AttributeError):
    ctypes.CDLL(import_module("PIL._imaging").__file__).TIFFSetErrorHandler(None)

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo", ".png", ".apng", ".webp", ".gif"),
    *(".tif", ".tiff", ".bmp", ".dib", ".heic", ".heif", ".hif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm", ".jp2"),
)
# Only these are opened: for some other formats Pillow would run an external program.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF", "GIF", "PPM", "JPEG2000")
_JPEG_END = b"\xff\xd9"
_JPEG_FILLER = b"".join(b"\x55\xaa" * 32 + bytes([0xFF, restart]) for restart in range(0xD0, 0xD8))
# Pillow and its plug-ins report damage in all these ways.
_DAMAGE = (OSError, ValueError, SyntaxError, TypeError, EOFError, RuntimeError, IndexError, struct.error)
MAX_PIXELS, MAX_BYTES = 80_000_000, 2**30
_TOO_LARGE = f"it has over {MAX_PIXELS // 10**6} megapixels"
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
    """The downscaling factor: original pixels per pixel of `image`, along each axis."""
    size: tuple[int, int]
    """The width and height of the upright original."""
    orientation: int = 1
    """The EXIF orientation by which it was turned upright."""

    def on_white(self) -> Image.Image:
        if self.image.mode == "RGB":
            return self.image
        return Image.alpha_composite(Image.new("RGBA", self.image.size, "white"), self.image).convert("RGB")


@contextmanager
def opened(source: PhotoSource, longest: int, unnamed: str = "the image") -> Iterator[Picture]:
    """Yields the image with no side over `longest`. A ValueError in the block becomes an InputError naming the file."""
    name = str(source) if isinstance(source, str | Path) else unnamed
    content = storage.read(name, MAX_BYTES) if isinstance(source, str | Path) else source
    with storage.as_input_error(name, *_DAMAGE):
        yield _decoded(content, longest)


def turned(image: Image.Image, orientation: int, *, back: bool = False) -> Image.Image:
    """Applies an EXIF orientation to an image, or undoes it if `back`."""
    orientation = {6: 8, 8: 6}.get(orientation, orientation) if back else orientation
    return image.transpose(Image.Transpose[_UPRIGHT[orientation]]) if orientation in _UPRIGHT else image


def _decoded(source: bytes | Image.Image | Pixels, longest: int) -> Picture:
    if isinstance(source, bytes):
        image, (width, height) = _from_file(source, longest)
    else:
        image = source if isinstance(source, Image.Image) else Image.fromarray(source)
        width, height = _checked_size(image)
        image.load()
    drafted = round(max(width, height) / max(image.size))
    profile, orientation, image = image.info.get("icc_profile"), _orientation(image), _reducible(image)
    reduced = math.ceil(max(image.size) / longest)
    image, size = turned(image.reduce(reduced), orientation), (height, width) if orientation >= 5 else (width, height)
    if image.mode == "CMYK" and profile:
        image = _to_srgb(image, profile)
    return Picture(
        image if image.mode in ("RGB", "RGBA") else image.convert("RGB"), drafted * reduced, size, orientation
    )


def _from_file(content: bytes, longest: int) -> tuple[Image.Image, tuple[int, int]]:
    """Returns the decoded image and its stored size. A JPEG may lack its end marker if no data is missing."""
    try:
        return _loaded(content, longest)
    except _DamageError:
        if not content.startswith(b"\xff\xd8") or content.endswith(_JPEG_END):
            raise
        # If data is missing, the decoder takes the filler for it, and the two pictures differ.
        ended, filled = (
            _loaded(content.removesuffix(b"\xff") + end + _JPEG_END, longest) for end in (b"", _JPEG_FILLER)
        )
        if ended[0].tobytes() != filled[0].tobytes():
            raise
        return ended


class _DamageError(ValueError):
    """Replaces the decoders' own cryptic messages, such as "decoder error -2"."""

    def __init__(self) -> None:
        super().__init__("the image is damaged or truncated")


def _loaded(content: bytes, longest: int) -> tuple[Image.Image, tuple[int, int]]:
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        raise ValueError("not an image in a known format") from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except _DAMAGE as error:
        raise _DamageError from error
    size = _checked_size(image)
    if image.format in ("JPEG", "MPO"):  # decoded several times faster at a half, a quarter or an eighth
        shrink = math.ceil(max(size) / longest)
        image.draft(None, (max(1, size[0] // shrink), max(1, size[1] // shrink)))
    try:
        image.load()
    except _DAMAGE as error:
        raise _DamageError from error
    return image, size


def _checked_size(image: Image.Image) -> tuple[int, int]:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if not image.width * image.height:
        raise ValueError("it has no pixels")
    return image.size


def _orientation(image: Image.Image) -> int:
    """Reads the EXIF orientation. `ImageOps.exif_transpose` fails on the odd tags that cameras leave."""
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _UPRIGHT:
            return int(orientation)
    return 1


def _reducible(image: Image.Image) -> Image.Image:
    """Converts an image to an 8-bit mode that `Image.reduce` supports."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit and float grey rather than scale it
        values = np.asarray(image)
        white = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        return Image.fromarray((values * np.float32(255 / white)).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:  # as in viewers, a profile that does not fit is ignored
        return image
    return converted or image
