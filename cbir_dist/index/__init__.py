"""`Index`: the Python face of an index folder. The CLI and the server are thin layers over it."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, Any

from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.sources import SourceTable
from cbir_dist.catalog.status import read_status
from cbir_dist.conditions import Where, check_where
from cbir_dist.errors import (
    BusyError,
    CbirError,
    DamagedError,
    NotFoundError,
    SourceError,
    StorageError,
    UsageError,
)
from cbir_dist.index.backups import BackupCalls
from cbir_dist.index.folder import Location, recipe_named
from cbir_dist.index.items import ItemCalls
from cbir_dist.queries import Level, Options, Palette, Query, SearchCalls, Words, check_at
from cbir_dist.results import (
    Answer,
    CheckReport,
    Copy,
    DuplicateGroup,
    Entry,
    Finding,
    ReclaimPlan,
    ReclaimReport,
    Status,
    SyncReport,
    TreePage,
)

if TYPE_CHECKING:
    from cbir_dist.inverted.index import Scan
    from cbir_dist.search.snapshot import Snapshot

# The engines are imported inside the calls that use them, so that `status` starts at once.

_BATCH = 128  # queries in memory at a time


class Index(ItemCalls, BackupCalls, SearchCalls):
    """An index folder. Any number of processes and threads may search it while one writes.

    `path` defaults to `CBIR_INDEX`, else the user's data folder. Other keywords are settings.
    With `maintain=False`, a write never waits for clustering or learning: the caller calls `maintain`.
    """

    def sync(
        self,
        *sources: Location,
        recipe: Location | None = None,
        exclude: Iterable[str] = (),
        clear_excludes: bool = False,
    ) -> SyncReport:
        """Bring the index up to date with these sources or, with none, with all that it remembers."""
        if not all(isinstance(source, str | os.PathLike) for source in sources):
            raise UsageError("Each source is an argument of its own, as in index.sync(*folders).")
        patterns = [exclude] if isinstance(exclude, str) else list(exclude)
        return self._sync(sources, recipe, patterns, clear=clear_excludes, searched=False)

    def sync_folder(self, folder: Location) -> tuple[int, SyncReport]:
        """What `search --in` does first. Returns the id to pass to a search as `folder`, and what changed."""
        from cbir_dist.sources.scan import canonical

        report = self._sync([folder], None, (), clear=False, searched=True)
        with self._reading() as catalog:
            source = SourceTable(catalog).at(canonical(folder))
        if source is None:
            raise NotFoundError(f"Another process has just removed {canonical(folder)} from the index.")
        return source.id, report

    def _sync(
        self, sources: Sequence[Location], recipe: Location | None, excludes: Sequence[str], **how: bool
    ) -> SyncReport:
        from cbir_dist.ingest.sync import SyncRun
        from cbir_dist.sources.scan import canonical, probe

        named, chosen = (
            list(dict.fromkeys(map(canonical, sources))),
            recipe_named(recipe or self.settings.recipe),
        )
        for location in named:
            if why := probe(location):
                raise SourceError(
                    f"Cannot index {location}: {why} Name a folder of pictures. Nothing was changed."
                )
        # Jobs on a shared catalog queue for its lock, which each holds only to scan and to publish.
        wait = None if not self._layout.shared else 0 if how["searched"] else -1
        with self._writing(create=bool(named), wait=wait, alone=False) as catalog:
            return SyncRun(catalog, self._stores, self.settings, self.progress).sync(
                named, chosen, excludes, **how
            )

    def rebuild(self, recipe: Location | None = None, *, clusters_only: bool = False) -> None:
        """Learn and cluster again, perhaps by another recipe. With `clusters_only`, no photo is read."""
        from cbir_dist.ingest import maintenance
        from cbir_dist.ingest.sync import SyncRun

        if recipe and clusters_only:
            raise UsageError("A new recipe needs the photos: leave out --clusters-only.")
        with self._writing() as catalog:
            if clusters_only:
                maintenance.publish_and_clean(catalog, self._stores, self.progress, recluster=True)
            else:
                SyncRun(catalog, self._stores, self.settings, self.progress).rebuild(recipe_named(recipe))

    def remove(self, *paths: Location) -> int:
        """Erase the entries at or below these paths, and keep them out until they are named again."""
        from cbir_dist.ingest import maintenance, sources

        with self._writing() as catalog:
            delete = partial(sources.Sources(catalog).remove_paths, paths)
            return maintenance.remove(catalog, self._stores, self.progress, delete)

    def prune(self) -> int:
        """Erase the missing files and their features. Returns how many there were."""
        from cbir_dist.ingest import maintenance

        with self._writing() as catalog:
            return maintenance.remove(catalog, self._stores, self.progress, FileTable(catalog).delete_missing)

    def check(self) -> CheckReport:
        """Check the catalog and the model, and repair what is derived from them. No photo is read."""
        from cbir_dist.ingest import maintenance

        with self._writing() as catalog:
            return maintenance.check(catalog, self._stores, self.progress)

    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        batches = batched(queries, _BATCH, strict=False)
        return [answer for batch in batches for answer in self._answer(batch, options)]

    def _options(self, k: int, options: dict[str, Any]) -> Options:
        from cbir_dist.sources.locations import canonical

        given = Options(k, **options)
        return replace(given, folder=tuple(canonical(f) if isinstance(f, str) else f for f in given.folder))

    def _answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        from cbir_dist.search.searcher import answer

        def ask(snapshot: Snapshot) -> list[Answer]:
            # Milvus Lite writes to its folder even to read it.
            usable = not snapshot.store.search_may_rebuild or self._layout.writable()
            return answer(snapshot, queries, options, milvus=usable, scan=self._scan())

        if options.verify and not all(isinstance(query, Palette | Words) for query in queries):
            self._gain_inverted()
        try:
            return self._with_snapshot(ask)
        except DamagedError:
            if self._snapshot and not self._snapshot.store.search_may_rebuild:
                raise
        try:
            if self._layout.shared:  # another machine may have these vectors, and many may be searching
                raise BusyError
            self.progress.note("Milvus is damaged: rebuilding it from the catalog.")
            self.rebuild(clusters_only=True)
        except BusyError, StorageError:
            return self._with_snapshot(lambda snapshot: answer(snapshot, queries, options, milvus=False))
        return self._with_snapshot(ask)

    def _scan(self) -> Scan | None:
        from cbir_dist.inverted.shards import ShardActors

        if self.settings.shards and self._shards is None:
            self._shards = ShardActors(self._layout.root, self.settings.shards, self.settings.ray_address)
        return self._shards.scan if self._shards else None

    def _gain_inverted(self) -> None:
        """Build the inverted index if it is absent or cannot be opened, and nobody else is writing."""
        lacking = self._layout.writable() and self._with_snapshot(lambda snapshot: snapshot.lacks_inverted())
        if lacking and not self._layout.shared:
            from cbir_dist.ingest import maintenance

            with suppress(BusyError, StorageError), self._writing() as catalog:
                self.progress.note("Building the inverted index from the catalog. This happens once.")
                maintenance.repair_inverted(catalog, self.progress)

    def status(self) -> Status:
        with self._reading() as catalog:
            return read_status(catalog)

    def entry(self, id: int, at: float | None = None) -> Entry:
        """An indexed file. With `at`, it has the size and colours of that frame or page."""
        from cbir_dist.catalog.entries import Entries

        def read(snapshot: Snapshot) -> Entry:
            entries = Entries(snapshot.catalog, snapshot.generation)
            entry = entries.by_id(id, check_at(at)).entry
            (labelled,) = entries.labelled([entry.id])
            return replace(entry, key=labelled.key, meta=labelled.meta)

        return self._with_snapshot(read)

    def thumbnail(self, id: int, side: int = 320, at: float | None = None) -> bytes:
        """A JPEG of an indexed file, made from the original. `at` is a time or a page, as `Hit.at`."""
        from cbir_dist.catalog.entries import Entries
        from cbir_dist.images.decode import as_jpeg
        from cbir_dist.search.originals import read_picture

        file = self._with_snapshot(lambda now: Entries(now.catalog, now.generation).by_id(id, check_at(at)))
        return as_jpeg(read_picture(file, side))

    def browse(
        self, node: int | None = None, offset: int = 0, limit: int = 60, where: Where = None
    ) -> TreePage:
        """One node of the cluster tree, by default the root, with the files that meet the conditions."""
        from cbir_dist.search.browse import browse

        return self._with_snapshot(lambda snapshot: browse(snapshot, node, offset, limit, check_where(where)))

    def duplicates(
        self,
        level: Level = "photo",
        against: Location | Sequence[tuple[str, bytes]] | None = None,
        where: Where = None,
    ) -> list[DuplicateGroup]:
        """Groups of copies, the best first. With `against`, only the copies of those outside files.

        With `where`, only the indexed files that meet it take part.
        """
        from cbir_dist.duplicates.finder import find_duplicates
        from cbir_dist.ingest.external import ExternalFiles

        conditions = check_where(where)
        with self._own_snapshot() as snapshot:
            selection = snapshot.select(conditions) if conditions else None
            options = selection, self.settings.file_timeout, self.progress
            if against is None:
                return find_duplicates(snapshot, level, None, *options)
            outside = ExternalFiles(snapshot.catalog, snapshot.generation, self.settings, self.progress)
            with closing(outside.of(against)) as files:
                return find_duplicates(snapshot, level, files, *options)

    def audit(self, *folders: Location, label: str | None = None) -> list[Finding]:
        """Leaks between the folders, label conflicts, junk and outliers. The folders are indexed first.

        With no folder, the index's sources are audited as they stand. `label` names a field of metadata.
        """
        from cbir_dist.sources.locations import canonical

        if not all(isinstance(folder, str | os.PathLike) for folder in folders):
            raise UsageError("Each folder is an argument of its own, as in index.audit(*folders).")
        if not (named := [canonical(folder) for folder in folders]):
            return self.audit_indexed((), label)
        try:
            self._sync(named, None, (), clear=False, searched=True)
        except (BusyError, SourceError, StorageError) as error:
            try:
                findings = self.audit_indexed(named, label)
            except NotFoundError:
                raise error from None
            self.progress.note(f"The folders were audited as they were last indexed. {error}")
            return findings
        return self.audit_indexed(named, label)

    def audit_indexed(self, folders: Sequence[str], label: str | None = None) -> list[Finding]:
        """As `audit`, for whole paths that are indexed already. No other path is touched."""
        from cbir_dist.audit.run import audit

        with self._own_snapshot() as snapshot:
            named = [folder.rstrip("/") or "/" for folder in folders]
            return audit(snapshot, named, label, self.settings.file_timeout, self.progress)

    def compare_copies(self, pairs: Sequence[tuple[Copy, Copy]]) -> list[Copy]:
        """For each (kept, other) from `duplicates`: how `other` stands to `kept`, and if it is spare."""
        from cbir_dist.duplicates.finder import compare_copies

        with self._own_snapshot() as snapshot:
            return compare_copies(snapshot, pairs, self.settings.file_timeout, self.progress)

    def dismiss(self, paths: Sequence[Location]) -> None:
        """Mark these files as not copies of each other, by their content, so that they are never grouped."""
        from cbir_dist.duplicates.dismissal import dismiss

        with self._writing() as catalog:
            dismiss(catalog, paths)

    def dismiss_ids(self, ids: Iterable[int]) -> None:
        """As `dismiss`, for indexed files by `Hit.id`. No file is opened."""
        from cbir_dist.duplicates.dismissal import dismiss_hashes

        hashes = [bytes.fromhex(self.entry(id).hash) for id in dict.fromkeys(ids)]
        with self._writing(alone=False) as catalog:
            dismiss_hashes(catalog, hashes)

    def plan_reclaim(self, to: Location, keep_in: Location | Iterable[Location] = ()) -> ReclaimPlan:
        """The spare copies that `reclaim` would move to this folder. Those in `keep_in` stay."""
        from cbir_dist.catalog.reading import labels
        from cbir_dist.reclaim.folder import ReclaimFolder
        from cbir_dist.reclaim.plan import make_plan, places_to_keep

        (folder := ReclaimFolder(to)).check_usable()
        kept = places_to_keep([keep_in] if isinstance(keep_in, str | os.PathLike) else keep_in)
        sources = [source.location for source in self.status().sources]
        groups = self.duplicates()
        with self._reading() as catalog:
            found = labels(catalog, (copy.id for group in groups for copy in group.members if copy.id))
        labelled = {id for id, items in found.items() if any(item.key or item.meta for item in items)}
        return make_plan(groups, self.compare_copies, folder.root, kept, sources, labelled)

    def reclaim(self, plan: ReclaimPlan) -> ReclaimReport:
        """Move the plan's files, each after hashing it and its kept copy again. Nothing is deleted."""
        from cbir_dist.ingest import maintenance
        from cbir_dist.reclaim.run import reclaim

        with self._writing() as catalog:
            report = reclaim(catalog, plan, self.progress)
            maintenance.publish_and_clean(catalog, self._stores, self.progress)
            return report

    def undo_reclaim(self, folder: Location) -> ReclaimReport:
        """Put back what `reclaim` moved to this folder, and bring the index up to date."""
        from cbir_dist.reclaim.run import undo

        report = undo(folder, self.progress)
        try:
            self.sync()
        except CbirError as error:  # the files matter more, and they are back
            self.progress.note(f"The index may not be up to date. {error}")
        return report

    def host_milvus(self) -> None:
        """Load the collections now. Milvus Lite then runs in this process, unless another has it."""

        def load(snapshot: Snapshot) -> None:
            for space in snapshot.generation.spaces:
                if partitions := snapshot.partitions(space):
                    partitions.load()

        with suppress(NotFoundError, DamagedError):
            self._gain_inverted()  # or a query actor would, and be stopped for taking too long
            if self._layout.writable():
                self._with_snapshot(load)

    def warm(self) -> None:
        """Do now what would slow the first search."""
        from cbir_dist.features.synthetic import synthetic_picture

        with suppress(NotFoundError):
            self.search(synthetic_picture(0))
        with suppress(NotFoundError, UsageError):  # without the text space or its extra, only words fail
            self.search_text("a photo")
        self.host_milvus()
