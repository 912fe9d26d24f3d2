"""Searching through the real catalog and Milvus."""

import io
from contextlib import closing, contextmanager

import numpy as np
import pytest
from PIL import Image

from cbir_dist import Index
from cbir_dist.catalog.clusterings import active_clustering, tree_bytes
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import active_generation
from cbir_dist.catalog.selection import Selection
from cbir_dist.errors import ImageError, NotFoundError, ReadError, UsageError
from cbir_dist.ingest import maintenance
from cbir_dist.queries import Options
from cbir_dist.search import nearest
from cbir_dist.search.retrieval import VectorRetriever
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.settings import Settings
from cbir_dist.vectors.store import Stores
from cbir_dist.vectors.tree import ClusterTree
from cbir_dist.workers import backends
from tests.pictures import TINY, listed, names, picture, write_pictures

SIZE = {"width": 64, "height": 48}
PLAIN = {"verify": False}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """2,000 pictures of 40 kinds, in a big and a small folder."""
    root = tmp_path_factory.mktemp("large").resolve()
    for kind in range(40):
        write_pictures(root / ("small" if kind < 3 else "big"), range(kind * 1000, kind * 1000 + 50), **SIZE)
    with Index(root / "index") as index, pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "RAY_FROM", 10**9)  # Ray has tests of its own
        index.sync(root / "big", root / "small", recipe=TINY)
        yield index


@pytest.fixture(scope="module")
def strangers():
    return [picture(kind * 1000 + 500, **SIZE) for kind in range(60)]


@contextmanager
def opened(folder):
    with (
        closing(open_catalog(Settings(index=folder).layout)) as catalog,
        closing(Stores(Settings(index=folder).layout, Settings())) as stores,
    ):
        yield Snapshot.current(catalog, stores, None)


def paths(found):
    return [[hit.path for hit in hits] for hits in found]


def recall(found, truth):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(paths(found), paths(truth), strict=True)])


@pytest.mark.parametrize("by", ["fusion", "lcf"])
def test_pruning_searches_part_of_the_rows_and_keeps_recall(large, strangers, by):
    pruned, exact = (large.answer(strangers, Options(by=by, exact=e, **PLAIN)) for e in (False, True))
    assert recall([a.hits for a in pruned], [a.hits for a in exact]) >= 0.95
    assert pruned[0].rows_searched < 1000 and exact[0].rows_searched == 2000
    assert all(space.recall >= 0.95 for space in large.status().spaces)


@pytest.mark.slow
def test_the_same_pictures_get_the_same_clusters_in_whatever_order_they_were_added(index, photos):
    """Workers finish in any order, and picture ids follow that order."""

    def state():
        with closing(open_catalog(index.settings.layout)) as catalog:
            tree = ClusterTree.from_bytes(tree_bytes(catalog, active_clustering(catalog), "fusion"))
            return FeatureTables(catalog, active_generation(catalog)).live().tolist(), tree.centres

    ids, centres = state()
    index.remove(photos / "3.jpg")
    index.sync(photos / "3.jpg")
    index.rebuild(clusters_only=True)
    assert state()[0] != ids
    np.testing.assert_allclose(state()[1], centres, atol=1e-3)


def test_exact_search_equals_a_matrix_product(large):
    with closing(open_catalog(large.settings.layout)) as catalog:
        features = FeatureTables(catalog, active_generation(catalog))
        id, first = catalog.run("SELECT id, picture FROM files").fetchone()
        cosines = features.vectors("fusion", features.live()) @ features.vectors("fusion", [first])[0]
    hits = large.search_id(id, 25, exact=True, **PLAIN)
    assert [hit.similarity for hit in hits] == pytest.approx(np.sort(cosines)[::-1][:25], abs=1e-3)


@pytest.mark.parametrize("small_source", [nearest.SMALL_SUBSET, 0])
def test_recall_holds_within_a_folder(large, strangers, monkeypatch, small_source):
    monkeypatch.setattr(nearest, "SMALL_SUBSET", small_source)
    everything = large.search_many(strangers[::4], 2000, exact=True, **PLAIN)
    for source in large.status().sources:
        truth = [[hit for hit in hits if hit.path.startswith(source.location)][:10] for hits in everything]
        found = large.search_many(strangers[::4], folder=source.id, **PLAIN)
        assert all(len(hits) == 10 and hits[-1].path.startswith(source.location) for hits in found)
        assert recall(found, truth) >= 0.95


@pytest.mark.parametrize("k", [1, 700, 2000, 5000])
def test_a_search_returns_k_hits_whenever_k_exist(large, strangers, k):
    hits = large.search(strangers[0], k)
    assert len({hit.path for hit in hits}) == min(k, 2000)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_a_batch_gives_the_hits_of_single_searches(large, strangers):
    assert paths(large.search_many(strangers[:30])) == paths(map(large.search, strangers[:30]))


def test_browsing_reaches_every_picture_once(large):
    seen, pages = [], [large.browse()]
    while pages:
        page = pages.pop()
        assert page.images == sum(branch.images for branch in page.branches) or not page.branches
        seen += [entry.path for entry in page.entries]
        for branch in page.branches:
            pages.append(large.browse(branch.node, limit=40))
            assert branch.samples and pages[-1].ancestors == (*page.ancestors, page.node)
        if page.next_offset:
            pages.append(large.browse(page.node, page.next_offset, 40))
    assert sorted(seen) == listed(large)


