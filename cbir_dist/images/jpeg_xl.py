"""JPEG XL, by libjxl. An animation gives its first frame."""

from typing import Any

import numpy as np
from PIL import Image

from cbir_dist.images.formats import Format
from cbir_dist.images.geometry import Geometry, StoredImage, Target
from cbir_dist.images.limits import check_pixels

_SRGB = {"primaries": 1, "transfer": 13, "whitepoint": 1}
_GREY = 1


def load(data: bytes, target: Target, format: Format) -> StoredImage:
    import imagecodecs

    jpegxl_decode: Any = imagecodecs.jpegxl_decode
    header = jpegxl_decode(data, index=0, planar=False, _info=True)
    check_pixels(header["shape"][1], header["shape"][0], format.max_pixels)
    # A lossy picture can be had in any colour space. A lossless one comes in its own.
    pixels = np.atleast_3d(jpegxl_decode(data, index=0, planar=False, **(_SRGB if header["xyb"] else {})))
    colours = 1 if header["colorspace"] == _GREY else 3
    alpha = header["extrachannels"][:1] == (0,)
    pixels = pixels[..., : colours + alpha]
    if pixels.dtype != np.uint8:
        white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
        pixels = np.rint(pixels.clip(0, white) * np.float32(255 / white)).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.format = "JXL"
    if not header["xyb"] and header["iccprofile"]:
        image.info["icc_profile"] = header["iccprofile"]
    return StoredImage(image, Geometry(image.size))  # libjxl has turned it upright
