"""A contact sheet: each query beside its hits."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from cbir_dist.cli.output import check_target
from cbir_dist.cli.wording import match_text, place_text, query_name
from cbir_dist.errors import CbirError, UsageError
from cbir_dist.queries import Palette, Query, Region, Words
from cbir_dist.results import Hit, Point
from cbir_dist.text import printable

if TYPE_CHECKING:
    from cbir_dist.index import Index

MAX_TILES = 2_000
_TILE, _GAP, _CAPTION, _COLUMNS = 180, 14, 38, 10
_PAPER, _WELL, _INK, _DIM = "#16181d", "#22252c", "#eceef2", "#9aa1ad"
_MATCH_COLOURS = "#4ade80", "#fbbf24", "#38bdf8", "#f472b6", "#a78bfa", "#fb923c", "#2dd4bf", "#f87171"
_SIGNATURE = "cbir-dist contact sheet"


def check_sheet(path: Path, hits: int) -> None:
    if hits > MAX_TILES:
        raise UsageError(f"A sheet holds at most {MAX_TILES:,} hits: use fewer queries or a smaller -k.")
    check_target(path, "contact sheet", (".png", ".jpg", ".jpeg"), _SIGNATURE.encode())


def draw_sheet(
    index: Index,
    results: Sequence[tuple[Query, Sequence[Hit]]],
    region: Region | None,
    columns: int = _COLUMNS,
) -> Image.Image:
    columns = min(max(len(hits) for _, hits in results), columns) or 1
    heights = [max(-(-len(hits) // columns), 1) for _, hits in results]
    step_x, step_y = _TILE + _GAP, _TILE + _CAPTION + _GAP
    sheet = Image.new("RGB", ((columns + 1) * step_x + 2 * _GAP, sum(heights) * step_y + _GAP), _PAPER)
    top = _GAP
    for (query, hits), height in zip(results, heights, strict=True):
        name = query.text if isinstance(query, Words) else os.path.basename(query_name(query))
        _tile(sheet, (_GAP, top), _query_picture(query, region, hits), "query", name, _INK)
        for number, hit in enumerate(hits):
            row, column = divmod(number, columns)
            label = match_text(hit) if hit.identical or hit.verified else ""
            corner = (column + 1) * step_x + 2 * _GAP, top + row * step_y
            name = hit.key if hit.key != hit.path else os.path.basename(hit.path)
            colour = _colour(number) if label else _INK
            _tile(
                sheet,
                corner,
                _hit_picture(index, hit, colour),
                f"{hit.score:.2f}  {label}",
                f"{name}  {place_text(hit)}".strip(),
                colour,
            )
        top += height * step_y
    return sheet


def save_sheet(sheet: Image.Image, path: Path) -> None:
    signature = PngImagePlugin.PngInfo()
    signature.add_text("comment", _SIGNATURE)
    try:
        sheet.save(path, pnginfo=signature, comment=_SIGNATURE, quality=90)
    except OSError as error:
        raise CbirError(f"Cannot write the sheet {path}: {error.strerror or error}.") from None


def _query_picture(query: Query, region: Region | None, hits: Sequence[Hit]) -> Image.Image | None:
    """The part that was searched with, and in it the region that each hit matched, in that hit's colour."""
    if isinstance(query, Words):
        return None if query.image is None else _query_picture(query.image, region, hits)
    if not isinstance(query, Palette):
        from cbir_dist.images.decode import decode
        from cbir_dist.sources.read import read_bytes
        from cbir_dist.sources.scan import canonical

        data = query if isinstance(query, bytes) else read_bytes(canonical(str(query)))
        whole = decode(data, _TILE)
        picture = Image.fromarray((decode(data, _TILE, region) if region else whole).rgb)
        x, y, width, height = region or (0, 0, whole.width, whole.height)
        shown = x, y, min(width, whole.width - x), min(height, whole.height - y)
        for number, hit in reversed(list(enumerate(hits))):  # the best on top
            if not hit.identical:
                _outline(picture, hit.query_outline, shown, _colour(number))
        return picture
    from cbir_dist.features.color_queries import parse_palette

    picture, left = Image.new("RGB", (_TILE, _TILE)), 0.0
    for color, share in zip(*parse_palette(query.colors), strict=True):
        picture.paste(tuple(color.tolist()), (round(left), 0, _TILE, _TILE))
        left += share * _TILE
    return picture


def _hit_picture(index: Index, hit: Hit, colour: str) -> Image.Image | None:
    try:
        picture = Image.open(io.BytesIO(index.thumbnail(hit.id, _TILE, hit.at))).convert("RGB")
    except CbirError:  # the original is offline
        return None
    if not hit.identical:
        _outline(picture, hit.outline, (0, 0, hit.width, hit.height), colour)
    return picture


def _outline(picture: Image.Image, points: Sequence[Point] | None, shown: Region, colour: str) -> None:
    """Draw a polygon, given in pixels of an original of which the picture shows this region."""
    if points:
        left, top, width, height = shown
        corners = [
            ((x - left) / width * (picture.width - 1), (y - top) / height * (picture.height - 1))
            for x, y in points
        ]
        ImageDraw.Draw(picture).line([*corners, corners[0]], colour, 3, joint="curve")


def _colour(number: int) -> str:
    return _MATCH_COLOURS[number % len(_MATCH_COLOURS)]


def _tile(
    sheet: Image.Image,
    corner: tuple[int, int],
    picture: Image.Image | None,
    title: str,
    name: str,
    colour: str,
) -> None:
    x, y = corner
    sheet.paste(_WELL, (x, y, x + _TILE, y + _TILE))
    if picture is not None:
        sheet.paste(picture, (x + (_TILE - picture.width) // 2, y + (_TILE - picture.height) // 2))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    name = printable(name)[-80:]
    while font.getlength(name) > _TILE:
        name = "..." + name[4:]
    draw.text((x, y + _TILE + 4), title, colour, font)
    draw.text((x, y + _TILE + 21), name, _DIM, font)
