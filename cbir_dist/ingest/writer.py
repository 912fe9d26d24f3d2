"""The one writer: outcomes go into the catalog, a batch to a transaction."""

from collections import Counter
from collections.abc import Sequence

from cbir_dist import metrics
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.files import FileTable, NewFile
from cbir_dist.catalog.generations import Generation, allow_for_parts
from cbir_dist.catalog.parts import PartTable, part_hash
from cbir_dist.catalog.sources import SourceTable
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.ingest.carry_over import CarryOver
from cbir_dist.ingest.jobs import Encoded, FileError, Job, LaterParts, Outcome, finished
from cbir_dist.ingest.mounts import Mounts
from cbir_dist.ingest.plan import Plan
from cbir_dist.ingest.uploads import kept_copy, record_upload
from cbir_dist.items import is_upload
from cbir_dist.metrics import timed
from cbir_dist.model.encoding import Encoding
from cbir_dist.sources.scan import gone


class Writer:
    def __init__(self, catalog: Catalog, plan: Plan) -> None:
        self._catalog = catalog
        self._files = FileTable(catalog)
        self._mounts = Mounts(catalog)
        self._plan = plan
        self.counts: Counter[str] = Counter()
        self.unreachable: tuple[str, str] | None = None
        """An indexed file that could not be read again, and why."""
        self.refused: list[tuple[str, FileError]] = []
        """The keys of new uploads that are no pictures, and why."""

    def known(self, generation: Generation, digests: list[bytes]) -> list[bytes]:
        """The hashes that `generation` has features for."""
        return FeatureTables(self._catalog, generation).known(digests)

    def record(
        self, outcomes: Sequence[Outcome], generation: Generation | None, carry: CarryOver | None = None
    ) -> None:
        """Commit a batch. With no generation, the outcomes must all be errors."""
        catalog, files = self._catalog, self._files
        catalog.layout.need_room(len(outcomes) << 16)
        with timed("write"), catalog.transaction():
            fresh, others = self._add_new(outcomes)
            for outcome in others:
                job, value = outcome.job, outcome.value
                if isinstance(value, FileError):
                    self._fail(job, value, outcome.digest)
                    continue
                if isinstance(value, LaterParts):
                    assert generation is not None and outcome.digest is not None
                    fresh |= self._add_parts(generation, outcome.digest, value)
                    continue
                if isinstance(value, Encoded):
                    fresh[picture := self._picture(outcome.digest, value)] = value.encoding
                else:
                    picture = files.picture_id(outcome.digest)
                if not is_upload(job.path):
                    self._place(job, picture)
                elif not job.current:  # else its entry may have been replaced or deleted meanwhile
                    self._place_upload(job, picture, value)
            if carry is not None:
                fresh = {id: whole for id, part in fresh.items() if (whole := carry.completed(id, part))}
            if generation is not None:
                FeatureTables(catalog, generation).add(list(fresh), list(fresh.values()))
            self._plan.done(outcome.job.path for outcome in finished(outcomes))

    def _add_new(self, outcomes: Sequence[Outcome]) -> tuple[dict[int, Encoding], list[Outcome]]:
        """Take all new photos in a few statements. Returns their encodings, and the other outcomes."""
        photos = {
            o.digest: (o.job, o.value)
            for o in outcomes
            if o.digest and isinstance(o.value, Encoded) and not (o.value.place or is_upload(o.job.path))
        }
        added = self._files.add_new(
            [NewFile(job, hash, v.width, v.height, v.facts) for hash, (job, v) in photos.items()]
        )
        paths = {file: photos[hash][0].path for hash, (_, file) in added.items()}
        self._plan.changes.tables.join_sources(paths)
        self._count("added", len(added))
        done, encodings = (
            set(paths.values()),
            {id: photos[hash][1].encoding for hash, (id, _) in added.items()},
        )
        return encodings, [outcome for outcome in outcomes if outcome.job.path not in done]

    def _picture(self, digest: bytes | None, value: Encoded, whole: int | None = None) -> int:
        files = self._files
        picture = files.picture_id(digest) or files.add_picture(
            digest, value.width, value.height, value.facts
        )
        if value.place is not None:
            PartTable(self._catalog).put(picture, whole or picture, value.place)
        return picture

    def _add_parts(self, generation: Generation, digest: bytes, later: LaterParts) -> dict[int, Encoding]:
        """No search sees them until a file holds their first."""
        allow_for_parts(self._catalog, generation, len(later.parts))
        whole = self._picture(digest, later.first)
        return {
            self._picture(part_hash(digest, part.place), part, whole): part.encoding
            for part in later.parts
            if part.place
        }

    def _place(self, job: Job, picture: int) -> None:
        id, old = self._files.at(job.path)
        if id is None:
            # The entry moves with the file, so it keeps its id.
            id = self._moved_from(job, picture)
            self._count("added" if id is None else "moved")
            if id is not None:
                self._files.leave_sources(id)
        elif old != picture and not job.current:
            self._count("added" if old is None else "updated")
        self._put(id, job, picture, None)

    def _place_upload(self, job: Job, picture: int, value: object) -> None:
        jpeg = kept_copy(value, lambda: self._plan.upload_data(job.path))
        self._count(record_upload(self._catalog, *self._plan.upload_item(job.path), job.size, picture, jpeg))

    def _moved_from(self, job: Job, picture: int) -> int | None:
        if id := self._files.missing_with(picture):
            return id
        # It may have left a source that was not scanned: by a rename, which keeps the inode, or with the
        # whole source, which was copied and then deleted.
        for id, path, inode in self._files.holding(picture):
            renamed = inode is not None and inode == job.inode
            if (renamed or self._mounts.in_deleted_folder(path)) and gone(path):
                sources = SourceTable(self._catalog).of_file(id)
                if renamed or all(gone(source.location) for source in sources):
                    self._plan.changes.forget_renamed(sources)
                    return id
        return None

    def _fail(self, job: Job, error: FileError, digest: bytes | None) -> None:
        metrics.ERRORS.labels(error.kind).inc()
        if is_upload(job.path):
            if not job.current:
                self.refused.append((self._plan.upload_item(job.path)[0], error))
            elif (kept := UploadTable(self._catalog).at(job.path)) and digest in (None, kept[1]):
                self.unreachable = job.path, error.reason
        elif job.current and (
            error.transient or digest is None
        ):  # a crash or a hang: it was read well before
            self.unreachable = job.path, error.reason
        elif (id := self._files.at(job.path)[0]) is not None and error.transient:
            # With no hash, nothing says that the content has changed.
            if digest is None and self._files.keep_unreadable(id, error.reason):
                self.unreachable = job.path, error.reason
            else:
                self._files.set_transient_error(id, error.reason)
        else:
            self._put(id, job, None, error)

    def _put(self, id: int | None, job: Job, picture: int | None, error: FileError | None) -> None:
        reason, retry = (error.reason, error.transient) if error else (None, False)
        self._plan.changes.tables.join_sources(
            {self._files.put(id, job, picture, reason, retry=retry): job.path}
        )

    def _count(self, outcome: str, count: int = 1) -> None:
        self.counts[outcome] += count
        metrics.IMAGES.labels(outcome).inc(count)
