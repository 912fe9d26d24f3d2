"""Opening the inverted index for a snapshot: its files, and segments in memory for what they lack."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.entries import Entries
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import last_picture
from cbir_dist.catalog.inverted import fetch_manifest, read_manifest
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.inverted.build import build_segments, learn_vocabulary
from cbir_dist.inverted.files import Manifest
from cbir_dist.inverted.index import InvertedIndex
from cbir_dist.inverted.merging import merged, plan_merges
from cbir_dist.inverted.segment import Segment

MOST_IN_MEMORY = 4096
"""Pictures that a search inverts by itself. More would keep it waiting for seconds."""


@dataclass(frozen=True)
class Postings:
    """The inverted index as of a position in the outbox."""

    index: InvertedIndex
    manifest: Manifest | None
    """The catalog's, when the index was opened."""
    position: int


def open_postings(features: FeatureTables, old: Postings | None = None) -> Postings | None:
    """The inverted index as of this transaction, reusing `old` where it is still right.

    None if the files are absent or damaged and the collection is too large to invert now.
    """
    if not features.generation.has_keypoints:
        return None
    manifest = read_manifest(features.catalog, features.generation)
    outbox = Outbox(features.catalog, "inverted")
    if old is None or old.manifest != manifest or old.position < outbox.cursor():
        old = _from_files(features, manifest)
    if old is None:
        if last_picture(features.catalog) > MOST_IN_MEMORY or not len(live := features.live()):
            return None
        vocabulary = learn_vocabulary(features.keypoints, features.live_by_hash())
        segments = _compacted(list(build_segments(vocabulary, features.keypoints, live)))
        return Postings(InvertedIndex(vocabulary, segments), manifest, outbox.end())
    if old.position >= outbox.end():
        return old
    changed = np.array(outbox.pictures(old.position), np.int64)
    return Postings(_updated(old.index, features, changed), manifest, outbox.end())


def _updated(index: InvertedIndex, features: FeatureTables, changed: np.ndarray) -> InvertedIndex:
    alive = Entries(features.catalog, features.generation).live(changed)
    in_memory = [segment for segment in index.segments if not segment.path]
    room = max(MOST_IN_MEMORY - sum(len(segment.pictures) for segment in in_memory), 0)
    if len(coming := changed[alive & ~index.holds(changed)][:room]):
        in_memory += build_segments(index.vocabulary, features.keypoints, coming)
        stored = [segment for segment in index.segments if segment.path]
        index = replace(index, segments=(*stored, *_compacted(in_memory)))
    return index.marked(changed[alive], allowed=True).marked(changed[~alive], allowed=False)


def _compacted(segments: list[Segment]) -> tuple[Segment, ...]:
    groups = plan_merges([len(segment.pictures) for segment in segments])
    return tuple(
        merged([segments[n] for n in group]) if group[1:] else segments[group[0]] for group in groups
    )


def _from_files(features: FeatureTables, manifest: Manifest | None) -> Postings | None:
    layout, newest = features.catalog.layout, fetch_manifest(features.catalog, features.generation)
    repeated = False
    while newest is not None:
        try:
            return Postings(InvertedIndex.open(layout.inverted, newest), manifest, newest.position)
        except OSError, ValueError:
            # A writer may have replaced the files since this transaction began. Its own serve as well.
            with closing(open_catalog(layout)) as catalog, catalog.transaction():
                tried, newest = newest, fetch_manifest(catalog, features.generation, again=True)
            if newest == tried and (repeated or not layout.shared):  # a cache may only have been damaged
                break
            repeated = newest == tried
    return None
