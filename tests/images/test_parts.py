import socket
import tracemalloc
from itertools import chain

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from cbir_dist.errors import ImageError, MissingDecoderError, NotFoundError, TooLargeError
from cbir_dist.images import animation, formats, pdf, video
from cbir_dist.images.decode import decode
from cbir_dist.images.facts import facts_of
from cbir_dist.images.geometry import Target
from cbir_dist.images.parts import has_parts, part_at, parts
from cbir_dist.sources.passed_over import sentence
from tests.media import FIGURE, encrypted_pdf, page, shots, write_frames, write_video
from tests.pictures import jpeg, picture


def gap(first, second):
    return np.abs(cv2.resize(first, second.shape[1::-1]).astype(int) - second).mean()


@pytest.mark.parametrize(
    "name, codec",
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.mts", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.webm", "libvpx"),
    ],
)
def test_each_shot_is_sampled_and_its_time_gives_that_frame_back(tmp_path, name, codec):
    frames = list(shots(range(3)))
    with write_video(tmp_path / name, frames, codec=codec).open("rb") as file:
        found = list(parts(file, 320))
        times = [part.place.time for part in found]
        assert all(any(start <= time <= start + 0.4 for time in times) for start in (0, 2, 4))
        assert len(found) <= 7
        for part in found:
            assert gap(part.rgb, frames[round(10 * part.place.time)]) < 6
            assert gap(part_at(file, part.place.time, Target(320)).rgb, part.rgb) < 0.5
        with pytest.raises(NotFoundError, match="ends before"):
            part_at(file, 60, Target(320))


def test_a_still_scene_is_sampled_once_and_black_not_at_all(tmp_path):
    black = np.zeros((192, 256, 3), np.uint8)
    data = write_video(tmp_path / "a.mp4", [black] * 10 + [picture(1)] * 200).read_bytes()
    assert [part.place.time for part in parts(data, 320)] == [pytest.approx(1, abs=0.35)]
    assert gap(decode(data, 320).rgb, picture(1)) < 6
    assert len(list(parts(write_video(tmp_path / "b.mp4", [black] * 10).read_bytes(), 320))) == 1


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_video_comes_upright(tmp_path, quarters):
    data = write_video(tmp_path / "a.mov", [np.rot90(picture(1), -quarters)] * 3, rotation=90 * quarters)
    (part,) = parts(data.read_bytes(), 320)
    assert (part.width, part.height) == (256, 192)
    assert gap(part.rgb, picture(1)) < 6


def test_memory_does_not_grow_with_a_videos_length(tmp_path):
    def peak(count):
        frames = chain.from_iterable([picture(n % 9, 128, 96)] * 4 for n in range(count))
        with write_video(tmp_path / f"{count}.mp4", frames).open("rb") as file:
            tracemalloc.start()
            assert sum(1 for _ in parts(file, 320)) > count / 2
            size = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return size

    assert peak(10) * 1.5 > peak(120)


