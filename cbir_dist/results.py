"""What the product answers with. Standard library only, so that the client imports quickly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import numpy as np

Point = tuple[float, float]


@dataclass(frozen=True)
class Color:
    """A colour as `#rrggbb`, and the part of the picture (0 to 1) that it covers."""

    hex: str
    share: float


@dataclass(frozen=True)
class Hit:
    """One search result. docs/search.md says what the scores mean."""

    path: str
    score: float
    id: int
    width: int
    height: int
    similarity: float
    """Cosine between the query's vector and this picture's."""
    identical: bool = False
    """The file has the query's very bytes."""
    verified: bool = False
    inliers: int = 0
    outline: tuple[Point, ...] | None = None
    """The matching region of a verified hit, in pixels of the upright hit."""
    colors: tuple[Color, ...] = ()
    query_outline: tuple[Point, ...] | None = None
    """The same region in pixels of the whole upright query."""
    hash: str = ""
    """The SHA-256 of the file's content, in hex."""
    key: str = ""
    """The item's key. That of a file is its path."""
    meta: dict[str, Any] = field(default_factory=dict, hash=False)
    time: float | None = None
    """In a video or an animation, the seconds at which the best frame is shown."""
    page: int | None = None
    """In a document, the best page, from 1."""

    @property
    def at(self) -> float | None:
        """Its time or page, as `thumbnail` and `search_id` take it."""
        return self.page or self.time


@dataclass(frozen=True)
class Item:
    """What a user added: a file, a row of a manifest or an upload."""

    key: str
    meta: dict[str, Any] = field(hash=False)
    path: str
    """That of an upload starts with `upload:`."""
    id: int
    """As `Hit.id`."""
    width: int
    height: int
    size: int
    format: str | None
    taken: str | None
    """As `2020-05-17T12:30:00`, by the camera's clock."""
    camera: str | None
    hash: str

    @property
    def folder(self) -> str | None:
        return self.path.rpartition("/")[0] or None


class Vectors(NamedTuple):
    """The keys of some items, and a row for each."""

    keys: list[str]
    vectors: np.ndarray

    @classmethod
    def joined(cls, batches: Sequence[Vectors]) -> Vectors:
        import numpy as np

        keys = [key for batch in batches for key in batch.keys]
        return cls(keys, np.concatenate([batch.vectors for batch in batches]))


@dataclass(frozen=True)
class Answer:
    """The hits for one query, and the work that finding them took."""

    hits: tuple[Hit, ...]
    clusters_searched: int = 0
    rows_searched: int = 0


@dataclass(frozen=True)
class Entry:
    """An indexed file."""

    id: int
    path: str
    width: int
    height: int
    size: int
    colors: tuple[Color, ...] = ()
    hash: str = ""
    """The SHA-256 of its content, in hex."""
    key: str = ""
    """That of its first item, if a manifest gives it several. So is `meta`."""
    meta: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Branch:
    """A node of the cluster tree, with a few pictures that stand for it."""

    node: int
    images: int
    samples: tuple[Entry, ...]


@dataclass(frozen=True)
class TreePage:
    """One node of the cluster tree: its branches or, at a leaf, a page of its pictures."""

    node: int
    images: int
    ancestors: tuple[int, ...]
    """From the root down to the parent."""
    branches: tuple[Branch, ...]
    entries: tuple[Entry, ...]
    next_offset: int | None


@dataclass(frozen=True)
class Copy:
    """A member of a duplicate group."""

    path: str
    id: int | None
    """None for a file of `--against`, which is not in the index."""
    width: int
    height: int
    size: int
    relation: tuple[str, ...]
    """How it differs from the best copy, such as ("cropped", "grey"); ("best",) for that copy."""
    hash: str = ""
    """The SHA-256 of its content, in hex."""
    confirmed: bool = False
    """It was compared with the best copy on their originals, and both files are still there, unchanged."""
    spare: bool = False
    """It is confirmed, and the best copy holds everything that it holds."""
    reason: str = ""
    """For the best copy, why it is first. For another, why it comes later, or why it is not spare."""
    facts: tuple[str, ...] = ()
    """What decided the order, such as ("JPEG of quality 88", "camera metadata")."""
    transform: tuple[float, ...] | None = None
    """(a, b, c, d, e, f): its point (x, y) is (ax + by + c, dx + ey + f) of the best, all in fractions."""
    differences: tuple[tuple[float, float, float, float], ...] = ()
    """Where the two differ: left, top, right and bottom, in fractions of the best copy."""


