from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from dcar_client import Client
from tests.support.deployments import SecuredServer, add_host
from tests.support.fleet import Fleet
from tests.support.processes import wait_for
from tests.support.promises import audit_mismatches, leftovers, settle
from tests.support.reviewer import ScriptedReviewer


class Site:
    """A secured server, workers on their own ACL, a scripted model, and a host called "laptop"."""

    def __init__(self, stack, directory, server, review, **config):
        self._stack = stack
        self.workspace = directory / "workspace"
        self.workspace.mkdir()
        self.server = stack.enter_context(server)
        self.model = stack.enter_context(ScriptedReviewer())
        self.config = self.model.config(**review) | config
        self.fleet = stack.enter_context(Fleet(directory / "fleet", server.worker_url, self.config))
        self.redis = self.fleet.redis
        self.threads = stack.enter_context(ThreadPoolExecutor(64))
        self.host_url = add_host(server.url, "laptop")
        self.client = self.connect(self.host_url)
        self.verdicts = []

    def connect(self, url, timeout=30):
        """By default patient enough for a loaded test machine."""
        return self._stack.enter_context(Client(url, timeout=timeout))

    def decide(self, tool, arguments, client=None, **options):
        client = client or self.client
        verdict = client.decide(tool, arguments, workspace=self.workspace, **options)
        self.verdicts.append(verdict)
        return verdict

    def safe_call(self, **options):
        return self.decide("write", {"file_path": "a.txt", "content": "x"}, **options)

    def reviewed_call(self, **options):
        return self.decide("bash", {"command": "make deploy"}, **options)

    def start_review(self, **options):
        """Returns the call's future once the model has its request."""
        before = len(self.model.requests)
        future = self.threads.submit(self.reviewed_call, **options)
        wait_for(lambda: len(self.model.requests) > before or future.done(), what="a review")
        assert len(self.model.requests) > before, future.result()
        return future

    def assert_promises_kept(self):
        assert settle(lambda: audit_mismatches(self.verdicts, self.fleet.events())) == []
        assert settle(lambda: leftovers(self.redis)) == []


@pytest.fixture
def make_site(tmp_path):
    """`review` has that section's fields; other keywords are whole sections of the config."""
    with ExitStack() as stack:

        def make(*redis_options, server=None, review=None, **config):
            server = server or SecuredServer(tmp_path / "redis", *redis_options)
            return Site(stack, tmp_path, server, review or {}, **config)

        yield make
