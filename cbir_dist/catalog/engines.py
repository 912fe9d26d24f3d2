"""Opening the catalog that a layout names: its SQLite file, or a PostgreSQL database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from typing import Any

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.sqlite import SqliteCatalog, sqlite_errors
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.layout import Layout


def open_catalog(layout: Layout, *, write: bool = False, durable: bool = False) -> Catalog:
    """A reader changes nothing. A `durable` commit survives a power cut, as all of PostgreSQL's do."""
    if layout.shared:
        return _postgres().PostgresCatalog(layout, write=write)
    return SqliteCatalog(layout, write=write, durable=durable)


@contextmanager
def locked_catalog(
    layout: Layout,
    wait: float | None = None,
    *,
    create: bool = False,
    durable: bool = False,
    alone: bool = True,
) -> Iterator[Catalog]:
    """The catalog under the writer's lock. `wait` is as for `Layout.writer_lock`.

    Unless `alone`, other jobs of a shared catalog may be encoding meanwhile.
    """
    if create:
        layout.claim()
    if layout.shared:
        with closing(_postgres().PostgresCatalog(layout, write=True, create=create)) as catalog:
            catalog.lock(wait, alone=alone)  # it ends with the connection, however that ends
            yield catalog
        return
    with suppress(*([NotFoundError] if create else [])):
        SqliteCatalog(layout).close()  # refuses what is not ours before anything is put beside it
    with layout.writer_lock(wait), closing(SqliteCatalog(layout, write=True, durable=durable)) as catalog:
        yield catalog


@contextmanager
def storage_errors(layout: Layout) -> Iterator[None]:
    """Turn what the disk and the engine raise into one line that says what to do."""
    with sqlite_errors(layout), _postgres().postgres_errors(layout) if layout.shared else nullcontext():
        yield


def _postgres() -> Any:
    if not find_spec("psycopg"):
        raise UsageError(
            'CBIR_CATALOG_URI needs the postgres extra: run pip install ".[postgres]" in a clone.'
        )
    from cbir_dist.catalog import postgres

    return postgres
