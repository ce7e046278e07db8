"""The finish script's guards, in races that real workers only meet by chance."""

import time

import pytest

from dcar_client.messages import Call
from dcar_client.settings import Settings
from dcar_client.verdict import Verdict
from dcar_worker.broker.calls import Authority
from dcar_worker.broker.intake import Entry
from dcar_worker.case import Case
from dcar_worker.review import Progress
from dcar_worker.workers.parts import Parts
from tests.support.fleet import Fleet
from tests.support.raw_host import RawHost

ALLOW = Verdict(decision="allow", risk="low")


@pytest.fixture
def parts(redis_server):
    parts = Parts("llm", redis_server.url, None)
    parts.presence.beat({"id": "test"}, 60_000)
    return parts


@pytest.fixture
def stored(redis_server, tmp_path):
    fleet = Fleet(tmp_path, redis_server.url)
    return lambda: [(event["decision"], event.get("errorCode")) for event in fleet.events()]


def new_case(parts, timeout_ms=60_000):
    call = Call.model_validate(RawHost(parts.server).call("deploy", context={}))
    settings = Settings.model_validate({"review": {"timeoutMs": timeout_ms}})
    return Case("local", call, "hash", settings, "digest", parts.presence.now_ms(), "UNKNOWN_TOOL")


def claimed(parts, token, timeout_ms=60_000):
    case = new_case(parts, timeout_ms)
    assert parts.calls.admit(Entry("local", "1-1", b""), case.call, case, 0, b"{}") == "waiting"
    claim = parts.reviews.claim(case.id, token, 0)
    return case, Authority("review", token, deadline_ms=claim.deadline_ms)


def finish(parts, case, authority, verdict=ALLOW):
    parts.finisher.finish(parts.finisher.ending(case, authority, verdict, Progress()))


def test_a_review_finishes_once(parts, stored):
    case, authority = claimed(parts, "mine")
    finish(parts, case, authority)
    finish(parts, case, authority, Verdict(decision="deny"))
    assert stored() == [("allow", None)]


def test_a_running_review_cannot_be_claimed(parts):
    case, _ = claimed(parts, "first")
    assert parts.reviews.claim(case.id, "second", 0) == "gone"


def test_a_worker_that_was_taken_over_can_neither_save_nor_finish(parts, stored):
    case, authority = claimed(parts, "first")
    assert parts.reviews.renew(case.id, "first", 0, '{"reviewAttempts":1}')
    parts.server.zadd("dcar:running", {case.id: 0})  # its lease lapses
    assert parts.reviews.claim(case.id, "second", 0).progress == b'{"reviewAttempts":1}'
    assert not parts.reviews.renew(case.id, "first", 0, "{}")
    finish(parts, case, authority)
    assert stored() == []


def test_a_reviews_allow_after_the_deadline_becomes_a_timeout(parts, stored):
    case, authority = claimed(parts, "mine", timeout_ms=1000)
    time.sleep(1.01)
    finish(parts, case, authority)
    assert stored() == [("ask", "DCAR_REVIEW_TIMEOUT")]


def test_a_rules_allow_after_the_deadline_becomes_a_failure(parts, stored):
    authority = Authority("rules", 0, Entry("local", "1-1", b""), deadline_ms=1)
    parts.finisher.finish(parts.finisher.allowed_by_rule(new_case(parts), authority))
    assert stored() == [("ask", "DCAR_UNAVAILABLE")]


def test_a_sweeper_cannot_finish_a_call_that_has_moved_on(parts, stored):
    case, authority = claimed(parts, "mine")
    finish(parts, case, Authority("sweeper", authority.deadline_ms - 1), Verdict(decision="ask"))
    assert stored() == []


def test_without_its_event_there_is_no_verdict(parts):
    case, authority = claimed(parts, "mine")
    parts.server.set("dcar:audit", "not a stream")
    with pytest.raises(Exception, match="WRONGTYPE"):
        finish(parts, case, authority)
    replies = parts.server.xrange(f"dcar:reply:local:{case.call.client}")
    assert [b'"accepted"' in fields[b"m"] for _, fields in replies] == [True]
    assert not parts.server.exists(f"dcar:done:{case.id}")
