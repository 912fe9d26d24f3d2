"""The calls of `Index` that copy it as a whole."""

from pathlib import Path

from cbir_dist.index.folder import IndexFolder, Location
from cbir_dist.results import BackupReport
from cbir_dist.settings import EMBEDDED


class BackupCalls(IndexFolder):
    def backup(self, to: Location) -> BackupReport:
        """Write one state of the index to a new folder, as an index that needs no server."""
        with self._embedded(to) as target:
            return target._copy_from(self)

    def restore(self, source: Location) -> BackupReport:
        """Load a backup, or any index folder, into this index, which must be empty."""
        with self._embedded(source) as other:
            return self._copy_from(other)

    def drop_vectors(self) -> int:
        """Drop the index's collections from Milvus, and return their number. `check` builds them again."""
        from cbir_dist.ingest.loader import drop_all_collections

        with self._writing() as catalog:
            return drop_all_collections(catalog, self._stores)

    def _embedded(self, folder: Location) -> BackupCalls:
        changes = {"index": Path(folder).expanduser().absolute(), "catalog_uri": None, "milvus_uri": EMBEDDED}
        return BackupCalls(settings=self.settings.model_copy(update=changes), progress=self.progress)

    def _copy_from(self, source: BackupCalls) -> BackupReport:
        from cbir_dist.ingest.backup import copy_index, one_state

        with one_state(source._layout) as state, self._writing(create=True, durable=True) as catalog:
            return copy_index(*state, catalog, self._stores, self.progress)
