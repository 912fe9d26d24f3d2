"""A connection to the catalog: statements, transactions and the `meta` table, on either engine."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbir_dist.layout import Layout

if TYPE_CHECKING:
    import numpy as np

_ROWS_AT_ONCE = 64


class Catalog(ABC):
    """`engines.open_catalog` makes one. Statements mark their parameters with `?`.

    Write transactions run one at a time, so the outbox is in order of commit.
    """

    IDS: str
    """After `IN`: the integers of one parameter, made by `id_list`. Its length has no limit."""
    CONTAINS: str
    """Whether a column of bytes holds those of one parameter."""
    LIST: str
    """The integers of a column as one text, with commas between them."""

    layout: Layout
    identity: int | str
    """Differs once the catalog has been made anew or restored."""

    @abstractmethod
    def run(self, sql: str, *params: Any) -> Any:
        """The statement's cursor."""

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing for a writer; one unchanging view for a reader. It may be nested."""

    @abstractmethod
    def version(self) -> int:
        """A number that changes whenever another connection has committed."""

    @abstractmethod
    def format(self) -> int: ...

    @abstractmethod
    def replaced(self) -> bool:
        """Whether this connection is out of date or broken, so that a new one is needed."""

    @abstractmethod
    def owner(self) -> str:
        """A text that tells an index from its copies, which must not write to its collections on a server."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that the index takes."""

    @abstractmethod
    def last_id(self, table: str) -> int:
        """The highest id that a row of this table has ever had."""

    @abstractmethod
    def set_last_id(self, table: str, id: int) -> None: ...

    @abstractmethod
    def check_integrity(self) -> None: ...

    @abstractmethod
    def erase_deleted(self) -> None:
        """Leave as little of deleted rows on disk as the engine allows."""

    @abstractmethod
    def release_space(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def value(self, sql: str, *params: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.run(sql, *params).fetchone()
        return row and row[0]

    def column(self, sql: str, *params: Any) -> list[Any]:
        return [row[0] for row in self.run(sql, *params)]

    def integers(self, columns: Sequence[str], tables: str, *params: Any) -> list[np.ndarray]:
        """Whole columns as arrays. As one text each, they come several times as fast as row by row."""
        import numpy as np

        texts = self.run(f"SELECT {', '.join(map(self.LIST.format, columns))} FROM {tables}", *params)
        return [np.fromstring(text or "", np.int64, sep=",") for text in texts.fetchone()]

    def meta(self, key: str) -> str | None:
        return self.value("SELECT value FROM meta WHERE key = ?", key)

    def set_meta(self, key: str, value: str | None) -> None:
        if value is None:
            self.run("DELETE FROM meta WHERE key = ?", key)
        elif value != self.meta(key):
            self.run(
                "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                key,
                value,
            )

    def run_rows(self, sql: str, rows: Iterable[Sequence[Any]]) -> list[Any]:
        """Run a statement with many rows at a time in place of its `{}`, and gather what it returns."""
        found: list[Any] = []
        for some in batched(rows, _ROWS_AT_ONCE, strict=False):
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            cursor = self.run(sql.format(marks), *chain.from_iterable(some))
            found += cursor.fetchall() if cursor.description else []
        return found

    def rows(self, table: str) -> Iterator[Sequence[Any]]:
        """A whole table, as a stream."""
        return iter(self.run(f"SELECT * FROM {table}"))

    def insert(self, table: str, columns: int, rows: Iterable[Sequence[Any]]) -> None:
        """Add any number of whole rows."""
        self.run_many(f"INSERT INTO {table} VALUES ({', '.join('?' * columns)})", rows)

    def drop_tables(self, tables: Iterable[str]) -> bool:
        """Call it in a transaction. False if a reader still holds one of them: they then all stay."""
        for table in tables:
            self.run(f"DROP TABLE {table}")
        return True

    # The writer's lock. Only a shared catalog lets several jobs run at once.

    def is_alone(self) -> bool:
        """Whether no other job is encoding. Under the writer's lock, none can then begin to."""
        return True

    def beside_others(self) -> AbstractContextManager[None]:
        """Give up the writer's lock for a block that only encodes, and take it again afterwards."""
        return nullcontext()

    def with_writer_lock(self) -> AbstractContextManager[None]:
        """Inside `beside_others`, hold the lock for a block."""
        return nullcontext()

    # The files of models and of the inverted index. Only a shared catalog holds them, for other machines.

    def store_file(self, path: Path) -> None:  # noqa: B027
        """Make a file of the index folder available to all. Call it before anything names that file."""

    def fetch_files(self, paths: Collection[Path], *, again: bool = False) -> None:  # noqa: B027
        """Bring these files into the index folder, unless they are there."""

    def keep_only_files(self, folder: Path, paths: Collection[Path]) -> None:  # noqa: B027
        """Forget the other stored files below a folder."""


def id_list(ids: Iterable[Any]) -> str:
    """The parameter of `Catalog.IDS`, from a sequence or a NumPy array."""
    return json.dumps(ids.tolist() if hasattr(ids, "tolist") else list(map(int, ids)))


def below(path: str) -> tuple[bytes, bytes, bytes]:
    """The parameters of `AT_OR_BELOW`."""
    folder = os.fsencode(path.rstrip("/"))
    return os.fsencode(path), folder + b"/", folder + b"0"  # "0" follows "/"


AT_OR_BELOW = "(path = ? OR (path >= ? AND path < ?))"
