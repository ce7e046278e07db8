"""An RQ worker that runs in a thread, so that one process holds many reviews.

This overrides RQ's internals, which is why pyproject.toml pins its minor version. RQ's own
recovery takes a minute or more; leases and the sweeper do that job instead.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import BaseDeathPenalty

from dcar_worker.broker.review_queue import FUNCTION_NAME, QUEUE_NAME
from dcar_worker.broker.server import Server

_POLL_S = 1
_HEARTBEAT_S = 60
_thread = threading.local()


def work_reviews(
    server: Server, name: str, review: Callable[[str], None], retired: threading.Event
) -> None:
    """Calls `review` with each job's call id, until `retired` is set or the server fails."""
    _thread.review, _thread.retired = review, retired
    worker = _ThreadWorker(
        [QUEUE_NAME],
        name=name,
        connection=server,
        job_class=_ReviewJob,
        serializer=JSONSerializer,
        worker_ttl=_HEARTBEAT_S,
        maintenance_interval=_HEARTBEAT_S,
    )
    worker.work(logging_level="CRITICAL")


class _ReviewJob(Job):
    """Whoever can write a job's hash must not be able to run code or call a URL with it."""

    @property
    def func(self) -> Callable[[str], None] | None:
        return _thread.review if self.func_name == FUNCTION_NAME else None

    @property
    def success_callback(self) -> None:
        return None

    @property
    def failure_callback(self) -> None:
        return None

    @property
    def stopped_callback(self) -> None:
        return None

    def send_webhooks(self, *_: Any, **__: Any) -> None:
        pass


class _NoDeathPenalty(BaseDeathPenalty):
    """A review keeps its own deadline."""

    def setup_death_penalty(self) -> None:
        pass

    def cancel_death_penalty(self) -> None:
        pass


class _ThreadWorker(SimpleWorker):
    death_penalty_class = _NoDeathPenalty

    def _install_signal_handlers(self) -> None:
        """Only the main thread may."""

    def subscribe(self) -> None:
        """RQ's command channel costs a thread and a connection, and delays shutdown."""

    def _set_ip_address(self, connection: Server) -> None:
        self.ip_address = "unknown"  # finding out needs CLIENT, which the workers' ACL lacks

    def _set_connection(self, connection: Server) -> Server:
        return connection  # RQ would lengthen the timeout of the pool that the process shares

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """Waits in short steps, and lets a lost connection end this worker."""
        self.set_state("idle")
        while not _thread.retired.is_set():
            if self.should_run_maintenance_tasks:
                self.heartbeat()
                self.run_maintenance_tasks()
            with suppress(DequeueTimeout):
                found = self.queue_class.dequeue_any(
                    self.queues,
                    _POLL_S,
                    connection=self.connection,
                    job_class=self.job_class,
                    serializer=self.serializer,
                    death_penalty_class=self.death_penalty_class,
                )
                if found:
                    found[0].redis_server_version = self.get_redis_server_version()
                    return found
        return None
