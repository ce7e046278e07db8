"""How many requests a review makes, to whom and when."""

import asyncio
import threading
import time

import pytest

from dcar_worker.review import ClaimLost, interrupted
from tests.support.review_bench import MemoryJournal, make_case, run_review, start_review
from tests.support.reviewer import Answer, allow, ask, deny, translation

CUT = allow(stop="length")
DOWN = Answer(status=503)
HANG = Answer(hold=threading.Event())
ENGLISH = "Should this branch really be pushed?"


def budgets(model):
    return [request.body["max_tokens"] for request in model.requests]


def models(model):
    return [request.body["model"] for request in model.requests]


def with_fallbacks(model, *names, **fields):
    """A config whose providers, and their models, are called main and `names`."""
    fallbacks = [{"provider": name, "model": name} for name in names]
    review = {"provider": "main", "model": "main", "fallbacks": fallbacks, "retryDelayMs": 0}
    providers = dict.fromkeys(["main", *names], model.provider())
    return {"providers": providers, "review": review | fields}


def die_during_request(model, config, journal):
    """Runs a review until it has made the last scripted request, which must hang."""
    arrived = threading.Event()
    model.script(lambda _: arrived.set() or HANG)

    async def run():
        task = asyncio.create_task(start_review(config, journal=journal))
        assert await asyncio.to_thread(arrived.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(run())


def test_a_cut_off_reply_is_asked_again_whole_with_a_larger_budget(model, protocol):
    model.script(CUT, Answer(reasoning="APPROVE", stop="length"), deny())
    verdict, progress = run_review(model.config(protocol))
    assert budgets(model) == [8192, 16384, 32768]
    assert all(r.body["messages"] == model.requests[0].body["messages"] for r in model.requests)
    assert (verdict.decision, verdict.error_code) == ("ask", None)
    assert (progress.review_attempts, progress.token_limit_retries) == (3, 2)
    assert (progress.last_max_tokens, progress.output_tokens) == (32768, 30)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tokenLimitRetries": 0}, [8192]),
        ({"tokenLimitRetries": 1}, [8192, 16384]),
        ({"tokenLimitRetries": 5}, [8192, 16384, 32768]),
        ({"tokenGrowthFactor": 3}, [8192, 24576, 32768]),
        ({"maxTokensLimit": 1000}, [1000]),
    ],
)
def test_growth_stops_at_its_limits_and_never_repeats_a_budget(model, fields, expected):
    model.default = CUT
    verdict, _ = run_review(model.config(retries=5, **fields))
    assert budgets(model) == expected
    assert (verdict.decision, verdict.error_code) == ("ask", "DCAR_MAX_TOKENS")


def test_retries_add_to_growth_and_do_not_multiply_it(model):
    model.script(DOWN, CUT, Answer("?"), CUT, DOWN)
    verdict, _ = run_review(model.config(retries=2, retryDelayMs=0))
    assert budgets(model) == [8192, 8192, 16384, 16384, 32768]
    assert verdict.error_code == "DCAR_REVIEW_ERROR"


@pytest.mark.parametrize("retries", [0, 2])
def test_a_fault_cannot_spend_the_attempts_meant_for_growth(model, retries):
    model.default = DOWN
    run_review(model.config(retries=retries, retryDelayMs=0))
    assert len(model.requests) == 1 + retries


@pytest.mark.parametrize(
    ("answer", "retried"),
    [
        *((Answer(status=status), False) for status in (400, 401, 402, 403, 404, 413, 422)),
        *((Answer(status=status), True) for status in (408, 409, 429, 500, 503, 529)),
        (Answer(status=500, headers={"x-should-retry": "false"}), False),
        (Answer(stop="content_filter"), False),
        (Answer(stop="insufficient_system_resource"), True),
        (allow(break_off=True), True),
    ],
)
def test_only_a_fault_that_can_pass_is_retried(model, answer, retried):
    model.script(answer)
    verdict, _ = run_review(model.config(retries=1, retryDelayMs=0))
    assert (verdict.decision, len(model.requests)) == (("allow", 2) if retried else ("ask", 1))


@pytest.mark.parametrize(("delay", "headers"), [(300, {}), (0, {"Retry-After": "0.3"})])
def test_a_retry_waits(model, delay, headers):
    model.script(Answer(status=503, headers=headers))
    run_review(model.config(retries=1, retryDelayMs=delay))
    assert model.requests[1].time - model.requests[0].time >= 0.29


def test_a_wait_beyond_the_deadline_is_not_begun(model):
    model.script(Answer(status=503, headers={"Retry-After": "500"}))
    verdict, _ = run_review(model.config(retries=1))
    assert ("HTTP 503" in verdict.reason, len(model.requests)) == (True, 1)


@pytest.mark.parametrize("answer", [HANG, Answer(trickle=True)])
def test_the_deadline_ends_a_silent_or_trickling_model(model, answer):
    model.default = answer
    verdict, _ = run_review(model.config(retries=5, retryDelayMs=0), time_left_ms=500)
    assert (verdict.decision, verdict.error_code) == ("ask", "DCAR_REVIEW_TIMEOUT")


def test_one_deadline_covers_every_attempt(model):
    model.default = Answer(status=503, delay=0.2)
    run_review(model.config(retries=5, retryDelayMs=0), time_left_ms=500)
    assert len(model.requests) <= 3


def test_time_spent_in_the_queue_counts(model):
    verdict, _ = run_review(model.config(), time_left_ms=0)
    assert (verdict.error_code, model.requests) == ("DCAR_REVIEW_TIMEOUT", [])


