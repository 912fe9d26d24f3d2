"""Shots that are nearly one picture, such as the frames of a burst. They leak as copies do."""

from collections.abc import Iterator
from itertools import compress

import cv2
import numpy as np

from cbir_dist.catalog.features import in_blocks
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.model.encoding import unpack_thumbnail
from cbir_dist.search.correlation import Pyramid
from cbir_dist.search.significance import evidence_needed, examine
from cbir_dist.search.verification import match
from cbir_dist.workers.threads import in_threads

_NEIGHBOURS = 3
_LEAST_COSINE = 0.55
_SAME_COLOURS = 0.8  # A cosine of palettes: one product in two colours is two pictures.
_LEAST_OVERLAP, _ROUGH_OVERLAP = 0.75, 0.68  # Of each frame.
_LEAST_CORRELATION = 0.9


def near_identical(table: PictureTable) -> Iterator[tuple[str, str]]:
    """Pairs of hashes whose pictures overlap almost wholly, and agree there."""
    everything, pairs = np.arange(len(table)), set[tuple[int, int]]()
    table.progress.start("Looking for near-identical shots", len(table))
    for rows in in_blocks(everything):
        nearest = table.nearest("fusion", table.vectors("fusion", rows), rows, everything, _NEIGHBOURS)
        for row, column in np.argwhere((nearest.scores >= _LEAST_COSINE) & (nearest.ids >= 0)):
            a, b = int(rows[row]), int(nearest.ids[row, column])
            pairs.add((min(a, b), max(a, b)))
        table.progress.advance(len(rows))
    table.progress.start("Comparing shots", len(pairs))
    for block in in_blocks(np.array(sorted(pairs), np.int64).reshape(-1, 2)):
        for a, b in _alike(table, block):
            first, second = sorted((table.hashes[a], table.hashes[b]))
            if (first, second) not in table.dismissed:
                yield first.hex(), second.hex()
        table.progress.advance(len(block))


def _alike(table: PictureTable, pairs: np.ndarray) -> list[list[int]]:
    palettes = (table.vectors("palette", side) for side in pairs.T)
    pairs = pairs[np.einsum("ij,ij->i", *palettes) >= _SAME_COLOURS]
    sides = (table.snapshot.features.keypoints_and_thumbnails(table.pictures[side]) for side in pairs.T)
    found = in_threads(lambda pair: _agree(pair[0], pair[1], len(table)), list(zip(*sides, strict=True)))
    return list(compress(pairs.tolist(), found))


def _agree(first: tuple[bytes, bytes], second: tuple[bytes, bytes], pictures: int) -> bool:
    """Each side is a picture's stored keypoints and thumbnail."""
    own, other = unpack_keypoints(first[0]), unpack_keypoints(second[0])
    # The rough transform rules most pairs out, for a fraction of the time that their pixels would take.
    rough = match(own, other)
    shift = np.abs(rough.transform[:2] @ (0.5, 0.5, 1) - 0.5).max()
    area = abs(np.linalg.det(rough.transform))
    if not rough.inliers or shift > 1 - _ROUGH_OVERLAP or not _ROUGH_OVERLAP < area < 1 / _ROUGH_OVERLAP:
        return False
    needed = evidence_needed(pictures, own.points.shape[1])
    verdict = examine(own, Pyramid(unpack_thumbnail(first[1])), other, second[1], needed)
    if not verdict.significant or verdict.template or verdict.correlation.overall < _LEAST_CORRELATION:
        return False
    return min(cv2.contourArea(region) for region in verdict.regions) >= _LEAST_OVERLAP
