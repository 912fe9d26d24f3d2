"""An open index folder: its connections, snapshots and locks."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cbir_dist.catalog.clusterings import active_clustering
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.engines import locked_catalog, open_catalog, storage_errors
from cbir_dist.catalog.outbox import READERS, Outbox
from cbir_dist.errors import CbirError, NotFoundError, StorageError, UsageError
from cbir_dist.progress import Progress
from cbir_dist.settings import Settings, load_settings
from cbir_dist.vectors.store import Stores

if TYPE_CHECKING:
    from cbir_dist.ingest.writes import Writes
    from cbir_dist.inverted.shards import ShardActors
    from cbir_dist.model.recipe import Recipe
    from cbir_dist.search.snapshot import Snapshot

# The engines are imported inside the calls that use them, so that `status` starts at once.

type Location = str | os.PathLike[str]


class IndexFolder:
    """What the calls of `Index` share."""

    def __init__(
        self,
        path: Location | None = None,
        *,
        config: Location | None = None,
        settings: Settings | None = None,
        progress: Progress | None = None,
        maintain: bool = True,
        **overrides: Any,
    ) -> None:
        if settings and (path or config or overrides):
            raise UsageError("Give either `settings`, or a path and single settings.")
        self.settings = settings or load_settings(Path(config) if config else None, index=path, **overrides)
        self.progress = progress or Progress()
        self._layout = self.settings.layout
        self._stores = Stores(self._layout, self.settings)
        self._lock = threading.RLock()
        self._catalog: Catalog | None = None
        self._snapshot: Snapshot | None = None
        self._shards: ShardActors | None = None
        self._open_writes: Writes | None = None
        self._maintains = maintain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._open_writes is not None:
            self._open_writes.close()
        self._close_reader()

    def _close_reader(self) -> None:
        with self._lock:
            if self._catalog is not None:
                self._catalog.close()
            if self._shards is not None:
                self._shards.close()
            self._catalog = self._snapshot = self._shards = None
            self._stores.close()

    def version(self) -> Hashable:
        """Differs from one call to the next if the index has changed in between."""
        with self._reading() as catalog:
            return catalog.identity, catalog.version()

    def lags(self) -> dict[str, int]:
        """For each derived index, the changes that it has yet to take in. Searches see them all the same."""
        with self._reading() as catalog:
            return {name: (outbox := Outbox(catalog, name)).end() - outbox.cursor() for name in READERS}

    def unreachable(self) -> list[str]:
        """Which of "catalog" and "milvus" would now fail a search."""

        def ask(snapshot: Snapshot) -> None:
            if snapshot.store.uri and (partitions := snapshot.partitions("fusion")):
                partitions.ping()

        failing = "catalog"
        try:
            self.version()
            failing = "milvus"
            self._with_snapshot(ask)
        except NotFoundError:  # an empty index takes writes
            pass
        except CbirError:
            return [failing]
        return []

    def _with_snapshot[T](self, action: Callable[[Snapshot], T]) -> T:
        from cbir_dist.search.snapshot import Snapshot

        with self._lock:
            while True:
                before = None
                try:
                    with self._reading() as catalog:
                        before = catalog.identity, catalog.version()
                        self._snapshot = Snapshot.current(catalog, self._stores, self._snapshot)
                        return action(self._snapshot)
                except StorageError:
                    # A writer may have dropped rows or collections that our snapshot still lists.
                    if before is None or self.version() == before or not self._moved_on():
                        raise

    @contextmanager
    def _own_snapshot(self) -> Iterator[Snapshot]:
        """A snapshot on a connection of its own, so that searches need not wait for a long job."""
        from cbir_dist.search.snapshot import Snapshot

        with (
            storage_errors(self._layout),
            closing(open_catalog(self._layout)) as catalog,
            catalog.transaction(),
        ):
            yield Snapshot.current(catalog, self._stores, None)

    def _writes(self) -> Writes:
        from cbir_dist.ingest.writes import Writes

        with self._lock:
            self._open_writes = self._open_writes or Writes(self._layout)
            return self._open_writes

    def _moved_on(self) -> bool:
        with self._reading():
            return self._snapshot is None or self._snapshot.outdated()

    @contextmanager
    def _reading(self) -> Iterator[Catalog]:
        with self._lock, storage_errors(self._layout):
            if self._catalog is not None and self._catalog.replaced():
                self._close_reader()
            self._catalog = self._catalog or open_catalog(self._layout)
            with self._catalog.transaction():
                yield self._catalog

    @contextmanager
    def _writing(
        self, *, create: bool = False, wait: float | None = None, durable: bool = False, alone: bool = True
    ) -> Iterator[Catalog]:
        """The catalog, under the writer's lock. The keywords are those of `locked_catalog`."""
        locking = locked_catalog(self._layout, wait, create=create, durable=durable, alone=alone)
        with storage_errors(self._layout), locking as catalog:
            if self.settings.milvus_uri and not active_clustering(catalog):
                catalog.set_meta("milvus_uri", self.settings.milvus_uri)
            yield catalog


def recipe_named(name: Location | None) -> Recipe | None:
    from cbir_dist.model.recipe import load_recipe

    return load_recipe(os.fspath(name)) if name else None