def test_a_429_pauses_the_provider_for_other_reviews(model):
    fleet = MemoryJournal()
    model.script(Answer(status=429, headers={"Retry-After": "0.4"}))
    assert "HTTP 429" in run_review(model.config(), journal=fleet)[0].reason
    assert run_review(model.config(), journal=MemoryJournal(fleet))[0].decision == "allow"
    assert model.requests[1].time - model.requests[0].time >= 0.39


def test_a_pause_beyond_the_deadline_fails_at_once_or_goes_to_a_fallback(model):
    fleet = MemoryJournal()
    fleet.pause_provider("main", 500_000)
    verdict, _ = run_review(with_fallbacks(model), journal=MemoryJournal(fleet))
    assert "限流" in verdict.display_reason
    run_review(with_fallbacks(model, "b"), journal=MemoryJournal(fleet))
    assert models(model) == ["b"]


def test_a_paused_provider_is_waited_for_once_the_fallback_has_failed(model):
    journal = MemoryJournal()
    journal.pause_provider("main", 500_000)
    model.script(lambda _: journal.pause_provider("main", 100) or DOWN)
    assert run_review(with_fallbacks(model, "b"), journal=journal)[0].decision == "allow"
    assert models(model) == ["b", "main"]


def test_a_translation_respects_the_pause(model):
    journal = MemoryJournal()
    model.script(lambda _: journal.pause_provider("main", 500_000) or ask(ENGLISH))
    assert run_review(with_fallbacks(model), journal=journal)[0].error_code is None
    assert len(model.requests) == 1


def test_each_fallback_adds_one_attempt_in_order(model):
    model.default = DOWN
    verdict, progress = run_review(with_fallbacks(model, "b", "c", retries=1))
    assert models(model) == ["main", "main", "b", "c"]
    assert (verdict.error_code, progress.provider) == ("DCAR_REVIEW_ERROR", "c")


@pytest.mark.parametrize("fault", [Answer(status=401), Answer("?"), allow(break_off=True), CUT])
def test_the_fallback_that_answers_also_translates(model, fault):
    model.script(fault, ask(ENGLISH), translation("推送吗？"))
    verdict, _ = run_review(with_fallbacks(model, "b", tokenLimitRetries=0))
    assert models(model) == ["main", "b", "b"]
    assert "推送吗？" in verdict.display_reason


def test_a_hanging_model_leaves_time_for_its_fallback(model):
    model.default = lambda request: HANG if request.body["model"] == "main" else allow()
    verdict, progress = run_review(with_fallbacks(model, "b", retries=2), time_left_ms=4000)
    assert verdict.decision == "allow"
    assert [attempt.outcome for attempt in progress.attempts] == ["DCAR_REVIEW_TIMEOUT", "ok"]


def test_a_deny_is_never_retried_elsewhere(model):
    model.script(deny())
    verdict, _ = run_review(with_fallbacks(model, "b", onDeny="deny", retries=2))
    assert (verdict.decision, models(model)) == ("deny", ["main"])


def test_a_route_without_its_key_gives_way_to_a_fallback(model):
    config = with_fallbacks(model, "b")
    config["providers"]["main"] = model.provider() | {"apiKeyEnv": "UNSET"}
    assert (run_review(config)[0].decision, models(model)) == ("allow", ["b"])


def test_cancelling_hangs_up_on_the_model(model):
    die_during_request(model, model.config(), MemoryJournal())
    give_up = time.monotonic() + 30
    while not model.requests[0].aborted and time.monotonic() < give_up:
        time.sleep(0.01)
    assert model.requests[0].aborted


def test_a_takeover_goes_on_with_the_grown_budget(model):
    journal = MemoryJournal()
    model.script(CUT)
    die_during_request(model, model.config(), journal)
    verdict, progress = run_review(model.config(), journal=journal)
    assert (verdict.decision, budgets(model)) == ("allow", [8192, 16384, 16384])
    assert (progress.review_attempts, progress.token_limit_retries) == (3, 1)


def test_takeovers_never_reset_the_limit(model):
    journal = MemoryJournal()
    for _ in range(3):
        die_during_request(model, model.config(), journal)
    verdict, _ = run_review(model.config(), journal=journal)
    assert (verdict.decision, verdict.error_code) == ("ask", "DCAR_UNAVAILABLE")
    assert len(model.requests) == 3


def test_a_verdict_outlives_a_worker_that_dies_while_translating(model):
    journal, config = MemoryJournal(), model.config(onError="deny")
    model.script(ask(ENGLISH))
    die_during_request(model, config, journal)
    swept = interrupted(make_case(config), journal.load(), "DCAR_REVIEW_TIMEOUT", "Too late.")
    assert (swept.decision, swept.error_code, swept.reason) == ("ask", None, ENGLISH)
    assert run_review(config, journal=journal)[0] == swept
    assert len(model.requests) == 2


def test_the_sweeper_never_allows(model):
    _, progress = run_review(model.config())
    assert progress.verdict.decision == "allow"
    assert interrupted(make_case(), progress, "DCAR_REVIEW_TIMEOUT", "Too late.").decision == "ask"


@pytest.mark.parametrize("requests", [0, 1])
def test_a_worker_that_lost_its_claim_stops(model, requests):
    journal = MemoryJournal()
    journal.lost = not requests
    model.script(lambda _: setattr(journal, "lost", True) or allow())
    with pytest.raises(ClaimLost):
        run_review(model.config() | {"cache": {"enabled": True}}, journal=journal)
    assert (len(model.requests), journal.cache) == (requests, {})


def test_a_broken_journal_ends_in_on_error(model):
    journal = MemoryJournal()
    journal.stored = "git push"
    verdict, _ = run_review(model.config(), journal=journal)
    assert (verdict.decision, verdict.error_code) == ("ask", "DCAR_REVIEW_ERROR")
    assert "git push" not in verdict.reason
