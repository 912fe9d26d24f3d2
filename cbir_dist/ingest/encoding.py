"""The passes that read photos: learning a generation, and encoding into one."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation, add_generation, correct_estimates, last_picture
from cbir_dist.catalog.model_files import load_arrays, save_arrays
from cbir_dist.ingest.carry_over import CarryOver
from cbir_dist.ingest.encoder import Encoder
from cbir_dist.ingest.jobs import Decoded, FileError, Outcome, finished
from cbir_dist.ingest.plan import Plan
from cbir_dist.ingest.scheduler import Scheduler, is_long
from cbir_dist.ingest.writer import Writer
from cbir_dist.metrics import timed
from cbir_dist.model.recipe import Recipe
from cbir_dist.progress import Progress
from cbir_dist.settings import Settings
from cbir_dist.workers.backends import open_backend
from cbir_dist.workers.supervisor import Supervisor
from cbir_dist.workers.threads import cores

if TYPE_CHECKING:
    from cbir_dist.model.model import Model

_SAMPLED_PARTS = 64  # of one video or document
_GLIMPSE = 500  # jobs, which tell whether a small plan has videos or documents


class EncodingRun:
    """Starts encoders when a pass first needs them, and keeps them until `close`."""

    def __init__(self, catalog: Catalog, settings: Settings, progress: Progress, *, local: bool) -> None:
        """`local` encoders are child processes, whatever the size of the job."""
        self._local = local
        self._catalog = catalog
        self._settings = settings
        self._progress = progress
        self._stack = ExitStack()
        self._supervisor: Supervisor | None = None

    def close(self) -> None:
        self._supervisor = None
        self._stack.close()

    def learn(self, recipe: Recipe, plan: Plan, writer: Writer) -> Generation | None:
        """A new generation, learned from indexed and new files alike. None if no file is a picture."""
        catalog = self._catalog
        plan.add_unencoded(None)
        sample: list[tuple[Outcome, Decoded]] = []
        while not sample and plan.count():
            sample = self._sample(recipe, plan, writer)
        if not sample or writer.unreachable:
            return None
        images = [image.rgb for _, image in sample] + [
            rgb for _, image in sample for rgb in image.parts or ()
        ]
        self._progress.start(f"Learning from {len(images):,} pictures")
        with timed("learn"):
            from cbir_dist.model.model import Model

            model, encodings = Model.learn_and_encode(recipe, images, cores(), self._settings.device)
        generation = self._add(model, plan.count(), last_picture(catalog) + plan.count_changed())
        # Learning has done most of the work of encoding its sample, which is all of a small collection.
        if not recipe.text:
            pairs = zip(sample, encodings, strict=False)
            done = [replace(o, value=image.encoded(e)) for (o, image), e in pairs if image.parts is None]
            writer.record(done, generation)
        return generation

    def add_text(self, old: Generation, recipe: Recipe) -> Generation:
        """A new generation with the model of `old`, and the text space that `recipe` adds to it."""
        from cbir_dist.model.model import Model

        self._progress.start("Loading the model for words")
        model = Model.with_text(recipe, load_arrays(self._catalog, old))
        return self._add(model, old.learned_from, old.last_picture)

    def _add(self, model: Model, learned_from: int, last: int) -> Generation:
        catalog, recipe, arrays = self._catalog, model.recipe, model.arrays()
        described = recipe.to_json(), recipe.name, recipe.has_keypoints, model.spaces
        with catalog.transaction():
            generation = add_generation(catalog, *described, arrays, learned_from, last)
            save_arrays(catalog, generation.id, arrays)
        return generation

    def _sample(self, recipe: Recipe, plan: Plan, writer: Writer) -> list[tuple[Outcome, Decoded]]:
        """Distinct pictures from all over the plan, each with its first file, in order of path."""
        jobs = plan.sample(recipe.sample)
        self._progress.start("Sampling", len(jobs))
        images: dict[bytes, Decoded] = {}
        files: list[Outcome] = []
        timeout, parts = (
            self._settings.file_timeout,
            min(recipe.sample // max(len(jobs), 1) + 1, _SAMPLED_PARTS),
        )
        scheduler = Scheduler(
            self._supervisor_for(plan, recipe),
            recipe.side,
            None,
            lambda _: images,
            timeout,
            plan.attach,
            parts=parts,
        )
        for outcomes in scheduler.run(jobs):
            images |= {o.digest: o.value for o in outcomes if o.digest and isinstance(o.value, Decoded)}
            files += outcomes
            if failed := [outcome for outcome in outcomes if isinstance(outcome.value, FileError)]:
                writer.record(failed, None)
            self._progress.advance(len(outcomes))
        # Whichever copy came first, the sample's order is the same.
        files.sort(key=lambda outcome: outcome.job.path)
        return [(outcome, image) for outcome in files if (image := images.pop(outcome.digest or b"", None))]

    def encode(self, generation: Generation, plan: Plan, writer: Writer) -> Iterator[list[Outcome]]:
        """Encode the changed files, and the indexed ones that `generation` lacks. Yields at each commit."""
        plan.add_unencoded(generation)
        if not (total := plan.count()):
            correct_estimates(self._catalog, generation)
            return
        arrays = load_arrays(self._catalog, generation)
        recipe = Recipe.from_json(generation.recipe)
        supervisor, carry = self._supervisor_for(plan, recipe), CarryOver.to(self._catalog, generation)
        scheduler = Scheduler(
            supervisor,
            recipe.side,
            (generation.recipe, supervisor.backend.share(arrays)),
            partial(writer.known, generation),
            self._settings.file_timeout,
            plan.attach,
            carry.shares if carry else lambda digests: {},
        )
        self._progress.start("Encoding", total)
        for outcomes in scheduler.run(plan.jobs()):
            writer.record(outcomes, generation, carry)
            self._progress.advance(len(finished(outcomes)))
            yield outcomes
        correct_estimates(self._catalog, generation)

    def _supervisor_for(self, plan: Plan, recipe: Recipe) -> Supervisor:
        if self._supervisor is None:
            settings = self._settings
            slow = recipe.has_network or any(is_long(job.path) for job in islice(plan.jobs(), _GLIMPSE))
            opening = open_backend(
                settings,
                plan.count(),
                Encoder,
                settings.file_timeout,
                settings.device,
                local=self._local,
                slow=slow,
            )
            self._supervisor = self._stack.enter_context(Supervisor(self._stack.enter_context(opening)))
        return self._supervisor
