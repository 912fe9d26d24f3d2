"""The items that a filter selects. Each condition is one scan of an index, and NumPy combines them."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from cbir_dist.catalog.database import AT_OR_BELOW, Catalog, below
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.generations import Generation
from cbir_dist.catalog.items import ItemTable, indexed
from cbir_dist.catalog.sources import SourceTable
from cbir_dist.conditions import Condition, parse_condition
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.items import FILE_FIELDS, as_number
from cbir_dist.text import counted

_DATE = re.compile(r"[0-9]{4}(-[0-9]{2}(-[0-9]{2}([T ][0-9]{2}(:[0-9]{2}){0,2})?)?)?")
_FORMAT_NAMES = {"jpg": "jpeg", "tif": "tiff", "heif": "heic", "jp2": "jpeg2k"}

type Clause = tuple[str, *tuple[object, ...]]
"""SQL, and then its parameters."""


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """Items in the results, as three arrays of ids. The item is 0 for a file that has no row of its own."""

    item: np.ndarray
    file: np.ndarray
    picture: np.ndarray
    parts: np.ndarray = dataclasses.field(default_factory=lambda: np.empty((2, 0), np.int64))
    """(2, n): every frame, page and figure with features, and the picture that its file holds."""

    @classmethod
    def everything(cls, catalog: Catalog, generation: Generation) -> Self:
        file, picture = catalog.integers(("id", "picture"), "present")
        encoded = _among(picture, catalog.integers(("picture",), generation.encoded)[0])
        file, picture = file[encoded], picture[encoded]
        tables = f"parts t CROSS JOIN {generation.encoded} e WHERE e.picture = t.picture"
        parts = np.stack(catalog.integers(("t.picture", "whole"), tables))
        item, of_file = catalog.integers(("id", "file"), "items")
        picture_of = np.zeros(max(file.max(initial=0), of_file.max(initial=0)) + 1, np.int64)
        picture_of[file] = picture
        shown, plain = picture_of[of_file] > 0, file[~_among(file, of_file)]
        file = np.concatenate([of_file[shown], plain])
        return cls(np.concatenate([item[shown], np.zeros_like(plain)]), file, picture_of[file], parts)

    def where(self, catalog: Catalog, conditions: Sequence[str], folders: Sequence[int | str] = ()) -> Self:
        """Those that meet every condition and, if folders are given, lie in one of them."""
        keep = np.ones(len(self.file), bool)
        if folders:
            keep = _among(self.file, np.concatenate([_files_in(catalog, folder) for folder in folders]))
        for condition in map(parse_condition, conditions):
            keep &= _Filter(catalog, self).mask(condition)
        return type(self)(self.item[keep], self.file[keep], self.picture[keep], self.parts)

    @cached_property
    def pictures(self) -> np.ndarray:
        """The distinct pictures, with all their parts, in order."""
        return np.flatnonzero(self._pictures)

    def has_files(self, files: int | np.ndarray) -> np.ndarray:
        """A mask of the files that have a selected item."""
        return self._files.take(files, mode="clip")

    def has_pictures(self, pictures: np.ndarray) -> np.ndarray:
        return self._pictures.take(pictures, mode="clip")

    def has_item(self, file: int, item: int) -> bool:
        return bool(self._items.take(item, mode="clip") if item else self._files.take(file, mode="clip"))

    @cached_property
    def _pictures(self) -> np.ndarray:
        return _flags(np.append(self.picture, self.parts[0, _among(self.parts[1], self.picture)]))

    @cached_property
    def _files(self) -> np.ndarray:
        return _flags(self.file)

    @cached_property
    def _items(self) -> np.ndarray:
        return _flags(self.item)


def _flags(ids: np.ndarray) -> np.ndarray:
    """A mask by id. Its last flag is off, and stands for every higher id."""
    flags = np.zeros(ids.max(initial=0) + 2, bool)
    flags[ids] = True
    return flags


def _among(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return _flags(wanted).take(ids, mode="clip")


def _files_in(catalog: Catalog, folder: int | str) -> np.ndarray:
    """The files of a source, given by its id or location, or else those below a path."""
    sources = SourceTable(catalog)
    if source := sources.at(folder) if isinstance(folder, str) else sources.by_id(folder):
        return catalog.integers(("file",), "members WHERE source = ?", source.id)[0]
    if not isinstance(folder, str):
        raise NotFoundError(f"No source has the id {folder}: `cbir status` lists them.")
    if not len(files := catalog.integers(("id",), f"files WHERE {AT_OR_BELOW}", *below(folder))[0]):
        raise NotFoundError(f"Nothing is indexed at {folder}: index it first.")
    return files


class _Filter:
    """Gives masks over a selection. An item's metadata comes before its file's field of the same name."""

    def __init__(self, catalog: Catalog, rows: Selection) -> None:
        self._catalog, self._rows = catalog, rows

    def mask(self, condition: Condition) -> np.ndarray:
        field, operator, _ = condition
        if operator == "!=":
            return ~self.mask(condition._replace(operator="="))
        own = field.removeprefix("file.")
        if (field, operator) == ("key", "=") and not self._is_meta(field):
            item = ItemTable(self._catalog).find(condition.value)
            return (self._rows.file == (item and item.file)) & (self._rows.item == ((item and item.id) or 0))
        if not self._is_meta(field):
            if own not in FILE_FIELDS and field != "key":
                known = ", ".join(sorted({*ItemTable(self._catalog).field_names(), *FILE_FIELDS, "key"}))
                raise UsageError(f"No item has the field {field!r}. The fields are: {known:.2000}.")
            return self._by_file(condition._replace(field=own))
        mask = self._by_meta(condition)
        if field in FILE_FIELDS and not (has_it := self._items(field, ("TRUE",))).all():
            try:
                return np.where(has_it, mask, self._by_file(condition))
            except _MismatchError:  # such as size=XL
                pass
        return mask

    def _is_meta(self, field: str) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM fields WHERE name = ? LIMIT 1", indexed(field)))

    def _items(self, field: str, clause: Clause) -> np.ndarray:
        table = f"fields WHERE name = ? AND {clause[0]}"
        return _among(
            self._rows.item, self._catalog.integers(("item",), table, indexed(field), *clause[1:])[0]
        )

    def _by_meta(self, condition: Condition) -> np.ndarray:
        field, operator, value = condition
        if operator == "=" and not value:
            return ~self._items(field, ("text > ''",))
        if operator == "=":
            mask, number = self._items(field, ("text = ?", indexed(value))), as_number(value)
            if value.lower() in ("true", "false"):
                mask |= self._items(field, ("text = ?", value.lower()))
            return mask if number is None else mask | self._items(field, ("number = ?", number))
        edge = "SELECT {}(text) FROM fields WHERE name = ? AND text > ''"
        edges = [self._catalog.value(edge.format(end), indexed(field)) or "" for end in ("min", "max")]
        undated = [text for text in edges if not re.match("[0-9]{4}-[0-9]{2}", text)]
        if _DATE.fullmatch(value) and not undated:
            return self._items(field, _dated("text", condition))
        sql = "SELECT 1 FROM fields WHERE name = ? AND number IS NOT NULL LIMIT 1"
        if self._catalog.value(sql, indexed(field)):
            return self._items(field, (f"number {operator} ?", _number(condition)))
        if value.lstrip("-.")[:1].isdigit() and undated:  # as text, "$9" would come after "$10"
            advice = "Store plain numbers, or dates as 2020-05-17"
            if field in FILE_FIELDS:
                advice = f"For the file's own field, write file.{field}"
            raise UsageError(
                f"Cannot compare {condition}: {field} holds text such as {undated[0]!r:.40}. {advice}."
            )
        return self._items(field, (f"text {operator} ?", indexed(value)))

    def _by_file(self, condition: Condition) -> np.ndarray:
        field, operator, value = condition
        if field in ("width", "height"):
            return self._pictures("id", "pictures", (f"{field} {operator} ?", _number(condition)))
        if field == "size":
            return self._files((f"size {operator} ?", _number(condition)))
        if field != "taken" and operator != "=":
            raise _MismatchError(f"Cannot compare {condition}: {field} takes = and != only.")
        if field == "folder":
            return self._files(self._in_folder(value))
        self._need_facts(field)
        if not value:
            return ~self._pictures("picture", "facts", (f"{field} IS NOT NULL",))
        if field == "taken":
            return self._pictures("picture", "facts", _dated("taken", condition))
        name = _FORMAT_NAMES.get(value.lower(), value) if field == "format" else value
        return self._pictures("picture", "facts", (f"lower({field}) = lower(?)", indexed(name)))

    def _in_folder(self, folder: str) -> Clause:
        """At or below a whole path, or a folder whose path ends in these names."""
        if folder.startswith(("/", "~")) or "://" in folder:
            return AT_OR_BELOW, *below(os.path.expanduser(folder))
        return self._catalog.CONTAINS.format("path"), os.fsencode(f"/{os.path.normpath(folder)}/")

    def _files(self, clause: Clause) -> np.ndarray:
        return _among(
            self._rows.file, self._catalog.integers(("id",), f"files WHERE {clause[0]}", *clause[1:])[0]
        )

    def _pictures(self, id: str, table: str, clause: Clause) -> np.ndarray:
        ids = self._catalog.integers((id,), f"{table} WHERE {clause[0]}", *clause[1:])[0]
        return _among(self._rows.picture, ids)

    def _need_facts(self, field: str) -> None:
        if FileTable(self._catalog).lack_facts() and (
            unread := int((~self._pictures("picture", "facts", ("TRUE",))).sum())
        ):
            raise UsageError(
                f"The field {field} is not yet known for {counted(unread, 'file')} that an older release "
                "indexed: run `cbir index` once, with every source online. It encodes nothing again."
            )


class _MismatchError(UsageError):
    """A condition's value or operator does not suit its field."""


def _number(condition: Condition) -> float:
    try:
        if math.isfinite(number := float(condition.value)):
            return number
    except ValueError:
        pass
    raise _MismatchError(f"Cannot compare {condition}: {condition.field} needs a plain number, such as 12.5.")


def _dated(column: str, condition: Condition) -> Clause:
    """Compare with a period: `<=2020` takes in all of that year, and `>2020-05` starts in June."""
    if not _DATE.fullmatch(condition.value):
        raise _MismatchError(
            f"Cannot compare {condition}: write 2020, 2020-05, 2020-05-17 or 2020-05-17T12:30."
        )
    start = condition.value.replace(" ", "T")
    end = start + "~"  # after every text that starts so
    ranges = {"=": (start, end), "<": ("", start), "<=": ("", end), ">": (end, "~"), ">=": (start, "~")}
    column = f"replace({column}, ' ', 'T')" if "T" in start else column
    return f"{column} >= ? AND {column} < ?", *ranges[condition.operator]
