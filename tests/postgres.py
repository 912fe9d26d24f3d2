"""A real PostgreSQL, and the means to run any test with its catalogs there (`pytest --postgres`)."""

import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg

PASSWORD = "s3cret/p@ss"


class Postgres:
    """It listens on a Unix socket and, if given a port, on loopback. Its data outlasts a kill."""

    def __init__(self, port=None, *settings):
        self.port, self._settings = port, settings
        self._as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(dir="/tmp"))
        (self.folder / "password").write_text(PASSWORD)
        if self._as_user:
            shutil.chown(self.folder, "nobody")
        # This locale sorts otherwise than by bytes, as that of most servers does.
        options = "--auth=scram-sha-256 --pwfile=password --username=cbir -E UTF8 --no-sync -D data"
        locale = "--locale-provider=icu", "--icu-locale=en-US", "--locale=C"
        command = ["initdb", *options.split(), *locale]
        subprocess.run(command, check=True, cwd=self.folder, stdout=subprocess.DEVNULL, **self._as_user)
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        listen = f"listen_addresses={'127.0.0.1' if self.port else ''}", f"port={self.port or 5432}"
        settings = [f"-c{setting}" for setting in (*listen, *self._settings)]
        for _ in range(300):  # after a kill, it refuses until its former processes have gone
            if getattr(self, "_process", None) is None or self._process.poll() is not None:
                with (self.folder / "log").open("a") as log:
                    command = ["postgres", "-D", "data", "-k", self.folder, *settings]
                    self._process = subprocess.Popen(command, cwd=self.folder, stderr=log, **self._as_user)
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            time.sleep(0.1)
        raise AssertionError((self.folder / "log").read_text())

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self._process.pid)
            server.send_signal(signal.SIGSTOP)
            for process in (*server.children(), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()

    def uri(self, database="postgres", port=None):
        host = "127.0.0.1" if self.port else quote(str(self.folder), safe="")
        return f"postgresql://cbir:{quote(PASSWORD, safe='')}@{host}:{port or self.port or 5432}/{database}"

    def run(self, sql, database="postgres"):
        with psycopg.connect(self.uri(database), autocommit=True) as db:
            cursor = db.execute(sql)
            return cursor.description and cursor.fetchall()

    def new_database(self):
        self.run(f"CREATE DATABASE {(name := f'db{time.monotonic_ns()}')}")
        return name


def _database(folder):
    return "db" + hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:20]


def redirect(server_uri, set_attribute=setattr):
    """Give every index folder that has no SQLite file a database of its own."""
    from cbir_dist.layout import Layout
    from cbir_dist.settings import Settings

    made = set()

    def layout(settings):
        if (name := _database(settings.index)) not in made:
            with psycopg.connect(f"{server_uri}postgres", autocommit=True) as db, suppress(psycopg.Error):
                db.execute(f"CREATE DATABASE {name}")
            made.add(name)
        plain = Layout(settings.index)
        return plain if plain.catalog.exists() else Layout(settings.index / ".cache", server_uri + name)

    set_attribute(Settings, "layout", property(layout))


@contextmanager
def catalogs_in_postgres(scratch):
    """In this process and in those that it starts. A copy of an index folder gets a copy of the database."""
    import pytest

    with Postgres(None, "fsync=off") as server, pytest.MonkeyPatch.context() as patch:

        def copytree(source, target, *args, real=shutil.copytree, **options):
            if isinstance(source, Path) and (source / ".cache").is_dir():
                name = _database(source)
                server.run(
                    f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
                )
                server.run(f"CREATE DATABASE {_database(target)} TEMPLATE {name}")
            return real(source, target, *args, **options)

        patch.setattr(shutil, "copytree", copytree)
        redirect(server.uri(""), patch.setattr)
        root = str(Path(__file__).parents[1])
        hook = f"import sys; sys.path.append({root!r}); from tests.postgres import redirect\n"
        hook += f"redirect({server.uri('')!r})"
        (scratch / "sitecustomize.py").write_text(hook)
        patch.setenv("PYTHONPATH", str(scratch))
        yield
