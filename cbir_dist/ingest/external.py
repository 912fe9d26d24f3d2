"""Encoding files for a comparison, by the workers that index them, with nothing written to the index."""

import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.entries import Entries
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.generations import Generation
from cbir_dist.catalog.model_files import load_arrays
from cbir_dist.duplicates.external import ExternalFile
from cbir_dist.errors import SourceError
from cbir_dist.ingest.encoder import Encoder
from cbir_dist.ingest.jobs import Encoded, FileError, Job, LaterParts, Outcome, finished
from cbir_dist.ingest.scheduler import Scheduler
from cbir_dist.model.recipe import Recipe
from cbir_dist.progress import Progress
from cbir_dist.settings import Settings
from cbir_dist.sources.scan import Unlisted, canonical, scan
from cbir_dist.text import counted
from cbir_dist.workers.backends import open_backend
from cbir_dist.workers.supervisor import Supervisor


class ExternalFiles:
    """Files that cannot be read are named and left out. So are the index's own files, under any name."""

    def __init__(
        self, catalog: Catalog, generation: Generation, settings: Settings, progress: Progress
    ) -> None:
        self._catalog = catalog
        self._generation = generation
        self._settings = settings
        self._progress = progress
        self._entries = Entries(catalog, generation)
        self._own = 0
        self._later: dict[bytes | None, Any] = {}
        self._uploaded: dict[str, bytes] = {}

    def of(self, source: str | os.PathLike[str] | Sequence[tuple[str, bytes]]) -> Generator[ExternalFile]:
        """The pictures of a folder or any other source, or of names with bytes."""
        if isinstance(source, str | os.PathLike):
            yield from self._encode(self._list(canonical(source)), {})
        else:
            yield from self._uploads(source)
        if self._own:
            self._progress.note(
                f"Left out {counted(self._own, 'file')} of the index itself. "
                "To see the copies of indexed files, leave out --against."
            )

    def _list(self, location: str) -> list[Job]:
        jobs: dict[str, Job] = {}
        for item in scan(location, skip=[str(self._catalog.layout.root.resolve())]):
            if isinstance(item, Unlisted):
                self._progress.skipped(item.path, item.reason)
            elif item.error is not None:
                self._progress.skipped(item.path, item.error)
            elif self._entries.has_path(item.path):
                self._own += 1
            else:
                jobs[item.path] = Job(item.path, item.size, item.stamp, item.inode, item.offset, False)
        if not (jobs or self._own):
            raise SourceError(f"There are no pictures in {location} to compare: name a folder that has some.")
        return list(jobs.values())

    def _uploads(self, uploads: Sequence[tuple[str, bytes]]) -> Iterator[ExternalFile]:
        # As files, so that a picture which crashes or hangs its decoder costs only a worker.
        with TemporaryDirectory(prefix="cbir-") as folder:
            jobs, names = [], {}
            for number, (name, data) in enumerate(uploads):
                path = os.path.join(folder, str(number))
                jobs.append(Job(path, Path(path).write_bytes(data), "", None, None, False))
                names[path], self._uploaded[path] = name, data
            # Workers on other machines would not see the folder.
            yield from self._encode(jobs, names, local=True)

    def _encode(
        self, jobs: list[Job], names: dict[str, str], *, local: bool = False
    ) -> Iterator[ExternalFile]:
        if not jobs:
            return
        recipe, timeout = self._generation.recipe, self._settings.file_timeout
        self._progress.start("Comparing", len(jobs))
        opening = open_backend(
            self._settings, len(jobs), Encoder, timeout, self._settings.device, local=local
        )
        with opening as backend, Supervisor(backend) as supervisor:
            model = recipe, backend.share(load_arrays(self._catalog, self._generation))
            side = Recipe.from_json(recipe).side
            for outcomes in Scheduler(supervisor, side, model, self._known, timeout).run(jobs):
                for outcome in outcomes:
                    if isinstance(outcome.value, LaterParts):
                        vectors = (part.encoding.vectors["fusion"] for part in outcome.value.parts)
                        self._later[outcome.digest] = sum(vectors, self._later.get(outcome.digest, 0))
                outcomes = finished(outcomes)
                # A file with the bytes of another in flight comes in the same list as that one.
                fresh = {o.digest: o.value for o in outcomes if isinstance(o.value, Encoded)}
                for outcome in outcomes:
                    name = names.get(outcome.job.path, outcome.job.path)
                    value = fresh.get(outcome.digest, outcome.value)
                    if file := self._external_file(name, replace(outcome, value=value)):
                        self._progress.compared(1)
                        yield file
                self._progress.advance(len(outcomes))

    def _known(self, digests: list[bytes]) -> list[bytes]:
        return [digest for digest in digests if self._entries.with_hash(digest) is not None]

    def _external_file(self, name: str, outcome: Outcome) -> ExternalFile | None:
        job, value = outcome.job, outcome.value
        if isinstance(value, FileError):
            self._progress.skipped(name, value.reason)
            return None
        place = outcome.digest or b"", job.inode, job.span, self._uploaded.get(job.path)
        if isinstance(value, Encoded):
            return ExternalFile(
                name,
                value.width,
                value.height,
                job.size,
                value.encoding,
                *place,
                value.facts.format,
                self._later.get(outcome.digest, 0),
            )
        picture = self._entries.with_hash(outcome.digest or b"")
        assert picture is not None
        files = self._entries.by_picture([picture])[picture]
        if job.inode and any(file.inode == job.inode for file in files):
            self._own += 1
            return None
        encoding = FeatureTables(self._catalog, self._generation).encoding(picture)
        return ExternalFile(
            name,
            files[0].entry.width,
            files[0].entry.height,
            job.size,
            encoding,
            *place,
            FileTable(self._catalog).format_of(picture),
        )
