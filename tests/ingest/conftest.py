import os
from pathlib import Path

import pytest

# Loaded at the start of every worker. It logs each decode, and lets a file's last bytes make trouble.
_HOOK = """
import os, time
import cbir_dist.images.decode as decoding
import cbir_dist.sources.read as reading
from cbir_dist.errors import ReadError

def decode(data, *args, real=decoding.decode):
    with open({log!r}, "a") as log:
        print(os.getpid(), file=log)
    if data.endswith(b"CRASH"):
        os.kill(os.getpid(), 11)
    if data.endswith(b"HANG"):
        time.sleep(1000)
    if data.endswith(b"KILL ONCE") and not os.path.exists({log!r} + ".killed"):
        open({log!r} + ".killed", "w").close()
        os.kill(os.getpid(), 9)
    return real(data, *args)

def read_indexed(path, *args, real=reading.read_indexed):
    if os.path.exists(path + ".flaky"):
        raise ReadError("Input/output error.")
    return real(path, *args)

decoding.decode, reading.read_indexed = decode, read_indexed
"""


@pytest.fixture
def decodes(tmp_path, monkeypatch):
    """Returns a function that lists the process of each decode since it was last called."""
    folder, log = tmp_path / "hook", tmp_path / "decodes"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(_HOOK.format(log=str(log)))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def since():
        log.touch()
        pids = log.read_text().split()
        log.unlink()
        return pids

    return since


@pytest.fixture
def unreadable(monkeypatch):
    """Returns a set of folders that cannot be listed. Modes would not do: they do not stop root."""
    folders, real = set(), os.scandir

    def scandir(path="."):
        if not isinstance(path, int) and Path(os.fsdecode(path)) in folders:
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    return folders
