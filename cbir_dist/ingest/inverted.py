"""Bringing the inverted index in line with the catalog. It needs no photo, and a crash only repeats work."""

from dataclasses import replace

import numpy as np

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.entries import Entries
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import Generation, active_generation, generations
from cbir_dist.catalog.inverted import drop_other_manifests, fetch_manifest, read_manifest, save_manifest
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.inverted.files import FOLDER, Manifest, delete_others, is_intact, write_file
from cbir_dist.metrics import timed
from cbir_dist.progress import Progress

# The kernels are imported where they are used, so that a run with nothing to do need not load Numba.

REGROWTH = 3  # Learn the vocabulary again once the collection has grown or shrunk by this factor.


class InvertedWriter:
    """Writes one generation's inverted index. The caller holds the writer's lock."""

    def __init__(self, catalog: Catalog, generation: Generation, progress: Progress) -> None:
        self._catalog, self._generation, self._progress = catalog, generation, progress
        self._features = FeatureTables(catalog, generation)
        self._outbox = Outbox(catalog, "inverted")
        self._folder = catalog.layout.inverted

    def publish(self, *, relearn: bool = False, erase: bool = False, mid_run: bool = False) -> None:
        """Add the pictures that have come, and take out those that have gone.

        With `erase`, no posting of a picture that has gone stays in a file. With `mid_run`, no vocabulary is
        learned, since the collection is still growing.
        """
        catalog, end = self._catalog, self._outbox.end()
        stored = (read_manifest if relearn else fetch_manifest)(catalog, self._generation)
        manifest = stored if stored and not relearn and self._is_usable(stored) else None
        due = manifest is None or manifest.position < end or (erase and manifest.gone)
        if due and self._generation.has_keypoints:
            with timed("invert"):
                manifest = manifest and self._updated(manifest, end, erase=erase)
                if manifest is None and mid_run:
                    return
                manifest = manifest or self._built(end)
        for file in set(manifest.files if manifest else ()).difference(stored.files if stored else ()):
            catalog.store_file(self._folder / file.name)
        with catalog.transaction():
            if manifest != stored:
                save_manifest(catalog, self._generation, manifest)
            if self._outbox.cursor() < end and self._generation == active_generation(catalog):
                self._outbox.advance(end)
        drop_unused_inverted(catalog)

    def repair(self) -> list[str]:
        """Compare the files with their checksums and with the catalog, and rebuild them if they differ."""
        from cbir_dist.inverted.index import InvertedIndex

        self._progress.start("Checking the inverted index")
        manifest = fetch_manifest(self._catalog, self._generation, again=True)
        if manifest and not all(is_intact(self._folder, file) for file in manifest.files):
            problem = "The inverted index was damaged."
        else:
            self.publish()
            manifest = read_manifest(self._catalog, self._generation)
            if manifest is None:
                return []
            if np.array_equal(InvertedIndex.open(self._folder, manifest).pictures(), self._features.live()):
                return []
            problem = "The inverted index held other pictures than the catalog."
        self.publish(relearn=True)
        return [f"{problem} It was rebuilt from the catalog."]

    def _is_usable(self, manifest: Manifest) -> bool:
        """Whether its files are there, and the outbox still has every change since it."""
        present = all((self._folder / file.name).is_file() for file in manifest.files)
        return present and manifest.position >= self._outbox.cursor()

    def _built(self, position: int) -> Manifest | None:
        """A new vocabulary and new segments. None if there is no picture."""
        from cbir_dist.inverted.build import learn_vocabulary

        if not len(shuffled := self._features.live_by_hash()):
            return None
        self._catalog.layout.private(FOLDER)
        drop_unused_inverted(self._catalog)  # What a killed run left may be large.
        self._progress.start("Learning the vocabulary")
        words = write_file(self._folder, "words", learn_vocabulary(self._features.keypoints, shuffled).write)
        return self._holding(np.sort(shuffled), Manifest(words, len(shuffled), (), (), position), erase=True)

    def _updated(self, manifest: Manifest, position: int, *, erase: bool) -> Manifest | None:
        """The manifest with the outbox applied. None if its vocabulary is outgrown or a file is damaged."""
        from cbir_dist.inverted.index import InvertedIndex

        changed = np.array(self._outbox.pictures(manifest.position), np.int64)
        coming = changed[Entries(self._catalog, self._generation).live(changed)]
        try:
            held = InvertedIndex.open(self._folder, manifest).pictures()
            live = np.sort(np.concatenate([held[~np.isin(held, changed)], coming]))
            if not 1 / REGROWTH < len(live) / manifest.learned_from < REGROWTH:
                return None
            return self._holding(live, replace(manifest, position=position), erase=erase)
        except ValueError:
            return None

    def _holding(self, live: np.ndarray, manifest: Manifest, *, erase: bool) -> Manifest:
        from cbir_dist.inverted.writer import SegmentWriter

        writer = SegmentWriter(self._catalog.layout, manifest, live)
        writer.add(self._features.keypoints, self._progress)
        return writer.merge(erase=erase)


def drop_unused_inverted(catalog: Catalog) -> None:
    """Delete the manifests of retired generations, and every file that no manifest names."""
    kept = generations(catalog, "active") + generations(catalog, "building")
    drop_other_manifests(catalog, kept)
    manifests = [manifest for generation in kept if (manifest := read_manifest(catalog, generation))]
    folder = catalog.layout.inverted
    catalog.keep_only_files(folder, [folder / file.name for manifest in manifests for file in manifest.files])
    delete_others(folder, manifests)
