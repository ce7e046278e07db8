"""The rule worker's loop: reads batches from the intake streams and deals with each entry."""

from dcar_client.messages import Call, Note, Query
from dcar_worker.broker.calls import Ending
from dcar_worker.broker.intake import BATCH, Entry, Intake
from dcar_worker.broker.server import ServerError, is_outage
from dcar_worker.workers import queries, reports
from dcar_worker.workers.logs import log_bug
from dcar_worker.workers.parsing import Unreadable, parse
from dcar_worker.workers.parts import Parts
from dcar_worker.workers.triage import triage
from dcar_worker.workers.worker import Worker


class RuleWorker(Worker):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self._intake = Intake(parts.server, parts.id)

    def step(self) -> None:
        entries = self._intake.read()
        for start in range(0, len(entries), BATCH):
            self.note_progress()
            self._handle(entries[start : start + BATCH])

    def _handle(self, entries: list[Entry]) -> None:
        endings: list[Ending] = []
        now = self.parts.presence.now_ms()
        for entry in entries:
            try:
                ending = self._take(entry, now)
            except ServerError as error:
                if is_outage(error):
                    raise
                # Such as a full server refusing an RQ job. Unless it was acknowledged, the
                # entry is taken up again in a moment, and the rest of the batch goes on.
                self.report_server_error(error)
                continue
            except Exception as error:
                ending = self._give_up(entry, error, now)
            if ending:
                endings.append(ending)
        if endings:
            self.parts.finisher.finish(*endings)

    def _take(self, entry: Entry, now_ms: int) -> Ending | None:
        message = parse(entry.data)
        if isinstance(message, Unreadable):
            return reports.refuse(self.parts, entry, message, now_ms)
        self._intake.note_contact(entry.host, now_ms, message.client_version)
        if isinstance(message, Call):
            return triage(self.parts, entry, message, now_ms)
        if isinstance(message, Query):
            queries.answer(self.parts, entry, message)
        elif isinstance(message, Note):
            reports.record_note(self.parts, entry, message, now_ms)
        else:
            return reports.abandoned(self.parts, entry, message, now_ms)
        return None

    def _give_up(self, entry: Entry, error: Exception, now_ms: int) -> Ending | None:
        """One entry must not stop its batch, nor come back for ever. Its client applies onError."""
        log_bug("entry_failed", error, host=entry.host, entry=entry.id)
        reason = f"the worker failed on this entry ({type(error).__name__})"
        bad = Unreadable(reason, "DCAR_REVIEW_ERROR", None, None)
        return reports.refuse(self.parts, entry, bad, now_ms)
