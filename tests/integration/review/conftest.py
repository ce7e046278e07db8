import pytest

from tests.support.reviewer import ScriptedReviewer


@pytest.fixture
def model():
    with ScriptedReviewer() as reviewer:
        yield reviewer


@pytest.fixture(params=["chat", "messages"])
def protocol(request):
    return request.param
