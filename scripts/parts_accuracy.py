"""Whether screenshots find their video and time, and figures their page, in a copy of a large index.

    python scripts/parts_accuracy.py INDEX PHOTOS --work DIR [--videos FOLDER]

PHOTOS, which INDEX must lack, become 1080p slide shows with pans and fades, and pages of documents.
--videos adds real footage.
"""

import argparse
import io
import shutil
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pypdfium2
from PIL import Image, ImageDraw, ImageFont

from cbir_dist import Index

RATE, SHOT, FADE, SIZE = 30, 4, 0.5, (1920, 1080)
SHOWS, SHOTS, DOCUMENTS, PAGES, QUERIES = 2, 15, 5, 10, 12


def slide_show(path, photos, rng):
    def shot(photo):
        image = cv2.resize(np.asarray(Image.open(photo).convert("RGB")), SIZE, interpolation=cv2.INTER_CUBIC)
        ends = [np.array([z, *(rng.uniform(0, z - 1, 2) * SIZE)]) for z in rng.uniform(1.02, 1.6, 2)]
        for share in np.linspace(0, 1, SHOT * RATE):
            zoom, x, y = (1 - share) * ends[0] + share * ends[1]
            yield cv2.warpAffine(image, np.array([[zoom, 0, -x], [0, zoom, -y]]), SIZE)

    with av.open(str(path), "w") as container:
        stream, last = container.add_stream("libx264", RATE, {"preset": "veryfast"}), None
        stream.codec_context.width, stream.codec_context.height = SIZE
        for photo in photos:
            before = last if rng.random() < 0.3 else None
            for number, last in enumerate(shot(photo)):
                share = min(number / (FADE * RATE), 1)
                frame = last if before is None else cv2.addWeighted(last, share, before, 1 - share, 0)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def document(path, photos, rng):
    """Returns each figure's page and box, at 144 pixels to the inch."""
    sheets, figures, font = [], [], ImageFont.load_default(19)
    for number, pair in enumerate(np.reshape(photos, (-1, 2)), 1):
        draw = ImageDraw.Draw(sheet := Image.new("RGB", (1224, 1584), "white"))
        for line in range(52):
            words = ("".join(rng.choice(list("etaoinshrdlucm"), rng.integers(2, 9))) for _ in range(19))
            draw.text((100, 100 + 26 * line), " ".join(words), "black", font)
        for half, photo in enumerate(pair):
            (figure := Image.open(photo).convert("RGB")).thumbnail([int(rng.integers(200, 500))] * 2)
            x, y = int(rng.integers(100, 1100 - figure.width)), int(120 + 700 * half + rng.integers(150))
            draw.rectangle((x - 14, y - 14, x + figure.width + 14, y + figure.height + 14), "white")
            sheet.paste(figure, (x, y))
            figures.append((number, (x, y, x + figure.width, y + figure.height)))
        sheets.append(sheet)
    sheets[0].save(path, save_all=True, append_images=sheets[1:], resolution=144)
    return figures


def saved(image):
    image.thumbnail((1280, 1280))
    image.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=80)
    return buffer.getvalue()


def screenshots(path, rng):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        for moment in rng.uniform(
            0, 0.98 * container.duration / 1e6, QUERIES * (4 if "show" in path.name else 1)
        ):
            container.seek(int(moment / stream.time_base), stream=stream)
            frame = next(frame for frame in container.decode(stream) if frame.time >= moment)
            yield frame.time, saved(frame.to_image())


def alike(first, second):
    """Whether a viewer would take two JPEGs for one moment: under 5% of their pixels differ."""
    a, b = (
        np.asarray(Image.open(io.BytesIO(data)).resize((96, 54), Image.BOX), int) for data in (first, second)
    )
    return np.mean(np.abs(a - b).max(axis=2) > 14) < 0.05


def measure_videos(index, name, paths, rng):
    start = time.perf_counter()
    index.sync(*paths)
    took, length, results = (
        time.perf_counter() - start,
        sum(av.open(str(p)).duration for p in paths) / 1e6,
        [],
    )
    for path in paths:
        for moment, query in screenshots(path, rng):
            hit = index.search(query)[0]
            near = (found := hit.path == str(path)) and abs(hit.time - moment) <= 2
            results.append(
                [found, near, near or (found and alike(query, index.thumbnail(hit.id, 320, hit.at)))]
            )
    video, near, same = np.mean(results, axis=0)
    print(f"{name}: {length:.0f} s, at {length / took:.0f} times real time. Of {len(results)} screenshots,")
    print(f"  {video:.1%} found the video, {near:.1%} within 2 s, {same:.1%} within 2 s or at a like frame.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--videos", type=Path)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    (work := arguments.work.resolve()).mkdir(exist_ok=True)
    photos = iter(
        rng.permutation(
            sorted(p for p in arguments.photos.iterdir() if p.suffix.lower() in (".jpg", ".jpeg"))
        )
    )
    shows = [work / f"show-{number}.mp4" for number in range(SHOWS)]
    for number, path in enumerate(shows):
        chosen = [next(photos) for _ in range(SHOTS)]
        if not path.exists():
            slide_show(path, chosen, np.random.default_rng(number))
    papers = [work / f"paper-{number}.pdf" for number in range(DOCUMENTS)]
    figures = {path: document(path, [next(photos) for _ in range(2 * PAGES)], rng) for path in papers}
    shutil.rmtree(work / "index", ignore_errors=True)
    with Index(
        shutil.copytree(arguments.index, work / "index", ignore=shutil.ignore_patterns("run"))
    ) as index:
        measure_videos(index, "Slide shows", shows, rng)
        if arguments.videos:
            measure_videos(index, "Footage", sorted(arguments.videos.resolve().glob("*.mp4")), rng)
        index.sync(*papers)
        right = []
        for path in papers:
            for number, box in figures[path]:
                page = pypdfium2.PdfDocument(path)[number - 1].render(3).to_pil()
                hit = index.search(saved(page.crop(tuple(1.5 * np.array(box) + rng.integers(-20, 20, 4)))))[0]
                right.append((hit.path, hit.page) == (str(path), number))
        print(f"Of {len(right)} figures, cut loosely, {np.mean(right):.1%} found their page.")


if __name__ == "__main__":
    main()
