"""Turns verdicts into endings and stores them, for every part of a worker."""

from dataclasses import replace
from typing import Any

from dcar_client.ask_text import failure_verdict
from dcar_client.event import NOT_JUDGED
from dcar_client.verdict import ErrorCode, Verdict
from dcar_worker.audit.events import malformed_event, superseded_event, verdict_event
from dcar_worker.broker.calls import Authority, Calls, Ending
from dcar_worker.broker.intake import Entry
from dcar_worker.broker.presence import Presence
from dcar_worker.broker.review_queue import ReviewQueue
from dcar_worker.case import Case
from dcar_worker.review import Progress
from dcar_worker.workers import metrics
from dcar_worker.workers.live_config import LiveConfig
from dcar_worker.workers.logs import log_verdicts

COUNTERS = (
    *("programAllowed", "llmAllowed", "asked", "denied", "cancelled"),
    *("llmRequests", "translationRequests", "tokenLimitRetries", "cacheHits", "failures"),
)
_BY_DECISION = {"allow": "llmAllowed", "ask": "asked", "deny": "denied", "cancel": "cancelled"}
_RULE_ALLOW_COUNTS = {"programAllowed": 1}
_STORED = ("finished", "dequeued")


def failure(case: Case, code: ErrorCode, reason: str) -> Verdict:
    return failure_verdict(code, reason, case.settings.review, can_ask=case.can_ask, hint=reason)


class Finisher:
    def __init__(
        self, worker: str, calls: Calls, queue: ReviewQueue, presence: Presence, config: LiveConfig
    ) -> None:
        self._worker = worker
        self._calls = calls
        self._queue = queue
        self._presence = presence
        self._config = config

    def allowed_by_rule(self, case: Case, authority: Authority) -> Ending:
        verdict = {
            "decision": "allow",
            "layer": "program",
            "reason": case.rule_reason,
            "cacheHit": False,
        }
        return self._ending(case, authority, verdict, None, _RULE_ALLOW_COUNTS)

    def ending(
        self, case: Case, authority: Authority, verdict: Verdict, progress: Progress | None = None
    ) -> Ending:
        fields = verdict.model_dump(exclude_none=True)
        return self._ending(case, authority, fields, progress, _counts(verdict, progress))

    def finish(self, *endings: Ending) -> None:
        statuses = self._calls.finish(endings, self._config.current.central)
        results = list(zip(endings, statuses, strict=True))
        stored = [ending.event for ending, status in results if status in _STORED]
        metrics.count_verdicts(stored)
        log_verdicts(stored)
        for ending, status in results:
            if status != "finished":
                self._follow_up(ending, status)

    def refuse_reuse(self, entry: Entry, case: Case) -> None:
        """Answers a call whose request id belongs to another. The stored verdict is untouched."""
        reason = "this requestId was already used for a different call"
        verdict = failure(case, "DCAR_REVIEW_INPUT", reason).model_dump(exclude_none=True)
        verdict |= {"rule": NOT_JUDGED, "requestId": case.call.request_id}
        now = self._presence.now_ms()
        event = malformed_event(
            case.host, case.call.request_id, reason, len(entry.data), self._worker, now
        )
        central = self._config.current.central
        self._calls.reply(entry, case.call, "verdict", {"verdict": verdict}, central, event)

    def _ending(
        self,
        case: Case,
        authority: Authority,
        verdict: dict[str, Any],
        progress: Progress | None,
        counts: dict[str, int],
    ) -> Ending:
        now = self._presence.now_ms()
        verdict["rule"] = case.rule
        verdict["requestId"] = case.call.request_id
        verdict["durationMs"] = max(0, now - case.started_ms)
        event = verdict_event(case, verdict, progress, self._worker, now)
        return Ending(case, authority, verdict, event, counts)

    def _follow_up(self, ending: Ending, status: str) -> None:
        case, entry = ending.case, ending.authority.entry
        if status == "dequeued":
            self._queue.discard(case.id)
        elif status == "late":
            self.finish(self._too_late(ending))
        elif status == "conflict" and entry:
            self.refuse_reuse(entry, case)
        elif status.startswith("superseded") and entry:
            event = superseded_event(ending.event, status.split()[1])
            enabled = case.settings.audit.enabled
            self._calls.record(entry, event if enabled else None, f"{case.call.request_id}:own")

    def _too_late(self, ending: Ending) -> Ending:
        """An allow that missed its deadline becomes a failure."""
        case = ending.case
        if ending.authority.source == "rules":
            case = replace(case, rule=NOT_JUDGED)
            verdict = failure(case, "DCAR_UNAVAILABLE", "the rules allowed the call too late")
            return self.ending(case, ending.authority, verdict)
        verdict = failure(case, "DCAR_REVIEW_TIMEOUT", "the review ended after its deadline")
        return self.ending(case, ending.authority, verdict, Progress.model_validate(ending.event))


def _counts(verdict: Verdict, progress: Progress | None) -> dict[str, int]:
    counts = {
        _BY_DECISION[verdict.decision]: 1,
        "failures": int(verdict.error_code is not None),
        "cacheHits": int(verdict.cache_hit),
    }
    if progress:
        counts["llmRequests"] = progress.review_attempts + progress.translation_attempts
        counts["translationRequests"] = progress.translation_attempts
        counts["tokenLimitRetries"] = progress.token_limit_retries
    return {name: amount for name, amount in counts.items() if amount}