@dataclass(frozen=True)
class DuplicateGroup:
    """Copies of one photo, the best first."""

    members: tuple[Copy, ...]
    reclaimable_bytes: int
    """The size of the spare members."""
    reason: str = ""
    """Why the first is first."""

    @property
    def paths(self) -> list[str]:
        return [member.path for member in self.members]


@dataclass(frozen=True)
class Failure:
    """A file that could not be indexed, compared or moved."""

    path: str
    reason: str

    @classmethod
    def of_item(cls, key: object, error: Exception) -> Failure:
        """The key may itself be the fault, so it is cut short."""
        return cls(str(key)[:2_000], str(error))


FindingKind = Literal[
    "leak", "label conflict", "duplicate", "unreadable", "blank", "dark", "blurred", "tiny", "outlier"
]


@dataclass(frozen=True)
class Sample:
    """An item of a data set."""

    path: str
    id: int | None
    """As `Hit.id`, or None for a file that could not be indexed."""
    key: str
    split: str
    label: str | None
    relation: tuple[str, ...] = ()
    """Among copies, how it differs from the best of them."""


@dataclass(frozen=True)
class Finding:
    """Something wrong with one sample of a data set, or with several that hold one photo."""

    kind: FindingKind
    reason: str
    samples: tuple[Sample, ...]
    score: float | None = None
    """What was measured. docs/audit.md gives its meaning for each kind."""

    @property
    def paths(self) -> list[str]:
        return [sample.path for sample in self.samples]


@dataclass(frozen=True)
class Move:
    """A spare copy that is to be moved, and the copy that stays."""

    path: str
    kept: str
    size: int
    relation: tuple[str, ...]
    hash: str
    kept_hash: str


@dataclass(frozen=True)
class ReclaimPlan:
    """What `reclaim` would do."""

    to: str
    moves: tuple[Move, ...]
    left: tuple[Failure, ...] = ()
    """Spare copies that cannot be moved, and why."""


@dataclass(frozen=True)
class ReclaimReport:
    """What `reclaim` or its undoing did."""

    moved: int
    bytes: int
    left: tuple[Failure, ...] = ()
    """Files that should have moved and did not, and why."""


@dataclass(frozen=True)
class SyncReport:
    """What one run of `index` did, in files."""

    added: int = 0
    updated: int = 0
    moved: int = 0
    missing: int = 0
    unchanged: int = 0
    failed: int = 0


@dataclass(frozen=True)
class AddReport:
    """What `add_many` did, in items. The `path` of a failure is the item's key."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    failures: tuple[Failure, ...] = ()

    @classmethod
    def total(cls, reports: Sequence[AddReport]) -> AddReport:
        return cls(
            sum(report.added for report in reports),
            sum(report.updated for report in reports),
            sum(report.unchanged for report in reports),
            tuple(failure for report in reports for failure in report.failures),
        )


@dataclass(frozen=True)
class Source:
    """A remembered folder, file, bucket prefix or list."""

    id: int
    location: str
    excludes: tuple[str, ...]
    images: int
    searched: bool = False
    """It is known only through a search with `--in`."""


@dataclass(frozen=True)
class SpaceStatus:
    """How one space is clustered, and the recall measured when it was."""

    name: str
    dimensions: int
    clusters: int
    clusters_searched: int
    recall: float
    rows_searched: float
    """Mean share of the rows, 0 to 1."""


@dataclass(frozen=True)
class Status:
    """The state of an index."""

    images: int
    clusters: int
    failed: int
    missing: int
    pending: int
    """Pictures that Milvus does not hold yet. They are searched from the catalog."""
    bytes: int
    recipe: str | None
    generation: int | None
    recall: float | None
    keypoints: bool
    format: int
    milvus_uri: str | None
    """The server that holds the vectors, or None for the Milvus Lite in the index folder."""
    waiting: str | None
    """Why learning again is on hold, if it is."""
    sources: tuple[Source, ...]
    spaces: tuple[SpaceStatus, ...]
    failures: tuple[Failure, ...]
    catalog: str | None = None
    """The PostgreSQL database that holds the catalog, or None for the SQLite file in the index folder."""


@dataclass(frozen=True)
class BackupReport:
    """What `backup` wrote, or `restore` loaded."""

    images: int
    bytes: int


@dataclass(frozen=True)
class CheckReport:
    """What `check` found wrong. All of it has been repaired."""

    images: int
    repaired: tuple[str, ...]
