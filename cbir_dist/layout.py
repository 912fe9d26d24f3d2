"""Where things lie in an index folder, and who may touch them."""

import hashlib
import os
import re
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cbir_dist.errors import BusyError, StorageError
from cbir_dist.text import size_text

# Writers stop this far short of a full disk, because even reading an index needs a little room.
RESERVE_BYTES = 4 << 20
# Socket paths end at about 100 bytes, and gRPC reads ours as a URI.
_BINDABLE = re.compile(r"[\w./-]{1,72}", re.ASCII)
_PASSWORD = r":[^:/@]*(?=@)|password=[^&]*"


def is_listening(path: Path) -> bool:
    """Whether a process serves this Unix socket. The file alone says nothing: it outlives a killed one."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(path)) == 0


@dataclass(frozen=True)
class Layout:
    root: Path
    catalog_uri: str | None = field(default=None, repr=False)
    """Of PostgreSQL. The folder is then only a cache."""

    @classmethod
    def of(cls, folder: Path, catalog_uri: str | None) -> Layout:
        """A shared catalog's cache is a subfolder of its own, so that it harms no index that is there."""
        if catalog_uri is None:
            return cls(folder)
        name = hashlib.sha256(re.sub(_PASSWORD, "", catalog_uri).encode()).hexdigest()[:8]
        return cls(folder / f".cache-{name}", catalog_uri)

    @property
    def shared(self) -> bool:
        return self.catalog_uri is not None

    @property
    def place(self) -> str:
        """Where the index is, for messages. It holds no password."""
        return re.sub(r"(?<=//).*@|\?.*", "", self.catalog_uri) if self.catalog_uri else str(self.root)

    @property
    def inverted(self) -> Path:
        return self.root / "inverted"

    @property
    def catalog(self) -> Path:
        return self.root / "catalog.sqlite"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def milvus(self) -> Path:
        return self.root / "milvus"

    @property
    def collections(self) -> Path:
        """Where Milvus Lite keeps a folder for each collection."""
        return self.milvus / "collections"

    def writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    def claim(self) -> None:
        """Make the folder ours and private, unless it holds other things."""
        self.root.mkdir(parents=True, exist_ok=True, mode=0o700)
        if self.shared:
            return
        names = {name for name in os.listdir(self.root) if not name.startswith(".")} - {"lost+found"}
        if names and self.catalog.name not in names:
            raise StorageError(
                f"{self.root} holds other files and no index: name a new or empty folder, "
                f"such as {self.root / 'cbir-index'}."
            )
        if not names:
            with suppress(PermissionError):  # a mounted volume may belong to someone else
                self.root.chmod(0o700)
            self.catalog.touch(0o600)

    def private(self, name: str) -> Path:
        """A subfolder that other users cannot enter, even if the index was restored with open modes."""
        folder = self.root / name
        if name == self.milvus.name and folder.is_file():  # damage like any other
            folder.unlink()
        folder.mkdir(exist_ok=True, mode=0o700)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
        return folder

    def socket_path(self, name: str) -> Path:
        """A private path for a Unix socket, the same in every process."""
        root = self.root.resolve()
        if _BINDABLE.fullmatch(str(root)):
            return self.private("run").resolve() / name
        # Not TMPDIR, which differs between a shell and a nightly job.
        folder = Path(f"/tmp/cbir-{os.getuid()}")
        folder.mkdir(exist_ok=True, mode=0o700)
        info = folder.lstat()
        if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.getuid() or info.st_mode & 0o077:
            raise StorageError(f"{folder} is not private to you: remove it, or use a shorter index path.")
        return folder / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:20]}-{name}"

    @contextmanager
    def writer_lock(self, wait: float | None = None) -> Iterator[None]:
        """Become the one process that syncs, learns or clusters. The system frees the lock however it ends.

        A run, such as `cbir index`, is refused while another runs. A write that needs the lock queues for
        `wait` seconds, or for good if that is -1, and a run waits for that write.
        """
        from filelock import FileLock, Timeout

        folder = self.private("run")
        with ExitStack() as held:
            try:
                if wait is None:
                    held.enter_context(FileLock(folder / "run.lock", timeout=0))
                held.enter_context(FileLock(folder / "writer.lock", timeout=-1 if wait is None else wait))
            except Timeout:
                raise BusyError(
                    f"Another process is writing to the index in {self.root}: try again when it has finished."
                ) from None
            yield

    def need_room(self, size: int = 0) -> None:
        free = shutil.disk_usage(self.root).free
        if free < size + RESERVE_BYTES:
            raise StorageError(
                f"The disk that holds {self.root} is full ({size_text(free)} left): "
                "free some space and run the command again."
            )

    def size(self) -> int:
        """Bytes on disk."""
        total = 0
        for folder, _, names in os.walk(self.root):
            for name in names:
                with suppress(FileNotFoundError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total
