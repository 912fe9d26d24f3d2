"""Counting the files that a scan sees and does not read, so that nobody takes a folder as covered."""

from collections import Counter
from collections.abc import Mapping

from cbir_dist.images.formats import PDF, VIDEO, install_command, is_installed
from cbir_dist.sources.names import suffix
from cbir_dist.text import counted

# For each kind: what one such file is called, and its extensions.
_KINDS = {
    "videos": ("video", VIDEO.extensions),
    "pdfs": ("PDF", PDF.extensions),
    "unsupported_videos": ("unsupported video", "dv insv mod"),
    "documents": ("document", "djvu doc docx epub key odg odp ods odt pages ppt pptx rtf xls xlsx xps"),
    "archives": ("archive", "7z bz2 cbr cbz dmg gz iso rar tar tbz2 tgz txz xz zip zst"),
    "unsupported_pictures": (
        "unsupported picture",
        "afphoto ai bpg cdr dcm dds emf eps exr fff fit fits gpr hdr icns insp jxr kra pcd pct pcx pict "
        "psb raw svg svgz tga wdp wmf x3f xcf",
    ),
    "other": ("other file", ""),
}
_EXTRAS = {"videos": VIDEO.extra, "pdfs": PDF.extra}
_KIND_OF = {extension: kind for kind, (_, extensions) in _KINDS.items() for extension in extensions.split()}


def kind_of(name: str) -> str:
    """The kind of a file that is not read as a picture."""
    return _KIND_OF.get(suffix(name), "other")


class PassedOver:
    """Collects the counts of one or more scans. Hidden and excluded files are not counted."""

    def __init__(self) -> None:
        self._places: dict[str, Mapping[str, int]] = {}

    def record(self, place: str, counts: Mapping[str, int]) -> None:
        """Set the counts of one folder or shard. A place that two sources reach thus counts once."""
        if counts:
            self._places[place] = counts

    def counts(self) -> dict[str, int]:
        """How many files of each kind were passed over, for the kinds that have any."""
        total: Counter[str] = Counter()
        for counts in self._places.values():
            total.update(counts)
        return {kind: total[kind] for kind in _KINDS if total[kind]}


def sentence(counts: Mapping[str, int]) -> str:
    """Such as "212 videos and 1 archive were not read." Empty if there are none."""
    if not counts:
        return ""
    *first, last = (counted(count, _KINDS[kind][0]) for kind, count in counts.items())
    verb = "was" if sum(counts.values()) == 1 else "were"
    text = f"{', '.join(first)}{' and ' * bool(first)}{last} {verb} not read."
    if lacking := [kind for kind in _EXTRAS if kind in counts and not is_installed(_EXTRAS[kind])]:
        names = " and ".join(f"{_KINDS[kind][0]}s" for kind in lacking)
        text += f" To read {names}, {install_command(*map(_EXTRAS.__getitem__, lacking))}."
    return text