@pytest.mark.parametrize(
    "name, how", [("a.mp4", {}), ("b.mp4", {"options": {"movflags": "faststart"}}), ("a.mkv", {})]
)
def test_a_cut_off_video_is_refused(tmp_path, name, how):
    data = write_video(tmp_path / name, shots(range(4)), **how).read_bytes()
    with pytest.raises(ImageError, match="cut off"):
        list(parts(data[: len(data) // 2], 320))


def test_a_playlist_in_disguise_reaches_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "secret.mts", shots([1]))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("secret.mts", f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n"
            for text in (playlist, f"ffconcat version 1.0\nfile {target}\n"):
                with pytest.raises(ImageError, match="Not a picture"):
                    decode(text.encode(), 320)
                with pytest.raises(ImageError), video.opened(text.encode()):  # past our own look at its bytes
                    pass
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_every_distinct_frame_of_an_animation_has_its_time(tmp_path, suffix):
    frames = [picture(1000 * n) for n in range(4)]
    data = write_frames(tmp_path / f"a.{suffix}", frames, duration=[100, 300, 50, 200]).read_bytes()
    found = list(parts(data, 320))
    assert [part.place.time for part in found] == [0, 0.1, 0.4, 0.45]
    assert max(gap(part.rgb, frame) for part, frame in zip(found, frames, strict=True)) < 6
    assert np.array_equal(part_at(data, 0.3, Target(320)).rgb, found[1].rgb)
    assert not has_parts(write_frames(tmp_path / f"b.{suffix}", frames[:1]).read_bytes())


@pytest.mark.parametrize("suffix", ["pdf", "tif"])
def test_a_document_gives_its_pages_and_their_figures(tmp_path, suffix):
    data = write_frames(tmp_path / f"a.{suffix}", [page(1), page(2)]).read_bytes()
    found = list(parts(data, 320))
    assert [(part.place.page, part.width, part.height) for part in found] == [
        (n, 850, 1100) for n in (1, 1, 2, 2)
    ]
    assert found[2].place.box is None
    assert found[3].place.box == pytest.approx(FIGURE, abs=4)
    assert gap(found[3].rgb, picture(2)) < 15
    assert gap(part_at(data, 2, Target(1100)).rgb, page(2)) < 3
    with pytest.raises(NotFoundError, match="no page 3"):
        part_at(data, 3, Target(320))


def test_the_preview_in_a_tiff_is_no_page(tmp_path):
    import tifffile

    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(picture(1))
        file.write(picture(1)[::4, ::4], subfiletype=1)
    assert not has_parts((tmp_path / "a.tif").read_bytes())


def test_bad_documents_name_their_fault():
    with pytest.raises(ImageError, match="encrypted"):
        list(parts(encrypted_pdf(), 320))
    with pytest.raises(ImageError, match="damaged"):
        list(parts(b"%PDF-1.7\nnothing", 320))


def test_limits(tmp_path, monkeypatch):
    for module, limit, value, path in (
        (video, "MAX_HOURS", 1 / 3600, write_video(tmp_path / "a.mp4", shots([1]))),
        (video, "MAX_FRAME_PIXELS", 1_000, tmp_path / "a.mp4"),
        (pdf, "MAX_PAGES", 1, write_frames(tmp_path / "a.pdf", [picture(1)] * 2)),
        (animation, "MAX_PAGES", 1, write_frames(tmp_path / "a.tif", [picture(1)] * 2)),
        (animation, "MAX_FRAMES", 1, write_frames(tmp_path / "a.gif", [picture(1), picture(2)])),
    ):
        with monkeypatch.context() as patch, pytest.raises(TooLargeError, match="over the limit"):
            patch.setattr(module, limit, value)
            next(parts(path.read_bytes(), 320))


def test_a_missing_extra_gives_its_command(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    with pytest.raises(MissingDecoderError, match=r'pip install "\.\[video\]"'):
        decode(write_video(tmp_path / "a.mp4", shots([1])).read_bytes(), 320)
    assert sentence({"videos": 2, "pdfs": 1}) == (
        "2 videos and 1 PDF were not read. "
        'To read videos and PDFs, run pip install ".[video,pdf]" in a clone.'
    )


def test_jpeg_xl_in_its_kinds():
    rgb = picture(3)
    grey, clear = (
        cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY),
        np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]),
    )
    for array, expected, options in (
        (rgb, rgb, {"lossless": True}),
        (rgb, rgb, {"distance": 1.0, "lossless": False}),
        (rgb * np.uint16(257), rgb, {"lossless": True}),
        (clear, rgb, {"lossless": True}),
        (grey, np.dstack([grey] * 3), {"distance": 1.0, "lossless": False}),
        (np.stack([rgb, rgb[::-1]]), rgb, {"lossless": True}),
    ):
        data = imagecodecs.jpegxl_encode(array, effort=2, **options)
        assert gap(decode(data, 320).rgb, expected) < (0.1 if options["lossless"] else 4)
    with pytest.raises(ImageError, match="cut off"):
        decode(data[:200], 320)


def test_a_jpeg_repacked_as_jpeg_xl_keeps_its_turn_and_its_camera(tmp_path):
    exif = Image.Exif()
    exif.update({274: 6, 271: "Acme", 272: "One"})
    Image.fromarray(np.rot90(picture(3))).save(tmp_path / "a.jpg", exif=exif, quality=95)
    data = imagecodecs.jpegxl_encode_jpeg((tmp_path / "a.jpg").read_bytes())
    assert gap(decode(data, 320).rgb, decode(jpeg(picture(3), 95), 320).rgb) < 3
    assert facts_of(data) == ("jxl", None, "Acme One")
