"""Model files: a folder of NumPy arrays for each generation. No pickles."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Literal

import numpy as np

from cbir_dist.catalog.checksums import checksum, is_finite
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation
from cbir_dist.errors import StorageError
from cbir_dist.layout import Layout

if TYPE_CHECKING:
    from cbir_dist.model.model import Model


def save_arrays(catalog: Catalog, generation: int, arrays: dict[str, np.ndarray]) -> None:
    layout = catalog.layout
    layout.need_room(sum(array.nbytes for array in arrays.values()))
    folder = layout.private(layout.models.name) / str(generation)
    shutil.rmtree(folder, ignore_errors=True)  # of a run that died before the catalog knew it
    folder.mkdir()
    for name, array in arrays.items():
        with open(path := folder / f"{name}.npy", "wb") as file:
            np.save(file, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())  # the catalog is about to rely on it
        catalog.store_file(path)


def load_arrays(
    catalog: Catalog, generation: Generation, mapping: Literal["r"] | None = None
) -> dict[str, np.ndarray]:
    """Read a model's arrays, and check them. A mapping holds its file open while the array lives."""
    if catalog.layout.shared:
        catalog.fetch_files(paths := _paths(catalog.layout, generation))
        with suppress(StorageError):
            return _read(catalog.layout, generation, mapping)
        catalog.fetch_files(paths, again=True)  # the cache was damaged, or is of an earlier index
    return _read(catalog.layout, generation, mapping)


def _paths(layout: Layout, generation: Generation) -> list[Path]:
    return [layout.models / str(generation.id) / f"{name}.npy" for name in generation.arrays]


def _read(layout: Layout, generation: Generation, mapping: Literal["r"] | None) -> dict[str, np.ndarray]:
    folder, arrays = layout.models / str(generation.id), {}
    try:
        for name, expected in generation.arrays.items():
            array = arrays[name] = np.asarray(np.load(folder / f"{name}.npy", mapping))
            if not (is_finite(array) if expected is None else checksum(array) == expected):
                raise ValueError(f"{name}.npy is not as it was written")
    except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
        raise StorageError(
            f"The model in {folder} is damaged ({error}): restore it from a backup, or run `cbir rebuild`."
        ) from error
    return arrays


def is_sound(catalog: Catalog, generation: Generation) -> bool:
    try:
        load_arrays(catalog, generation)
    except StorageError:
        return False
    return True


def load_model(catalog: Catalog, generation: Generation) -> Model:
    """A generation's model. Its files are mapped, so that processes share the pages."""
    from cbir_dist.model.model import Model
    from cbir_dist.model.recipe import Recipe

    return Model.from_arrays(Recipe.from_json(generation.recipe), load_arrays(catalog, generation, "r"))


def drop_other_models(catalog: Catalog, kept: Collection[Generation]) -> None:
    layout, keep = catalog.layout, {generation.id for generation in kept}
    catalog.keep_only_files(
        layout.models, [path for generation in kept for path in _paths(layout, generation)]
    )
    for folder in layout.models.glob("[0-9]*"):
        if folder.name.isdigit() and int(folder.name) not in keep:
            shutil.rmtree(folder)
