"""The quick decoders of large PNG and HEIC files, against Pillow and libheif."""

import io

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from cbir_dist.errors import ImageError
from cbir_dist.images import hevc, png
from cbir_dist.images.decode import decode
from tests.pictures import picture

PHOTO = cv2.GaussianBlur(picture(4, 700, 522), (0, 0), 2)


def both_ways(module, data, monkeypatch, region=None):
    """The quick result, which must not have come from the plain decoder, and the plain one."""
    with monkeypatch.context() as patch:
        patch.setattr(module, "_PIXELS", range(10**7))
        (
            patch.setattr(png.pillow, "load", None),
            patch.setattr("pillow_heif.as_plugin.HeifImageFile.load", None),
        )
        quick = decode(data, 80, region)
    plain = decode(data, 80, region)
    assert (quick.width, quick.height) == (plain.width, plain.height)
    return quick.rgb.astype(int), plain.rgb


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_png_gives_the_pixels_of_pillow(monkeypatch, mode):
    (exif := Image.Exif())[274] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.fromarray(np.dstack([PHOTO, PHOTO[::-1, :, 0]])).convert(mode)
    image.save(buffer := io.BytesIO(), "PNG", exif=exif, icc_profile=profile)
    assert np.abs(np.subtract(*both_ways(png, buffer.getvalue(), monkeypatch))).max() <= 1
    monkeypatch.setattr(png, "_PIXELS", range(10**7))
    with pytest.raises(ImageError, match="cut off"):
        decode(buffer.getvalue()[:9_000], 80)


@pytest.mark.parametrize(
    "orientation, options",
    [
        (1, {}),
        (6, {"tile_size": 256}),
        (3, {"tile_size": 256, "matrix_coefficients": 1, "full_range_flag": 0}),
        (8, {"matrix_coefficients": 6, "full_range_flag": 0}),
    ],
)
def test_heic_gives_the_pixels_of_libheif(monkeypatch, orientation, options):
    (exif := Image.Exif())[274] = orientation
    file = pillow_heif.from_pillow(Image.fromarray(PHOTO[:520, :696]))
    file.save(
        buffer := io.BytesIO(), exif=exif.tobytes(), quality=60, enc_params={"preset": "ultrafast"}, **options
    )
    for region in None, (100, 60, 300, 240):
        quick, plain = both_ways(hevc, buffer.getvalue(), monkeypatch, region)
        assert np.abs(quick - plain).mean() < 1.5
