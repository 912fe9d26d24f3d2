"""Indexed files as searches see them: present, readable, and encoded by the generation in use."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cbir_dist.catalog.database import Catalog, id_list
from cbir_dist.catalog.generations import Generation
from cbir_dist.catalog.parts import PartTable, StoredPart
from cbir_dist.catalog.reading import Label, labels
from cbir_dist.catalog.selection import Selection
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.errors import NotFoundError
from cbir_dist.features.palette import unpack_colors
from cbir_dist.items import Place, is_upload
from cbir_dist.queries import check_id
from cbir_dist.results import Entry


@dataclass(frozen=True)
class StoredFile:
    entry: Entry
    picture: int
    inode: str | None
    """Equal for hard links to one file."""
    span: tuple[int, int] | None
    """Offset and size, for a member of a shard."""
    copy: bytes | None = None
    """The reduced copy that is kept of an upload, which has no file. Only `by_id` reads it."""
    place: Place | None = None
    """Where the picture lies in a file that has several. The entry's size and colours are that picture's."""

    def at_part(self, picture: int, part: StoredPart) -> StoredFile:
        entry = replace(self.entry, width=part.width, height=part.height, colors=unpack_colors(part.colors))
        return replace(self, entry=entry, picture=picture, place=part.place)


class Entries:
    """With `selection`, only the files of its items."""

    def __init__(self, catalog: Catalog, generation: Generation, selection: Selection | None = None) -> None:
        self._catalog = catalog
        self._generation = generation
        self.selection = selection

    def by_id(self, id: int, at: float | None = None) -> StoredFile:
        """For a file with parts: its first, or the frame or page `at`, with the features of the nearest."""
        files = self._select("f.id = ?", id) if 0 <= (id := check_id(id)) < 2**63 else []
        if not files:
            raise NotFoundError(f"No indexed file has the id {id}.")
        if is_upload(path := files[0].entry.path) and (kept := UploadTable(self._catalog).at(path)):
            return replace(files[0], copy=kept[0])
        if not (parts := PartTable(self._catalog).of(self._generation, files[0].picture)):
            return files[0]
        picture = files[0].picture
        if at is None:
            return files[0].at_part(picture, parts[picture])
        before = [id for id, part in parts.items() if part.place.at <= at and not part.place.box]
        part = parts[picture := before[-1] if before else picture]
        place = Place(page=int(at)) if part.place.page else Place(time=at)
        return files[0].at_part(picture, part._replace(place=place))

    @cached_property
    def has_parts(self) -> bool:
        """Whether any file has frames or pages."""
        return PartTable(self._catalog).exist()

    def parts(self, pictures: Sequence[int] | np.ndarray) -> dict[int, StoredPart]:
        """Those of these pictures that are frames, pages or figures."""
        return PartTable(self._catalog).among(self._generation, pictures) if self.has_parts else {}

    def labels(self, files: Iterable[int]) -> dict[int, list[Label]]:
        """The keys and metadata of each file's items."""
        selection = self.selection
        return {
            file: [label for label in found if selection is None or selection.has_item(file, label.item)]
            for file, found in labels(self._catalog, files).items()
        }

    def labelled(self, ids: Sequence[int]) -> tuple[Entry, ...]:
        """These files, in this order, each with the key and metadata of its first item."""
        files = {
            file.entry.id: file.entry for file in self._select(f"f.id IN {self._catalog.IDS}", id_list(ids))
        }
        first = {id: found[0] for id, found in self.labels(ids).items()}
        return tuple(
            replace(files[id], key=first[id].key or files[id].path, meta=first[id].meta) for id in ids
        )

    def by_picture(self, pictures: Sequence[int] | np.ndarray) -> dict[int, list[StoredFile]]:
        """The files of each picture that has any, in order of path."""
        found = defaultdict(list)
        parts = self.parts(pictures)
        wholes = [*pictures, *(part.whole for part in parts.values())]
        for file in self._select(f"f.picture IN {self._catalog.IDS}", id_list(wholes)):
            found[file.picture].append(file)
        return found | {
            picture: [file.at_part(picture, part) for file in found.get(part.whole, ())]
            for picture, part in parts.items()
        }

    def live(self, pictures: np.ndarray) -> np.ndarray:
        """A mask of the pictures that have a file."""
        if self.selection is not None:
            return self.selection.has_pictures(pictures)
        alive = self._catalog.column(
            f"SELECT picture FROM {self._generation.live} l WHERE picture IN {self._catalog.IDS}",
            id_list(pictures),
        )
        return np.isin(pictures, alive) if len(alive) < len(pictures) else np.ones(len(pictures), bool)

    def has_path(self, path: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM present WHERE path = ?", os.fsencode(path)))

    def with_hash(self, digest: bytes) -> int | None:
        """The picture with these very bytes."""
        picture = self._catalog.value("SELECT id FROM pictures WHERE hash = ?", digest)
        return picture if picture is not None and self.live(np.array([picture]))[0] else None

    def _select(self, where: str, *params: object) -> list[StoredFile]:
        rows = self._catalog.run(
            "SELECT f.id, f.path, p.width, p.height, f.size, e.colors, p.hash, f.picture, f.inode, f.offset "
            f"FROM present f CROSS JOIN pictures p CROSS JOIN {self._generation.encoded} e "
            f"WHERE p.id = f.picture AND e.picture = f.picture AND {where} ORDER BY f.path",
            *params,
        )
        return [
            StoredFile(
                Entry(id, os.fsdecode(path), width, height, size, unpack_colors(colors), digest.hex()),
                picture,
                inode,
                None if offset is None else (offset, size),
            )
            for id, path, width, height, size, colors, digest, picture, inode, offset in rows
            if self.selection is None or self.selection.has_files(id)
        ]
