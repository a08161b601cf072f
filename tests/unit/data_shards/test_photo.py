import io

import numpy as np
import pytest
from PIL import Image

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.photos import images
from photo2strokes.data_shards.photos.edges import vectorise_edges
from photo2strokes.data_shards.photos.photo import read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import furniture
from tests.support.helpers import public_data

PREPROCESSING = Preprocessing(image_size=128)


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def sideways(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(image.rotate(90, expand=True), "JPEG", quality=95, exif=exif)


def black_behind_alpha(image):
    grey = np.asarray(image)
    return saved(Image.fromarray(np.dstack([grey * (grey < 255), 255 * (grey < 255).astype(np.uint8)])), "PNG")


@pytest.mark.parametrize(
    "save",
    [
        sideways,
        black_behind_alpha,
        lambda image: saved(image.convert("CMYK"), "JPEG", quality=95),
        lambda image: saved(image.convert("P"), "PNG"),
        lambda image: saved(Image.fromarray(np.asarray(image).astype(np.uint16) * 257), "PNG"),
        lambda image: saved(image, "WEBP", lossless=True),
        lambda image: saved(image, "HEIF", quality=90),
        lambda image: saved(image, "PNG", exif=b"Exif\0\0damaged"),
        lambda image: saved(image, "AVIF", quality=90),
        lambda image: saved(image.convert("RGBA"), "BMP"),
        lambda image: saved(image.convert("RGB").convert("LAB"), "TIFF"),
        lambda image: saved(Image.fromarray(np.asarray(image) / np.float32(255)), "TIFF"),
        lambda image: saved(Image.fromarray(np.asarray(image).astype(np.int32) * 257), "TIFF"),
        lambda image: saved(image.resize((7072, 7072), Image.Resampling.NEAREST), "JPEG"),
        lambda image: saved(image.resize((2304, 2304), Image.Resampling.NEAREST), "TIFF"),
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(save):
    image = Image.fromarray(furniture.photo(np.random.default_rng(1))).convert("L")
    difference = read_photo(save(image), PREPROCESSING).pixels.astype(int) - read_photo(image, PREPROCESSING).pixels
    assert np.abs(difference).mean() < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
@pytest.mark.parametrize("scale", [1, 9])
def test_strokes_are_in_the_pixels_of_the_upright_photo(format, orientation, turn, scale):
    pixels, exif = np.full((120, 250, 3), 255, np.uint8), Image.Exif()
    pixels[20:63, 140:226], exif[0x0112] = 20, orientation
    stored = (
        Image.fromarray(pixels).resize((250 * scale, 120 * scale), Image.Resampling.NEAREST).rotate(turn, expand=True)
    )
    photo = read_photo(saved(stored, format, exif=exif.tobytes()), PREPROCESSING)
    assert photo.original_size == (250 * scale, 120 * scale)
    np.testing.assert_allclose(np.array([*photo.corner, photo.side]) / scale, [133, -8.5, 100], atol=3)


@pytest.mark.parametrize("shape", [(3, 3), (1, 4000), (3000, 2), (9, 700)])
@pytest.mark.parametrize("noise", [0, 255])
def test_any_shape_is_read_or_refused_in_words(shape, noise):
    pixels = 255 - np.random.default_rng(0).integers(0, noise + 1, (*shape, 3)).astype(np.uint8)
    pixels[shape[0] // 2, shape[1] // 3 : shape[1] // 2 + 1] = 0
    try:
        assert read_photo(pixels, PREPROCESSING).pixels.shape == (128, 128, 3)
    except InputError as error:
        assert noise and "no object" in str(error)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP"])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
def test_a_damaged_photo_is_read_or_refused_in_words(format):
    random, refused = np.random.default_rng(0), 0
    whole = saved(Image.fromarray(furniture.photo(random)).resize((48, 48)), format)
    for _ in range(60):
        at = int(len(whole) * random.random() ** 3)  # mostly in the header
        try:
            damaged = whole[:at] + random.bytes(2) + whole[at + 2 :] * (random.random() < 0.8)
            assert read_photo(damaged, PREPROCESSING).pixels.shape == (128, 128, 3)
        except InputError:
            refused += 1
    assert refused > 5


@pytest.mark.parametrize(("background", "scale"), [(255, 1), (150, 1), (255, 4)])
def test_the_object_is_centred_and_strokes_go_back_onto_it(background, scale):
    pixels = np.full((300 * scale, 500 * scale, 3), background, np.uint8)
    pixels[40 * scale : 140 * scale, 280 * scale : 480 * scale] = 20
    pixels[5, 5] = 0  # dust
    photo = read_photo(pixels, PREPROCESSING)
    ys, xs = np.nonzero(photo.pixels[..., 0] < 80)
    np.testing.assert_allclose([xs.min(), xs.max(), ys.min(), ys.max()], [9, 118, 36, 91], atol=1)
    overlaid = photo.overlay(Sketch.from_strokes([[(0.07, 0.285), (0.93, 0.715)]]))
    np.testing.assert_allclose(overlaid.strokes[0] / scale, [(280, 40), (480, 140)], atol=1.5)
    assert overlaid.size == (500 * scale, 300 * scale)
    (astray,) = photo.overlay(Sketch.from_strokes([[(1.5, -0.5)]])).strokes
    np.testing.assert_allclose(astray / scale, [(499, 1)], atol=0.2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (saved(Image.effect_noise((200, 200), 50), "PNG")[:3000], "truncated"),
        (saved(Image.new("RGB", (50, 50), "white"), "PNG"), "no object"),
        (saved(Image.new("1", (9000, 9000)), "PNG"), f"over {images.MAX_PIXELS // 10**6} megapixels"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),  # Pillow would start Ghostscript
    ],
    ids=["empty", "cut", "blank", "huge", "program"],
)
def test_a_bad_photo_is_named_with_its_cause(content, cause, tmp_path):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.png: .*{cause}"):
        read_photo(tmp_path / "bad.png", PREPROCESSING)


def test_edges_follow_the_outline_and_the_inner_line_once_each():
    pixels = np.full((128, 128, 3), 255, np.uint8)
    pixels[20:108, 30:98], pixels[64:108, 30:98] = 170, 40
    edges = vectorise_edges(pixels, PREPROCESSING)
    expected = Sketch.from_strokes([[(30, 20), (98, 20), (98, 108), (30, 108), (30, 20)], [(30, 64), (98, 64)]])
    ours, theirs = (raster.ink(s, 128) > 100 for s in (edges.strokes, [s / 128 for s in expected.strokes]))
    assert max(raster.distance_to(theirs)[ours].max(), raster.distance_to(ours)[theirs].max()) < 3
    assert edges.ink_length == pytest.approx(expected.ink_length / 128, rel=0.06)
    assert len(edges.strokes) == 2


def test_texture_neither_passes_the_budget_nor_crowds_out_the_outline():
    pixels = np.full((128, 128, 3), 255, np.uint8)
    pixels[10:118, 10:118] = np.kron(np.random.default_rng(0).integers(0, 2, (27, 27, 1)) * 200, np.ones((4, 4, 3)))
    edges = vectorise_edges(pixels, Preprocessing(128, max_points=48))
    assert edges.point_count <= 48
    away = raster.distance_to(raster.ink(edges.strokes, 128) > 100)
    assert away[[10, 117], 20:108].max() < 4


@public_data
def test_chairs_edges_have_the_scale_and_budget_of_peoples_sketches(chairs):
    edges, people = (
        [p.edges for p in shards.read_photos(chairs, "train")],
        list(shards.read_sketches(chairs, "train")),
    )
    for measure in (
        lambda s: s.point_count,
        lambda s: s.ink_length,
        lambda s: len(s.strokes),
        lambda s: np.ptp(s.rows()[:, :2], axis=0).max(),
    ):
        assert np.median([measure(s) for s in edges]) == pytest.approx(
            np.median([measure(s) for s in people]), rel=0.35
        )
