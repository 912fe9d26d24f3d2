"""Comparing two videos: frame by frame, by their sound, and by what else they carry."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.media.comparison import (
    Inventory,
    differences,
    fine_detail,
    note_extras,
    same_shape,
    verdict,
)
from cbir_dist.duplicates.media.sound import Spectrogram
from cbir_dist.duplicates.pair.verdict import Verdict
from cbir_dist.images.formats import Content
from cbir_dist.images.geometry import Target
from cbir_dist.images.video import Video, opened

# What an encoder or a container writes of itself.
_TECHNICAL = ("encoder", "major_brand", "minor_version", "compatible_brands", "software", "duration")
_PATIENCE = 30  # frames that differ, before their share decides

type Timed = tuple[float, Any]


def compare(files: tuple[Content, Content], sizes: list[int], alive: Callable[[], None]) -> Verdict | None:
    """None unless one is the other, encoded again."""
    sides = Inventory(sizes[0]), Inventory(sizes[1])
    with opened(files[0]) as first, opened(files[1]) as second:
        if first.length and second.length and abs(first.length - second.length) > 4 * t.SAME_LENGTH:
            return None
        if (difference := _compare_frames((first, second), sides, alive)) is None:
            return None
    (extras, sounds), (other_extras, other_sounds) = (_carried(file, alive) for file in files)
    note_extras(sides, extras, other_extras)
    for side, own, others in zip(sides, (sounds, other_sounds), (other_sounds, sounds), strict=True):
        side.own += ["sound" for sound in own if not any(other.holds(sound) for other in others)]
    return verdict(sides, difference, t.FINER_VIDEO)


def _compare_frames(
    videos: tuple[Video, Video], sides: tuple[Inventory, Inventory], alive: Callable[[], None]
) -> str | None:
    """Where the pictures differ: empty if nowhere, and None if these are two videos."""
    streams = [video.frames() for video in videos]
    starts = [next(stream) for stream in streams]
    geometries = [video.geometry(frame) for video, (_, frame) in zip(videos, starts, strict=True)]
    shapes = sorted((geometry.upright_size for geometry in geometries), key=max)
    if not same_shape(*shapes):
        return None
    scale = Target(t.MEDIA_SIDE).scale(min(geometries, key=lambda geometry: max(geometry.size)))
    common = max(round(shapes[0][0] * scale), 1), max(round(shapes[0][1] * scale), 1)
    counts, ends = [0, 0], [0.0, 0.0]

    def counted(n: int) -> Iterator[Timed]:
        for time, frame in chain([starts[n]], streams[n]):
            counts[n], ends[n] = counts[n] + 1, time - starts[n][0]
            alive()
            yield ends[n], frame

    def pixels(n: int, frame: Any, size: tuple[int, int]) -> np.ndarray:
        stored = size if geometries[n].size == geometries[n].upright_size else size[::-1]
        return geometries[n].upright(videos[n].pixels(frame, stored, "BICUBIC"))

    # Each frame of the video with fewer must be one of the other's frames around its time.
    few = int((videos[1].stream.average_rate or 0) < (videos[0].stream.average_rate or 0))
    many, others, measured, where = 1 - few, 0, -1.0, ""
    for number, (time, frame, around) in enumerate(_with_neighbours(counted(few), counted(many)), 1):
        own, worst = pixels(few, frame, common), []
        for candidate in around:
            worst.append(differences(own, pixels(many, candidate, common))[::-1])
            if worst[-1][0] <= t.LOCAL_CHANGE:
                break
        block, mean = min(worst)
        others += mean > t.SAME_FRAME
        if others > max(_PATIENCE, 4 * t.OTHER_FRAMES * number):
            return None
        allowed = min(max(t.LOCAL_CHANGE, t.COMPRESSED_BLOCK * mean), t.MOST_COMPRESSED)
        where = where or (f"at {time:.1f} s" if block > allowed or mean > t.SAME_FRAME else "")
        if time >= measured + 1:
            measured = time
            for n, shown in (few, frame), (many, candidate):
                sides[n].detail += fine_detail(pixels(n, shown, shapes[1]))
    step = max(ends[n] / counts[n] for n in (0, 1))
    if others > t.OTHER_FRAMES * counts[few] or abs(ends[0] - ends[1]) > t.SAME_LENGTH + step:
        return None
    for n, (side, video) in enumerate(zip(sides, videos, strict=True)):
        side.pixels = geometries[n].size[0] * geometries[n].size[1]
        side.facts = f"{video.stream.codec_context.name} video", f"{counts[n]:,} frames"
        side.own += ["frames"] * (counts[n] > counts[1 - n])
        depths = [frame.format.components[0].bits for _, frame in (starts[n], starts[1 - n])]
        side.own += ["a colour depth"] * (depths[0] > depths[1])
    return where


def _with_neighbours(few: Iterator[Timed], many: Iterator[Timed]) -> Iterator[tuple[float, Any, list[Any]]]:
    """Each of the few frames, and the three of the many that are nearest in time, the nearest first."""
    window: list[Timed] = []
    for time, frame in few:
        while len(window) < 2 or window[-2][0] < time:
            if (later := next(many, None)) is None:
                break
            window = [*window[-3:], later]
        yield time, frame, [near for _, near in sorted(window, key=lambda timed: abs(timed[0] - time))[:3]]
    for _ in many:  # they are counted
        pass


def _carried(file: Content, alive: Callable[[], None]) -> tuple[set[tuple], list[Spectrogram]]:
    """Everything but the frames: tags, chapters and other tracks by their bytes, and each sound."""
    with opened(file) as video:
        container = video.container
        sounds = {
            stream.index: Spectrogram(stream) for stream in container.streams.audio if stream.codec_context
        }
        others = [s for s in container.streams if s is not video.stream and s.index not in sounds]
        digests = {s.index: hashlib.sha256(getattr(s, "data", None) or b"") for s in others}
        for packet in container.demux():
            if (index := packet.stream.index) in sounds:
                sounds[index].add(packet)
            elif index in digests:
                digests[index].update(bytes(packet))
            alive()
        extras: set[tuple] = {(f"a {s.type} track", digests[s.index].digest()) for s in others}
        extras |= {("chapters", str(chapter["metadata"])) for chapter in container.chapters()}
        tags = ((name.lower(), value) for name, value in container.metadata.items())
        return extras | {("metadata", *tag) for tag in tags if tag[0] not in _TECHNICAL}, list(
            sounds.values()
        )
