"""Workers, models and clients die, freeze and misbehave. Every call still gets one verdict."""

import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support.processes import wait_for
from tests.support.reviewer import Answer, allow, deny

TAKEOVER_S = 10


def freeze_mid_batch(site, worker):
    """Stops the worker at a moment when it holds several calls that it has not finished."""

    def caught():
        worker.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        if site.redis.xpending("dcar:in:laptop", "rules")["pending"] > 1:
            return True
        worker.send_signal(signal.SIGCONT)
        return False

    stop = threading.Event()

    def traffic():
        while not stop.is_set():
            site.safe_call()

    site.safe_call()
    callers = [site.threads.submit(traffic) for _ in range(16)]
    try:
        wait_for(caught, timeout=60, what="a batch")
    finally:
        stop.set()
    return callers


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rule_worker_stops_mid_batch(make_site, fault):
    site = make_site()
    (first,) = site.fleet.start("rules")
    callers = freeze_mid_batch(site, first)
    first.send_signal(fault)
    (second,) = site.fleet.start("rules")
    wait_for(lambda: all(caller.done() for caller in callers), timeout=TAKEOVER_S)

    if fault == signal.SIGSTOP:  # It wakes, and finishes its stale batch a second time.
        second.kill()
        first.send_signal(signal.SIGCONT)
        site.safe_call()
    assert {verdict.decision for verdict in site.verdicts} == {"allow"}
    site.assert_promises_kept()


def test_an_llm_worker_is_killed_mid_review(make_site):
    site = make_site()
    _, first = site.fleet.start("rules", "llm")
    site.model.script(allow(hold=threading.Event()))
    call = site.start_review()
    site.fleet.start("llm")
    first.kill()

    verdict = call.result(TAKEOVER_S)
    assert (verdict.decision, verdict.error_code) == ("allow", None)
    assert len(site.model.requests) == 2
    site.assert_promises_kept()


def test_an_llm_worker_paused_past_its_lease_cannot_overrule_its_successor(make_site):
    site = make_site(review={"onDeny": "deny"})
    _, first = site.fleet.start("rules", "llm")
    stale, fresh = threading.Event(), threading.Event()
    site.model.script(allow(hold=stale), deny(hold=fresh))
    call = site.start_review()
    (second,) = site.fleet.start("llm")
    first.send_signal(signal.SIGSTOP)
    stale.set()
    wait_for(lambda: len(site.model.requests) == 2, timeout=TAKEOVER_S)

    first.send_signal(signal.SIGCONT)
    first.terminate()  # Once it has drained, it has tried to hand in its allow.
    assert first.wait(30) == 0
    assert not call.done()
    fresh.set()
    assert call.result(30).decision == "deny"
    assert second.poll() is None
    site.assert_promises_kept()


def test_sigterm_drains_and_then_exits(make_site):
    site = make_site(review={"concurrency": 2})
    rules, llm = site.fleet.start("rules", "llm")
    answer = threading.Event()
    site.model.script(allow(hold=answer))
    running = site.start_review()
    llm.terminate()
    wait_for(lambda: any(b'"draining":true' in w for w in site.redis.hvals("dcar:workers")))
    time.sleep(1.5)  # Its free slot has stopped waiting for a job.
    later = site.threads.submit(site.reviewed_call)
    wait_for(lambda: site.redis.scard("dcar:queued") == 1)
    assert llm.poll() is None

    answer.set()
    assert running.result(30).decision == "allow"
    assert llm.wait(30) == 0
    assert len(site.model.requests) == 1
    site.fleet.start("llm")
    assert later.result(30).decision == "allow"

    callers = freeze_mid_batch(site, rules)
    rules.terminate()
    rules.send_signal(signal.SIGCONT)
    assert rules.wait(30) == 0
    assert site.redis.xpending("dcar:in:laptop", "rules")["pending"] == 0
    site.fleet.start("rules")
    wait_for(lambda: all(caller.done() for caller in callers))
    assert {verdict.decision for verdict in site.verdicts} == {"allow"}
    site.assert_promises_kept()


def test_a_model_hangs_trickles_or_breaks_off(make_site):
    site = make_site(review={"concurrency": 1})
    site.fleet.start("rules", "llm")
    impatient = {"review": {"timeoutMs": 2000}}
    for answer, config, code in [
        (allow(hold=threading.Event()), impatient, "DCAR_REVIEW_TIMEOUT"),
        (Answer(trickle=True), impatient, "DCAR_REVIEW_TIMEOUT"),
        (allow(break_off=True), None, "DCAR_REVIEW_STREAM"),
    ]:
        site.model.default = answer
        verdict = site.reviewed_call(config=config)
        assert (verdict.decision, verdict.error_code) == ("ask", code)
        wait_for(lambda: site.model.in_flight == 0, what="the worker to hang up")

    site.model.default = allow()
    assert site.reviewed_call().decision == "allow"  # The only slot is free again.
    site.assert_promises_kept()


VANISHING_CLIENT = """
import os, sys
from dcar_client import Client
context = (lambda budget: os._exit(0)) if sys.argv[2] == "when-asked" else None
Client(sys.argv[1], timeout=2).decide("deploy", {}, call_id=sys.argv[2], context=context)
"""


def test_a_client_vanishes(make_site):
    site = make_site()
    site.fleet.start("rules", "llm")
    site.safe_call()
    answer = threading.Event()
    site.model.script(allow(hold=answer))
    command = [sys.executable, "-c", VANISHING_CLIENT, site.host_url]
    subprocess.run([*command, "when-asked"], cwd=site.workspace, check=True)
    with subprocess.Popen([*command, "mid-review"], cwd=site.workspace) as client:
        wait_for(lambda: site.model.requests)
        client.kill()
    answer.set()

    wait_for(lambda: len(site.fleet.events("verdict")) == 3)
    decisions = {event["callId"]: event["decision"] for event in site.fleet.events("verdict")[1:]}
    assert decisions == {"when-asked": "ask", "mid-review": "allow"}
    site.assert_promises_kept()
