"""Videos and documents that were encoded again."""

import io
import shutil
from pathlib import Path

import av
import cv2
import pytest

from cbir_dist import Index
from cbir_dist.duplicates.media import videos
from tests.media import page, shots, with_attachment, write_frames, write_video
from tests.pictures import jpeg

SEEDS = 5000, 6000


def marked(frames):
    for number, frame in enumerate(frames):
        yield (
            cv2.putText(frame.copy(), "LOGO", (20, 40), 0, 1, (255, 255, 255), 3)
            if 22 < number < 26
            else frame
        )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media").resolve()
    write_video(folder / "film.mp4", shots(SEEDS), crf=10, tone=440)
    shutil.copy(folder / "film.mp4", folder / "film copy.mp4")
    write_video(folder / "again.mkv", shots(SEEDS), crf=26, tone=440)
    write_video(folder / "small and silent.mp4", shots(SEEDS, 240, 180))
    write_video(folder / "fewer frames.mp4", list(shots(SEEDS))[::2], rate=5)
    write_video(folder / "dubbed.mp4", shots(SEEDS), crf=26, tone=1_500)
    write_video(folder / "marked.mp4", marked(shots(SEEDS)), crf=26)
    write_video(folder / "titled.mp4", shots(SEEDS), crf=26, tags={"title": "Our day"})
    write_video(folder / "other end.mp4", shots([5000, 7000]))
    write_video(folder / "longer.mp4", shots([*SEEDS, 7000]), crf=28)
    (folder / "still.jpg").write_bytes(jpeg(next(shots(SEEDS))))
    pages = page(1), page(2)
    write_frames(folder / "paper.pdf", pages, quality=95)
    write_frames(folder / "compressed.pdf", pages, quality=50)
    with_attachment(folder / "compressed.pdf", folder / "attached.pdf")
    write_frames(folder / "edited.pdf", [page(1), page(2, "Lorem ipsum dolor set amet")], quality=50)
    write_frames(folder / "first page.pdf", pages[:1])
    return folder


@pytest.fixture(scope="module")
def filled(tmp_path_factory, built, folder):
    copy = shutil.copytree(
        built, tmp_path_factory.mktemp("filled") / "index", ignore=shutil.ignore_patterns("run")
    )
    with Index(copy) as index:
        index.sync(folder)
        yield index


def summary(group):
    return {Path(copy.path).name: copy.spare or copy.reason for copy in group.members[1:]}


def test_a_copy_is_spare_only_if_it_holds_nothing_of_its_own(filled):
    groups = {Path(group.paths[0]).name: summary(group) for group in filled.duplicates()}
    assert groups == {
        "film.mp4": {
            "film copy.mp4": True,
            "again.mkv": True,
            "small and silent.mp4": True,
            "fewer frames.mp4": True,
            "dubbed.mp4": "It has sound that the other lacks.",
            "marked.mp4": "The two differ at 2.3 s.",
            "titled.mp4": "It has metadata that the other lacks.",
        },
        "paper.pdf": {"compressed.pdf": True, "attached.pdf": "It has attachments that the other lacks."},
    }


def test_the_plan_to_reclaim_has_the_spare_ones(filled, tmp_path):
    moves = {Path(move.path).name for move in filled.plan_reclaim(tmp_path / "spare").moves}
    assert moves == {
        "film copy.mp4",
        "again.mkv",
        "small and silent.mp4",
        "fewer frames.mp4",
        "compressed.pdf",
    }


def test_outside_files_meet_their_copies(filled, folder, tmp_path):
    write_frames(tmp_path / "sent.pdf", [page(1), page(2)], quality=40)
    write_video(tmp_path / "new.mp4", shots([8000, 6000]))
    shutil.copy(folder / "longer.mp4", tmp_path)
    groups = filled.duplicates(against=tmp_path)
    assert [Path(group.paths[0]).name for group in groups] == ["longer.mp4", "paper.pdf"]
    assert [summary(groups[0])["longer.mp4"], summary(groups[1])["sent.pdf"]] == [True, True]


def test_an_original_is_not_spare_beside_a_larger_copy_of_itself(tmp_path):
    original = write_video(tmp_path / "a.mp4", shots(SEEDS), crf=20).read_bytes()
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(io.BytesIO(original)).decode(video=0)]
    copy = write_video(tmp_path / "b.avi", frames, codec="mpeg4").read_bytes()
    verdict = videos.compare((original, copy), [len(original), len(copy)], lambda: None)
    assert (len(copy) > len(original), verdict.better) == (True, 0)
    assert verdict.sides[0].objection == "It has finer detail than the other."
