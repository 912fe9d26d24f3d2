import numpy as np
import pytest
from PIL import Image

from cbir_dist.images.decode import decode
from tests.images.samples import distance, drawing, saved, swapped_profile, tiff
from tests.pictures import picture

PHOTO = picture(1, 120, 90)
GREY = np.uint8(np.linspace(0, 255, 120) * np.ones((90, 1)))


@pytest.mark.parametrize(
    "data",
    [
        saved(GREY, "PNG"),
        saved(GREY.astype(np.uint16) * 257, "PNG"),
        saved(GREY.astype(np.uint16) * 257, "PPM"),
        tiff(GREY.astype(np.uint16) * 257, byteorder=">"),
        tiff(GREY.astype(np.uint16) * 16),
        tiff(GREY.astype(np.uint16) * 4),
        tiff(GREY.astype(np.uint16)),
        tiff(GREY.astype(np.int32) * 100_000),
        tiff(GREY.astype(np.int16) * 8 - 1000),
        tiff(np.float32(GREY / 255)),
        tiff(np.where(GREY, np.float32(GREY), np.float32("nan"))),
        tiff(255 - GREY, photometric="miniswhite"),
        tiff(65535 - GREY.astype(np.uint16) * 257, photometric="miniswhite"),
    ],
    ids=range(13),
)
def test_grey_of_any_depth_is_scaled_not_clipped(data):
    assert distance(decode(data, 320).rgb, np.dstack([GREY] * 3)) < 1


def test_a_dark_16_bit_picture_stays_dark():
    assert np.array_equal(decode(saved(GREY // 5 * np.uint16(257), "PNG"), 320).rgb[..., 0], GREY // 5)


def test_dithered_one_bit_pixels_average_to_their_grey():
    rgb = decode(saved(Image.new("L", (400, 400), 100).convert("1"), "TIFF", compression="group4"), 40).rgb
    assert distance(rgb, np.full_like(rgb, 100)) < 5


@pytest.mark.parametrize("color", ["black", "white", "red", "#f4f4f4"])
@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP", "TIFF"])
def test_drawings_on_a_clear_ground_stay_visible_and_different(color, format):
    ring, box = (decode(saved(drawing(color, shape), format), 60).rgb for shape in ("ellipse", "rectangle"))
    assert ring.std() > 40 and distance(ring, box) > 10


def test_colours_hidden_under_clear_pixels_do_not_show():
    plain, hiding = (
        decode(saved(drawing("navy", hidden=rgb), "PNG"), 25).rgb for rgb in [(0, 0, 0), (0, 255, 0)]
    )
    assert np.array_equal(plain, hiding)


def test_transparency_gives_what_a_copy_flattened_on_white_gives():
    image = Image.fromarray(np.dstack([PHOTO, GREY]))
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    assert distance(decode(saved(image, "PNG"), 25).rgb, decode(saved(flat, "PNG"), 25).rgb) < 1


def test_a_white_page_with_a_clear_margin_stays_on_white():
    page = Image.new("RGBA", (200, 200))
    page.paste("white", (5, 5, 195, 195))
    page.paste("black", (20, 20, 180, 28))
    assert decode(saved(page, "PNG"), 320).rgb[0, 0].min() == 255


@pytest.mark.parametrize("array", [GREY, GREY * np.uint16(257), np.dstack([GREY] * 3)])
def test_a_colour_marked_as_clear_is_clear(array):
    key = (0, 0, 0) if array.ndim == 3 else 0
    assert decode(saved(array, "PNG", transparency=key), 320).rgb[0, :2, 0].tolist() == [255, 2]


def test_solid_blue_is_not_solid_white():
    for mode in ("RGB", "RGBA", "P"):
        assert (
            decode(saved(Image.new("RGB", (9, 9), "blue").convert(mode), "PNG"), 8).rgb == (0, 0, 255)
        ).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_colour_profile_is_applied(format):
    assert (
        distance(decode(saved(PHOTO[..., ::-1], format, icc_profile=swapped_profile()), 320).rgb, PHOTO) < 12
    )
    assert distance(PHOTO[..., ::-1], PHOTO) > 20


def test_a_broken_or_unfitting_profile_is_ignored():
    assert np.array_equal(decode(saved(PHOTO, "PNG", icc_profile=b"nonsense"), 320).rgb, PHOTO)
    assert np.array_equal(decode(saved(GREY, "TIFF", icc_profile=swapped_profile()), 320).rgb[..., 0], GREY)
