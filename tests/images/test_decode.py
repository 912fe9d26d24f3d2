import io

import cv2
import numpy as np
import pytest
from PIL import Image

from cbir_dist.errors import ImageError, UsageError
from cbir_dist.images.decode import decode, thumbnail_jpeg, to_picture
from tests.images.samples import STORED, area, distance, every_format, saved, turned
from tests.pictures import jpeg, picture

PHOTO = picture(1, 403, 301)


@pytest.fixture(scope="module")
def files():
    return every_format(PHOTO)


def test_every_format_gives_the_same_pixels(files):
    for name, data in files.items():
        result = decode(data, 160)
        assert (result.width, result.height, result.rgb.shape) == (403, 301, (120, 160, 3)), name
        assert result.rgb.dtype == np.uint8 and result.rgb.flags.c_contiguous and result.rgb.flags.writeable
        assert distance(result.rgb, area(PHOTO, result.rgb)) < 4, name


def test_a_pil_image_gives_what_its_file_gives(files):
    for name, data in files.items():
        assert distance(to_picture(Image.open(io.BytesIO(data)), 100).rgb, decode(data, 100).rgb) < 1, name


def test_the_callers_image_is_left_as_it_was():
    image = Image.open(io.BytesIO(turned(PHOTO, 6, "JPEG")))
    first = to_picture(image, 100)
    assert np.asarray(image).shape == (403, 301, 3)
    assert distance(to_picture(image, 100).rgb, first.rgb) < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_all_eight_orientations_come_out_upright_and_so_do_their_regions(format):
    photo = picture(2, 120, 80)
    for orientation in STORED:
        data = turned(
            photo, orientation, format, **({} if format == "TIFF" else {"quality": 95, "speed": 10})
        )
        whole = decode(data, 320)
        assert (whole.width, whole.height) == (120, 80)
        assert distance(whole.rgb, photo) < 8, orientation
        assert np.array_equal(decode(data, 320, (10, 20, 50, 30)).rgb, whole.rgb[20:50, 10:60]), orientation


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
@pytest.mark.parametrize("width", [161, 200, 319, 320, 333, 641, 1001, 1283, 2999])
def test_shrinking_is_close_to_area_averaging(format, width):
    data = saved(cv2.resize(PHOTO, (width, width * 2 // 3)), format, quality=95)
    rgb = decode(data, 160).rgb
    assert max(rgb.shape) == 160
    assert distance(rgb, area(np.asarray(Image.open(io.BytesIO(data))), rgb)) < 2


def test_fine_stripes_become_grey_not_moire():
    stripes = np.tile(np.uint8([0, 255]), (900, 707))
    assert decode(saved(stripes, "BMP"), 100).rgb.std() < 6


@pytest.mark.parametrize(
    ("size", "shape"), [((1, 1), (1, 1)), ((50, 7), (7, 50)), ((3000, 1), (1, 320)), ((2, 5000), (320, 1))]
)
@pytest.mark.parametrize(("mode", "format"), [("RGB", "JPEG"), ("L", "JPEG"), ("RGBA", "PNG"), ("P", "GIF")])
def test_nothing_is_enlarged_and_no_side_vanishes(size, shape, mode, format):
    rgb = decode(saved(Image.new("RGB", size, "white").convert(mode), format), 320).rgb
    assert rgb.shape == (*shape, 3) and rgb.min() > 250


def test_a_region_keeps_the_detail_of_the_original():
    photo = picture(3, 1600, 1200)
    for x, y, w, h in [(701, 403, 150, 100), (333, 111, 900, 700)]:
        result = decode(jpeg(photo, 95), 160, (x, y, w, h))
        assert (result.width, result.height, result.rgb.shape[1]) == (1600, 1200, min(w, 160))
        assert distance(result.rgb, area(photo[y : y + h, x : x + w], result.rgb)) < 2


def test_a_region_is_clipped_to_the_picture_but_must_touch_it():
    assert np.array_equal(to_picture(PHOTO, 320, (400.5, 290, 999, 999)).rgb, PHOTO[290:, 400:])
    with pytest.raises(UsageError, match="403 x 301"):
        decode(jpeg(PHOTO), 320, (403, 0, 10, 10))


@pytest.mark.parametrize(
    "array",
    [
        PHOTO / 255,
        PHOTO.astype(np.float32),
        PHOTO.astype(np.int64),
        PHOTO.astype(np.uint16) * 257,
        np.asfortranarray(PHOTO),
        np.dstack([PHOTO, np.full(PHOTO.shape[:2], 255, np.uint8)]),
    ],
)
def test_arrays_of_any_number_type_give_the_same_pixels(array):
    assert distance(to_picture(array, 160).rgb, decode(saved(PHOTO, "BMP"), 160).rgb) < 0.1


def test_grey_and_boolean_arrays_are_pictures_too():
    assert np.array_equal(to_picture(PHOTO[..., :1], 500).rgb, PHOTO[..., [0, 0, 0]])
    assert np.array_equal(to_picture(PHOTO[..., 0] > 99, 500).rgb[..., 1], (PHOTO[..., 0] > 99) * 255)


@pytest.mark.parametrize(
    "odd",
    [
        PHOTO.transpose(2, 0, 1),
        PHOTO[None],
        PHOTO[:0],
        PHOTO.ravel(),
        (PHOTO - PHOTO.mean()) / PHOTO.std(),
        np.full((4, 4), np.nan),
        np.full((4, 4), "a"),
        [[1, 2]],
    ],
)
def test_an_odd_array_is_refused_with_what_is_expected(odd):
    with pytest.raises(UsageError, match="array"):
        to_picture(odd, 320)


def test_a_thumbnail_is_upright_and_carries_no_metadata():
    image = Image.open(io.BytesIO(thumbnail_jpeg(turned(PHOTO, 8, "JPEG"), 100)))
    assert image.format == "JPEG" and image.size == (100, 75) and not image.getexif()


def test_a_cut_off_file_fails_in_silence(files, capfd):
    for name, data in files.items():
        # A fifth, since only the first of several frames is needed.
        for length in (20, len(data) // 5):
            with pytest.raises(ImageError):
                decode(data[:length], 160)
                pytest.fail(f"{name} was decoded from {length} bytes")
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error")
def test_random_damage_gives_a_picture_or_an_image_error_and_prints_nothing(capfd):
    rng, failures = np.random.default_rng(0), 0
    for data in every_format(picture(4, 48, 32)).values():
        for _ in range(12):
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[rng.integers(4, len(data), 6)] = rng.integers(0, 256, 6)
            try:
                assert decode(damaged.tobytes(), 32).rgb.shape[2] == 3
            except ImageError as error:
                failures += "\n" not in str(error)
    assert failures > 20
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("data", "reason"), [(b"", "empty"), (b"<html>404</html>", "Not a picture")])
def test_what_is_no_picture_is_named(data, reason):
    with pytest.raises(ImageError, match=reason):
        decode(data, 320)


def test_postscript_never_reaches_ghostscript():
    data = saved(PHOTO, "EPS")
    with pytest.raises(ImageError, match="Not a picture"):
        decode(data, 320)
    with pytest.raises(ImageError, match="EPS"):
        to_picture(Image.open(io.BytesIO(data)), 320)


def test_broken_exif_is_ignored_and_the_programs_own_warnings_are_not(recwarn):
    data = saved(PHOTO, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01")
    assert decode(data, 320).width == 403
    assert not recwarn
    Image.open(io.BytesIO(data)).getexif()
    assert recwarn
