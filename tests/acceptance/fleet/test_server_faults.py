"""Redis restarts, fails over, drops connections and fills up. Workers and clients carry on."""

import signal
import threading

import pytest
import redis

from tests.support.deployments import SentinelGroup, make_certificates, needs_sentinel, needs_tls
from tests.support.processes import wait_for
from tests.support.reviewer import allow

#: Never syncs, and so never delays a write: a killed process loses nothing.
WITH_DATA = ("--appendonly", "yes", "--appendfsync", "no")


def assert_serving(site, workers):
    assert site.safe_call().decision == "allow"
    assert site.reviewed_call().decision == "allow"
    assert [worker.poll() for worker in workers] == [None, None]
    site.assert_promises_kept()


@pytest.mark.parametrize("options", [WITH_DATA, ()], ids=["with its data", "without"])
def test_redis_restarts(make_site, options):
    site = make_site(*options)
    workers = site.fleet.start("rules", "llm")
    hasty = site.connect(site.host_url, timeout=0.5)
    site.safe_call()
    answer = threading.Event()
    site.model.default = allow(hold=answer)
    in_review = site.start_review()

    before = site.fleet.events()
    site.server.kill()
    if not options:
        site.verdicts.clear()  # Their events are gone with the data.
    given_up = site.safe_call(client=hasty)
    assert (given_up.decision, given_up.error_code) == ("ask", "DCAR_UNAVAILABLE")
    waiting = site.threads.submit(site.safe_call)
    answer.set()
    site.server.start()

    assert waiting.result(30).decision == "allow"
    assert in_review.result(30).decision == "allow"
    assert_serving(site, workers)
    assert (before[0] in site.fleet.events()) == bool(options)
    assert [e["requestId"] for e in site.fleet.events() if "by" in e] == [given_up.request_id]


def test_a_verdict_from_an_outage_is_delivered_by_the_hosts_next_process(make_site):
    site = make_site(review={"onError": "deny"})
    site.fleet.start("rules")
    site.safe_call()
    site.client.close()
    site.server.kill()
    site.verdicts.clear()
    with site.connect(site.host_url, timeout=0.2) as offline:
        assert site.safe_call(client=offline).decision == "deny"

    site.server.start()
    site.connect(site.host_url)
    site.assert_promises_kept()


@needs_tls
@needs_sentinel
def test_sentinel_fails_over_with_tls(make_site, tmp_path):
    site = make_site(server=SentinelGroup(tmp_path, make_certificates(tmp_path / "tls")))
    workers = site.fleet.start("rules", "llm")
    site.safe_call()
    answer = threading.Event()
    site.model.default = allow(hold=answer)
    in_review = site.start_review()
    site.server.wait_for_copy()

    site.server.fail_over()
    answer.set()
    assert in_review.result(30).decision == "allow"
    assert_serving(site, workers)


def test_connections_are_cut(make_site):
    site = make_site(review={"concurrency": 8})
    workers = site.fleet.start("rules", "llm")
    site.model.default = allow(delay=0.05)
    cuts = []

    def traffic(call):
        while len(cuts) < 12:
            call()

    callers = [site.threads.submit(traffic, c) for c in (site.safe_call, site.reviewed_call) * 4]
    try:
        for user in ("laptop", "worker") * 6:
            enough = len(site.verdicts) + 10
            wait_for(lambda n=enough: len(site.verdicts) >= n)
            cuts.append(site.server.redis.client_kill_filter(user=user))
    finally:
        cuts += [1] * 12
    for caller in callers:
        caller.result(60)

    assert all(cuts)
    assert [v for v in site.verdicts if v.decision != "allow"] == []
    assert_serving(site, workers)


def test_redis_goes_silent_without_closing_connections(make_site):
    site = make_site()
    workers = site.fleet.start("rules", "llm")
    hasty = site.connect(site.host_url, timeout=1)
    answer = threading.Event()
    site.model.default = allow(hold=answer)
    in_review = site.start_review()

    site.server.process.send_signal(signal.SIGSTOP)
    answer.set()
    given_up = site.threads.submit(site.safe_call, client=hasty).result(30)
    assert (given_up.decision, given_up.error_code) == ("ask", "DCAR_UNAVAILABLE")
    wait_for(lambda: all("redis_error" in worker.log.read_text() for worker in workers))
    site.server.process.send_signal(signal.SIGCONT)

    assert in_review.result(30).decision == "allow"
    assert_serving(site, workers)


def test_a_server_full_of_events_recovers_once_fewer_are_kept(make_site):
    site = make_site("--maxmemory", "8mb")
    site.fleet.start("rules")
    with pytest.raises(redis.OutOfMemoryError):
        while True:
            site.redis.xadd("dcar:audit", {"m": "x" * 50_000})
    site.server.redis.config_set("maxmemory", "7mb")
    site.fleet.configure(site.config | {"fleet": {"auditMaxEvents": 10}})
    assert site.safe_call().decision == "allow"


def test_redis_is_out_of_memory(make_site):
    site = make_site("--maxmemory-policy", "noeviction")
    workers = site.fleet.start("rules", "llm")
    answer = threading.Event()
    site.model.default = allow(hold=answer)
    in_review = site.start_review()

    site.server.redis.config_set("maxmemory", 1)
    refused = site.safe_call(client=site.connect(site.host_url, timeout=1.5))
    assert (refused.decision, refused.error_code) == ("ask", "DCAR_UNAVAILABLE")
    assert "maxmemory" in refused.reason
    answer.set()
    assert in_review.result(30).decision == "allow"  # A call that was taken still finishes.

    site.server.redis.config_set("maxmemory", 0)
    assert_serving(site, workers)
