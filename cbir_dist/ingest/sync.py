"""One run of `index` or `rebuild`, from scanning to a searchable index."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import filterfalse

from cbir_dist import metrics
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.generations import (
    Generation,
    activate_generation,
    active_generation,
    generations,
    last_picture,
)
from cbir_dist.catalog.model_files import is_sound
from cbir_dist.catalog.outbox import Outbox
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.errors import OfflineError, SourceError, UsageError
from cbir_dist.ingest import maintenance
from cbir_dist.ingest.encoding import EncodingRun
from cbir_dist.ingest.facts import fill_in_facts
from cbir_dist.ingest.inverted import InvertedWriter
from cbir_dist.ingest.loader import DRIFT_IN_MID_RUN, Loader
from cbir_dist.ingest.plan import Plan
from cbir_dist.ingest.sources import Sources
from cbir_dist.ingest.writer import Writer
from cbir_dist.model.recipe import Recipe, load_recipe, shipped_recipes
from cbir_dist.progress import Progress
from cbir_dist.results import SyncReport
from cbir_dist.settings import Settings
from cbir_dist.sources.passed_over import sentence
from cbir_dist.vectors.store import Stores

PUBLISH_EVERY = 50_000  # pictures; until then searches read them from the catalog
BACKLOG = 512  # changes by single writes that wait to be published together
REPORT_EVERY = 2_000
NAMED_FAILURES = 50


def outgrown(learned_from: int, left: int, fresh: int) -> bool:
    """Whether to learn again, with `left` of the pictures that the model knows, and `fresh` that came later.

    Each time costs a pass over a collection that has changed by a constant factor, so the total is linear.
    """
    if left >= 20_000:  # a pass is dear by now, and the sample has seen most kinds of picture
        return fresh >= 2 * left
    return fresh >= max(left / 3, min(2 * learned_from, 32), 1)


def _is_outgrown(catalog: Catalog, coming: int) -> bool:
    """Whether to learn again, once this many more pictures have come."""
    (generation,) = generations(catalog, "active")
    last = generation.last_picture
    # A run that was cut short has yet to encode some of the pictures that its model was learned for.
    not_yet_encoded = max(last - last_picture(catalog), 0)
    fresh = FileTable(catalog).count_live_after(last)
    if not (fresh := fresh + max(coming - not_yet_encoded, 0)):
        return False
    left = FileTable(catalog).count_known_up_to(last)
    return outgrown(generation.learned_from, left + not_yet_encoded, fresh)


def is_due(catalog: Catalog) -> bool:
    """Whether writes have left enough work for a run. It is asked after each write, so it reads little."""
    if (generation := active_generation(catalog)) is None:
        return False
    outbox = Outbox(catalog, "vectors")
    if outbox.end() - outbox.cursor() >= BACKLOG:
        return True
    # A larger index is not outgrown between two backlogs by enough to matter.
    small = generation.learned_from < 8 * BACKLOG and outbox.behind()
    return small and not catalog.meta("waiting") and _is_outgrown(catalog, 0)


class SyncRun:
    """Scans, encodes, and learns again when that is due. The caller holds the writer's lock."""

    def __init__(
        self,
        catalog: Catalog,
        stores: Stores,
        settings: Settings,
        progress: Progress,
        *,
        unattended: bool = False,
    ) -> None:
        """An `unattended` run is one that a program's write has caused. It starts no Ray of its own."""
        self._catalog = catalog
        self._stores = stores
        self._progress = progress
        self._encoding = EncodingRun(
            catalog, settings, progress, local=unattended and not settings.ray_address
        )
        self.plan = Plan(catalog, progress)
        self.writer = Writer(catalog, self.plan)
        self._sources = Sources(catalog)
        self._timeout = str(settings.file_timeout)
        self._offline: list[str] = []
        self._relabelled = 0
        self._background = ExitStack()

    def sync(
        self,
        named: Sequence[str],
        recipe: Recipe | None,
        excludes: Sequence[str],
        *,
        clear: bool,
        searched: bool,
    ) -> SyncReport:
        """Update the named sources or, with none, all that are remembered. Offline ones stay as they are."""
        catalog, known = self._catalog, self._sources
        generation = active_generation(catalog)
        if generation and recipe and not any(_uses(g, recipe) for g in [generation, *self._building()]):
            raise UsageError(
                f"This index uses the recipe {generation.recipe_name!r}, which differs from the one given: "
                "change it with `cbir rebuild --recipe`."
            )
        with catalog.transaction():
            new = [location for location in named if searched and not known.at(location)]
            sources = [known.admit(location, searched=searched) for location in named] or known.all()
            if not (sources or UploadTable(catalog).exist()):
                raise UsageError("This index has no sources: name a folder, as in `cbir index ~/Pictures`.")
            if excludes or clear:
                sources = [known.exclude(source, excludes, clear=clear) for source in sources]
            self._offline = self.plan.add_changed(sources, named=bool(named))
            if named and self._offline:
                raise SourceError(f"{self._offline[0]} Nothing was changed.")
        for location in filterfalse(known.nearest_named, new):
            self._progress.note(f"Added {location} to the index as a source: `cbir remove` takes it out.")
        if generation is None or catalog.meta("file_timeout") != self._timeout:
            self.plan.add_failed()  # some may only have needed more time
        with self._background:
            self._encode_all(recipe)
            catalog.set_meta("file_timeout", self._timeout)
            report = self._finish()
        if offline := self._offline + self.plan.changes.unmounted_errors():
            message = (
                f"{' '.join(offline[:10])} Its entries were left as they are: bring it back, "
                "or drop it with `cbir remove`. The rest is up to date."
            )
            if not named:
                raise OfflineError(message, report)
            self._progress.note(message)
        return report

    def complete(self, recipe: Recipe | None) -> None:
        """Encode the plan's uploads, learn again if that is due, and publish. `recipe` is for a new index."""
        with self._background:
            self._encode_all(recipe)
            maintenance.publish_and_clean(self._catalog, self._stores, self._progress)

    def _encode_all(self, recipe: Recipe | None) -> None:
        self._relabelled = self.plan.count_relabelled()
        with closing(self._encoding):
            if (generation := active_generation(self._catalog)) is None:
                self._begin(recipe or load_recipe("default"))
            else:
                self._continue(generation)

    def rebuild(self, recipe: Recipe | None) -> SyncReport:
        catalog = self._catalog
        generation = active_generation(catalog)
        if generation is None:
            raise UsageError("This index is empty: add pictures with `cbir index FOLDER`.")
        with catalog.transaction():
            if offline := self.plan.add_changed(self._sources.all()):
                raise SourceError(f"Learning again needs every photo. {offline[0]} Nothing was changed.")
        self.plan.add_failed()
        with closing(self._encoding):
            wait_reason = self._relearn(generation, recipe)
        if wait_reason:
            raise SourceError(wait_reason)
        return self._finish()

    def _building(self) -> list[Generation]:
        return generations(self._catalog, "building")

    def _begin(self, recipe: Recipe) -> None:
        from cbir_dist.search.compiling import compiling_meanwhile

        if recipe.has_keypoints:
            self._background.enter_context(compiling_meanwhile())
        generation = self._encoding.learn(recipe, self.plan, self.writer)
        if generation is not None:
            activate_generation(self._catalog, generation)  # there is nothing older to answer from
            self._encode_plan(generation)
            if self._catalog.layout.shared:  # other jobs may have added far more meanwhile
                self._relearn_if_outgrown(generation)

    def _continue(self, generation: Generation) -> None:
        if not self._catalog.is_alone():  # the last job to finish learns again
            self._encode_plan(generation)
            return self._relearn_if_outgrown(generation)
        for unfinished in self._building():
            self._progress.note(f"Resuming a rebuild with the recipe {unfinished.recipe_name!r}.")
        # Deciding before the new files are encoded saves encoding them twice.
        due = bool(self._building()) or _is_outgrown(self._catalog, self.plan.count_surely_new())
        if due and not self._relearn(generation, None):
            return None
        self._encode_plan(generation)
        return None if due else self._relearn_if_outgrown(generation)

    def _relearn_if_outgrown(self, generation: Generation) -> None:
        if not _is_outgrown(self._catalog, 0):
            self._catalog.set_meta("waiting", None)
        elif self._catalog.is_alone():
            self._relearn(generation, None)

    def _encode_plan(self, generation: Generation) -> None:
        with self._catalog.beside_others():
            self._encode(generation, self.plan, self.writer)

    def _encode(self, generation: Generation, plan: Plan, writer: Writer) -> None:
        """Encode into the generation in use."""
        done = 0
        for outcomes in self._encoding.encode(generation, plan, writer):
            done, before = done + len(outcomes), done
            if done // PUBLISH_EVERY > before // PUBLISH_EVERY and plan.count() > PUBLISH_EVERY // 2:
                with self._catalog.with_writer_lock():
                    Loader(self._catalog, self._stores, generation, Progress()).publish(DRIFT_IN_MID_RUN)
                    InvertedWriter(self._catalog, generation, Progress()).publish(mid_run=True)
                maintenance.report_size(self._catalog)
            elif done < PUBLISH_EVERY and done // REPORT_EVERY > before // REPORT_EVERY:
                maintenance.report_size(self._catalog)

    def _relearn(self, old: Generation, recipe: Recipe | None) -> str | None:
        """Build the next generation beside `old` and switch to it, or say why that has to wait."""
        why = self._why_wait(old) or self._build(old, recipe)
        wait_reason = why and f"Learning again needs every photo, so it waits. {why}"
        self._catalog.set_meta("waiting", wait_reason and json.dumps(wait_reason))
        if wait_reason:
            self._progress.note(wait_reason)
        return wait_reason

    def _why_wait(self, old: Generation) -> str | None:
        catalog = self._catalog
        if offline := self._offline + self.plan.changes.unmounted_errors():
            return offline[0]
        scanned = {source.id for source in self.plan.changes.scanned}
        others = [source for source in self._sources.all() if source.id not in scanned]
        for source in others:
            if why := self._sources.offline(source):
                return f"{source.location} is offline: {why}"
        if not others:
            return None
        # Their files are about to be read, so their entries must be true.
        plan = Plan(catalog, self._progress)
        errors = plan.add_changed(others)
        self._encode(old, plan, Writer(catalog, plan))
        return next(iter(errors + plan.changes.unmounted_errors()), None)

    def _build(self, old: Generation, recipe: Recipe | None) -> str | None:
        catalog, writer = self._catalog, self.writer
        writer.unreachable = None
        self._encoding.close()  # those started for a few new files may be too few for all of them
        new = next(iter(self._building()), None)
        if new is None or not is_sound(catalog, new) or (recipe and recipe != Recipe.from_json(new.recipe)):
            if recipe and _only_adds_text(old, recipe) and is_sound(catalog, old):
                new = self._encoding.add_text(old, recipe)
            else:
                new = self._encoding.learn(recipe or Recipe.from_json(old.recipe), self.plan, writer)
        if new is not None:
            for _ in self._encoding.encode(new, self.plan, writer):
                if writer.unreachable:
                    break
        self._encoding.close()
        if writer.unreachable:
            return "{} cannot be read: {}".format(*writer.unreachable)
        if new is None:
            return "There is no picture to learn from."
        InvertedWriter(catalog, new, self._progress).publish(relearn=True)
        Loader(catalog, self._stores, new, self._progress).recluster()
        return None

    def _finish(self) -> SyncReport:
        maintenance.publish_and_clean(self._catalog, self._stores, self._progress)
        changes, counts, failed = self.plan.changes.tables, self.writer.counts, 0
        fill_in_facts(self._catalog, changes, self._progress)
        counts["updated"] += self._relabelled
        if passed_over := sentence(self.plan.changes.passed_over.counts()):
            self._progress.note(passed_over)
        for failed, (path, reason) in enumerate(changes.failures(), 1):
            if failed <= NAMED_FAILURES:
                self._progress.note(f"Skipped {path}: {reason}")
        if failed > NAMED_FAILURES:
            self._progress.note(f"Skipped {failed - NAMED_FAILURES:,} more files: `cbir status` lists them.")
        rest = {
            "missing": changes.count_missing(),
            "unchanged": changes.count_found() - counts.total() - failed,
            "failed": failed,
        }
        for outcome, count in rest.items():
            metrics.IMAGES.labels(outcome).inc(count)
        return SyncReport(**counts, **rest)


def _only_adds_text(generation: Generation, recipe: Recipe) -> bool:
    current = Recipe.from_json(generation.recipe)
    return bool(recipe.text) and recipe.text != current.text and recipe.differs_only_in_text(current)


def _uses(generation: Generation, recipe: Recipe) -> bool:
    """Whether it was learned by this recipe. A shipped one goes by name, as a release may tune it."""
    if recipe.name in shipped_recipes() and recipe == load_recipe(recipe.name):
        return recipe.name == generation.recipe_name
    return recipe == Recipe.from_json(generation.recipe).with_defaults()
