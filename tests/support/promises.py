"""Checks of what a deployment promises, for use after any fault."""

import time
from collections import defaultdict

#: The keys that may stay for ever. Their number grows with hosts and workers, never with calls.
_LASTING = (
    *("dcar:audit", "dcar:hosts", "dcar:host-", "dcar:workers", "dcar:in:"),
    *("rq:queues", "rq:workers"),
)


def leftovers(redis):
    """What is left of finished calls and has no expiry."""
    names = [name.decode() for name in redis.scan_iter(count=10_000)]
    with redis.pipeline(transaction=False) as pipeline:
        for name in names:
            pipeline.pttl(name)
        lifetimes = pipeline.execute()
    return sorted(
        name
        for name, lifetime in zip(names, lifetimes, strict=True)
        if (lifetime == -1 and not name.startswith(_LASTING))
        or name.startswith("dcar:pending:")
        or (name.startswith("dcar:in:") and redis.xlen(name))
    )


def audit_mismatches(verdicts, events):
    """Each verdict that a caller got must have exactly one event, and each call one `verdict`.

    A client that gave up just as a worker decided has its own verdict in a `superseded` event.
    """
    by_request = defaultdict(list)
    for event in events:
        if event["kind"] in ("verdict", "superseded"):
            by_request[event["requestId"]].append(event)
    problems = []
    for verdict in verdicts:
        recorded = by_request[verdict.request_id]
        kinds = [event["kind"] for event in recorded]
        linked = kinds == ["verdict"] or (
            kinds == ["verdict", "superseded"]
            and recorded[1]["supersedes"] == recorded[0]["eventId"]
        )
        got = (verdict.decision, verdict.error_code)
        if not linked or (recorded[-1]["decision"], recorded[-1].get("errorCode")) != got:
            found = [(e["kind"], e["decision"], e.get("errorCode"), e.get("by")) for e in recorded]
            problems.append(f"{verdict.request_id} got {got}, but its events are {found}")
    return problems


def settle(check, timeout=30):
    """Waits for `check()` to find nothing, and returns what it still finds."""
    deadline = time.monotonic() + timeout
    while (found := check()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return found
