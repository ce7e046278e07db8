"""DSH starts slowly, so a module's tests share one process, each in a session of its own."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.gated_dsh import Service, Site


@pytest.fixture(scope="module")
def shared_service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def service(shared_service):
    shared_service.forget()
    return shared_service


@pytest.fixture
def reviewer(service):
    return service.reviewer


@pytest.fixture(scope="module")
def site(shared_service):
    """Outside the temp roots, where the rules and DSH's sandbox would allow any write."""
    directory = Path(tempfile.mkdtemp(dir="/var/tmp", prefix="dcar-test-")).resolve()
    yield Site(directory, shared_service.url).install("--default")
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def rows():
    """The user's own patch rows. A module can override this."""
    return []


@pytest.fixture(scope="module")
def shared_dsh(site, rows):
    with site.start(*rows) as dsh:
        yield dsh


@pytest.fixture
def dsh(shared_dsh, service):
    shared_dsh.open_session()
    shared_dsh.approval = None
    return shared_dsh


@pytest.fixture
def configure(dsh):
    """Changes the plugin's row in the running DSH, for one test."""
    yield dsh.update_row
    dsh.update_row(config=None, disabled=None)


@pytest.fixture
def work(site):
    return site.workspace
