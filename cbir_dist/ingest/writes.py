"""`add`, `update` and `delete`. Each is one durable transaction, which may run beside a long `cbir index`."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

from cbir_dist import metrics
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.engines import locked_catalog, open_catalog, storage_errors
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.generations import Generation, generations
from cbir_dist.catalog.items import ItemRow, ItemTable
from cbir_dist.catalog.migrate import FORMAT
from cbir_dist.catalog.model_files import load_model
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.catalog.reading import read_item
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.errors import CbirError, StorageError
from cbir_dist.ingest.encoder import decode_file
from cbir_dist.ingest.jobs import Encoded
from cbir_dist.ingest.sources import Sources
from cbir_dist.ingest.uploads import (
    DELETED,
    Upload,
    check_replaceable,
    is_listed,
    kept_copy,
    merged,
    record_upload,
)
from cbir_dist.items import check_key, check_meta
from cbir_dist.layout import Layout
from cbir_dist.model.model import Model
from cbir_dist.results import Item
from cbir_dist.workers.threads import in_threads

_ENCODED_TOGETHER = 8


@dataclass
class _Work:
    """An upload on its way in."""

    upload: Upload
    digest: bytes
    encoded: dict[int, Encoded] = field(default_factory=dict)
    """By generation."""
    error: CbirError | None = None


class Writes:
    """Threads may share it. It keeps a connection and the models open, so that a write costs little."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lock = threading.RLock()
        self._catalog: Catalog | None = None
        self._models: dict[int, Model] = {}

    def close(self) -> None:
        with self._lock:
            if self._catalog is not None:
                self._catalog.close()
            self._catalog, self._models = None, {}

    def add(self, uploads: Sequence[Upload]) -> list[tuple[str, Item] | CbirError]:
        """Commit a batch to an index that has a model. Gives each outcome and item, or its error."""
        work = [_Work(upload, hashlib.sha256(upload.data).digest()) for upload in uploads]
        locked = False
        while True:
            with self._writer_lock(locked), self.connection() as catalog, catalog.transaction():
                # While a new model is built, both get the upload, so that the switch cannot lose it.
                models = self._current_models(catalog)
                lacking = {g.id: self._lacking(catalog, g, work) for g, _ in models}
                listed = any(is_listed(ItemTable(catalog).find(one.upload.key)) for one in work)
                if not any(lacking.values()) and (locked or not listed):
                    catalog.layout.need_room(len(work) << 19)
                    outcomes = [self._record(catalog, [g for g, _ in models], one) for one in work]
                    Outbox(catalog, "vectors").defer()
                    break
            locked = listed
            for generation, model in models:
                chunks = batched(lacking[generation.id], _ENCODED_TOGETHER, strict=False)
                list(in_threads(partial(_encode, generation, model), chunks))
        for outcome, count in Counter(o[0] if isinstance(o, tuple) else "failed" for o in outcomes).items():
            metrics.IMAGES.labels(outcome).inc(count)
        return outcomes

    def update(self, key: str, patch: object) -> Item:
        changes = json.loads(check_meta(patch))
        with self.connection() as catalog, catalog.transaction():
            items = ItemTable(catalog)
            item = items.need(check_key(key))
            if (meta := check_meta(merged(json.loads(item.meta), changes))) != item.meta:
                items.put(item.key, item.file, meta, item.source, item.listed)
                catalog.set_meta(DELETED, "due")
            return read_item(catalog, key)

    def delete(self, key: str) -> bool:
        check_key(key)
        for locked in (False, True):
            with self._writer_lock(locked), self.connection() as catalog, catalog.transaction():
                if (item := ItemTable(catalog).find(key)) is None:
                    break
                if locked or not is_listed(item):
                    _delete(catalog, item)
                    Outbox(catalog, "vectors").defer()
                    return True
        return False

    @contextmanager
    def connection(self) -> Iterator[Catalog]:
        """The catalog, open for writing without the writer's lock."""
        with self._lock, storage_errors(self._layout):
            if self._catalog is not None and self._catalog.replaced():
                self.close()
            if self._catalog is None:
                with closing(open_catalog(self._layout)) as reader:
                    outdated = reader.format() < FORMAT
                with self._writer_lock(outdated):
                    self._catalog = open_catalog(self._layout, write=True, durable=True)
            yield self._catalog

    def _writer_lock(self, needed: bool) -> AbstractContextManager[object]:
        return locked_catalog(self._layout, wait=-1) if needed else nullcontext()

    def _current_models(self, catalog: Catalog) -> list[tuple[Generation, Model]]:
        current = []
        for state in ("active", "building"):
            for generation in generations(catalog, state):
                # A damaged model that is still being built will be learned again, from every upload.
                with suppress(*([StorageError] if state == "building" else [])):
                    model = self._models.get(generation.id) or load_model(catalog, generation)
                    current.append((generation, model))
        self._models = {generation.id: model for generation, model in current}
        return current

    def _lacking(self, catalog: Catalog, generation: Generation, work: list[_Work]) -> list[_Work]:
        known = set(FeatureTables(catalog, generation).known([one.digest for one in work]))
        return [one for one in work if not (one.error or one.digest in known or generation.id in one.encoded)]

    def _record(
        self, catalog: Catalog, targets: list[Generation], one: _Work
    ) -> tuple[str, Item] | CbirError:
        key, meta, data = one.upload
        try:
            check_replaceable(ItemTable(catalog).find(key))
        except CbirError as error:
            return error
        if one.error:
            return one.error
        files, fresh = FileTable(catalog), next(iter(one.encoded.values()), None)
        picture = files.picture_id(one.digest)
        if fresh and not picture:
            picture = files.add_picture(one.digest, fresh.width, fresh.height, fresh.facts)
        for generation in targets:
            if encoded := one.encoded.get(generation.id):
                FeatureTables(catalog, generation).add([picture], [encoded.encoding])
        return record_upload(
            catalog, key, meta, len(data), picture, kept_copy(fresh, lambda: data)
        ), read_item(catalog, key)


def _encode(generation: Generation, model: Model, work: Sequence[_Work]) -> None:
    decoded = []
    for one in work:
        try:
            decoded.append((one, decode_file(one.upload.data, model.recipe.side, keep=True)))
        except CbirError as error:
            one.error = error
    encodings = model.encode([image.rgb for _, image in decoded]) if decoded else []
    for (one, image), encoding in zip(decoded, encodings, strict=True):
        one.encoded[generation.id] = image.encoded(encoding)


def _delete(catalog: Catalog, item: ItemRow) -> None:
    catalog.set_meta(DELETED, "due")
    if not is_listed(item):
        FileTable(catalog).delete(item.file)
        UploadTable(catalog).release(item.picture)
    elif item.key is None:
        Sources(catalog).keep_out(item.path)
    else:
        ItemTable(catalog).override(item)
