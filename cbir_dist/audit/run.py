"""The audit, as `Index` calls it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from cbir_dist.audit.copies import copy_findings
from cbir_dist.audit.inspection import pixel_faults
from cbir_dist.audit.junk import Fault, size_fault
from cbir_dist.audit.outliers import LEAST_CLASS, find_outliers
from cbir_dist.audit.samples import Member, read_data_set
from cbir_dist.audit.shots import near_identical
from cbir_dist.catalog.selection import Selection
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.duplicates.finder import find_duplicates
from cbir_dist.progress import Progress
from cbir_dist.results import Finding, FindingKind, Sample
from cbir_dist.search.snapshot import Snapshot


def audit(
    snapshot: Snapshot, folders: Sequence[str], label: str | None, timeout: float, progress: Progress
) -> list[Finding]:
    """The findings kind by kind, and outliers from the oddest down. `timeout` is the seconds for one file."""
    data = read_data_set(snapshot, folders, label)
    members, findings = data.members, [Finding("unreadable", why, (sample,)) for sample, why in data.failed]
    if members:
        faults = _faults(snapshot, members, timeout, progress)
        findings += [
            Finding(fault.kind, fault.reason, (member.sample,), fault.score)
            for member in members
            if (fault := faults.get(member.picture))
        ]
        blank = {picture for picture, fault in faults.items() if fault.kind == "blank"}  # these are no photos
        files, pictures = np.array([(member.sample.id, member.picture) for member in members]).T
        among = Selection(np.zeros_like(files), files, pictures)
        groups = find_duplicates(snapshot, "photo", None, among, timeout, progress)
        shots = (
            near_identical(PictureTable(snapshot, progress, among))
            if snapshot.generation.has_keypoints
            else ()
        )
        findings += copy_findings(
            (member for member in members if member.picture not in blank), groups, shots
        )
        progress.start("Looking for outliers")
        disputed = {s.id for found in findings if found.kind == "label conflict" for s in found.samples}
        sound = [m for m in members if m.picture not in faults and m.sample.id not in disputed]
        findings += _outliers(snapshot, sound)
    return sorted(findings, key=lambda finding: get_args(FindingKind).index(finding.kind))


def _faults(
    snapshot: Snapshot, members: list[Member], timeout: float, progress: Progress
) -> dict[int, Fault]:
    sizes = {member.picture: (member.width, member.height) for member in members}
    usual = float(np.median([width * height for width, height in sizes.values()])) ** 0.5
    tiny = {picture: fault for picture, size in sizes.items() if (fault := size_fault(*size, usual))}
    return tiny | pixel_faults(snapshot, sorted(sizes.keys() - tiny.keys()), timeout, progress)


def _outliers(snapshot: Snapshot, members: list[Member]) -> Iterator[Finding]:
    """A class is judged across all splits. Files with the same bytes and label count once."""
    samples: defaultdict[tuple[str, int], list[Sample]] = defaultdict(list)
    for member in sorted(members, key=lambda member: member.hash):  # so that names and ids change nothing
        if member.sample.label:
            samples[member.sample.label, member.picture].append(member.sample)
    sizes = Counter(label for label, _ in samples)
    if not (rows := [row for row in samples if sizes[row[0]] >= LEAST_CLASS]):
        return
    labels = sorted({label for label, _ in rows})
    numbers = {label: number for number, label in enumerate(labels)}
    classes, pictures = np.array([(numbers[label], picture) for label, picture in rows]).T
    found = find_outliers(lambda some: snapshot.features.vectors("fusion", pictures[some]), classes)
    for outlier in sorted(found, key=lambda outlier: -outlier.score):
        own, other = rows[outlier.row][0], outlier.likelier
        reason = (
            f"It is unlike the rest of {own}." if other is None else f"It looks more like {labels[other]}."
        )
        for sample in samples[rows[outlier.row]]:
            yield Finding("outlier", reason, (sample,), round(outlier.score, 1))
