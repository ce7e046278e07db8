import pytest

from tests.support.deployments import SecuredServer


@pytest.fixture
def secured(tmp_path):
    with SecuredServer(tmp_path / "redis") as server:
        yield server
