"""A large collection made from the photo sets, and queries whose originals are not in it."""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

SETS = ("corel1k", "holidays811", "ukbench2000", "distractors")
_HELD_OUT = 20  # every twentieth photo


def originals(data: Path) -> tuple[list[Path], list[Path]]:
    """The photos to derive from, and those kept back as queries."""
    photos = [path for name in SETS for path in sorted((data / name).glob("*.jpg"))]
    return [path for n, path in enumerate(photos) if n % _HELD_OUT], photos[::_HELD_OUT]


def smaller_copy(photo: Path, share: float = 1) -> bytes:
    """A JPEG at four fifths of the size, of the whole photo or of this share of its area."""
    image = cv2.imread(str(photo))
    top, left = (round(side * (1 - share**0.5) / 2) for side in image.shape[:2])
    part = image[top : image.shape[0] - top, left : image.shape[1] - left]
    part = cv2.resize(part, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", part, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


def derive(data: Path, folder: Path, count: int) -> list[Path]:
    """Write `count` variations, and return their subfolders of 1,000 each. A finished set is kept."""
    photos, _ = originals(data)
    photos = [photos[n] for n in np.random.default_rng(0).permutation(len(photos))]
    folders = [folder / f"{n:03d}" for n in range(count // 1000)]
    if not (done := folder / f".{count}").exists():
        for subfolder in folders:
            subfolder.mkdir(parents=True, exist_ok=True)
        numbers = [range(n, count, len(photos)) for n in range(len(photos))]
        with ProcessPoolExecutor(os.cpu_count(), initializer=cv2.setNumThreads, initargs=(1,)) as pool:
            list(pool.map(_write, photos, numbers, [folder] * len(photos), chunksize=64))
        done.touch()
    return folders


def _write(photo: Path, numbers: range, folder: Path) -> None:
    image = cv2.imread(str(photo))
    for number in numbers:
        target = folder / f"{number // 1000:03d}" / f"{number}.jpg"
        cv2.imwrite(str(target), _variation(image, number), [cv2.IMWRITE_JPEG_QUALITY, 80])


def _variation(image: np.ndarray, seed: int) -> np.ndarray:
    """A tilted, perhaps mirrored window of a quarter or more of the photo, in other light."""
    rng = np.random.default_rng(seed)
    size = np.array(image.shape[1::-1])
    zoom = rng.uniform(0.5, 0.95)
    centre = size / 2 + rng.uniform(-0.5, 0.5, 2) * size * (1 - zoom)
    out = np.round(size * 400 / size.max()).astype(int)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 6), out[0] / size[0] / zoom)
    matrix[:, 2] += out / 2 - centre
    window = cv2.warpAffine(image, matrix, out.tolist(), borderMode=cv2.BORDER_REFLECT)
    if rng.random() < 0.5:
        window = cv2.flip(window, 1)
    return cv2.transform(window, np.diag(rng.uniform(0.75, 1.25) * rng.uniform(0.88, 1.12, 3)))
