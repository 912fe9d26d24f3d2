import numpy as np
import pytest
from PIL import ImageColor
from skimage import data

from cbir_dist.features.palette import (
    DIMENSIONS,
    main_colors,
    mixture_vector,
    palette_vector,
    sample_queries,
    unpack_colors,
)


def bands(shares, noise=0):
    """Upright bands, from colour to width in percent."""
    row = np.repeat([ImageColor.getrgb(color) for color in shares], [2 * s for s in shares.values()], axis=0)
    return (row + np.random.default_rng(0).normal(0, noise, (150, 200, 3))).clip(0, 255).astype(np.uint8)


def flat(color):
    return palette_vector(np.array([[color]], np.uint8))


@pytest.mark.parametrize("shape", [(1, 1), (1, 320), (320, 1), (2, 3), (320, 240)])
def test_any_shape_gives_a_unit_vector_and_whole_shares(shape):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    vector = palette_vector(rgb)
    assert (vector.shape, vector.dtype) == ((DIMENSIONS,), np.float32)
    assert vector @ vector == pytest.approx(1, abs=1e-5)
    assert 4 <= len(main_colors(rgb)) <= 20
    assert sum(color.share for color in unpack_colors(main_colors(rgb))) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("photo", [data.astronaut, data.coffee, data.chelsea])
def test_the_sample_stands_for_all_pixels_however_the_photo_is_turned(photo):
    rgb = photo()[::2, ::2]
    pixels = rgb.reshape(-1, 3)
    reference = mixture_vector(pixels, np.ones(len(pixels)))
    for view in (rgb, rgb[:, ::-1], np.rot90(rgb)):
        assert palette_vector(view) @ reference > 0.99


def test_fine_stripes_count_as_both_colours_not_their_mean():
    stripes = np.tile(np.array([[255, 0, 0], [0, 128, 0]], np.uint8), (128, 128, 1))
    assert palette_vector(stripes) @ palette_vector(bands({"red": 50, "green": 50})) > 0.999


def test_one_level_of_a_channel_never_makes_a_jump():
    rng = np.random.default_rng(1)
    for color in rng.integers(0, 256, (12, 3)):
        ramp = np.tile(color, (256, 1))
        ramp[:, rng.integers(3)] = np.arange(256)
        vectors = np.array([flat(step) for step in ramp])
        assert (vectors[1:] * vectors[:-1]).sum(axis=1).min() > 0.995


@pytest.mark.parametrize(
    "order",
    [
        ("red", "crimson", "darkorange", "green"),
        ("navy", "mediumblue", "royalblue", "orange"),
        ("white", "gainsboro", "darkgray", "black"),
        ("forestgreen", "seagreen", "teal", "purple"),
    ],
)
def test_similarity_falls_as_colours_look_less_alike(order):
    vectors = np.array([flat(ImageColor.getrgb(name)) for name in order])
    scores = vectors @ vectors[0]
    assert (np.diff(scores) < 0).all()
    assert scores[-1] < 0.1


@pytest.mark.parametrize("noise", [0, 4])
@pytest.mark.parametrize(
    "shares",
    [
        {"#3070b0": 100},
        {"#c0392b": 70, "#101080": 30},
        {"#f0f0f0": 95, "#c01010": 5},
        {"#264653": 35, "#2a9d8f": 25, "#e9c46a": 20, "#902090": 12, "#e76f51": 8},
    ],
)
def test_main_colours_are_those_painted_largest_first(shares, noise):
    found = unpack_colors(main_colors(bands(shares, noise)))
    assert [color.share for color in found] == pytest.approx([s / 100 for s in shares.values()], abs=0.01)
    for color, painted in zip(found, shares, strict=True):
        assert ImageColor.getrgb(color.hex) == pytest.approx(ImageColor.getrgb(painted), abs=noise)


def test_no_bytes_are_no_colours():
    assert unpack_colors(b"") == ()


def test_sample_queries_are_seeded_unit_vectors():
    queries = sample_queries(20, seed=3)
    assert queries.shape == (20, DIMENSIONS)
    np.testing.assert_allclose(np.linalg.norm(queries, axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(queries, sample_queries(20, seed=3))
    assert not np.allclose(queries, sample_queries(20, seed=4))
