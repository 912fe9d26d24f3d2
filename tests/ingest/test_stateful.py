"""Random histories of a folder, against a plain model of it."""

import random
from functools import cache

import pytest

from cbir_dist import Index
from tests.pictures import TINY, jpeg, listed, picture


@cache
def content(seed):
    return jpeg(picture(seed, 96, 72)) if seed else b"not a picture"


class History:
    def __init__(self, root, seed):
        self.root, self.rng = root, random.Random(seed)
        self.files, self.removed, self.indexed = {}, set(), {}
        self.index = Index(root / "index")
        self.write(root / "photos" / "anchor.jpg", 99)

    def write(self, path, seed):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(seed))
        self.files[path] = seed

    def any_name(self):
        return (
            self.root / "photos" / self.rng.choice(["", "a", "a/b", "a b"]) / f"{self.rng.randrange(6)}.jpg"
        )

    def any_file(self, among):
        return self.rng.choice(sorted(path for path in among if path.name != "anchor.jpg") or [None])

    def add(self):
        self.write(self.any_name(), self.rng.randrange(25))

    def edit(self):
        if path := self.any_file(self.files):
            self.write(path, self.rng.randrange(25))

    def move(self):
        if path := self.any_file(self.files):
            target = self.any_name()
            target.parent.mkdir(parents=True, exist_ok=True)
            self.files[path.rename(target)] = self.files.pop(path)

    def delete(self):
        if path := self.any_file(self.files):
            path.unlink()
            del self.files[path]

    def sync(self):
        self.index.sync(self.root / "photos", recipe=TINY)
        self.caught_up()

    def rebuild(self):
        self.index.rebuild()
        self.caught_up()

    def caught_up(self):
        wanted = {path: seed for path, seed in self.files.items() if path not in self.removed}
        self.indexed = {path: seed for path, seed in wanted.items() if seed}
        assert self.index.status().failed == len(wanted) - len(self.indexed)

    def remove(self):
        if path := self.any_file(self.indexed):
            assert self.index.remove(path) == 1
            self.removed.add(path)
            del self.indexed[path]

    def prune(self):
        self.index.prune()

    def recluster(self):
        self.index.rebuild(clusters_only=True)

    def reopen(self):
        self.index.close()
        self.index = Index(self.root / "index")

    def compare(self):
        assert listed(self.index) == sorted(map(str, self.indexed))
        seeds = sorted(set(self.indexed.values()))
        for seed, hits in zip(
            seeds, self.index.search_many(map(content, seeds), 30, verify=False), strict=True
        ):
            expected = {str(path) for path, held in self.indexed.items() if held == seed}
            assert {hit.path for hit in hits if hit.identical} == expected
            assert hits[0].similarity > 0.999


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))])
def test_the_index_agrees_with_a_plain_model(tmp_path, seed):
    history = History(tmp_path.resolve(), seed)
    history.sync()
    steps = ["sync"] * 7 + ["rebuild", "remove", "remove", "prune", "recluster", "reopen", "reopen"]
    for step in history.rng.sample(steps, len(steps)):
        for change in history.rng.choices(["add", "add", "edit", "move", "delete"], k=5):
            getattr(history, change)()
        getattr(history, step)()
        history.compare()
    assert history.index.check().repaired == ()
    history.index.close()
