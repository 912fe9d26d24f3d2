"""Each generation's manifest of the inverted index."""

from collections.abc import Collection

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation
from cbir_dist.inverted.files import Manifest

_PREFIX = "inverted:"


def read_manifest(catalog: Catalog, generation: Generation) -> Manifest | None:
    return Manifest.from_json(catalog.meta(f"{_PREFIX}{generation.id}"))


def fetch_manifest(catalog: Catalog, generation: Generation, *, again: bool = False) -> Manifest | None:
    """As `read_manifest`. Its files are brought from a shared catalog into the index folder."""
    if manifest := read_manifest(catalog, generation):
        catalog.fetch_files([catalog.layout.inverted / file.name for file in manifest.files], again=again)
    return manifest


def save_manifest(catalog: Catalog, generation: Generation, manifest: Manifest | None) -> None:
    catalog.set_meta(f"{_PREFIX}{generation.id}", manifest.to_json() if manifest else None)


def drop_other_manifests(catalog: Catalog, keep: Collection[Generation]) -> None:
    wanted = {f"{_PREFIX}{generation.id}" for generation in keep}
    for key in set(catalog.column("SELECT key FROM meta WHERE key LIKE ?", f"{_PREFIX}%")) - wanted:
        catalog.set_meta(key, None)
