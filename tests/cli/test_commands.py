import os
import pty
import subprocess
import sys
from importlib.metadata import version

import pytest
from PIL import Image
from typer.testing import CliRunner

from cbir_dist.cli import app
from cbir_dist.layout import Layout
from tests.commands import CBIR, cbir, cbir_json
from tests.pictures import jpeg, picture, write_pictures


def test_search_in_indexes_a_folder_says_so_and_searches_only_there(index_folder, tmp_path):
    first, second = write_pictures(tmp_path.resolve() / "more", [7000, 7001])
    done = cbir("search", "more/7000.jpg", "--in", "more", "--index", index_folder, cwd=tmp_path)
    assert "2 added" in done.stderr and "as a source" in done.stderr
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["path", str(first), str(second)]


@pytest.mark.slow
def test_search_in_a_removed_folder_answers_and_brings_nothing_back(index, index_folder, tmp_path):
    query, _ = write_pictures(tmp_path.resolve() / "private", [7000, 7001])
    index.sync(query.parent)
    index.remove(query.parent)
    (scratch := tmp_path / "scratch").mkdir()
    env = {"TMPDIR": str(scratch)}
    done = cbir("search", query, "--in", query.parent, "--index", index_folder, env=env)
    assert "stays out" in done.stderr and done.stdout.splitlines()[1].endswith(str(query))
    assert (index.status().images, os.listdir(scratch), "as a source" in done.stderr) == (48, [], False)


@pytest.mark.sqlite
def test_search_in_an_index_that_cannot_be_written_to_answers(index_folder, photos, monkeypatch):
    monkeypatch.setattr(Layout, "writable", lambda _: False)  # modes do not stop root
    before = (index_folder / "catalog.sqlite").read_bytes()
    command = ["search", photos / "1.jpg", "--in", photos, "--index", index_folder]
    done = CliRunner().invoke(app, list(map(str, command)))
    assert done.exit_code == 0 and "as it stands" in done.stderr and "identical" in done.stdout
    assert (index_folder / "catalog.sqlite").read_bytes() == before


def test_json_has_the_documented_shape(index_folder, photos):
    env = {"CBIR_INDEX": str(index_folder)}
    zeros = dict.fromkeys(["added", "updated", "moved", "missing", "failed"], 0)
    assert cbir_json("index", env=env) == [zeros | {"unchanged": 48}]
    assert cbir_json("remove", photos / "0.jpg", env=env) == [{"removed": 1}]
    (status,) = cbir_json("status", env=env)
    assert (status["images"], status["failed"]) == (47, 0) and status["clusters"] > 1
    queries = [str(photos / "1.jpg"), str(photos / "2003.jpg")]
    lines = cbir_json("search", *queries, "-k", 3, env=env)
    assert [(line["query"], line["hits"][0]["path"], len(line["hits"])) for line in lines] == [
        (query, query, 3) for query in queries
    ]


def test_version_names_the_installed_release():
    assert cbir("--version").stdout == f"cbir-dist {version('cbir-dist')}\n"


def test_one_bad_query_spoils_no_other(built, photos, tmp_path):
    (unrelated,) = write_pictures(tmp_path, [9000])
    done = cbir("search", unrelated, tmp_path / "absent.jpg", photos / "1.jpg", "--index", built, code=1)
    assert "No confirmed match" in done.stdout and "identical" in done.stdout
    assert len(done.stderr.splitlines()) == 1 and "absent.jpg" in done.stderr


@pytest.mark.slow
def test_awkward_names_are_exact_in_json_and_harmless_on_a_terminal(index_folder, tmp_path):
    (folder := tmp_path.resolve() / "odd").mkdir()
    name = "[bold]a\n\x1b[2J'\"é" + (os.fsdecode(b"\xff") if sys.platform == "linux" else "")
    (good := folder / f"{name}.jpg").write_bytes(jpeg(picture(7000)))
    (folder / f"{name} bad.jpg").write_bytes(b"")
    where = "--index", index_folder
    shown = [cbir("search", good, "--in", folder, *where), cbir("status", *where)]
    for text in (shown[0].stdout, shown[0].stderr, shown[1].stdout):
        assert "[bold]a\\n\\x1b[2J" in text and "\x1b" not in text
    assert cbir_json("search", good, *where)[0]["hits"][0]["path"] == str(good)


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["status", "--index", "nowhere"], 1, "cbir index FOLDER"),
        (["search", "a.jpg", "--index", "nowhere"], 1, "cbir index FOLDER"),
        (["index", "empty", "--index", "nowhere"], 1, "empty"),
        (["index", "absent", "--index", "nowhere"], 1, "absent"),
        (["search", "absent.jpg", "--in", ".", "--index", "nowhere"], 1, "absent.jpg"),
        (["search"], 2, "--color"),
        (["search", "a.jpg", "-k", "0"], 2, "k must be"),
        (["search", "a.jpg", "--region", "1,2"], 2, "X,Y,W,H"),
        (["index", ".", "--recipe", "nope", "--index", "nowhere"], 2, "nope"),
        (["index", ".", "--workers", "0"], 2, "workers"),
        (["status", "--config", "absent.toml"], 2, "absent.toml"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(tmp_path, args, code, words):
    (tmp_path / "empty").mkdir()
    done = cbir(*args, code=code, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert words in line and not done.stdout
    assert os.listdir(tmp_path) == ["empty"]


@pytest.mark.slow
def test_a_sheet_replaces_an_earlier_sheet_and_never_a_photo(built, photos, tmp_path):
    sheet, (photo,) = tmp_path / "sheet.png", write_pictures(tmp_path, [1])
    cbir("search", photos / "1.jpg", "-k", 2, "--sheet", sheet, "--index", built)
    with Image.open(sheet) as small:
        cbir("search", "--color", "navy", "-k", 5, "--sheet", sheet, "--index", built)
        with Image.open(sheet) as large:
            assert large.width > small.width
    cbir("search", photo, "--sheet", photo, "--index", built, code=2)
    assert photo.read_bytes() == jpeg(picture(1))


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_rate_and_time_left(index_folder, tmp_path):
    write_pictures(tmp_path / "more", range(7000, 7020))
    ours, theirs = pty.openpty()
    command = [CBIR, "index", tmp_path / "more", "--index", index_folder]
    with subprocess.Popen(command, stderr=theirs, stdout=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"20 added" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"Encoding" in shown and b"/s" in shown and b" left" in shown


@pytest.mark.parametrize(
    ("args", "unloaded"),
    [
        (["--help"], "numpy pydantic"),
        (["status"], "numpy pymilvus"),
        (["index"], "ray pymilvus numba sklearn"),
        (["search", "PHOTO"], "ray sklearn onnxruntime pandas requests faiss scipy.linalg"),
    ],
)
@pytest.mark.sqlite
def test_commands_load_only_what_they_need(index_folder, photos, args, unloaded):
    args = [photos / "1.jpg" if arg == "PHOTO" else arg for arg in args]
    log = cbir(*args, env={"PYTHONPROFILEIMPORTTIME": "1", "CBIR_INDEX": str(index_folder)}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded and not loaded & set(unloaded.split())
