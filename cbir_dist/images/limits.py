"""How large a picture may be. Standard library only."""

from cbir_dist.errors import TooLargeError

MAX_BYTES = 256 * 2**20
MAX_PIXELS = 256_000_000


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(f"The file is over the limit of {MAX_BYTES >> 20} MiB: save a smaller copy.")


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise TooLargeError(
            f"The picture has {width:,} x {height:,} pixels, over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels: save a smaller copy."
        )
