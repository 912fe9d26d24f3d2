"""How large a picture may be. Standard library only."""

from cbir_dist.errors import TooLargeError

MAX_BYTES = 256 * 2**20
MAX_PIXELS = 256_000_000
MAX_COSTLY_PIXELS = 128_000_000
"""For formats whose decoders hold several copies of the picture."""
MAX_SIDE = 500_000
MAX_FRAME_PIXELS = 40_000_000
"""Of a video: above 8K."""
MAX_HOURS = 24
MAX_FRAMES = 100_000
"""Of an animation."""
MAX_PAGES = 10_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(f"The file is over the limit of {MAX_BYTES >> 20} MiB: save a smaller copy.")


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"The file is over the limit of {limit:,} {what}: split it.")


def check_pixels(width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit or max(width, height) > MAX_SIDE:
        rule = f"{limit // 10**6} megapixels" if width * height > limit else f"{MAX_SIDE:,} pixels a side"
        raise TooLargeError(
            f"The picture is {width:,} x {height:,}, over the limit of {rule}: save a smaller copy."
        )
