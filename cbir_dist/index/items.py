"""The calls of `Index` that write and read items."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import batched, chain, islice
from typing import TYPE_CHECKING, Any

from cbir_dist.catalog.generations import active_generation
from cbir_dist.conditions import Where, check_where
from cbir_dist.errors import BusyError, CbirError, NotFoundError
from cbir_dist.index.folder import IndexFolder, Location, recipe_named
from cbir_dist.items import NewItem, check_key, new_items
from cbir_dist.queries import ImageLike
from cbir_dist.results import AddReport, Failure, Item, Vectors

if TYPE_CHECKING:
    import numpy as np

    from cbir_dist.ingest.uploads import Upload

_IN_PROCESS = 256  # uploads: more repay the start of workers
_IN_PROCESS_BYTES = 256 << 20
_COMMITTED_TOGETHER = 32
_RETRY_SECONDS = 60

type _Outcomes = tuple[Counter[str], list[tuple[str, CbirError]]]


class ItemCalls(IndexFolder):
    """A write that has returned survives a crash, and the next search of any process sees it."""

    _retry_at = 0.0

    def add(self, image: ImageLike, key: str, meta: Mapping[str, Any] | None = None) -> Item:
        """Add a picture under a key, in place of any item that has it. The index keeps a small copy."""
        from cbir_dist.ingest.uploads import check_upload

        upload = check_upload(NewItem(image, key, meta))
        if (done := self._add_in_bulk(iter([upload]), only_first=True)) is not None:
            for _, error in done[1]:
                raise error
            return self.get(key)
        (outcome,) = self._writes().add([upload])
        if isinstance(outcome, CbirError):
            raise outcome
        self._after_write()
        return outcome[1]

    def add_many(self, items: Iterable[NewItem | tuple | Mapping[str, Any]]) -> AddReport:
        """Add any number of `(image, key, meta)`. A bad item is reported, and does not stop the others."""
        from cbir_dist.ingest.uploads import check_upload

        given, refused = new_items(items), []

        def checked() -> Iterator[Upload]:
            for item in given:
                try:
                    yield check_upload(item)
                except CbirError as error:
                    refused.append((item.key, error))

        counts, others = self._add_all(checked())
        failures = tuple(Failure.of_item(key, error) for key, error in refused + others)
        return AddReport(**counts, failures=failures)

    def _add_all(self, uploads: Iterator[Upload]) -> _Outcomes:
        first, size = [], 0
        for upload in islice(uploads, _IN_PROCESS + 1):
            first.append(upload)
            if (size := size + len(upload.data)) > _IN_PROCESS_BYTES:
                break
        few = len(first) <= _IN_PROCESS and size <= _IN_PROCESS_BYTES
        if first and (done := self._add_in_bulk(chain(first, uploads), only_first=few)) is not None:
            return done
        counts: Counter[str] = Counter()
        refused = []
        for batch in batched(first, _COMMITTED_TOGETHER, strict=False):
            for upload, outcome in zip(batch, self._writes().add(batch), strict=True):
                if isinstance(outcome, CbirError):
                    refused.append((upload.key, outcome))
                else:
                    counts[outcome[0]] += 1
        if counts:
            self._after_write()
        return counts, refused

    def _add_in_bulk(self, uploads: Iterator[Upload], *, only_first: bool) -> _Outcomes | None:
        """Add under the writer's lock. With `only_first`, only if the index has yet to learn a model."""
        while not (only_first and self._has_model()):
            from cbir_dist.ingest.bulk import add_in_bulk

            # The wait is cut short to look again: the run that has the lock may have made a model.
            with (
                suppress(BusyError),
                self._writing(create=True, wait=0.25, durable=True, alone=False) as catalog,
            ):
                if not (only_first and active_generation(catalog)):
                    recipe = recipe_named(self.settings.recipe)
                    return add_in_bulk(catalog, self._stores, self.settings, self.progress, recipe, uploads)
        return None

    def _has_model(self) -> bool:
        with suppress(NotFoundError), self._reading() as catalog:
            return active_generation(catalog) is not None
        return False

    def update(self, key: str, meta: Mapping[str, Any]) -> Item:
        """Merge these names into an item's metadata. A value of None removes its name."""
        return self._writes().update(key, meta)

    def delete(self, key: str) -> bool:
        """Take an item out of the index, and say whether it was there. No file on disk is touched."""
        if deleted := self._writes().delete(key):
            self._after_write()
        return deleted

    def write_may_wait(self, keys: Iterable[str] = ()) -> bool:
        """Whether a write that replaces or deletes these keys needs the writer's lock."""
        from cbir_dist.catalog.items import ItemTable
        from cbir_dist.catalog.migrate import FORMAT
        from cbir_dist.ingest.uploads import is_listed

        if not self._has_model():
            return True
        with self._reading() as catalog:
            return catalog.format() < FORMAT or any(is_listed(ItemTable(catalog).find(key)) for key in keys)

    def maintenance_due(self) -> bool:
        """Whether `maintain` has anything to do. It reads little."""
        from cbir_dist.ingest.sync import is_due

        with suppress(NotFoundError), self._reading() as catalog:
            return is_due(catalog)
        return False

    def maintain(self) -> bool:
        """Load, cluster and learn again, as far as writes have made that due. Says whether it was."""
        from cbir_dist.ingest.sync import SyncRun

        with suppress(BusyError, NotFoundError):
            if not self.maintenance_due():
                return False
            with self._writing(wait=0, alone=False) as catalog:
                SyncRun(catalog, self._stores, self.settings, self.progress, unattended=True).complete(None)
                return True
        return False

    def _after_write(self) -> None:
        if self._maintains and time.monotonic() >= self._retry_at:
            try:
                self.maintain()
            except CbirError as error:  # the write itself is safe
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                self.progress.note(f"The write is stored, but the index could not be maintained. {error}")

    def get(self, key: str) -> Item:
        from cbir_dist.catalog.reading import read_item

        with self._reading() as catalog:
            return read_item(catalog, check_key(key))

    def items(self, where: Where = None, *, offset: int = 0, limit: int | None = None) -> Generator[Item]:
        """The items that meet the conditions, as a stream from one state of the index."""
        from cbir_dist.catalog.reading import pages

        with self._own_snapshot() as snapshot:
            for page in pages(snapshot.catalog, snapshot.select(check_where(where)), offset, limit):
                yield from page.items

    def vector_batches(self, space: str = "fusion", where: Where = None) -> Generator[Vectors]:
        """As `vectors`, a few thousand items at a time."""
        from cbir_dist.catalog.reading import pages

        with self._own_snapshot() as snapshot:
            snapshot.generation.check_space(space)
            for items, pictures in pages(snapshot.catalog, snapshot.select(check_where(where))):
                yield Vectors([item.key for item in items], snapshot.features.vectors(space, pictures))

    def vectors(self, space: str = "fusion", where: Where = None) -> Vectors:
        """The keys of the items that meet the conditions, and a unit row of float32 for each."""
        return Vectors.joined(list(self.vector_batches(space, where)) or [Vectors([], self.embed([], space))])

    def embed(self, images: ImageLike | Iterable[ImageLike], space: str = "fusion") -> np.ndarray:
        """The vector of a picture, or a row for each of several, to compare with those of `vectors`."""
        from cbir_dist.search.embedding import embed

        def model(snapshot: Any) -> Any:
            snapshot.generation.check_space(space)
            return snapshot.model

        return embed(self._with_snapshot(model), images, space)

    def export(self, path: Location, where: Where = None) -> int:
        """Write a Parquet file with a row for each item that meets the conditions. Returns their number."""
        from cbir_dist.search.export import export

        with self._own_snapshot() as snapshot:
            return export(snapshot, snapshot.select(check_where(where)), path, self.progress)
