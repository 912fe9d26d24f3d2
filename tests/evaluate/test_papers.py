import cv2
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from cbir_dist.errors import UsageError
from cbir_dist.evaluate.histograms import RegionHistograms
from cbir_dist.evaluate.methods import Method, choose_methods, published
from cbir_dist.evaluate.papers import cluster, fuse
from tests.pictures import picture


@pytest.mark.parametrize(
    ("space", "code"),
    [("rgb", None), ("hsv", cv2.COLOR_RGB2HSV_FULL), ("yuv", cv2.COLOR_RGB2YUV), ("lab", cv2.COLOR_RGB2Lab)],
)
def test_regional_histograms_equal_one_histogram_for_each_region(space, code):
    rgb = picture(1, 256, 256)
    image = rgb if code is None else cv2.cvtColor(rgb, code)
    regions = [
        image[top : top + side, left : left + side].reshape(-1, 3)
        for side in (32, 64, 96, 112, 128)
        for top in range(0, 257 - side, side)
        for left in range(0, 257 - side, side)
    ]
    plain = [np.histogramdd(pixels, 6, [(0, 256)] * 3)[0].ravel() / len(pixels) for pixels in regions]
    assert len(regions) == 92
    np.testing.assert_allclose(RegionHistograms(space).transform([rgb])[0], np.concatenate(plain), atol=1e-7)


def test_fusion_weighs_features_alike_whatever_their_scale():
    first, second = np.random.default_rng(0).random((2, 20, 30))
    parts = [pdist(rows, "sqeuclidean") / rows.var(axis=0).sum() for rows in (first, second)]
    np.testing.assert_allclose(pdist(fuse(first, 1000 * second), "sqeuclidean"), sum(parts), rtol=1e-3)


def test_clustering_finds_separate_groups_one_per_hundred_pictures():
    truth = np.repeat([0, 1, 2], 100)
    points = np.random.default_rng(0).normal(10 * truth[:, None], 1, (300, 4))
    assert len(set(zip(truth, cluster(points, None), strict=True))) == len(set(cluster(points, None))) == 3
    assert len(set(cluster(points[:5], 50))) == 5


def test_distances_multiply_only_the_methods_of_the_colour_paper():
    assert choose_methods(["fusion, LCF-full"], ["chi2", "l2"]) == (
        Method("lcf-full", "l2"),
        Method("lcf-full", "chi2"),
        Method("fusion", "l2"),
    )
    with pytest.raises(UsageError, match="--distance applies"):
        choose_methods(["fusion"], ["l1"])


def test_a_published_figure_is_cited_only_for_its_own_set_and_distance():
    assert published("holidays", Method("lcf-full", "l1")) == 66.324
    assert published("holidays", Method("lcf-full", "l2")) is None
    assert published("corel", Method("lcf-full", "l1")) is None