def test_a_path_bytes_an_image_and_an_array_find_the_same_picture(index, photos):
    path = photos / "2007.jpg"
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        for query in (path, str(path), path.read_bytes(), image, np.asarray(image)):
            best = index.search(query)[0]
            assert best.path == str(path) and best.verified and best.similarity > 0.99


def test_a_region_finds_its_source_and_outlines_it(index, photos):
    collage = np.hstack([picture(9000), picture(3002)[30:170, 40:220].repeat(2, 0).repeat(2, 1)[:192, :256]])
    best = index.search(collage, region=(256, 0, 256, 192))[0]
    assert best.path == str(photos / "3002.jpg") and best.verified
    corners = np.array(best.outline)
    assert (corners >= (38, 28)).all() and (corners <= (170, 128)).all()
    assert np.ptp(corners, axis=0).prod() > 0.6 * 128 * 96
    assert index.search_id(best.id, region=(40, 30, 150, 120))[0].id == best.id


def test_verified_only_returns_nothing_for_a_stranger(index):
    assert index.search(picture(9000), verified_only=True) == []
    assert len(index.search(picture(9000))) == 10


def test_changes_that_milvus_has_not_seen_yet_are_searched(index, tmp_path, monkeypatch, photos):
    index.search(picture(0))
    monkeypatch.setattr(
        maintenance, "publish_and_clean", lambda *args: None
    )  # as if each run died at that point
    new = []
    for seed in (7000, 7001):
        new += write_pictures(tmp_path.resolve() / "more", [seed])
        index.sync(new[0].parent)
        assert index.search(picture(seed))[0].path == str(new[-1])
    kept = sorted(photos.iterdir())[:2]
    index.remove(*sorted(photos.iterdir())[2:])
    assert index.status().pending == 2
    assert names(hit.path for hit in index.search(picture(3000), 4, **PLAIN)) == names(kept + new)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.slow
def test_tiny_collections_give_meaningful_scores(tmp_path, count):
    files = write_pictures(tmp_path.resolve() / "photos", [1000, 2000, 3000][:count])
    with Index(tmp_path / "index") as index:
        index.sync(files[0].parent)
        crop, stranger = index.search(picture(1000)[15:180, 20:240]), index.search(picture(8000))
        assert len(crop) == count and crop[0].path == str(files[0]) and crop[0].verified
        assert crop[0].similarity > stranger[0].similarity + 0.2 and not stranger[0].verified


def test_flat_and_one_pixel_pictures_are_told_apart(emptied, tmp_path):
    (folder := tmp_path.resolve() / "flat").mkdir()
    for color in ("blue", "white", "black"):
        Image.new("RGB", (1, 1) if color == "black" else (50, 40), color).save(folder / f"{color}.png")
    emptied.sync(folder)
    for color in ("blue", "white", "black"):
        hits = emptied.search(Image.new("RGB", (7, 9), color))
        assert hits[0].path == str(folder / f"{color}.png") and hits[0].score > hits[1].score
        assert emptied.search(hits[0].path, verified_only=True)[0].identical


def test_bad_queries_raise_errors_that_name_the_cause(index, tmp_path):
    for error, query, options in [
        (ReadError, tmp_path / "absent.jpg", {}),
        (ImageError, b"junk", {}),
        (UsageError, picture(0), {"k": 0}),
        (UsageError, picture(0), {"region": (900, 900, 10, 10)}),
        (NotFoundError, picture(0), {"folder": 99}),
    ]:
        with pytest.raises(error):
            index.search(query, **options)
    with pytest.raises(NotFoundError):
        index.search_id(10**30)


@pytest.mark.parametrize("small", [nearest.SMALL_SUBSET, 0])
@pytest.mark.parametrize("count", [0, 1, 12, 100, 1500, 2000])
def test_a_set_of_allowed_pictures_gives_k_hits_and_keeps_recall(large, monkeypatch, count, small):
    monkeypatch.setattr(nearest, "SMALL_SUBSET", small)
    with opened(large.settings.index) as snapshot:
        pictures = snapshot.pictures(None)
        vectors = snapshot.features.vectors("fusion", pictures)
        # Those least like one picture, as a category is not spread evenly.
        rows, queries = np.sort(np.argsort(vectors @ vectors[0])[:count]), vectors[::50]
        retriever = VectorRetriever(snapshot, Selection(*[pictures[rows]] * 3), exact=False, k=10)
        found = [ids for ids, _ in retriever.nearest("fusion", queries, 10)]
    assert all(len(set(ids) & set(pictures[rows])) == len(ids) == min(count, 10) for ids in found)
    truth = pictures[rows][np.argsort(-queries @ vectors[rows].T)[:, :10]]
    assert sum(map(np.sum, map(np.isin, truth, found, strict=True))) >= 0.95 * truth.size


def test_changes_that_wait_for_a_batch_are_searched_and_browsed(index):
    index.add_many([(picture(7000), "new"), (picture(7001), "gone")])
    index.delete("gone")
    assert index.status().pending == 1 and index.search(picture(7000))[0].key == "new"
    page = index.browse()
    assert page.images == 49 and sorted(entry.path for entry in page.entries) == listed(index)
    assert "upload:gone" not in listed(index)
    assert index.check().repaired == () and index.status().pending == 0
