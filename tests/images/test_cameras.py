"""HEIC, AVIF and camera RAW."""

import struct
import sys

import numpy as np
import pytest

from cbir_dist.errors import ImageError, MissingDecoderError
from cbir_dist.images import heif
from cbir_dist.images.boxes import find_boxes
from cbir_dist.images.decode import decode
from tests.images.samples import DATA, STORED, area, distance, dng, saved, tiff
from tests.pictures import jpeg, picture

PHOTO = picture(1, 640, 480)
TINY = PHOTO[::8, ::8].copy()


@pytest.fixture
def decoded_sizes(monkeypatch):
    sizes, load = [], heif._load_heic

    def recording(data, target):
        stored = load(data, target)
        sizes.append(stored.image.size)
        return stored

    monkeypatch.setattr(heif, "_load_heic", recording)
    return sizes


@pytest.mark.parametrize("name", ["upright.heic", "turned.heic"])
@pytest.mark.parametrize(("side", "source"), [(100, (320, 240)), (320, (320, 240)), (321, (640, 480))])
def test_heic_is_upright_and_uses_its_thumbnail_only_when_that_is_enough(name, side, source, decoded_sizes):
    result = decode((DATA / name).read_bytes(), side)
    assert (result.width, result.height, result.rgb.shape[1]) == (640, 480, side)
    assert distance(result.rgb, area(PHOTO, result.rgb)) < 5
    assert decoded_sizes == [source]


def test_the_aliased_thumbnail_of_an_untiled_heic_is_not_used(decoded_sizes):
    assert decode((DATA / "untiled.heic").read_bytes(), 32).rgb.shape == (24, 32, 3)
    assert decoded_sizes == [(128, 96)]


def test_a_heic_region_comes_from_the_full_picture():
    rgb = decode((DATA / "turned.heic").read_bytes(), 320, (100, 50, 200, 150)).rgb
    assert distance(rgb, PHOTO[50:200, 100:300]) < 5


def test_a_heic_thumbnail_that_was_not_turned_with_its_picture_is_not_used(decoded_sizes):
    data = bytearray((DATA / "turned.heic").read_bytes())
    # The last property of the last item is the thumbnail's rotation. Index 0 means none.
    data[find_boxes(bytes(data), b"meta", b"iprp", b"ipma")[0].end - 1] = 0
    data[data.index(b"irot") + 4] = 2
    rgb = decode(bytes(data), 100).rgb
    assert decoded_sizes == [(480, 640)]
    assert distance(rgb, area(np.rot90(PHOTO, -1), rgb)) < 5


@pytest.mark.parametrize("side", [100, 640])
def test_a_cut_off_heic_fails(side):
    with pytest.raises(ImageError, match="cut off"):
        decode((DATA / "upright.heic").read_bytes()[:-2000], side)


def test_an_avif_whose_alpha_is_linked_to_no_item_is_mended():
    data = saved(np.dstack([TINY, TINY[..., 0]]), "AVIF", speed=10)
    at = data.index(b"auxl") + 8
    assert np.array_equal(decode(data[:at] + b"\0\0" + data[at + 2 :], 80).rgb, decode(data, 80).rgb)


def test_an_avif_with_two_property_lists_is_mended():
    data = saved(TINY, "AVIF", speed=10)
    # Grow the boxes by an empty second list, and take the room from the brands so that no offset moves.
    header, meta, properties = (
        find_boxes(data, *path)[0] for path in ([b"ftyp"], [b"meta"], [b"meta", b"iprp"])
    )
    grown = bytearray(data[: properties.end] + struct.pack(">I4s8x", 16, b"ipma") + data[properties.end :])
    for box in (meta, properties):
        struct.pack_into(">I", grown, box.start, box.end - box.start + 16)
    grown[: header.end] = struct.pack(">I", header.end - 16) + b"ftypavif".ljust(header.end - 20, b"\0")
    assert np.array_equal(decode(bytes(grown), 80).rgb, decode(data, 80).rgb)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_raw_with_a_tiny_preview_is_developed(orientation):
    result = decode(dng(STORED[orientation](PHOTO), STORED[orientation](255 - TINY), orientation), 160)
    assert (result.width, result.height) == (640, 480)
    expected = area(PHOTO, result.rgb)
    # Developing sets its own brightness.
    assert distance(result.rgb * (expected.mean() / result.rgb.mean()), expected) < 8


@pytest.mark.parametrize("pack", [jpeg, np.ascontiguousarray])
def test_raw_uses_the_cameras_preview_when_it_is_large_enough(pack):
    preview = picture(2, 320, 240)
    result = decode(dng(STORED[6](PHOTO), pack(STORED[6](preview)), 6), 160)
    assert (result.width, result.height) == (640, 480)
    assert distance(result.rgb, area(preview, result.rgb)) < 3


def test_a_raw_preview_of_another_shape_is_not_used():
    assert np.array_equal(
        decode(dng(PHOTO, picture(2, 320, 180)), 160).rgb, decode(dng(PHOTO, TINY), 160).rgb
    )


def test_a_cut_off_raw_fails_although_its_preview_is_whole():
    with pytest.raises(ImageError, match="cut off"):
        decode(dng(PHOTO, TINY)[:-1000], 40)


def test_raw_without_the_extra_names_it_and_a_cameras_tiff_does_not_need_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    for data in (dng(PHOTO, TINY), b"FUJIFILMCCD-RAW " + bytes(99), b"\0\0\0\x18ftypcrx " + bytes(99)):
        with pytest.raises(MissingDecoderError, match=r"\.\[raw\]"):
            decode(data, 320)
    assert np.array_equal(decode(tiff(TINY, extratags=[(271, "s", 0, "NIKON")]), 320).rgb, TINY)
