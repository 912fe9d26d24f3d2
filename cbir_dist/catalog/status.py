"""The state of an index, from the catalog alone and with no heavy import."""

import json
import os

from cbir_dist.catalog.clusterings import active_clustering, calibration_of, cluster_sizes, pending_pictures
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.files import FAILED
from cbir_dist.catalog.generations import Generation, active_generation
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.catalog.sources import SourceTable
from cbir_dist.results import Failure, Source, SpaceStatus, Status

MAX_FAILURES = 10_000  # listed; all are counted


def count_images(catalog: Catalog, generation: Generation | None, source: int | None = None) -> int:
    if generation is None:
        return 0
    files = f"present f CROSS JOIN {generation.encoded} e WHERE e.picture = f.picture"
    if source is None:
        return catalog.value(f"SELECT count(*) FROM {files}")
    return catalog.value(
        f"SELECT count(*) FROM members m CROSS JOIN {files} AND f.id = file AND source = ?", source
    )


def read_status(catalog: Catalog) -> Status:
    generation, clustering = active_generation(catalog), active_clustering(catalog)
    spaces = []
    if generation and clustering:
        for name, dimensions in generation.spaces.items():
            measured = calibration_of(catalog, clustering, name)
            clusters = len(cluster_sizes(catalog, clustering, name))
            spaces.append(
                SpaceStatus(
                    name, dimensions, clusters, measured["clusters"], measured["recall"], measured["rows"]
                )
            )
    fusion = next((space for space in spaces if space.name == "fusion"), None)
    cursor = Outbox(catalog, "vectors").cursor()
    return Status(
        images=count_images(catalog, generation),
        clusters=fusion.clusters if fusion else 0,
        failed=catalog.value(f"SELECT count(*) FROM {FAILED}"),
        missing=catalog.value("SELECT count(*) FROM files WHERE missing"),
        pending=len(pending_pictures(catalog, generation, clustering, cursor)) if generation else 0,
        bytes=catalog.size(),
        recipe=generation.recipe_name if generation else None,
        generation=generation.id if generation else None,
        recall=fusion.recall if fusion else None,
        keypoints=bool(generation and generation.has_keypoints),
        format=catalog.format(),
        milvus_uri=clustering.uri if clustering else None,
        catalog=catalog.layout.place if catalog.layout.shared else None,
        waiting=json.loads(catalog.meta("waiting") or "null"),
        sources=tuple(
            Source(s.id, s.location, s.excludes, count_images(catalog, generation, s.id), s.searched)
            for s in sorted(SourceTable(catalog).all(), key=lambda source: source.id)
        ),
        spaces=tuple(spaces),
        failures=tuple(
            Failure(os.fsdecode(path), reason)
            for path, reason in catalog.run(
                f"SELECT path, error FROM {FAILED} ORDER BY path LIMIT ?", MAX_FAILURES
            )
        ),
    )
