import csv
import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from cbir_dist import Index
from cbir_dist.audit.samples import read_data_set
from cbir_dist.errors import NotFoundError, SourceError, UsageError
from cbir_dist.progress import Progress
from tests.audit.conftest import MARKUP
from tests.commands import cbir_here
from tests.pictures import jpeg, picture, write_pictures

GUIDE = Path(__file__).parents[2] / "docs" / "training-set.md"


def named(findings, root):
    return {(f.kind, *(str(Path(path).relative_to(root)) for path in f.paths)) for f in findings}


def test_each_planted_fault_is_found_and_nothing_else(audited, data_set):
    _, findings = audited
    assert named(findings, data_set) == {
        ("leak", "train/sea/3.jpg", f"test/sea/{MARKUP}"),
        ("label conflict", "train/=forest/4.jpg", "train/sea/4.jpg"),
        ("duplicate", "train/sea/5 again.jpg", "train/sea/5.jpg"),
        ("unreadable", "train/sea/broken.jpg"),
        *((kind, f"train/sea/{kind}.jpg") for kind in ("blank", "dark", "blurred", "tiny")),
        ("outlier", "train/sea/wrong.jpg"),
    }
    leak = findings[0]
    assert leak.reason == "One photo is in train and test."
    assert [(s.split, s.label, s.relation) for s in leak.samples] == [
        ("train", "sea", ()),
        ("test", "sea", ("resized",)),
    ]
    assert "It looks more like =forest." in [finding.reason for finding in findings]


@pytest.mark.slow
def test_the_table_json_csv_and_gallery_tell_the_same(audited, data_set, tmp_path):
    folder, findings = audited
    command, paths = ("audit", data_set, "--index", folder), [path for f in findings for path in f.paths]
    lines = cbir_here(*command, "--json", "--html", tmp_path / "a.html").stdout.splitlines()
    assert named(findings, data_set) == {
        (
            line["kind"],
            *sorted((os.path.relpath(p, data_set) for p in line["paths"]), key=lambda p: p[:2] == "te"),
        )
        for line in map(json.loads, lines)
    }
    page = (tmp_path / "a.html").read_text()
    assert page.count("<img ") == len(paths) - 1 and "broken.jpg" in page and MARKUP not in page
    rows = list(csv.DictReader(io.StringIO(cbir_here(*command, "--csv").stdout)))
    assert sorted(row["path"] for row in rows) == sorted(paths)
    assert {row["label"] for row in rows} == {"sea", "'=forest"}
    table = cbir_here(*command)
    assert all(path in table.stdout for path in paths) and "9 findings: leak 1," in table.stderr


def test_wrong_usage_is_refused_before_any_work(audited, data_set, tmp_path):
    (page := tmp_path / "mine.html").write_text("my own page")
    for flags in (["--json", "--csv"], ["--html", page], ["--label", "colour"]):
        with pytest.raises(UsageError):
            cbir_here("audit", "--index", audited[0], *flags)
    with Index(audited[0]) as index:
        with pytest.raises(SourceError):
            index.audit(tmp_path / "absent")
        with pytest.raises(NotFoundError):
            index.audit_indexed([str(tmp_path)])
        with pytest.raises(UsageError):
            index.audit([data_set])


