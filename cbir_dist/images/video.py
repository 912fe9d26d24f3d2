"""The frames of a video, by FFmpeg. It is read as a stream, and FFmpeg may open nothing else."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import cv2
from PIL import Image

from cbir_dist.errors import ImageError, NotFoundError, TooLargeError
from cbir_dist.images.formats import Content, Format, need_extra
from cbir_dist.images.geometry import Geometry, StoredImage, Target
from cbir_dist.images.limits import MAX_FRAME_PIXELS, MAX_HOURS, check_pixels
from cbir_dist.images.sampling import SKETCH, Sampler
from cbir_dist.images.sequences import Part
from cbir_dist.items import Place

# Playlists, manifests and scripts are formats to FFmpeg too, and they name other files.
_ONLY_THIS_FILE = {
    "format_whitelist": "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg",
    "protocol_whitelist": "none",
}
_DAMAGED = "The video is cut off, damaged or encrypted, or its kind is not supported."
_SMALL_BLOCKS = 720  # rows, from which the edges of blocks vanish in a sample, and need no filter
_LOOK_EVERY = 0.2  # seconds
_ORIENTATIONS = {90: 8, 180: 3, 270: 6}  # by degrees against the clock
_MOST_BAD_PACKETS, _LEAST_LENGTH = 0.05, 0.9


class Video:
    """An open video. `skip` is FFmpeg's name for the frames that need not be decoded."""

    def __init__(self, container: Any, skip: str) -> None:
        import av

        covers = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & covers]
        if not streams:
            raise ImageError("The file has no video in it.")
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise ImageError(_DAMAGED)
        self.container, self.stream = container, max(streams, key=lambda stream: stream.codec_context.height)
        codec = self.stream.codec_context
        check_pixels(codec.width, codec.height, MAX_FRAME_PIXELS)
        self.start, self.length = (container.start_time or 0) / 1e6, (container.duration or 0) / 1e6
        _check_length(self.length)
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        if skip != "DEFAULT" and codec.height >= _SMALL_BLOCKS:
            codec.options |= {"skip_loop_filter": "all"}
        codec.thread_type, codec.thread_count = "AUTO", min((os.process_cpu_count() or 1) + 1, 4)
        codec.skip_frame = skip
        self._scalers: dict[tuple[int, int], Any] = {}

    def frames(self) -> Iterator[tuple[float, Any]]:
        """Each frame with its time. A few bad packets are passed over, as a player does."""
        import av

        packets = bad = frames = 0
        end = time = 0.0
        for packet in self.container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base) - self.start)
                _check_length(end)
            if packet.stream is not self.stream:
                continue
            packets += 1
            try:
                decoded = packet.decode()
            except av.FFmpegError:
                bad, decoded = bad + 1, []
            for frame in decoded:
                time = max(end if frame.time is None else frame.time - self.start, time)
                frames += 1
                yield round(time, 3), frame
        # Some containers count the length from 0, and others from their start.
        short = end + self.start < min(_LEAST_LENGTH * self.length, self.length - 0.5)
        if short or not frames or bad > max(_MOST_BAD_PACKETS * packets, 2):
            raise ImageError(_DAMAGED)

    def geometry(self, frame: Any) -> Geometry:
        width = max(round(frame.width * (self.stream.sample_aspect_ratio or 1)), 1)
        check_pixels(width, frame.height, MAX_FRAME_PIXELS)
        return Geometry((width, frame.height), _ORIENTATIONS.get(round(frame.rotation) % 360, 1))

    def pixels(self, frame: Any, size: tuple[int, int], interpolation: str = "AREA") -> Any:
        """RGB as it is stored, so perhaps on its side."""
        from av.video.reformatter import VideoReformatter

        if size not in self._scalers:
            self._scalers = dict(list(self._scalers.items())[-3:]) | {size: VideoReformatter()}
        return (
            self._scalers[size]
            .reformat(frame, *size, "rgb24", interpolation=interpolation, threads=1)
            .to_ndarray()
        )

    def stored(self, frame: Any, target: Target) -> StoredImage:
        geometry = self.geometry(frame)
        return StoredImage(Image.fromarray(self.pixels(frame, target.needed_size(geometry))), geometry)

    def samples(self, alive: Callable[[], None]) -> Iterator[tuple[float, Any]]:
        """The frames at which the picture has changed, or the first if all are blank."""
        sampler, looked, first, sampled = Sampler(), -1.0, None, False
        for time, frame in self.frames():
            if time - looked < _LOOK_EVERY - 0.01:
                continue
            looked, first = time, first or (time, frame)
            coarse = self.pixels(frame, (3 * SKETCH[0], 3 * SKETCH[1]), "POINT")
            if sampler.wants(time, cv2.resize(coarse, SKETCH, interpolation=cv2.INTER_AREA)):
                sampled = True
                yield time, frame
            alive()
        if first and not sampled:
            yield first


@contextmanager
def opened(file: Content, skip: str = "DEFAULT") -> Iterator[Video]:
    need_extra("video")
    import av

    def refuse(*_: object) -> NoReturn:
        raise ImageError("The video refers to another file, which is not opened.")

    stream = io.BytesIO(file) if isinstance(file, bytes) else file
    stream.seek(0)
    try:
        with av.open(stream, "r", options=_ONLY_THIS_FILE, io_open=refuse) as container:
            yield Video(container, skip)
    except av.FFmpegError:
        raise ImageError(_DAMAGED) from None


def load(data: bytes, target: Target, format: Format) -> StoredImage:
    """The first frame that is not blank."""
    with opened(data, "NONREF") as video:
        return video.stored(next(video.samples(lambda: None))[1], target)


def parts(
    file: Content, format: Format, side: int, alive: Callable[[], None], skip: str = "NONREF"
) -> Iterator[Part]:
    """Frames that no other is predicted from, often half of all, are not decoded."""
    with opened(file, skip) as video:
        for time, frame in video.samples(alive):
            yield Part.of(Place(time=time), video.stored(frame, Target(side)), Target(side))


def part_at(file: Content, format: Format, at: float, target: Target) -> Part:
    """The frame that is shown at this time."""
    for lead in (0, 15, at):  # a stream without an index may land past the place that is sought
        with opened(file) as video:
            if video.length and at > video.length:
                raise NotFoundError(f"The video ends before {at:g} s.")
            if lead < at:
                stream = video.stream
                video.container.seek(int((at - lead + video.start) / stream.time_base), stream=stream)
            shown = None
            with suppress(ImageError):  # it may land past the last key frame
                for time, frame in video.frames():
                    if time > at and (shown or lead < at):
                        break
                    shown = time, frame
            if shown:
                return Part.of(Place(time=shown[0]), video.stored(shown[1], target), target)
    raise ImageError(_DAMAGED)


def _check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise TooLargeError(f"The video is over the limit of {MAX_HOURS} hours: cut it into shorter ones.")
