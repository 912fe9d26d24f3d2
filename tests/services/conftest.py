import pytest

from tests.pictures import write_pictures
from tests.services.namespace import require_loopback_only


@pytest.fixture(scope="module", autouse=True)
def _loopback_only():
    require_loopback_only()


@pytest.fixture(scope="package")
def many(tmp_path_factory):
    """Enough small pictures for Ray to be used. Shared, so never change them."""
    return write_pictures(tmp_path_factory.mktemp("many").resolve(), range(600), width=64, height=48)