@pytest.mark.slow
def test_metadata_gives_splits_and_labels_and_offline_files_are_no_junk(emptied, tmp_path):
    class Notes(Progress):
        def note(self, message):
            notes.append(message)

    notes, root, emptied.progress = [], tmp_path.resolve(), Notes()
    write_pictures(root / "disk", [1, 2])
    (root / "all.csv").write_text(
        "key,path,split,Label,size\na,disk/1.jpg,fit,0,S\nb,disk/1.jpg,score,1,S\nc,disk/2.jpg,fit,0,L\n"
    )
    emptied.sync(root / "all.csv")
    emptied.add(jpeg(picture(3) // 8), key="upload")
    (root / "disk").rename(root / "unplugged")

    def keys(**options):
        findings = emptied.audit_indexed(**options)
        return [(finding.kind, *(sample.key for sample in finding.samples)) for finding in findings]

    assert keys(folders=[]) == [("leak", "a", "b"), ("label conflict", "a", "b"), ("dark", "upload")]
    assert keys(folders=[str(root / "all.csv")], label="size") == [("leak", "a", "b")]
    assert any(note.startswith("Not checked for junk: 2 pictures") for note in notes)


@pytest.fixture(scope="module")
def layouts(tmp_path_factory, built):
    root = tmp_path_factory.mktemp("layouts").resolve()
    files = "a/x/seg_train/cat/images/1 a/x/seg_train/dog/images/2 a/x/seg_train/3 a/x/seg_test/cat/4"
    files += " a/x/seg_pred/images/5 b/contest/6 b/latest/7"
    for name in files.split():
        write_pictures((root / name).parent, [int(name[-1])])
    with Index(shutil.copytree(built, root / "index", ignore=shutil.ignore_patterns("run"))) as index:
        index.sync(root / "a", root / "b")
        yield root, index


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("a", "seg_train/cat seg_train/dog seg_train/None seg_test/cat seg_pred/None"),
        ("b", "b/contest b/latest"),
        ("a/x a/x/seg_train", "seg_train/cat seg_train/dog seg_train/None x/seg_test x/seg_pred"),
        ("a/x/seg_train/cat a/x/seg_test/cat", "seg_train/cat/None seg_test/cat/None"),
    ],
)
def test_splits_and_labels_come_from_the_folders(layouts, folders, expected):
    root, index = layouts
    with index._own_snapshot() as snapshot:
        members = read_data_set(snapshot, [str(root / folder) for folder in folders.split()], None).members
    samples = sorted((member.sample for member in members), key=lambda sample: Path(sample.path).name)
    assert [f"{sample.split}/{sample.label}" for sample in samples] == expected.split()


@pytest.mark.slow
def test_the_guide_leaves_a_clean_training_set(audited, data_set, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(data_set)
    shutil.copytree(audited[0], "data-index", ignore=shutil.ignore_patterns("run"))
    for language, code in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.S):
        if language == "python":
            exec(code, {})
        for program, *words in map(shlex.split, code.splitlines()) if language == "sh" else ():
            if program == "export":
                monkeypatch.setenv(*words[0].split("="))
            elif words[-2] == ">":
                Path(words[-1]).write_text(cbir_here(*words[:-2]).stdout)
            else:
                cbir_here(*words)
    assert len(Path("train.csv").read_text().splitlines()) == 1 + 27
    assert {row["kind"] for row in csv.DictReader(Path("left.csv").read_text().splitlines())} == {"outlier"}


def test_frames_of_a_burst_leak_though_they_are_no_copies_and_another_colour_does_not(emptied, tmp_path):
    scene, shirt = picture(7000, 340, 250), picture(8000, 320, 240)
    frames = {"train/a": scene[:240, :320], "test/a": scene[8:248, 14:334], "train/b": shirt}
    for name, pixels in (frames | {"test/b": shirt[..., [2, 1, 0]]}).items():
        (path := tmp_path / f"{name}.jpg").parent.mkdir(exist_ok=True)
        path.write_bytes(jpeg(pixels))
    (leak,) = emptied.audit(tmp_path / "train", tmp_path / "test")
    assert named([leak], tmp_path.resolve()) == {("leak", "train/a.jpg", "test/a.jpg")}
    assert ("another shot",) in [sample.relation for sample in leak.samples] and not emptied.duplicates()
    emptied.dismiss(leak.paths)
    assert emptied.audit(tmp_path / "train", tmp_path / "test") == []


def test_an_audit_of_the_whole_index_uses_the_candidates_that_duplicates_found(index):
    stages = []
    index.progress.start = lambda stage, total=None: stages.append(stage)
    index.duplicates()
    index.audit()
    assert "Looking for junk" in stages and stages.count("Matching keypoints") == 1
