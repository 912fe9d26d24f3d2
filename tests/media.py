"""Generated videos, animations and documents."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pypdfium2
from PIL import Image

from tests.pictures import picture

RATE = 10
SHOT = 2  # seconds


def shots(seeds, width=320, height=240, rate=RATE):
    """The frames of a slow pan over each picture in turn."""
    for seed in seeds:
        wide = picture(seed, 360, 240)
        for step in range(SHOT * rate):
            left = 20 * step // rate
            yield cv2.resize(wide[:, left : left + 320], (width, height), interpolation=cv2.INTER_AREA)


def write_video(path, frames, rate=RATE, codec="libx264", crf=20, tone=None, rotation=0, tags=None, **how):
    """`tone` adds sound at this many hertz."""
    frames = list(frames)
    with av.open(str(path), "w", **how) as container:
        container.metadata.update(tags or {})
        options = {"crf": str(crf), "preset": "veryfast"} if codec == "libx264" else {}
        video = container.add_stream(codec, rate, options, bit_rate=0 if options else 2_000_000)
        video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
        video.codec_context.pix_fmt = "yuv420p"
        if rotation:
            video.set_display_rotation(rotation)
        audio = container.add_stream("aac", 16_000, layout="mono") if tone else None
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(video.encode())
        if audio:
            wave = 0.3 * np.sin(2 * np.pi * tone * np.arange(16_000 * len(frames) // rate) / 16_000)
            sound = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
            sound.sample_rate, sound.pts, sound.time_base = 16_000, 0, Fraction(1, 16_000)
            container.mux([*audio.encode(sound), *audio.encode()])
    return path


def page(seed, words="Lorem ipsum dolor sit amet"):
    """A page of text, 850 x 1100, with the picture of this seed at `FIGURE`."""
    sheet = np.full((1100, 850, 3), 255, np.uint8)
    for line in range(32):
        text = f"{words} {seed * line % 97} consectetur adipiscing elit, sed do {line} eiusmod tempor"
        cv2.putText(
            sheet, text, (60, 80 + 30 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA
        )
    left, top, right, bottom = FIGURE
    sheet[top - 15 : bottom + 15, left - 15 : right + 15] = 255
    sheet[top:bottom, left:right] = picture(seed)
    return sheet


FIGURE = 500, 400, 756, 592


def write_frames(path, arrays, **options):
    """An animation or a document, by Pillow. A PDF's pixels are those in which hits are given."""
    first, *rest = map(Image.fromarray, arrays)
    if str(path).endswith(".pdf"):
        options = {"resolution": 144, "quality": 90, "title": None} | options
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def with_attachment(path, target):
    document = pypdfium2.PdfDocument(path)
    document.new_attachment("notes.txt").set_data(b"only here")
    document.save(target)


def encrypted_pdf():
    """Its password is not the empty one."""
    buffer = io.BytesIO()
    Image.fromarray(picture(0)).save(buffer, "PDF")
    keys = f"/O <{'ab' * 32}> /U <{'cd' * 32}>"
    lock = f"trailer\n<< /Encrypt << /Filter /Standard /V 1 /R 2 /P -1 {keys} >> /ID [<01> <01>]"
    return buffer.getvalue().replace(b"trailer\n<<", lock.encode())
