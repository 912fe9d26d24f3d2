import os
import shutil
import signal

import pytest

from cbir_dist import Index
from tests.pictures import write_pictures

SEEDS = [kind * 1000 + number for kind in range(4) for number in range(12)]


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Keep every index's catalog in PostgreSQL.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--postgres"):
        items[:] = [item for item in items if not item.get_closest_marker("sqlite")]


@pytest.fixture(scope="session", autouse=True)
def _engine(request, tmp_path_factory):
    if not request.config.getoption("--postgres"):
        yield
        return
    from tests.postgres import catalogs_in_postgres

    with catalogs_in_postgres(tmp_path_factory.mktemp("hook")):
        yield


@pytest.fixture(scope="session", autouse=True)
def _commands_hear_ctrl_c():
    """A shell's background job ignores SIGINT, and so would every command that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_outside(tmp_path_factory):
    """A test must never reach the developer's own index or servers."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CBIR_")]:
            patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles the package again
        patch.setenv("CBIR_INDEX", str(tmp_path_factory.mktemp("default") / "index"))
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """48 pictures, `<seed>.jpg`. Shared, so never change them."""
    folder = tmp_path_factory.mktemp("photos").resolve()
    write_pictures(folder, SEEDS)
    return folder


@pytest.fixture(scope="session")
def built(tmp_path_factory, photos):
    """The folder of a closed index of `photos`. Shared, so never write to it."""
    folder = tmp_path_factory.mktemp("built") / "index"
    with Index(folder) as index:
        index.sync(photos)
    return folder


@pytest.fixture
def index_folder(built, tmp_path):
    """A copy of `built` to change. Adding a few pictures to it is quick, as its model is learned."""
    return shutil.copytree(built, tmp_path / "index", ignore=shutil.ignore_patterns("run"))


@pytest.fixture
def index(index_folder):
    with Index(index_folder) as index:
        yield index


@pytest.fixture
def emptied(index, photos):
    """An index with a learned model and no entry."""
    index.remove(photos)
    return index
