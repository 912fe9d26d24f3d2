"""The pixels of an indexed picture, read again from its file."""

from cbir_dist.catalog.entries import StoredFile
from cbir_dist.images.decode import UprightImage, decode
from cbir_dist.images.geometry import Region, Target
from cbir_dist.sources.contents import open_content
from cbir_dist.sources.read import read_indexed


def read_picture(file: StoredFile, side: int, region: Region | None = None) -> UprightImage:
    """The photo, or the frame or page that `file` names."""
    if file.copy or file.place is None:
        return decode(file.copy or read_indexed(file.entry.path, file.span), side, region)
    from cbir_dist.images.parts import part_at

    with open_content(file.entry.path, file.span) as content:
        part = part_at(content, file.place.at, Target(side, region))
    return UprightImage(part.rgb, part.width, part.height)
