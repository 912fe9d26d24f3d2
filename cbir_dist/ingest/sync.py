"""One run of `index` or `rebuild`, from scanning to a searchable index."""

import json
from collections.abc import Sequence
from contextlib import closing

from cbir_dist import metrics
from cbir_dist.errors import SourceError, UsageError
from cbir_dist.features.recipe import Recipe, load_recipe
from cbir_dist.ingest import upkeep
from cbir_dist.ingest.passes import Passes
from cbir_dist.ingest.plan import Plan, offline
from cbir_dist.ingest.publish import DRIFT_IN_MID_RUN, Publisher
from cbir_dist.ingest.sources import KnownSource, known_sources, remember, welcome_back
from cbir_dist.ingest.timing import timed
from cbir_dist.ingest.writer import Writer
from cbir_dist.progress import Progress
from cbir_dist.results import SyncReport
from cbir_dist.settings import Settings
from cbir_dist.storage.catalog import Catalog
from cbir_dist.storage.generations import Generation, activate_generation, active_generation, generations
from cbir_dist.storage.stores import Stores

PUBLISH_EVERY = 50_000  # pictures; until then searches read them from the catalog
REPORT_EVERY = 2_000
NAMED_FAILURES = 50


def outgrown(learned_from: int, fresh: int) -> bool:
    """Whether so many pictures came after the model that it should be learned again.

    Each time costs a pass over a collection that has grown by a constant factor, so the total is linear.
    """
    if learned_from >= 20_000:  # a pass is dear by now, and the sample has seen most kinds of picture
        return fresh >= 2 * learned_from
    return fresh >= max(learned_from / 3, min(2 * learned_from, 32))


