"""Search by words, with a small network of random weights. tests/networks has the real one."""

import json
import shutil

import numpy as np
import pytest

from cbir_dist import Index
from cbir_dist.errors import UsageError
from cbir_dist.features.arrays import unit
from cbir_dist.features.siglip import Siglip
from cbir_dist.ingest.scheduler import Scheduler
from cbir_dist.progress import Progress
from cbir_dist.queries import Indexed
from tests.commands import cbir_here
from tests.networks.small import text_recipe, write_siglip
from tests.pictures import TINY, picture, write_pictures


@pytest.fixture(scope="module")
def plain(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("plain") / "index"
    with Index(folder) as index:
        index.sync(photos, recipe=TINY)
    return folder


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    return text_recipe(tmp_path_factory.mktemp("recipe"))


def copied(folder, to):
    return shutil.copytree(folder, to / "index", ignore=shutil.ignore_patterns("run"))


@pytest.fixture(scope="module")
def worded(tmp_path_factory, plain, recipe):
    with Index(copied(plain, tmp_path_factory.mktemp("worded"))) as index:
        index.rebuild(recipe)
        index.add(picture(7000), "toy", {"price": 5})
        yield index


@pytest.fixture
def shares(monkeypatch):
    """What the workers were told to compute for each file."""
    asked, choose = [], Scheduler._choose

    def spy(self, batch, digests):
        outcomes = choose(self, batch, digests)
        if self._model:
            asked.extend(self._shares([digests[n]]).get(digests[n], "all") for n in batch.wanted)
        return outcomes

    monkeypatch.setattr(Scheduler, "_choose", spy)
    return asked


def test_words_give_what_a_scan_gives(worded, recipe):
    keys, vectors = worded.vectors("text")
    words = Siglip(str(recipe.parent / "network"), int8=True).describe_words("a red bus")
    mixed = unit(words + 0.25 * worded.embed(picture(7000), "text"))
    for query, image in (words, None), (mixed, picture(7000)), (mixed, Indexed(worded.get("toy").id)):
        hits = worded.search_text("a red bus", 5, image=image)
        assert [hit.score for hit in hits] == pytest.approx(np.sort(vectors @ query)[:-6:-1], abs=0.01)
    assert worded.search_text("a red bus")[0].key == keys[(vectors @ words).argmax()]
    assert [hit.key for hit in worded.search_text("dog", where="price<9")] == ["toy"]
    assert worded.search(picture(7000), by="text")[0].key == "toy"


def test_the_command_answers_each_text(worded, photos, tmp_path):
    where = "--index", worded.settings.index
    lines = cbir_here("search", "--text", "dog", "--text", "red bus", "--json", *where).stdout.splitlines()
    assert [json.loads(line)["query"] for line in lines] == ["dog", "red bus"]
    assert json.loads(lines[0])["hits"][0]["key"] == worded.search_text("dog")[0].key
    table = cbir_here(
        "search", photos / "1.jpg", "--text", "night", "--sheet", tmp_path / "a.png", *where
    ).stdout
    assert "score" in table and "confirmed" not in table


def test_wrong_queries_are_named(worded, plain):
    for text, options in ("  ", {}), ("a" * 2_001, {}), ("\udce9", {}), ("dog", {"verified_only": True}):
        with pytest.raises(UsageError):
            worded.search_text(text, **options)
    with Index(plain) as index:
        for call in (lambda: index.search_text("dog"), lambda: index.search(picture(0), by="text")):
            with pytest.raises(UsageError, match="cbir rebuild --recipe text"):
                call()


class Interrupting(Progress):
    stage = None

    def start(self, stage, total=None):
        self.stage = stage

    def advance(self, steps):
        if self.stage == "Encoding" and steps:
            raise KeyboardInterrupt


def test_adding_words_computes_only_their_space_and_resumes(plain, recipe, worded, shares, tmp_path):
    folder = copied(plain, tmp_path)
    with Index(folder, progress=Interrupting()) as index, pytest.raises(KeyboardInterrupt):
        index.rebuild(recipe)
    with Index(folder) as index:
        before = index.search(picture(3), verify=False)
        assert (index.status().recipe, len(before)) == ("tiny", 10)
        shares.clear()
        index.rebuild(recipe)
        assert set(shares) == {"text"} and len(shares) < 48
        assert (index.search(picture(3), verify=False), index.check().repaired) == (before, ())
        assert np.array_equal(index.vectors("text").vectors, worded.vectors("text", "price=").vectors)


@pytest.mark.slow
def test_learning_again_keeps_the_text_vectors_unless_the_weights_have_changed(tmp_path, shares):
    recipe = text_recipe(tmp_path)
    write_pictures(tmp_path / "photos", range(6))
    with Index(tmp_path / "index") as index:
        index.sync(tmp_path / "photos", recipe=recipe)
        before = index.vectors("text").vectors
        index.rebuild()
        assert np.array_equal(index.vectors("text").vectors, before)
    assert shares == ["all"] * 6 + ["rest"] * 6
    write_siglip(tmp_path / "network", seed=1)
    with Index(tmp_path / "index") as index:
        with pytest.raises(UsageError, match=r"not those .* `cbir rebuild`"):
            index.search_text("dog")
        index.rebuild()
        assert len(index.search_text("dog")) == 6
    assert shares[12:] == ["text"] * 6  # the same photos gave the same model otherwise
