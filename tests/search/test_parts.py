"""Videos, animations and documents in an index."""

import csv
import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from cbir_dist import Index
from cbir_dist.errors import ImageError
from tests.commands import cbir_here
from tests.media import FIGURE, encrypted_pdf, page, shots, write_frames, write_video
from tests.pictures import jpeg, listed, picture

LONG = range(5000, 5024)  # more frames than a worker sends at once


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media").resolve()
    write_video(folder / "film.mp4", shots(LONG))
    write_frames(folder / "loop.gif", [picture(seed) for seed in (6000, 7000, 8000)], duration=500)
    write_frames(folder / "paper.pdf", map(page, (9001, 9002, 9003)))
    write_frames(folder / "fax.tif", map(page, (9101, 9102)))
    (folder / "locked.pdf").write_bytes(encrypted_pdf())
    (folder / "cut.mp4").write_bytes((folder / "film.mp4").read_bytes()[:9_000])
    return folder


@pytest.fixture(scope="module")
def filled(tmp_path_factory, built, media):
    folder = shutil.copytree(
        built, tmp_path_factory.mktemp("filled") / "index", ignore=shutil.ignore_patterns("run")
    )
    with Index(folder) as index:
        report = index.sync(media)
        assert (report.added, report.failed) == (4, 2)
        yield index


def test_a_screenshot_finds_its_video_once_and_its_time(filled, media):
    frames = list(shots(LONG))
    for number in (3, 139, 251, 478):
        hits = filled.search(jpeg(frames[number], 70))
        assert (hits[0].path, hits[0].verified, hits[0].page) == (str(media / "film.mp4"), True, None)
        assert hits[0].time // 2 == number // 20
        assert len({hit.path for hit in hits}) == 10
        shown = np.asarray(Image.open(io.BytesIO(filled.thumbnail(hits[0].id, 320, hits[0].at))))
        assert np.argmin([cv2.absdiff(shown, frame).mean() for frame in frames]) == round(10 * hits[0].time)


def test_a_figure_finds_its_page_and_its_place_there(filled, media):
    for seed, name, number in (9003, "paper.pdf", 3), (9102, "fax.tif", 2):
        hit = filled.search(picture(seed))[0]
        assert (hit.path, hit.page, hit.time, hit.width, hit.height) == (
            str(media / name),
            number,
            None,
            850,
            1100,
        )
        assert [*np.min(hit.outline, 0), *np.max(hit.outline, 0)] == pytest.approx(FIGURE, abs=12)
    assert filled.search(page(9002))[0].page == 2
    assert filled.search(picture(8000))[0].time == 1


def test_every_kind_of_search_gives_each_file_once(filled, media):
    assert len(everything := listed(filled)) == len(set(everything)) == filled.status().images == 52
    assert listed(filled, where="format=video") == [str(media / "film.mp4")]
    assert filled.search(picture(5020), where="format=video")[0].time // 2 == 20
    colour = filled.search(picture(5003))[0].colors[0].hex
    assert len({hit.path for hit in filled.search_colors([colour], 8)}) == 8
    assert len(list(filled.items())) == filled.browse().images == 52
    assert filled.check().repaired == ()


def test_a_frame_or_a_page_can_be_the_query(filled):
    film, paper = filled.search(picture(5010))[0], filled.search(picture(9002))[0]
    assert filled.search_id(film.id, at=film.at)[0].time == film.time
    left, top, right, bottom = FIGURE
    assert filled.search_id(paper.id, at=2, region=(left, top, right - left, bottom - top))[0].page == 2


def test_bad_files_fail_alone_with_their_reasons(filled, media):
    reasons = {failure.path: failure.reason for failure in filled.status().failures}
    assert "encrypted" in reasons[str(media / "locked.pdf")]
    assert "cut off" in reasons[str(media / "cut.mp4")]
    with pytest.raises(ImageError, match="cannot be uploaded"):
        filled.add(media / "film.mp4", "film")


def test_the_command_names_the_time_and_the_page(filled, tmp_path):
    (query := tmp_path / "q.jpg").write_bytes(jpeg(picture(9002)))
    where = "--index", filled.settings.index
    assert "page 2" in cbir_here("search", query, "--sheet", tmp_path / "sheet.png", *where).stdout
    assert (
        next(csv.DictReader(io.StringIO(cbir_here("search", query, "--csv", *where).stdout)))["page"] == "2"
    )


def test_parts_follow_their_file(index, tmp_path):
    (folder := tmp_path.resolve() / "clips").mkdir()
    film = write_video(folder / "a.mp4", shots([5000, 6000]))
    write_frames(folder / "b.pdf", [page(1)])
    index.sync(folder)
    generation = index.status().generation

    def found():
        return [(hit.path, hit.time // 2) for hit in index.search(picture(6000), verified_only=True)]

    film = film.rename(folder / "moved.mp4")
    assert (index.sync().moved, found()) == (1, [(str(film), 1)])
    film.rename(tmp_path / "away.mp4")
    assert (index.sync().missing, found()) == (1, [])
    (tmp_path / "away.mp4").rename(film)
    index.sync()
    assert (found(), index.status().generation) == ([(str(film), 1)], generation)
    index.remove(film)
    assert (found(), index.check().repaired) == ([], ())
    with index._reading() as catalog:
        assert catalog.column("SELECT page FROM parts") == [1, 1]


@pytest.mark.slow
def test_an_index_of_one_video_learns_from_its_frames_and_learns_again(tmp_path, media):
    with Index(tmp_path / "index") as index:
        index.sync(media / "film.mp4", media / "paper.pdf")
        assert index.sync().unchanged == 2 and index.status().generation == 1
        index.rebuild()
        assert index.search(picture(5015))[0].time // 2 == 15
        assert index.audit() == []