class Run:
    """The caller holds the writer's lock."""

    def __init__(self, catalog: Catalog, stores: Stores, settings: Settings, progress: Progress) -> None:
        self._catalog = catalog
        self._stores = stores
        self._progress = progress
        self._passes = Passes(catalog, settings, progress)
        self._plan = Plan(catalog, progress)
        self._writer = Writer(catalog, self._plan)
        self._offline: list[str] = []

    def sync(
        self,
        named: Sequence[str],
        recipe: Recipe | None,
        excludes: Sequence[str],
        *,
        clear: bool,
        searched: bool,
    ) -> SyncReport:
        """With no source named, take all that are remembered; those that are offline stay as they are."""
        catalog, plan = self._catalog, self._plan
        generation = active_generation(catalog)
        if generation and recipe and recipe.name != generation.recipe_name:
            raise UsageError(
                f"This index uses the recipe {generation.recipe_name!r}, not {recipe.name!r}: "
                "change it with `cbir rebuild --recipe`."
            )
        if not named and not known_sources(catalog):
            raise UsageError("This index has no sources: name a folder, as in `cbir index ~/Pictures`.")
        with catalog.transaction():
            for location in named:
                welcome_back(catalog, location)
                remember(catalog, location, (), searched=searched)
            sources = [
                remember(catalog, source.location, excludes, clear=clear, searched=source.implicit)
                for source in known_sources(catalog)
                if source.location in named or not named
            ]
            self._offline = self._scan(plan, sources, named=bool(named))
            if named and self._offline:
                raise SourceError(f"{self._offline[0]} Nothing was changed.")
        with closing(self._passes):
            if generation is None:
                self._begin(recipe or load_recipe("default"))
            else:
                self._continue(generation)
        report = self._finish()
        if self._offline:
            raise SourceError(
                f"{' '.join(self._offline)} Its entries were left as they are: bring it back, or drop it "
                "with `cbir remove`. The other sources are up to date."
            )
        return report

    def rebuild(self, recipe: Recipe | None) -> SyncReport:
        catalog = self._catalog
        generation = active_generation(catalog)
        if generation is None:
            raise UsageError("This index is empty: add pictures with `cbir index FOLDER`.")
        with catalog.transaction():
            if offline := self._scan(self._plan, known_sources(catalog)):
                raise SourceError(f"Learning again needs every photo. {offline[0]} Nothing was changed.")
        self._plan.add_failed()
        with closing(self._passes):
            hold = self._relearn(generation, recipe)
        if hold:
            raise SourceError(hold)
        return self._finish()

    def _scan(self, plan: Plan, sources: Sequence[KnownSource], *, named: bool = False) -> list[str]:
        """Returns why each source that could not be scanned could not."""
        errors = []
        self._progress.start("Scanning")
        with timed("scan"):
            for source in sources:
                try:
                    plan.scan(source, named=named)
                except SourceError as error:
                    errors.append(str(error).rstrip(".") + ".")
            plan.settle()
        return errors

    def _begin(self, recipe: Recipe) -> None:
        generation = self._passes.learn(recipe, self._plan, self._writer)
        if generation is not None:
            activate_generation(self._catalog, generation)  # there is nothing older to answer from
            self._encode(generation, self._plan, self._writer)
            self._count_learned(generation)

    def _continue(self, generation: Generation) -> None:
        # Deciding before the new files are encoded saves encoding them twice.
        due = bool(generations(self._catalog, "building")) or self._outgrown(self._plan.count_surely_new())
        if due and not self._relearn(generation, None):
            return
        self._encode(generation, self._plan, self._writer)
        if not due and self._outgrown(0):
            self._relearn(generation, None)
        elif not due:
            self._catalog.set_note("waiting", None)

    def _outgrown(self, coming: int) -> bool:
        (generation,) = generations(self._catalog, "active")
        sql = "SELECT count(DISTINCT picture) FROM present WHERE picture > ?"
        return outgrown(generation.learned_from, coming + self._catalog.value(sql, generation.last_picture))

    def _encode(self, generation: Generation, plan: Plan, writer: Writer) -> None:
        """Encode into the generation in use."""
        done = 0
        for outcomes in self._passes.encode(generation, plan, writer):
            done, before = done + len(outcomes), done
            if done // PUBLISH_EVERY > before // PUBLISH_EVERY and plan.count() > PUBLISH_EVERY // 2:
                Publisher(self._catalog, self._stores, generation, Progress()).publish(DRIFT_IN_MID_RUN)
                upkeep.report_size(self._catalog)
            elif done < PUBLISH_EVERY and done // REPORT_EVERY > before // REPORT_EVERY:
                upkeep.report_size(self._catalog)

    def _relearn(self, old: Generation, recipe: Recipe | None) -> str | None:
        """Build the next generation beside `old` and switch to it, or say why that has to wait."""
        why = self._why_wait(old) or self._build(old, recipe)
        hold = why and f"Learning again needs every photo, so it waits. {why}"
        self._catalog.set_note("waiting", hold and json.dumps(hold))
        if hold:
            self._progress.note(hold)
        return hold

    def _why_wait(self, old: Generation) -> str | None:
        catalog = self._catalog
        if self._offline:
            return self._offline[0]
        scanned = {source.id for source in self._plan.sources}
        others = [source for source in known_sources(catalog) if source.id not in scanned]
        for source in others:
            if why := offline(catalog, source):
                return f"{source.location} is offline: {why}"
        if not others:
            return None
        plan = Plan(
            catalog, self._progress
        )  # their files are about to be read, so their entries must be true
        with catalog.transaction():
            errors = self._scan(plan, others)
        self._encode(old, plan, Writer(catalog, plan))
        return next(iter(errors), None)

    def _build(self, old: Generation, recipe: Recipe | None) -> str | None:
        catalog, writer = self._catalog, self._writer
        writer.unreachable = None
        self._passes.close()  # those started for a few new files may be too few for all of them
        new = next(iter(generations(catalog, "building")), None)
        if new is None or (recipe and recipe != Recipe.from_json(new.recipe)):
            new = self._passes.learn(recipe or Recipe.from_json(old.recipe), self._plan, writer)
        if new is not None:
            for _ in self._passes.encode(new, self._plan, writer):
                if writer.unreachable:
                    break
        self._passes.close()
        if writer.unreachable:
            return "{} cannot be read: {}".format(*writer.unreachable)
        if new is None:
            return "There is no picture to learn from."
        self._count_learned(new)
        Publisher(catalog, self._stores, new, self._progress).recluster()
        return None

    def _count_learned(self, generation: Generation) -> None:
        """Until now it was an estimate, which counted copies and unreadable files."""
        self._catalog.run(
            "UPDATE generations SET "
            f"learned_from = min(learned_from, (SELECT count(*) FROM {generation.encoded})), "
            "last_picture = min(last_picture, (SELECT coalesce(max(id), 0) FROM pictures)) WHERE id = ?",
            generation.id,
        )

    def _finish(self) -> SyncReport:
        upkeep.finish(self._catalog, self._stores, self._progress)
        plan, counts, failed = self._plan, self._writer.counts, 0
        for failed, (path, reason) in enumerate(plan.failures(), 1):
            if failed <= NAMED_FAILURES:
                self._progress.note(f"Skipped {path}: {reason}")
        if failed > NAMED_FAILURES:
            self._progress.note(f"Skipped {failed - NAMED_FAILURES:,} more files: `cbir status` lists them.")
        rest = {
            "missing": plan.count_missing(),
            "unchanged": plan.count_seen() - counts.total() - failed,
            "failed": failed,
        }
        for outcome, count in rest.items():
            metrics.IMAGES.labels(outcome).inc(count)
        return SyncReport(**counts, **rest)
