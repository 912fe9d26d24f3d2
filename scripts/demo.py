"""Try the real CLI with no photos of your own: `uv run scripts/demo.py`.

It indexes the sample photos that scikit-image ships, searches with edits of them, and draws the results.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

# Only those that come inside the package: scikit-image would download the others.
SAMPLES = [
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "horse.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "moon.png",
    "motorcycle_left.png",
    "page.png",
    "retina.jpg",
    "rocket.jpg",
]


def sample(name):
    return Image.open(files("skimage.data") / name).convert("RGB")


def queries():
    return {
        "crop": sample("astronaut.png").crop((120, 20, 400, 300)),
        "grey-and-mirrored": ImageOps.mirror(sample("chelsea.png").convert("L")),
        "turned-and-dark": ImageEnhance.Brightness(sample("coffee.png").rotate(25, expand=True)).enhance(0.6),
        "another-shot": sample("motorcycle_right.png"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("demo.png"))
    out = parser.parse_args().out.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "photos").mkdir()
        for name in SAMPLES:
            sample(name).save(Path(scratch, "photos", name).with_suffix(".jpg"), quality=92)
        names = []
        for name, image in queries().items():
            names.append(f"{name}.jpg")
            image.save(Path(scratch, names[-1]), quality=70)
        arguments = ["search", *names, "--in", "photos", "-k", "4", "--index", "index", "--sheet", str(out)]
        print("$ cbir", *arguments, flush=True)
        if code := subprocess.run(
            [Path(sys.executable).with_name("cbir"), *arguments], cwd=scratch
        ).returncode:
            sys.exit(code)
    print(f"\nThe results are drawn in {out}")


if __name__ == "__main__":
    main()
