"""One suite for Milvus Lite and, under the marker `services`, for a real server."""

import secrets
from contextlib import closing

import numpy as np
import pytest

from cbir_dist.errors import DamagedError, StorageError
from cbir_dist.layout import Layout
from cbir_dist.settings import Settings
from cbir_dist.vectors.imports import DataType, MilvusException
from cbir_dist.vectors.milvus import MAX_LIMIT
from cbir_dist.vectors.scope import Scope, to_bitmap
from cbir_dist.vectors.server_connection import ErrorKind, LostError, error_kind, on_collection
from cbir_dist.vectors.store import Stores
from cbir_dist.vectors.tree import MAX_CLUSTERS, cluster_count, keys_of, split_keys
from tests.serve.running import eventually
from tests.services.milvus import MilvusServer

CLUSTERS = 4
SERVER = pytest.param("server", marks=pytest.mark.services)
server_only = pytest.mark.parametrize("store", [SERVER], indirect=True)


def rows(count, dimensions=16, clusters=CLUSTERS):
    vectors = np.random.default_rng(count).normal(size=(count, dimensions)).astype(np.float32)
    pictures = np.arange(count)
    return keys_of(pictures, pictures % clusters), vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


KEYS, VECTORS = rows(200)


@pytest.fixture(scope="module", params=["lite", SERVER])
def store(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "lite":
        with closing(Stores(Layout(folder), Settings()).at(None)) as store:
            yield store
    else:
        limits = {
            "rootCoord.maxPartitionNum": MAX_CLUSTERS,  # as in current servers, where this one has 4,096
            "quotaAndLimits.dql.enabled": "true",
            "quotaAndLimits.quotaCenterCollectInterval": 1,
            # For a while, this rough index may stand in for the one that we ask for and test.
            "queryNode.segcore.interimIndex.enableIndex": "false",
        }
        server = MilvusServer(folder, settings=limits)
        with server, closing(Stores(Layout(folder), Settings()).at(server.uri)) as store:
            yield store


@pytest.fixture
def name(store):
    """Of a collection that is dropped afterwards."""
    name = f"cbir_{secrets.token_hex(4)}"
    yield name
    store.drop(name)


def fill(store, name, keys=KEYS, vectors=VECTORS, clusters=CLUSTERS):
    store.create(name, vectors.shape[1], clusters)
    store.put(name, keys, vectors)
    store.flush(name)
    return name


@pytest.fixture(scope="module")
def filled(store):
    """Shared, so never change its rows."""
    return fill(store, "cbir_filled")


@pytest.fixture
def client(store):
    """pymilvus itself, on the same Milvus."""
    return store._call(lambda client: client)


@pytest.mark.parametrize("clusters", [None, [2], [0, 3]])
def test_a_search_agrees_with_plain_inner_products_over_the_named_clusters(store, filled, clusters):
    inside = np.isin(split_keys(KEYS)[1], clusters or range(CLUSTERS))
    queries = rows(300)[1]  # more than one call takes
    for query, (keys, scores) in zip(queries, store.search(filled, queries, 7, clusters), strict=True):
        products = VECTORS[inside] @ query
        best = np.argsort(-products)[:7]
        assert keys.tolist() == KEYS[inside][best].tolist()
        np.testing.assert_allclose(scores, products[best], atol=1e-5)


@pytest.mark.parametrize("pictures", [[], [5], range(0, 200, 7), range(120, 400)])
@pytest.mark.parametrize("above", [-np.inf, 0.3])
def test_a_search_keeps_to_the_allowed_pictures_and_to_scores_over_the_bar(store, filled, pictures, above):
    scope = Scope(above=above, allowed=to_bitmap(np.array(pictures, np.int64)))
    for query, (keys, _) in zip(VECTORS[:3], store.search(filled, VECTORS[:3], 7, None, scope), strict=True):
        best = [
            row for row in np.argsort(-VECTORS @ query) if row in pictures and VECTORS[row] @ query > above
        ]
        assert keys.tolist() == KEYS[best[:7]].tolist()


def test_no_clusters_means_no_hits_though_milvus_reads_it_as_all(store, filled, client):
    assert len(client.search(filled, [VECTORS[0]], limit=5, partition_names=[])[0]) == 5
    assert [len(keys) for keys, _ in store.search(filled, VECTORS[:2], 5, [])] == [0, 0]


def test_more_hits_and_more_queries_than_a_server_allows_in_one_call(store, filled):
    ((keys, _),) = store.search(filled, VECTORS[:1], 10 * MAX_LIMIT, None)
    assert sorted(keys) == sorted(KEYS)
    if store.uri is not None:  # Lite has no such limit, and is slow at it
        found = store.search(filled, np.resize(VECTORS, (MAX_LIMIT + 1, 16)), 1, None)
        assert [keys[0] for keys, _ in found] == np.resize(KEYS, MAX_LIMIT + 1).tolist()


def test_vectors_come_back_bit_for_bit_and_unknown_keys_are_left_out(store, filled):
    found = store.get(filled, np.append(KEYS[:9], keys_of(np.array([999]), np.array([1]))))
    assert sorted(found) == sorted(KEYS[:9])
    assert np.array_equal([found[key] for key in KEYS[:9]], VECTORS[:9])


def test_creating_again_changes_nothing_though_lite_refuses_a_partition_that_exists(store, filled, client):
    if store.uri is None:
        with pytest.raises(MilvusException):
            client.create_partition(filled, "c0")
    else:
        client.create_partition(filled, "c0")
    store.create(filled, 16, CLUSTERS)
    assert store.count(filled) == len(KEYS)


def test_a_creation_that_was_cut_short_is_completed(store, name):
    store.create(name, 16, 1)
    assert store.count(fill(store, name)) == len(KEYS)


def test_a_missing_partition_is_empty_on_lite_and_damage_on_a_server(store, filled):
    if store.uri is None:
        assert not len(store.search(filled, VECTORS[:1], 5, [99])[0][0])
    else:
        with pytest.raises(DamagedError):
            store.search(filled, VECTORS[:1], 5, [99])


def test_lost_rows_and_a_lost_collection_are_damage(store, filled):
    store.check_count(filled, len(KEYS))
    with pytest.raises(DamagedError, match="200 of 201 rows"):
        store.check_count(filled, len(KEYS) + 1)
    with pytest.raises(DamagedError, match="cbir check"):
        store.search("cbir_absent", VECTORS[:1], 5, None)


def test_a_released_collection_still_answers(store, filled, client):
    if store.uri is not None:  # no one but us can reach Lite
        client.release_collection(filled)
    assert store.search(filled, VECTORS[:1], 1, None)[0][0].tolist() == [KEYS[0]]


def test_a_repeated_write_leaves_one_row_though_a_servers_insert_would_double_it(store, name, client):
    fill(store, name)
    store.put(name, KEYS[:50], -VECTORS[:50])
    store.flush(name)
    assert store.count(name) == len(KEYS)
    assert np.array_equal(store.get(name, KEYS[:1])[KEYS[0]], -VECTORS[0])
    client.insert(name, [{"key": int(KEYS[0]), "vector": VECTORS[0]}], partition_name="c0")
    store.flush(name)
    assert store.count(name) == len(KEYS) + (store.uri is not None)


def test_each_flushed_change_is_seen_at_once_however_quickly_they_come(store, name):
    """A server reads stale rows by default, and allows one flush in ten seconds."""
    fill(store, name)
    for row in range(3):
        for present in (False, True):
            mine = slice(row, row + 1)
            store.put(name, KEYS[mine], VECTORS[mine]) if present else store.delete(name, KEYS[mine])
            store.flush(name)
            ((keys, _),) = store.search(name, VECTORS[mine], 1, None)
            assert (keys[0] == KEYS[row]) == present


def test_a_picture_that_changes_cluster_leaves_no_stale_row(store, name):
    """Milvus leaves one if a key changes partition. Ours holds its cluster, so it never does."""
    fill(store, name)
    store.delete(name, KEYS[:1])
    moved = keys_of(np.array([0]), np.array([3]))
    store.put(name, moved, VECTORS[:1])
    store.flush(name)
    ((keys, _),) = store.search(name, VECTORS[:1], 1000, None)
    assert sorted(keys) == sorted([*KEYS[1:], *moved])
    assert moved[0] not in store.search(name, VECTORS[:1], 1000, [0])[0][0]


def test_rows_have_only_a_key_and_a_vector(store, filled, client):
    """So the limits on strings and the hashing of partition keys, which differ, never apply."""
    fields = client.describe_collection(filled)["fields"]
    assert [field["type"] for field in fields] == [DataType.INT64, DataType.FLOAT_VECTOR]
    assert not any(field.get("is_partition_key") for field in fields)


def test_a_loaded_collection_is_dropped_whole_and_dropping_twice_is_harmless(store, name, filled, client):
    fill(store, name)
    if store.uri is not None:
        with pytest.raises(MilvusException):
            client.drop_partition(name, "c0")
    store.drop(name)
    store.drop(name)
    assert not client.has_collection(name) and store.count(filled) == len(KEYS)


def test_strays_are_cleared_from_lite_but_never_from_a_shared_server(store, name, filled, client):
    store.create(name, 16, 1)
    store.drop_others([filled])
    assert client.has_collection(filled) and client.has_collection(name) == (store.uri is not None)


@server_only
def test_one_cluster_may_hold_more_than_a_servers_largest_message(store, name):
    keys, vectors = rows(4_400, 4_096, 1)
    assert vectors.nbytes > 64 << 20
    assert len(store.get(fill(store, name, keys, vectors, 1), keys)) == len(keys)


@server_only
def test_the_most_clusters_fit_a_servers_limit_and_more_are_refused_clearly(store, name):
    clusters = cluster_count(10**9)
    keys, vectors = rows(clusters, clusters=clusters)
    ((found, _),) = store.search(fill(store, name, keys, vectors, clusters), vectors[-1:], 1, range(clusters))
    assert found.tolist() == [keys[-1]]
    with pytest.raises(StorageError, match="allows no more partitions"):
        store.create(name, 16, clusters + 1)


@server_only
def test_a_server_that_is_only_behind_is_not_damaged(store, name):
    fill(store, name, KEYS[:100], VECTORS[:100])
    for rows, check in enumerate(
        [
            lambda rows: store.check_count(name, rows),
            lambda rows: store.prepare_search(name, rows, ours=True),
            lambda rows: store.get(name, KEYS[rows - 1 : rows])[KEYS[rows - 1]],
        ],
        start=101,
    ):
        store.put(name, KEYS[rows - 1 : rows], VECTORS[rows - 1 : rows])
        check(rows)


@server_only
@pytest.mark.parametrize("message", ["collection not found", "can't find collection", "partition not found"])
def test_a_loss_counts_only_once_the_server_confirms_it(filled, client, message):
    def action(client):
        raise MilvusException(65_535, message)

    for name, partition, lost in [(filled, "c0", False), (filled, "c99", True), ("cbir_absent", "c0", True)]:
        with pytest.raises(MilvusException) as caught:
            on_collection(name, [partition], action, client)
        assert isinstance(caught.value, LostError) == lost
        assert error_kind(caught.value) is (ErrorKind.DAMAGED if lost else ErrorKind.UNAVAILABLE)


@server_only
def test_a_rate_limit_is_retried_for_our_own_time_only(store, name, client, tmp_path):
    """Left to itself, pymilvus would retry it for five minutes, and then raise another error."""

    def refused():
        try:
            impatient.search(name, VECTORS[:9], 1, None)
        except StorageError as error:
            return error

    fill(store, name)
    with closing(Stores(Layout(tmp_path), Settings(milvus_patience=0.3)).at(store.uri)) as impatient:
        client.alter_collection_properties(name, {"collection.searchRate.max.vps": "0.001"})
        error = eventually(refused)
    assert "over a quota" in str(error) and "Retry timeout" not in str(error) and error.__cause__.code == 8


@pytest.mark.parametrize(
    ("code", "message", "kind"),
    [
        (1, "service not ready", ErrorKind.UNAVAILABLE),
        (9, "quota exceeded", ErrorKind.OVER_QUOTA),
        (250, "general capacity exceeded", ErrorKind.FULL),
        (1100, "partition number (1024) exceeds max configuration (1024), collection: a", ErrorKind.FULL),
        (1101, "missing parameter", ErrorKind.REJECTED),
        (1102, "parameter too large", ErrorKind.REJECTED),
        (800, "database not found[database=a]", ErrorKind.REJECTED),
    ],
)
def test_the_errors_of_later_servers_are_sorted_too(code, message, kind):
    assert error_kind(MilvusException(code, message)) is kind


@server_only
def test_a_large_partition_gets_a_quantised_index_that_finds_the_true_neighbours(store, name, client):
    rng = np.random.default_rng(0)
    # Like real features: in loose groups, with a spectrum that falls away.
    vectors = rng.normal(size=(300, 128))[rng.integers(300, size=10_100)] + rng.normal(size=(10_100, 128))
    vectors = (vectors / np.arange(1, 129) ** 0.3).astype(np.float32)
    queries, vectors = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), [100])
    keys = keys_of(np.arange(len(vectors)), np.zeros(len(vectors), np.int64))
    fill(store, name, keys, vectors, 1)
    eventually(lambda: client.describe_index(name, "vector")["indexed_rows"] == len(keys), 200)
    assert client.describe_index(name, "vector")["index_type"] == "IVF_SQ8"

    def indexed_rows_after_a_load():
        client.release_collection(name), client.load_collection(name)
        return sum(segment.num_rows for segment in client.list_loaded_segments(name) if segment.index_name)

    eventually(lambda: indexed_rows_after_a_load() == len(keys), 200)
    truth = keys[np.argsort(-queries @ vectors.T)[:, :10]]
    found = [keys for keys, _ in store.search(name, queries, 18, [0])]  # as many as are scored again
    assert np.mean(list(map(np.isin, truth, found, strict=True))) >= 0.99
