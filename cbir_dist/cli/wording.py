"""What the tables, the contact sheet and the gallery all say."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from cbir_dist.queries import Palette, Query, Words
from cbir_dist.results import Copy, DuplicateGroup, Hit
from cbir_dist.text import counted, size_text


def query_name(query: Query) -> str:
    """As it was typed."""
    if isinstance(query, Palette):
        return " ".join(query.colors)
    if isinstance(query, Words):
        return query.text if query.image is None else f"{query_name(query.image)} + {query.text}"
    return "-" if isinstance(query, bytes) else str(query)


def match_text(hit: Hit) -> str:
    if hit.identical:
        return "identical"
    return f"verified, {hit.inliers} points" if hit.verified else "similar"


def place_text(hit: Hit) -> str:
    """Such as "1:02.4" or "page 3". Empty for a photo."""
    if hit.time is None:
        return f"page {hit.page}" if hit.page else ""
    minutes, seconds = divmod(round(hit.time, 1), 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours}:{minutes:02d}:{seconds:04.1f}" if hours else f"{minutes}:{seconds:04.1f}"


def meta_text(meta: Mapping[str, Any]) -> str:
    return json.dumps(meta, ensure_ascii=False)


def relation_text(copy: Copy) -> str:
    return ", ".join(copy.relation) + (" (outside)" if copy.id is None else "")


def verdict(copy: Copy) -> str:
    """Whether the file can go: spare, keep or unconfirmed."""
    if copy.spare:
        return "spare"
    return "keep" if copy.confirmed or "best" in copy.relation else "unconfirmed"


def summary(groups: Sequence[DuplicateGroup]) -> str:
    if not groups:
        return "No duplicates."
    verdicts = [verdict(copy) for group in groups for copy in group.members[1:]]
    spare, kept, unconfirmed = map(verdicts.count, ("spare", "keep", "unconfirmed"))
    text = f"{counted(len(groups), 'group')}, {counted(spare, 'spare file')}"
    text += f": `cbir reclaim` would free {_freed(groups)}." if spare else "."
    if kept:
        text += f" {counted(kept, 'other file')} should be kept."
    if unconfirmed:
        text += f" {counted(unconfirmed, 'file')} could not be confirmed."
    return text


def summary_against(groups: Sequence[DuplicateGroup], compared: int) -> str:
    """Only a spare file is already in the index. A crop, a better copy or another shot is not."""
    if not compared:
        return "No file was compared."
    had = sum(copy.spare for group in groups for copy in group.members if copy.id is None)
    text = f"The index already has {had:,} of the {counted(compared, 'file')} compared"
    text += f" ({_freed(groups)})." if had else "."
    if others := len(groups) - had:
        text += f" For {others:,} it has only a lesser copy, another version or an unconfirmed match."
    return text


def _freed(groups: Sequence[DuplicateGroup]) -> str:
    return size_text(sum(group.reclaimable_bytes for group in groups))
